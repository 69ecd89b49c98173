// Package membership says who the members of a node's overlay are, which of them are alive and how far away, and keeps
// the catalog in step with theirs. It decides which sessions the transport keeps.
//
// A small overlay keeps a session for every pair of listening nodes, and their keep-alives are all that it sends at rest.
// A large one keeps a few for each node, and runs memberlist's gossip, whose packets are sealed for one pair.
// An outbound-only node takes no part in either: one listening node, its sponsor, vouches for it and passes on news.
// All that evidence meets in one failure detector, in liveness.go.
//
// A Membership is safe for concurrent use. One lock guards the peers. It is taken before the transport's, and is never
// held during I/O.
package membership

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"hash/fnv"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
)

// smallOverlay is the most members for which every pair stays connected.
const smallOverlay = 16

const pausePerMember = 4 * time.Millisecond

// Config describes one start of a node.
type Config struct {
	Identity  *identity.Identity
	Catalog   *catalog.Catalog
	Transport *transport.Transport // open, and not started
	// Labels are the node's own. Those of its token win.
	Labels map[string]string
	Offers map[string]string
	Log    *slog.Logger
	Seed   uint64
}

type instant = transport.Instant

// Membership is a node's view of its overlay.
type Membership struct {
	id        *identity.Identity
	catalog   *catalog.Catalog
	transport *transport.Transport
	log       *slog.Logger
	site      catalog.Site
	tracker   *costspace.Tracker
	gossip    *gossip

	ctx       context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup
	nudge     wake.Signal // runs maintain now
	behind    wake.Signal // some peer's catalog differs
	probing   wake.Signal // some peer is to be probed
	relisted  wake.Signal // this node's own record has changed
	admitting sync.Mutex

	mu         sync.Mutex
	random     *rand.Rand
	self       *peer
	peers      map[string]*peer // with self, and nodes that the catalog does not list yet
	members    []*peer          // those that it lists, by name
	active     int              // members that are not revoked
	sessions   map[*transport.Session]*session
	neighbours []string // the members with a direct session, as they are to be told
	mark       catalog.Mark
	authority  ed25519.PublicKey // as of mark
	changed    wake.Event
	revision   uint64 // counts changes to vouches and views
	sponsor    *session
	told       report // this node's, as of the last change that was worth telling
	turnedAway string // why the last node that asked to join could not, if that was its release
	healing    *peer
	healAt     instant
	listAt     instant
}

// New lists this node in the catalog, and reads the members from it.
func New(c Config) (*Membership, error) {
	t, random := c.Transport, rand.New(rand.NewPCG(c.Seed, hashName(c.Identity.Name())))
	m := &Membership{
		id: c.Identity, catalog: c.Catalog, transport: t, log: cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		site:    catalog.Site{Address: t.Address(), Labels: c.Labels, OutboundOnly: t.Address() == "", Offers: c.Offers},
		tracker: costspace.NewTracker(random.Uint64()),
		nudge:   t.Changed(), behind: wake.NewSignal(), probing: wake.NewSignal(), relisted: wake.NewSignal(),
		random: random, peers: map[string]*peer{}, sessions: map[*transport.Session]*session{},
	}
	m.gossip = &gossip{m: m, due: wake.NewSignal(), packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn, 64)}
	if damage := c.Catalog.Damage(); damage != "" {
		m.log.Warn("the catalog is incomplete until another node is reached", "cause", damage)
	}
	if _, listed := c.Catalog.Member(m.id.Name()); !listed || !t.Restarted() {
		if err := m.listSelf(); err != nil {
			return nil, err
		}
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.self = m.peerNamed(m.id.Name())
	m.self.report.boot = t.Boot()
	m.updateReport()
	m.refresh()
	t.Serve(methodCatalog, m.serveCatalog)
	t.Serve(methodMeasure, m.serveMeasure)
	t.Serve(methodRenew, m.serveRenew)
	t.Serve(methodGossip, m.gossip.serve)
	return m, nil
}

// listSelf fails only if the node is left unlisted.
func (m *Membership) listSelf() error {
	if err := m.publishSelf(); err != nil {
		if _, listed := m.catalog.Member(m.id.Name()); !listed {
			return fmt.Errorf("record this node as a member: %w", err)
		}
		m.log.Warn("cannot record this node's address and labels yet", "error", err)
	}
	return nil
}

// Start starts the transport and begins to connect. It never waits for the network.
func (m *Membership) Start() {
	m.transport.Start(observer{m})
	m.workers.Go(m.maintainLoop)
	m.workers.Go(m.pullLoop)
	m.workers.Go(m.upkeepLoop)
	if !m.site.OutboundOnly {
		m.workers.Go(m.probeLoop)
		m.workers.Go(m.gossipLoop)
	}
}

// Close waits for its goroutines, and leaves the transport open. The members can still be read.
func (m *Membership) Close() {
	m.mu.Lock()
	m.stop() // under mu, so that no watch begins after
	m.mu.Unlock()
	m.workers.Wait()
}

func (m *Membership) maintainLoop() {
	alarm := wake.NewAlarm(m.transport.Now, func(time.Duration) { m.nudge.Fire() })
	defer alarm.Stop()
	for {
		changed := m.catalog.Changed()
		m.refresh()
		next, size := m.maintain()
		alarm.Set(next)
		// A pass visits every member, so in a large overlay news is left to add up. A new record does not wait.
		if size > smallOverlay {
			wake.Wait(m.ctx, changed, min(time.Duration(size)*pausePerMember, time.Second))
		}
		select {
		case <-m.ctx.Done():
			return
		case <-m.nudge:
		case <-changed:
		}
	}
}

// maintain compares how things are with how they should be, and takes the next step for each difference.
// It returns when time alone will make the next, and the size of the overlay.
func (m *Membership) maintain() (next instant, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := wake.From(m.transport.Now())
	maps.DeleteFunc(m.sessions, func(s *transport.Session, _ *session) bool { return s.Closed() })
	if m.site.OutboundOnly {
		m.keepOnly(m.keepSponsor(d))
	} else {
		m.keepOnly(m.anchors(d))
		m.vouchForSponsored(d)
	}
	m.judgeAll(d)
	m.listNeighbours(d)
	for _, s := range m.sessions {
		if s == m.best(s.peer) {
			m.tell(s, d)
		}
	}
	if !m.small() {
		m.gossip.due.Fire()
		m.probing.Fire()
	}
	return d.Next, m.active
}

func hashName(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}
