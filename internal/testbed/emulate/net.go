package emulate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/wake"
)

// overlayPort is the port in every node's Address.
const overlayPort = 7400

// Net is the network of one overlay. It is safe for concurrent use.
type Net struct {
	overlay *Overlay
	byName  map[string]*host
	byIP    map[netip.Addr]*host

	mu      sync.Mutex // guards the hosts, routes and sockets too
	routes  map[[2]*host]*route
	random  *rand.Rand
	changed wake.Event // a node or link went up or down
	closed  bool
}

// New builds an overlay's network. The seed decides losses and jitter.
func New(o *Overlay, seed uint64) *Net {
	n := &Net{
		overlay: o, byName: map[string]*host{}, byIP: map[netip.Addr]*host{}, routes: map[[2]*host]*route{},
		random: rand.New(rand.NewPCG(seed, 0)),
	}
	for i, node := range o.Nodes {
		// Loopback addresses, so that one handed to a real socket by mistake goes nowhere.
		ip := netip.AddrFrom4([4]byte{127, byte(1 + (i+1)>>16), byte((i + 1) >> 8), byte(i + 1)})
		h := &host{Node: node, net: n, ip: ip, listeners: ports[*conn]{}, udp: ports[*packet]{}, conns: map[*conn]struct{}{}}
		n.byName[node.Name], n.byIP[h.ip] = h, h
	}
	for _, link := range o.Links {
		n.Apply(link)
	}
	return n
}

// Node returns the network as one of the overlay's nodes sees it. It stays valid across that node's crashes.
func (n *Net) Node(name string) network.Network { return n.host(name) }

// Address is where a node should listen, and where the others find it.
func (n *Net) Address(name string) string {
	return netip.AddrPortFrom(n.host(name).ip, overlayPort).String()
}

func (n *Net) host(name string) *host {
	h, ok := n.byName[name]
	if !ok {
		panic(fmt.Sprintf("the overlay has no node %q", name))
	}
	return h
}

// Close closes every socket.
func (n *Net) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, h := range n.byName {
		h.dropSockets()
	}
	n.changed.Fire()
}

// Apply makes an event happen now. A node that goes down loses its sockets, and its peers are told nothing.
func (n *Net) Apply(e Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.changed.Fire()
	if e.Node == "" {
		a, b := n.host(e.Between[0]), n.host(e.Between[1])
		n.route(a, b).apply(e)
		if !e.OneWay {
			n.route(b, a).apply(e)
		}
		a.reviewConns()
		b.reviewConns()
		return
	}
	h := n.host(e.Node)
	if e.Uplink > 0 {
		h.Uplink = e.Uplink
	}
	if e.State != "" {
		h.down = e.State == Down
	}
	if e.State == Down {
		h.dropSockets()
	}
	for _, other := range n.byName {
		other.reviewConns()
	}
}

// Play applies the overlay's events, counted from now, and passes each event about a node to onNode once it applies.
// It returns after the last event, or when ctx ends.
func (n *Net) Play(ctx context.Context, onNode func(Event)) {
	start := time.Now()
	for _, e := range n.overlay.Events {
		if !wake.Wait(ctx, nil, time.Until(start.Add(e.At))) {
			return
		}
		n.Apply(e)
		if e.Node != "" && onNode != nil {
			onNode(e)
		}
	}
}

func (n *Net) route(from, to *host) *route {
	r := n.routes[[2]*host{from, to}]
	if r == nil {
		shape, measured := n.overlay.between(from.Node, to.Node)
		r = &route{from: from, to: to, Shape: shape, hole: !measured}
		n.routes[[2]*host{from, to}] = r
	}
	return r
}

// wait releases the lock until an event fires, ctx ends, or a time that is not zero.
func (n *Net) wait(ctx context.Context, event *wake.Event, until time.Time) {
	fired, limit := event.Next(), wake.Never
	if !until.IsZero() {
		limit = time.Until(until)
	}
	n.mu.Unlock()
	defer n.mu.Lock()
	wake.Wait(ctx, fired, limit)
}

func passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
