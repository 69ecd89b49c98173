package transport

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

// Hold is link.Transport's.
func (t *Transport) Hold(name string, hold bool) { t.change(name, func(p *peer) { p.held = hold }) }

// SendData is link.Transport's. It uses only a direct session.
func (t *Transport) SendData(neighbour string, packet []byte, wait time.Duration, answered bool) bool {
	s := t.neighbour(neighbour)
	return s != nil && s.sendWithin(frame{kind: frameData, body: packet, quiet: !answered}, wait)
}

// Relays lists the members through which to try a peer, best first.
func (t *Transport) Relays(name string) []string {
	t.mu.Lock()
	a := t.find(name).direct
	// Guessing makes other nodes dial, which cannot help if the first dial is slow because this node is.
	slow := a.since != 0 && a.tries == 0 && t.lag.at(t.Now()) > OverloadLag
	t.mu.Unlock()
	return t.observer.Relays(name, !slow)
}

// Connected reports whether a direct connection is up and answering, and starts one if not.
func (t *Transport) Connected(peer string) bool { return t.neighbour(peer) != nil }

func (t *Transport) neighbour(name string) *Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[name]
	if p == nil || p == t.self {
		return nil
	}
	if t.mustBeAsked(p) {
		t.want(p)
	} else {
		t.wantDirect(p)
	}
	return t.directTo(p)
}

// Seal encrypts a message that only one node can read, so that a relay may carry it.
func (t *Transport) Seal(to string, plain []byte) ([]byte, error) {
	pair, err := t.pairWith(to)
	if err != nil {
		return nil, err
	}
	return pair.Seal(make([]byte, 0, len(plain)+identity.SealOverhead), sealedData, plain), nil
}

// Unseal opens what a node sealed for this one. It does not notice a message that comes twice.
func (t *Transport) Unseal(from string, sealed []byte) ([]byte, error) {
	pair, err := t.pairWith(from)
	if err != nil {
		return nil, err
	}
	return pair.Open(sealedData, sealed)
}

func (t *Transport) pairWith(name string) (*identity.Pair, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.find(name)
	if err := p.Check(); err != nil {
		return nil, err
	}
	if p.pair == nil {
		pair, err := t.id.Pair(p.Keys)
		if err != nil {
			return nil, fmt.Errorf("agree a key with node %s: %w", name, err)
		}
		p.pair = pair
	}
	return p.pair, nil
}
