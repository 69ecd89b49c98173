package catalog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wire"
)

// Digest is equal for catalogs that hold the same records.
type Digest uint64

// Mark is a point in the history of one open catalog.
type Mark uint64

// State returns the digest and the present mark.
func (c *Catalog) State() (Digest, Mark) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.digest, c.mark
}

// Since returns the records that arrived after a mark, or nothing if they take more than limit bytes,
// and the state that they led to.
func (c *Catalog) Since(mark Mark, limit int) ([]byte, Digest, Mark) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var fresh []*entry
	for _, e := range c.entries {
		if e.mark > mark && !e.outranked() {
			fresh = append(fresh, e)
			limit -= e.size()
		}
	}
	if limit < 0 {
		fresh = nil
	}
	return encode(fresh), c.digest, c.mark
}

// Index lists what the catalog holds, in eight bytes a record.
func (c *Catalog) Index() []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	index := make([]byte, 0, 8*len(c.entries))
	for _, e := range c.entries {
		index = binary.LittleEndian.AppendUint64(index, uint64(e.fingerprint()))
	}
	return index
}

// Missing returns records that another catalog's index lacks, up to about limit bytes, and whether that is all of
// them. Members come first, because other records rest on them.
func (c *Catalog) Missing(index []byte, limit int) (records []byte, complete bool, err error) {
	if len(index)%8 != 0 {
		return nil, false, wire.ErrCorrupt
	}
	held := map[Digest]bool{}
	for fingerprint := range slices.Chunk(index, 8) {
		held[Digest(binary.LittleEndian.Uint64(fingerprint))] = true
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	missing := slices.DeleteFunc(c.all(), func(e *entry) bool { return held[e.fingerprint()] || e.outranked() })
	slices.SortFunc(missing, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(precedence(a.Kind), precedence(b.Kind)), cmp.Compare(a.Version, b.Version))
	})
	for i, e := range missing {
		if limit -= e.size(); limit < 0 && i > 0 {
			return encode(missing[:i]), false, nil
		}
	}
	return encode(missing), true, nil
}

func precedence(kind string) int {
	return -slices.Index([]string{kindSite, kindMember, kindRevocation, kindAuthority, kindRecovery}, kind)
}

// Merge takes in records from another node. It keeps those that are newer and rightly signed, and reports any
// that are forged. If the disk fails they still take effect, and are saved with the next change.
func (c *Catalog) Merge(records []byte) error {
	entries, err := decode(records)
	if err != nil || len(entries) == 0 {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(precedence(a.Kind), precedence(b.Kind)) })
	var accepted []*entry
	var refusal error
	members := map[string]*entry{} // those accepted just now
	for _, e := range entries {
		if e.Kind == kindRecovery || e.Kind == kindAuthority { // these come first
			refusal = cmp.Or(c.mergeAuthority(e), refusal)
			continue
		}
		if !e.beats(c.entries[e.key()]) {
			continue
		}
		signer, limit := c.id.Authority(), MaxValue
		if ownLimit(e.Kind) > 0 {
			name := siteOwner(e)
			member, ok := parseMember(cmp.Or(members[name], c.entries[key{kindMember, name}]))
			if !ok || member.ID != e.author {
				continue // of a node that is not known yet, or whose name has passed to another
			}
			signer, limit = member.Keys.Signing, ownLimit(e.Kind)
		}
		if len(e.Value) > limit || !identity.Verify(signer, identity.ForRecord, e.signed(), e.signature) {
			refusal = forged(e)
			continue
		}
		if e.Kind == kindMember && e.beats(members[e.Name]) {
			members[e.Name] = e
		}
		accepted = append(accepted, e)
	}
	if err = c.commit(accepted); err != nil {
		c.install(accepted)
	}
	return errors.Join(refusal, err)
}

func forged(e *entry) error {
	return fmt.Errorf("the record %q of kind %q is not signed by a node that may write it", e.Name, e.Kind)
}

// CopyTo gives another node's folder a copy of the catalog, without waiting for the disk.
func (c *Catalog) CopyTo(dir string) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	copied := journal{path: filepath.Join(dir, fileName), header: c.journal.header}
	return copied.rewrite(c.all(), false)
}
