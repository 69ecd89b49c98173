package link

import (
	"slices"
	"time"
)

const (
	// widenFor is how long after Widen any path that is full spills.
	widenFor = 2 * time.Second
	// It takes this time and these round trips to connect to a relay, and for that to connect to the peer.
	relayGrace, relayTrips = 150 * time.Millisecond, 8
	// ceilingKept is how long a queue on a hop says how much it can carry.
	ceilingKept = time.Minute
)

// Widen brings in relays now. Left alone, a Conn first makes sure that its paths are too thin, which takes about a second.
func (c *Conn) Widen() {
	s := c.stream
	c.endpoint.step(func(now time.Time) {
		if s.twin != nil || s.err != nil {
			return
		}
		if s.widenUntil = now.Add(widenFor); s.livePaths() < maxPaths {
			c.endpoint.core.seekRelays(now, s)
		}
	})
}

// ThinnerThan lists the neighbours on the Conn's paths whose own links have lately shown that they cannot carry a rate.
func (c *Conn) ThinnerThan(rate float64) (neighbours []string) {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	for _, p := range c.stream.paths {
		if w := &p.hop.window; time.Since(w.queuedAt) < ceilingKept && w.ceiling < rate {
			neighbours = append(neighbours, p.hop.name)
		}
	}
	return neighbours
}

func (s *stream) livePaths() (live int) {
	for _, p := range s.paths {
		if p.live() && s.mayUse(p) {
			live++
		}
	}
	return live
}

// seeking reports whether a relay has just been tried for the first time, and may yet answer.
func (s *stream) seeking(now time.Time) bool {
	var trip time.Duration
	if i := slices.IndexFunc(s.paths, (*path).live); i >= 0 {
		trip = s.paths[i].hop.window.base + s.paths[i].hop.window.noise
	}
	return slices.ContainsFunc(s.paths, func(p *path) bool { return !p.live() && now.Sub(p.triedAt) < relayGrace+relayTrips*trip })
}
