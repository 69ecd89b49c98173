package membership

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// listEvery bounds how often a node of a large overlay tells its neighbours of each other.
const listEvery = 2 * time.Second

// What a relay's leg adds to its doubt, when it is not known to be up.
const nearDoubt, farDoubt = 1, 2

type candidate struct {
	*peer
	doubt  int
	detour time.Duration
}

func (m observer) Relays(name string, guess bool) (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	to := m.other(name)
	if to == nil {
		return nil
	}
	var found []candidate
	own, sponsor := m.tracker.Coordinate(), to.view.sponsor
	// Guessing makes other nodes dial, which is worth it only for a member that someone can reach.
	guess = guess && to.state == Alive && (!to.Outbound() || sponsor != "")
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
		case !lists && s.neighbours != nil && m.small() && !to.Outbound():
			continue // it would be connected if it could
		}
		if !lists && p.name != sponsor {
			c.doubt += farDoubt
		}
		at := p.report.coordinate
		c.detour = cmp.Or(seen.RTT, own.Estimate(at)) + at.Estimate(to.report.coordinate)
		if guess || c.doubt < farDoubt {
			found = append(found, c)
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.doubt, b.doubt), cmp.Compare(a.detour, b.detour))
	})
	for _, c := range found {
		names = append(names, c.name)
	}
	return names
}

func (m *Membership) listNeighbours(d *wake.Deadlines) {
	var names []string
	for _, p := range m.members {
		if !m.site.OutboundOnly && m.directTo(p) != nil {
			names = append(names, p.name)
		}
	}
	if !slices.Equal(names, m.neighbours) && (m.small() || d.Passed(m.listAt)) {
		m.neighbours, m.listAt = names, d.Now+listEvery
	}
}

// tellNeighbours tells a direct peer whom it can reach through this node.
func (m *Membership) tellNeighbours(s *session) {
	// In a large overlay the list changes too often for a node that pays by the byte.
	if slices.Equal(s.listed, m.neighbours) || !s.Direct() || !s.Confirmed() || !m.small() && s.peer.Outbound() {
		return
	}
	if s.send(messageNeighbours, func(w *wire.Writer) { writeNames(w, m.neighbours) }) {
		s.listed = m.neighbours
	}
}
