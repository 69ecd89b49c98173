package membership

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	maxRelays = 8
	// listEvery bounds how often a node of a large overlay tells its neighbours of each other.
	listEvery = 2 * time.Second
)

type candidate struct {
	*peer
	doubt  int // how many of its two legs are not known to be up
	detour time.Duration
}

// Relays returns members that can likely reach both this node and a peer, best first.
func (m *Membership) Relays(peer string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	if p := m.other(peer); p != nil {
		for _, relay := range m.relays(p, m.now()) {
			names = append(names, relay.name)
		}
	}
	return names
}

func (m *Membership) relays(to *peer, now instant) []candidate {
	var found []candidate
	own, sponsor := m.tracker.Coordinate(), m.sponsorOf(to)
	for _, p := range m.members {
		if p == m.self || p == to || !p.reachable() || p.state != Alive {
			continue
		}
		s := m.directTo(p)
		lists := s != nil && slices.Contains(s.neighbours, to.name)
		c := candidate{peer: p}
		switch {
		case s == nil && p.direct.failing(now, m.lag):
			continue
		case s == nil:
			c.doubt++
		case !lists && s.neighbours != nil && m.small() && !to.outbound():
			continue // it would be connected if it could
		}
		if !lists && p.name != sponsor {
			c.doubt += 2
		}
		at := p.report.coordinate
		c.detour = cmp.Or(p.roundTrips.median(), own.Estimate(at)) + at.Estimate(to.report.coordinate)
		found = append(found, c)
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.doubt, b.doubt), cmp.Compare(a.detour, b.detour))
	})
	return found[:min(len(found), maxRelays)]
}

// tryRelay starts a session through the next relay in turn.
func (m *Membership) tryRelay(p *peer, now instant) {
	relays := m.relays(p, now)
	// Guessing makes other nodes dial, which is worth it only for a member that someone can reach.
	if p.state != Alive || len(relays) > 0 && relays[0].doubt < 2 && p.relayed.tries < 3 {
		relays = slices.DeleteFunc(relays, func(c candidate) bool { return c.doubt >= 2 })
	}
	if len(relays) == 0 {
		return
	}
	relay := relays[p.relayed.tries%len(relays)]
	via := m.directTo(relay.peer)
	if via == nil {
		m.wantDirect(relay.peer)
		return
	}
	p.relayed.since = now
	m.workers.Go(func() {
		conn, err := via.openStream(p.name)
		m.finishDial(p, &p.relayed, conn, relay.name, err)
	})
}

// passOn relays a stream's frame. The relay keeps nothing: a frame that is lost breaks the TLS inside.
func (m *Membership) passOn(from *session, r *wire.Reader) {
	part := readStreamPart(r)
	if r.Err() != nil || m.site.OutboundOnly {
		return
	}
	var to *session
	m.mu.Lock()
	if p := m.peers[part.far]; p != nil && p != m.self {
		if to = m.directTo(p); to == nil && part.step == streamOpen {
			m.wantDirect(p)
		}
	}
	m.mu.Unlock()
	onward := part
	onward.far = from.peer.name
	if (to == nil || !to.send(onward.frame(frameStream))) && part.step != streamClose {
		from.send(streamPart{far: part.far, id: part.id, step: streamClose}.frame(frameStream))
	}
}

// announceNeighbours tells each direct peer whom it can reach through this node.
func (m *Membership) announceNeighbours(now instant) {
	if m.site.OutboundOnly || !m.small() && now < m.listAt {
		return
	}
	m.listAt = now + listEvery
	var names []string
	var sessions []*session
	for _, p := range m.members {
		if s := m.directTo(p); s != nil && s.boot != 0 {
			names, sessions = append(names, p.name), append(sessions, s)
		}
	}
	for _, s := range sessions {
		// In a large overlay the list changes too often for a node that pays by the byte.
		if !slices.Equal(s.listed, names) && (m.small() || !s.peer.outbound()) &&
			s.send(newFrame(frameNeighbours, func(w *wire.Writer) { writeNames(w, names) })) {
			s.listed = names
		}
	}
}
