package catalog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
)

const (
	// unseenVersions is more than admins can have used since any backup.
	unseenVersions = 1 << 32
	// maxIntroduction fits in an extension of a TLS certificate message.
	maxIntroduction = 48 << 10
)

// Export returns every record, for Restore.
func (c *Catalog) Export() []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return encode(slices.DeleteFunc(c.all(), (*entry).outranked))
}

// Holder returns the member that has a name in exported records. It checks no signature.
func Holder(records []byte, name string) (Member, error) {
	entries, err := decode(records)
	c := &Catalog{entries: map[key]*entry{}}
	c.install(entries)
	member, _ := c.Member(name)
	return member, err
}

// Restore starts a catalog in dir from exported records, and admits an admin to it. If its name is taken, the holder is revoked.
//
// The records keep their versions, so any newer ones that other nodes hold win. What the admin writes from now on outranks
// those in turn, and by the time also what an earlier restoration of the same records wrote.
func Restore(dir string, id *identity.Identity, records []byte, admin Member, now time.Time) error {
	// One that is there is from an attempt that was cut short.
	if err := os.Remove(filepath.Join(dir, fileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c, err := Open(dir, id)
	if err != nil {
		return err
	}
	if err := c.Merge(records); err != nil {
		return err
	}
	c.clock = max(c.clock+unseenVersions, uint64(max(0, now.UnixMicro())))
	former, taken := c.Member(admin.Name)
	if !taken {
		return c.Admit(admin)
	}
	admin.FixedLabels = former.FixedLabels
	return errors.Join(c.Admit(admin), c.Revoke(former.ID))
}

// Introduction returns the records by which a node that still lists this one's predecessor can come to know it. It is empty
// unless this node was restored.
func (c *Catalog) Introduction() []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	own := c.entries[key{kindMember, c.id.Name()}]
	if member, _ := parseMember(own); member.RestoredFrom.IsZero() {
		return nil
	}
	entries := []*entry{own}
	if site := c.entries[key{kindSite, c.id.Name() + "/" + c.id.ID()}]; site != nil {
		entries = append(entries, site)
	}
	if replacement := c.entries[key{kind: kindAuthority}]; replacement != nil {
		if all := encode(append(entries, c.entries[key{kind: kindRecovery}], replacement)); len(all) <= maxIntroduction {
			return all
		}
	}
	return encode(entries)
}

// Meet takes in another node's Introduction. Anyone may send one, so it checks only a few signatures.
func (c *Catalog) Meet(introduction []byte) {
	if entries, err := decode(introduction); err == nil && len(entries) <= 4 {
		_ = c.Merge(introduction) // the node is then refused as it would be without one
	}
}
