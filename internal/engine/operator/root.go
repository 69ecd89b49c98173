package operator

import (
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// ErrTooBig means that a root's state has passed its MaxSize.
var ErrTooBig = errors.New("the query's state is over its limit")

// state is a stage's memory in one root.
type state interface {
	// add takes in rows from another stage, and merge takes in those of a part.
	add(side int, rows *batch.Batch)
	merge(side int, rows *batch.Batch) error
	// advance emits what falls due after one watermark and up to another.
	advance(p *pass, from, to int64, emit emitter) error
	// next returns a watermark before which nothing that it holds falls due.
	next(from int64) int64
	size() int
	save(w *wire.Writer)
	load(r *wire.Reader) error
}

// Root holds all of a query's state.
type Root struct {
	// MaxSize, if set, makes Advance fail with ErrTooBig rather than let one stage flood another beyond so many bytes.
	MaxSize int

	graph     *Graph
	states    []state
	paced     []state
	watermark int64
	hold      int64
	missed    int64 // input up to this event time may be missing
	muted     int64 // results that are due up to this watermark may be partial
	pass      pass
}

// NewRoot returns a root with no state.
func (g *Graph) NewRoot() *Root {
	r := &Root{graph: g, watermark: batch.MinTime, hold: batch.MinTime, missed: batch.MinTime, muted: batch.MinTime}
	outputs := 0
	for _, s := range g.stages {
		r.states = append(r.states, s.newState(s))
		for _, out := range s.outlets {
			if out.to.stage == nil {
				outputs++
			}
		}
	}
	// Time moves from one due time to the next where the results of several stages must interleave, and where
	// overlapping windows would otherwise pile up in the stage after them.
	for i, s := range g.stages {
		if a, ok := s.Operator.(*Aggregate); outputs > 1 || ok && a.hops() && s.feedsStage() {
			r.paced = append(r.paced, r.states[i])
		}
	}
	return r
}

// Push takes in a part. Rows for results that have been emitted are counted as late.
func (r *Root) Push(p Part) error {
	in, rows, err := r.graph.open(p)
	if err != nil {
		return err
	}
	return r.states[in.stage.id].merge(in.side, r.timely(in, rows))
}

// timing returns when a row of a part falls due, from its time, and how many of the source's rows it stands for.
func (in *inlet) timing(rows *batch.Batch) (due func(t int64) int64, weight func(row int) int64) {
	due, count := in.clock.due, -1
	switch operator := in.stage.Operator.(type) {
	case *Aggregate:
		due, count = func(t int64) int64 { return operator.due(in.clock, t) }, operator.countColumn()
	case *Session:
		count = operator.countColumn()
	}
	return due, func(row int) int64 {
		if count < 0 {
			return 1
		}
		return max(1, rows.Columns[count].Ints[row])
	}
}

// Overdue counts the rows behind a part that fall due after one watermark and up to another.
func (r *Root) Overdue(p Part, from, to int64) (late int64) {
	in, rows, err := r.graph.open(p)
	if err != nil {
		return 0 // Push reports it
	}
	due, weight := in.timing(rows)
	for row := range rows.Len {
		if at := due(in.clock.at(rows, row)); from < at && at <= to {
			late += weight(row)
		}
	}
	return late
}

func (r *Root) timely(in *inlet, rows *batch.Batch) *batch.Batch {
	due, weight := in.timing(rows)
	earliest := batch.MaxTime
	for row := range rows.Len {
		earliest = min(earliest, in.clock.at(rows, row))
	}
	if due(earliest) > r.watermark {
		return rows
	}
	var kept []int32
	for row := range rows.Len {
		if due(in.clock.at(rows, row)) > r.watermark {
			kept = append(kept, int32(row))
		} else {
			r.pass.Late += weight(row)
		}
	}
	return rows.Take(kept)
}

// Advance emits all results that are due by the watermark, in order. MaxTime ends the input. After an error the root
// is of no more use.
func (r *Root) Advance(watermark int64, coverage float64, emit func(*batch.Batch) error) error {
	output := func(rows *batch.Batch) error {
		if r.watermark < r.muted {
			return nil
		}
		if r.graph.Coverage {
			rows = flow{Batch: rows}.extended(batch.Column{Type: batch.Double, Floats: slices.Repeat([]float64{coverage}, rows.Len)}).Batch
		}
		return cut(rows, emit)
	}
	for r.watermark < watermark {
		to := watermark
		if r.watermark < r.muted {
			to = min(to, r.muted)
		}
		for _, s := range r.paced {
			to = min(to, max(s.next(r.watermark), r.watermark+1))
		}
		for i, s := range r.graph.stages {
			err := r.states[i].advance(&r.pass, r.watermark, to, func(rows *batch.Batch) error { return r.pour(s, rows, output) })
			if err != nil {
				return err
			}
		}
		r.watermark = to
	}
	r.hold = max(r.hold, r.findHold())
	return nil
}

// Deadline returns the next watermark at which anything falls due, or MaxTime if nothing does before the input ends.
// Until the next Push, an Advance to any earlier watermark emits nothing.
func (r *Root) Deadline() int64 {
	deadline := batch.MaxTime
	for _, s := range r.states {
		deadline = min(deadline, s.next(r.watermark))
	}
	return deadline
}

// pour takes a stage's output to all that read it.
func (r *Root) pour(from *stage, rows *batch.Batch, output emitter) error {
	rows = r.whole(from, rows)
	for _, out := range from.outlets {
		err := runSteps(&r.pass, out.steps, flow{Batch: rows}, func(rows *batch.Batch) error {
			if out.to.stage == nil {
				return output(rows)
			}
			r.states[out.to.stage.id].add(out.to.side, only(rows, out.to.needed))
			if r.MaxSize > 0 && r.Size() > r.MaxSize {
				return ErrTooBig
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// TakeTally returns the rows dropped since the last call.
func (r *Root) TakeTally() Tally {
	tally := r.pass.Tally
	r.pass.Tally = Tally{}
	return tally
}

// HasLate reports whether the tally has late rows.
func (r *Root) HasLate() bool { return r.pass.Late > 0 }

// Size returns the bytes of state.
func (r *Root) Size() int {
	size := 0
	for _, s := range r.states {
		size += s.size()
	}
	return size
}
