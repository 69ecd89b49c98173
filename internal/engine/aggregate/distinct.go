package aggregate

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

// mergeStride is how many values of a partial set are decoded at a time.
const mergeStride = 4096

// distinct keeps each group's set of values, and applies another function to it at the end. A set travels as a blob of
// its values in order, with integers as differences.
type distinct struct {
	inner    Function
	counting bool
	members  // those that are not NULL are linked
	sizes    []int64
}

func newDistinct(inner Function, counting bool) *distinct {
	return &distinct{inner: inner, counting: counting, members: newMembers(inner.Args)}
}

func (s *distinct) Grow(groups int) {
	s.last, s.sizes = keys.Extend(s.last, groups), keys.Extend(s.sizes, groups)
}
func (s *distinct) Size() int { return s.size() + 8*len(s.sizes) }

func (s *distinct) Add(groups []int32, args []batch.Column, _ []int64) {
	known := s.table.Len()
	s.number(groups, args[:1])
	for pair := known; pair < s.table.Len(); pair++ {
		if !s.table.Keys.Columns[1].IsNull(pair) {
			s.sizes[s.link(int32(pair))]++
		}
	}
}

// appendSorted appends the numbers of a group's members, in the order of their values.
func (s *distinct) appendSorted(pairs []int32, group int32) []int32 {
	start := len(pairs)
	pairs = s.appendLinked(pairs, group)
	if !s.table.Ascending() {
		keys.Sort(pairs[start:], s.table.Keys.Columns, []keys.Order{{Column: 1}})
	}
	return pairs
}

func (s *distinct) Partial(groups []int32) []batch.Column {
	out, values := batch.Column{Type: batch.Blob}, &s.table.Keys.Columns[1]
	var pairs []int32
	for _, group := range groups {
		w, before := wire.Writer{Data: out.Bytes}, int64(0)
		pairs = s.appendSorted(pairs[:0], group)
		for _, pair := range pairs {
			before = writeValue(&w, values, int(pair), before)
		}
		out.Bytes = w.Data
		out.EndValue()
	}
	return []batch.Column{out}
}

func (s *distinct) Merge(groups []int32, partial []batch.Column) error {
	values := []batch.Column{{Type: s.inner.Args[0]}}
	var owners []int32
	for row, group := range groups {
		r, before := wire.Reader{Data: partial[0].At(row)}, int64(0)
		for len(r.Data) > 0 {
			before = readValue(&r, &values[0], before)
			owners = append(owners, group)
			if len(owners) == mergeStride {
				s.Add(owners, values, nil)
				owners = owners[:0]
				values[0].Truncate(0)
			}
		}
		if err := r.Err(); err != nil {
			return err
		}
	}
	s.Add(owners, values, nil)
	return nil
}

func (s *distinct) Final(groups []int32) batch.Column {
	if s.counting {
		return batch.Column{Type: batch.BigInt, Ints: xslices.Gather(s.sizes, groups)}
	}
	var pairs, owners []int32
	for i, group := range groups {
		pairs = s.appendSorted(pairs, group)
		for len(owners) < len(pairs) {
			owners = append(owners, int32(i))
		}
	}
	inner := s.inner.New()
	inner.Grow(len(groups))
	inner.Add(owners, []batch.Column{s.table.Keys.Columns[1].Take(pairs)}, nil)
	return inner.Final(keys.Sequence[int32](len(groups)))
}

// writeValue appends a value that is not NULL. An integer is written as its difference from before, and returned.
func writeValue(w *wire.Writer, c *batch.Column, row int, before int64) int64 {
	switch {
	case c.Type.IsBytes():
		w.Bytes(c.At(row))
	case c.Type == batch.Double:
		w.Float(c.Floats[row] + 0)
	case c.Type == batch.HugeInt:
		w.Int(c.Wides[row].Hi)
		w.Uint(c.Wides[row].Lo)
	default:
		w.Int(c.Ints[row] - before)
		return c.Ints[row]
	}
	return 0
}

// readValue undoes writeValue.
func readValue(r *wire.Reader, c *batch.Column, before int64) int64 {
	switch {
	case c.Type.IsBytes():
		c.AppendBytes(r.Bytes())
	case c.Type == batch.Double:
		c.AppendFloat(r.Float())
	case c.Type == batch.HugeInt:
		c.AppendWide(batch.Int128{Hi: r.Int(), Lo: r.Uint()})
	default:
		before += r.Int()
		c.AppendInt(before)
	}
	return before
}
