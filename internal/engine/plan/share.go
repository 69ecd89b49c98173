package plan

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
)

// Tail is the stateless end of a query, such as its HAVING and its select list. It is safe for concurrent use.
type Tail struct {
	steps    []operator.Step
	types    []batch.Type // of the last stage's output
	carried  []int        // which of those columns the trunk gives
	output   batch.Schema
	coverage bool
}

// Share splits a query into a trunk, which ends with its last stateful operator and has no sink, and the tail that
// turns the trunk's results into the query's. Queries with the same key can share one trunk, whatever their aliases,
// HAVING clauses, weights and utilities. There is no trunk if the query has no state, ends in a UNION ALL, or
// calls an extension.
func (q *Query) Share() (trunk *Query, tail *Tail, key string, ok bool) {
	if len(q.branches) != 1 || q.branches[0].Stage == nil || len(q.Needs()) > 0 {
		return nil, nil, "", false
	}
	stage := q.branches[0].Stage
	tail = &Tail{steps: q.branches[0].Steps, types: stage.Output, output: q.Output, coverage: q.graph.Coverage}
	if tail.coverage {
		tail.output = q.Output[:len(q.Output)-1]
	}
	carry := operator.Project{Width: len(stage.Output)}
	var schema batch.Schema
	for i, read := range operator.Reads(tail.steps, len(tail.output)) {
		if read || i < stage.Visible {
			tail.carried, carry.Columns = append(tail.carried, i), append(carry.Columns, expr.Ref(i, stage.Output[i]))
			schema = append(schema, batch.Field{Name: fmt.Sprint("column", i), Type: stage.Output[i]})
		}
	}
	trunk = &Query{Options: q.Options, Inputs: slices.Clone(q.Inputs), PerNode: q.PerNode, Limit: -1, definition: q.definition, outside: new(operator.Outside)}
	trunk.build([]operator.Branch{{Stage: stage, Steps: []operator.Step{carry}}}, schema)
	if q.graph.SameState(trunk.graph) {
		trunk.graph.FormerKey = q.graph.Key()
	}

	options := q.Options
	options.Weight, options.Utility = 0, ""
	key = trunk.digest(identity{Options: options})
	trunk.Name = "shared_" + key[:8]
	trunk.definition.Name, trunk.definition.Bare, trunk.definition.Sink, trunk.definition.Trunk = trunk.Name, false, nil, true
	return trunk, tail, key, true
}

// CanBecomeTrunk reports whether the query's trunk can go on from the query's own spools and snapshots.
func (q *Query) CanBecomeTrunk() bool {
	trunk, _, _, ok := q.Share()
	return ok && q.Limit < 0 && q.graph.SameState(trunk.graph)
}

// Apply turns rows that fit the trunk's Output into rows of the query's, in the same order.
func (t *Tail) Apply(rows *batch.Batch) (*batch.Batch, operator.Tally) {
	if !t.coverage {
		return t.apply(rows)
	}
	// Rows may have been emitted with different coverages, and the steps do not say which of them they keep.
	coverages := rows.Columns[len(t.carried)].Floats
	out := batch.New(append(slices.Clip(t.output), batch.Field{Type: batch.Double}))
	var tally operator.Tally
	for start, end := 0, 0; start < rows.Len; start = end {
		for end++; end < rows.Len && coverages[end] == coverages[start]; {
			end++
		}
		run, dropped := t.apply(rows.Slice(start, end))
		run.Columns = append(run.Columns, batch.Column{Type: batch.Double, Floats: slices.Repeat(coverages[start:start+1], run.Len)})
		out.Append(run)
		tally.Errors, tally.Problems = tally.Errors+dropped.Errors, append(tally.Problems, dropped.Problems...)
	}
	return out, tally
}

func (t *Tail) apply(rows *batch.Batch) (*batch.Batch, operator.Tally) {
	spread := &batch.Batch{Len: rows.Len, Columns: make([]batch.Column, len(t.types))}
	for i, typ := range t.types {
		spread.Columns[i].Type = typ
	}
	for i, column := range t.carried {
		spread.Columns[column] = rows.Columns[i]
	}
	return operator.Evaluate(t.steps, spread, t.output)
}
