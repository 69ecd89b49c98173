package emulate

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"
)

// dialTimeout is when Linux gives up on an unanswered SYN.
const dialTimeout = 2 * time.Minute

// host is one node's side of the network.
type host struct {
	Node
	net       *Net
	ip        netip.Addr
	down      bool
	freeAt    time.Time // when the uplink has sent all that is queued
	listeners ports[*conn]
	udp       ports[*packet]
	conns     map[*conn]struct{}
}

// lookup takes a node's address. With no host it means this node.
func (h *host) lookup(address string) (netip.AddrPort, error) {
	if strings.HasPrefix(address, ":") {
		address = h.ip.String() + address
	}
	found, err := netip.ParseAddrPort(address)
	if err != nil || h.net.byIP[found.Addr()] == nil {
		return found, fmt.Errorf("%s: %w", address, syscall.EHOSTUNREACH)
	}
	return found, nil
}

// Resolve returns a *net.UDPAddr.
func (h *host) Resolve(address string) (net.Addr, error) {
	found, err := h.lookup(address)
	return net.UDPAddrFromAddrPort(found), err
}

// Listen accepts connections.
func (h *host) Listen(address string) (net.Listener, error) {
	p, err := h.listeners.bind(h, address)
	return listener{p}, err
}

// Dial takes one round trip. Across a cut it waits, as a real one does.
func (h *host) Dial(ctx context.Context, address string) (net.Conn, error) {
	remote, err := h.lookup(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	target := h.net.byIP[remote.Addr()]
	if err := h.shakeHands(ctx, target); err != nil {
		return nil, err
	}
	l := target.listeners[remote.Port()]
	if l == nil || !l.hasRoom() {
		return nil, syscall.ECONNREFUSED
	}
	ours, theirs := connect(h, target)
	l.arrivals <- theirs
	return ours, nil
}

func (h *host) shakeHands(ctx context.Context, target *host) error {
	const synBytes = 60
	n := h.net
	there, back := n.route(h, target), n.route(target, h)
	var answered time.Time
	for {
		now := time.Now()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case n.closed:
			return net.ErrClosed
		case !there.open() || !back.open() || target.OutboundOnly && target != h:
			answered = time.Time{}
		case answered.IsZero():
			answered = there.carry(now, synBytes).Add(back.backlog(now) + back.RTT/2)
			continue
		case passed(answered, now):
			return nil
		}
		n.wait(ctx, &n.changed, answered)
	}
}

// reviewConns holds or releases what is in flight, after a node or link went up or down.
func (h *host) reviewConns() {
	now := time.Now()
	for c := range h.conns {
		c.in.review(now)
		c.out.review(now)
	}
}

// dropSockets is a loss of power: nothing more is sent, not even a FIN.
func (h *host) dropSockets() {
	for c := range h.conns {
		c.out.hold(time.Now())
		c.out.dropHeld()
		c.release()
	}
	for _, l := range h.listeners {
		l.close()
	}
	for _, p := range h.udp {
		p.close()
	}
}

type listener struct{ *port[*conn] }

func (l listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l listener) Accept() (net.Conn, error) {
	if c, open := <-l.arrivals; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l listener) Close() error {
	err := l.port.Close()
	for c := range l.arrivals {
		c.Close()
	}
	return err
}
