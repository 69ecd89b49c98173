package merge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// input is one producer of a merge. Its goroutine hands over one frame at a time, and waits to be told to proceed.
type input struct {
	task     protocol.Task
	proceed  chan struct{}
	released task.Watched[protocol.Release]
	received task.Meter

	// The rest belongs to the task's own goroutine.
	protocol.Position
	greeted, paused bool
	heardAt         time.Time
	// The input has been holding the watermark at heldAt since holdsSince.
	heldAt     int64
	holdsSince time.Time
}

type arrival struct {
	in    *input
	frame protocol.Frame
	gaps  int64
	err   error
}

// pullInput feeds the task from one input. A source is durable, so after its restart reading goes on where it was. A
// combiner's state dies with its connection, and so the task must be rebuilt too.
func (f *Task) pullInput(ctx context.Context, in *input, after uint64) {
	// The first frame of a rebuilt task may follow any number that were released.
	following := false
	var pause task.Backoff
	for {
		hello := protocol.Hello{Signed: f.hello.Signed, Task: in.task.ID, Consumer: f.self.ID, After: after}
		err := f.host.Pull(ctx, f.query, in.task.Node, hello, &in.released, func(received protocol.Frame) error {
			a := arrival{in: in, frame: received}
			if received.Kind == protocol.DataFrame {
				if following {
					a.gaps = task.Continuity(in.task, after, &a.frame)
				}
				if a.gaps > 0 && f.hello.Release.Standby {
					return errFellBehind
				}
				after, following, pause = received.Seq, true, task.Backoff{}
				in.received.Add(time.Now(), received.Size)
			}
			f.arrivals <- a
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
		if in.task.Kind != protocol.KindSource || errors.As(err, new(task.Failure)) || errors.Is(err, errFellBehind) {
			f.arrivals <- arrival{err: err}
			return
		}
		f.host.Log.Debug("dialling a source again", "query", f.query.Name, "task", in.task.ID, "error", err)
		if !pause.Wait(ctx) {
			return
		}
	}
}

var errFellBehind = errors.New("the standby fell behind what its sources keep")

func stateTooLarge(h *task.Host) error {
	return fmt.Errorf("its state on %s has passed the limit of %s: group by fewer distinct values, use shorter windows or "+
		"approx_count_distinct, or raise --state-limit", h.Node, spec.FormatSize(float64(h.StateLimit)))
}
