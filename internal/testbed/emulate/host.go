package emulate

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"
)

const (
	firstFreePort = 32768
	acceptBacklog = 1024
	dialTimeout   = 2 * time.Minute // as Linux gives up on an unanswered SYN
)

// host is one node's side of the network.
type host struct {
	Node
	net       *Net
	ip        netip.Addr
	down      bool
	freeAt    time.Time // when the uplink has sent all that is queued
	lastPort  uint16
	listeners map[uint16]*listener
	ports     map[uint16]*packetConn
	conns     map[*conn]struct{}
}

func newHost(n *Net, node Node, ip netip.Addr) *host {
	return &host{
		Node: node, net: n, ip: ip,
		listeners: map[uint16]*listener{}, ports: map[uint16]*packetConn{}, conns: map[*conn]struct{}{},
	}
}

// lookup takes a node's name or address. With no host, or a local one, it means this node.
func (h *host) lookup(address string) (netip.AddrPort, error) {
	name, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("address %s has a bad port", address)
	}
	target := h.net.byName[name]
	if ip, err := netip.ParseAddr(name); err == nil {
		target = h.net.byIP[ip.Unmap()]
	}
	switch name {
	case "", "0.0.0.0", "::", "127.0.0.1", "localhost":
		target = h
	}
	if target == nil {
		return netip.AddrPort{}, fmt.Errorf("%s: %w", address, syscall.EHOSTUNREACH)
	}
	return netip.AddrPortFrom(target.ip, uint16(port)), nil
}

// Resolve returns a *net.UDPAddr.
func (h *host) Resolve(address string) (net.Addr, error) {
	found, err := h.lookup(address)
	if err != nil {
		return nil, err
	}
	return net.UDPAddrFromAddrPort(found), nil
}

func (h *host) freeAddress() netip.AddrPort {
	for {
		h.lastPort = max(h.lastPort+1, firstFreePort)
		if h.listeners[h.lastPort] == nil && h.ports[h.lastPort] == nil {
			return netip.AddrPortFrom(h.ip, h.lastPort)
		}
	}
}

func (h *host) bind(address string, taken func(port uint16) bool) (netip.AddrPort, error) {
	local, err := h.lookup(address)
	switch {
	case err != nil:
	case h.net.closed:
		err = net.ErrClosed
	case local.Addr() != h.ip:
		err = syscall.EADDRNOTAVAIL
	case local.Port() == 0:
		return h.freeAddress(), nil
	case taken(local.Port()):
		err = syscall.EADDRINUSE
	default:
		return local, nil
	}
	return local, fmt.Errorf("listen on %s: %w", address, err)
}

// Listen accepts connections.
func (h *host) Listen(address string) (net.Listener, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	local, err := h.bind(address, func(port uint16) bool { return h.listeners[port] != nil })
	if err != nil {
		return nil, err
	}
	l := &listener{host: h, address: local}
	h.listeners[local.Port()] = l
	return l, nil
}

// Dial takes one round trip. Across a cut it waits, as a real one does.
func (h *host) Dial(ctx context.Context, address string) (net.Conn, error) {
	remote, err := h.lookup(address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	target := h.net.byIP[remote.Addr()]
	err = h.shakeHands(ctx, target)
	if err == nil {
		if l := target.listeners[remote.Port()]; l != nil && len(l.waiting) < acceptBacklog {
			ours, theirs := connect(h, target, h.freeAddress(), remote)
			l.waiting = append(l.waiting, theirs)
			l.changed.fire()
			return ours, nil
		}
		err = syscall.ECONNREFUSED
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(remote), Err: err}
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
		n.wait(&n.changed, ctx.Done(), answered, time.Time{})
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
	for _, p := range h.ports {
		p.close()
	}
}

type listener struct {
	host    *host
	address netip.AddrPort
	waiting []*conn
	changed signal
	closed  bool
}

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed {
		if len(l.waiting) > 0 {
			c := l.waiting[0]
			l.waiting = l.waiting[1:]
			return c, nil
		}
		n.wait(&l.changed, nil, time.Time{}, time.Time{})
	}
	return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.closed {
		return
	}
	l.closed = true
	delete(l.host.listeners, l.address.Port())
	for _, c := range l.waiting {
		c.close()
	}
	l.waiting = nil
	l.changed.fire()
}
