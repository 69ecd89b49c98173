// Package link carries reliable, ordered messages between nodes, over best-effort packets between neighbours.
//
// A Conn's messages form a byte stream, cut into segments that each take about 40 ms to send. A segment travels on a
// path: straight to the peer, or sealed through one relay when there is no direct connection or it is too thin.
// The peer reorders segments, acknowledges them and gives credit. A relay only queues them.
//
// Every hop has a window, which keeps the socket's queue short, and a weighted fair queue, which decides whose segment
// goes next. A relayed path has a window from end to end as well, which is how a relay pushes back on the sender.
// An idle Conn sends nothing, and sets no timer.
//
// The wire formats are in packet.go. The protocol is the single-threaded core; Endpoint adds the lock and the clock.
package link

import (
	"cmp"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

// Transport is what an endpoint needs of the connections between neighbours. No method may block, or call the endpoint.
// The transport in turn calls Deliver and Reconnected.
type Transport interface {
	// SendData keeps packets in order. One may wait to share a write with others, and leaves with the first that does.
	// Answered says that the neighbour is expected to send something back at once.
	SendData(neighbour string, packet []byte, wait time.Duration, answered bool) bool
	// Connected reports whether a direct connection is up and answering, and starts one if not.
	Connected(peer string) bool
	// Hold says whether to stay connected to a neighbour while there is nothing to send, so that its restart is reported.
	Hold(neighbour string, hold bool)
	Relays(peer string) []string
	// Traffic counts all bytes on its sockets, the endpoint's and others'.
	Traffic() (sent, received int64)
	Seal(to string, plain []byte) ([]byte, error)
	Unseal(from string, sealed []byte) ([]byte, error)
}

// Config describes an endpoint.
type Config struct {
	Self      string
	Transport Transport
	Uplink    float64     // bytes a second for all neighbours together; 0 for no budget
	Accept    func(*Conn) // runs on a goroutine of its own for each Conn that a peer dials; must return once that ends
	// AcceptTunnel is Accept for DialTunnel.
	AcceptTunnel func(net.Conn)
	Log          *slog.Logger
}

// Endpoint is one node's end of all its Conns. It is safe for concurrent use.
type Endpoint struct {
	handlers sync.WaitGroup
	started  time.Time
	alarm    *wake.Alarm

	mu     sync.Mutex
	core   core
	local  map[*stream]struct{} // the dialing ends of Conns within this node
	tickAt time.Duration        // since started
	closed bool
}

// NewEndpoint starts an endpoint.
func NewEndpoint(config Config) *Endpoint {
	e := &Endpoint{started: time.Now(), local: map[*stream]struct{}{}, tickAt: wake.Never}
	e.alarm = wake.NewAlarm(func() time.Duration { return time.Since(e.started) }, e.ring)
	e.core = core{
		self: config.Self, boot: rand.Uint32() | 1, transport: config.Transport,
		log:   cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		index: map[streamKey]*stream{}, hops: map[string]*hop{}, relayIndex: map[FlowID]*relayQueue{},
		traffic: map[Traffic]counter{},
		accept: func(s *stream) {
			e.handlers.Go(func() {
				switch conn := (&Conn{e, s}); {
				case s.tunnel && config.AcceptTunnel != nil:
					config.AcceptTunnel(&tunnel{conn: conn})
				case !s.tunnel && config.Accept != nil:
					config.Accept(conn)
				default:
					conn.Close(config.Self + " accepts no links")
				}
			})
		},
	}
	e.SetUplink(config.Uplink)
	return e
}

// Deliver takes a packet from a neighbour, and keeps its bytes.
func (e *Endpoint) Deliver(neighbour string, packet []byte) {
	e.step(func(now time.Time) { e.core.receive(now, neighbour, packet) })
}

// Reconnected takes the news of a new connection to a peer, direct or not.
func (e *Endpoint) Reconnected(peer string) {
	e.step(func(now time.Time) { e.core.reconnected(now, peer) })
}

// step runs one event, unless the endpoint is closed, and then sends what it can.
func (e *Endpoint) step(event func(now time.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	now := time.Now()
	event(now)
	e.advance(now)
}

// advance follows any event, which may have left something to tend.
func (e *Endpoint) advance(now time.Time) {
	e.tickAt = min(e.tickAt, now.Sub(e.started)+busyTick)
	e.pump(now)
}

func (e *Endpoint) pump(now time.Time) {
	next := e.tickAt
	if wait := e.core.pump(now); wait > 0 {
		next = min(next, now.Sub(e.started)+wait)
	}
	e.alarm.Set(next)
}

func (e *Endpoint) ring(late time.Duration) {
	rang := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	now := time.Now()
	e.core.wokeLate(now, late+now.Sub(rang))
	if age := now.Sub(e.started); age >= e.tickAt {
		e.tickAt = age + min(e.core.tick(now), wake.Never-age)
	}
	e.pump(now)
}

// SetUplink changes the budget for all neighbours together; 0 removes it.
func (e *Endpoint) SetUplink(bytesPerSecond float64) {
	e.step(func(now time.Time) { e.core.uplink.SetRate(now, max(bytesPerSecond, 0)*uplinkShare, uplinkBurst) })
}

// Dial returns a Conn at once, and keeps trying to reach the peer until it is closed. The peer may be this node.
func (e *Endpoint) Dial(peer string, o Options) *Conn { return e.dial(peer, o, false) }

func (e *Endpoint) dial(peer string, o Options, tunnel bool) *Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	s := newStream(now, streamKey{peer, rand.Uint64()}, o, tunnel)
	switch {
	case e.closed:
		s.end(now, e.stopped())
	case peer == e.core.self:
		s.twin = newStream(now, s.streamKey, Options{}, false)
		s.twin.twin, e.local[s] = s, struct{}{}
		e.core.accept(s.twin)
	default:
		e.core.dial(now, s)
		e.advance(now)
	}
	return &Conn{e, s}
}

func (e *Endpoint) stopped() string { return e.core.self + " has stopped" }

// Close ends every Conn, tells the peers if it can, and waits for the Accept calls to return.
func (e *Endpoint) Close() {
	e.step(func(now time.Time) {
		for _, s := range slices.AppendSeq(slices.Clone(e.core.streams), maps.Keys(e.local)) {
			e.core.close(now, s, e.stopped())
		}
		e.closed = true
	})
	e.alarm.Stop()
	e.handlers.Wait()
}
