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

// post carries messages, and is careless with them on request.
type post struct {
	Faults
	random *rand.Rand
	held   [][]flow.Message // by the ticks left until they arrive
}

func newPost(f Faults) *post {
	f.MaxDelay = max(f.MaxDelay, 1)
	return &post{Faults: f, random: rand.New(rand.NewPCG(f.Seed, 0x706f7374)), held: make([][]flow.Message, f.MaxDelay)}
}

// carry takes out of sent the messages that do not arrive at once.
func (p *post) carry(sent []flow.Message) []flow.Message {
	if !p.any() {
		return sent
	}
	passed := sent[:0]
	for _, m := range sent {
		if p.random.Float64() < p.Repeat {
			p.hold(m)
		}
		switch {
		case p.random.Float64() < p.Loss:
		case p.random.Float64() < p.Delay:
			p.hold(m)
		default:
			passed = append(passed, m)
		}
	}
	return passed
}

func (p *post) hold(m flow.Message) {
	i := p.random.IntN(p.MaxDelay)
	p.held[i] = append(p.held[i], m)
}

// tick returns the held messages whose time has come.
func (p *post) tick() []flow.Message {
	due := p.held[0]
	p.held = append(slices.Delete(p.held, 0, 1), nil)
	return due
}
