package flow

const (
	silentAfter = 6    // waves that a neighbour may miss before it is given up on, when none are lost
	lossMemory  = 48.0 // messages that the estimate of loss is averaged over
)

// neighbour is what a stage knows of how promptly the other end of an edge speaks.
type neighbour struct {
	place  Place
	wave   uint64 // the newest heard; zero for none
	due    int
	missed int // waves running
	silent bool
}

func (p *neighbour) present() bool { return p.wave > 0 && !p.silent }

// hear notes a message, and reports whether it is newer than any before it. Missed waves count as
// loss only now that the neighbour has spoken again, so that a death does not slow the recovery.
func (n *Node) hear(p *neighbour, m *Message) bool {
	if m.wave <= p.wave {
		return false
	}
	if !p.silent {
		for range p.missed {
			n.loss += (1 - n.loss) / lossMemory
		}
	}
	n.loss -= n.loss / lossMemory
	p.wave, p.due, p.missed, p.silent = m.wave, int(m.due), 0, false
	return true
}

// tally notes whether a neighbour spoke in time for a wave.
func (n *Node) tally(p *neighbour, wave uint64) (spoke bool) {
	if p.wave < wave && !p.silent {
		p.missed++
		p.silent = p.missed >= n.mostMissed()
	}
	return p.wave >= wave
}

// mostMissed is a silence, in waves, too long to be bad luck at the present loss.
func (n *Node) mostMissed() int { return silentAfter + int(50*n.loss) }

// damping shortens every step when news is stale.
func (n *Node) damping() float64 { return 1 / (1 + 7*n.loss) }
