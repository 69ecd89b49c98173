package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Step is an operator that keeps no state. It runs in an edge or in a root, wherever its input is.
type Step interface {
	// apply hands its output to next, in any number of pieces.
	apply(p *pass, in flow, next func(flow) error) error
	// prune returns a step that need make only these columns, and the input columns which that one reads.
	prune(needed []bool) (Step, []bool)
	// define says what its output means: see id.go.
	define(in meaning) meaning
	// key is the same for steps that compute the same from the same columns: see key.go.
	key() string
	// text says what it does, or is empty if that is of no interest.
	text() string
}

func runSteps(p *pass, steps []Step, in flow, emit emitter) error {
	switch {
	case in.Len == 0:
		return nil
	case len(steps) == 0:
		return emit(in.Batch)
	}
	return steps[0].apply(p, in, func(out flow) error { return runSteps(p, steps[1:], out, emit) })
}

func pruneSteps(steps []Step, needed []bool) ([]Step, []bool) {
	steps = slices.Clone(steps)
	for i := len(steps) - 1; i >= 0; i-- {
		steps[i], needed = steps[i].prune(needed)
	}
	return steps, needed
}

// Evaluate runs steps over rows. The output has the given schema's types.
func Evaluate(steps []Step, rows *batch.Batch, output batch.Schema) (*batch.Batch, Tally) {
	steps, _ = pruneSteps(steps, all(len(output)))
	var p pass
	out := batch.New(output)
	_ = runSteps(&p, steps, flow{Batch: rows}, func(piece *batch.Batch) error {
		out.Append(piece)
		return nil
	})
	return out, p.Tally
}

// Filter keeps the rows for which a condition is true.
type Filter struct {
	Condition *expr.Expr
	Text      string
	needed    []bool
}

func (s Filter) define(in meaning) meaning { return in.after("filter %s", in.value(s.Condition)) }
func (s Filter) text() string              { return "filter " + s.Text }

func (s Filter) prune(needed []bool) (Step, []bool) {
	s.needed = needed
	return s, with(needed, s.Condition.Columns()...)
}

func (s Filter) apply(p *pass, in flow, next func(flow) error) error {
	var failures expr.Failures
	rows := s.Condition.Filter(in.Batch, nil, &failures)
	p.failAll(in, &failures)
	return next(in.take(rows, s.needed))
}

// Project computes new columns from the Width that it is given.
type Project struct {
	Width   int
	Columns []*expr.Expr
	needed  []bool
}

func (s Project) text() string { return "" }

func (s Project) define(in meaning) meaning {
	return meaning{in.rows, xslices.Map(s.Columns, in.value)}
}

func (s Project) prune(needed []bool) (Step, []bool) {
	s.needed = needed
	reads := make([]bool, s.Width)
	for i, e := range s.Columns {
		if needed[i] {
			for _, column := range e.Columns() {
				reads[column] = true
			}
		}
	}
	return s, reads
}

func (s Project) apply(p *pass, in flow, next func(flow) error) error {
	var failures expr.Failures
	out := flow{&batch.Batch{Len: in.Len, Columns: make([]batch.Column, len(s.Columns))}, in.origins}
	for i, e := range s.Columns {
		out.Columns[i].Type = e.Type
		if s.needed[i] {
			out.Columns[i] = e.Eval(in.Batch, &failures)
		}
	}
	if failures.Count() > 0 {
		p.failAll(in, &failures)
		out = out.take(failures.Survivors(in.Len), s.needed)
	}
	return next(out)
}

// Unnest repeats each row for every item of a JSON array, and appends the item.
type Unnest struct {
	Column int
	Text   string
	needed []bool
}

func (s Unnest) define(in meaning) meaning {
	return in.after("unnest %q", in.of(s.Column)).adding("item")
}
func (s Unnest) text() string { return s.Text }

func (s Unnest) prune(needed []bool) (Step, []bool) {
	s.needed = needed[:len(needed)-1]
	return s, with(s.needed, s.Column)
}

func (s Unnest) apply(p *pass, in flow, next func(flow) error) error {
	var failures expr.Failures
	items, parents := expr.Unnest(&in.Columns[s.Column], &failures)
	p.failAll(in, &failures)
	kept, chosen := only(in.Batch, s.needed), make([]int32, 0, min(len(parents), pieceRows))
	done := int32(0)
	for piece := range slices.Chunk(parents, repeatLimit(kept)) {
		for chosen = chosen[:0]; len(chosen) < len(piece); done++ {
			chosen = append(chosen, done)
		}
		out := kept.Take(piece)
		out.Columns = append(out.Columns, items.Take(chosen))
		if err := next(flow{out, in.originsOf(piece)}); err != nil {
			return err
		}
	}
	return nil
}

// Arrival appends the watermark by which each row was judged. It gives a place in time to rows that have none of their
// own, and runs only in an edge.
type Arrival struct{}

func (Arrival) define(in meaning) meaning            { return in.after("arrival").adding("time") }
func (Arrival) text() string                         { return "" }
func (s Arrival) prune(needed []bool) (Step, []bool) { return s, needed[:len(needed)-1] }

func (Arrival) apply(p *pass, in flow, next func(flow) error) error {
	times := batch.Column{Type: batch.Timestamp, Ints: make([]int64, in.Len)}
	for row := range times.Ints {
		// A program's rows have no origins, and go by the first row of its input.
		times.Ints[row] = p.chunk.Watermarks[0]
		if in.origins != nil {
			times.Ints[row] = p.chunk.Watermarks[in.origins[row]]
		}
	}
	return next(in.extended(times))
}

func (f flow) extended(columns ...batch.Column) flow {
	return flow{&batch.Batch{Len: f.Len, Columns: slices.Concat(f.Columns, columns)}, f.origins}
}
