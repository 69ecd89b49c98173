package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/backup"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
)

const (
	// formerPatience is how long the admin that is being replaced has to show that it still runs.
	formerPatience = 3 * time.Second
	// A node that seeks an admin pauses for this long between tries, at first and at most.
	firstSeek, lastSeek = time.Second, time.Minute
)

// Restore makes a new admin of a backup's overlay, and leaves it in dir with the catalog. It may take the name of the admin
// that made the backup, unless that one still answers.
func Restore(ctx context.Context, net network.Network, dir string, from *backup.Backup, p identity.Profile) (*identity.Identity, error) {
	holder, err := catalog.Holder(from.Records, p.Name)
	switch {
	case err != nil:
		return nil, err
	case holder.Current() && p.Name != from.Node:
		return nil, fmt.Errorf("%w: %s is another member's name. Leave out --name to take the place of %s, or choose a new one", ErrNameTaken, p.Name, from.Node)
	case holder.Current() && answers(ctx, net, holder, from):
		return nil, fmt.Errorf("%w: the admin %s is still running at %s, and restoring would revoke it. Stop it, or give this node another --name",
			ErrNameTaken, p.Name, holder.Site.Address)
	}
	return identity.Restore(dir, p.Name, from.Overlay, from.Authority, func(id *identity.Identity) error {
		admin := catalog.Member{Name: p.Name, ID: id.ID(), Keys: id.Keys(), Admin: true, Site: siteOf(p), RestoredFrom: from.Made}
		return catalog.Restore(dir, id, from.Records, admin, time.Now())
	})
}

// ErrNameTaken is Restore's refusal, after which nothing has changed.
var ErrNameTaken = errors.New("cannot restore under that name")

func answers(ctx context.Context, net network.Network, admin catalog.Member, from *backup.Backup) (running bool) {
	if admin.Outbound() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, formerPatience)
	defer cancel()
	_ = transport.AskAdmin(ctx, net, admin.Site.Address, identity.KeyOf(from.Authority).Public(), func(conn transport.JoinConn) error {
		running = conn.Admin == admin.Name
		return nil
	})
	return running
}

// Seek dials addresses that the catalog may not have, while the node has not heard from an admin, until a member answers
// at one. The catalog then says the rest.
func (m *Membership) Seek(addresses []string) {
	began := m.transport.Now()
	answers := func(address string) bool { return m.transport.Greet(m.ctx, address) == nil }
	m.workers.Go(func() {
		for pause := firstSeek; wake.Wait(m.ctx, nil, pause); pause = min(2*pause, lastSeek) {
			if m.heardOfAnAdmin(began) || slices.ContainsFunc(addresses, answers) {
				return
			}
		}
	})
}

func (m *Membership) heardOfAnAdmin(since instant) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.admins(), func(p *peer) bool {
		return p != m.self && (p.evidence.hearsay || m.transport.Peer(p.name).Heard > since)
	})
}
