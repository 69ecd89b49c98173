// Package catalog keeps the records that every node of an overlay shares: who the members are, and what was applied.
//
// A record is signed by the overlay's authority, so any node can pass it on and none but an admin can make one. The
// exceptions are a node's Site and Claim, which it signs itself, and the authority's replacement, in authority.go. Of two records with one kind and name, the greater
// (version, author) wins; a deletion is a record too. Catalogs that have seen the same records are therefore equal,
// in whatever order they saw them. The package does no networking, and a Catalog is safe for concurrent use.
package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wake"
)

// MaxValue is the size of the largest value.
const MaxValue = 16 << 20

// Record is a named value. Its bytes are shared, and must not be changed.
type Record struct {
	Kind, Name string
	Value      []byte
	Version    uint64
}

// Change sets a record, or with a nil Value deletes it.
type Change struct {
	Kind, Name string
	Value      []byte
}

// Catalog is one node's copy of the records.
type Catalog struct {
	id *identity.Identity

	writing sync.Mutex // held across a change and its disk write, so readers never wait for the disk
	journal journal

	mu      sync.RWMutex // taken after writing; holding either is enough to read what follows
	entries map[key]*entry
	digest  Digest
	clock   uint64 // the highest version that an admin has used
	mark    Mark
	dropped []Member // those that only a former authority had admitted
	changed wake.Event
}

// Open reads the catalog in dir, or starts an empty one. It holds no file open.
func Open(dir string, id *identity.Identity) (*Catalog, error) {
	c := &Catalog{id: id, entries: map[key]*entry{}}
	entries, err := c.journal.open(dir, id.Overlay())
	if err != nil {
		return nil, err
	}
	c.install(entries)
	c.obey()
	return c, nil
}

// Damage describes what Open found wrong with the file and left out, or is empty. Other nodes fill the gap.
func (c *Catalog) Damage() string { return c.journal.damage }

// List returns the records of a kind, by name.
func (c *Catalog) List(kind string) []Record {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var records []Record
	for _, e := range c.entries {
		if e.Kind == kind && !e.deleted {
			records = append(records, e.Record)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Name, b.Name) })
	return records
}

// Get returns one record.
func (c *Catalog) Get(kind, name string) (Record, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[key{kind, name}]; e != nil && !e.deleted {
		return e.Record, true
	}
	return Record{}, false
}

// Changed returns a channel that is closed at the next change.
func (c *Catalog) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed.Next()
}

// Put makes all the changes durably, or none. Only an admin node may.
func (c *Catalog) Put(changes ...Change) error {
	if !c.id.Admin() {
		return identity.ErrNotAdmin
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	entries := make([]*entry, len(changes))
	for i, change := range changes {
		if len(change.Value) > MaxValue {
			return fmt.Errorf("the %s %s takes %d bytes, and the most is %d", change.Kind, change.Name, len(change.Value), MaxValue)
		}
		e := newEntry(change, c.clock+1+uint64(i), c.id.ID())
		var err error
		if e.signature, err = c.id.Endorse(identity.ForRecord, e.signed()); err != nil {
			return err
		}
		entries[i] = e
	}
	return c.commit(entries)
}

// commit stores entries and then shows them. The caller holds c.writing.
func (c *Catalog) commit(entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := c.journal.append(entries, c.all); err != nil {
		return fmt.Errorf("save the catalog: %w", err)
	}
	c.install(entries)
	return nil
}

func (c *Catalog) all() []*entry { return slices.Collect(maps.Values(c.entries)) }

func (c *Catalog) install(entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.installLocked(entries)
}

func (c *Catalog) installLocked(entries []*entry) {
	for _, e := range entries {
		old := c.entries[e.key()]
		if !e.beats(old) {
			continue
		}
		if old != nil {
			c.drop(old)
		}
		for _, own := range c.lostWith(old, e) {
			c.drop(own)
		}
		c.mark++
		e.mark = c.mark
		c.entries[e.key()] = e
		c.digest ^= e.fingerprint()
		if e.endorsed() {
			c.clock = max(c.clock, e.Version)
		}
	}
	c.changed.Fire()
}

func (c *Catalog) drop(e *entry) {
	delete(c.entries, e.key())
	c.digest ^= e.fingerprint()
	c.journal.garbage += e.size()
}
