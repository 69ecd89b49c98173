package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wake"
)

const (
	methodRenew       = "membership.renew"
	upkeepEvery       = time.Minute
	renewalTimeout    = 30 * time.Second
	renewalRetry      = time.Hour
	maxTokenAddresses = 4
)

// Token returns a join token, which any number of nodes may use until it expires.
func (m *Membership) Token(ttl time.Duration, trust identity.Trust, labels map[string]string) (string, error) {
	if !m.id.Admin() {
		return "", identity.ErrNotAdmin
	}
	if ttl <= 0 {
		return "", fmt.Errorf("a token cannot last %s: give a time such as 1h", ttl)
	}
	var addresses []string
	m.mu.Lock()
	for _, p := range m.admins() {
		if p.listening() && len(addresses) < maxTokenAddresses {
			addresses = append(addresses, p.Site.Address)
		}
	}
	m.mu.Unlock()
	if len(addresses) == 0 {
		return "", errors.New("no admin node accepts connections, so nothing could join: start one without --outbound-only")
	}
	return m.id.Mint(identity.Token{
		Expires: time.Now().Add(ttl), Admin: trust == identity.Admin, Host: trust == identity.Host, Labels: labels, Addresses: addresses,
	})
}

// admins returns the admin nodes that are alive, this one first.
func (m *Membership) admins() (admins []*peer) {
	if m.id.Admin() && m.self.Current() {
		admins = append(admins, m.self)
	}
	for _, p := range m.members {
		if p != m.self && p.Admin && p.state == Alive {
			admins = append(admins, p)
		}
	}
	return admins
}

// Revoke shuts a node out for good. Its name is then free for a new node.
func (m *Membership) Revoke(name string) error {
	member, ok := m.catalog.Member(name)
	switch {
	case !m.id.Admin():
		return identity.ErrNotAdmin
	case !ok:
		return member.Check()
	case name == m.id.Name():
		return errors.New("a node cannot revoke itself: ask another admin node")
	case member.Revoked:
		return nil
	}
	defer m.refresh()
	return m.catalog.Revoke(member.ID)
}

// Retire is as [catalog.Catalog.Retire].
func (m *Membership) Retire(id string, word []byte, with ...catalog.Change) error {
	defer m.refresh()
	return m.catalog.Retire(id, word, with...)
}

// SetTrust makes a node a host or an edge node.
func (m *Membership) SetTrust(name string, trust identity.Trust) error {
	member, _ := m.catalog.Member(name)
	if err := member.Check(); err != nil {
		return err
	}
	defer m.refresh()
	return m.catalog.SetTrust(member.ID, trust)
}

// ReplaceAuthority makes this node the only admin, and every other an edge node. The catalog describes the edits.
func (m *Membership) ReplaceAuthority(recovery identity.Key, edits ...catalog.Change) error {
	defer m.refresh()
	return m.catalog.ReplaceAuthority(recovery, time.Now(), edits...)
}

// Provision founds an overlay without a network. Each folder gets an identity and the list of members, and the first
// profile is the founder's. Its labels are fixed, like a token's. Nothing but the founder's folder waits for the disk.
func Provision(dirs []string, profiles []identity.Profile) error {
	if len(dirs) == 0 || len(dirs) != len(profiles) {
		return fmt.Errorf("cannot provision %d nodes in %d folders", len(profiles), len(dirs))
	}
	founder, err := identity.Found(dirs[0], profiles[0])
	if err != nil {
		return err
	}
	members, names := make([]catalog.Member, len(profiles)), map[string]bool{}
	for i, p := range profiles {
		if names[p.Name] {
			return fmt.Errorf("two nodes are named %s", p.Name)
		}
		names[p.Name] = true
		id := founder
		if i > 0 {
			if id, err = founder.Issue(dirs[i], p); err != nil {
				return err
			}
		}
		members[i] = catalog.Member{Name: p.Name, ID: id.ID(), Keys: id.Keys(), Admin: id.Admin(), Host: p.Host, FixedLabels: p.Labels, Site: siteOf(p)}
	}
	records, err := catalog.Open(dirs[0], founder)
	if err != nil {
		return err
	}
	err = records.Admit(members...)
	for _, dir := range dirs[1:] {
		err = errors.Join(err, records.CopyTo(dir))
	}
	return err
}

func siteOf(p identity.Profile) catalog.Site {
	if p.OutboundOnly {
		p.Address = ""
	}
	return catalog.Site{Address: p.Address, Labels: p.Labels, OutboundOnly: p.OutboundOnly, Offers: p.Offers}
}

// publishSelf records this start's address and labels, if the catalog says otherwise.
func (m *Membership) publishSelf() error {
	listed, ok := m.catalog.Member(m.id.Name())
	if !ok && m.id.Admin() {
		return m.catalog.Admit(catalog.Member{Name: m.id.Name(), ID: m.id.ID(), Keys: m.id.Keys(), Admin: true, Site: m.site})
	}
	own := listed
	own.Site = m.site
	if !ok || listed.ID != m.id.ID() || own.Site.Address == listed.Site.Address && maps.Equal(own.Site.Offers, listed.Site.Offers) &&
		own.Site.OutboundOnly == listed.Site.OutboundOnly && maps.Equal(own.Labels(), listed.Labels()) {
		return nil
	}
	return m.catalog.SetSite(m.site)
}

// upkeepLoop keeps this node's record and certificate up to date: at most once a minute, and at rest once a day.
func (m *Membership) upkeepLoop() {
	var renewAt instant
	for pause := time.Duration(0); wake.Wait(m.ctx, m.relisted, pause) && wake.Wait(m.ctx, nil, upkeepEvery); {
		pause = 24 * time.Hour
		if err := m.publishSelf(); err != nil {
			m.log.Warn("cannot record this node's address and labels", "error", err)
			pause = 0
		}
		if !m.id.RenewalDue(time.Now()) {
			continue
		}
		pause = 0
		m.mu.Lock()
		admins := m.admins()
		m.mu.Unlock()
		if len(admins) == 0 || m.transport.Now() < renewAt {
			continue
		}
		renewAt = m.transport.Now() + renewalRetry
		if err := m.renew(admins); err != nil {
			m.log.Info("cannot renew the certificate yet", "error", err)
		}
	}
}

func (m *Membership) renew(admins []*peer) (err error) {
	for _, admin := range admins {
		ctx, cancel := context.WithTimeout(m.ctx, renewalTimeout)
		var certificate []byte
		certificate, err = m.transport.Call(ctx, admin.name, methodRenew, nil)
		cancel()
		if err == nil {
			return m.id.Renew(certificate)
		}
	}
	return err
}

// serveRenew certifies what the catalog says of the caller, so there is nothing that it could ask for.
func (m *Membership) serveRenew(_ context.Context, from string, _ []byte) ([]byte, error) {
	member, _ := m.catalog.Member(from)
	if err := member.Check(); err != nil {
		return nil, err
	}
	grant, err := m.id.Grant(subjectOf(member), time.Now())
	return grant.Certificate, err
}

func subjectOf(m catalog.Member) identity.Subject {
	return identity.Subject{Name: m.Name, ID: m.ID, Admin: m.Admin, Key: m.Keys.Signing}
}
