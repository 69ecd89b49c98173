package membership

import (
	"bytes"
	"errors"
	"net"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	maxPacket = 2048
	// How long packets go to a resolved address, and to the address that one came from.
	resolvedFor = time.Minute
	returnFor   = 5 * time.Second
)

// sendPacket sends a frame by UDP: the version, the sender's name, then kind and body sealed for the receiver.
func (m *Membership) sendPacket(p *peer, f frame) {
	pair, err := m.pairWith(p.name)
	if err != nil || m.packets == nil {
		return
	}
	to := m.packetAddress(p)
	if to == nil {
		return
	}
	w := wire.Writer{Data: []byte{packetVersion}}
	w.Text(m.id.Name())
	n, _ := m.packets.WriteTo(pair.Seal(w.Data, sealedPacket, append([]byte{byte(f.kind)}, f.body...)), to) // packets may be lost
	m.traffic.sent.Add(int64(n))
}

func (m *Membership) packetAddress(p *peer) net.Addr {
	m.mu.Lock()
	to, fresh, address := p.packetsTo, m.now() < p.packetsTill, p.member.Site.Address
	m.mu.Unlock()
	if to != nil && fresh {
		return to
	}
	to, err := m.network.Resolve(address)
	if err != nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p.packetsTo, p.packetsTill = to, m.now()+resolvedFor
	return to
}

func (m *Membership) packetLoop() {
	buffer := make([]byte, maxPacket)
	for {
		n, from, err := m.packets.ReadFrom(buffer)
		if err == nil {
			m.traffic.received.Add(int64(n))
			m.receivePacket(buffer[:n], from)
		} else if errors.Is(err, net.ErrClosed) || !m.sleep(10*time.Millisecond) {
			return
		}
	}
}

func (m *Membership) receivePacket(packet []byte, from net.Addr) {
	sealed, ok := bytes.CutPrefix(packet, []byte{packetVersion})
	r := &wire.Reader{Data: sealed}
	name := r.Text()
	pair, err := m.pairWith(name)
	if !ok || err != nil || name == m.id.Name() {
		return
	}
	plain, err := pair.Open(sealedPacket, r.Data)
	if err != nil || len(plain) == 0 {
		return
	}
	var response frame
	kind, body := frameKind(plain[0]), &wire.Reader{Data: plain[1:]}
	m.mu.Lock()
	p := m.peers[name]
	p.packetsTo, p.packetsTill, m.packetAt = from, m.now()+returnFor, m.now()
	switch kind {
	case framePing:
		response = m.answer(p, body)
	case framePong:
		m.receivePong(p, body, true)
	case frameGossip:
		m.gossip.receive(body.Data)
	}
	m.mu.Unlock()
	if response.kind != 0 {
		m.sendPacket(p, response)
	}
}
