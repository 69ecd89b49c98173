package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// maxSessions bounds one peer's sessions. The oldest makes room.
const maxSessions = 8

// Session is one authenticated connection to a peer. A goroutine reads it, and another writes it.
type Session struct {
	t       *Transport
	peer    *peer
	who     identity.Subject
	conn    *tls.Conn
	meter   *meter
	route   route
	dialled bool
	opened  Instant
	ctx     context.Context
	close   context.CancelCauseFunc
	out     outbox

	boot       atomic.Uint64 // the peer's; zero until its hello
	held       atomic.Bool   // until the peer is known not to be a clone
	stalled    atomic.Bool
	worked     atomic.Int64 // the last frame that was work
	lastRead   atomic.Int64
	unanswered stopwatch // since we sent something, with nothing heard
	owed       stopwatch // since a frame arrived, with nothing sent
	unfinished stopwatch // since part of a frame arrived

	mu       sync.Mutex // taken after Transport.mu
	lastCall uint64
	calls    map[uint64]chan reply
	serving  map[uint64]context.CancelFunc

	// Guarded by Transport.mu.
	pinned     bool
	pingedAt   Instant
	pingedWith int64 // meter.moved at that time
	saidIdle   bool
	welcomed   bool
}

// Peer is the node at the other end.
func (s *Session) Peer() string { return s.peer.name }

// Version is that of the protocol, as the two ends agreed it.
func (s *Session) Version() int { return s.t.versions.agreed(s.conn) }

// Direct reports that there is a session, and that it needs no relay.
func (s *Session) Direct() bool { return s != nil && s.route == direct }

// Confirmed reports that there is a session, and that the peer has accepted this node on it.
func (s *Session) Confirmed() bool { return s != nil && s.boot.Load() != 0 }

// Closed reports that the session has ended.
func (s *Session) Closed() bool { return s.ctx.Err() != nil }

// Usable reports that the session is open, that the peer owes no overdue answer, and that it is not suspected of being a clone.
func (s *Session) Usable() bool { return !s.stalled.Load() && !s.held.Load() && !s.Closed() }

// Pin says whether this is the session by which an outbound-only node can be found. It then stays open, and is checked more often.
func (s *Session) Pin(pinned bool) { s.t.change(s.peer.name, func(*peer) { s.pinned = pinned }) }

// Send queues a message for the peer's observer, and reports whether there was room. It may wait to share a write.
func (s *Session) Send(message []byte, wait time.Duration) bool {
	return s.sendWithin(frame{kind: frameMessage, body: message, quiet: wait > 0}, wait)
}

// open starts a session on a connection whose handshake is done.
func (t *Transport) open(conn *tls.Conn, who identity.Subject, by route, dialled bool) {
	s := &Session{
		t: t, who: who, conn: conn, meter: conn.NetConn().(*meter), route: by, dialled: dialled, opened: t.Now(),
		calls: map[uint64]chan reply{}, serving: map[uint64]context.CancelFunc{}, out: outbox{ready: wake.NewSignal()},
	}
	s.ctx, s.close = context.WithCancelCause(t.ctx)
	context.AfterFunc(s.ctx, func() { s.meter.Close() }) // unlike the TLS layer's, this never waits for a dead peer
	s.meter.progress = s.progress
	s.worked.Store(int64(s.opened))
	s.lastRead.Store(int64(s.opened))

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		s.close(errClosed)
		return
	}
	p := t.peerNamed(who.Name)
	s.peer = p
	if dialled {
		t.backOff(p, p.attemptBy(by))
	}
	if t.catalog.Revocation(who.ID) != nil { // since the handshake
		s.close(catalog.RevokedNode(who.Name))
	}
	if len(p.sessions) >= maxSessions {
		p.sessions[len(p.sessions)-maxSessions].close(errors.New("newer connections replaced it"))
	}
	s.held.Store(!dialled || t.best(p).Confirmed())
	p.sessions = append(p.sessions, s)
	s.send(newFrame(frameHello, func(w *wire.Writer) {
		w.Uint(t.boot)
		w.Int(int64(t.connectedFor()))
	}))
	t.ping(s, true)
	t.review(p)
	p.changed.Fire()
	t.workers.Go(s.run)
}

func (s *Session) run() {
	t := s.t
	t.observer.Opened(s)
	t.workers.Go(func() { s.close(s.write()) })
	s.close(s.read())
	t.change(s.peer.name, func(p *peer) {
		if s.welcomed {
			t.welcomes--
		}
		p.heard = max(p.heard, s.heard())
		p.sessions = slices.DeleteFunc(p.sessions, func(other *Session) bool { return other == s })
	})
	t.changed.Fire()
	t.log.Debug("connection closed", "peer", s.peer.name, "route", s.route, "cause", context.Cause(s.ctx))
}

// send queues a frame, and reports whether there was room.
func (s *Session) send(f frame) bool { return s.sendWithin(f, 0) }

// sendWithin lets a frame wait, to share a write with others.
func (s *Session) sendWithin(f frame, wait time.Duration) bool {
	now := s.t.Now()
	if f.kind.isWork() {
		s.worked.Store(int64(now))
	}
	if !f.quiet && s.unanswered.start(now) {
		s.peer.alarm.Set(now + stallAfter)
	}
	return s.out.push(f, now+wait)
}

func (s *Session) write() error {
	var batch []byte
	for !s.Closed() {
		var wait time.Duration
		batch, wait = s.out.fill(batch[:0], s.t.Now())
		if len(batch) == 0 {
			wake.Wait(s.ctx, s.out.ready, wait)
			continue
		}
		s.owed.stop()
		if _, err := s.conn.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) read() error {
	r, pieces := bufio.NewReaderSize(s.conn, 512), assembly{}
	for !s.Closed() {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		s.unfinished.stop()
		if err := s.take(f, pieces); err != nil {
			return fmt.Errorf("frame of kind %d: %w", f.kind, err)
		}
	}
	return nil
}

func (s *Session) take(f frame, pieces assembly) (err error) {
	now := s.t.Now()
	s.unanswered.stop() // the frame may have been read with the handshake
	if !f.quiet && s.owed.start(now) {
		s.peer.alarm.Set(now + ackDelay)
	}
	if f.kind.isWork() {
		s.worked.Store(int64(now))
	}
	if f.kind == framePiece {
		s.send(frame{kind: framePieceAck, quiet: true})
		f, err = pieces.add(&wire.Reader{Data: f.body})
		if err != nil {
			return err
		}
	}
	return s.receive(f)
}

func (s *Session) receive(f frame) error {
	t, name, r := s.t, s.peer.name, &wire.Reader{Data: f.body}
	switch f.kind {
	case frameData:
		t.links.Deliver(name, f.body)
	case frameRequest:
		s.receiveRequest(r)
	case frameReply:
		s.receiveReply(r)
	case frameCancel:
		s.receiveCancel(r)
	case frameNotice:
		t.receiveNotice(name, r)
	case framePieceAck:
		s.out.acknowledge(t.Now())
	case frameMessage:
		return t.observer.Received(s, f.body)
	case framePost:
		t.observer.Posted(f.body, false)
	case framePing:
		s.send(t.answer(s.peer, r))
	case framePong:
		t.receivePong(s.peer, r, s.route)
	case frameHello:
		return s.receiveHello(r)
	case frameWelcome:
		s.receiveWelcome()
	case frameDismissal:
		t.receiveDismissal(f.body)
		return errors.New("it takes this node for a clone")
	case frameRefuse:
		return t.receiveRefusal(s, r)
	case frameBye:
		t.change(name, func(p *peer) {
			p.stopped = s.boot.Load()
			s.close(errors.New("it stopped"))
		})
	case frameIdle:
		t.change(name, func(*peer) {
			if !t.needs(s, wake.From(t.Now())) {
				s.close(errors.New("it was idle"))
			}
		})
	case frameDialMe:
		t.change(name, func(p *peer) {
			p.direct.reset()
			t.wantDirect(p)
		})
	}
	return r.Err()
}

func (s *Session) receiveHello(r *wire.Reader) error {
	c := claim{name: s.peer.name, boot: r.Uint(), connected: time.Duration(r.Int()), from: string(s.route)}
	if c.boot == 0 || r.Err() != nil {
		return wire.ErrCorrupt
	}
	if s.Direct() {
		c.from = s.conn.RemoteAddr().String()
	}
	if dismissal := s.vet(c); dismissal != nil {
		s.out.finish(frame{kind: frameDismissal, body: dismissal})
		defer closeWithin(s.ctx, s.meter, refusalWait)()
		_, _ = io.Copy(io.Discard, s.conn) // as in sendLast
		return errors.New("it is a clone")
	}
	if s.Confirmed() {
		s.t.changed.Fire()
		s.t.links.Reconnected(s.peer.name)
	}
	return nil
}

// confirm takes the session's boot for the peer's only one. The caller holds Transport.mu.
func (s *Session) confirm(boot uint64) {
	p := s.peer
	s.boot.Store(boot)
	s.held.Store(false)
	s.send(frame{kind: frameWelcome, quiet: true})
	for _, old := range p.sessions {
		if old.Confirmed() && old.boot.Load() != boot {
			old.close(errors.New("it restarted"))
		}
	}
	p.stopped, p.mismatch = 0, ""
	p.attemptBy(s.route).reset()
	p.relayed.reset()
	if s.Direct() {
		p.relayed.abandonUnanswered()
	}
	p.changed.Fire()
	s.t.review(p)
}

func (s *Session) receiveWelcome() {
	t := s.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.welcomed {
		return
	}
	if t.welcomes == 0 {
		t.welcomedAt = t.Now()
	}
	s.welcomed = true
	t.welcomes++
}
