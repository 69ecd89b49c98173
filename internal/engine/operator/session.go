package operator

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Session is a GROUP BY over sessions: runs of rows with the same keys, no two neighbours further apart than Gap. The
// input's first column is the time. The output has the session's start there, and its end in one more column.
type Session struct {
	Grouping
	Gap int64
}

func (s *Session) key() string                      { return fmt.Sprint("session ", s.Grouping.key(), " ", s.Gap) }
func (s *Session) reach(st *stage, _ int) int64     { return Later(st.inlets[0].clock.Lag, s.Gap) }
func (s *Session) grain() int64                     { return s.Gap }
func (s *Session) splitKeys(*inlet) []int           { return keys.Sequence[int](s.Keys)[1:] }
func (s *Session) newCollector(in *inlet) collector { return newSpans(s, in) }
func (s *Session) newState(st *stage) state         { return &sessions{spans: newSpans(s, st.inlets[0])} }

func (s *Session) prune(_ []bool, inputs []Input) (Operator, [][]bool) {
	return s, [][]bool{all(len(inputs[0].Types))}
}

// sessions is a Session's state in a root.
type sessions struct {
	*spans
	// Open spans by their times. An entry is put right, or dropped, when it comes to the top.
	byFirst, byLast timeHeap
	indexed         int
	// recent has the closed sessions on which later stages may still rest, less any that started no earlier than one
	// that closed after it.
	recent []closure
}

type closure struct{ due, first int64 }

func (s *sessions) add(_ int, rows *batch.Batch)         { s.spans.add(rows) }
func (s *sessions) merge(_ int, rows *batch.Batch) error { return s.spans.merge(rows) }
func (s *sessions) due(last int64) int64                 { return s.in.clock.due(Later(last, s.spec.Gap)) }

func (s *sessions) index() {
	for _, id := range s.moved {
		s.byFirst.push(timed{s.all[id].first, id})
	}
	for s.moved = s.moved[:0]; s.indexed < len(s.all); s.indexed++ {
		s.byLast.push(timed{s.all[s.indexed].last, int32(s.indexed)})
	}
}

func (s *sessions) next(int64) int64 {
	for s.index(); len(s.byLast) > 0; {
		top := s.byLast[0]
		span := s.all[top.id]
		if span.into == top.id && span.last == top.time {
			return s.due(top.time)
		}
		if s.byLast.pop(); span.into == top.id {
			s.byLast.push(timed{span.last, top.id})
		}
	}
	return batch.MaxTime
}

func (s *sessions) advance(_ *pass, from, to int64, emit emitter) error {
	var ids []int32
	for s.next(from) <= to && len(s.byLast) > 0 {
		id := s.byLast.pop().id
		span := &s.all[id]
		span.into, s.byKey[span.key] = closed, s.byKey[span.key][1:]
		s.remember(closure{s.due(span.last), span.first})
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return nil
	}
	err := inPieces(s.sorted(ids), s.final, emit)
	if s.ended += len(ids); 2*s.ended > len(s.all) {
		fresh := newSpans(s.spec, s.in)
		mustMerge(inPieces(s.live(), s.partial, fresh.merge))
		*s = sessions{spans: fresh, recent: s.recent}
	}
	return err
}

// sorted orders spans by their last times, and then by their keys.
func (s *sessions) sorted(ids []int32) []int32 {
	columns, lasts := s.identify(ids)
	columns[0] = lasts
	order := keys.Sequence[int32](len(ids))
	keys.Sort(order, columns, keys.Ascending(keys.Sequence[int](len(columns))...))
	for i, place := range order {
		order[i] = ids[place]
	}
	return order
}

func (s *sessions) final(ids []int32) *batch.Batch {
	columns, ends := s.identify(ids)
	for i := range ends.Ints {
		ends.Ints[i] += s.spec.Gap
	}
	return &batch.Batch{Len: len(ids), Columns: append(s.accumulators.final(columns, ids), ends)}
}

func (s *sessions) remember(c closure) {
	if s.in.reach() == Never {
		return
	}
	for len(s.recent) > 0 && s.recent[len(s.recent)-1].first >= c.first {
		s.recent = s.recent[:len(s.recent)-1]
	}
	s.recent = append(s.recent, c)
}

// neededAfter returns a time such that later input is enough to rebuild every session that falls due after exactAfter.
// It leaves a whole gap before the earliest, so that no stray row from before can join it.
func (s *sessions) neededAfter(exactAfter int64) int64 {
	for len(s.recent) > 0 && s.recent[0].due <= exactAfter {
		s.recent = s.recent[1:]
	}
	for s.index(); len(s.byFirst) > 0 && s.all[s.byFirst[0].id].into != s.byFirst[0].id; {
		s.byFirst.pop()
	}
	first := batch.MaxTime
	if len(s.recent) > 0 {
		first = s.recent[0].first
	}
	if len(s.byFirst) > 0 {
		first = min(first, s.byFirst[0].time)
	}
	return Later(first, -s.spec.Gap-1)
}

func (s *sessions) save(w *wire.Writer) {
	s.layout().save(w, s.live(), s.partial)
	w.Count(len(s.recent))
	for _, c := range s.recent {
		w.Int(c.due)
		w.Int(c.first)
	}
}

func (s *sessions) load(r *wire.Reader) error {
	err := s.layout().load(r, s.spans.merge)
	for range r.Count() {
		s.recent = append(s.recent, closure{r.Int(), r.Int()})
	}
	return err
}
