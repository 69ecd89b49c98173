package aggregate

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// maxCount bounds how often a partial row may say that a value came.
const maxCount = 1 << 53

// multiset keeps each group's distinct rows, and how often each came. It travels as a blob of counts and rows, in order.
type multiset struct {
	*holistic
	members
	counts []int64
	// written estimates the bytes of results that repeat their values, which are held too once they are made.
	written float64
}

// sorted is a group's distinct rows.
type sorted struct {
	columns []batch.Column
	counts  []int64 // by row of the columns
	rows    []int32 // the group's, in order
}

func newMultiset(h *holistic) *multiset {
	types := slices.Clone(h.Args)
	for i, t := range types {
		if t == batch.JSON && !h.Distinct { // so that each keeps its spelling
			types[i] = batch.Text
		}
	}
	return &multiset{holistic: h, members: newMembers(types)}
}

func (s *multiset) Grow(groups int) { s.last = keys.Extend(s.last, groups) }
func (s *multiset) Size() int       { return s.size() + 8*len(s.counts) + int(min(s.written, maxCount)) }

func (s *multiset) Add(groups []int32, args []batch.Column, weights []int64) {
	if s.repeats { // a sampled row is not made up again
		weights = nil
	}
	s.add(groups, args, weights)
}

func (s *multiset) add(groups []int32, args []batch.Column, counts []int64) {
	args = slices.Clone(args)
	for i := range args {
		args[i].Type = s.table.Keys.Columns[1+i].Type
	}
	ids, value := s.number(groups, args), &args[0]
	s.counts = keys.Extend(s.counts, s.table.Len())
	for row, id := range ids {
		n := weight(counts, row)
		if n <= 0 || value.IsNull(row) && !s.keepsNulls || s.Distinct && s.counts[id] > 0 {
			continue
		}
		if s.Distinct {
			n = 1
		}
		if s.counts[id] == 0 {
			s.link(id)
		}
		s.counts[id] += n
		if s.repeats {
			width := 8
			if value.Type.IsBytes() {
				width = len(value.At(row))
			}
			s.written += float64(n) * float64(width+len(s.Separator))
		}
	}
}

// each visits the groups in turn.
func (s *multiset) each(groups []int32, visit func(sorted)) {
	var ids []int32
	ends := make([]int, len(groups))
	for i, group := range groups {
		ids = s.appendLinked(ids, group)
		ends[i] = len(ids)
	}
	all := sorted{columns: s.table.Take(ids).Columns[1:], counts: make([]int64, len(ids))}
	for row, id := range ids {
		all.counts[row] = s.counts[id]
	}
	for i := range all.columns {
		all.columns[i].Type = s.Args[i]
		for row := range all.columns[i].Floats {
			all.columns[i].Floats[row] += 0 // -0 becomes 0, so that the order of rows does not show
		}
	}
	rows, start := keys.Sequence[int32](len(ids)), 0
	for _, end := range ends {
		if all.rows, start = rows[start:end], end; len(all.rows) > 1 {
			keys.Sort(all.rows, all.columns, s.Order)
		}
		visit(all)
	}
}

func (s *multiset) Partial(groups []int32) []batch.Column {
	out, before := batch.Column{Type: batch.Blob}, make([]int64, len(s.Args))
	s.each(groups, func(group sorted) {
		w := wire.Writer{Data: out.Bytes}
		clear(before)
		for _, row := range group.rows {
			w.Uint(uint64(group.counts[row]))
			for i := range group.columns {
				c := &group.columns[i]
				w.Bool(c.IsNull(int(row)))
				if !c.IsNull(int(row)) {
					before[i] = writeValue(&w, c, int(row), before[i])
				}
			}
		}
		out.Bytes = w.Data
		out.EndValue()
	})
	return []batch.Column{out}
}

func (s *multiset) Merge(groups []int32, partial []batch.Column) error {
	columns, before := make([]batch.Column, len(s.Args)), make([]int64, len(s.Args))
	for i, t := range s.Args {
		columns[i].Type = t
	}
	var owners []int32
	var counts []int64
	for row, group := range groups {
		clear(before)
		for r := (wire.Reader{Data: partial[0].At(row)}); len(r.Data) > 0; {
			count := r.Uint()
			for i := range columns {
				if r.Bool() {
					columns[i].AppendNull()
				} else {
					before[i] = readValue(&r, &columns[i], before[i])
				}
			}
			if r.Err() != nil || count > maxCount {
				return wire.ErrCorrupt
			}
			if owners, counts = append(owners, group), append(counts, int64(count)); len(owners) == mergeStride {
				s.add(owners, columns, counts)
				owners, counts = owners[:0], counts[:0]
				for i := range columns {
					columns[i].Truncate(0)
				}
			}
		}
	}
	s.add(owners, columns, counts)
	return nil
}

func (s *multiset) Final(groups []int32) batch.Column {
	out := batch.Column{Type: s.result}
	s.each(groups, func(group sorted) {
		if len(group.rows) == 0 {
			out.AppendNull()
		} else {
			s.finish(&out, group)
		}
	})
	return out
}
