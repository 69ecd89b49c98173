package solve

import (
	"math/rand/v2"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow"
)

// Faults are the chances of what happens to each message of auto or gradient.
type Faults struct {
	Loss, Repeat, Delay float64
	MaxDelay            int  // in ticks
	Crashes             bool // nodes may stop unannounced
	Seed                uint64
}

func (f Faults) any() bool { return f.Loss > 0 || f.Repeat > 0 || f.Delay > 0 || f.Crashes }

// channel carries messages, and loses, repeats and delays them on request.
type channel struct {
	Faults
	random *rand.Rand
	held   [][]flow.Message // by the ticks left until they arrive
}

func newChannel(f Faults) *channel {
	f.MaxDelay = max(f.MaxDelay, 1)
	return &channel{Faults: f, random: rand.New(rand.NewPCG(f.Seed, 0x706f7374)), held: make([][]flow.Message, f.MaxDelay)}
}

// carry takes out of sent the messages that do not arrive at once.
func (c *channel) carry(sent []flow.Message) []flow.Message {
	if !c.any() {
		return sent
	}
	passed := sent[:0]
	for _, m := range sent {
		if c.random.Float64() < c.Repeat {
			c.hold(m)
		}
		switch {
		case c.random.Float64() < c.Loss:
		case c.random.Float64() < c.Delay:
			c.hold(m)
		default:
			passed = append(passed, m)
		}
	}
	return passed
}

func (c *channel) hold(m flow.Message) {
	i := c.random.IntN(c.MaxDelay)
	c.held[i] = append(c.held[i], m)
}

// tick returns the held messages whose time has come.
func (c *channel) tick() []flow.Message {
	due := c.held[0]
	c.held = append(slices.Delete(c.held, 0, 1), nil)
	return due
}
