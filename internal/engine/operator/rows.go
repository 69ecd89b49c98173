package operator

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

// The most that a part or an emitted batch holds, unless one row is bigger.
const (
	pieceRows  = 8192
	pieceBytes = 1 << 20
)

// emitter receives batches. It must copy what it keeps of one that came from a chunk.
type emitter func(*batch.Batch) error

// layout describes the rows that an operator takes in. A column that nothing reads keeps its place but has no values,
// so pruning never renumbers columns. Such columns are left out on links and in snapshots.
type layout struct {
	types  []batch.Type
	needed []bool
}

func fullLayout(types []batch.Type) layout { return layout{types, all(len(types))} }

func all(n int) []bool { return slices.Repeat([]bool{true}, n) }

// with returns a copy of needed in which the given columns are set too. It passes over -1.
func with(needed []bool, columns ...int) []bool {
	needed = slices.Clone(needed)
	for _, column := range columns {
		if column >= 0 {
			needed[column] = true
		}
	}
	return needed
}

// stored returns the columns that are needed.
func (l layout) stored() []int {
	return slices.DeleteFunc(keys.Sequence[int](len(l.needed)), func(i int) bool { return !l.needed[i] })
}

// pack leaves out the columns that are not needed.
func (l layout) pack(rows *batch.Batch) *batch.Batch {
	return &batch.Batch{Len: rows.Len, Columns: pick(rows, l.stored())}
}

// unpack undoes pack, for rows that may have come from anywhere.
func (l layout) unpack(packed *batch.Batch) (*batch.Batch, error) {
	if packed == nil || packed.Len < 0 || len(packed.Columns) == 0 && packed.Len > pieceRows {
		return nil, fmt.Errorf("%w: a wrong number of rows", wire.ErrCorrupt)
	}
	rows, rest := batch.Empty(l.types), packed.Columns
	rows.Len = packed.Len
	for i, needed := range l.needed {
		if !needed {
			continue
		}
		if len(rest) == 0 || !wellFormed(&rest[0], l.types[i], packed.Len) {
			return nil, fmt.Errorf("%w: column %d is not %d values of %s", wire.ErrCorrupt, i+1, packed.Len, l.types[i])
		}
		rows.Columns[i], rest = rest[0], rest[1:]
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("%w: %d columns too many", wire.ErrCorrupt, len(rest))
	}
	return rows, nil
}

func wellFormed(c *batch.Column, t batch.Type, rows int) bool {
	values := len(c.Ints)
	switch {
	case t.IsBytes():
		values = len(c.Ends)
	case t == batch.Double:
		values = len(c.Floats)
	case t == batch.HugeInt:
		values = len(c.Wides)
	}
	return c.Type == t && values == rows && c.Len() == rows && (len(c.Nulls) == 0 || len(c.Nulls) == rows)
}

// save appends the chosen rows to a snapshot.
func (l layout) save(w *wire.Writer, ids []int32, take func([]int32) *batch.Batch) {
	_ = inPieces(ids, take, func(rows *batch.Batch) error {
		w.Bool(true)
		l.pack(rows).Encode(w)
		return nil
	})
	w.Bool(false)
}

// load undoes save.
func (l layout) load(r *wire.Reader, add emitter) error {
	for r.Bool() {
		rows, err := batch.Decode(r)
		if err == nil {
			rows, err = l.unpack(rows)
		}
		if err == nil {
			err = add(rows)
		}
		if err != nil {
			return err
		}
	}
	return r.Err()
}

// inPieces makes rows for the ids and emits them, a bounded number at a time.
func inPieces(ids []int32, take func([]int32) *batch.Batch, emit emitter) error {
	for piece := range slices.Chunk(ids, pieceRows) {
		if err := cut(take(piece), emit); err != nil {
			return err
		}
	}
	return nil
}

// cut emits the rows, halved until they are within bounds.
func cut(rows *batch.Batch, emit emitter) error {
	if rows.Len == 1 || rows.Len <= pieceRows && rows.Size() <= pieceBytes {
		return emit(rows)
	}
	if err := cut(rows.Slice(0, rows.Len/2), emit); err != nil {
		return err
	}
	return cut(rows.Slice(rows.Len/2, rows.Len), emit)
}

// repeatLimit returns how many rows to make at a time, where each has a row of every one of the batches.
func repeatLimit(sides ...*batch.Batch) int {
	width := 1
	for _, rows := range sides {
		width += rows.Size() / max(1, rows.Len)
	}
	return max(1, min(pieceRows, pieceBytes/width))
}

func pick(rows *batch.Batch, columns []int) []batch.Column {
	return xslices.Gather(rows.Columns, columns)
}

// only returns the rows without the values of columns that are not needed.
func only(rows *batch.Batch, needed []bool) *batch.Batch {
	out := &batch.Batch{Len: rows.Len, Columns: make([]batch.Column, len(needed))}
	for i := range needed {
		out.Columns[i].Type = rows.Columns[i].Type
		if needed[i] {
			out.Columns[i] = rows.Columns[i]
		}
	}
	return out
}

// takeOrNull appends to columns the needed columns of the chosen rows, where row -1 is all NULL.
func takeOrNull(columns []batch.Column, rows *batch.Batch, chosen []int32, needed []bool) []batch.Column {
	padded := slices.Contains(chosen, -1)
	for i := range rows.Columns {
		from := &rows.Columns[i]
		out := batch.Column{Type: from.Type}
		switch {
		case !needed[i]:
		case !padded:
			out = from.Take(chosen)
		default:
			for _, row := range chosen {
				if row < 0 {
					out.AppendNull()
				} else {
					out.AppendRow(from, int(row))
				}
			}
		}
		columns = append(columns, out)
	}
	return columns
}

// anyNull reports whether a row is NULL in any of the columns.
func anyNull(columns []batch.Column, row int) bool {
	for i := range columns {
		if columns[i].IsNull(row) {
			return true
		}
	}
	return false
}
