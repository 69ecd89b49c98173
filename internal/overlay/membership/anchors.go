package membership

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
)

const (
	// A large overlay stays connected through the members 1, 7, 49… places on, by name.
	anchorStride = 7
	healEvery    = 10 * time.Second
	searchEvery  = 500 * time.Millisecond
)

// keepOnly has the transport stay connected to these members.
func (m *Membership) keepOnly(kept []*peer) {
	for _, p := range m.members {
		if keep := slices.Contains(kept, p); keep != p.kept {
			p.kept = keep
			m.transport.Keep(p.name, keep)
		}
	}
}

// anchors returns the members whose sessions with this one hold the overlay together.
func (m *Membership) anchors(d *wake.Deadlines) (anchors []*peer) {
	ring := m.listeners()
	if m.small() || len(ring) == 0 {
		return ring
	}
	// Anchors do not follow states, or a spell of false alarms would open a session for each.
	for step := 1; step <= len(ring); step *= anchorStride {
		anchors = append(anchors, ring[step-1])
	}
	if d.Passed(max(m.healAt, time.Second)) {
		m.heal(ring, d)
	}
	return append(anchors, m.healing)
}

// heal tries lost members one by one, which heals a partition. A node whose anchors are all gone tries any, and faster.
func (m *Membership) heal(ring []*peer, d *wake.Deadlines) {
	pause := searchEvery
	if slices.ContainsFunc(ring, func(p *peer) bool { return m.transport.Peer(p.name).Answering }) {
		ring, pause = slices.DeleteFunc(ring, func(p *peer) bool { return p.state == Alive }), healEvery
	}
	m.healing = nil
	if len(ring) == 0 {
		return
	}
	if m.transport.Lag() <= transport.OverloadLag {
		m.healing = ring[m.random.IntN(len(ring))]
	}
	m.healAt = d.Now + pause
	d.Add(m.healAt)
}
