package keys

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
)

const (
	firstBits = 4
	// cachedSlots is about how many slots stay in the processor's cache.
	cachedSlots = 1 << 15
	// stride is how many rows' slots are fetched from memory together.
	stride = 256
)

// Table numbers distinct keys from 0, in the order in which they come. It is a flat table with linear probing, which
// holds no pointer per key. For as long as keys come in ascending order, as from a combiner, it hashes nothing.
type Table struct {
	// Keys has the key numbered i in row i, with JSON in canonical form. It is read-only.
	Keys      batch.Batch
	spellings spellings
	// A slot is 0, or the high half of a hash followed by a key's number plus one. The top bits of the hash pick the
	// slot, so growing needs no keys.
	slots   []uint64 // nil while the keys ascend
	bits    uint
	hashes  []uint64
	fetched uint64
}

// NewTable returns an empty table for keys of these types.
func NewTable(types []batch.Type) *Table { return &Table{Keys: *batch.Empty(types)} }

// Len returns the number of keys.
func (t *Table) Len() int { return t.Keys.Len }

// Size returns the bytes held.
func (t *Table) Size() int { return t.Keys.Size() + 8*len(t.slots) + t.spellings.size }

// Take returns the keys that have these numbers, with JSON as some row wrote it.
func (t *Table) Take(ids []int32) *batch.Batch {
	keys := t.Keys.Take(ids)
	t.spellings.restore(ids, keys.Columns)
	return keys
}

// Ascending reports whether the keys are known to be numbered in ascending order.
func (t *Table) Ascending() bool { return t.slots == nil }

// Add returns the number of each of the n rows' keys, in ids if it has room. It copies keys that are new.
func (t *Table) Add(ids []int32, columns []batch.Column, n int) []int32 {
	canonical := Canonical(columns)
	ids = t.add(ids, canonical, n)
	if len(columns) > 0 && &canonical[0] != &columns[0] {
		t.spellings.note(ids, columns, canonical)
	}
	return ids
}

func (t *Table) add(ids []int32, columns []batch.Column, n int) []int32 {
	ids = slices.Grow(ids[:0], n)[:n]
	if t.Ascending() && t.ascends(columns, n) {
		for row := range ids {
			ids[row] = int32(t.Keys.Len + row)
		}
		Append(&t.Keys, &batch.Batch{Len: n, Columns: columns})
		return ids
	}
	t.Index()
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

// ascends reports whether each row is above the one before it, and the first above the last key.
func (t *Table) ascends(columns []batch.Column, n int) bool {
	if slices.ContainsFunc(columns, func(c batch.Column) bool { return c.Type == batch.Double }) {
		return false // -0 must not be stored
	}
	before, place := t.Keys.Columns, t.Keys.Len-1
	for row := range n {
		sign := 0
		for i := 0; place >= 0 && i < len(columns) && sign == 0; i++ {
			sign = compareNullsLast(&columns[i], row, &before[i], place)
		}
		if place >= 0 && sign <= 0 {
			return false
		}
		before, place = columns, row
	}
	return true
}

// Index hashes the keys, if that has not been done.
func (t *Table) Index() {
	if t.slots != nil {
		return
	}
	t.bits = uint(max(firstBits, bits.Len(uint(2*t.Keys.Len))))
	t.slots = useHugePages(make([]uint64, 1<<t.bits))
	for id, hash := range Hash(nil, t.Keys.Columns, t.Keys.Len) {
		t.put(hash>>32<<32 | uint64(id+1))
	}
}

// IndexRows returns a table only for Find, which shares the columns and numbers each key by its first row. With it comes, for
// each row, the next that has the same key, or -1. A key with a NULL in it is never found.
func IndexRows(rows *batch.Batch) (t *Table, next []int32) {
	t = &Table{Keys: batch.Batch{Len: rows.Len, Columns: Canonical(rows.Columns)}, bits: uint(max(firstBits, bits.Len(uint(rows.Len*8/5))))}
	t.slots, next = useHugePages(make([]uint64, 1<<t.bits)), make([]int32, rows.Len)
	for end := rows.Len; end > 0; end -= stride {
		start := max(0, end-stride)
		t.hashes = Hash(t.hashes, t.Keys.Slice(start, end).Columns, end-start)
		t.prefetch(t.hashes)
		for i, hash := range slices.Backward(t.hashes) {
			if row := start + i; !slices.ContainsFunc(t.Keys.Columns, func(c batch.Column) bool { return c.IsNull(row) }) {
				var at uint64
				at, next[row] = t.probe(hash, t.Keys.Columns, row)
				t.slots[at] = hash>>32<<32 | uint64(row+1)
			}
		}
	}
	return t, next
}

// Find is like Add, but gives -1 for a key that is new. It needs Index to have been called. It changes nothing, so
// goroutines may share a table for it.
func (t *Table) Find(ids []int32, columns []batch.Column, n int) []int32 {
	ids, columns = slices.Grow(ids[:0], n)[:n], Canonical(columns)
	for row, hash := range Hash(nil, columns, n) {
		_, ids[row] = t.probe(hash, columns, row)
	}
	return ids
}

// prefetch reads slots, and then their keys, in loops of their own, so that the cache misses overlap.
func (t *Table) prefetch(hashes []uint64) {
	var ids [stride]uint32
	var sum uint64
	for _, hash := range hashes {
		sum += t.slots[hash>>(64-t.bits)]
	}
	found, mask := 0, uint64(len(t.slots)-1)
	for _, hash := range hashes {
		at := hash >> (64 - t.bits)
		for t.slots[at] != 0 && t.slots[at]>>32 != hash>>32 {
			at = (at + 1) & mask
		}
		ids[found] = uint32(t.slots[at]) - 1
		found += int(min(t.slots[at], 1))
	}
	for i := range t.Keys.Columns {
		switch c := &t.Keys.Columns[i]; {
		case len(c.Ints) > 0:
			for _, id := range ids[:found] {
				sum += uint64(c.Ints[id])
			}
		case len(c.Bytes) > 0:
			var ends [stride]uint32
			for i, id := range ids[:found] {
				ends[i] = c.Ends[id]
			}
			for _, end := range ends[:found] {
				sum += uint64(c.Bytes[max(end, 1)-1])
			}
		}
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
		if id&(id-1) == 0 && id >= stride { // append alone would grow a long column by only a quarter at a time
			reserve(c, c)
		}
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
	old := t.slots
	t.bits++
	if len(old) < cachedSlots {
		t.bits++
	}
	t.slots = useHugePages(make([]uint64, 1<<t.bits))
	used := 0
	for _, slot := range old { // with no branch to mispredict
		old[used] = slot
		used += int(min(slot, 1))
	}
	for _, slot := range old[:used] {
		t.put(slot)
	}
}

func (t *Table) put(slot uint64) {
	at := slot >> (64 - t.bits)
	for t.slots[at] != 0 {
		at = (at + 1) & uint64(len(t.slots)-1)
	}
	t.slots[at] = slot
}
