package membership

import (
	"cmp"
	"fmt"
	"maps"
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
	Host                bool // true of admins too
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

// Trust says how far the member is trusted.
func (m Member) Trust() identity.Trust {
	switch {
	case m.Admin:
		return identity.Admin
	case m.Host:
		return identity.Host
	}
	return identity.Edge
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
	if p := m.peers[name]; p != nil && p.Listed() {
		return m.describe(p), true
	}
	return Member{}, false
}

// Changed returns a channel that is closed when a node joins, or changes its labels, trust or state.
func (m *Membership) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed.Next()
}

// Verify checks that a current member made a signature with its identity's Sign.
func (m *Membership) Verify(name string, data, signature []byte) error {
	member, _ := m.catalog.Member(name)
	if err := member.Check(); err != nil {
		return err
	}
	if !identity.Verify(member.Keys.Signing, identity.ForData, data, signature) {
		return fmt.Errorf("the signature is not that of node %s", name)
	}
	return nil
}

func (m *Membership) describe(p *peer) Member {
	r, seen, now := p.report, m.transport.Peer(p.name), m.transport.Now()
	if p == m.self {
		seen.Heard, seen.Mismatch = now, m.turnedAway
	}
	member := Member{
		Name: p.name, ID: p.ID, Labels: p.labels, Admin: p.Admin, Host: p.Admin || p.Host, OutboundOnly: p.Outbound(),
		State: p.state, Coordinate: r.coordinate, Samples: r.samples, ClockOffset: seen.ClockOffset, Offers: p.Site.Offers,
		Cores: float64(r.millicores) / 1000, Mismatch: seen.Mismatch,
	}
	if seen.Heard != 0 {
		member.LastContact = time.Now().Add(seen.Heard - now)
	}
	member.Presumed = p.state == Alive && seen.Heard == 0 && !p.vouchedFor
	if member.Presumed || p.state == Unreachable {
		member.Silence = now - max(seen.Heard, p.aliveUntil-aliveWhenNew)
	}
	return member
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
	if authority := m.id.Authority(); !authority.Equal(m.authority) {
		m.authority = authority
		m.transport.DropUnlisted()
	}
	m.nudge.Fire()
}

func (m *Membership) update(p *peer, member catalog.Member) {
	old, labels := p.Member, member.Labels()
	if !p.Listed() {
		m.members = append(m.members, p)
	}
	if p.Current() {
		m.active--
	}
	p.Member = member
	if p.Current() {
		m.active++
	}
	m.transport.SetMember(member)
	if old.ID != member.ID {
		p.aliveUntil = m.transport.Now() + aliveWhenNew
		m.probeSoon(p, firstProbes)
	}
	if old.ID != member.ID || old.Host != member.Host || old.Admin != member.Admin || old.Site.OutboundOnly != member.Site.OutboundOnly || !maps.Equal(p.labels, labels) {
		p.labels = labels
		m.changed.Fire()
	}
	if member.Revoked || old.ID != member.ID {
		m.tracker.Forget(p.name)
	}
	switch {
	case member.Revoked:
		m.setState(p, Left)
	case old.ID != member.ID:
		m.setState(p, Alive)
	case p == m.self:
		m.relisted.Fire()
	}
}
