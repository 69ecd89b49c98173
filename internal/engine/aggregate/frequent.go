package aggregate

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

const (
	maxTop       = 10_000
	minCounters  = 1000
	counterBytes = 64
)

// frequent is a Misra-Gries summary for each group. With c counters over n rows, a count is low by at most n/(c+1),
// however the summaries are merged (Agarwal et al., Mergeable Summaries, 2012).
type frequent struct {
	summaries []map[string]*int64 // by value, as writeValue gives it; JSON is in canonical form
	// spellings has, by counter, how the rows wrote a JSON value, if not in that form.
	spellings map[*int64][]byte
	canonical keys.Canonicalizer
	key       wire.Writer
	value     batch.Type
	top       int
	counters  int
	bytes     int
}

func bindFrequent(args []batch.Type, top float64) (Function, error) {
	if top < 1 || top > maxTop {
		return Function{}, fmt.Errorf("needs a number of values from 1 to %d", maxTop)
	}
	return Function{Args: args, Result: batch.JSON, New: func() State {
		return &frequent{value: args[0], top: int(top), counters: max(minCounters, 10*int(top)), spellings: map[*int64][]byte{}}
	}}, nil
}

func (s *frequent) Grow(groups int) { s.summaries = keys.Extend(s.summaries, groups) }
func (s *frequent) Size() int       { return s.bytes + 8*len(s.summaries) }

// add counts a value as writeValue gives it.
func (s *frequent) add(group int32, value []byte, n int64) {
	if s.value != batch.JSON {
		s.include(group, value, n)
		return
	}
	s.key.Data = s.key.Data[:0]
	s.key.Bytes(s.canonical.Of((&wire.Reader{Data: value}).Bytes()))
	s.include(group, s.key.Data, n)
	if bytes.Equal(value, s.key.Data) {
		return
	}
	if count := s.summaries[group][string(s.key.Data)]; count != nil && keys.Preferred(value, s.spellings[count]) {
		s.bytes += len(value) - len(s.spellings[count])
		s.spellings[count] = bytes.Clone(value)
	}
}

// appendShown appends a counter's value as the rows wrote it.
func (s *frequent) appendShown(dst []byte, value string, count *int64) []byte {
	if spelling := s.spellings[count]; spelling != nil {
		return append(dst, spelling...)
	}
	return append(dst, value...)
}

func (s *frequent) include(group int32, value []byte, n int64) {
	summary := s.summaries[group]
	if count := summary[string(value)]; count != nil {
		*count += n
		return
	}
	if summary == nil {
		summary = map[string]*int64{}
		s.summaries[group] = summary
		s.bytes += sketchBaseBytes
	}
	summary[string(value)] = new(n)
	s.bytes += len(value) + counterBytes
	if len(summary) > 2*s.counters {
		s.shrink(summary)
	}
}

// shrink takes the count of the first value that has no room from every count, and drops the values that have none
// left. It spares the least of those, so that there are always enough for an answer.
func (s *frequent) shrink(summary map[string]*int64) {
	counts := make([]int64, 0, len(summary))
	for _, count := range summary {
		counts = append(counts, *count)
	}
	slices.Sort(counts)
	cut := counts[len(counts)-1-s.counters]
	spared := make([]string, 0, s.top+1)
	for value, count := range summary {
		*count = max(0, *count-cut)
		if *count > 0 {
			continue
		}
		if len(spared) < s.top || value < spared[s.top-1] {
			place, _ := slices.BinarySearch(spared, value)
			spared = slices.Insert(spared, place, value)
			if len(spared) <= s.top {
				continue
			}
			value, spared = spared[s.top], spared[:s.top]
		}
		if len(s.spellings) > 0 {
			s.bytes -= len(s.spellings[summary[value]])
			delete(s.spellings, summary[value])
		}
		s.bytes -= len(value) + counterBytes
		delete(summary, value)
	}
}

func (s *frequent) Add(groups []int32, args []batch.Column, weights []int64) {
	var w wire.Writer
	for row, group := range groups {
		if !args[0].IsNull(row) {
			w.Data = w.Data[:0]
			writeValue(&w, &args[0], row, 0)
			s.add(group, w.Data, weight(weights, row))
		}
	}
}

func (s *frequent) Partial(groups []int32) []batch.Column {
	out := batch.Column{Type: batch.Blob}
	for _, group := range groups {
		w := wire.Writer{Data: out.Bytes}
		for _, value := range slices.Sorted(maps.Keys(s.summaries[group])) {
			count := s.summaries[group][value]
			w.Int(*count)
			w.Data = s.appendShown(w.Data, value, count)
		}
		out.Bytes = w.Data
		out.EndValue()
	}
	return []batch.Column{out}
}

func (s *frequent) Merge(groups []int32, partial []batch.Column) error {
	scratch := batch.Column{Type: s.value}
	for row, group := range groups {
		for r := (wire.Reader{Data: partial[0].At(row)}); len(r.Data) > 0; scratch.Truncate(0) {
			count := r.Int()
			value := r.Data
			readValue(&r, &scratch, 0)
			if r.Err() != nil {
				return r.Err()
			}
			value = value[:len(value)-len(r.Data)]
			s.add(group, value, count)
		}
	}
	return nil
}

func (s *frequent) Final(groups []int32) batch.Column {
	out := batch.Column{Type: batch.JSON}
	for _, group := range groups {
		if len(s.summaries[group]) == 0 {
			out.AppendNull()
			continue
		}
		entries := []batch.Column{{Type: batch.BigInt}, {Type: s.value}}
		for value, count := range s.summaries[group] {
			entries[0].AppendInt(*count)
			readValue(&wire.Reader{Data: s.appendShown(nil, value, count)}, &entries[1], 0)
		}
		rows := keys.Sequence[int32](entries[0].Len())
		keys.Sort(rows, entries, []keys.Order{{Column: 0, Descending: true}, {Column: 1}})
		separator := byte('[')
		for _, row := range rows[:min(s.top, len(rows))] {
			out.Bytes = expr.AppendJSON(append(out.Bytes, separator), &entries[1], int(row))
			separator = ','
		}
		out.AppendString("]")
	}
	return out
}
