package release

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// MaxCombined is the size at which open partial aggregates are sent on early.
const MaxCombined = 32 << 20

// Combiner is a merge of nearby sources' partial aggregates, so that one copy crosses the long link to the root.
type Combiner struct {
	merge
	seq       uint64
	watermark int64
	// told is the receipt that its consumer has.
	told protocol.Receipt
}

// NewCombiner returns the machine of a combiner that its consumer has just dialled.
func NewCombiner(inputs []protocol.Task, released protocol.Release) *Combiner {
	return &Combiner{merge: newMerge(inputs, released), watermark: batch.MinTime, told: protocol.NoReceipt()}
}

// Step implements [Merge].
func (c *Combiner) Step(now time.Time, m Message) []Action {
	switch m := m.(type) {
	case Arrived:
		actions := c.arrive(now, m)
		if m.Frame.Kind == protocol.PressureFrame {
			actions = append(actions, Send{Frame: protocol.NewFrame(protocol.PressureFrame)})
		}
		return actions
	case Released:
		c.released = m.Release
		return c.passOn(nil)
	case Tick:
		c.maxWait = m.MaxWait
		return append(c.greet(), c.drain(m.Size)...)
	case Advanced:
		return c.forward(now, m)
	}
	return nil
}

func (c *Combiner) drain(size int) []Action {
	to := c.leastWatermark()
	if size > MaxCombined {
		to = batch.MaxTime
	}
	if to <= c.watermark && !c.inputsEnded() && len(c.notes) == 0 {
		return nil
	}
	return []Action{Advance{To: to}}
}

func (c *Combiner) forward(now time.Time, m Advanced) (actions []Action) {
	for i, f := range m.Frames {
		if i == len(m.Frames)-1 {
			c.watermark, f.Ended = c.leastWatermark(), c.inputsEnded()
		}
		if c.told != c.receipt {
			c.told, f.Receipt = c.receipt, new(c.receipt)
		}
		c.progress(&f)
		f.Counters.Gaps += c.gaps
		f.Previous, f.Seq, f.Watermark, f.Hold = c.seq, c.seq+1, c.watermark, c.skipped
		c.seq++
		actions = append(actions, Send{Frame: f})
	}
	if c.inputsEnded() {
		return append(actions, Stop{})
	}
	needed := m.Deadline
	if asked := c.released.Awaited; asked == protocol.EveryWatermark || asked > c.watermark {
		needed = min(needed, asked)
	}
	c.await(now, needed)
	return c.resume(c.passOn(actions), m.Size > aheadBytes)
}
