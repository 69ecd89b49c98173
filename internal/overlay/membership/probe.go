package membership

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// A small overlay probes a peer about once a second when it is new, and when its round trip has changed.
	// Otherwise the keep-alives' round trips are enough.
	firstProbes        = 40
	surpriseProbes     = 3
	maxProbesPerSecond = 6
	// A large one probes one peer a second, and two while its coordinate is young.
	youngSamples = 100
)

// RTT returns the filtered round trip of the direct path to a peer, if it was ever measured.
func (m *Membership) RTT(peer string) (time.Duration, bool) {
	rtt := m.transport.Peer(peer).RTT
	return rtt, rtt > 0 || peer == m.id.Name()
}

func (m *Membership) probeSoon(p *peer, probes int) {
	p.probes = max(p.probes, probes)
	m.probing.Fire()
}

func (m *Membership) probeLoop() {
	for {
		round, interval := m.nextProbes()
		if len(round) == 0 && !wake.Wait(m.ctx, m.probing, wake.Never) {
			return
		}
		for _, p := range round {
			if !wake.Wait(m.ctx, nil, interval) {
				return
			}
			m.transport.Probe(p.name)
		}
	}
}

func (m *Membership) nextProbes() (round []*peer, interval time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	round = m.listeners()
	m.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	switch {
	case !m.small() && m.self.report.samples < youngSamples:
		return round[:min(len(round), youngSamples)], time.Second / 2
	case !m.small():
		return round, time.Second
	}
	round = slices.DeleteFunc(round, func(p *peer) bool { return p.probes == 0 })
	for _, p := range round {
		p.probes--
	}
	return round, time.Second / time.Duration(max(1, min(len(round), maxProbesPerSecond)))
}

func (m observer) Reported(name string, theirs []byte, rtt time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peerNamed(name)
	m.learn(p, readReport(&wire.Reader{Data: theirs}))
	if rtt == 0 {
		return
	}
	if p.state != Alive {
		m.nudge.Fire()
	}
	if usual := m.transport.Peer(name).RTT; (rtt - usual).Abs() > usual/4+10*time.Millisecond {
		m.probeSoon(p, surpriseProbes)
	}
	m.self.report.samples++
	m.tracker.Observe(name, p.report.coordinate, rtt)
	m.updateReport()
}
