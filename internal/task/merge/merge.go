// Package merge is the task between sources and the sink: a root, or a combiner on the way to one. It keeps nothing on
// disk, and is rebuilt by replay.
package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
)

const (
	// freeTick is how often a merge looks at the clock.
	freeTick = 100 * time.Millisecond
	// aheadBytes is the state beyond which inputs that are ahead of the rest must wait, so that memory stays flat.
	aheadBytes = 8 << 20
	// patience is how long an input may hold up the watermark before the status names it.
	patience = 5 * time.Second
)

// Task is a merge or a join: the root, which holds a query's stateful operators, or a combiner, which combines partial
// aggregates on their way to it.
type Task struct {
	host  *task.Host
	query *task.Query
	hello protocol.Hello
	self  protocol.Task
	cpu   *schedule.Share
	out   task.Outlet
	sent  task.Meter

	inputs   []*input
	arrivals chan arrival
	// released is the latest from the consumer.
	released task.Watched[protocol.Release]
	report   task.Watched[Report]
	notes    []string
	gaps     int64
}

// stage is what differs between a root and a combiner.
type stage interface {
	push(from *input, f *protocol.Frame, parts []operator.Part) error
	// pressed answers an input whose spool is filling.
	pressed(ctx context.Context, in *input) error
	// advance sends whatever the inputs' watermarks allow, and reports whether that was the last.
	advance(ctx context.Context, now time.Time) (bool, error)
	// pausesAhead reports whether inputs beyond the least watermark should wait.
	pausesAhead() bool
	size() int
}

// New prepares the task that a hello asks for.
func New(h *task.Host, q *task.Query, hello protocol.Hello) (*Task, error) {
	t, _ := hello.Layout.Find(hello.Task)
	if hello.Layout.IsRoot(t.ID) && (hello.Columns != len(q.Output) || hello.Trunk != q.Definition().Trunk) {
		return nil, errors.New("it has another version of the query")
	}
	f := &Task{host: h, query: q, hello: hello, self: t, arrivals: make(chan arrival, len(t.Inputs))}
	for _, id := range t.Inputs {
		producer, ok := hello.Layout.Find(id)
		if !ok {
			return nil, fmt.Errorf("the layout has no task %s", id)
		}
		in := &input{task: producer, proceed: make(chan struct{}, 1), Position: protocol.Position{Watermark: batch.MinTime, Missed: batch.MinTime}}
		in.released.Set(protocol.NothingReleased())
		f.inputs = append(f.inputs, in)
	}
	f.report.Set(Report{Epoch: t.Epoch})
	f.release(hello.Release)
	return f, nil
}

// id is the task's own, or that of its root once a standby has taken over.
func (f *Task) id() string {
	if f.self.StandbyOf != "" && !f.released.Get().Standby {
		return f.self.StandbyOf
	}
	return f.self.ID
}

// Layout returns the layout under which the task started, with the root here if it has taken over since.
func (f *Task) Layout() *protocol.Layout {
	layout, id := *f.hello.Layout, f.id()
	layout.Tasks = slices.Clone(layout.Tasks)
	for i := range layout.Tasks {
		if layout.Tasks[i].ID == id {
			layout.Tasks[i].Node = f.self.Node
		}
	}
	return &layout
}

// Serve runs the task for its consumer, until the connection, an input that cannot resume, or ctx ends.
func (f *Task) Serve(ctx context.Context, conn *link.Conn) error {
	f.cpu = f.host.CPU.Share(f.query.Tuning().Weight)
	defer f.cpu.Close()
	defer f.host.Admission.AddWorker(f.worker())()
	f.out = task.Outlet{Conn: conn, Query: f.query, Meter: &f.sent, Fraction: 1}
	return task.Produce(ctx, conn, f.release, func(ctx context.Context) error {
		var s stage = newCombiner(f)
		if f.hello.Layout.IsRoot(f.self.ID) {
			root, err := newRoot(f)
			if err != nil {
				return err
			}
			s = root
		}
		ctx, cancel := context.WithCancel(ctx)
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()
		workers.Go(func() { f.watchEffort(ctx) })
		for _, in := range f.inputs {
			after := in.Seq
			workers.Go(func() { f.pullInput(ctx, in, after) })
		}
		return f.run(ctx, s)
	})
}

func (f *Task) release(r protocol.Release) {
	f.released.Set(r)
	for _, in := range f.inputs {
		passed := r.PassOn(in.task.ID, f.query.Tuning().MaxWait > 0)
		// Each release costs a message to every source, so only news is passed on.
		if !passed.Equal(in.released.Get()) {
			in.released.Set(passed)
		}
	}
}

func (f *Task) run(ctx context.Context, s stage) error {
	tick := time.NewTicker(freeTick)
	defer tick.Stop()
	for greeted := false; ; {
		// Sources may be offline for days, but the task is not in place until its combiners are.
		if !greeted && !slices.ContainsFunc(f.inputs, func(in *input) bool { return in.task.Kind != protocol.KindSource && !in.greeted }) {
			if greeted = true; f.out.Signal(ctx, protocol.GreetingFrame) != nil {
				return context.Cause(ctx)
			}
		}
		_, released := f.released.Watch()
		now := time.Now()
		if last, err := s.advance(ctx, now); last || err != nil {
			f.publish(now, s)
			return err
		}
		f.resumeInputs(s)
		select {
		case a := <-f.arrivals:
			// Taking all that has come makes larger emissions when the task is behind.
			for waiting := len(f.arrivals); ; waiting-- {
				if err := f.apply(ctx, s, a); err != nil {
					return err
				}
				if waiting == 0 {
					break
				}
				a = <-f.arrivals
			}
		case now := <-tick.C:
			f.cpu.SetWeight(f.query.Tuning().Weight)
			f.publish(now, s)
		case <-released:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (f *Task) apply(ctx context.Context, s stage, a arrival) error {
	if a.err != nil {
		return a.err
	}
	in := a.in
	in.paused = true
	switch a.frame.Kind {
	case protocol.GreetingFrame:
		in.greeted = true
		return nil
	case protocol.PressureFrame:
		return s.pressed(ctx, in)
	}
	err := f.work(ctx, func() error {
		parts, err := f.host.UnpackParts(a.frame.Body)
		if err != nil {
			return err
		}
		return s.push(in, &a.frame, parts)
	})
	if err != nil {
		return err
	}
	if s.size() > f.host.StateLimit {
		return task.Failure{Err: stateTooLarge(f.host), Oversize: true}
	}
	f.gaps += a.gaps
	f.notes = protocol.AddNotes(f.notes, a.frame.Notes...)
	in.heardAt = time.Now()
	in.Position = protocol.Position{
		Seq: a.frame.Seq, Watermark: max(in.Watermark, a.frame.Watermark), Missed: a.frame.Missed,
		Counters: a.frame.Counters, Ended: a.frame.Ended,
	}
	return nil
}

// work runs an operator under the CPU budget. An operator's error would come again on a replay, so it fails the query.
func (f *Task) work(ctx context.Context, operate func() error) error {
	var failed error
	if err := f.cpu.Run(ctx, func() { failed = operate() }); err != nil {
		return err
	}
	if failed != nil {
		return task.Failure{Err: fmt.Errorf("%s on %s: %w", f.self.ID, f.host.Node, failed)}
	}
	return nil
}

func (f *Task) resumeInputs(s stage) {
	// An input of a replaced query ends wherever its watermark stands, and the others must not wait for it.
	least, pausing := batch.MaxTime, s.pausesAhead()
	for _, in := range f.inputs {
		if !in.Ended {
			least = min(least, in.Watermark)
		}
	}
	for _, in := range f.inputs {
		if in.paused && (!pausing || in.Watermark <= least) {
			in.paused = false
			in.proceed <- struct{}{}
		}
	}
}

// leastWatermark is MinTime for a task with no inputs, which waits for some.
func (f *Task) leastWatermark() int64 {
	least := batch.MinTime
	for i, in := range f.inputs {
		if i == 0 || in.Watermark < least {
			least = in.Watermark
		}
	}
	return least
}

func (f *Task) inputsEnded() bool {
	return len(f.inputs) > 0 && !slices.ContainsFunc(f.inputs, func(in *input) bool { return !in.Ended })
}

// progress returns a frame that passes on what the inputs have said.
func (f *Task) progress(into protocol.Frame) protocol.Frame {
	into.Counters = protocol.Counters{}
	for _, in := range f.inputs {
		into.Counters = into.Counters.Plus(in.Counters)
	}
	into.Missed, into.Notes, f.notes = f.missed(), f.notes, nil
	return into
}

func (f *Task) missed() int64 {
	missed := batch.MinTime
	for _, in := range f.inputs {
		missed = max(missed, in.Missed)
	}
	return missed
}
