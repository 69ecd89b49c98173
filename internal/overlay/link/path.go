package link

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

const (
	// pathSlack is well above that of its two hops, so that every busy path keeps a few segments in its relay's fair
	// queue. One that does not gets what its window allows, whatever its weight.
	pathSlack = 450 * time.Millisecond

	directGrace   = 750 * time.Millisecond // how long a direct connection may take before relays are tried
	spillAfter    = 300 * time.Millisecond // how long bytes wait for a thin path before they take the next
	spillHold     = 10 * time.Second       // long, since the next path takes the strain off this one
	longestRetry  = 4 * time.Second
	maxPaths      = 3 // in use at once
	relaysAtOnce  = 3
	relaysTried   = 6
	leastFraction = 0.05
)

// path is one way of a stream: direct, or through one relay. It keeps order and numbers its frames, so a gap in the
// numbers proves a loss, and a probe finds one at the tail. No timer has to guess, and a slow path sends nothing twice.
type path struct {
	hop        *hop
	relayed    bool
	down       bool // unproved, or silent
	window     window
	flow       schedule.Flow
	pace       schedule.Meter
	probes     backoff
	spillUntil time.Time
	triedAt    time.Time // when it was first probed, as a relay
	reinjected uint64    // the last frame that was sent again for being stuck here

	carrying  []carried
	seen, gap uint64 // of the peer's frames
}

type carried struct {
	seq uint64
	*segment
}

func (p *path) live() bool { return !p.down && p.hop.connected }

func (p *path) hasRoom() bool { return p.hop.window.hasRoom() && (!p.relayed || p.window.hasRoom()) }

func (p *path) strain(now time.Time) time.Duration {
	if p.relayed {
		return max(p.hop.window.strain(now), p.window.strain(now))
	}
	return p.hop.window.strain(now)
}

func (p *path) takeAck(now time.Time, o *outbox, f frame) {
	if p.window.acknowledge(now, f.seq); p.down {
		// It was only slow. What it still carries will arrive, or show as a gap.
		for _, c := range p.carrying {
			c.waiting = false
		}
		o.lost = slices.DeleteFunc(o.lost, func(s *segment) bool { return !s.waiting })
	}
	if hop := &p.hop.window; p.relayed && hop.base == 0 {
		// Its first packets travel together, and their time on a thin link would pass for the base.
		hop.base, hop.baseAt = p.window.base, now
	}
	p.down, p.probes = false, backoff{next: now.Add(leastPatience)}
	for len(p.carrying) > 0 && p.carrying[0].seq <= f.seq {
		if c := p.carrying[0]; c.seq <= f.gap {
			o.resend(c.segment)
		} else {
			c.settled = true
		}
		p.carrying[0], p.carrying = carried{}, p.carrying[1:]
	}
}

// fail offers the path's segments to the other paths. It still lists them, in case they turn out to have arrived.
func (p *path) fail(o *outbox) {
	p.down = true
	p.carrying = slices.DeleteFunc(p.carrying, func(c carried) bool { return c.end() <= o.arrived })
	for _, c := range p.carrying {
		o.resend(c.segment)
	}
}

// pathThrough finds or adds a path. The peer's own name gives the direct one.
func (c *core) pathThrough(s *stream, neighbour string) *path {
	for _, p := range s.paths {
		if p.hop.name == neighbour {
			return p
		}
	}
	relayed := neighbour != s.peer
	p := &path{hop: c.hop(neighbour), relayed: relayed, down: relayed, window: newWindow(pathSlack)}
	s.paths = append(s.paths, p)
	return p
}

// choosePath returns the path for the next segment, or nil. It passes over a live path only if that is too thin.
func (s *stream) choosePath(now time.Time) *path {
	for _, p := range s.paths {
		switch p.resume(); {
		case !p.live() || !s.mayUse(p) || p.drains():
		case p.hasRoom():
			return p
		case !s.spills(now, p):
			return nil
		}
	}
	return nil
}

func (s *stream) spills(now time.Time, p *path) bool {
	spilling, waited := now.Before(p.spillUntil), !s.waitingFrom.IsZero() && now.Sub(s.waitingFrom) > spillAfter
	// Bursts leave a thin path idle for too long to strain it, but its round trip shows what they would wait.
	slow := spilling && p.hop.window.rtt > spillAfter
	// A path whose hold has just run out has had its chance once bytes wait for it again.
	relapsed := !spilling && waited && now.Before(p.spillUntil.Add(spillHold))
	if (spilling || waited) && p.strain(now) > thinAfter || slow || relapsed || now.Before(s.widenUntil) {
		p.spillUntil = now.Add(spillHold)
	}
	return now.Before(p.spillUntil)
}

// pathWeight splits the stream's weight as its traffic is split. A stream then gains from a second path only what is
// cheaper there, and the shares over all paths settle at the proportionally fair ones.
func (s *stream) pathWeight(now time.Time, p *path) float64 {
	if len(s.paths) == 1 {
		return s.weight()
	}
	total := 1.0
	for _, other := range s.paths {
		total += other.pace.Rate(now)
	}
	return s.weight() * max((p.pace.Rate(now)+1)/total, leastFraction)
}

// rest stops waiting for probes on live paths once all has arrived, so that the quiet is not later taken for silence.
// It reports whether some may yet be answered.
func (s *stream) rest(now time.Time) (awaited bool) {
	for _, p := range s.paths {
		if !p.down && p.window.silent(now, p.window.patience()) {
			p.window.forget()
		}
		awaited = awaited || !p.down && p.window.inFlight > 0
	}
	return awaited
}

// tend finds silent paths, probes, and looks for relays.
func (c *core) tend(now time.Time, s *stream) {
	roomy := false
	for _, p := range s.paths {
		if !s.mayUse(p) {
			p.fail(&s.out)
			continue
		}
		if !p.relayed || !p.down {
			c.check(now, p.hop)
		}
		patience := p.window.patience()
		if !p.down && (p.window.silent(now, 3*patience) || p.window.inFlight > 0 && !p.hop.connected) {
			p.fail(&s.out)
		}
		starved := s.out.unsent() > 0 && s.out.cut == s.out.limit
		needed := p.window.silent(now, patience) || p.window.inFlight == 0 && (s.unconfirmed || starved || len(p.carrying) > 0)
		if p.down {
			needed = !p.relayed
		}
		if needed && p.hop.connected && p.probes.due(now, leastPatience, longestRetry) {
			c.probe(now, s, p)
		}
		if p.live() {
			// The search starts early, so that a relay is connected by the time that it is wanted.
			roomy = roomy || p.strain(now) < thinAfter/3 || !s.active
		}
	}
	if s.reinject(now); s.livePaths() < 2 && s.stuck(now, s.paths[0]) {
		roomy = false
	}
	direct := s.paths[0]
	mayConnect := !direct.down && !direct.hop.connected && now.Sub(direct.hop.lostAt) < directGrace
	if !roomy && !mayConnect && s.livePaths() < maxPaths && s.search.due(now, leastPatience, longestRetry) {
		c.seekRelays(now, s)
	}
}

func (c *core) seekRelays(now time.Time, s *stream) {
	for _, p := range c.candidates(s) {
		if p.triedAt.IsZero() {
			p.triedAt = now
		}
		c.probe(now, s, p)
	}
}

// candidates returns the next few relays to try. Trying makes them dial, so a tunnel, which needs only one, begins with one.
func (c *core) candidates(s *stream) (paths []*path) {
	names := slices.DeleteFunc(c.transport.Relays(s.peer), func(name string) bool {
		return name == s.peer || name == c.self || s.options.MayRelay != nil && !s.options.MayRelay(name)
	})
	names = names[:min(len(names), relaysTried)]
	count := relaysAtOnce
	if s.tunnel {
		count = min(1+s.searches, relaysAtOnce)
	}
	first := s.searches * count
	s.searches++
	for i := range min(count, len(names)) {
		if p := c.pathThrough(s, names[(first+i)%len(names)]); !p.live() || s.closing {
			paths = append(paths, p)
		}
	}
	return paths
}

func (c *core) probe(now time.Time, s *stream, p *path) {
	f := s.frame(frameData)
	f.seq = p.window.send(now, 1)
	c.sendFrame(now, s, p, f, 0)
}
