package transport

import (
	"bytes"
	"errors"
	"net"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wake"
)

// peer is guarded by Transport.mu.
type peer struct {
	catalog.Member
	name    string // never changes, so it needs no lock
	pair    *identity.Pair
	alarm   *wake.Alarm // runs review
	changed wake.Event  // its sessions have, or it has answered a ping

	sessions        []*Session
	direct, relayed attempt
	kept, held      bool // by the observer, and by links
	lost            bool // the observer takes it for unreachable
	stopped         uint64
	mismatch        string

	heard       Instant // apart from the open sessions
	roundTrips  filter
	answered    Instant // when the last answered ping was sent
	clockOffset time.Duration
	packetsTo   net.Addr
	packetsTill Instant

	unsent []notice
}

// find returns a peer, or a blank one that is not kept.
func (t *Transport) find(name string) *peer {
	if p := t.peers[name]; p != nil {
		return p
	}
	return &peer{Member: catalog.Member{Name: name}, name: name}
}

func (t *Transport) peerNamed(name string) *peer {
	p := t.find(name)
	if p.alarm != nil {
		return p
	}
	p.alarm = wake.NewAlarm(t.Now, func(late time.Duration) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.lag.note(t.Now(), late)
		t.review(p)
	})
	t.peers[name] = p
	return p
}

// review compares how things are with a peer with how they should be, and takes the next step for each difference.
func (t *Transport) review(p *peer) {
	if t.closed {
		return
	}
	d := wake.From(t.Now())
	for _, s := range p.sessions {
		t.tend(s, d)
	}
	t.connect(p, d)
	t.sendUnsent(p)
	p.alarm.Set(d.Next)
}

// change makes a change to a peer, if there is one of that name, and acts on it.
func (t *Transport) change(name string, apply func(p *peer)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.peers[name]; p != nil {
		apply(p)
		p.changed.Fire()
		t.review(p)
	}
}

// PeerState is what the transport knows of a peer.
type PeerState struct {
	Session     *Session      // the one to send on, or nil
	Heard       Instant       // zero for never
	RTT         time.Duration // of the direct path, filtered; zero until it was measured
	ClockOffset time.Duration // its clock less ours
	Answering   bool          // there is a session, if only a stalled one, or its port has answered a dial
	Failing     bool          // the direct way looks closed
	Stopped     uint64        // the boot that said goodbye, if none has said hello since
	Mismatch    string        // why its release and this one cannot talk
}

// Peer describes a peer now.
func (t *Transport) Peer(name string) PeerState {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.find(name)
	state := PeerState{
		Session: t.best(p), Heard: p.heard, RTT: p.roundTrips.median(), ClockOffset: p.clockOffset, Stopped: p.stopped, Mismatch: p.mismatch,
		Answering: len(p.sessions) > 0 || p.direct.answered, Failing: t.failing(p, wake.From(t.Now())),
	}
	for _, s := range p.sessions {
		state.Heard = max(state.Heard, s.heard())
	}
	return state
}

// SetMember takes what the catalog now says of a node.
func (t *Transport) SetMember(member catalog.Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peerNamed(member.Name)
	if p.ID != member.ID || !bytes.Equal(p.Keys.Exchange, member.Keys.Exchange) {
		p.pair, p.roundTrips = nil, filter{}
	}
	if p.ID != member.ID || p.Site.Address != member.Site.Address {
		p.packetsTo = nil
		p.direct.reset()
	}
	p.Member = member
	for _, s := range p.sessions {
		if member.Revoked || s.who.ID != member.ID || !s.who.Key.Equal(member.Keys.Signing) {
			s.close(errors.New("it is no longer a member"))
		}
	}
	p.changed.Fire()
	t.review(p)
}

// DropUnlisted hangs up on the nodes that are known only by their certificates, which must then be shown again.
func (t *Transport) DropUnlisted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		for _, s := range p.sessions {
			if !p.Listed() {
				s.close(errors.New("the authority was replaced"))
			}
		}
	}
}

// SetLost says whether a member is taken for unreachable, so that calls to it give up sooner.
func (t *Transport) SetLost(name string, lost bool) {
	t.change(name, func(p *peer) {
		p.lost = lost
		p.relayed.reset() // whoever has heard from it can relay
	})
}

// Keep says whether to stay connected to a member when there is nothing to send.
func (t *Transport) Keep(name string, keep bool) {
	t.change(name, func(p *peer) {
		p.kept = keep
		if keep {
			p.direct.next = min(p.direct.next, t.Now()+maxBackoff)
		}
	})
}

// Booted takes the news that a member runs under a new boot: its first known one, or after a restart.
func (t *Transport) Booted(name string, boot uint64, restarted bool) {
	t.change(name, func(p *peer) {
		p.mismatch = ""
		p.direct.reset()
		p.relayed.reset()
		for _, s := range p.sessions {
			if s.Confirmed() && s.boot.Load() != boot {
				t.ping(s, false) // a socket that outlived the peer is reset only when it is written to
			}
		}
		if restarted && !t.closed {
			p.direct.abandonUnanswered() // its next SYN may be seconds away
			// Relayed links have no session whose end would tell them.
			t.workers.Go(func() { t.links.Reconnected(name) })
		}
	})
}
