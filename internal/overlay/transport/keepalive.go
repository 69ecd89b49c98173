package transport

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

const (
	// A node that has received something and has nothing to say acknowledges it within ackDelay. So silence after
	// sending means that the path is broken: first the session is passed over, and later it is closed.
	ackDelay   = 2 * time.Second
	stallAfter = 2 * ackDelay
	deadAfter  = 20 * time.Second

	// How long a session may be silent before it is pinged. An outbound-only node pays for these by the byte.
	keepAlive        = 10 * time.Second
	pinnedKeepAlive  = 30 * time.Second
	meteredKeepAlive = 4 * time.Minute

	// Between listening nodes each end measures the round trip this often, silent or not. An outbound-only node
	// can afford to whenever busyBytes have passed.
	measureEvery = 3 * keepAlive
	busyBytes    = 32 << 10

	// How long an unused session is kept: the one in use, and one that another has replaced.
	idleAfter     = time.Minute
	replacedAfter = 5 * time.Second

	// OverloadLag is the Lag from which a node opens no session that it can do without.
	OverloadLag = 250 * time.Millisecond
	maxLag      = 3 * time.Second
)

// stopwatch runs from the first start after each stop.
type stopwatch struct{ at atomic.Int64 }

func (s *stopwatch) start(now Instant) (started bool) { return s.at.CompareAndSwap(0, int64(now)) }
func (s *stopwatch) stop()                            { s.at.Store(0) }
func (s *stopwatch) running() bool                    { return s.at.Load() != 0 }

func (s *stopwatch) past(d *wake.Deadlines, limit time.Duration) bool {
	since := Instant(s.at.Load())
	return since != 0 && d.Passed(since+limit)
}

// lag is how late this node's own timers have lately run. A node that is short of processor time sees every peer as
// slow. If it answered with new connections it would get slower still, so it becomes more patient instead.
type lag struct {
	late  time.Duration
	noted Instant
}

func (l lag) at(now Instant) time.Duration { return max(l.late-(now-l.noted)/20, 0) }

func (l *lag) note(now Instant, late time.Duration) { *l = lag{min(max(late, l.at(now)), maxLag), now} }

// Lag is how late this node's own timers have lately run.
func (t *Transport) Lag() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lag.at(t.Now())
}

// progress notes that bytes have arrived. On a slow link that is long before the frame is whole.
func (s *Session) progress() {
	now := s.t.Now()
	s.lastRead.Store(int64(now))
	s.unanswered.stop()
	if s.stalled.Load() {
		s.peer.alarm.Set(now)
	}
	if !s.unfinished.start(now) && s.unfinished.past(wake.From(now), ackDelay) {
		s.acknowledge()
	}
}

func (s *Session) acknowledge() {
	s.unfinished.stop()
	s.owed.stop()
	s.send(frame{kind: frameAck, quiet: true})
}

func (s *Session) heard() Instant {
	if !s.Confirmed() {
		return 0
	}
	return Instant(s.lastRead.Load())
}

// tend keeps a session alive, and ends it once it is dead or neither end needs it.
func (t *Transport) tend(s *Session, d *wake.Deadlines) {
	slack := 3 * (s.peer.roundTrips.median() + t.lag.at(d.Now))
	if s.unanswered.past(d, deadAfter+slack) {
		s.close(errors.New("it stopped answering"))
		return
	}
	stalled := s.unanswered.past(d, stallAfter+slack)
	if s.stalled.Swap(stalled) != stalled {
		s.peer.changed.Fire()
		t.changed.Fire()
		d.Add(d.Now) // the answer may have come just now, before progress could see the stall
	}
	if s.owed.past(d, ackDelay) {
		s.acknowledge()
	}
	t.keepAlive(s, d)
	idle := !t.needs(s, d)
	if idle && !s.saidIdle {
		s.send(frame{kind: frameIdle})
	}
	s.saidIdle = idle
}

func (t *Transport) keepAlive(s *Session, d *wake.Deadlines) {
	metered, interval := t.outboundOnly || s.peer.Outbound(), keepAlive
	switch {
	case s.pinned:
		interval = pinnedKeepAlive
	case metered:
		interval = meteredKeepAlive
	}
	if !s.dialled { // one end's ping is enough
		interval += interval / 5
	}
	switch {
	case !metered && d.Passed(s.pingedAt+measureEvery),
		t.outboundOnly && s.meter.moved.Load() > s.pingedWith+busyBytes && d.Passed(s.pingedAt+time.Second):
		t.ping(s, true)
	case !s.unanswered.running() && d.Passed(Instant(s.lastRead.Load())+interval):
		t.ping(s, !metered)
	}
}

func (t *Transport) needs(s *Session, d *wake.Deadlines) bool {
	p, worked := s.peer, Instant(s.worked.Load())
	best := s == t.best(p)
	if s.pinned || best && (p.kept || p.held) {
		return true
	}
	s.mu.Lock()
	busy := len(s.calls)+len(s.serving) > 0
	s.mu.Unlock()
	if busy {
		d.Add(d.Now + idleAfter)
		return true
	}
	return !d.Passed(worked+replacedAfter) || best && !d.Passed(max(worked+idleAfter, p.direct.until))
}
