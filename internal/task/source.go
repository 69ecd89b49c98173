package task

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/admit"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

// Reader is a source's input, as [reader.Reader] gives it.
type Reader interface {
	Next(ctx context.Context) (reader.Step, error)
	Checkpoint() []byte
	Committed(checkpoint []byte)
	Condition() reader.Condition
	Close() error
}

// Edge is the stateless work that a source does on its rows, as [operator.Edge] does it.
type Edge interface {
	Push(chunk *batch.Chunk, admit float64) (operator.Tally, error)
	Flush() []operator.Part
	Size() int
	Merging() bool
}

// SourceConfig describes a source task.
type SourceConfig struct {
	// ID is the task's id, and Input says which of the query's inputs it reads.
	ID    string
	Input int
	// LogName names its durable log, which may hold up to Quota bytes.
	LogName string
	Quota   func() int64
	Open    func(reader.Start) (Reader, error)
	Edge    Edge
	// Neighbours, if set, lists the nodes that could take some of the edge's work, best first.
	Neighbours func() []string
	// Appeal, if set, asks for a task to be moved off a short resource, and reports whether one was.
	Appeal func(context.Context, *Source, Shortfall) bool
	// Watermark is where a new source starts.
	Watermark int64
	// Heir, if set, makes a new source go on from where a source of a replaced query stopped.
	Heir *Position
	// Founder is set if the source began with its query, so that no result has been emitted without it.
	Founder bool
	// Verdict is set on a query of late rows. It reports false if no other query of the source has a max_wait.
	Verdict func() (Verdict, bool)
	// Patient makes it try again after a fault, so that one site cannot end a query that runs unattended.
	Patient bool
}

// Position is where a source stopped reading.
type Position struct {
	Reader    []byte
	Watermark int64
	// Latest is the greatest event time read. One of several files may be far ahead of the watermark.
	Latest int64
}

// Source is a task that reads one source on one node for one query. It keeps reading while no consumer is connected.
type Source struct {
	host    *Host
	query   *Query
	config  SourceConfig
	log     *slog.Logger
	cpu     *schedule.Share
	journal journal
	sent    meter
	raw     meter
	shipped shipping
	// born is when its log was begun, as a frame's number, if that was in this process.
	born uint64

	// stopping ends when the source is told to stop reading. Its cause says how.
	stopping context.Context
	stop     context.CancelCauseFunc
	progress watched[sourceProgress]
	trouble  watched[string]
	intake   intake
	gate     *admit.Gate
	// done closes when it has stopped reading.
	done chan struct{}

	mu        sync.Mutex
	layout    *Layout
	signed    SignedLayout
	sources   int                   // in the layout
	consumers map[*link.Conn]string // their task ids
	verdicts  map[int]Verdict       // by the root's share
}

// sourceProgress is what the reading goroutine shows to the others.
type sourceProgress struct {
	reader   Reader
	counters Counters
	position Position
	history  history
	// warning is the reader's latest.
	warning, loss, repeat Incident
	notes                 []string
	helpers               []string
	ended                 bool
	failure               error
}

// How a source is told to stop reading.
var (
	errFinish = errors.New("finish")
	errRetire = errors.New("retire")
)

// OpenSource recovers a source task from its log.
func (h *Host) OpenSource(q *Query, config SourceConfig) (*Source, error) {
	log, err := h.Store.Log(config.LogName)
	if err != nil {
		return nil, err
	}
	s := &Source{
		host: h, query: q, config: config, log: h.Log.With("query", q.Name, "task", config.ID),
		layout: new(Layout), consumers: map[*link.Conn]string{}, verdicts: map[int]Verdict{}, done: make(chan struct{}),
	}
	s.journal = journal{host: h, query: q, log: s.log, trouble: &s.trouble, combiner: q.NewCombiner()}
	s.journal.spool = &spool{log: log, quota: config.Quota}
	found, err := s.journal.recover()
	if err != nil {
		return nil, err
	}
	if !found {
		s.journal.last, s.born = s.firstCheckpoint(), uint64(time.Now().UnixMicro())
	}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.cpu = h.CPU.Share(q.Tuning().Weight)
	s.gate = h.Admission.AddSource(admit.Source{Query: q.ID, Sheds: s.sheds(), CPU: s.cpu, Observe: s.observe})
	s.publish(&s.journal.last, nil)
	return s, nil
}

func (s *Source) firstCheckpoint() checkpoint {
	heir := s.config.Heir
	if heir == nil {
		return firstCheckpoint(s.config.Watermark)
	}
	first := firstCheckpoint(heir.Watermark)
	first.reader, first.latest, first.missed = heir.Reader, heir.Latest, max(heir.Latest, s.latestTime(heir.Watermark))
	return first
}

// latestTime returns the event time of the rows that brought the source to a watermark, or MinTime if there is none.
func (s *Source) latestTime(watermark int64) int64 {
	w := s.query.Inputs[s.config.Input].Source.Watermark
	if w == nil || watermark == batch.MinTime || watermark == batch.MaxTime {
		return batch.MinTime
	}
	return watermark + w.Allowance.Nanoseconds()
}

// Run reads until the input ends, the source is told to stop, or ctx ends.
func (s *Source) Run(ctx context.Context) {
	defer close(s.done)
	defer s.cpu.Close()
	context.AfterFunc(ctx, s.gate.Close) // its backlog is still sent after it has stopped reading
	if s.journal.last.ended {
		return
	}
	err := s.read(ctx)
	for pause := (backoff{}); err != nil && s.config.Patient && ctx.Err() == nil; err = s.read(ctx) {
		if s.trouble.get() != err.Error() {
			s.log.Warn("the source will be read again from its last commit", "error", err)
		}
		s.trouble.set(err.Error())
		s.config.Edge.Flush()
		if !pause.wait(ctx) {
			return
		}
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("source %s on %s: %w", s.query.Inputs[s.config.Input].Source.Name, s.host.Node, err)
		s.log.Error("the source has failed", "error", err)
		s.progress.update(func(p *sourceProgress) { p.failure = err })
		s.journal.spool.moved.set(struct{}{})
	}
}

// Finish stops reading as if the input had ended, so that open windows close.
func (s *Source) Finish() { s.stop(errFinish) }

// Retire stops reading for good, and leaves open windows open. What was read is still delivered.
func (s *Source) Retire() { s.stop(errRetire) }

// Done closes when Run has returned.
func (s *Source) Done() <-chan struct{} { return s.done }

// Position returns where reading stands, as committed.
func (s *Source) Position() Position { return s.progress.get().position }

func (s *Source) publish(c *checkpoint, notes []string) {
	s.progress.update(func(p *sourceProgress) {
		if c.counters != p.counters && p.reader != nil {
			p.history = p.history.note(time.Now(), p.counters)
		}
		p.loss, p.repeat = c.loss, c.repeat
		p.counters, p.ended, p.notes = c.counters, c.ended, addNotes(p.notes, notes...)
		p.position = Position{Reader: c.reader, Watermark: c.watermark, Latest: c.latest}
	})
}

// SourceReport is a source task's part of the status.
type SourceReport struct {
	Task     string   `json:"task"`
	Counters Counters `json:"counters"`
	// Recent is the latest part of Counters. The incidents are set while they are recent.
	Recent  Counters `json:"recent,omitzero"`
	Warning Incident `json:"warning,omitzero"`
	Loss    Incident `json:"loss,omitzero"`
	Repeat  Incident `json:"repeat,omitzero"`
	// Shipped is what it would have cost to send the input compressed, since the node started.
	Shipped int64 `json:"shipped,omitempty"`
	// Queued rows have not reached their consumer, or a sink has not committed them. The oldest has waited for Age.
	Age        time.Duration    `json:"age,omitempty"`
	Queued     int64            `json:"queued,omitempty"`
	Backlog    int64            `json:"backlog,omitempty"`
	Lag        time.Duration    `json:"lag,omitempty"`
	Admitted   float64          `json:"admitted"`
	Bottleneck string           `json:"bottleneck,omitempty"`
	Delivered  float64          `json:"delivered,omitempty"` // bytes a second, to its fastest consumer
	Offered    float64          `json:"offered,omitempty"`   // bytes a second, if nothing held it back
	Raw        Flow             `json:"raw"`
	Sent       Flow             `json:"sent"`
	Condition  reader.Condition `json:"condition"`
	Relays     []string         `json:"relays,omitempty"`
	Helpers    []string         `json:"helpers,omitempty"`
	Notes      []string         `json:"notes,omitempty"`
	Ended      bool             `json:"ended,omitempty"`
	Consumers  int              `json:"consumers"`
}

// Report says how the source is doing.
func (s *Source) Report(now time.Time) SourceReport {
	progress, waiting, admission := s.progress.get(), s.journal.spool.backlog(), s.gate.State()
	report := SourceReport{
		Task: s.config.ID, Counters: progress.counters, Recent: progress.history.growth(now, progress.counters),
		Warning: progress.warning.within(now, RecentSpan), Loss: progress.loss.within(now, IncidentSpan), Repeat: progress.repeat.within(now, IncidentSpan),
		Backlog:  waiting.bytes,
		Admitted: admission.Share, Bottleneck: admission.Bottleneck, Lag: admission.Lag, Offered: admission.Offered,
		Raw: s.raw.flow(now), Sent: s.sent.flow(now), Helpers: progress.helpers, Notes: progress.notes, Ended: progress.ended,
	}
	if waiting.oldest > 0 {
		report.Lag = max(report.Lag, now.Sub(time.UnixMicro(int64(waiting.oldest))))
	}
	if queued := s.journal.spool.undelivered(); queued.rows > 0 {
		report.Queued, report.Age = queued.rows, now.Sub(time.UnixMicro(int64(queued.oldest)))
	}
	switch trouble := s.trouble.get(); {
	case progress.failure != nil:
		report.Condition = reader.Condition{State: "failed", Detail: progress.failure.Error()}
	case trouble != "":
		report.Condition = reader.Condition{State: "failing", Detail: trouble}
	case progress.ended:
		report.Condition.State = "ended"
	case s.journal.spool.full():
		report.Condition = reader.Condition{State: "throttled", Detail: "the spool is full"}
	case progress.reader != nil:
		report.Condition = progress.reader.Condition()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	report.Consumers = len(s.consumers)
	for conn := range s.consumers {
		stats := conn.Stats()
		report.Relays, report.Delivered = append(report.Relays, stats.Relays...), max(report.Delivered, stats.Rate)
	}
	return report
}

// Shipped returns what a log shipper would have sent since the source opened.
func (s *Source) Shipped() int64 { return s.shipped.cost() }
