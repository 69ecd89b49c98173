package membership

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	maxRelays = 8
	// listEvery bounds how often a node of a large overlay tells its neighbours of each other.
	listEvery = 2 * time.Second
)

// What a relay's leg adds to its doubt, when it is not known to be up.
const nearDoubt, farDoubt = 1, 2

type candidate struct {
	*peer
	doubt  int
	detour time.Duration
}

func (m observer) Relays(peer string) (names []string, sure int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.other(peer)
	if p == nil {
		return nil, 0
	}
	for _, relay := range m.relays(p) {
		if relay.doubt < farDoubt {
			sure++
		} else if p.state != Alive {
			break // guessing makes other nodes dial, which is worth it only for a member that someone can reach
		}
		names = append(names, relay.name)
	}
	return names, sure
}

func (m *Membership) relays(to *peer) []candidate {
	var found []candidate
	own, sponsor := m.tracker.Coordinate(), m.sponsorOf(to)
	for _, p := range m.members {
		if p == m.self || p == to || !p.listening() || p.state != Alive {
			continue
		}
		s, seen := m.directTo(p), m.transport.Peer(p.name)
		lists := s != nil && slices.Contains(s.neighbours, to.name)
		c := candidate{peer: p}
		switch {
		case s == nil && seen.Failing && !seen.Session.Direct():
			continue
		case s == nil:
			c.doubt += nearDoubt
		case !lists && s.neighbours != nil && m.small() && !to.outbound():
			continue // it would be connected if it could
		}
		if !lists && p.name != sponsor {
			c.doubt += farDoubt
		}
		at := p.report.coordinate
		c.detour = cmp.Or(seen.RTT, own.Estimate(at)) + at.Estimate(to.report.coordinate)
		found = append(found, c)
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.doubt, b.doubt), cmp.Compare(a.detour, b.detour))
	})
	return found[:min(len(found), maxRelays)]
}

// announceNeighbours tells each direct peer whom it can reach through this node.
func (m *Membership) announceNeighbours(d *wake.Deadlines) {
	if m.site.OutboundOnly {
		return
	}
	var names []string
	var sessions []*session
	for _, p := range m.members {
		if s := m.directTo(p); s != nil {
			names, sessions = append(names, p.name), append(sessions, s)
		}
	}
	// In a large overlay the list changes too often for a node that pays by the byte.
	sessions = slices.DeleteFunc(sessions, func(s *session) bool { return slices.Equal(s.listed, names) || !m.small() && s.peer.outbound() })
	if len(sessions) == 0 || !m.small() && !d.Passed(m.listAt) {
		return
	}
	m.listAt = d.Now + listEvery
	for _, s := range sessions {
		if s.send(messageNeighbours, func(w *wire.Writer) { writeNames(w, names) }) {
			s.listed = names
		}
	}
}
