package task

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
	"github.com/weirstream/weir/internal/schedule"
)

const (
	// freeTick is how often a free task looks at the clock.
	freeTick = 100 * time.Millisecond
	// aheadBytes is the state beyond which inputs that are ahead of the rest must wait, so that memory stays flat.
	aheadBytes = 8 << 20
	// patience is how long an input may hold up the watermark before the status names it.
	patience = 5 * time.Second
)

// Free is a merge or a join: the root, which holds a query's stateful operators, or a hub, which combines partial
// aggregates on their way to it.
type Free struct {
	host  *Host
	query *Query
	hello Hello
	task  Task
	cpu   *schedule.Share
	out   outlet
	sent  meter

	inputs   []*input
	arrivals chan arrival
	// released is the latest from the consumer.
	released watched[release]
	report   watched[FreeReport]
	notes    []string
	gaps     int64
}

// stage is what differs between a root and a hub.
type stage interface {
	push(from *input, f *frame, parts []operator.Part) error
	// pressed answers an input whose spool is filling.
	pressed(ctx context.Context, in *input) error
	// advance sends whatever the inputs' watermarks allow, and reports whether that was the last.
	advance(ctx context.Context, now time.Time) (bool, error)
	// pausesAhead reports whether inputs beyond the least watermark should wait.
	pausesAhead() bool
	size() int
}

// NewFree prepares the task that a hello asks for.
func (h *Host) NewFree(q *Query, hello Hello) (*Free, error) {
	t, _ := hello.Layout.Find(hello.Task)
	if hello.Layout.IsRoot(t.ID) && (hello.Columns != len(q.Output) || hello.Trunk != q.Definition().Trunk) {
		return nil, errors.New("it has another version of the query")
	}
	f := &Free{host: h, query: q, hello: hello, task: t, arrivals: make(chan arrival, len(t.Inputs))}
	for _, id := range t.Inputs {
		producer, ok := hello.Layout.Find(id)
		if !ok {
			return nil, fmt.Errorf("the layout has no task %s", id)
		}
		in := &input{task: producer, proceed: make(chan struct{}, 1), position: position{Watermark: batch.MinTime, Missed: batch.MinTime}}
		in.released.set(nothingReleased())
		f.inputs = append(f.inputs, in)
	}
	f.report.set(FreeReport{Epoch: t.Epoch})
	f.release(hello.Release)
	return f, nil
}

// id is the task's own, or that of its root once a standby has taken over.
func (f *Free) id() string {
	if f.task.StandbyOf != "" && !f.released.get().Standby {
		return f.task.StandbyOf
	}
	return f.task.ID
}

// Layout returns the layout under which the task started, with the root here if it has taken over since.
func (f *Free) Layout() *Layout {
	layout, id := *f.hello.Layout, f.id()
	layout.Tasks = slices.Clone(layout.Tasks)
	for i := range layout.Tasks {
		if layout.Tasks[i].ID == id {
			layout.Tasks[i].Node = f.task.Node
		}
	}
	return &layout
}

// Serve runs the task for its consumer, until the connection, an input that cannot resume, or ctx ends.
func (f *Free) Serve(ctx context.Context, conn *link.Conn) error {
	f.cpu = f.host.CPU.Share(f.query.Tuning().Weight)
	defer f.cpu.Close()
	defer f.host.Admission.AddWorker(f.worker())()
	f.out = outlet{conn: conn, query: f.query, meter: &f.sent, fraction: 1}
	return produce(ctx, conn, f.release, func(ctx context.Context) error {
		var s stage = newHub(f)
		if f.hello.Layout.IsRoot(f.task.ID) {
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

func (f *Free) release(r release) {
	f.released.set(r)
	for _, in := range f.inputs {
		passed := r.passOn(in.task.ID, f.query.Tuning().MaxWait > 0)
		// Each release costs a message to every source, so only news is passed on.
		if !passed.equal(in.released.get()) {
			in.released.set(passed)
		}
	}
}

func (f *Free) run(ctx context.Context, s stage) error {
	tick := time.NewTicker(freeTick)
	defer tick.Stop()
	for greeted := false; ; {
		// Sources may be offline for days, but the task is not in place until its hubs are.
		if !greeted && !slices.ContainsFunc(f.inputs, func(in *input) bool { return in.task.Kind != KindSource && !in.greeted }) {
			if greeted = true; f.out.signal(ctx, greetingFrame) != nil {
				return context.Cause(ctx)
			}
		}
		_, released := f.released.watch()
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

func (f *Free) apply(ctx context.Context, s stage, a arrival) error {
	if a.err != nil {
		return a.err
	}
	in := a.in
	in.paused = true
	switch a.frame.kind {
	case greetingFrame:
		in.greeted = true
		return nil
	case pressureFrame:
		return s.pressed(ctx, in)
	}
	err := f.work(ctx, func() error {
		parts, err := f.host.unpackParts(a.frame.body)
		if err != nil {
			return err
		}
		return s.push(in, &a.frame, parts)
	})
	if err != nil {
		return err
	}
	if s.size() > f.host.StateLimit {
		return queryFailure{error: stateTooLarge(f.host), oversize: true}
	}
	f.gaps += a.gaps
	f.notes = addNotes(f.notes, a.frame.notes...)
	in.heardAt = time.Now()
	in.position = position{
		Seq: a.frame.seq, Watermark: max(in.Watermark, a.frame.watermark), Missed: a.frame.missed,
		Counters: a.frame.counters, Ended: a.frame.ended,
	}
	return nil
}

// work runs an operator under the CPU budget. An operator's error would come again on a replay, so it fails the query.
func (f *Free) work(ctx context.Context, operate func() error) error {
	var failed error
	if err := f.cpu.Run(ctx, func() { failed = operate() }); err != nil {
		return err
	}
	if failed != nil {
		return queryFailure{error: fmt.Errorf("%s on %s: %w", f.task.ID, f.host.Node, failed)}
	}
	return nil
}

func (f *Free) resumeInputs(s stage) {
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
func (f *Free) leastWatermark() int64 {
	least := batch.MinTime
	for i, in := range f.inputs {
		if i == 0 || in.Watermark < least {
			least = in.Watermark
		}
	}
	return least
}

func (f *Free) inputsEnded() bool {
	return len(f.inputs) > 0 && !slices.ContainsFunc(f.inputs, func(in *input) bool { return !in.Ended })
}

// progress returns a frame that passes on what the inputs have said.
func (f *Free) progress(into frame) frame {
	into.counters = Counters{}
	for _, in := range f.inputs {
		into.counters = into.counters.Plus(in.Counters)
	}
	into.missed, into.notes, f.notes = f.missed(), f.notes, nil
	return into
}

func (f *Free) missed() int64 {
	missed := batch.MinTime
	for _, in := range f.inputs {
		missed = max(missed, in.Missed)
	}
	return missed
}

// FreeReport is a free task's part of the status, and its host's heartbeat.
type FreeReport struct {
	Task  string `json:"task"`
	Epoch uint64 `json:"epoch"`
	State int    `json:"state"`
	Sent  Flow   `json:"sent"`
	// Yield is the bytes that it sends for each that it receives, or 0 until that is known. Only its host needs it.
	Yield float64 `json:"-"`
	Effort
	// Received is by input task.
	Received map[string]Flow `json:"received"`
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
func (f *Free) Report(now time.Time) FreeReport {
	report := f.report.get()
	report.Task, report.Sent, report.Received = f.id(), f.sent.flow(now), map[string]Flow{}
	committed := f.released.get().Watermark
	for _, u := range report.unreleased {
		if u.watermark > committed {
			report.Queued += u.rows
		}
	}
	for _, in := range f.inputs {
		report.Received[in.task.ID] = in.received.flow(now)
	}
	return report
}

func (f *Free) publish(now time.Time, s stage) {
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
		if in.task.Kind == KindSource && now.Sub(in.holdsSince) > patience {
			waiting, waited = append(waiting, in.task.Node), max(waited, now.Sub(in.holdsSince))
		}
	}
	f.report.update(func(r *FreeReport) { r.State, r.WaitingFor, r.Waited = s.size(), waiting, waited })
}
