package emulate

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	maxPacket      = 65507
	maxPackets     = 1024            // in flight to one port or unread; more are dropped
	maxPacketQueue = 2 * time.Second // a packet that would queue for longer is dropped
	natTimeout     = 30 * time.Second
)

type packet struct {
	piece
	from netip.AddrPort
}

// packetConn is an emulated UDP port.
type packetConn struct {
	host     *host
	address  netip.AddrPort
	inbox    []packet                     // in order of arrival
	sentTo   map[netip.AddrPort]time.Time // on an outbound-only node, who may answer
	readBy   time.Time
	readable signal
	closed   bool
}

// ListenPacket opens a port for packets.
func (h *host) ListenPacket(address string) (net.PacketConn, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	local, err := h.bind(address, func(port uint16) bool { return h.ports[port] != nil })
	if err != nil {
		return nil, err
	}
	p := &packetConn{host: h, address: local, sentTo: map[netip.AddrPort]time.Time{}}
	h.ports[local.Port()] = p
	return p, nil
}

func (p *packetConn) fault(op string, err error) error {
	return &net.OpError{Op: op, Net: "udp", Source: p.LocalAddr(), Err: err}
}

func (p *packetConn) WriteTo(b []byte, to net.Addr) (int, error) {
	remote, err := p.host.lookup(to.String())
	if err != nil {
		return 0, p.fault("write", err)
	}
	if len(b) > maxPacket {
		return 0, p.fault("write", syscall.EMSGSIZE)
	}
	n := p.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.closed {
		return 0, p.fault("write", net.ErrClosed)
	}
	now, r := time.Now(), n.route(p.host, n.byIP[remote.Addr()])
	if p.host.OutboundOnly {
		p.sentTo[remote] = now
	}
	if r.open() && r.backlog(now) < maxPacketQueue && !r.loses() {
		arrives := r.carry(now, len(b))
		if port := r.to.ports[remote.Port()]; port != nil {
			port.deliver(now, packet{piece{bytes.Clone(b), arrives}, p.address})
		}
	}
	return len(b), nil
}

func (p *packetConn) deliver(now time.Time, in packet) {
	if len(p.inbox) >= maxPackets || p.host.OutboundOnly && now.Sub(p.sentTo[in.from]) > natTimeout {
		return
	}
	at := len(p.inbox)
	for at > 0 && p.inbox[at-1].arrives.After(in.arrives) {
		at--
	}
	p.inbox = slices.Insert(p.inbox, at, in)
	if at == 0 {
		p.readable.fire()
	}
}

func (p *packetConn) ReadFrom(b []byte) (int, net.Addr, error) {
	n := p.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		now := time.Now()
		var next time.Time
		switch {
		case p.closed:
			return 0, nil, p.fault("read", net.ErrClosed)
		case passed(p.readBy, now):
			return 0, nil, p.fault("read", os.ErrDeadlineExceeded)
		case len(p.inbox) > 0:
			head := p.inbox[0]
			if next = head.arrives; passed(next, now) {
				p.inbox[0], p.inbox = packet{}, p.inbox[1:]
				return copy(b, head.data), net.UDPAddrFromAddrPort(head.from), nil
			}
		}
		n.wait(&p.readable, nil, next, p.readBy)
	}
}

func (p *packetConn) Close() error {
	p.host.net.mu.Lock()
	defer p.host.net.mu.Unlock()
	p.close()
	return nil
}

func (p *packetConn) close() {
	if !p.closed {
		p.closed, p.inbox = true, nil
		delete(p.host.ports, p.address.Port())
		p.readable.fire()
	}
}

func (p *packetConn) LocalAddr() net.Addr { return net.UDPAddrFromAddrPort(p.address) }

func (p *packetConn) SetDeadline(t time.Time) error { return p.SetReadDeadline(t) }

func (p *packetConn) SetReadDeadline(t time.Time) error {
	p.host.net.setDeadline(&p.readBy, t, &p.readable)
	return nil
}

// SetWriteDeadline has nothing to do, since writes never block.
func (p *packetConn) SetWriteDeadline(time.Time) error { return nil }
