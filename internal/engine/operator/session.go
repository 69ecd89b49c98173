package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

// Session is a GROUP BY over sessions: runs of rows with the same keys, no two neighbours further apart than Gap. The
// input's first column is the time. The output has the session's start there, and its end in one more column.
type Session struct {
	Grouping
	Gap int64
}

func (s *Session) newCollector(in *inlet) collector { return newSpans(s, in) }

func (s *Session) define(in meaning) meaning {
	return s.Grouping.define(in.after("session gap %d", s.Gap)).adding("end")
}

func (s *Session) traits(clocks []Clock) traits {
	in := s.input(clocks[0])
	in.retention, in.keys, in.end = Later(in.retention, s.Gap), keys.Sequence[int](s.Keys)[1:], spanEnd
	in.gap = s.Gap
	return traits{inputs: []inputTraits{in}, granularity: s.Gap, summarises: true, withholds: true, needs: in.edgeNeeds}
}

func (s *Session) newState(st *stage) state {
	state := &sessions{}
	state.start(newSpans(s, st.inlets[0]))
	return state
}

func (s *Session) prune(_ []bool, inputs []Input) (Operator, [][]bool) {
	return s, [][]bool{all(len(inputs[0].Types))}
}

// sessions is a Session's state in a root.
type sessions struct {
	*spans
	// Each open span has a timer for its end, once it is among the first indexed. starts finds the earliest to begin.
	ends, starts timers
	indexed      int
	// recent has the closed sessions on which later stages may still rest, less any that started no earlier than one
	// that closed after it.
	recent []closure
}

type closure struct{ due, first int64 }

func (s *sessions) add(_ int, rows *batch.Batch) { s.spans.add(rows) }

// start takes over spans that have no timers yet.
func (s *sessions) start(spans *spans) {
	s.spans, s.indexed = spans, 0
	s.ends = timers{clock: s.in.clock, current: func(id int32) (int64, bool) { return s.end(id), s.all[id].into == id }}
	s.starts = timers{current: func(id int32) (int64, bool) { return s.all[id].first, s.all[id].into == id }}
}

func (s *sessions) end(id int32) int64 { return Later(s.all[id].last, s.spec.Gap) }

func (s *sessions) setTimers() {
	for _, id := range s.moved {
		s.starts.set(id, s.all[id].first)
	}
	s.moved = s.moved[:0]
	for ; s.indexed < len(s.all); s.indexed++ {
		s.ends.set(int32(s.indexed), s.end(int32(s.indexed)))
	}
}

func (s *sessions) deadline(int64) int64 {
	s.setTimers()
	return s.ends.deadline()
}

func (s *sessions) advance(rt *runtime, to int64, emit emitter) error {
	s.setTimers()
	var whole []int32
	for _, id := range s.ends.fire(to) {
		span, due := &s.all[id], s.in.clock.due(s.end(id))
		span.into, s.open.values[span.key] = closed, s.open.values[span.key][1:]
		s.ended++
		s.remember(closure{due, span.first})
		// A session that may have begun in missed input is left out, and so is what rests on it.
		if rt.missed == batch.MinTime || span.first > Later(rt.missed, s.spec.Gap) {
			whole = append(whole, id)
		} else if stage := s.in.stage; stage.feedsStage() && stage.warmUp != Never {
			rt.withhold(Later(due, stage.warmUp))
		}
	}
	err := inPieces(s.sorted(whole), s.final, emit)
	if 2*s.ended > len(s.all) {
		fresh := newSpans(s.spec, s.in)
		mustMerge(inPieces(s.live(), s.partial, fresh.merge))
		s.start(fresh)
	}
	return err
}

// sorted orders spans by their last times, and then by their keys.
func (s *sessions) sorted(ids []int32) []int32 {
	if len(ids) < 2 {
		return ids
	}
	columns, lasts := s.identify(ids)
	columns[0] = lasts
	order := keys.Sequence[int32](len(ids))
	keys.Sort(order, columns, keys.Ascending(keys.Sequence[int](len(columns))...))
	return xslices.Gather(ids, order)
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

// replayAfter leaves a whole gap before the earliest session, so that no stray row from before can join it.
func (s *sessions) replayAfter(watermark int64) int64 {
	for len(s.recent) > 0 && s.recent[0].due <= watermark {
		s.recent = s.recent[1:]
	}
	s.setTimers()
	first := s.starts.earliest()
	if len(s.recent) > 0 {
		first = min(first, s.recent[0].first)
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
	err := s.layout().load(r, s.merge)
	for range r.Count() {
		s.recent = append(s.recent, closure{r.Int(), r.Int()})
	}
	return err
}
