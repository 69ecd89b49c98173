package solve

import "math/rand/v2"

// Faults are the chances of what happens to each message.
type Faults struct {
	Loss, Repeat, Delay float64
	MaxDelay            int  // in ticks
	Crashes             bool // nodes may stop unannounced
	Seed                uint64
}

func (f Faults) any() bool { return f.Loss > 0 || f.Repeat > 0 || f.Delay > 0 || f.Crashes }

// post carries messages, and is careless with them on request.
type post[M any] struct {
	Faults
	random *rand.Rand
	held   [][]M // by the ticks left until they arrive
	passed []M
}

func newPost[M any](f Faults) *post[M] {
	f.MaxDelay = max(f.MaxDelay, 1)
	return &post[M]{Faults: f, random: rand.New(rand.NewPCG(f.Seed, 0x706f7374)), held: make([][]M, f.MaxDelay)}
}

// carry returns the messages that arrive at once. They are valid until the next call.
func (p *post[M]) carry(sent []M) []M {
	if !p.any() {
		return sent
	}
	p.passed = p.passed[:0]
	for _, m := range sent {
		if p.random.Float64() < p.Repeat {
			p.hold(m)
		}
		switch {
		case p.random.Float64() < p.Loss:
		case p.random.Float64() < p.Delay:
			p.hold(m)
		default:
			p.passed = append(p.passed, m)
		}
	}
	return p.passed
}

func (p *post[M]) hold(m M) {
	i := p.random.IntN(p.MaxDelay)
	p.held[i] = append(p.held[i], m)
}

// tick returns the held messages whose time has come.
func (p *post[M]) tick() []M {
	due := p.held[0]
	copy(p.held, p.held[1:])
	p.held[p.MaxDelay-1] = nil
	return due
}
