package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

const (
	// wantFor is how long after its last use a peer is dialled again if the session breaks.
	wantFor = time.Minute

	firstBackoff   = 50 * time.Millisecond
	maxBackoff     = 2 * time.Second
	meteredBackoff = 30 * time.Second

	// A relay is tried once a direct dial has had no answer for this long, or its handshake has not ended.
	relayAfterDial      = 400 * time.Millisecond
	relayAfterHandshake = 5 * time.Second

	// crossing is how close two sessions must open for both ends to have dialled at once.
	crossing = 5 * time.Second
)

// route is how a session reaches its peer.
type route string

const (
	direct  route = "direct"
	relayed route = "relayed"
)

// attempt tracks the tries to reach a peer by one route.
type attempt struct {
	until    Instant // how long it is wanted
	since    Instant // the start of the running try, or zero
	answered bool    // the running try has a TCP connection
	abandon  func()  // ends the latest try
	next     Instant
	tries    int // ended since the last hello
}

func (a *attempt) due(d *wake.Deadlines, always bool) bool {
	return (always || d.Now < a.until) && a.since == 0 && d.Passed(a.next)
}

func (a *attempt) reset() { a.next, a.tries = 0, 0 }

// abandonUnanswered ends a try that still waits for its connection.
func (a *attempt) abandonUnanswered() {
	if a.since != 0 && !a.answered {
		a.abandon()
	}
}

// failing reports whether the direct way to a peer looks closed.
func (t *Transport) failing(p *peer, d *wake.Deadlines) bool {
	a, patience := &p.direct, relayAfterDial
	if a.answered {
		patience = relayAfterHandshake
	}
	return a.tries > 0 || a.since != 0 && d.Passed(a.since+patience+3*t.lag.at(d.Now))
}

// backOff ends a try. It counts as a failure until the peer's hello says otherwise.
func (t *Transport) backOff(p *peer, a *attempt) {
	limit := maxBackoff
	if p.Outbound() || t.outboundOnly && !p.kept || p.mismatch != "" {
		limit = meteredBackoff
	}
	wait := min(firstBackoff<<min(a.tries, 16), limit)
	a.since, a.answered = 0, false
	a.next = t.Now() + wait - rand.N(wait/4)
	a.tries++
}

// want asks for a session of either kind, best a direct one.
func (t *Transport) want(p *peer) {
	p.relayed.until = t.Now() + wantFor
	t.wantDirect(p)
}

func (t *Transport) wantDirect(p *peer) {
	p.direct.until = t.Now() + wantFor
	if t.directTo(p) == nil {
		t.review(p)
	}
}

// mustBeAsked reports that a direct session needs a relayed one first, to ask the peer to dial.
func (t *Transport) mustBeAsked(p *peer) bool { return p.Outbound() && !t.outboundOnly }

// best returns the session to send on, or nil.
func (t *Transport) best(p *peer) *Session {
	var best *Session
	for _, s := range p.sessions {
		if s.Usable() && (best == nil || t.replaces(s, best)) {
			best = s
		}
	}
	return best
}

func (t *Transport) replaces(newer, older *Session) bool {
	if newer.route != older.route {
		return newer.Direct()
	}
	if newer.dialled != older.dialled && newer.opened-older.opened < crossing {
		return newer.dialled == (t.self.name < newer.peer.name) // so both ends choose the same one
	}
	return true
}

func (t *Transport) directTo(p *peer) *Session {
	if s := t.best(p); s.Direct() {
		return s
	}
	return nil
}

// connect starts whichever tries are due.
func (t *Transport) connect(p *peer, d *wake.Deadlines) {
	s := t.best(p)
	awaited := slices.ContainsFunc(p.sessions, func(s *Session) bool { return s.Direct() && s.held.Load() && !s.stalled.Load() })
	if s.Direct() || awaited || p == t.self || !p.Current() || t.self.Revoked {
		return
	}
	always := p.kept || p.held
	switch {
	case !p.Outbound() && p.direct.due(d, always):
		t.try(p, direct)
	case s != nil && t.mustBeAsked(p) && p.direct.due(d, always):
		s.send(frame{kind: frameDialMe})
		t.backOff(p, &p.direct)
		d.Add(p.direct.next)
	}
	always = p.kept && !t.outboundOnly || p.held && t.mustBeAsked(p)
	if s == nil && p.relayed.due(d, always) && (p.Outbound() || t.failing(p, d)) {
		t.try(p, relayed)
	}
}

func (t *Transport) try(p *peer, by route) {
	ctx, cancel := context.WithCancel(t.ctx)
	a, address := p.attemptBy(by), p.Site.Address
	a.since, a.abandon = t.Now(), cancel
	t.workers.Go(func() {
		defer cancel()
		conn, err := t.dial(ctx, p, address, by)
		if err == nil {
			err = t.introduce(ctx, p.name, conn, by)
		}
		if err == nil {
			return
		}
		t.change(p.name, func(p *peer) {
			if a.tries == 0 {
				t.log.Debug("cannot connect", "peer", p.name, "route", by, "error", err)
			}
			t.backOff(p, a)
		})
	})
}

func (t *Transport) dial(ctx context.Context, p *peer, address string, by route) (net.Conn, error) {
	if by == relayed {
		if len(t.Relays(p.name)) == 0 {
			return nil, errors.New("no relay reaches it")
		}
		return t.links.DialTunnel(p.name), nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, address)
	t.mu.Lock()
	defer t.mu.Unlock()
	p.direct.answered = err == nil
	return conn, err
}

func (p *peer) attemptBy(by route) *attempt {
	if by == direct {
		return &p.direct
	}
	return &p.relayed
}
