package link

import (
	"slices"
	"time"
)

const (
	// widenFor is how long after Widen any lane that is full spills.
	widenFor = 2 * time.Second
	// It takes this time and these round trips to connect to a relay, and for that to connect to the peer.
	relayGrace, relayTrips = 150 * time.Millisecond, 8
	// ceilingKept is how long a queue on a hop says how much it can carry.
	ceilingKept = time.Minute
)

// Widen brings in relays now. Left alone, a Conn first makes sure that its paths are too thin, which takes about a second.
func (c *Conn) Widen() {
	s := c.stream
	c.hub.step(func(now time.Time) {
		if s.twin != nil || s.err != nil {
			return
		}
		if s.widenUntil = now.Add(widenFor); s.liveLanes() < maxLanes {
			c.hub.core.seekRelays(now, s)
		}
	})
}

// ThinnerThan lists the neighbours on the Conn's paths whose own links have lately shown that they cannot carry a rate.
func (c *Conn) ThinnerThan(rate float64) (neighbours []string) {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	for _, l := range c.stream.lanes {
		if w := &l.hop.window; time.Since(w.queuedAt) < ceilingKept && w.ceiling < rate {
			neighbours = append(neighbours, l.hop.name)
		}
	}
	return neighbours
}

func (s *stream) liveLanes() (live int) {
	for _, l := range s.lanes {
		if l.live() && s.mayUse(l) {
			live++
		}
	}
	return live
}

// seeking reports whether a relay has just been tried for the first time, and may yet answer.
func (s *stream) seeking(now time.Time) bool {
	var trip time.Duration
	if i := slices.IndexFunc(s.lanes, (*lane).live); i >= 0 {
		trip = s.lanes[i].hop.window.base + s.lanes[i].hop.window.noise
	}
	return slices.ContainsFunc(s.lanes, func(l *lane) bool { return !l.live() && now.Sub(l.triedAt) < relayGrace+relayTrips*trip })
}
