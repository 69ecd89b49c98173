package link

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/wake"
)

const (
	minBuffer  = 4 << 10
	bufferTime = 100 * time.Millisecond // how much Send takes ahead of the network
	selfBuffer = 1 << 20
	maxReason  = 4 << 10
)

type streamKey struct {
	peer string
	id   uint64
}

// stream is the state of one end of a Conn.
type stream struct {
	streamKey
	boot    uint32
	options Options
	tunnel  bool
	twin    *stream // the other end, when both are on this node

	out   outbox
	in    inbox
	paths []*path // the direct one first
	heard *path   // where the peer's data last came from

	unconfirmed bool // the peer must be asked whether it has this Conn
	active      bool // it is in core.active
	widenUntil  time.Time
	waitingFrom time.Time // since when bytes have been waiting for the network, or zero
	movedAt     time.Time // the last progress, or the start of the wait for it
	hurryAt     time.Time // when its lazy bytes are overdue, or zero
	search      backoff   // for relays
	searches    int
	delivered   schedule.Meter

	sent, received int64

	err      error
	reason   string
	closing  bool // the peer has yet to confirm the close
	closedAt time.Time

	readable, writable wake.Signal
	done               chan struct{}
}

func newStream(now time.Time, key streamKey, o Options, tunnel bool) *stream {
	return &stream{
		streamKey: key, options: o, tunnel: tunnel, movedAt: now, out: outbox{limit: minCredit}, in: inbox{limit: minCredit},
		readable: wake.NewSignal(), writable: wake.NewSignal(), done: make(chan struct{}),
	}
}

func (s *stream) weight() float64 {
	switch {
	case s.tunnel:
		return tunnelWeight
	case s.options.Weight > 0:
		return s.options.Weight
	}
	return 1
}

func (s *stream) mayUse(p *path) bool {
	if s.tunnel {
		return p.relayed
	}
	return !p.relayed || s.options.MayRelay == nil || s.options.MayRelay(p.hop.name)
}

// waiting reports that something urgent has yet to reach the peer.
func (s *stream) waiting() bool { return s.unconfirmed || s.out.arrived < s.out.urgent }

func (s *stream) hasRoom(now time.Time) bool {
	if s.twin != nil {
		return s.twin.in.waiting < selfBuffer
	}
	return s.out.unsent() < max(minBuffer, int(s.delivered.Rate(now)*bufferTime.Seconds()))
}

func (s *stream) frame(kind byte) frame {
	return frame{kind: kind, tunnel: s.tunnel, conn: s.id, boot: s.boot}
}

func (s *stream) acknowledgement(now time.Time, p *path) frame {
	s.in.limit, s.in.toldAt = s.in.allowed(now), now
	f := s.frame(frameAck)
	f.seq, f.gap, f.offset, f.credit = p.seen, p.gap, s.in.arrived, s.in.limit-s.in.arrived
	// A lone message has only just come, and saying that it waits would cost a second ack once it is read.
	if s.in.toldUnread = len(s.in.messages) > 1 || s.in.toldUnread && len(s.in.messages) > 0; s.in.toldUnread {
		f.unread = s.in.unread()
	}
	return f
}

func (s *stream) takeData(now time.Time, p *path, f frame) error {
	if f.seq > p.seen+1 {
		p.gap = f.seq - 1
	}
	p.seen, s.heard = max(p.seen, f.seq), p
	if p.window.inFlight == 0 {
		p.down = false
	}
	if p.relayed && !s.hurryAt.IsZero() {
		s.hurry(now)
	}
	err := s.in.add(now, f.offset, f.data)
	if len(s.in.messages) > 0 {
		s.readable.Fire()
	}
	return err
}

func (s *stream) takeAck(now time.Time, p *path, f frame) error {
	o := &s.out
	if f.offset > o.cut || f.seq > p.window.sent || f.unread > f.offset {
		return errProtocol
	}
	if f.offset > o.arrived {
		s.delivered.Add(now, float64(f.offset-o.arrived))
		o.arrived, s.movedAt = f.offset, now
	}
	if f.offset == o.arrived {
		o.read = f.offset - f.unread
	}
	o.limit = max(o.limit, f.offset+f.credit)
	s.unconfirmed, s.searches = false, 0
	p.takeAck(now, o, f)
	if o.arrived == o.written {
		s.hurryAt = time.Time{}
	}
	return nil
}

// end stops the stream. Messages that have arrived whole can still be received.
func (s *stream) end(now time.Time, reason string) {
	if s.err != nil {
		return
	}
	s.err, s.reason, s.closedAt = fmt.Errorf("%w: %s", ErrClosed, reason), reason[:min(len(reason), maxReason)], now
	s.out, s.in = outbox{}, inbox{messages: s.in.messages, waiting: s.in.waiting}
	s.unconfirmed = false
	for _, p := range s.paths {
		p.carrying = nil
	}
	close(s.done)
}

// backoff spaces out retries.
type backoff struct {
	next time.Time
	wait time.Duration
}

// due reports whether to try now, and if so puts the next try further off.
func (b *backoff) due(now time.Time, first, longest time.Duration) bool {
	if now.Before(b.next) {
		return false
	}
	b.wait = min(max(2*b.wait, first), longest)
	b.next = now.Add(b.wait)
	return true
}
