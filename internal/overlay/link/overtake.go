package link

import (
	"slices"
	"time"
)

// A lane whose path has shrunk, or is outbid at its relay, can hold seconds' worth of bytes, and nothing that follows them
// is delivered first. So they are sent again through another lane, and their own takes no more until it has drained.

// stuck reports that the oldest bytes in a lane are long overdue.
func (s *stream) stuck(now time.Time, l *lane) bool {
	if !l.live() || len(l.carrying) == 0 || len(l.window.flight) == 0 {
		return false
	}
	hop, age := &l.hop.window, now.Sub(l.window.flight[0].at)
	if base := max(l.window.base, hop.base); base > 0 && age > base+l.ownWindow().target()+thinAfter {
		return true
	}
	if l.relayed || !now.Before(s.widenUntil) {
		return false
	}
	// A link that was thin from the start has a queue in its base round trip, so the relays are the better yardstick.
	return age > hop.base+hop.target() && hop.backedUp() || slices.ContainsFunc(s.lanes[1:], func(relay *lane) bool {
		return relay.live() && relay.window.base > 0 && age > relay.window.base+relay.window.target()
	})
}

func (s *stream) overtake(now time.Time) {
	for _, l := range s.lanes {
		free := func(other *lane) bool {
			return other != l && s.clear(now, other) && (other.roomy(now) || other.window.inFlight == 0 && other.hasRoom())
		}
		if l.drains() || !s.stuck(now, l) || !slices.ContainsFunc(s.lanes, free) {
			continue
		}
		l.overtaken, l.spillUntil = l.window.sent, now.Add(spillHold)
		for _, c := range l.carrying {
			s.out.resend(c.segment)
		}
		for _, other := range s.lanes {
			if other.relayed && other.window.inFlight == 0 { // it may have shrunk as well since it was last used
				other.window.size = min(other.window.size, firstWindow)
			}
		}
	}
}

// clear reports that a lane can be used, and holds nothing that is overdue.
func (s *stream) clear(now time.Time, l *lane) bool {
	return l.live() && s.mayUse(l) && !l.drains() && !s.stuck(now, l)
}

// drains reports that the lane has yet to deliver what was overtaken.
func (l *lane) drains() bool {
	return len(l.window.flight) > 0 && l.window.flight[0].number <= l.overtaken
}

func (l *lane) roomy(now time.Time) bool { return l.strain(now) < thinAfter/2 }

// resume has a lane that has drained start small, since its window may have grown meanwhile.
func (l *lane) resume() {
	if l.overtaken > 0 && !l.drains() {
		l.overtaken = 0
		l.ownWindow().restart()
	}
}

// ownWindow is the one that spans the lane's whole path.
func (l *lane) ownWindow() *window {
	if l.relayed {
		return &l.window
	}
	return &l.hop.window
}
