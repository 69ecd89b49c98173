package plan

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Begin sets the time from which each declared source is read. Call it before the query is used.
func (q *Query) Begin(since func(spec.Source) time.Time) {
	for i, source := range q.definition.Sources {
		q.definition.Sources[i].Since = since(source)
	}
	for i, input := range q.Inputs {
		q.Inputs[i].Source.Since = since(input.Source)
	}
	if q.bound(); q.written != nil {
		q.written.Begin(since)
	}
}

// Ranged reports whether some input is read only up to a time.
func (q *Query) Ranged() bool {
	return slices.ContainsFunc(q.Inputs, func(in Input) bool { return !in.Source.Until.IsZero() })
}

func (q *Query) bound() {
	q.Bound(xslices.Map(q.Inputs, func(in Input) operator.Bounds {
		return operator.Bounds{Missed: operator.Later(spec.Nanos(in.Source.Since, batch.MinTime), -1), Until: spec.Nanos(in.Source.Until, batch.MaxTime)}
	}))
}
