package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/catalog"
	"github.com/weirstream/weir/internal/costspace"
	"github.com/weirstream/weir/internal/identity"
	"github.com/weirstream/weir/internal/wire"
)

// How long each kind of evidence keeps a member alive.
const (
	// A member that was never heard gets the benefit of the doubt, so that a restart does not look like an outage.
	aliveWhenNew     = 10 * time.Second
	aliveFromContact = 6 * time.Second
	// Hearsay is renewed at every tick. This outlasts a change of sponsor.
	aliveFromHearsay = 3 * time.Second

	// maxStrangers bounds the nodes remembered before the catalog lists them.
	maxStrangers = 1024
)

// State says whether a member can be reached, directly or through another.
type State string

// The states of a member.
const (
	Alive       State = "alive"
	Unreachable State = "unreachable"
	Left        State = "left" // revoked
)

// Member is what this node knows of one node. Labels is shared, and must not be changed.
type Member struct {
	Name, ID            string
	Labels              map[string]string
	Admin, OutboundOnly bool
	State               State
	Coordinate          costspace.Coordinate
	Samples             int           // round trips behind the coordinate
	LastContact         time.Time     // zero if this node has not heard from it directly
	ClockOffset         time.Duration // its clock less ours
}

// report is what a node says of itself.
type report struct {
	boot       uint64
	samples    int
	coordinate costspace.Coordinate
}

func (r report) write(w *wire.Writer) {
	w.Uint(r.boot)
	w.Count(r.samples)
	w.Data, _ = r.coordinate.AppendBinary(w.Data) // it never fails
}

// readReport leaves the coordinate blank if it is not valid.
func readReport(r *wire.Reader) report {
	read := report{boot: r.Uint(), samples: int(min(r.Uint(), 1<<30))}
	if read.coordinate.UnmarshalBinary(r.Raw(costspace.EncodedSize)) != nil {
		read.samples = 0
	}
	return read
}

// differs reports whether the change is worth telling everyone.
func (r report) differs(old report) bool {
	a, b := r.coordinate, old.coordinate
	return a.Settled() != b.Settled() || r.samples > 2*old.samples || max(a.Load-b.Load, b.Load-a.Load) > 0.1 ||
		a.Point.Distance(&b.Point)+max(a.Height-b.Height, b.Height-a.Height) > 5
}

// peer is guarded by Mesh.mu.
type peer struct {
	name   string
	member catalog.Member // zero until the catalog lists it
	labels map[string]string
	pair   *identity.Pair

	state      State
	aliveUntil instant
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

	sessions        []*session
	generation      uint64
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

func (m *Mesh) peerNamed(name string) *peer {
	if m.peers[name] == nil {
		m.peers[name] = &peer{name: name}
	}
	return m.peers[name]
}

// rumoured is peerNamed for a name that only hearsay supports. It returns nil once there are too many.
func (m *Mesh) rumoured(name string) *peer {
	if m.peers[name] == nil && len(m.peers) >= len(m.members)+maxStrangers {
		return nil
	}
	return m.peerNamed(name)
}

// other returns a current member that is not this node, or nil.
func (m *Mesh) other(name string) *peer {
	if p := m.peers[name]; p != nil && p != m.self && p.current() {
		return p
	}
	return nil
}

func (m *Mesh) small() bool { return m.active <= smallOverlay }

// Members returns every member, this node included, by name.
func (m *Mesh) Members() []Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	members := make([]Member, len(m.members))
	for i, p := range m.members {
		members[i] = m.describe(p)
	}
	return members
}

// Member returns one member.
func (m *Mesh) Member(name string) (Member, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[name]; p != nil && p.listed() {
		return m.describe(p), true
	}
	return Member{}, false
}

// Changed returns a channel that is closed when a node joins, or changes its labels or state.
func (m *Mesh) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed
}

// SetLoad tells other nodes how busy this one is, from 0 to 1.
func (m *Mesh) SetLoad(load float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.load = load
}

// Verify checks that a current member made a signature with its identity's Sign.
func (m *Mesh) Verify(name string, data, signature []byte) error {
	member, ok := m.catalog.Member(name)
	switch {
	case !ok:
		return unknownNode(name)
	case member.Revoked:
		return revokedNode(name)
	case !identity.Verify(member.Keys.Signing, identity.ForData, data, signature):
		return fmt.Errorf("the signature is not that of node %s", name)
	}
	return nil
}

func unknownNode(name string) error {
	return fmt.Errorf("there is no node %q: `weir status` lists them", name)
}

func revokedNode(name string) error { return fmt.Errorf("node %s was revoked", name) }

func (m *Mesh) describe(p *peer) Member {
	r, contact := p.report, p.contact
	if p == m.self {
		r, contact = m.ownReport(), m.now()
	}
	member := Member{
		Name: p.name, ID: p.member.ID, Labels: p.labels, Admin: p.member.Admin, OutboundOnly: p.outbound(),
		State: p.state, Coordinate: r.coordinate, Samples: r.samples, ClockOffset: p.clockOffset,
	}
	if contact != 0 {
		member.LastContact = time.Now().Add(contact - m.now())
	}
	return member
}

func (m *Mesh) ownReport() report {
	return report{m.boot, m.samples, m.tracker.Coordinate().WithLoad(m.load)}
}

// refresh takes in the catalog's changes to the members.
func (m *Mesh) refresh() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, mark := m.catalog.State(); mark == m.mark {
		return
	}
	var members []catalog.Member
	members, m.mark = m.catalog.MembersSince(m.mark)
	for _, member := range members {
		m.update(m.peerNamed(member.Name), member)
	}
	slices.SortFunc(m.members, func(a, b *peer) int { return cmp.Compare(a.name, b.name) })
	m.gossip.size.Store(int64(m.active))
	m.gossip.due.fire()
}

func (m *Mesh) update(p *peer, member catalog.Member) {
	old, labels := p.member, member.Labels()
	if !p.listed() {
		m.members = append(m.members, p)
	}
	if p.current() {
		m.active--
	}
	if p.member = member; p.current() {
		m.active++
	}
	if old.ID != member.ID {
		p.pair, p.roundTrips, p.aliveUntil = nil, filter{}, m.now()+aliveWhenNew
	}
	if old.ID != member.ID || old.Site.Address != member.Site.Address {
		p.packetsTo = nil
		p.direct.reset()
	}
	if old.ID != member.ID || old.Site.OutboundOnly != member.Site.OutboundOnly || !maps.Equal(p.labels, labels) {
		p.labels = labels
		m.announce()
	}
	if member.Revoked || old.ID != member.ID {
		m.tracker.Forget(p.name)
	}
	for _, s := range p.sessions {
		if member.Revoked || s.peerID != member.ID {
			s.close(errors.New("it is no longer a member"))
		}
	}
	p.wake()
	m.judge(p, m.now())
}

func (m *Mesh) announce() {
	m.revision++
	close(m.changed)
	m.changed = make(chan struct{})
}

// judge sets a member's state from all the evidence. Any one sign of life is enough, so a node that only some can
// reach stays alive for all.
func (m *Mesh) judge(p *peer, now instant) {
	if m.saidToBeAlive(p) {
		p.aliveUntil = max(p.aliveUntil, now+aliveFromHearsay)
	}
	stopped := p.byeAt != 0 && p.byeBoot == p.report.boot && p.contact < p.byeAt+time.Second
	state := Unreachable
	switch {
	case p.member.Revoked:
		state = Left
	case p == m.self, !stopped && now < p.aliveUntil:
		state = Alive
	}
	if state == p.state || !p.listed() {
		return
	}
	if p == m.self && state == Left {
		m.log.Error("this node was revoked: to come back, join again with an empty data folder")
	} else if p.state != "" && !m.closed {
		m.log.Info("a node's state changed", "peer", p.name, "state", state)
	}
	p.state = state
	m.announce()
}

func (m *Mesh) saidToBeAlive(p *peer) bool {
	switch {
	case m.site.OutboundOnly:
		return m.sponsor != nil && !m.sponsor.stalled && (p == m.sponsor.peer || p.view.alive)
	case p.outbound():
		return m.sponsorOf(p) != ""
	}
	return p.gossiping
}

func (p *peer) heardAt(at instant) {
	p.contact = max(p.contact, at)
	p.aliveUntil = max(p.aliveUntil, at+aliveFromContact)
}

// learn takes in a peer's report, unless a later one is known.
func (m *Mesh) learn(p *peer, r report) {
	restarted := r.boot != p.report.boot
	if p == m.self || r.boot == 0 || !restarted && r.samples < p.report.samples {
		return
	}
	p.report = r
	if !restarted {
		return
	}
	p.generation++
	m.revision++
	p.direct.reset()
	p.relayed.reset()
	for _, s := range p.sessions {
		if s.boot != 0 && s.boot != r.boot {
			m.ping(s) // a socket that outlived the peer is reset only when it is written to
		}
	}
}
