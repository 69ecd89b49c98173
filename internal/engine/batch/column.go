package batch

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// Column is one column's values. Only the slices that its type uses are set. A NULL holds its type's zero value.
type Column struct {
	Type Type
	// Nulls has an entry for every row, or is empty when no row is NULL.
	Nulls  []bool
	Ints   []int64 // Boolean (0 or 1), BigInt, Timestamp, Interval
	Floats []float64
	Wides  []Int128
	// Row i of a Text, JSON or Blob column is Bytes[Ends[i-1]:Ends[i]].
	Ends  []uint32
	Bytes []byte
}

// Len returns the number of rows.
func (c *Column) Len() int { return len(c.Ints) + len(c.Floats) + len(c.Wides) + len(c.Ends) }

// IsNull reports whether row i is NULL.
func (c *Column) IsNull(i int) bool { return len(c.Nulls) > 0 && c.Nulls[i] }

// At returns row i of a Text, JSON or Blob column, without copying.
func (c *Column) At(i int) []byte { return c.Bytes[c.start(i):c.Ends[i]:c.Ends[i]] }

func (c *Column) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return c.Ends[i-1]
}

func (c *Column) markPresent() {
	if len(c.Nulls) > 0 {
		c.Nulls = append(c.Nulls, false)
	}
}

// AppendInt adds a row to a BigInt, Timestamp or Interval column.
func (c *Column) AppendInt(v int64) {
	c.Ints = append(c.Ints, v)
	c.markPresent()
}

// AppendFloat adds a row to a Double column.
func (c *Column) AppendFloat(v float64) {
	c.Floats = append(c.Floats, v)
	c.markPresent()
}

// AppendWide adds a row to a HugeInt column.
func (c *Column) AppendWide(v Int128) {
	c.Wides = append(c.Wides, v)
	c.markPresent()
}

// AppendBytes adds a copy of v to a Text, JSON or Blob column.
func (c *Column) AppendBytes(v []byte) {
	c.Bytes = append(c.Bytes, v...)
	c.EndValue()
}

// AppendString adds v to a Text, JSON or Blob column.
func (c *Column) AppendString(v string) {
	c.Bytes = append(c.Bytes, v...)
	c.EndValue()
}

// EndValue makes a row of whatever the caller has appended to Bytes since the last row.
func (c *Column) EndValue() {
	c.Ends = append(c.Ends, uint32(len(c.Bytes)))
	c.markPresent()
}

// AppendNull adds a NULL.
func (c *Column) AppendNull() {
	c.Nulls = append(c.Nulls, make([]bool, c.Len()-len(c.Nulls))...)
	c.Nulls = append(c.Nulls, true)
	switch {
	case c.Type.IsBytes():
		c.Ends = append(c.Ends, uint32(len(c.Bytes)))
	case c.Type == Double:
		c.Floats = append(c.Floats, 0)
	case c.Type == HugeInt:
		c.Wides = append(c.Wides, Int128{})
	default:
		c.Ints = append(c.Ints, 0)
	}
}

// AppendRow adds row i of a column of the same type.
func (c *Column) AppendRow(from *Column, i int) {
	switch {
	case from.IsNull(i):
		c.AppendNull()
	case c.Type.IsBytes():
		c.AppendBytes(from.At(i))
	case c.Type == Double:
		c.AppendFloat(from.Floats[i])
	case c.Type == HugeInt:
		c.AppendWide(from.Wides[i])
	default:
		c.AppendInt(from.Ints[i])
	}
}

// AppendColumn adds every row of a column of the same type.
func (c *Column) AppendColumn(from *Column) {
	if len(c.Nulls)+len(from.Nulls) > 0 {
		c.Nulls = append(c.Nulls, make([]bool, c.Len()-len(c.Nulls))...)
		c.Nulls = append(c.Nulls, from.Nulls...)
		c.Nulls = append(c.Nulls, make([]bool, from.Len()-len(from.Nulls))...)
	}
	c.Ints = append(c.Ints, from.Ints...)
	c.Floats = append(c.Floats, from.Floats...)
	c.Wides = append(c.Wides, from.Wides...)
	offset := uint32(len(c.Bytes))
	for _, end := range from.Ends {
		c.Ends = append(c.Ends, offset+end)
	}
	c.Bytes = append(c.Bytes, from.Bytes...)
}

// Take returns a new column of the given rows. A column with no rows, such as one that was not decoded, stays empty.
func (c *Column) Take(rows []int32) Column {
	out := Column{
		Type: c.Type, Nulls: gather(c.Nulls, rows),
		Ints: gather(c.Ints, rows), Floats: gather(c.Floats, rows), Wides: gather(c.Wides, rows),
	}
	if len(c.Ends) == 0 {
		return out
	}
	out.Ends = make([]uint32, len(rows))
	size := uint32(0)
	for i, row := range rows {
		size += c.Ends[row] - c.start(int(row))
		out.Ends[i] = size
	}
	out.Bytes = slices.Grow(out.Bytes, int(size))
	for _, row := range rows {
		out.Bytes = append(out.Bytes, c.At(int(row))...)
	}
	return out
}

func gather[T bool | int64 | float64 | Int128](values []T, rows []int32) []T {
	if len(values) == 0 {
		return nil
	}
	return xslices.Gather(values, rows)
}

// Truncate keeps at most the first n rows, and the column's capacity.
func (c *Column) Truncate(n int) {
	c.Nulls = c.Nulls[:min(n, len(c.Nulls))]
	c.Ints = c.Ints[:min(n, len(c.Ints))]
	c.Floats = c.Floats[:min(n, len(c.Floats))]
	c.Wides = c.Wides[:min(n, len(c.Wides))]
	c.Ends = c.Ends[:min(n, len(c.Ends))]
	c.Bytes = c.Bytes[:c.start(len(c.Ends))]
}

// Size returns the bytes that the values take in memory.
func (c *Column) Size() int {
	return len(c.Nulls) + 8*(len(c.Ints)+len(c.Floats)) + 16*len(c.Wides) + 4*len(c.Ends) + len(c.Bytes)
}
