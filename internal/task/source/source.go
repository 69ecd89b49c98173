// Package source is the task that reads one input of a query on one node: read, decode, operate, commit. It keeps its
// frames in a spool, and sends them to whichever consumer dials it.
package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
)

// Reader is a source's input, as [reader.Reader] gives it.
type Reader interface {
	Next(ctx context.Context) (reader.Step, error)
	Checkpoint() []byte
	Committed(checkpoint []byte)
	Condition() reader.Condition
	Close() error
}

// Config describes a source task.
type Config struct {
	// ID is the task's id, and Input says which of the query's inputs it reads.
	ID    string
	Input int
	// LogName names its durable log, which may hold up to Quota bytes.
	LogName string
	Quota   func() int64
	Open    func(reader.Start) (Reader, error)
	Edge    *operator.Edge
	// Neighbours, if set, lists the nodes that could take some of the edge's work, best first.
	Neighbours func() []string
	// Trusts, if set, reports whether a helper may still be sent rows.
	Trusts func(node string) bool
	// AskForMove, if set, asks for a task to be moved off a short resource, and reports whether one was.
	AskForMove func(context.Context, Shortfall) bool
	// Watermark is where a new source starts.
	Watermark int64
	// From, if set, makes a new source go on from where a source of a replaced query stopped.
	From *Position
	// Initial is set if the source began with its query, so that no result has been emitted without it.
	Initial bool
	// Finality is set on a query of late rows. It reports false if no other query of the source has a max_wait.
	Finality func() (Finality, bool)
	// Rereadable is set if the input outlasts the data folder, and Ordered if the edge then gives its rows in the same order.
	Rereadable, Ordered bool
	// Remote is set if the sink is on another node, so that shipping the input there would cost something.
	Remote bool
	// Patient makes it try again after a fault, so that one site cannot end a query that runs unattended.
	Patient bool
}

// Position is where a source stopped reading.
type Position struct {
	Reader    []byte
	Watermark int64
	// Latest is the greatest event time read. One of several files may be far ahead of the watermark.
	Latest int64
	// Missed and SkippedAt say which earlier rows it lacked itself, as in its checkpoint.
	Missed, SkippedAt int64
	// Left is set if it stopped because its node is being retired.
	Left bool
	// Late, if set, counts the rows before it that belong to the next source's results, which then go out without them.
	Late *int64
}

// Task is a task that reads one source on one node for one query. It keeps reading while no consumer is connected.
type Task struct {
	host    *task.Host
	query   *task.Query
	config  Config
	log     *slog.Logger
	cpu     *schedule.Share
	spool   *spool
	journal journal
	sent    task.Meter
	raw     task.Meter
	shipped shipping
	// born is when its log was begun, as a frame's number, if that was in this process.
	born   uint64
	opened opening

	// stopping ends when the source is told to stop reading. Its cause says how.
	stopping context.Context
	stop     context.CancelCauseFunc
	leaving  atomic.Bool
	progress task.Watched[sourceProgress]
	trouble  task.Watched[string]
	alarm    alarm
	// intake is what it has taken in since it started, for its node's admission control.
	intake task.Watched[admission.Observation]
	gate   *admission.Gate
	// done closes when it has stopped reading.
	done chan struct{}
	// counting guards the journal from then on.
	counting sync.Mutex

	mu         sync.Mutex
	layout     *protocol.Layout
	signed     protocol.SignedLayout
	sources    int                   // in the layout
	consumers  map[*link.Conn]string // their task ids
	finalities map[int]Finality      // by the root's share
}

// sourceProgress is what the reading goroutine shows to the others.
type sourceProgress struct {
	reader    Reader
	counters  protocol.Counters
	position  Position
	numbering protocol.Numbering
	// missed is nil until the first commit.
	missed  *int64
	history task.History
	// warning is the reader's latest.
	warning, loss, repeat protocol.Incident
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

// Open recovers a source task from its log.
func Open(h *task.Host, q *task.Query, config Config) (*Task, error) {
	log, err := h.Store.Log(config.LogName)
	if err != nil {
		return nil, err
	}
	s := &Task{
		host: h, query: q, config: config, log: h.Log.With("query", q.Name, "task", config.ID),
		layout: new(protocol.Layout), consumers: map[*link.Conn]string{}, finalities: map[int]Finality{}, done: make(chan struct{}),
	}
	s.shipped.deflater = &h.Deflater
	s.spool = newSpool(log, config.Quota, s.log)
	s.journal = journal{host: h, query: q, log: s.log, trouble: &s.trouble, spool: s.spool, combiner: q.NewCombiner()}
	found, err := s.journal.recover(config.ID)
	if err != nil {
		return nil, err
	}
	if err := s.spool.recallMissed(); err != nil {
		return nil, err
	}
	if !found {
		s.journal.last, s.born = s.firstCheckpoint(), uint64(time.Now().UnixMicro())
		s.journal.last.Born = s.born
		if s.journal.damage != "" {
			s.journal.last.Counters.Gaps++
			s.journal.last.Counters.Rereads++
			s.journal.last.Loss = protocol.Incident{At: time.Now().UTC(), Text: s.journal.damage}
		}
	}
	s.opened.note(&s.journal.last)
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.cpu = h.CPU.Share(q.Tuning().Weight)
	s.gate = h.Admission.AddSource(admission.Source{Query: q.ID, Sheds: s.sheds(), CPU: s.cpu, Observe: s.observe})
	s.publish(&s.journal.last, nil)
	s.progress.Update(func(p *sourceProgress) { p.history = task.History{s.journal.last.Troubled}.Current(time.Now()) })
	return s, nil
}

func (s *Task) firstCheckpoint() protocol.Checkpoint {
	from := s.config.From
	if from == nil {
		return protocol.FirstCheckpoint(s.config.Watermark)
	}
	first := protocol.FirstCheckpoint(from.Watermark)
	first.Reader, first.Latest, first.Missed = from.Reader, from.Latest, max(from.Missed, from.Latest, s.latestTime(from.Watermark))
	if from.Late != nil {
		first.Missed, first.Uncovered, first.Counters.Late = batch.MinTime, s.query.LastPartial(from.Latest), *from.Late
	} else if s.query.Inputs[s.config.Input].Source.Watermark != nil {
		first.SkippedAt = from.SkippedAt
	}
	return first
}

// latestTime returns the event time of the rows that brought the source to a watermark, or MinTime if there is none.
func (s *Task) latestTime(watermark int64) int64 {
	w := s.query.Inputs[s.config.Input].Source.Watermark
	if w == nil || watermark == batch.MinTime || watermark == batch.MaxTime {
		return batch.MinTime
	}
	return watermark + w.Allowance.Nanoseconds()
}

// Run reads until the input ends, the source is told to stop, or ctx ends.
func (s *Task) Run(ctx context.Context) {
	defer close(s.done)
	defer s.cpu.Close()
	context.AfterFunc(ctx, s.gate.Close) // its backlog is still sent after it has stopped reading
	if last := &s.journal.last; last.Ended || last.Left && s.stopping.Err() == nil {
		return
	}
	err := s.run(ctx)
	for failures := 1; err != nil && s.config.Patient && ctx.Err() == nil; failures++ {
		if s.trouble.Get() != err.Error() {
			s.log.Warn("the source will be read again from its last commit", "error", err)
		}
		s.trouble.Set(err.Error())
		s.config.Edge.Flush()
		if !task.Backoff(ctx, failures) {
			return
		}
		err = s.run(ctx)
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("source %s on %s: %w", s.query.Inputs[s.config.Input].Source.Name, s.host.Node, err)
		s.log.Error("the source has failed", "error", err)
		s.progress.Update(func(p *sourceProgress) { p.failure = err })
		s.spool.wakeAll()
	}
}

// Finish stops reading as if the input had ended, so that open windows close.
func (s *Task) Finish() { s.stop(errFinish) }

// Retire stops reading for good, and leaves open windows open. What was read is still delivered.
func (s *Task) Retire() { s.stop(errRetire) }

// Leave has it read what its node holds, or the rest of finite input, and have all of that made durable elsewhere.
func (s *Task) Leave() {
	if !s.leaving.Swap(true) {
		s.spool.step(release.Leaving{})
		s.alarm.ring()
	}
}

// HandedOver reports whether it has stopped for good, and nothing would be lost with its spool.
func (s *Task) HandedOver() bool { return s.spool.state().handedOver }

// Done closes when Run has returned.
func (s *Task) Done() <-chan struct{} { return s.done }

// Position returns where reading stands, as committed.
func (s *Task) Position() Position { return s.progress.Get().position }

// Missed waits until the source has stored where it began, and returns the event time up to which it may lack rows.
func (s *Task) Missed(ctx context.Context) (int64, error) {
	for {
		progress, changed := s.progress.Watch()
		if progress.missed != nil {
			return *progress.missed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (s *Task) publish(c *protocol.Checkpoint, notes []string) {
	s.progress.Update(func(p *sourceProgress) {
		if c.Counters != p.counters && p.reader != nil {
			p.history = p.history.Note(time.Now(), p.counters)
		}
		if s.journal.last.Number > 0 {
			p.missed = new(c.Missed)
			// What its predecessor skipped is missing from both versions alike.
			if from := s.config.From; c.SkippedAt != 0 && (from == nil || from.SkippedAt != c.SkippedAt) {
				p.missed = new(max(c.Missed, c.SkippedAt))
			}
		}
		p.loss, p.repeat = c.Loss, c.Repeat
		p.counters, p.ended, p.notes = c.Counters, c.Ended || c.Left, protocol.AddNotes(p.notes, notes...)
		last := &s.journal.last
		p.numbering = last.Numbering
		p.position = Position{Reader: last.Reader, Watermark: last.Watermark, Latest: last.Latest, Missed: last.Missed, SkippedAt: last.SkippedAt, Left: last.Left}
	})
}
