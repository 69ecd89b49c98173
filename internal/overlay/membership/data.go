package membership

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
)

// What a sealed message is for.
const (
	sealedData   = 1
	sealedPacket = 2
)

// SendData queues a packet of up to 1 MB for a direct neighbour, and never blocks. The caller must not change it
// afterwards. The result is false if the queue is full or there is no connection, which it then starts.
// The packet may wait to share a write with others. After one that is answered, silence means that the connection is broken.
func (m *Membership) SendData(neighbour string, packet []byte, wait time.Duration, answered bool) bool {
	s, kind := m.neighbour(neighbour), frameQuietData
	if answered {
		kind = frameData
	}
	return s != nil && s.sendWithin(frame{kind, packet}, wait)
}

// Connected reports whether a direct connection is up and answering, and starts one if not.
func (m *Membership) Connected(peer string) bool { return m.neighbour(peer) != nil }

func (m *Membership) neighbour(name string) *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[name]
	if p == nil || p == m.self {
		return nil
	}
	if p.outbound() && !m.site.OutboundOnly {
		m.want(p) // it must be asked to dial
	} else {
		m.wantDirect(p)
	}
	return m.directTo(p)
}

// Seal encrypts a message that only one node can read, so that a relay may carry it.
func (m *Membership) Seal(to string, plain []byte) ([]byte, error) {
	pair, err := m.pairWith(to)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.peers[to].sealedFor = true
	m.mu.Unlock()
	return pair.Seal(make([]byte, 0, len(plain)+identity.SealOverhead), sealedData, plain), nil
}

// Unseal opens what a node sealed for this one. It does not notice a message that comes twice.
func (m *Membership) Unseal(from string, sealed []byte) ([]byte, error) {
	pair, err := m.pairWith(from)
	if err != nil {
		return nil, err
	}
	return pair.Open(sealedData, sealed)
}

func (m *Membership) pairWith(name string) (*identity.Pair, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[name]
	switch {
	case p == nil || !p.listed():
		return nil, unknownNode(name)
	case p.member.Revoked:
		return nil, revokedNode(name)
	case p.pair == nil:
		pair, err := m.id.Pair(p.member.Keys)
		if err != nil {
			return nil, fmt.Errorf("agree a key with node %s: %w", name, err)
		}
		p.pair = pair
	}
	return p.pair, nil
}
