package merge

import (
	"cmp"
	"context"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
)

// root runs a query's stateful operators.
type root struct {
	*Task
	state     *operator.Root
	watermark int64
	// pending is the results that have not been sent, and emitted says that the unit under way has any.
	pending     []operator.Part
	pendingSize int
	emitted     bool
	// answersAt is the watermark from which the output says what becomes of the input.
	answersAt int64
}

// newRoot also returns the head of the snapshot from which the root starts, if any.
func newRoot(t *Task) (*root, *protocol.SnapshotHead, error) {
	r := &root{Task: t, state: t.query.NewRoot(), watermark: batch.MinTime, answersAt: batch.MaxTime}
	r.state.MaxSize = t.host.StateLimit
	if len(t.hello.Snapshot) == 0 {
		return r, nil, nil
	}
	data, err := t.host.Packer.Unpack(t.hello.Snapshot)
	if err != nil {
		return nil, nil, err
	}
	head, state, err := protocol.DecodeSnapshot(data)
	if err != nil {
		return nil, nil, err
	}
	r.watermark = head.Watermark
	return r, head, r.state.Restore(state)
}

func (r *root) push(part operator.Part) error {
	if part.Rows.Len > 0 {
		r.answersAt = min(r.answersAt, part.Horizon)
	}
	return r.state.Push(part)
}

func (r *root) late(part operator.Part, from, to int64) int64 { return r.state.Overdue(part, from, to) }

func (r *root) size() int { return r.state.Size() }

func (r *root) advance(ctx context.Context, a release.Advance) error {
	if a.Missed != batch.MinTime {
		r.state.Missed(a.Missed)
	}
	r.watermark = a.To
	var err, sendErr error
	stopped := r.charge(ctx, func() {
		err = r.state.Advance(a.To, a.Coverage, func(rows *batch.Batch) error {
			if !a.Replay {
				sendErr = r.emit(ctx, rows)
			}
			return sendErr
		})
	})
	if a.Replay {
		r.state.TakeTally() // counted the first time round
	}
	return cmp.Or(stopped, sendErr, r.failure(err))
}

func (r *root) advanced() release.Advanced {
	return release.Advanced{Size: r.size(), Deadline: r.state.Deadline(), Hold: r.state.Hold(), Tally: r.state.TakeTally(), Emitted: r.emitted}
}

func (r *root) emit(ctx context.Context, rows *batch.Batch) error {
	r.emitted = r.emitted || rows.Len > 0
	// Small batches are joined, since each would be encoded and compressed worse alone.
	if len(r.pending) == 0 {
		r.pending = []operator.Part{{Rows: batch.New(r.query.Output), Horizon: batch.MinTime}}
	}
	r.pending[0].Rows.Append(rows)
	r.pendingSize += rows.Size()
	if r.pendingSize < task.FrameBytes {
		return nil
	}
	f := protocol.NewFrame(protocol.DataFrame)
	f.More = true
	return r.sendPending(ctx, f)
}

func (r *root) send(ctx context.Context, s release.Send) error {
	if s.Frame.Kind != protocol.DataFrame {
		return r.out.Send(ctx, s.Frame.Encode())
	}
	if s.Snapshot != nil {
		err := r.work(ctx, func() error {
			data, err := protocol.EncodeSnapshot(s.Snapshot, r.state.Snapshot())
			s.Frame.Snapshot = r.host.Pack(data)
			return err
		})
		if err != nil {
			return err
		}
	}
	if r.emitted {
		r.answersAt, r.emitted = batch.MinTime, false
	}
	err := r.sendPending(ctx, s.Frame)
	if r.watermark >= r.answersAt {
		r.measureYield(time.Now())
	}
	return err
}

func (r *root) sendPending(ctx context.Context, f protocol.Frame) error {
	if err := r.cpu.Run(ctx, func() { f.Body = r.host.PackParts(r.pending) }); err != nil {
		return err
	}
	for _, part := range r.pending {
		f.Rows += part.Rows.Len
	}
	f.Version, r.pending, r.pendingSize = r.query.Version, nil, 0
	if f.Rows > 0 {
		r.countSent(sentRows{r.watermark, int64(f.Rows)})
	}
	return r.out.Send(ctx, f.Encode())
}
