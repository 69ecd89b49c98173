package operator

import (
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// ErrTooBig means that a root's state has passed its MaxSize.
var ErrTooBig = errors.New("the query's state is over its limit")

// Root holds all of a query's state.
type Root struct {
	// MaxSize, if set, makes Advance fail with ErrTooBig rather than let one stage flood another beyond so many bytes.
	MaxSize int

	graph  *Graph
	states []state // by stage
	rt     runtime
	hold   int64
}

// NewRoot returns a root with no state.
func (g *Graph) NewRoot() *Root {
	r := &Root{graph: g, rt: runtime{watermark: batch.MinTime, missed: g.missed, withheld: batch.MinTime}, hold: batch.MinTime}
	r.states = xslices.Map(g.stages, func(s *stage) state { return s.newState(s) })
	return r
}

// Push takes in a part. Rows for results that have been emitted are counted as late.
func (r *Root) Push(p Part) error {
	in, rows, err := r.graph.open(p)
	if err != nil {
		return err
	}
	state, rows := r.states[in.stage.index], r.timely(in, rows)
	if m, ok := state.(merger); ok {
		return m.merge(rows)
	}
	state.add(in.side, rows)
	return nil
}

// weight returns how many of the source's rows a row of a part stands for.
func (in *inlet) weight(rows *batch.Batch, row int) int64 {
	if in.count == nil {
		return 1
	}
	return max(1, in.count(rows, row))
}

// Overdue counts the rows behind a part that fall due after one watermark and up to another.
func (r *Root) Overdue(p Part, from, to int64) (late int64) {
	in, rows, err := r.graph.open(p)
	if err != nil {
		return 0 // Push reports it
	}
	for row := range rows.Len {
		if at := in.due(in.clock.at(rows, row)); from < at && at <= to {
			late += in.weight(rows, row)
		}
	}
	return late
}

func (r *Root) timely(in *inlet, rows *batch.Batch) *batch.Batch {
	earliest := batch.MaxTime
	for row := range rows.Len {
		earliest = min(earliest, in.clock.at(rows, row))
	}
	if in.due(earliest) > r.rt.watermark {
		return rows
	}
	var kept []int32
	for row := range rows.Len {
		if in.due(in.clock.at(rows, row)) > r.rt.watermark {
			kept = append(kept, int32(row))
		} else {
			r.rt.Late += in.weight(rows, row)
		}
	}
	return rows.Take(kept)
}

// Advance emits all results that are due by the watermark, in order. MaxTime ends the input. After an error the root
// is of no more use.
func (r *Root) Advance(watermark int64, coverage float64, emit func(*batch.Batch) error) error {
	output := func(rows *batch.Batch) error {
		if r.rt.watermark < r.rt.withheld {
			return nil
		}
		if r.graph.Coverage {
			rows = flow{Batch: rows}.extended(batch.Column{Type: batch.Double, Floats: slices.Repeat([]float64{coverage}, rows.Len)}).Batch
		}
		return cut(rows, emit)
	}
	for r.rt.watermark < watermark {
		to := r.nextStop(watermark)
		for i, s := range r.graph.stages {
			err := r.states[i].advance(&r.rt, to, func(rows *batch.Batch) error {
				if s.cuts(r.rt.watermark) {
					return nil
				}
				return r.forward(s, rows, output)
			})
			if err != nil {
				return err
			}
		}
		r.rt.watermark = to
	}
	r.hold = max(r.hold, r.findHold())
	return nil
}

// nextStop returns how far all stages can advance in one go. Time moves from one due time to the next where the results
// of several stages must interleave, would pile up in a later stage, or may cause a later stage's to be withheld.
func (r *Root) nextStop(to int64) int64 {
	now := r.rt.watermark
	if now < r.rt.withheld {
		to = min(to, r.rt.withheld)
	}
	for i, s := range r.graph.stages {
		to = min(to, s.nextBound(now))
		withholds := s.traits.withholds && r.rt.missed != batch.MinTime
		if r.graph.interleaves || (s.traits.expands || withholds) && s.feedsStage() {
			to = min(to, max(r.states[i].deadline(now), now+1))
		}
	}
	return to
}

// Deadline returns the next watermark at which anything falls due, or MaxTime if nothing does before the input ends.
// Until the next Push, an Advance to any earlier watermark emits nothing.
func (r *Root) Deadline() int64 {
	deadline := batch.MaxTime
	for _, s := range r.states {
		deadline = min(deadline, s.deadline(r.rt.watermark))
	}
	return deadline
}

// forward takes a stage's output to all that read it.
func (r *Root) forward(from *stage, rows *batch.Batch, output emitter) error {
	for _, out := range from.outlets {
		err := runSteps(&r.rt.pass, out.steps, flow{Batch: rows}, func(rows *batch.Batch) error {
			if out.to.stage == nil {
				return output(rows)
			}
			r.states[out.to.stage.index].add(out.to.side, only(rows, out.to.needed))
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
	tally := r.rt.Tally
	r.rt.Tally = Tally{}
	return tally
}

// Size returns the bytes of state.
func (r *Root) Size() int { return xslices.Sum(r.states, state.size) }
