package link

import (
	"slices"
	"time"
)

// stuck reports that the oldest bytes in the direct lane are long overdue. After a link has shrunk it can hold seconds'
// worth, and nothing that follows them is delivered first.
func (s *stream) stuck(now time.Time) bool {
	direct := s.lanes[0]
	if !direct.live() || len(direct.carrying) == 0 || len(direct.window.flight) == 0 {
		return false
	}
	w, age := &direct.hop.window, now.Sub(direct.window.flight[0].at)
	if !now.Before(s.widenUntil) {
		return w.base > 0 && age > w.base+w.target()+thinAfter
	}
	// A link that was thin from the start has a queue in its base round trip, so the relays are the better yardstick.
	return age > w.base+w.target() && w.backedUp() || slices.ContainsFunc(s.lanes[1:], func(l *lane) bool {
		return l.live() && l.window.base > 0 && age > l.window.base+l.window.target()
	})
}

// overtake sends what is stuck again through the relays, and lets the direct link drain.
func (s *stream) overtake(now time.Time) {
	if now.Before(s.restUntil) || !s.stuck(now) || !s.hasRoomyRelay(now) {
		return
	}
	direct := s.lanes[0]
	s.restUntil, direct.spillUntil = now.Add(spillHold), now.Add(2*spillHold)
	direct.hop.window.restart()
	for _, c := range direct.carrying {
		s.out.resend(c.segment)
	}
}

// rests reports that a lane has lately been overtaken, and is not needed.
func (s *stream) rests(now time.Time, l *lane) bool {
	return !l.relayed && now.Before(s.restUntil) && s.hasRoomyRelay(now)
}

// endRest has the direct lane start small, since its window may have grown as it drained.
func (s *stream) endRest(now time.Time) {
	if s.restUntil.IsZero() || now.Before(s.restUntil) {
		return
	}
	if s.restUntil = (time.Time{}); s.lanes[0].hop.window.inFlight == 0 {
		s.lanes[0].hop.window.restart()
	}
}

func (s *stream) hasRoomyRelay(now time.Time) bool {
	return slices.ContainsFunc(s.lanes[1:], func(l *lane) bool { return l.live() && s.mayUse(l) && l.strain(now) < thinAfter/2 })
}
