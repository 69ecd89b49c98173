package emulate

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"
)

const (
	firstFreePort = 32768
	maxArrivals   = 1024 // connections or packets that wait at a port
)

// ports are a host's open ports of one protocol.
type ports[T any] map[uint16]*port[T]

// port queues the connections or packets that arrive at an address.
type port[T any] struct {
	host     *host
	among    ports[T]
	address  netip.AddrPort
	arrivals chan T                       // filled under Net.mu, and closed with the port
	sentTo   map[netip.AddrPort]time.Time // for UDP on an outbound-only node, who may answer
}

func (open ports[T]) bind(h *host, address string) (*port[T], error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	local, err := h.lookup(address)
	for number := uint16(firstFreePort); local.Port() == 0; number++ {
		if open[number] == nil {
			local = netip.AddrPortFrom(local.Addr(), number)
		}
	}
	switch {
	case err != nil:
	case h.net.closed:
		err = net.ErrClosed
	case local.Addr() != h.ip:
		err = syscall.EADDRNOTAVAIL
	case open[local.Port()] != nil:
		err = syscall.EADDRINUSE
	default:
		open[local.Port()] = &port[T]{h, open, local, make(chan T, maxArrivals), map[netip.AddrPort]time.Time{}}
		return open[local.Port()], nil
	}
	return nil, fmt.Errorf("listen on %s: %w", address, err)
}

func (p *port[T]) isOpen() bool  { return p.among[p.address.Port()] == p }
func (p *port[T]) hasRoom() bool { return len(p.arrivals) < maxArrivals }

func (p *port[T]) Close() error {
	p.host.net.mu.Lock()
	defer p.host.net.mu.Unlock()
	p.close()
	return nil
}

func (p *port[T]) close() {
	if p.isOpen() {
		delete(p.among, p.address.Port())
		close(p.arrivals)
	}
}
