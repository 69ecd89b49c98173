package transport

import (
	"errors"
	"net"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/wake"
)

// peer is guarded by Transport.mu.
type peer struct {
	name   string
	member catalog.Member // zero until the catalog lists it
	pair   *identity.Pair
	alarm  *wake.Alarm   // runs review
	event  chan struct{} // see watch

	sessions        []*Session
	direct, relayed attempt
	kept, held      bool // by the observer, and by links
	lost            bool // the observer takes it for unreachable
	sealedFor       bool // data has gone to it through a relay, since it started
	stopped         uint64
	mismatch        string

	heard       Instant // apart from the open sessions
	roundTrips  filter
	answered    Instant // when the last answered ping was sent
	clockOffset time.Duration
	packetsTo   net.Addr
	packetsTill Instant

	notices noticeQueues
}

func (p *peer) listed() bool   { return p.member.ID != "" }
func (p *peer) current() bool  { return p.listed() && !p.member.Revoked }
func (p *peer) outbound() bool { return p.member.Site.OutboundOnly }

// watch returns a channel that is closed when the peer's sessions change, or it answers a ping.
func (p *peer) watch() <-chan struct{} {
	if p.event == nil {
		p.event = make(chan struct{})
	}
	return p.event
}

func (p *peer) wake() {
	if p.event != nil {
		close(p.event)
		p.event = nil
	}
}

func (t *Transport) peerNamed(name string) *peer {
	p := t.peers[name]
	if p != nil {
		return p
	}
	p = &peer{name: name}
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
		p.wake()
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
	p := t.peers[name]
	if p == nil {
		return PeerState{}
	}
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
	if p.member.ID != member.ID {
		p.pair, p.roundTrips = nil, filter{}
	}
	if p.member.ID != member.ID || p.member.Site.Address != member.Site.Address {
		p.packetsTo = nil
		p.direct.reset()
	}
	p.member = member
	for _, s := range p.sessions {
		if member.Revoked || s.peerID != member.ID {
			s.close(errors.New("it is no longer a member"))
		}
	}
	p.wake()
	t.review(p)
}

// SetLost says whether a member is taken for unreachable, so that calls to it give up sooner.
func (t *Transport) SetLost(name string, lost bool) { t.change(name, func(p *peer) { p.lost = lost }) }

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
		if restarted && p.direct.abandon != nil {
			p.direct.abandon() // its next SYN may be seconds away
		}
		if restarted && p.sealedFor && !t.closed { // relayed links have no session whose end would tell them
			p.sealedFor = false
			t.workers.Go(func() { t.handlers.connect(name) })
		}
	})
}
