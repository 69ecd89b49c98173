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

// unseenVersions is more than admins can have used since any backup.
const unseenVersions = 1 << 32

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
