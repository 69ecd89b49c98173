package keys

import "github.com/weirstream/weir/internal/engine/batch"

// Append adds rows to a batch that grows long, doubling its room when it is full.
func Append(to, rows *batch.Batch) {
	for i := range to.Columns {
		reserve(&to.Columns[i], &rows.Columns[i])
	}
	to.Append(rows)
}

// reserve makes room in a column for as much as another holds.
func reserve(c, more *batch.Column) {
	c.Ints, c.Floats, c.Wides = Room(c.Ints, len(more.Ints)), Room(c.Floats, len(more.Floats)), Room(c.Wides, len(more.Wides))
	c.Ends, c.Bytes = Room(c.Ends, len(more.Ends)), Room(c.Bytes, len(more.Bytes))
}

// Room returns the values with room for more. It at least doubles a slice that is too short, so that growth copies little.
func Room[T any](values []T, more int) []T {
	if len(values)+more <= cap(values) {
		return values
	}
	return append(useHugePages(make([]T, 0, len(values)+max(more, len(values)))), values...)
}

// Extend lengthens a slice, whose room has never been written, to at least n with zeros.
func Extend[T any](values []T, n int) []T {
	return Room(values, n-len(values))[:max(n, len(values))]
}
