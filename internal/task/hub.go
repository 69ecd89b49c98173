package task

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
)

// hub combines the partial aggregates of nearby sources, so that one copy crosses the long link to the root.
type hub struct {
	*Free
	combiner  *operator.Combiner
	seq       uint64
	watermark int64
}

func newHub(f *Free) *hub {
	return &hub{Free: f, combiner: f.query.NewCombiner(), watermark: batch.MinTime}
}

func (h *hub) push(_ *input, _ *frame, parts []operator.Part) error {
	for _, part := range parts {
		if err := h.combiner.Add(part); err != nil {
			return err
		}
	}
	return nil
}

func (h *hub) size() int { return h.combiner.Size() }

func (h *hub) pausesAhead() bool { return h.size() > aheadBytes }

func (h *hub) pressed(ctx context.Context, _ *input) error { return h.out.signal(ctx, pressureFrame) }

func (h *hub) advance(ctx context.Context, _ time.Time) (bool, error) {
	least, ended := h.leastWatermark(), h.inputsEnded()
	drained := least
	if h.size() > maxCombined {
		drained = batch.MaxTime
	}
	if drained <= h.watermark && !ended && len(h.notes) == 0 {
		return false, nil
	}
	var frames []frame
	if err := h.cpu.Run(ctx, func() { frames = h.host.framesOf(h.combiner.Drain(drained)) }); err != nil {
		return false, err
	}
	for i, f := range frames {
		f = h.progress(f)
		f.counters.Gaps += h.gaps
		f.previous, f.seq, f.watermark = h.seq, h.seq+1, h.watermark
		if h.seq++; i == len(frames)-1 {
			h.watermark, f.watermark, f.ended = least, least, ended
		}
		if err := h.out.send(ctx, f.encode()); err != nil {
			return false, err
		}
	}
	return ended, nil
}
