package batch

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// Batch is a number of rows, by column. Len stands apart because a batch may have no columns.
type Batch struct {
	Len     int
	Columns []Column
}

// New returns an empty batch.
func New(schema Schema) *Batch { return Empty(schema.Types()) }

// Empty returns a batch with a column of each type, and no rows.
func Empty(types []Type) *Batch {
	return &Batch{Columns: xslices.Map(types, func(t Type) Column { return Column{Type: t} })}
}

// Types returns the type of each column.
func Types(columns []Column) []Type {
	return xslices.Map(columns, func(c Column) Type { return c.Type })
}

// Take returns a new batch of the given rows.
func (b *Batch) Take(rows []int32) *Batch {
	out := &Batch{Len: len(rows), Columns: make([]Column, len(b.Columns))}
	for i := range b.Columns {
		out.Columns[i] = b.Columns[i].Take(rows)
	}
	return out
}

// Slice returns a copy of the rows from start up to end.
func (b *Batch) Slice(start, end int) *Batch {
	rows := make([]int32, end-start)
	for i := range rows {
		rows[i] = int32(start + i)
	}
	return b.Take(rows)
}

// Append adds the rows of a batch of the same types.
func (b *Batch) Append(from *Batch) {
	for i := range b.Columns {
		b.Columns[i].AppendColumn(&from.Columns[i])
	}
	b.Len += from.Len
}

// Concat returns a copy of the batches' rows, with no room to spare.
func Concat(schema Schema, parts []*Batch) *Batch {
	all := New(schema)
	for i := range all.Columns {
		var ints, floats, wides, ends, bytes int
		for _, part := range parts {
			c := &part.Columns[i]
			ints, floats, wides, ends, bytes = ints+len(c.Ints), floats+len(c.Floats), wides+len(c.Wides), ends+len(c.Ends), bytes+len(c.Bytes)
		}
		c := &all.Columns[i]
		c.Ints, c.Floats, c.Wides = slices.Grow(c.Ints, ints), slices.Grow(c.Floats, floats), slices.Grow(c.Wides, wides)
		c.Ends, c.Bytes = slices.Grow(c.Ends, ends), slices.Grow(c.Bytes, bytes)
	}
	for _, part := range parts {
		all.Append(part)
	}
	return all
}

// Truncate keeps at most the first n rows. It also removes a row that only some columns have been given.
func (b *Batch) Truncate(n int) {
	for i := range b.Columns {
		b.Columns[i].Truncate(n)
	}
	b.Len = min(b.Len, n)
}

// Size returns the bytes that the values take in memory.
func (b *Batch) Size() int {
	size := 0
	for i := range b.Columns {
		size += b.Columns[i].Size()
	}
	return size
}

// Fits reports whether the batch has exactly the schema's types.
func (b *Batch) Fits(schema Schema) bool { return slices.Equal(Types(b.Columns), schema.Types()) }
