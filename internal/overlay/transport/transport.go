// Package transport connects a node to the other members of its overlay, and carries calls, notices and links to them.
//
// Two nodes talk over a session: frames inside mutual TLS, whose handshake agrees the protocol's version. Either may dial.
// If neither can, the session runs through a tunnel of package link, whose relay sees only ciphertext. A session is opened
// when it is needed and closed when it is not, unless the observer asks to keep it.
//
// What is due for one peer at about one moment leaves in one write. At rest a session sends only a keep-alive, and its
// peer's one alarm is set for that.
//
// A Transport is safe for concurrent use. One lock guards the peers, and is never held during I/O or a call to a handler,
// to the observer or to package link, all of which may call back.
package transport

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/wake"
)

const goodbyeWait = 200 * time.Millisecond

var errClosed = errors.New("the node is stopping")

// Config describes one start of a node.
type Config struct {
	Identity *identity.Identity
	Catalog  *catalog.Catalog
	Network  network.Network
	// Listen is the overlay port, TCP and UDP. Advertise is where others find it; by default it follows from Listen.
	Listen, Advertise string
	OutboundOnly      bool
	Uplink            float64          // as in link.Config
	Accept            func(*link.Conn) // likewise
	Versions          Versions         // zero for this release's
	// Restarted says that another copy of the data folder may be running, and that Enter will be called.
	Restarted bool
	Log       *slog.Logger
}

// Observer is told what the transport learns of the peers, and knows who can relay. It is the node's membership.
type Observer interface {
	// Opened comes before the session's first write and its first message.
	Opened(s *Session)
	// Received takes a message of Send.
	Received(s *Session, message []byte) error
	// Posted takes a message of Post.
	Posted(message []byte, udp bool)
	// Reported takes a peer's report, which may be empty, and the direct round trip that brought it, or zero.
	Reported(peer string, report []byte, rtt time.Duration)
	// Relays lists the members that are known to reach a peer, best first, and with guess also those that may.
	Relays(peer string, guess bool) []string
	// Witnesses lists a few members that may be connected to another boot of a peer, if one is thought to be alive.
	Witnesses(peer string, boot uint64) []string
	// ServeJoin answers the request of a node that has no certificate yet.
	ServeJoin(conn JoinConn) (reply []byte)
}

// Instant is the time since the transport was opened. It is never zero, and does not jump when the clock is set.
type Instant = time.Duration

// Transport is a node's connections.
type Transport struct {
	id           *identity.Identity
	catalog      *catalog.Catalog
	network      network.Network
	log          *slog.Logger
	versions     Versions
	outboundOnly bool
	restarted    bool
	address      string
	boot         uint64
	started      time.Time
	listener     net.Listener   // nil if outbound-only
	packets      net.PacketConn // likewise
	links        *link.Endpoint
	observer     Observer
	changed      wake.Signal
	traffic      traffic
	report       atomic.Pointer[[]byte]
	isClone      chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	self    *peer
	peers   map[string]*peer // with self, and connected nodes that the catalog does not list yet
	methods map[string]Method
	topics  map[string]func(from string, payload []byte)
	lag     lag

	welcomes       int     // open sessions on which this node was welcomed
	welcomedAt     Instant // when those last rose from none; zero for never
	formerAnswered bool    // something listens at the address that it had
	dismissed      uint64  // the boot of clone
	clone          Clone
}

// Open binds the overlay port. Nothing is accepted or dialled until Start.
func Open(c Config) (*Transport, error) {
	t := &Transport{
		id: c.Identity, catalog: c.Catalog, network: c.Network, log: cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		versions: cmp.Or(c.Versions, Spoken()), outboundOnly: c.OutboundOnly, boot: rand.Uint64()>>16 | 1, started: time.Now(),
		changed: wake.NewSignal(), peers: map[string]*peer{}, methods: map[string]Method{}, topics: map[string]func(string, []byte){},
		restarted: c.Restarted, isClone: make(chan struct{}),
	}
	t.Serve(methodClaim, t.serveClaim)
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.self = t.peerNamed(t.id.Name())
	t.SetReport(nil)
	t.links = link.NewEndpoint(link.Config{
		Self: t.id.Name(), Transport: t, Uplink: c.Uplink, Log: t.log,
		Accept: c.Accept, AcceptTunnel: func(conn net.Conn) { t.accept(conn, relayed) },
	})
	if c.OutboundOnly {
		return t, nil
	}
	if err := t.listen(c.Listen, c.Advertise); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Start begins to accept connections. It comes after Serve and Handle, and before any use that could dial.
func (t *Transport) Start(o Observer) {
	t.observer = o
	if !t.outboundOnly {
		t.workers.Go(t.acceptLoop)
		t.workers.Go(t.packetLoop)
	}
}

// Close ends the links, tells the connected peers that the node is stopping, and waits for its goroutines and handlers.
func (t *Transport) Close() {
	t.links.Close()
	sessions := t.seal()
	for _, s := range sessions {
		s.out.finish(frame{kind: frameBye})
	}
	patience, cancel := context.WithTimeout(t.ctx, goodbyeWait)
	defer cancel()
	for _, s := range sessions {
		wake.Wait(patience, s.ctx.Done(), wake.Never)
	}
	t.Abort()
}

// Abort cuts the node off without a goodbye, as a crash would. Close must follow.
func (t *Transport) Abort() {
	t.seal()
	t.stop()
	if t.listener != nil {
		t.listener.Close()
		t.packets.Close()
	}
	t.workers.Wait()
}

// seal stops anything new from starting, and returns the open sessions.
func (t *Transport) seal() (open []*Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sealLocked()
}

func (t *Transport) sealLocked() (open []*Session) {
	t.closed = true
	for _, p := range t.peers {
		p.alarm.Stop()
		p.changed.Fire()
		open = append(open, p.sessions...)
	}
	return open
}

// Links returns the node's end of its links.
func (t *Transport) Links() *link.Endpoint { return t.links }

// Address is where other nodes find this one. It is empty if the node is outbound-only.
func (t *Transport) Address() string { return t.address }

// Boot differs at every start of a node, and is never zero.
func (t *Transport) Boot() uint64 { return t.boot }

// Versions returns the versions of the protocol that the node speaks.
func (t *Transport) Versions() Versions { return t.versions }

// Changed fires when a session opens, closes, stalls or recovers, or a peer is found to be of another release. It has one reader.
func (t *Transport) Changed() wake.Signal { return t.changed }

// Traffic returns all bytes that have passed the node's sockets, without TCP/IP headers.
func (t *Transport) Traffic() (sent, received int64) {
	return t.traffic.sent.Load(), t.traffic.received.Load()
}

// Now reads the transport's clock.
func (t *Transport) Now() Instant { return time.Since(t.started) + 1 }

// sleep reports whether the transport is still running afterwards.
func (t *Transport) sleep(d time.Duration) bool { return wake.Wait(t.ctx, nil, d) }
