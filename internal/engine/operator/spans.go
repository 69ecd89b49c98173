package operator

import (
	"slices"
	"sort"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// span is a session, or the piece of one that an edge has seen.
type span struct {
	first, last int64
	key         int32
	// into is the span's own number while it is open, the number of one that has absorbed it, or closed.
	into int32
}

const closed = -1

// spans groups rows into sessions. Its partial rows have a span's first time, its keys, its states and its length.
type spans struct {
	spec *Session
	in   *inlet
	open keyed[[]int32] // the open spans, in order of time
	all  []span
	accumulators
	ids   []int32
	ended int     // how many are not open
	moved []int32 // those that are new, or have an earlier first time, for a root to index
}

func newSpans(spec *Session, in *inlet) *spans {
	return &spans{spec: spec, in: in, open: newKeyed[[]int32](in.types[1:spec.Keys]), accumulators: newAccumulators(spec.Calls)}
}

func spanEnd(partial *batch.Batch, row int) int64 {
	return Later(partial.Columns[0].Ints[row], max(0, partial.Columns[len(partial.Columns)-1].Ints[row]))
}

func (s *spans) layout() layout { return fullLayout(batch.Types(s.partial(nil).Columns)) }

func (s *spans) size() int {
	if len(s.all) == 0 {
		return 0
	}
	return s.open.size() + 8*len(s.open.values) + 64*len(s.all) + s.accumulators.size()
}

func (s *spans) add(rows *batch.Batch) {
	s.accumulators.add(s.find(rows, func(row int) int64 { return rows.Columns[0].Ints[row] }), rows)
}

func (s *spans) merge(rows *batch.Batch) error {
	return s.accumulators.merge(s.find(rows, func(row int) int64 { return spanEnd(rows, row) }), rows.Columns[s.spec.Keys:])
}

// find returns the span of each row, having joined the spans that the rows bridge.
func (s *spans) find(rows *batch.Batch, last func(row int) int64) []int32 {
	s.ids = s.open.find(s.ids, rows.Columns[1:s.spec.Keys], rows.Len)
	var absorbed []int32
	for row, key := range s.ids {
		s.ids[row] = s.place(key, rows.Columns[0].Ints[row], last(row), &absorbed)
	}
	s.grow(len(s.all))
	if len(absorbed) > 0 {
		states := s.accumulators.partial(nil, absorbed)
		mustMerge(s.accumulators.merge(s.survivors(absorbed), states))
		s.survivors(s.ids)
		s.ended += len(absorbed)
	}
	return s.ids
}

func (s *spans) place(key int32, first, last int64, absorbed *[]int32) int32 {
	open := s.open.values[key]
	from := sort.Search(len(open), func(i int) bool { return Later(s.all[open[i]].last, s.spec.Gap) >= first })
	to := from
	for to < len(open) && s.all[open[to]].first <= Later(last, s.spec.Gap) {
		to++
	}
	if from == to {
		id := int32(len(s.all))
		s.all, s.moved = append(keys.Room(s.all, 1), span{first, last, key, id}), append(keys.Room(s.moved, 1), id)
		s.open.values[key] = slices.Insert(open, from, id)
		return id
	}
	id := open[from]
	if first < s.all[id].first {
		s.all[id].first, s.moved = first, append(s.moved, id)
	}
	s.all[id].last = max(last, s.all[open[to-1]].last)
	for _, other := range open[from+1 : to] {
		s.all[other].into, *absorbed = id, append(*absorbed, other)
	}
	s.open.values[key] = slices.Delete(open, from+1, to)
	return id
}

// survivors replaces each span with the open one that has absorbed it.
func (s *spans) survivors(ids []int32) []int32 {
	for i, id := range ids {
		for s.all[id].into != id {
			s.all[id].into = s.all[s.all[id].into].into
			id = s.all[id].into
		}
		ids[i] = id
	}
	return ids
}

func (s *spans) live() []int32 { return slices.Concat(s.open.values...) }

// identify returns the spans' first times and keys, and a column of their last times.
func (s *spans) identify(ids []int32) ([]batch.Column, batch.Column) {
	firsts, lasts, keyIDs := make([]int64, len(ids)), make([]int64, len(ids)), make([]int32, len(ids))
	for i, id := range ids {
		firsts[i], lasts[i], keyIDs[i] = s.all[id].first, s.all[id].last, s.all[id].key
	}
	columns := append([]batch.Column{{Type: batch.Timestamp, Ints: firsts}}, s.open.table.Take(keyIDs).Columns...)
	return columns, batch.Column{Type: batch.Timestamp, Ints: lasts}
}

func (s *spans) partial(ids []int32) *batch.Batch {
	columns, lengths := s.identify(ids)
	for i, first := range columns[0].Ints {
		lengths.Ints[i] -= first
	}
	return &batch.Batch{Len: len(ids), Columns: append(s.accumulators.partial(columns, ids), lengths)}
}

// flush hands spans on in the order in which they were made, which is nearly that of time.
func (s *spans) flush(emit emitter) collector {
	ids := s.live()
	slices.Sort(ids)
	_ = inPieces(ids, s.partial, emit)
	return nil
}
