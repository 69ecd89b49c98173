package merge

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// combiner combines the partial aggregates of nearby sources, so that one copy crosses the long link to the root.
type combiner struct {
	*Task
	partials  *operator.Combiner
	seq       uint64
	watermark int64
}

func newCombiner(f *Task) *combiner {
	return &combiner{Task: f, partials: f.query.NewCombiner(), watermark: batch.MinTime}
}

func (h *combiner) push(_ *input, _ *protocol.Frame, parts []operator.Part) error {
	for _, part := range parts {
		if err := h.partials.Add(part); err != nil {
			return err
		}
	}
	return nil
}

func (h *combiner) size() int { return h.partials.Size() }

func (h *combiner) pausesAhead() bool { return h.size() > aheadBytes }

func (h *combiner) pressed(ctx context.Context, _ *input) error {
	return h.out.Signal(ctx, protocol.PressureFrame)
}

func (h *combiner) advance(ctx context.Context, _ time.Time) (bool, error) {
	least, ended := h.leastWatermark(), h.inputsEnded()
	drained := least
	if h.size() > task.MaxCombined {
		drained = batch.MaxTime
	}
	if drained <= h.watermark && !ended && len(h.notes) == 0 {
		return false, nil
	}
	var frames []protocol.Frame
	if err := h.cpu.Run(ctx, func() { frames = h.host.FramesOf(h.partials.Drain(drained)) }); err != nil {
		return false, err
	}
	for i, f := range frames {
		f = h.progress(f)
		f.Counters.Gaps += h.gaps
		f.Previous, f.Seq, f.Watermark = h.seq, h.seq+1, h.watermark
		if h.seq++; i == len(frames)-1 {
			h.watermark, f.Watermark, f.Ended = least, least, ended
		}
		if err := h.out.Send(ctx, f.Encode()); err != nil {
			return false, err
		}
	}
	return ended, nil
}
