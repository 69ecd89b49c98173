package emulate

import (
	"bytes"
	"net"
	"net/netip"
	"time"

	"github.com/weirstream/weir/internal/overlay/network"
)

const (
	maxPacketQueue = 2 * time.Second // a packet that would queue for longer is dropped
	natTimeout     = 30 * time.Second
)

type packet struct {
	data []byte
	from netip.AddrPort
}

// packetConn is an emulated UDP port.
type packetConn struct {
	network.NoDeadlines
	*port[*packet]
}

// ListenPacket opens a port for packets.
func (h *host) ListenPacket(address string) (net.PacketConn, error) {
	p, err := h.udp.bind(h, address)
	return packetConn{port: p}, err
}

func (p packetConn) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(p.address) }

func (p packetConn) WriteTo(b []byte, to net.Addr) (int, error) {
	remote, err := p.host.lookup(to.String())
	if err != nil {
		return 0, err
	}
	n := p.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if !p.isOpen() {
		return 0, net.ErrClosed
	}
	now, r := time.Now(), n.route(p.host, n.byIP[remote.Addr()])
	if p.host.OutboundOnly {
		p.sentTo[remote] = now
	}
	if r.open() && r.backlog(now) < maxPacketQueue && !r.loses() {
		sent := &packet{bytes.Clone(b), p.address}
		time.AfterFunc(r.carry(now, len(b)).Sub(now), func() { r.to.deliver(sent, remote.Port()) })
	}
	return len(b), nil
}

func (h *host) deliver(in *packet, number uint16) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	if p := h.udp[number]; p != nil && p.hasRoom() && (!h.OutboundOnly || time.Since(p.sentTo[in.from]) <= natTimeout) {
		p.arrivals <- in
	}
}

func (p packetConn) ReadFrom(b []byte) (int, net.Addr, error) {
	if in, open := <-p.arrivals; open {
		return copy(b, in.data), net.UDPAddrFromAddrPort(in.from), nil
	}
	return 0, nil, net.ErrClosed
}
