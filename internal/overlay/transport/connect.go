package transport

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/internal/overlay/wake"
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
	// A relay does not say that it cannot reach a peer, so a tunnel gets this long at first, and longer at each try.
	firstTunnelWait = 3 * time.Second
	relaysAtOnce    = 3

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
	abandon  func()  // ends the latest dial, if it has no connection yet
	next     Instant // wake.Never while there is no relay
	tries    int     // ended since the last hello
}

func (a *attempt) due(d *wake.Deadlines, always bool) bool {
	return (always || d.Now < a.until) && a.since == 0 && d.Passed(a.next)
}

func (a *attempt) reset() { a.next, a.tries = 0, 0 }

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
	if p.outbound() || t.outboundOnly && !p.kept || p.mismatch != "" {
		limit = thriftyBackoff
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
func (t *Transport) mustBeAsked(p *peer) bool { return p.outbound() && !t.outboundOnly }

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
	if s.Direct() || p == t.self || !p.current() || t.self.member.Revoked {
		return
	}
	always := p.kept || p.held
	switch {
	case !p.outbound() && p.direct.due(d, always):
		t.tryDirect(p)
	case s != nil && t.mustBeAsked(p) && p.direct.due(d, always):
		s.send(frame{kind: frameDialMe})
		t.backOff(p, &p.direct)
		d.Add(p.direct.next)
	}
	always = p.kept && !t.outboundOnly || p.held && t.mustBeAsked(p)
	if s == nil && p.relayed.due(d, always) && (p.outbound() || t.failing(p, d)) {
		t.tryRelay(p)
	}
}

func (t *Transport) tryDirect(p *peer) {
	ctx, cancel := context.WithTimeout(t.ctx, dialTimeout)
	p.direct.since, p.direct.abandon = t.Now(), cancel
	address := p.member.Site.Address
	t.workers.Go(func() {
		defer cancel()
		conn, err := t.network.Dial(ctx, address)
		if err != nil {
			t.failDial(p, direct, err)
			return
		}
		t.mu.Lock()
		p.direct.answered = true
		t.mu.Unlock()
		t.dial(t.ctx, p, conn, direct)
	})
}

func (t *Transport) tryRelay(p *peer) {
	p.relayed.since = t.Now()
	tries, news, lag := p.relayed.tries, t.relayNews, t.lag.at(t.Now())
	patience := firstTunnelWait<<min(tries, 4) + 3*lag
	// Guessing makes other nodes dial. That cannot help with a peer that nobody can dial, nor when this node is the slow one.
	mayGuess := !p.outbound() && (lag <= OverloadLag || p.direct.tries > 0)
	t.workers.Go(func() {
		names, sure := t.observer.Relays(p.name)
		relays := chooseRelays(names, sure, tries, mayGuess)
		if len(relays) == 0 {
			t.change(p.name, func(p *peer) {
				p.relayed.since = 0
				if news == t.relayNews {
					p.relayed.next = wake.Never
				}
			})
			return
		}
		ctx, cancel := context.WithTimeout(t.ctx, patience)
		defer cancel()
		t.dial(ctx, p, t.links.DialTunnel(p.name, relays), relayed)
	})
}

// chooseRelays takes the relays in turn, and guesses last.
func chooseRelays(names []string, sure, tries int, mayGuess bool) (chosen []string) {
	count := min(1+tries, relaysAtOnce)
	if !mayGuess || sure > 0 && tries < 3 {
		names, count = names[:sure], 1
	}
	for i := range min(count, len(names)) {
		chosen = append(chosen, names[(tries+i)%len(names)])
	}
	return chosen
}

// RelaysChanged has the peers that lacked a relay look again.
func (t *Transport) RelaysChanged() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relayNews++
	for _, p := range t.peers {
		if p.relayed.next == wake.Never {
			p.relayed.next = 0
			t.review(p)
		}
	}
}

func (p *peer) attemptBy(by route) *attempt {
	if by == direct {
		return &p.direct
	}
	return &p.relayed
}

func (t *Transport) failDial(p *peer, by route, err error) {
	t.change(p.name, func(p *peer) {
		if p.attemptBy(by).tries == 0 {
			t.log.Debug("cannot connect", "peer", p.name, "route", by, "error", err)
		}
		t.backOff(p, p.attemptBy(by))
	})
}
