package link

import "time"

// A lazy message goes straight to the transport, which holds it for the next write. It takes no room in a window, so
// nothing times it. A direct path loses packets only with its connection, and a new connection is probed.
// A connection that has gone silent takes long to end, so nothing is lazy while the peer's data comes through a relay.

const (
	// lazyAckWait outlasts a keep-alive's interval, so that the acknowledgement has a write to share.
	lazyAckWait = time.Minute
	lazyGrace   = 5 * time.Second
)

func (s *stream) mayBeLazy(message []byte) bool {
	o := &s.out
	return s.boot != 0 && s.paths[0].live() && (s.heard == nil || !s.heard.relayed) && len(message) < minSegment/2 &&
		!o.ready() && o.unsent() == 0 && o.cut+minSegment <= o.limit
}

func (c *core) writeLazily(now time.Time, s *stream, message []byte, wait time.Duration) {
	s.out.add(message)
	p, seg := s.paths[0], s.out.next(minSegment)
	p.window.sent++
	f := s.frame(frameLazy)
	f.seq, f.offset, f.data, f.wait = p.window.sent, seg.offset, seg.data, wait
	c.carry(now, s, p, f, seg)
	if p.down {
		s.hurry(now)
	} else {
		s.hurryAt = now.Add(wait + lazyAckWait + lazyGrace)
	}
}

// hurry makes all that was written urgent.
func (s *stream) hurry(now time.Time) {
	if !s.waiting() {
		s.movedAt = now
	}
	s.out.urgent, s.hurryAt = s.out.written, time.Time{}
}
