package plan

import (
	"maps"
	"reflect"
	"slices"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Continues reports whether the query can go on from another's read positions, spools and state, as they are.
func (q *Query) Continues(old *Query) bool {
	if !slices.Equal(q.IDs(), old.IDs()) || q.Kind != Stateless && !slices.Equal(q.Ports(), old.Ports()) {
		return false
	}
	if q.PerNode != old.PerNode || q.Limit >= 0 || old.Limit >= 0 || len(q.Inputs) != len(old.Inputs) {
		return false
	}
	for i, input := range q.Inputs {
		now, was := input.Source, old.Inputs[i].Source
		switch {
		case now.Name != was.Name || now.Endless != was.Endless:
			return false
		case !now.Endless && !maps.Equal(now.Options, was.Options): // its sources may have ended
			return false
		case old.LateRule(i) != nil && (q.LateRule(i) == nil || !slices.Equal(now.Columns, was.Columns) || !slices.Equal(now.Derived, was.Derived)): // they hold whole rows
			return false
		}
	}
	return true
}

// SameResults reports whether two queries make the same of their state.
func (q *Query) SameResults(other *Query) bool { return q.ResultsID() == other.ResultsID() }

// Continuing returns the definition with which the query goes on from another's state.
func (q *Query) Continuing(old *Query) Definition {
	d := q.definition
	d.FormerKey = old.definition.FormerKey
	if old.definition.legacy() && q.Kind != Stateless {
		d.FormerKey = old.Key()
	}
	return d
}

// CutOver returns where the query can stop, for others to go on with state of their own, or says why it cannot.
func (q *Query) CutOver(successors ...*Query) (operator.CutOver, error) {
	var graphs []*operator.Graph
	for _, next := range successors {
		if err := q.checkSameTimes(next); err != nil {
			return operator.CutOver{}, err
		}
		graphs = append(graphs, next.graph)
	}
	return operator.NewCutOver(q.graph, graphs...)
}

// SameText reports whether two queries are written alike, so that only the rows of their lookup tables can differ.
func (q *Query) SameText(other *Query) bool {
	a, b := q.definition, other.definition
	return a.Select == b.Select && reflect.DeepEqual(a.Views, b.Views) &&
		slices.EqualFunc(a.Tables, b.Tables, func(x, y Table) bool { return x.Source.Name == y.Source.Name }) &&
		slices.EqualFunc(q.Inputs, other.Inputs, func(x, y Input) bool { return spec.Same(&x.Source, &y.Source) }) &&
		spec.Same(a.Sink, b.Sink) && slices.Equal(q.ownColumns(), other.ownColumns()) && q.Options.fixed() == other.Options.fixed()
}

// fixed leaves out the options that can be tuned.
func (o Options) fixed() Options {
	o.Weight, o.Utility, o.MaxWait = 0, "", 0
	return o
}
