package merge

import (
	"context"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

// combiner merges the partial aggregates of nearby sources.
type combiner struct {
	*Task
	partials *operator.Combiner
	drained  []protocol.Frame
}

func (c *combiner) push(part operator.Part) error { return c.partials.Add(part) }

func (c *combiner) late(operator.Part, int64, int64) int64 { return 0 }

func (c *combiner) size() int { return c.partials.Size() }

func (c *combiner) advance(ctx context.Context, a release.Advance) error {
	return c.cpu.Run(ctx, func() { c.drained = c.host.FramesOf(c.partials.Drain(a.To)) })
}

func (c *combiner) advanced() release.Advanced {
	frames := c.drained
	c.drained = nil
	return release.Advanced{Size: c.size(), Deadline: c.partials.Deadline(), Frames: frames}
}

func (c *combiner) send(ctx context.Context, s release.Send) error {
	return c.out.Send(ctx, s.Frame.Encode())
}
