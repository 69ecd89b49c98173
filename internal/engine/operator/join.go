package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Join pairs the rows of two inputs whose keys are equal, and whose times differ by Low to High (right less left). Its
// output has the columns of both. A pair is due when both its rows are; a row with no match, when none can come.
//
// Either both clocks have the lag Never, or neither has. With no clock columns, every time counts as 0.
type Join struct {
	Keys      [2][]int
	Low, High int64
	// Condition, if set, is what else a pair must meet.
	Condition *expr.Expr
	// Outer says whose rows are kept when they have no match.
	Outer     [2]bool
	needed    []bool
	leftWidth int
}

func (j *Join) newCollector(in *inlet) collector { return &rowCollector{shape: in.layout} }

func (j *Join) define(in meaning) meaning {
	right := meaning{columns: in.columns[j.leftWidth:]}
	return in.after("join %q with %q from %d to %d if %s outer %t %t",
		in.of(j.Keys[0]...), right.of(j.Keys[1]...), j.Low, j.High, in.value(j.Condition), j.Outer[0], j.Outer[1])
}

func (j *Join) prune(needed []bool, inputs []Input) (Operator, [][]bool) {
	pruned := *j
	reads, width := withCondition(needed, j.Condition), len(inputs[0].Types)
	pruned.needed, pruned.leftWidth = needed, width
	return &pruned, [][]bool{with(reads[:width], j.Keys[0]...), with(reads[width:], j.Keys[1]...)}
}

// farthest returns the most by which the other side's time can be later than a side's in a pair.
func (j *Join) farthest(side int) int64 {
	if side == 0 {
		return j.High
	}
	return -j.Low
}

// Lifetime returns how long after its time a row of one side is done with, given the lags of the two clocks.
func (j *Join) Lifetime(side int, lags [2]int64) int64 {
	return max(lags[side], Later(lags[1-side], j.farthest(side)))
}

func (j *Join) traits(clocks []Clock) traits {
	t := traits{granularity: GCD(j.Low, j.High), monotonic: !j.Outer[0] && !j.Outer[1]}
	lags := [2]int64{clocks[0].Lag, clocks[1].Lag}
	for side, clock := range clocks {
		retention := j.Lifetime(side, lags)
		if j.Outer[1-side] { // it decides whether its partners are emitted alone
			retention = max(retention, Later(j.Lifetime(1-side, lags), j.farthest(side)))
		}
		t.inputs = append(t.inputs, inputTraits{retention: retention, keys: j.Keys[side], due: clock.due})
	}
	return t
}

func (j *Join) newState(s *stage) state {
	state := &joining{spec: j}
	var lags [2]int64
	for i, in := range s.inlets {
		if in.clock.Lag != Never {
			lags[i] = in.clock.Lag
		}
	}
	for i, in := range s.inlets {
		state.sides[i] = &joinSide{queue: newQueue(in), active: batch.Empty(in.types), lag: lags[i], lifetime: j.Lifetime(i, lags)}
	}
	state.byKey = newKeyed[[2]rowList](batch.Types(pick(state.sides[0].active, j.Keys[0])))
	return state
}

// joining is a Join's state. Rows wait in a queue until they are due, and then enter one at a time in a fixed order:
// each meets the other side's rows that have entered and not yet expired.
type joining struct {
	spec  *Join
	sides [2]*joinSide
	byKey keyed[[2]rowList]
}

// rowList is the ends of a list of one side's active rows. They and the links hold a row's number plus one.
type rowList struct{ head, tail int32 }

type joinSide struct {
	queue
	lag, lifetime int64
	// active has rows in order of time. Those from expired up to entered can be met.
	active           *batch.Batch
	expired, entered int
	keyOf            []int32 // -1 for a row that can match nothing
	matched          []bool
	after            []int32 // the links of the rowLists
}

func (s *joinSide) time(row int) int64 { return s.in.clock.at(s.active, row) }

// enter puts a side's next row at the end of its key's list.
func (j *joining) enter(side int) {
	s := j.sides[side]
	key := s.keyOf[s.entered]
	s.entered++
	if key < 0 {
		return
	}
	list, link := &j.byKey.values[key][side], int32(s.entered)
	if list.head == 0 {
		list.head = link
	} else {
		s.after[list.tail-1] = link
	}
	list.tail = link
}

func (j *joining) add(side int, rows *batch.Batch) { keys.Append(j.sides[side].rows, rows) }

func (j *joining) size() int {
	size := j.byKey.size()
	for _, s := range j.sides {
		size += s.size() + s.active.Size() + 9*s.active.Len
	}
	return size
}

func (j *joining) replayAfter(int64) int64 { return batch.MaxTime }

func (j *joining) deadline(watermark int64) int64 {
	deadline := batch.MaxTime
	for i, s := range j.sides {
		deadline = min(deadline, s.deadline(watermark))
		if j.spec.Outer[i] && s.expired < s.entered {
			deadline = min(deadline, Later(s.time(s.expired), s.lifetime))
		}
	}
	return deadline
}

// activate appends rows, which have yet to enter.
func (j *joining) activate(side int, rows *batch.Batch) {
	s, columns := j.sides[side], pick(rows, j.spec.Keys[side])
	ids := j.byKey.find(nil, columns, rows.Len)
	if s.in.clock.Column >= 0 {
		columns = append(columns, rows.Columns[s.in.clock.Column])
	}
	for row := range ids {
		if anyNull(columns, row) {
			ids[row] = -1
		}
	}
	keys.Append(s.active, rows)
	s.keyOf = append(keys.Room(s.keyOf, len(ids)), ids...)
	s.matched, s.after = keys.Extend(s.matched, s.active.Len), keys.Extend(s.after, s.active.Len)
}

func (j *joining) advance(rt *runtime, to int64, emit emitter) error {
	pairs := &pairing{condition: j.spec.Condition, needed: j.spec.needed, pass: &rt.pass, next: func(f flow) error { return emit(f.Batch) }}
	for i, s := range j.sides {
		_ = inPieces(s.sort(s.release(to)), s.rows.Take, func(rows *batch.Batch) error {
			j.activate(i, rows)
			return nil
		})
		s.compact()
		pairs.sides[i] = s.active
		if j.spec.Outer[i] {
			pairs.matched[i] = s.matched
		}
	}
	for pairs.err == nil {
		side, due := j.earliest(func(s *joinSide) (int, int, int64) { return s.entered, s.active.Len, s.lag })
		if side < 0 {
			break
		}
		j.expire(Later(due, -1), pairs)
		j.meet(side, pairs)
	}
	j.expire(to, pairs)
	err := pairs.flush()
	j.compact()
	return err
}

// earliest returns the side whose row at a place, if that is before an end, comes first with a delay; or -1.
func (j *joining) earliest(of func(*joinSide) (place, end int, delay int64)) (side int, at int64) {
	side = -1
	for i, s := range j.sides {
		if place, end, delay := of(s); place < end {
			if t := Later(s.time(place), delay); side < 0 || t < at {
				side, at = i, t
			}
		}
	}
	return side, at
}

// meet pairs a side's next row with those of the other, and lets it enter.
func (j *joining) meet(side int, pairs *pairing) {
	s, other := j.sides[side], j.sides[1-side]
	if key := s.keyOf[s.entered]; key >= 0 {
		t := s.time(s.entered)
		from, to := Later(t, -j.spec.farthest(1-side)), Later(t, j.spec.farthest(side))
		var pair [2]int32
		pair[side] = int32(s.entered)
		for link := j.byKey.values[key][1-side].head; link > 0 && other.time(int(link-1)) <= to; link = other.after[link-1] {
			if other.time(int(link-1)) >= from {
				pair[1-side] = link - 1
				pairs.add(pair[0], pair[1])
			}
		}
	}
	j.enter(side)
}

// expire retires the rows that nothing due after the watermark can match.
func (j *joining) expire(watermark int64, pairs *pairing) {
	for {
		side, at := j.earliest(func(s *joinSide) (int, int, int64) { return s.expired, s.entered, s.lifetime })
		if side < 0 || at > watermark || at == batch.MaxTime && j.entering() {
			return
		}
		s := j.sides[side]
		if key := s.keyOf[s.expired]; key >= 0 {
			j.byKey.values[key][side].head = s.after[s.expired]
		}
		if j.spec.Outer[side] {
			pair := [2]int32{-1, -1}
			pair[side] = int32(s.expired)
			pairs.add(pair[0], pair[1])
		}
		s.expired++
	}
}

func (j *joining) entering() bool {
	return j.sides[0].entered < j.sides[0].active.Len || j.sides[1].entered < j.sides[1].active.Len
}

// compact forgets the rows that have expired, and their keys, once they outnumber the rest.
func (j *joining) compact() {
	old := j.sides
	if 2*(old[0].expired+old[1].expired) <= old[0].entered+old[1].entered {
		return
	}
	j.byKey.keep(nil)
	for i, s := range old {
		j.sides[i] = &joinSide{queue: s.queue, active: batch.Empty(s.in.types), lag: s.lag, lifetime: s.lifetime}
	}
	for i, s := range old {
		j.reenter(i, s.active.Slice(s.expired, s.entered))
		copy(j.sides[i].matched, s.matched[s.expired:])
	}
}

// reenter appends rows that have met their partners so far.
func (j *joining) reenter(side int, rows *batch.Batch) {
	j.activate(side, rows)
	for range rows.Len {
		j.enter(side)
	}
}

func (j *joining) save(w *wire.Writer) {
	for _, s := range j.sides {
		s.save(w)
		s.in.save(w, keys.Sequence[int32](s.entered)[s.expired:], s.active.Take)
		for _, matched := range s.matched[s.expired:s.entered] {
			w.Bool(matched)
		}
	}
}

func (j *joining) load(r *wire.Reader) error {
	for i, s := range j.sides {
		if err := s.load(r); err != nil {
			return err
		}
		err := s.in.load(r, func(rows *batch.Batch) error {
			j.reenter(i, rows)
			return nil
		})
		if err != nil {
			return err
		}
		for row := range s.matched {
			s.matched[row] = r.Bool()
		}
	}
	return r.Err()
}
