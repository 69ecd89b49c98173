package operator

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Grouping is what aggregates and sessions have in common. The first Keys columns of the input are the keys, and the
// first of those is the clock if there is one. The output has the keys, and then a column for each call.
type Grouping struct {
	Keys  int
	Calls []Call
	// Count is the call that counts rows, by which a root knows how many came late.
	Count int
}

// Call is an aggregate function applied to columns of the input.
type Call struct {
	aggregate.Function
	Args []int
	// Filter and Weight are columns, or -1.
	Filter, Weight int
	// Idle leaves its state empty. It keeps a place in parts and snapshots, at almost no cost, for when it is wanted.
	Idle bool
}

// define gives a column for each key and each call, in place of the input's.
func (g *Grouping) define(in meaning) meaning {
	columns := in.of(keys.Sequence[int](g.Keys)...)
	for _, call := range g.Calls {
		columns = append(columns, fmt.Sprintf("%s of %q if %q weight %q", call.Key, in.of(call.Args...), in.of(call.Filter), in.of(call.Weight)))
	}
	return meaning{rows: in.rows}.after("group %q", columns).adding(columns...)
}

// input describes an input whose parts are partial aggregates.
func (g *Grouping) input(clock Clock) inputTraits {
	counts := g.Keys
	for _, width := range newAccumulators(g.Calls).widths[:g.Count] {
		counts += width
	}
	in := inputTraits{
		retention: clock.Lag, keys: keys.Sequence[int](g.Keys)[clock.Column+1:], due: clock.due, edgeVerb: "partial",
		count: func(rows *batch.Batch, row int) int64 { return rows.Columns[counts].Ints[row] },
	}
	for _, call := range g.Calls {
		if state, ok := call.New().(*registeredState); ok {
			in.edgeNeeds = append(in.edgeNeeds, extension.Need{Kind: extension.AggregateKind, Name: state.name})
		}
	}
	return in
}

// accumulators are the states of a grouping's calls.
type accumulators struct {
	calls  []Call
	states []aggregate.State
	widths []int
}

func newAccumulators(calls []Call) accumulators {
	a := accumulators{calls: calls}
	for _, call := range calls {
		state := call.New()
		a.states, a.widths = append(a.states, state), append(a.widths, len(state.Partial(nil)))
	}
	return a
}

func (a accumulators) grow(groups int) {
	for _, state := range a.states {
		state.Grow(groups)
	}
}

func (a accumulators) size() int { return xslices.Sum(a.states, aggregate.State.Size) }

func (a accumulators) add(ids []int32, rows *batch.Batch) {
	for i, call := range a.calls {
		if call.Idle {
			continue
		}
		groups, args := ids, &batch.Batch{Len: rows.Len, Columns: pick(rows, call.Args)}
		if call.Weight >= 0 {
			args.Columns = append(args.Columns, rows.Columns[call.Weight])
		}
		if call.Filter >= 0 {
			groups, args = passing(ids, args, rows.Columns[call.Filter].Ints)
		}
		var weights []int64
		if call.Weight >= 0 {
			weights = args.Columns[len(call.Args)].Ints
		}
		a.states[i].Add(groups, args.Columns[:len(call.Args)], weights)
	}
}

func passing(ids []int32, args *batch.Batch, filter []int64) ([]int32, *batch.Batch) {
	rows := make([]int32, 0, len(ids))
	for row, passes := range filter {
		if passes != 0 {
			rows = append(rows, int32(row))
		}
	}
	args = args.Take(rows)
	for i, row := range rows {
		rows[i] = ids[row]
	}
	return rows, args
}

func (a accumulators) merge(ids []int32, partial []batch.Column) error {
	for i, state := range a.states {
		if err := state.Merge(ids, partial[:a.widths[i]]); err != nil {
			return fmt.Errorf("merge partial aggregates: %w", err)
		}
		partial = partial[a.widths[i]:]
	}
	return nil
}

// partial appends the groups' states to columns.
func (a accumulators) partial(columns []batch.Column, ids []int32) []batch.Column {
	for _, state := range a.states {
		columns = append(columns, state.Partial(ids)...)
	}
	return columns
}

// final appends the groups' results to columns.
func (a accumulators) final(columns []batch.Column, ids []int32) []batch.Column {
	for _, state := range a.states {
		columns = append(columns, state.Final(ids))
	}
	return columns
}

// mustMerge stops on an error from merging states that this process has just made, which cannot happen.
func mustMerge(err error) {
	if err != nil {
		panic(err)
	}
}
