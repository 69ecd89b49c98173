// Package link carries reliable, ordered messages between nodes, over best-effort packets between neighbours.
//
// A Conn's messages form a byte stream, cut into segments that each take about 40 ms to send. A segment travels on a
// lane: straight to the peer, or sealed through one relay when there is no direct connection or it is too thin.
// The peer reorders segments, acknowledges them and gives credit. A relay only queues them.
//
// Every hop has a window, which keeps the socket's queue short, and a weighted fair queue, which decides whose segment
// goes next. A relayed lane has a window from end to end as well, which is how a relay pushes back on the sender.
// An idle Conn sends nothing, and sets no timer.
//
// The wire formats are in packet.go. The protocol is the single-threaded core; Hub adds the lock and the clock.
package link

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// Transport is what a hub needs of the connections between neighbours. No method may block, or call a handler before it returns.
type Transport interface {
	// HandleData sets who takes packets, and then owns them.
	HandleData(handle func(neighbour string, packet []byte))
	// HandleConnect sets who is told of each new connection to a peer, direct or not.
	HandleConnect(handle func(peer string))
	// SendData keeps packets in order. One may wait to share a write with others, and leaves with the first that does.
	// Answered says that the neighbour is expected to send something back at once.
	SendData(neighbour string, packet []byte, wait time.Duration, answered bool) bool
	// Connected reports whether a direct connection is up and answering, and starts one if not.
	Connected(peer string) bool
	// Hold says whether to stay connected to a neighbour while there is nothing to send, so that its restart is reported.
	Hold(neighbour string, hold bool)
	Relays(peer string) []string
	// Traffic counts all bytes on its sockets, the hub's and others'.
	Traffic() (sent, received int64)
	Seal(to string, plain []byte) ([]byte, error)
	Unseal(from string, sealed []byte) ([]byte, error)
}

// Config describes a hub.
type Config struct {
	Self      string
	Transport Transport
	Uplink    float64     // bytes a second for all neighbours together; 0 for no budget
	Accept    func(*Conn) // runs on a goroutine of its own for each Conn that a peer dials; must return once that ends
	// AcceptTunnel is Accept for DialTunnel.
	AcceptTunnel func(net.Conn)
	Log          *slog.Logger
}

// Hub is one node's end of all its Conns. It is safe for concurrent use.
type Hub struct {
	handlers sync.WaitGroup

	mu     sync.Mutex
	core   core
	local  map[*stream]struct{} // the dialing ends of Conns within this node
	timer  *time.Timer
	wakeAt time.Time // of the timer, or zero
	tickAt time.Time // zero when there is nothing to tend
	closed bool
}

// NewHub starts a hub, which takes over the transport's handlers.
func NewHub(config Config) *Hub {
	h := &Hub{local: map[*stream]struct{}{}}
	h.core = core{
		self: config.Self, boot: rand.Uint32() | 1, transport: config.Transport,
		log:   cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		index: map[streamKey]*stream{}, hops: map[string]*hop{}, relayIndex: map[FlowID]*relayQueue{},
		traffic: map[Traffic]counter{},
		accept: func(s *stream) {
			h.handlers.Go(func() {
				switch conn := (&Conn{h, s}); {
				case s.tunnel && config.AcceptTunnel != nil:
					config.AcceptTunnel(&tunnel{conn: *conn})
				case !s.tunnel && config.Accept != nil:
					config.Accept(conn)
				default:
					conn.Close(config.Self + " accepts no links")
				}
			})
		},
	}
	h.SetUplink(config.Uplink)
	if config.Transport != nil {
		config.Transport.HandleData(func(neighbour string, packet []byte) {
			h.step(func(now time.Time) { h.core.receive(now, neighbour, packet) })
		})
		config.Transport.HandleConnect(func(peer string) {
			h.step(func(now time.Time) { h.core.reconnected(now, peer) })
		})
	}
	return h
}

// step runs one event, unless the hub is closed, and then sends what it can.
func (h *Hub) step(event func(now time.Time)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	now := time.Now()
	event(now)
	h.advance(now)
}

// advance follows any event, which may have left something to tend.
func (h *Hub) advance(now time.Time) {
	if soon := now.Add(busyTick); h.tickAt.IsZero() || h.tickAt.After(soon) {
		h.tickAt = soon
	}
	h.pump(now)
}

func (h *Hub) pump(now time.Time) {
	next := h.tickAt
	if wait := h.core.pump(now); wait > 0 && (next.IsZero() || now.Add(wait).Before(next)) {
		next = now.Add(wait)
	}
	if next.IsZero() || !h.wakeAt.IsZero() && !next.Before(h.wakeAt) {
		return
	}
	if h.wakeAt = next; h.timer == nil {
		h.timer = time.AfterFunc(next.Sub(now), h.onTimer)
	} else {
		h.timer.Reset(next.Sub(now))
	}
}

func (h *Hub) onTimer() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	now := time.Now()
	if !h.wakeAt.IsZero() {
		h.core.wokeLate(now, now.Sub(h.wakeAt))
	}
	if h.wakeAt = (time.Time{}); !now.Before(h.tickAt) {
		if wait := h.core.tick(now); wait > 0 {
			h.tickAt = now.Add(wait)
		} else {
			h.tickAt = time.Time{}
		}
	}
	h.pump(now)
}

// SetUplink changes the budget for all neighbours together; 0 removes it.
func (h *Hub) SetUplink(bytesPerSecond float64) {
	h.step(func(now time.Time) { h.core.uplink.SetRate(now, max(bytesPerSecond, 0)*uplinkShare, uplinkBurst) })
}

// Dial returns a Conn at once, and keeps trying to reach the peer until it is closed. The peer may be this node.
func (h *Hub) Dial(peer string, o Options) *Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, key := time.Now(), streamKey{peer, rand.Uint64()}
	if peer != h.core.self && !h.closed {
		defer h.advance(now)
		return &Conn{h, h.core.dial(now, key, o)}
	}
	s := newStream(now, key, o)
	if h.closed {
		s.end(now, h.stopped())
		return &Conn{h, s}
	}
	s.twin = newStream(now, key, Options{})
	s.twin.twin, h.local[s] = s, struct{}{}
	h.core.accept(s.twin)
	return &Conn{h, s}
}

func (h *Hub) stopped() string { return h.core.self + " has stopped" }

// Close ends every Conn, tells the peers if it can, and waits for the Accept calls to return.
func (h *Hub) Close() {
	h.step(func(now time.Time) {
		for _, s := range h.core.streams {
			h.core.close(now, s, h.stopped())
		}
		for s := range h.local {
			h.core.close(now, s, h.stopped())
		}
		h.closed = true
	})
	h.mu.Lock()
	if h.timer != nil {
		h.timer.Stop()
	}
	h.mu.Unlock()
	h.handlers.Wait()
}
