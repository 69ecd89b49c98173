package membership

import (
	"net"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
)

// maxStrangers bounds the nodes remembered before the catalog lists them.
const maxStrangers = 1024

// peer is guarded by Membership.mu.
type peer struct {
	name   string
	member catalog.Member // zero until the catalog lists it
	labels map[string]string
	pair   *identity.Pair

	state      State
	aliveUntil instant
	vouchedFor bool // by hearsay, at any time
	contact    instant
	byeAt      instant
	byeBoot    uint64
	gossiping  bool             // memberlist counts it as alive
	joinAt     instant          // when memberlist may next be introduced to it
	vouches    map[string]vouch // by sponsor
	vouchedAt  instant
	view       view // from our sponsor

	report      report
	roundTrips  filter
	answered    instant // when the last answered ping was sent
	clockOffset time.Duration
	packetsTo   net.Addr
	packetsTill instant

	mismatch string // why its release and this one cannot talk
	watchers *watch

	sessions        []*session
	sealedFor       bool // data has gone to it through a relay, since it started
	direct, relayed attempt
	event           chan struct{} // see watch
	unsent          []notice
	received        []notice
	receivedBytes   int
	delivering      bool
}

func (p *peer) listed() bool    { return p.member.ID != "" }
func (p *peer) current() bool   { return p.listed() && !p.member.Revoked }
func (p *peer) outbound() bool  { return p.member.Site.OutboundOnly }
func (p *peer) reachable() bool { return p.current() && !p.outbound() }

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

func (m *Membership) peerNamed(name string) *peer {
	if m.peers[name] == nil {
		m.peers[name] = &peer{name: name}
	}
	return m.peers[name]
}

// rumoured is peerNamed for a name that only hearsay supports. It returns nil once there are too many.
func (m *Membership) rumoured(name string) *peer {
	if m.peers[name] == nil && len(m.peers) >= len(m.members)+maxStrangers {
		return nil
	}
	return m.peerNamed(name)
}

// other returns a current member that is not this node, or nil.
func (m *Membership) other(name string) *peer {
	if p := m.peers[name]; p != nil && p != m.self && p.current() {
		return p
	}
	return nil
}
