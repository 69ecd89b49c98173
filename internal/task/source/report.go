package source

import (
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// Report is a source task's part of the status.
type Report struct {
	Task     string            `json:"task"`
	Counters protocol.Counters `json:"counters"`
	// Recent is the latest part of Counters. The incidents are set while they are recent.
	Recent  protocol.Counters `json:"recent,omitzero"`
	Warning protocol.Incident `json:"warning,omitzero"`
	Loss    protocol.Incident `json:"loss,omitzero"`
	Repeat  protocol.Incident `json:"repeat,omitzero"`
	// Shipped is what it would have cost to send the input compressed, since the node started.
	Shipped int64 `json:"shipped,omitempty"`
	// Queued rows have not reached their consumer, or a sink has not committed them. The oldest has waited for Age.
	Age        time.Duration    `json:"age,omitempty"`
	Queued     int64            `json:"queued,omitempty"`
	Backlog    int64            `json:"backlog,omitempty"`
	Lag        time.Duration    `json:"lag,omitempty"`
	Admitted   float64          `json:"admitted"`
	Bottleneck string           `json:"bottleneck,omitempty"`
	Raw        task.Flow        `json:"raw"`
	Sent       task.Flow        `json:"sent"`
	Condition  reader.Condition `json:"condition"`
	Relays     []string         `json:"relays,omitempty"`
	Helpers    []string         `json:"helpers,omitempty"`
	Notes      []string         `json:"notes,omitempty"`
	Ended      bool             `json:"ended,omitempty"`
	Consumers  int              `json:"consumers"`
	// KeepsRejects is set if rejected rows are what the query asks for.
	KeepsRejects bool `json:"keeps_rejects,omitempty"`
}

// Report says how the source is doing.
func (s *Task) Report(now time.Time) Report {
	progress, spool, gate := s.progress.Get(), s.spool.state(), s.gate.State()
	report := Report{
		Task: s.config.ID, Counters: progress.counters, Recent: progress.history.Growth(now, progress.counters),
		Warning: progress.warning.Within(now, task.RecentSpan), Loss: progress.loss.Within(now, task.IncidentSpan), Repeat: progress.repeat.Within(now, task.IncidentSpan),
		Backlog:  spool.unsent.Bytes,
		Admitted: gate.Share, Bottleneck: gate.Bottleneck.String(), Lag: gate.Lag,
		Raw: s.raw.Flow(now), Sent: s.sent.Flow(now), Helpers: progress.helpers, Notes: progress.notes, Ended: progress.ended,
		KeepsRejects: s.query.Inputs[s.config.Input].ReadsRejects,
	}
	if spool.unsent.Oldest > 0 {
		report.Lag = max(report.Lag, now.Sub(time.UnixMicro(int64(spool.unsent.Oldest))))
	}
	if queued := spool.undelivered; queued.Rows > 0 {
		report.Queued, report.Age = queued.Rows, now.Sub(time.UnixMicro(int64(queued.Oldest)))
	}
	switch trouble := s.trouble.Get(); {
	case progress.failure != nil:
		report.Condition = reader.Condition{State: "failed", Detail: progress.failure.Error()}
	case trouble != "":
		report.Condition = reader.Condition{State: "failing", Detail: trouble}
	case progress.ended:
		report.Condition.State = "ended"
	case spool.full:
		report.Condition = reader.Condition{State: "throttled", Detail: "the spool is full"}
	case progress.reader != nil:
		report.Condition = progress.reader.Condition()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	report.Consumers = len(s.consumers)
	for conn := range s.consumers {
		report.Relays = append(report.Relays, conn.Stats().Relays...)
	}
	return report
}

// Shipped returns what a log shipper would have sent since the source opened.
func (s *Task) Shipped() int64 { return s.shipped.cost() }
