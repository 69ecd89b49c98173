package membership

import (
	"context"
	"slices"
	"time"
)

const (
	// wantFor is how long after its last use a peer is dialled again if the session breaks.
	wantFor = time.Minute

	firstBackoff   = 50 * time.Millisecond
	maxBackoff     = 2 * time.Second
	thriftyBackoff = 30 * time.Second

	// A relay is tried once a direct dial has had no answer for this long, or its handshake has not ended.
	relayAfterDial      = 400 * time.Millisecond
	relayAfterHandshake = 5 * time.Second

	// crossing is how close two sessions must open for both ends to have dialled at once.
	crossing = 5 * time.Second

	// A large overlay stays connected through the members 1, 7, 49… places on, by name.
	anchorStride = 7
	healEvery    = 10 * time.Second
)

// attempt tracks the tries to reach a peer in one way.
type attempt struct {
	until    instant // how long it is wanted
	since    instant // the start of the running try, or zero
	answered bool    // the running try has a TCP connection
	abandon  func()  // ends the latest dial, if it has no connection yet
	next     instant
	tries    int // ended since the last hello
}

func (a *attempt) wanted(now instant) bool { return now < a.until }
func (a *attempt) due(now instant) bool    { return a.wanted(now) && a.since == 0 && now >= a.next }
func (a *attempt) reset()                  { a.next, a.tries = 0, 0 }

// failing reports whether the direct way looks closed.
func (a *attempt) failing(now instant, lag time.Duration) bool {
	patience := relayAfterDial
	if a.answered {
		patience = relayAfterHandshake
	}
	return a.tries > 0 || a.since != 0 && now > a.since+patience+3*lag
}

// backOff ends a try. It counts as a failure until the peer's hello says otherwise.
func (m *Membership) backOff(a *attempt, thrifty bool) {
	limit := maxBackoff
	if thrifty {
		limit = thriftyBackoff
	}
	wait := min(firstBackoff<<min(a.tries, 16), limit)
	a.since, a.answered = 0, false
	a.next = m.now() + wait - time.Duration(m.random.Int64N(int64(wait/4)))
	a.tries++
}

// want asks for a session of either kind, best a direct one.
func (m *Membership) want(p *peer) {
	p.relayed.until = m.now() + wantFor
	m.wantDirect(p)
}

func (m *Membership) wantDirect(p *peer) {
	now := m.now()
	p.direct.until = now + wantFor
	m.connect(p, now)
}

// best returns the session to send on, or nil.
func (m *Membership) best(p *peer) *session {
	var best *session
	for _, s := range p.sessions {
		if s.usable() && (best == nil || m.replaces(s, best)) {
			best = s
		}
	}
	return best
}

func (m *Membership) replaces(newer, older *session) bool {
	if direct := newer.relay == ""; direct != (older.relay == "") {
		return direct
	}
	if newer.dialled != older.dialled && newer.opened-older.opened < crossing {
		return newer.dialled == (m.self.name < newer.peer.name) // so both ends choose the same one
	}
	return true
}

func (m *Membership) directTo(p *peer) *session {
	if s := m.best(p); s != nil && s.relay == "" {
		return s
	}
	return nil
}

// connect starts whichever tries are due.
func (m *Membership) connect(p *peer, now instant) {
	if m.closed || p == m.self || !p.current() || m.self.member.Revoked {
		return
	}
	s := m.best(p)
	if s != nil && s.relay == "" {
		return
	}
	if p.direct.due(now) {
		switch {
		case !p.outbound():
			ctx, cancel := context.WithTimeout(m.ctx, dialTimeout)
			p.direct.since, p.direct.abandon = now, cancel
			address := p.member.Site.Address
			m.workers.Go(func() {
				defer cancel()
				m.dialDirect(ctx, p, address)
			})
		case s != nil && !m.site.OutboundOnly:
			s.send(frame{kind: frameDialMe})
			m.backOff(&p.direct, true)
		}
	}
	if s == nil && p.relayed.due(now) && (p.outbound() || p.direct.failing(now, m.lag)) {
		m.tryRelay(p, now)
	}
}

// keepAnchors wants the sessions that hold the overlay together.
func (m *Membership) keepAnchors(now instant) {
	keep := func(p *peer) {
		p.direct.until, p.relayed.until = max(p.direct.until, now+time.Second), max(p.relayed.until, now+time.Second)
	}
	at := max(0, slices.Index(m.members, m.self))
	ring := slices.DeleteFunc(slices.Concat(m.members[at:], m.members[:at]), func(p *peer) bool { return p == m.self || !p.reachable() })
	if m.small() {
		for _, p := range ring {
			keep(p)
		}
		return
	}
	// Anchors do not follow states, or a spell of false alarms would open a session for each.
	for step := 1; step <= len(ring); step *= anchorStride {
		keep(ring[step-1])
	}
	if now < m.healAt || m.overloaded() {
		return
	}
	// Trying lost members one by one heals a partition. A node whose anchors are all gone tries any, and faster.
	pause := tick
	if slices.ContainsFunc(ring, func(p *peer) bool { return len(p.sessions) > 0 || p.direct.answered }) {
		ring, pause = slices.DeleteFunc(ring, func(p *peer) bool { return p.state == Alive }), healEvery
	}
	if len(ring) > 0 && now > time.Second {
		keep(ring[m.random.IntN(len(ring))])
		m.healAt = now + pause
	}
}
