package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
)

// position is how far a free task has read one input. Snapshots store it.
type position struct {
	Seq       uint64   `json:"seq"`
	Watermark int64    `json:"watermark"`
	Missed    int64    `json:"missed"`
	Counters  Counters `json:"counters"`
	Ended     bool     `json:"ended"`
}

// input is one producer of a free task. Its goroutine hands over one frame at a time, and waits to be told to proceed.
type input struct {
	task     Task
	proceed  chan struct{}
	released watched[release]
	received meter

	// The rest belongs to the task's own goroutine.
	position
	greeted, paused bool
	heardAt         time.Time
	// The input has been holding the watermark at heldAt since holdsSince.
	heldAt     int64
	holdsSince time.Time
}

type arrival struct {
	in    *input
	frame frame
	gaps  int64
	err   error
}

// pullInput feeds the task from one input. A source is durable, so after its restart reading goes on where it was. A
// hub's state dies with its connection, and so the task must be rebuilt too.
func (f *Free) pullInput(ctx context.Context, in *input, after uint64) {
	// The first frame of a rebuilt task may follow any number that were released.
	following := false
	var pause backoff
	for {
		hello := Hello{Signed: f.hello.Signed, Task: in.task.ID, Consumer: f.task.ID, After: after}
		err := f.host.pull(ctx, f.query, in.task.Node, hello, &in.released, func(received frame) error {
			a := arrival{in: in, frame: received}
			if received.kind == dataFrame {
				if following {
					a.gaps = continuity(in.task, after, &a.frame)
				}
				if a.gaps > 0 && f.hello.Release.Standby {
					return errFellBehind
				}
				after, following, pause = received.seq, true, backoff{}
				in.received.add(time.Now(), received.size)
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
		if in.task.Kind != KindSource || errors.As(err, new(queryFailure)) || errors.Is(err, errFellBehind) {
			f.arrivals <- arrival{err: err}
			return
		}
		f.host.Log.Debug("dialling a source again", "query", f.query.Name, "task", in.task.ID, "error", err)
		if !pause.wait(ctx) {
			return
		}
	}
}

var errFellBehind = errors.New("the standby fell behind what its sources keep")

func stateTooLarge(h *Host) error {
	return fmt.Errorf("its state on %s has passed the limit of %s: group by fewer distinct values, use shorter windows or "+
		"approx_count_distinct, or raise --state-limit", h.Node, spec.FormatSize(float64(h.StateLimit)))
}
