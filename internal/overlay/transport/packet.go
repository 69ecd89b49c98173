package transport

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

// Post sends a small message to a listening member's observer, and may lose it. It opens no session, but prefers one,
// which also works through a relay and where UDP is blocked. It keeps the bytes.
func (t *Transport) Post(name string, message []byte) {
	t.mu.Lock()
	p := t.find(name)
	s, ok := t.best(p), p != t.self && !p.Outbound() && !t.closed && !t.self.Revoked
	t.mu.Unlock()
	if f := (frame{kind: framePost, body: message}); ok && s != nil {
		s.send(f)
	} else if ok {
		t.sendPacket(p, f)
	}
}

// sendPacket sends a frame by UDP: the version, the sender's name, then kind and body sealed for the receiver.
func (t *Transport) sendPacket(p *peer, f frame) {
	pair, err := t.pairWith(p.name)
	t.mu.Lock()
	doubted := t.restarted && t.welcomedAt == 0 // a packet is not vetted, and a clone's would pass for the first copy's
	t.mu.Unlock()
	if err != nil || t.packets == nil || doubted {
		return
	}
	to := t.packetAddress(p)
	if to == nil {
		return
	}
	w := wire.Writer{Data: []byte{packetVersion}}
	w.Text(t.id.Name())
	n, _ := t.packets.WriteTo(pair.Seal(w.Data, sealedPacket, append([]byte{byte(f.kind)}, f.body...)), to) // packets may be lost
	t.traffic.sent.Add(int64(n))
}

func (t *Transport) packetAddress(p *peer) net.Addr {
	t.mu.Lock()
	to, fresh, address := p.packetsTo, t.Now() < p.packetsTill, p.Site.Address
	t.mu.Unlock()
	if to != nil && fresh {
		return to
	}
	to, err := t.network.Resolve(address)
	if err != nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p.packetsTo, p.packetsTill = to, t.Now()+resolvedFor
	return to
}

func (t *Transport) packetLoop() {
	buffer := make([]byte, maxPacket)
	for {
		n, from, err := t.packets.ReadFrom(buffer)
		if err == nil {
			t.traffic.received.Add(int64(n))
			t.receivePacket(buffer[:n], from)
		} else if errors.Is(err, net.ErrClosed) || !t.sleep(10*time.Millisecond) {
			return
		}
	}
}

func (t *Transport) receivePacket(packet []byte, from net.Addr) {
	sealed, ok := bytes.CutPrefix(packet, []byte{packetVersion})
	r := &wire.Reader{Data: sealed}
	name := r.Text()
	pair, err := t.pairWith(name)
	if !ok || err != nil || name == t.id.Name() {
		return
	}
	plain, err := pair.Open(sealedPacket, r.Data)
	if err != nil || len(plain) == 0 {
		return
	}
	t.mu.Lock()
	p := t.peers[name]
	p.packetsTo, p.packetsTill = from, t.Now()+returnFor
	t.mu.Unlock()
	switch body := (&wire.Reader{Data: plain[1:]}); frameKind(plain[0]) {
	case framePing:
		t.sendPacket(p, t.answer(p, body))
	case framePong:
		t.receivePong(p, body, direct)
	case framePost:
		t.observer.Posted(body.Data, true)
	}
}
