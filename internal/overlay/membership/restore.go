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

// Seek dials a token's addresses, which the catalog may not have, until a member answers at one or the token expires.
// The catalog then says the rest.
func (m *Membership) Seek(token identity.Token) {
	answers := func(address string) bool { return m.transport.Greet(m.ctx, address) == nil }
	m.workers.Go(func() {
		for pause := firstSeek; wake.Wait(m.ctx, nil, pause) && token.CheckExpiry(time.Now()) == nil; pause = min(2*pause, lastSeek) {
			if m.inTouchWith(token) || slices.ContainsFunc(token.Addresses, answers) {
				return
			}
		}
	})
}

func (m *Membership) inTouchWith(token identity.Token) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return token.Overlay.Equal(m.authority) && slices.ContainsFunc(m.members, func(p *peer) bool {
		return p.evidence.holds() && slices.Contains(token.Addresses, p.Site.Address)
	})
}
