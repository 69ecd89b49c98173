package link

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

const (
	// laneSlack is well above that of its two hops, so that every busy lane keeps a few segments in its relay's fair
	// queue. One that does not gets what its window allows, whatever its weight.
	laneSlack = 450 * time.Millisecond

	directGrace   = 750 * time.Millisecond // how long a direct connection may take before relays are tried
	spillAfter    = 300 * time.Millisecond // how long bytes wait for a thin lane before they take the next
	spillHold     = 10 * time.Second       // long, since the next lane takes the strain off this one
	longestRetry  = 4 * time.Second
	maxLanes      = 3 // in use at once
	relaysAtOnce  = 3
	relaysTried   = 6
	leastFraction = 0.05
)

// lane is one path of a stream: direct, or through one relay. It keeps order and numbers its frames, so a gap in the
// numbers proves a loss, and a probe finds one at the tail. No timer has to guess, and a slow path sends nothing twice.
type lane struct {
	hop        *hop
	relayed    bool
	down       bool // unproved, or silent
	window     window
	flow       schedule.Flow
	pace       schedule.Meter
	probes     backoff
	spillUntil time.Time
	triedAt    time.Time // when it was first probed, as a relay
	overtaken  uint64    // the last frame that was sent again for being stuck here

	carrying  []carried
	seen, gap uint64 // of the peer's frames
}

type carried struct {
	seq uint64
	*segment
}

func (l *lane) live() bool { return !l.down && l.hop.connected }

func (l *lane) hasRoom() bool { return l.hop.window.hasRoom() && (!l.relayed || l.window.hasRoom()) }

func (l *lane) strain(now time.Time) time.Duration {
	if l.relayed {
		return max(l.hop.window.strain(now), l.window.strain(now))
	}
	return l.hop.window.strain(now)
}

func (l *lane) takeAck(now time.Time, o *outbox, f frame) {
	if l.window.acknowledge(now, f.seq); l.down {
		// It was only slow. What it still carries will arrive, or show as a gap.
		for _, c := range l.carrying {
			c.waiting = false
		}
		o.lost = slices.DeleteFunc(o.lost, func(s *segment) bool { return !s.waiting })
	}
	if hop := &l.hop.window; l.relayed && hop.base == 0 {
		// Its first packets travel together, and their time on a thin link would pass for the base.
		hop.base, hop.baseAt = l.window.base, now
	}
	l.down, l.probes = false, backoff{next: now.Add(leastPatience)}
	for len(l.carrying) > 0 && l.carrying[0].seq <= f.seq {
		if c := l.carrying[0]; c.seq <= f.gap {
			o.resend(c.segment)
		} else {
			c.settled = true
		}
		l.carrying[0], l.carrying = carried{}, l.carrying[1:]
	}
}

// fail offers the lane's segments to the other lanes. It still lists them, in case they turn out to have arrived.
func (l *lane) fail(o *outbox) {
	l.down = true
	l.carrying = slices.DeleteFunc(l.carrying, func(c carried) bool { return c.end() <= o.arrived })
	for _, c := range l.carrying {
		o.resend(c.segment)
	}
}

// laneThrough finds or adds a lane. The peer's own name gives the direct one.
func (c *core) laneThrough(s *stream, neighbour string) *lane {
	for _, l := range s.lanes {
		if l.hop.name == neighbour {
			return l
		}
	}
	relayed := neighbour != s.peer
	l := &lane{hop: c.hop(neighbour), relayed: relayed, down: relayed, window: newWindow(laneSlack)}
	s.lanes = append(s.lanes, l)
	return l
}

// chooseLane returns the lane for the next segment, or nil. It passes over a live lane only if that is too thin.
func (s *stream) chooseLane(now time.Time) *lane {
	for _, l := range s.lanes {
		switch l.resume(); {
		case !l.live() || !s.mayUse(l) || l.drains():
		case l.hasRoom():
			return l
		case !s.spills(now, l):
			return nil
		}
	}
	return nil
}

func (s *stream) spills(now time.Time, l *lane) bool {
	spilling, waited := now.Before(l.spillUntil), !s.waitingFrom.IsZero() && now.Sub(s.waitingFrom) > spillAfter
	// Bursts leave a thin lane idle for too long to strain it, but its round trip shows what they would wait.
	slow := spilling && l.hop.window.rtt > spillAfter
	if (spilling || waited) && l.strain(now) > thinAfter || slow || now.Before(s.widenUntil) {
		l.spillUntil = now.Add(spillHold)
	}
	return now.Before(l.spillUntil)
}

// laneWeight splits the stream's weight as its traffic is split. A stream then gains from a second path only what is
// cheaper there, and the shares over all paths settle at the proportionally fair ones.
func (s *stream) laneWeight(now time.Time, l *lane) float64 {
	if len(s.lanes) == 1 {
		return s.weight()
	}
	total := 1.0
	for _, other := range s.lanes {
		total += other.pace.Rate(now)
	}
	return s.weight() * max((l.pace.Rate(now)+1)/total, leastFraction)
}

// rest stops waiting for probes on live lanes once all has arrived, so that the quiet is not later taken for silence.
// It reports whether some may yet be answered.
func (s *stream) rest(now time.Time) (awaited bool) {
	for _, l := range s.lanes {
		if !l.down && l.window.silent(now, l.window.patience()) {
			l.window.forget()
		}
		awaited = awaited || !l.down && l.window.inFlight > 0
	}
	return awaited
}

// tend finds silent lanes, probes, and looks for relays.
func (c *core) tend(now time.Time, s *stream) {
	roomy := false
	for _, l := range s.lanes {
		if !s.mayUse(l) {
			l.fail(&s.out)
			continue
		}
		if !l.relayed || !l.down {
			c.check(now, l.hop)
		}
		patience := l.window.patience()
		if !l.down && (l.window.silent(now, 3*patience) || l.window.inFlight > 0 && !l.hop.connected) {
			l.fail(&s.out)
		}
		starved := s.out.unsent() > 0 && s.out.cut == s.out.limit
		needed := l.window.silent(now, patience) || l.window.inFlight == 0 && (s.unconfirmed || starved || len(l.carrying) > 0)
		if l.down {
			needed = !l.relayed
		}
		if needed && l.hop.connected && l.probes.due(now, leastPatience, longestRetry) {
			c.probe(now, s, l)
		}
		if l.live() {
			// The search starts early, so that a relay is connected by the time that it is wanted.
			roomy = roomy || l.strain(now) < thinAfter/3 || !s.active
		}
	}
	if s.overtake(now); s.liveLanes() < 2 && s.stuck(now, s.lanes[0]) {
		roomy = false
	}
	direct := s.lanes[0]
	mayConnect := !direct.down && !direct.hop.connected && now.Sub(direct.hop.lostAt) < directGrace
	if !roomy && !mayConnect && s.liveLanes() < maxLanes && s.search.due(now, leastPatience, longestRetry) {
		c.seekRelays(now, s)
	}
}

func (c *core) seekRelays(now time.Time, s *stream) {
	for _, l := range c.candidates(s) {
		if l.triedAt.IsZero() {
			l.triedAt = now
		}
		c.probe(now, s, l)
	}
}

// candidates returns the next few relays to try.
func (c *core) candidates(s *stream) (lanes []*lane) {
	var names []string
	offered := s.relays
	if !s.tunnel {
		offered = c.transport.Relays(s.peer)
	}
	for _, name := range offered {
		if name != s.peer && name != c.self && (s.options.MayRelay == nil || s.options.MayRelay(name)) {
			if names = append(names, name); len(names) == relaysTried {
				break
			}
		}
	}
	first := s.searches * relaysAtOnce
	s.searches++
	for i := range min(relaysAtOnce, len(names)) {
		if l := c.laneThrough(s, names[(first+i)%len(names)]); !l.live() || s.farewell {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

func (c *core) probe(now time.Time, s *stream, l *lane) {
	f := s.frame(frameData)
	f.seq = l.window.send(now, 1)
	c.sendFrame(now, s, l, f, 0)
}
