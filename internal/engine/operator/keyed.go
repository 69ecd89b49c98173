package operator

import (
	"unsafe"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// keyed is state by key: a table that numbers the keys from 0, and a value for each number. Keys are looked up a batch
// at a time, and forgotten by making the table afresh.
type keyed[T any] struct {
	table  *keys.Table
	values []T
}

func newKeyed[T any](types []batch.Type) keyed[T] { return keyed[T]{table: keys.NewTable(types)} }

// find returns the number of each row's key, in ids if it has room. A new key has the zero value.
func (k *keyed[T]) find(ids []int32, columns []batch.Column, rows int) []int32 {
	ids = k.table.Add(ids, columns, rows)
	k.values = keys.Extend(k.values, k.table.Len())
	return ids
}

// keep forgets all keys but those given, which it numbers anew in that order.
func (k *keyed[T]) keep(ids []int32) {
	kept := newKeyed[T](batch.Types(k.table.Keys.Columns))
	for i, id := range kept.find(nil, k.table.Take(ids).Columns, len(ids)) {
		kept.values[id] = k.values[ids[i]]
	}
	*k = kept
}

// size leaves out what the values point to.
func (k *keyed[T]) size() int {
	var value T
	return k.table.Size() + len(k.values)*int(unsafe.Sizeof(value))
}
