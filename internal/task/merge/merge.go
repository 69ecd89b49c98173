// Package merge is the task between sources and the sink: a root, or a combiner on the way to one. It keeps nothing on
// disk, and is rebuilt by replay. A [release.Merge] decides what it does, and this package does it.
package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// Task is a merge or a join: the root, which holds a query's stateful operators, or a combiner of partial aggregates.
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
	// wake and timer begin a turn when no frame has come.
	wake      wake.Signal
	timer     *time.Timer
	operators operators

	mu sync.Mutex
	// machine is nil until the task runs.
	machine release.Merge
	gauges  gauges
}

// operators is what differs between a root and a combiner.
type operators interface {
	push(part operator.Part) error
	// late counts the rows behind a part that fall due between two watermarks.
	late(part operator.Part, from, to int64) int64
	size() int
	advance(ctx context.Context, a release.Advance) error
	advanced() release.Advanced
	send(ctx context.Context, s release.Send) error
}

// errEnded says that the last frame has been sent.
var errEnded = errors.New("ended")

// New prepares the task that a hello asks for.
func New(h *task.Host, q *task.Query, hello protocol.Hello) (*Task, error) {
	self, _ := hello.Layout.Find(hello.Task)
	if hello.Layout.IsRoot(self.ID) && (hello.Version != q.Version || hello.Columns != len(q.Output) || hello.Producer != q.Definition().Producer) {
		return nil, errors.New("it has another version of the query")
	}
	t := &Task{host: h, query: q, hello: hello, self: self, arrivals: make(chan arrival, len(self.Inputs)), wake: wake.NewSignal()}
	for _, id := range self.Inputs {
		producer, ok := hello.Layout.Find(id)
		if !ok {
			return nil, fmt.Errorf("the layout has no task %s", id)
		}
		t.inputs = append(t.inputs, &input{Inlet: task.NewInlet(protocol.NothingReleased()), task: producer, proceed: wake.NewSignal()})
	}
	return t, nil
}

// Serve runs the task for its consumer, until the connection, an input that cannot resume, or ctx ends.
func (t *Task) Serve(ctx context.Context, conn *link.Conn) error {
	t.cpu = t.host.CPU.Share(t.query.Tuning().Weight)
	defer t.cpu.Close()
	defer t.host.Admission.AddWorker(t.worker())()
	t.out = task.Outlet{Conn: conn, Query: t.query, Meter: &t.sent, Fraction: 1}
	if err := t.build(); err != nil {
		return task.Refuse(ctx, conn, err)
	}
	return task.Produce(ctx, conn, t.release, func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		var pulls sync.WaitGroup
		defer pulls.Wait()
		defer cancel()
		for i := range t.inputs {
			pulls.Go(func() { t.pull(ctx, i) })
		}
		if err := t.run(ctx); !errors.Is(err, errEnded) {
			return err
		}
		return nil
	})
}

// build makes the operators and the machine, from the snapshot if there is one.
func (t *Task) build() error {
	var producers []protocol.Task
	for _, in := range t.inputs {
		producers = append(producers, in.task)
	}
	var machine release.Merge
	if t.hello.Layout.IsRoot(t.self.ID) {
		root, head, err := newRoot(t)
		if err != nil {
			return fmt.Errorf("restore %s from its snapshot: %w", t.self.ID, err)
		}
		m := release.NewRoot(time.Now(), producers, t.hello.Release, head, t.query.NeedsSnapshots())
		if t.hello.Until != nil {
			m.EndAt(*t.hello.Until)
		}
		t.operators, machine = root, m
	} else {
		t.operators, machine = &combiner{Task: t, partials: t.query.NewCombiner()}, release.NewCombiner(producers, t.hello.Release)
	}
	t.mu.Lock()
	t.machine = machine
	t.mu.Unlock()
	t.release(t.hello.Release)
	return nil
}

// run takes a turn whenever something has come or a deadline is reached, and otherwise sleeps.
func (t *Task) run(ctx context.Context) error {
	t.timer = time.NewTimer(0)
	defer t.timer.Stop()
	for {
		retuned := t.query.Retuned()
		if err := t.turn(ctx); err != nil {
			return err
		}
		select {
		case a := <-t.arrivals:
			if err := t.takeAll(ctx, a); err != nil {
				return err
			}
		case <-t.timer.C:
		case <-t.wake:
		case <-retuned:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// turn sends whatever the inputs' watermarks allow.
func (t *Task) turn(ctx context.Context) error {
	tuning := t.query.Tuning()
	t.cpu.SetWeight(tuning.Weight)
	t.timer.Stop()
	if err := t.perform(ctx, t.step(release.Tick{MaxWait: tuning.MaxWait, Size: t.operators.size()})); err != nil {
		return err
	}
	advanced := t.operators.advanced()
	t.measure(time.Now(), advanced.Size)
	return t.perform(ctx, t.step(advanced))
}

func (t *Task) release(r protocol.Release) {
	t.step(release.Released{Release: r})
	t.wake.Fire()
}

// step passes releases on at once, so that they keep their order and never wait for a send. It returns the other actions.
func (t *Task) step(m release.Message) []release.Action {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.machine.Step(time.Now(), m), func(a release.Action) bool {
		pass, ok := a.(release.Pass)
		if ok {
			t.inputs[pass.Link].Release(pass.Release, pass.Within)
		}
		return ok
	})
}

func (t *Task) perform(ctx context.Context, actions []release.Action) (err error) {
	for i := 0; i < len(actions) && err == nil; i++ {
		switch a := actions[i].(type) {
		case release.Advance:
			err = t.operators.advance(ctx, a)
		case release.Send:
			err = t.operators.send(ctx, a)
		case release.Proceed:
			t.inputs[a.Input].proceed <- struct{}{}
		case release.Wake:
			t.timer.Reset(time.Until(a.At))
		case release.Stop:
			err = cmp.Or(a.Err, errEnded)
		}
	}
	return err
}

// work runs an operator under the CPU budget.
func (t *Task) work(ctx context.Context, operate func() error) error {
	var failed error
	if err := t.cpu.Run(ctx, func() { failed = operate() }); err != nil {
		return err
	}
	return t.failure(failed)
}

// failure makes an operator's error fail the query, since it would come again on a replay.
func (t *Task) failure(err error) error {
	if err == nil {
		return nil
	}
	return task.Failure{Err: fmt.Errorf("%s on %s: %w", t.self.ID, t.host.Node, err)}
}
