package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// A node that says hello under a new boot has restarted, or is a clone: a copy of a data folder whose first copy still runs.
// Only the first copy can tell which. So a peer holds the session, and passes the newcomer's claim to any other boot that
// it or a witness is connected to. One that has been connected for longer answers with a dismissal, signed with the key that
// both copies have, so no other node can stop a member. Silence means a restart.

const (
	methodClaim = "transport.claim"
	// witnessWait is what a witness may take, beyond the wait for its own answer.
	witnessWait = 2 * time.Second
)

// ErrClone is why a node must stop when another copy of it runs.
var ErrClone = errors.New("this data folder is a clone")

// Clone is a copy of this node that it has dismissed.
type Clone struct {
	At time.Time
	// From is the address that it connected from, or "relayed".
	From string
}

// claim is one boot's wish to be the node of a name.
type claim struct {
	name      string
	boot      uint64
	connected time.Duration // without a break
	from      string
}

func (c claim) encode() []byte {
	var w wire.Writer
	w.Text(c.name)
	w.Uint(c.boot)
	w.Int(int64(c.connected))
	w.Text(c.from)
	return w.Data
}

func readClaim(r *wire.Reader) claim {
	return claim{name: r.Text(), boot: r.Uint(), connected: time.Duration(r.Int()), from: r.Text()}
}

// dismissal lays out the boot that must stop, and then the one that says so. Its signature follows.
func dismissal(boot, by uint64) []byte {
	var w wire.Writer
	w.Uint(boot)
	w.Uint(by)
	return w.Data
}

// dismisser returns the boot that dismissed another, or zero if the holder of key signed no such thing.
func dismisser(key []byte, signed []byte, boot uint64) uint64 {
	r := wire.Reader{Data: signed}
	named, by := r.Uint(), r.Uint()
	if r.Err() != nil || named != boot || !identity.Verify(key, identity.ForDismissal, dismissal(boot, by), r.Data) {
		return 0
	}
	return by
}

// connectedFor is how long some peer has had this node as welcome. The caller holds t.mu.
func (t *Transport) connectedFor() time.Duration {
	if t.welcomes == 0 {
		return 0
	}
	return t.Now() - t.welcomedAt
}

// judge answers the claim of a copy of this node, with a dismissal or with nothing.
func (t *Transport) judge(c claim) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || c.boot == t.boot || c.connected > t.connectedFor() {
		return nil
	}
	if t.dismissed != c.boot {
		t.log.Warn("a clone of this node was refused", "from", c.from)
	}
	t.dismissed, t.clone = c.boot, Clone{time.Now().UTC(), c.from}
	body := dismissal(c.boot, t.boot)
	return append(body, t.id.SignFor(identity.ForDismissal, body)...)
}

// LastClone returns the latest clone of this node that was refused since it started, or the zero value.
func (t *Transport) LastClone() Clone {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.clone
}

// Dismissed closes once this node is known to be a clone. The transport has then stopped.
func (t *Transport) Dismissed() <-chan struct{} { return t.isClone }

// receiveDismissal stops the transport. Of two copies that have dismissed each other, the lesser boot stays.
func (t *Transport) receiveDismissal(signed []byte) {
	by := dismisser(t.id.Keys().Signing, signed, t.boot)
	t.mu.Lock()
	defer t.mu.Unlock()
	if by == 0 || t.closed || by == t.dismissed && t.boot < by {
		return
	}
	close(t.isClone)
	t.sealLocked()
	t.stop()
}

func (t *Transport) serveClaim(ctx context.Context, _ string, request []byte) ([]byte, error) {
	r := &wire.Reader{Data: request}
	c := readClaim(r)
	if r.Err() != nil {
		return nil, r.Err()
	}
	if c.name == t.id.Name() {
		return t.judge(c), nil
	}
	t.mu.Lock()
	p := t.find(c.name)
	copies, key := p.otherBoots(c.boot), p.Keys.Signing
	t.mu.Unlock()
	return t.seekDismissal(ctx, c, key, copies, nil), nil
}

// otherBoots returns the peer's sessions that may lead to another copy of it.
func (p *peer) otherBoots(boot uint64) []*Session {
	return slices.DeleteFunc(slices.Clone(p.sessions), func(s *Session) bool { return !s.Usable() || !s.Confirmed() || s.boot.Load() == boot })
}

// seekDismissal passes a claim to copies and witnesses, and returns the first dismissal, or nil.
func (t *Transport) seekDismissal(ctx context.Context, c claim, key []byte, copies []*Session, witnesses []string) []byte {
	t.mu.Lock()
	patience := stallAfter + 3*(t.find(c.name).roundTrips.median()+t.lag.at(t.Now()))
	t.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan []byte, len(copies)+len(witnesses)+1)
	var asking sync.WaitGroup
	ask := func(patience time.Duration, call func(context.Context) ([]byte, error)) {
		asking.Go(func() {
			ctx, stop := context.WithTimeout(ctx, patience)
			defer stop()
			if answer, _ := call(ctx); dismisser(key, answer, c.boot) != 0 {
				found <- answer
				cancel()
			}
		})
	}
	for _, s := range copies {
		ask(patience, func(ctx context.Context) ([]byte, error) { return s.call(ctx, methodClaim, c.encode()) })
	}
	for _, name := range witnesses {
		ask(patience+witnessWait, func(ctx context.Context) ([]byte, error) { return t.Call(ctx, name, methodClaim, c.encode()) })
	}
	asking.Wait()
	found <- nil
	return <-found
}

// vet confirms a session that has said hello, unless another copy of its peer dismisses it. It holds up the session's reader.
func (s *Session) vet(c claim) (dismissal []byte) {
	t := s.t
	var asked []*Session
	for witnesses := t.observer.Witnesses(c.name, c.boot); ; witnesses = nil {
		t.mu.Lock()
		// Another copy may have been confirmed meanwhile.
		copies := slices.DeleteFunc(s.peer.otherBoots(c.boot), func(other *Session) bool { return slices.Contains(asked, other) })
		if len(copies)+len(witnesses) == 0 {
			s.confirm(c.boot)
			t.mu.Unlock()
			return nil
		}
		asked = append(asked, copies...)
		s.held.Store(true)
		t.mu.Unlock()
		if dismissal := t.seekDismissal(s.ctx, c, s.who.Key, copies, witnesses); dismissal != nil || s.Closed() {
			return dismissal
		}
	}
}

// askFormerAddress puts this node's claim to whoever listens where it did. No peer need be in reach for that.
func (t *Transport) askFormerAddress(ctx context.Context, address string) {
	raw, err := t.network.Dial(ctx, address)
	if err != nil {
		return
	}
	t.mu.Lock()
	t.formerAnswered = true
	t.mu.Unlock()
	defer closeWithin(ctx, raw, handshakeTimeout)()
	config := tlsConfig(t.versions.protocols(), func(state tls.ConnectionState) error {
		if who, err := t.identify(state); err != nil || !t.isSelf(who) {
			return errors.New("another node answered")
		}
		return nil
	})
	config.Certificates = []tls.Certificate{*t.id.Certificate()}
	conn := tls.Client(t.meter(raw, direct), config)
	if handshake(ctx, conn) != nil {
		return
	}
	if _, err := conn.Write(frame{kind: frameClaim, body: claim{name: t.id.Name(), boot: t.boot}.encode()}.appendTo(nil)); err != nil {
		return
	}
	if f, err := readFrame(bufio.NewReader(conn)); err == nil && f.kind == frameDismissal {
		t.receiveDismissal(f.body)
	}
}

// answerCopy is the other end of askFormerAddress.
func (t *Transport) answerCopy(conn *tls.Conn) {
	defer closeWithin(t.ctx, conn.NetConn(), handshakeTimeout)()
	if f, err := readFrame(bufio.NewReader(conn)); err == nil && f.kind == frameClaim {
		c := readClaim(&wire.Reader{Data: f.body})
		c.from = conn.RemoteAddr().String()
		sendLast(conn, frame{kind: frameDismissal, body: t.judge(c)}.appendTo(nil))
	}
}

func (t *Transport) isSelf(who identity.Subject) bool {
	return who.ID == t.id.ID() && who.Key.Equal(t.id.Keys().Signing)
}

// How long a node that starts waits to hear whether it is a clone.
const (
	aloneAfter       = 2 * time.Second        // while nothing answers
	undecidedAfter   = 10 * time.Second       // while something has answered, and not yet welcomed it
	stragglersAfter  = 500 * time.Millisecond // for the rest, once one peer has
	enteringInterval = 5 * time.Millisecond
)

// Restarted is that of the Config.
func (t *Transport) Restarted() bool { return t.restarted }

// Enter waits until the peers that are being dialled have welcomed this node, or are out of reach. It fails with ErrClone
// if one of them dismisses it.
func (t *Transport) Enter(ctx context.Context) error {
	began := t.Now()
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer cancel()
	asked := make(chan struct{})
	asking.Go(func() {
		defer close(asked)
		if self, _ := t.catalog.Member(t.id.Name()); self.ID == t.id.ID() && self.Site.Address != "" {
			t.askFormerAddress(ctx, self.Site.Address)
		}
	})
	for {
		decided := t.Now() >= t.enteringUntil(began, isClosed(asked))
		switch {
		case isClosed(t.isClone):
			return ErrClone
		case decided:
			return nil
		case !wake.Wait(ctx, t.isClone, enteringInterval):
			return ctx.Err()
		}
	}
}

func (t *Transport) enteringUntil(began Instant, askedFormer bool) Instant {
	t.mu.Lock()
	defer t.mu.Unlock()
	dialling, answered := !askedFormer, !askedFormer && t.formerAnswered
	for _, p := range t.peers {
		first := p.direct.since != 0 && p.direct.tries == 0
		dialling = dialling || first
		answered = answered || first && p.direct.answered || slices.ContainsFunc(p.sessions, func(s *Session) bool { return !s.welcomed })
	}
	switch {
	case !dialling && !answered:
		return began
	case t.welcomes > 0:
		return min(t.welcomedAt+stragglersAfter, began+undecidedAfter)
	case answered:
		return began + undecidedAfter
	}
	return began + aloneAfter
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
