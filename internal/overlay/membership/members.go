package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
)

// State says whether a member can be reached, directly or through another.
type State string

// The states of a member.
const (
	Alive       State = "alive"
	Unreachable State = "unreachable"
	Left        State = "left" // revoked
)

// Member is what this node knows of one node. Its maps are shared, and must not be changed.
type Member struct {
	Name, ID            string
	Labels, Offers      map[string]string
	Admin, OutboundOnly bool
	State               State
	Coordinate          costspace.Coordinate
	Samples             int           // round trips behind the coordinate
	Cores               float64       // for queries; zero until it has said
	LastContact         time.Time     // zero if this node has not heard from it directly
	ClockOffset         time.Duration // its clock less ours
	// Presumed is set while it is alive only by the benefit of the doubt.
	Presumed bool
	// Silence is about how long there has been no sign of life, if it is unreachable or presumed.
	Silence time.Duration
	// Mismatch says which node to upgrade, if its release and this node's cannot talk. In this node's own entry,
	// it is about the last node that could not join for that reason.
	Mismatch string
}

func (m *Membership) small() bool { return m.active <= smallOverlay }

// Members returns every member, this node included, by name.
func (m *Membership) Members() []Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	members := make([]Member, len(m.members))
	for i, p := range m.members {
		members[i] = m.describe(p)
	}
	return members
}

// Member returns one member.
func (m *Membership) Member(name string) (Member, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[name]; p != nil && p.listed() {
		return m.describe(p), true
	}
	return Member{}, false
}

// Changed returns a channel that is closed when a node joins, or changes its labels or state.
func (m *Membership) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed
}

// SetLoad tells other nodes how busy this one is, from 0 to 1, and how many cores that is a part of.
func (m *Membership) SetLoad(load, cores float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.load, m.millicores = load, uint64(math.Ceil(1000*cores))
}

// Verify checks that a current member made a signature with its identity's Sign.
func (m *Membership) Verify(name string, data, signature []byte) error {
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

func (m *Membership) describe(p *peer) Member {
	r, contact := p.report, p.contact
	if p == m.self {
		r, contact = m.ownReport(), m.now()
	}
	member := Member{
		Name: p.name, ID: p.member.ID, Labels: p.labels, Admin: p.member.Admin, OutboundOnly: p.outbound(),
		State: p.state, Coordinate: r.coordinate, Samples: r.samples, ClockOffset: p.clockOffset, Offers: p.member.Site.Offers,
		Cores: float64(r.millicores) / 1000, Mismatch: p.mismatch,
	}
	if contact != 0 {
		member.LastContact = time.Now().Add(contact - m.now())
	}
	if member.Presumed = p.state == Alive && contact == 0 && !p.vouchedFor; member.Presumed || p.state == Unreachable {
		member.Silence = m.now() - max(contact, p.aliveUntil-aliveWhenNew)
	}
	return member
}

func (m *Membership) ownReport() report {
	return report{m.boot, m.samples, m.millicores, m.tracker.Coordinate().WithLoad(m.load)}
}

// refresh takes in the catalog's changes to the members.
func (m *Membership) refresh() {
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

func (m *Membership) update(p *peer, member catalog.Member) {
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

func (m *Membership) announce() {
	m.revision++
	close(m.changed)
	m.changed = make(chan struct{})
}
