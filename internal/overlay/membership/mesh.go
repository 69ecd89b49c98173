// Package membership connects a node to the other members of its overlay: it says who is alive and how far away, carries
// calls and packets to them, and keeps the catalog in step with theirs.
//
// Two nodes talk over a session. Either may dial, directly or through one relay that sees only ciphertext, and frames
// then go both ways inside mutual TLS. A small overlay keeps a session for every pair.
// A large one keeps a few for each node, and opens others on demand.
//
// Failures are detected by memberlist's gossip, whose packets are sealed for one pair.
// An outbound-only node takes no part in gossip: one reachable node, its sponsor, vouches for it and passes on news.
//
// A Membership is safe for concurrent use. One lock guards the peers, and is never held during I/O or a caller's handler.
package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
)

const (
	// smallOverlay is the most members for which every pair stays connected.
	smallOverlay = 16
	tick         = 250 * time.Millisecond
	goodbyeWait  = 200 * time.Millisecond
)

var errClosed = errors.New("the node is stopping")

// Config describes one start of a node.
type Config struct {
	Identity *identity.Identity
	Catalog  *catalog.Catalog
	Network  network.Network
	// Listen is the overlay port, TCP and UDP. Advertise is where others find it; by default it follows from Listen.
	Listen, Advertise string
	// Labels are the node's own. Those of its token win.
	Labels       map[string]string
	Offers       map[string]string
	OutboundOnly bool
	Log          *slog.Logger
	Seed         uint64
}

// instant is the time since the mesh started. It is never zero, and does not jump when the clock is set.
type instant = time.Duration

// Membership is a node's part in the overlay.
type Membership struct {
	id       *identity.Identity
	catalog  *catalog.Catalog
	network  network.Network
	log      *slog.Logger
	site     catalog.Site
	boot     uint64 // differs at every start
	started  time.Time
	tracker  *costspace.Tracker
	traffic  traffic
	handlers handlers
	gossip   gossip
	versions Versions
	listener net.Listener   // nil if outbound-only
	packets  net.PacketConn // likewise

	ctx       context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup
	nudge     signal // runs maintain now
	behind    signal // some peer's catalog differs
	admitting sync.Mutex

	mu         sync.Mutex
	closed     bool
	random     *rand.Rand
	self       *peer
	peers      map[string]*peer // with self, and nodes that the catalog does not list yet
	members    []*peer          // those that it lists, by name
	active     int              // members that are not revoked
	mark       catalog.Mark
	changed    chan struct{}
	revision   uint64 // counts changes to what a sponsor passes on
	sponsor    *session
	load       float64
	millicores uint64
	samples    int
	lag        time.Duration // see noteLag
	tendedAt   instant
	packetAt   instant // the last that arrived
	detourAt   instant // when gossip may next open a session
	healAt     instant
	listAt     instant
	askAt      instant
}

// Start opens the overlay port and begins to connect. It never waits for the network.
func Start(c Config) (*Membership, error) {
	random := rand.New(rand.NewPCG(c.Seed, hashName(c.Identity.Name())))
	m := &Membership{
		id: c.Identity, catalog: c.Catalog, network: c.Network, log: cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		site: catalog.Site{Labels: c.Labels, OutboundOnly: c.OutboundOnly, Offers: c.Offers},
		boot: newUnique(), started: time.Now(), tracker: costspace.NewTracker(random.Uint64()),
		versions: Spoken(), nudge: newSignal(), behind: newSignal(),
		random: random, peers: map[string]*peer{}, changed: make(chan struct{}),
	}
	m.gossip.due = newSignal()
	m.ctx, m.stop = context.WithCancel(context.Background())
	if damage := c.Catalog.Damage(); damage != "" {
		m.log.Warn("the catalog is incomplete until another node is reached", "cause", damage)
	}
	if !c.OutboundOnly {
		if err := m.listen(c.Listen, c.Advertise); err != nil {
			m.Abort()
			return nil, err
		}
	}
	if err := m.publishSelf(); err != nil {
		if _, listed := c.Catalog.Member(m.id.Name()); !listed {
			m.Abort()
			return nil, fmt.Errorf("record this node as a member: %w", err)
		}
		m.log.Warn("cannot record this node's address and labels yet", "error", err)
	}
	m.self = m.peerNamed(m.id.Name())
	m.refresh()
	m.Serve(methodCatalog, m.serveCatalog)
	m.Serve(methodMeasure, m.serveMeasure)
	m.Serve(methodRenew, m.serveRenew)
	loops := []func(){m.maintainLoop, m.pullLoop, m.upkeepLoop}
	if !c.OutboundOnly {
		loops = append(loops, m.acceptLoop, m.packetLoop, m.probeLoop, m.gossipLoop)
	}
	for _, loop := range loops {
		m.workers.Go(loop)
	}
	return m, nil
}

// Close tells the connected peers that the node is stopping, and waits for its goroutines and handlers.
func (m *Membership) Close() error {
	sessions := m.seal()
	for _, s := range sessions {
		s.out.finish(frame{kind: frameBye})
	}
	patience, cancel := context.WithTimeout(m.ctx, goodbyeWait)
	defer cancel()
	for _, s := range sessions {
		select {
		case <-s.ctx.Done():
		case <-patience.Done():
		}
	}
	m.Abort()
	return nil
}

// Abort stops without a goodbye, as a crash would.
func (m *Membership) Abort() {
	m.seal()
	m.stop()
	if m.listener != nil {
		m.listener.Close()
	}
	if m.packets != nil {
		m.packets.Close()
	}
	m.workers.Wait()
}

// seal stops anything new from starting, and returns the open sessions.
func (m *Membership) seal() (open []*session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, p := range m.peers {
		open = append(open, p.sessions...)
	}
	return open
}

// Address is where other nodes find this one. It is empty if the node is outbound-only.
func (m *Membership) Address() string { return m.site.Address }

// Traffic returns all bytes that have passed the node's sockets, without TCP/IP headers.
func (m *Membership) Traffic() (sent, received int64) {
	return m.traffic.sent.Load(), m.traffic.received.Load()
}

func (m *Membership) now() instant { return time.Since(m.started) + 1 }

// sleep reports whether the mesh is still running afterwards.
func (m *Membership) sleep(d time.Duration) bool { return await(m.ctx, nil, d) }

func (m *Membership) maintainLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		changed := m.catalog.Changed()
		m.refresh()
		m.maintain()
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
		case <-m.nudge:
		case <-changed:
		}
	}
}

// maintain compares how things are with how they should be, and takes the next step for each difference.
func (m *Membership) maintain() {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	m.noteLag(now)
	for _, p := range m.peers {
		for _, s := range p.sessions {
			m.tend(s, now)
		}
	}
	if m.site.OutboundOnly {
		m.keepSponsor(now)
	} else {
		m.keepAnchors(now)
		m.vouchForWards(now)
	}
	for _, p := range m.members {
		m.judge(p, now)
		m.connect(p, now)
	}
	m.announceCatalog()
	m.announceNeighbours(now)
	m.informWards(now)
}
