package merge

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// Report is a merge's part of the status, and of its host's reports to the home.
type Report struct {
	Task  string    `json:"task"`
	Epoch uint64    `json:"epoch"`
	State int       `json:"state"`
	Sent  task.Flow `json:"sent"`
	// Yield is the bytes that it sends for each that it receives, or 0 until that is known. Only its host needs it.
	Yield float64 `json:"-"`
	Effort
	// Received is by input task.
	Received map[string]task.Flow `json:"received"`
	// WaitingFor names the nodes that have been holding up windows.
	WaitingFor []string `json:"waiting_for,omitempty"`
	// Waited is how long they have. Queued is the results that it has sent, and that the sink has not committed.
	Waited time.Duration `json:"waited,omitempty"`
	Queued int64         `json:"queued,omitempty"`
	// Stopped marks the last figures of a task that no longer runs here.
	Stopped bool `json:"stopped,omitempty"`

	unreleased []sentRows
}

// sentRows is a frame of results, which the sink has committed once it releases the watermark.
type sentRows struct{ watermark, rows int64 }

// Report says how the task is doing.
func (f *Task) Report(now time.Time) Report {
	report := f.report.Get()
	report.Task, report.Sent, report.Received = f.id(), f.sent.Flow(now), map[string]task.Flow{}
	committed := f.released.Get().Watermark
	for _, u := range report.unreleased {
		if u.watermark > committed {
			report.Queued += u.rows
		}
	}
	for _, in := range f.inputs {
		report.Received[in.task.ID] = in.received.Flow(now)
	}
	return report
}

func (f *Task) publish(now time.Time, s stage) {
	least, most := f.leastWatermark(), batch.MinTime
	for _, in := range f.inputs {
		most = max(most, in.Watermark)
	}
	var waiting []string
	var waited time.Duration
	for _, in := range f.inputs {
		if in.Watermark > least || in.Watermark == most || in.heldAt != least || in.holdsSince.IsZero() {
			in.heldAt, in.holdsSince = least, now
		}
		if in.task.Kind == protocol.KindSource && now.Sub(in.holdsSince) > patience {
			waiting, waited = append(waiting, in.task.Node), max(waited, now.Sub(in.holdsSince))
		}
	}
	f.report.Update(func(r *Report) { r.State, r.WaitingFor, r.Waited = s.size(), waiting, waited })
}
