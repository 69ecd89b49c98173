package batch

// Batch is a number of rows, by column. Len stands apart because a batch may have no columns.
type Batch struct {
	Len     int
	Columns []Column
}

// New returns an empty batch.
func New(schema Schema) *Batch {
	b := &Batch{Columns: make([]Column, len(schema))}
	for i, field := range schema {
		b.Columns[i].Type = field.Type
	}
	return b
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
func (b *Batch) Fits(schema Schema) bool {
	if len(b.Columns) != len(schema) {
		return false
	}
	for i, field := range schema {
		if b.Columns[i].Type != field.Type {
			return false
		}
	}
	return true
}
