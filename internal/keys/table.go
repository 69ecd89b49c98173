package keys

import (
	"bytes"
	"slices"

	"github.com/weirstream/weir/internal/batch"
)

const (
	firstBits = 4
	// cachedSlots is about how many slots stay in the processor's cache.
	cachedSlots = 1 << 15
	// stride is how many rows' slots are fetched from memory together.
	stride = 256
)

// Table numbers distinct keys from 0, in the order in which they come. It is a flat table with linear probing, which
// holds no pointer per key.
type Table struct {
	// Keys has the key numbered i in row i. It is read-only.
	Keys batch.Batch
	// A slot is 0, or the high half of a hash followed by a key's number plus one. The top bits of the hash pick the
	// slot, so growing needs no keys.
	slots   []uint64
	bits    uint
	hashes  []uint64
	fetched uint64
}

// NewTable returns an empty table for keys of these types.
func NewTable(types []batch.Type) *Table {
	t := &Table{slots: make([]uint64, 1<<firstBits), bits: firstBits}
	t.Keys.Columns = make([]batch.Column, len(types))
	for i, typ := range types {
		t.Keys.Columns[i].Type = typ
	}
	return t
}

// Len returns the number of keys.
func (t *Table) Len() int { return t.Keys.Len }

// Size returns the bytes held.
func (t *Table) Size() int { return t.Keys.Size() + 8*len(t.slots) }

// Add returns the number of each of the n rows' keys, in ids if it has room. It copies keys that are new.
func (t *Table) Add(ids []int32, columns []batch.Column, n int) []int32 {
	ids = slices.Grow(ids[:0], n)[:n]
	t.hashes = Hash(t.hashes, columns, n)
	for row, hash := range t.hashes {
		if row%stride == 0 && len(t.slots) > cachedSlots {
			t.prefetch(t.hashes[row:min(row+stride, n)])
		}
		at, id := t.probe(hash, columns, row)
		if id < 0 {
			id = t.insert(at, hash, columns, row)
		}
		ids[row] = id
	}
	return ids
}

// Find is like Add, but gives -1 for a key that is new. It changes nothing, so goroutines may share a table for it.
func (t *Table) Find(ids []int32, columns []batch.Column, n int) []int32 {
	ids = slices.Grow(ids[:0], n)[:n]
	for row, hash := range Hash(nil, columns, n) {
		_, ids[row] = t.probe(hash, columns, row)
	}
	return ids
}

// prefetch reads slots in a loop with no branches, so that their cache misses overlap.
func (t *Table) prefetch(hashes []uint64) {
	var sum uint64
	for _, hash := range hashes {
		sum += t.slots[hash>>(64-t.bits)]
	}
	t.fetched = sum
}

func (t *Table) probe(hash uint64, columns []batch.Column, row int) (at uint64, id int32) {
	mask := uint64(len(t.slots) - 1)
	for at = hash >> (64 - t.bits); ; at = (at + 1) & mask {
		slot := t.slots[at]
		if slot == 0 {
			return at, -1
		}
		if slot>>32 == hash>>32 && t.holds(int(uint32(slot))-1, columns, row) {
			return at, int32(slot) - 1
		}
	}
}

func (t *Table) holds(id int, columns []batch.Column, row int) bool {
	for i := range columns {
		a, b := &t.Keys.Columns[i], &columns[i]
		switch {
		case len(a.Ints) > 0:
			if a.Ints[id] != b.Ints[row] {
				return false
			}
		case len(a.Ends) > 0:
			if !bytes.Equal(a.At(id), b.At(row)) {
				return false
			}
		case Compare(a, id, b, row) != 0:
			return false
		}
		if a.IsNull(id) != b.IsNull(row) {
			return false
		}
	}
	return true
}

func (t *Table) insert(at, hash uint64, columns []batch.Column, row int) int32 {
	id := t.Keys.Len
	for i := range columns {
		c := &t.Keys.Columns[i]
		c.AppendRow(&columns[i], row)
		if c.Type == batch.Double && c.Floats[id] == 0 {
			c.Floats[id] = 0 // not -0, whichever came first
		}
	}
	t.Keys.Len++
	t.slots[at] = hash>>32<<32 | uint64(id+1)
	if 8*t.Keys.Len > 5*len(t.slots) {
		t.grow()
	}
	return int32(id)
}

func (t *Table) grow() {
	t.bits++
	slots := make([]uint64, 1<<t.bits)
	mask := uint64(len(slots) - 1)
	for _, slot := range t.slots {
		if slot == 0 {
			continue
		}
		at := slot >> (64 - t.bits)
		for slots[at] != 0 {
			at = (at + 1) & mask
		}
		slots[at] = slot
	}
	t.slots = slots
}
