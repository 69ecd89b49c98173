package merge

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// input is one producer of a merge. Its goroutine hands over one frame at a time, and waits to be told to proceed.
type input struct {
	*task.Inlet
	task    protocol.Task
	proceed wake.Signal
}

// arrival is a frame from the input with a number, or why there will be no more.
type arrival struct {
	input int
	frame protocol.Frame
	err   error
}

// pull feeds the task from one input. A source is durable, so after its restart reading goes on where it was. A
// combiner's state dies with its connection, and so the task must be rebuilt too.
func (t *Task) pull(ctx context.Context, i int) {
	in := t.inputs[i]
	for failures := 0; task.Backoff(ctx, failures); failures++ {
		t.mu.Lock()
		hello := protocol.Hello{Signed: t.hello.Signed, Task: in.task.ID, Consumer: t.self.ID, After: t.machine.After(i)}
		if hello.After > 0 {
			hello.Had, hello.Stored = t.machine.Had(i)
		}
		t.mu.Unlock()
		err := in.Pull(ctx, t.host, t.query, in.task.Node, hello, func(f protocol.Frame) error {
			if f.Kind == protocol.DataFrame {
				failures = 0
			}
			t.arrivals <- arrival{input: i, frame: f}
			select {
			case <-in.proceed:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if ctx.Err() != nil {
			return
		}
		if in.task.Kind != protocol.KindSource || errors.As(err, new(task.Failure)) {
			t.arrivals <- arrival{err: err}
			return
		}
		t.host.Log.Debug("dialling a source again", "query", t.query.Name, "task", in.task.ID, "error", err)
	}
}

// takeAll takes an arrival and those behind it, which makes larger emissions when the task is behind.
func (t *Task) takeAll(ctx context.Context, first arrival) error {
	err := t.take(ctx, first)
	for waiting := len(t.arrivals); waiting > 0 && err == nil; waiting-- {
		err = t.take(ctx, <-t.arrivals)
	}
	return err
}

// take gives a frame's rows to the operators, and the rest of it to the machine.
func (t *Task) take(ctx context.Context, a arrival) error {
	if a.err != nil {
		return a.err
	}
	var parts []operator.Part
	if len(a.frame.Body) > 0 {
		err := t.work(ctx, func() (err error) {
			parts, err = t.host.UnpackParts(a.frame.Body)
			for i := 0; i < len(parts) && err == nil; i++ {
				err = t.operators.push(parts[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if t.operators.size() > t.host.StateLimit {
		return task.Failure{Err: stateTooLarge(t.host), Oversize: true}
	}
	late := func(from, to int64) (rows int64) {
		for _, part := range parts {
			rows += t.operators.late(part, from, to)
		}
		return rows
	}
	return t.perform(ctx, t.step(release.Arrived{Input: a.input, Frame: &a.frame, Size: task.SizeOf(parts), Late: late}))
}

func stateTooLarge(h *task.Host) error {
	return fmt.Errorf("its state on %s has passed the limit of %s: group by fewer distinct values, use shorter windows or "+
		"approx_count_distinct, or raise --state-limit", h.Node, spec.FormatSize(float64(h.StateLimit)))
}
