package membership

import (
	"errors"
	"time"
)

const (
	// A node that has received something and has nothing to say acknowledges it within ackDelay. So silence after
	// sending means that the path is broken: first the session is passed over, and later it is closed.
	ackDelay   = 2 * time.Second
	stallAfter = 2 * ackDelay
	deadAfter  = 20 * time.Second

	// How long a session may be silent before it is pinged. An outbound-only node pays for these by the byte.
	heartbeat        = 10 * time.Second
	sponsorHeartbeat = 30 * time.Second
	thriftyHeartbeat = 4 * time.Minute

	// While this many bytes pass, an outbound-only node can afford to measure its round trip too.
	busyBytes = 8 << 10

	// How long an unused session is kept: the one in use, and one that another has replaced.
	idleAfter     = time.Minute
	replacedAfter = 5 * time.Second

	maxLag = 3 * time.Second
)

// noteLag tracks how late this node's own timers run. A node that is short of processor time sees every peer as slow.
// If it answered with new connections it would get slower still, so it becomes more patient instead.
func (m *Membership) noteLag(now instant) {
	elapsed := now - m.tendedAt
	m.lag, m.tendedAt = min(max(elapsed-tick, m.lag-elapsed/20, 0), maxLag), now
}

func (m *Membership) overloaded() bool { return m.lag > tick }

// tend keeps a session's heartbeat, and ends it once it is dead or neither end needs it.
func (m *Membership) tend(s *session, now instant) {
	p, lastRead := s.peer, instant(s.meter.lastRead.Load())
	if s.boot != 0 {
		p.heardAt(lastRead)
	}
	silence, roundTrips := s.meter.unanswered.elapsed(now), 3*(p.roundTrips.median()+m.lag)
	if silence > deadAfter+roundTrips {
		s.close(errors.New("it stopped answering"))
		return
	}
	if stalled := silence > stallAfter+roundTrips; stalled != s.stalled {
		s.stalled = stalled
		p.wake()
	}
	m.sendUnsent(p)
	if s.owed.elapsed(now) > ackDelay || s.meter.unfinished.elapsed(now) > ackDelay {
		s.meter.unfinished.stop()
		s.owed.stop()
		s.send(frame{kind: frameAck})
	}
	busy := m.site.OutboundOnly && now > s.pingedAt+time.Second && s.meter.moved.Load() > s.pingedWith+busyBytes
	if busy || silence == 0 && now-lastRead > m.heartbeatOf(s) {
		m.ping(s)
	}
	idle := !m.needs(s, now)
	if idle && !s.saidIdle {
		s.send(frame{kind: frameIdle})
	}
	s.saidIdle = idle
}

func (m *Membership) heartbeatOf(s *session) time.Duration {
	interval := heartbeat
	switch {
	case s == m.sponsor || s.ward != nil:
		interval = sponsorHeartbeat
	case m.site.OutboundOnly || s.peer.outbound():
		interval = thriftyHeartbeat
	}
	if !s.dialled { // one end's ping is enough
		interval += interval / 5
	}
	return interval
}

func (m *Membership) needs(s *session, now instant) bool {
	s.mu.Lock()
	busy := len(s.calls)+len(s.serving)+len(s.streams) > 0
	s.mu.Unlock()
	p, unused := s.peer, now-instant(s.worked.Load())
	if busy || s == m.sponsor || s.ward != nil || unused < replacedAfter {
		return true
	}
	return s == m.best(p) && (unused < idleAfter || p.direct.wanted(now))
}
