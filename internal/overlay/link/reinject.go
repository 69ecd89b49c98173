package link

import (
	"slices"
	"time"
)

// A path that has shrunk, or is outbid at its relay, can hold seconds' worth of bytes, and nothing that follows them
// is delivered first. So they are reinjected: sent again through another path. Their own takes no more
// until it has drained.

// stuck reports that the oldest bytes in a path are long overdue.
func (s *stream) stuck(now time.Time, p *path) bool {
	if !p.live() || len(p.carrying) == 0 || len(p.window.flight) == 0 {
		return false
	}
	hop, age := &p.hop.window, now.Sub(p.window.flight[0].at)
	if base := max(p.window.base, hop.base); base > 0 && age > base+p.ownWindow().target()+thinAfter {
		return true
	}
	if p.relayed || !now.Before(s.widenUntil) {
		return false
	}
	// A link that was thin from the start has a queue in its base round trip, so the relays are the better yardstick.
	return age > hop.base+hop.target() && hop.backedUp() || slices.ContainsFunc(s.paths[1:], func(relay *path) bool {
		return relay.live() && relay.window.base > 0 && age > relay.window.base+relay.window.target()
	})
}

func (s *stream) reinject(now time.Time) {
	for _, p := range s.paths {
		free := func(other *path) bool {
			return other != p && s.clear(now, other) && (other.roomy(now) || other.window.inFlight == 0 && other.hasRoom())
		}
		if p.drains() || !s.stuck(now, p) || !slices.ContainsFunc(s.paths, free) {
			continue
		}
		p.reinjected, p.spillUntil = p.window.sent, now.Add(spillHold)
		for _, c := range p.carrying {
			s.out.resend(c.segment)
		}
		for _, other := range s.paths {
			if other.relayed && other.window.inFlight == 0 { // it may have shrunk as well since it was last used
				other.window.size = min(other.window.size, firstWindow)
			}
		}
	}
}

// clear reports that a path can be used, and holds nothing that is overdue.
func (s *stream) clear(now time.Time, p *path) bool {
	return p.live() && s.mayUse(p) && !p.drains() && !s.stuck(now, p)
}

// drains reports that the path has yet to deliver what was reinjected.
func (p *path) drains() bool {
	return len(p.window.flight) > 0 && p.window.flight[0].number <= p.reinjected
}

func (p *path) roomy(now time.Time) bool { return p.strain(now) < thinAfter/2 }

// resume has a path that has drained start small, since its window may have grown meanwhile.
func (p *path) resume() {
	if p.reinjected > 0 && !p.drains() {
		p.reinjected = 0
		p.ownWindow().restart()
	}
}

// ownWindow is the one that spans the whole path.
func (p *path) ownWindow() *window {
	if p.relayed {
		return &p.window
	}
	return &p.hop.window
}
