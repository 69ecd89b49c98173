package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Queries share work by being cut in two after their last stateful operator. The first half, the producer, runs once. Its
// result is the source of each second half, a consumer, which has no state.

// Producer returns the first half, and a key that is equal for queries that have the same one, whatever their aliases,
// HAVING clauses, weights and utilities. It is nil if the query has no state, ends in a UNION ALL, or calls an extension.
func (q *Query) Producer() (producer *Query, key string) {
	if len(q.branches) != 1 || q.branches[0].Stage == nil || len(q.Needs()) > 0 {
		return nil, ""
	}
	stage := q.branches[0].Stage
	schema, columns := q.sharedColumns()
	keep := operator.Project{Width: len(stage.Output)}
	for _, column := range columns {
		keep.Columns = append(keep.Columns, expr.Ref(column, stage.Output[column]))
	}
	producer = &Query{Options: q.Options, Inputs: slices.Clone(q.Inputs), PerNode: q.PerNode, Limit: -1, definition: q.definition, outside: new(operator.Outside)}
	producer.build([]operator.Branch{{Stage: stage, Steps: []operator.Step{keep}}}, schema)
	if q.SameState(producer.graph) {
		producer.FormerKey = cmp.Or(q.FormerKey, q.Key())
	}

	options := q.Options
	options.Weight, options.Utility = 0, ""
	key = producer.digest(identity{Options: options})
	producer.Name = "shared_" + key[:8]
	d := &producer.definition
	d.Name, d.Bare, d.Sink, d.Producer = producer.Name, false, nil, true
	return producer, key
}

// Consumer returns the second half of a query that has a producer and no max_wait. It reads the given source, whose
// columns it fills in.
func (q *Query) Consumer(result spec.Source) *Query {
	stage := q.branches[0].Stage
	var columns []int
	result.Columns, columns = q.sharedColumns()
	result.Endless = slices.ContainsFunc(q.Inputs, func(i Input) bool { return i.Source.Endless })

	// The steps know the columns by the places that they had. Those that are left out are never read.
	spread := operator.Project{Width: len(columns) + 1}
	for column, t := range stage.Output {
		spread.Columns = append(spread.Columns, expr.Ref(max(0, slices.Index(columns, column)), t))
	}
	consumer := &Query{
		Name: q.Name, Sink: q.Sink, Bare: q.Bare, Options: q.Options, Inputs: []Input{{Source: result}}, Limit: q.Limit,
		definition: q.definition, outside: new(operator.Outside),
	}
	scan := &operator.Scan{Source: result.Name, Columns: result.Columns, Time: -1}
	consumer.build([]operator.Branch{{Scan: scan, Steps: append([]operator.Step{spread}, q.branches[0].Steps...)}}, q.Output)
	return consumer
}

// sharedColumns returns the columns of the producer's result, and their places in the last operator's output.
func (q *Query) sharedColumns() (schema batch.Schema, places []int) {
	branch := q.branches[0]
	for i, read := range operator.Reads(branch.Steps, len(q.ownColumns())) {
		if read || i < branch.Stage.Visible {
			schema = append(schema, batch.Field{Name: fmt.Sprint("column", i), Type: branch.Stage.Output[i]})
			places = append(places, i)
		}
	}
	return schema, places
}

// CanBecomeProducer reports whether the query's producer can go on from the query's own spools and snapshots.
func (q *Query) CanBecomeProducer() bool {
	producer, _ := q.Producer()
	return producer != nil && q.Limit < 0 && q.SameState(producer.graph)
}
