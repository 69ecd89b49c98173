package membership

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wire"
)

// maxSessions bounds one peer's sessions. The oldest makes room.
const maxSessions = 8

// session is one authenticated connection to a peer. A goroutine reads it, and another writes it.
type session struct {
	m       *Membership
	peer    *peer
	peerID  string
	conn    *tls.Conn
	meter   *meter
	relay   string // empty if direct
	dialled bool
	opened  instant
	ctx     context.Context
	close   context.CancelCauseFunc
	out     outbox
	worked  atomic.Int64 // the last frame that was work
	owed    stopwatch    // since a frame arrived, with nothing sent

	mu       sync.Mutex // taken after Membership.mu
	lastCall uint64
	calls    map[uint64]chan reply
	serving  map[uint64]context.CancelFunc
	streams  map[uint64]*stream

	// Guarded by Membership.mu.
	boot       uint64 // the peer's; zero until its hello, which shows that it accepts us
	stalled    bool
	pingedAt   instant
	pingedWith int64 // meter.moved at that time
	saidIdle   bool
	digest     catalog.Digest // the peer's
	differs    bool           // its catalog may have records that ours lacks
	mark       catalog.Mark   // how far it has been told of ours
	neighbours []string       // the peer's, sorted; nil until it says
	listed     []string       // ours, as it was told them
	ward       *ward          // set while we are its sponsor
}

// open starts a session on a connection whose handshake is done.
func (m *Membership) open(conn *tls.Conn, metered *meter, who identity.Subject, relay string, dialled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		conn.NetConn().Close()
		return
	}
	p := m.peerNamed(who.Name)
	s := &session{
		m: m, peer: p, peerID: who.ID, conn: conn, meter: metered, relay: relay, dialled: dialled, opened: m.now(),
		calls: map[uint64]chan reply{}, serving: map[uint64]context.CancelFunc{}, streams: map[uint64]*stream{},
	}
	s.ctx, s.close = context.WithCancelCause(m.ctx)
	context.AfterFunc(s.ctx, func() { conn.NetConn().Close() }) // unlike the TLS layer's, this never waits for a dead peer
	s.out.ready = newSignal()
	s.worked.Store(int64(s.opened))
	if m.catalog.Revocation(who.ID) != nil { // since the handshake
		s.close(revokedNode(who.Name))
	}
	if len(p.sessions) >= maxSessions {
		p.sessions[len(p.sessions)-maxSessions].close(errors.New("newer connections replaced it"))
	}
	p.sessions = append(p.sessions, s)
	var digest catalog.Digest
	digest, s.mark = m.catalog.State()
	s.send(newFrame(frameHello, func(w *wire.Writer) {
		m.ownReport().write(w)
		w.Uint(uint64(digest))
	}))
	m.ping(s)
	m.sendVouches(s)
	m.sendUnsent(p)
	p.wake()
	m.workers.Go(func() { s.close(s.write()) })
	m.workers.Go(s.run)
}

func (s *session) run() {
	s.close(s.read())
	m, p := s.m, s.peer
	m.mu.Lock()
	defer m.mu.Unlock()
	p.sessions = slices.DeleteFunc(p.sessions, func(other *session) bool { return other == s })
	p.wake()
	m.nudge.fire()
	m.log.Debug("connection closed", "peer", p.name, "relay", s.relay, "cause", context.Cause(s.ctx))
}

func (s *session) usable() bool { return !s.stalled && s.ctx.Err() == nil }

// send queues a frame, and reports whether there was room.
func (s *session) send(f frame) bool { return s.sendWithin(f, 0) }

// sendWithin lets a frame wait, to share a write with others.
func (s *session) sendWithin(f frame, wait time.Duration) bool {
	now := s.m.now()
	if f.kind.isWork() {
		s.worked.Store(int64(now))
	}
	if f.kind.expectsAnswer() {
		s.meter.unanswered.start(now)
	}
	return s.out.push(f, now+wait)
}

func (s *session) write() error {
	var batch []byte
	for s.ctx.Err() == nil {
		var wait time.Duration
		batch, wait = s.out.fill(batch[:0], s.m.now())
		if len(batch) == 0 {
			await(s.ctx, s.out.ready, wait)
			continue
		}
		s.owed.stop()
		if _, err := s.conn.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) read() error {
	r, pieces := bufio.NewReaderSize(s.conn, 512), assembly{}
	for s.ctx.Err() == nil {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		s.meter.unfinished.stop()
		if err := s.take(f, pieces); err != nil {
			return fmt.Errorf("frame of kind %d: %w", f.kind, err)
		}
	}
	return nil
}

func (s *session) take(f frame, pieces assembly) (err error) {
	if f.kind.expectsAnswer() {
		s.owed.start(s.m.now())
	}
	if f.kind.isWork() {
		s.worked.Store(int64(s.m.now()))
	}
	if f.kind == framePiece {
		s.send(frame{kind: framePieceAck})
		if f, err = pieces.add(&wire.Reader{Data: f.body}); err != nil {
			return err
		}
	}
	return s.receive(f)
}

func (s *session) receive(f frame) error {
	m, r := s.m, &wire.Reader{Data: f.body}
	switch f.kind {
	case frameData, frameQuietData:
		if handle := m.handlers.data.Load(); handle != nil {
			(*handle)(s.peer.name, f.body)
		}
	case frameRequest:
		s.receiveRequest(r)
	case frameReply:
		s.receiveReply(r)
	case frameCancel:
		s.receiveCancel(r)
	case framePieceAck:
		s.out.acknowledge(m.now())
	case frameStream:
		s.receiveStream(r)
	case frameRelay:
		m.passOn(s, r)
	case frameGossip:
		m.gossip.receive(f.body)
	case frameCatalog:
		m.receiveCatalog(s, r)
	case frameRefuse:
		return m.receiveRefusal(s, r)
	case frameHello:
		m.receiveHello(s, r)
	default:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.receiveNews(s, f.kind, r)
	}
	return r.Err()
}

// receiveNews handles the frames that only change what Membership.mu guards.
func (m *Membership) receiveNews(s *session, kind frameKind, r *wire.Reader) {
	p, now := s.peer, m.now()
	switch kind {
	case frameNotice:
		if topic := r.Text(); r.Err() == nil {
			m.deliver(p, notice{topic: topic, payload: r.Data})
		}
	case framePing:
		s.send(m.answer(p, r))
	case framePong:
		m.receivePong(p, r, s.relay == "")
	case frameBye:
		p.byeAt, p.byeBoot = now, s.boot
		s.close(errors.New("it stopped"))
		m.judge(p, now)
	case frameIdle:
		if !m.needs(s, now) {
			s.close(errors.New("it was idle"))
		}
	case frameDialMe:
		p.direct.reset()
		m.wantDirect(p)
	case frameNeighbours:
		s.neighbours = append([]string{}, readNames(r)...)
		slices.Sort(s.neighbours)
		m.nudge.fire()
	case frameSponsor:
		s.ward = nil
		if r.Bool() && !m.site.OutboundOnly {
			s.ward = &ward{}
		}
		m.nudge.fire()
	case frameVouch:
		m.receiveVouches(r)
	case frameView:
		m.receiveView(s, r)
	}
}

func (m *Membership) receiveHello(s *session, r *wire.Reader) {
	theirs, digest := readReport(r), catalog.Digest(r.Uint())
	if r.Err() != nil || theirs.boot == 0 {
		r.Fail()
		return
	}
	m.mu.Lock()
	p := s.peer
	s.boot = theirs.boot
	for _, old := range p.sessions {
		if old != s && old.boot != 0 && old.boot != s.boot && old.opened <= s.opened {
			old.close(errors.New("it restarted"))
		}
	}
	m.learn(p, theirs)
	if s.relay == "" {
		p.direct.reset()
	}
	p.relayed.reset()
	p.heardAt(m.now())
	m.judge(p, m.now())
	m.compareCatalog(s, digest)
	m.mu.Unlock()
	m.nudge.fire()
	m.gossip.due.fire()
	if handle := m.handlers.connect.Load(); handle != nil {
		(*handle)(p.name)
	}
}
