package deploy

import (
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// Work is an assignment as one node runs it.
type Work struct {
	*Assignment
	Plan *plan.Query
	// Home is the node of its sink. It names no node if that has been revoked, or if the query runs on each node but this.
	Home string
	// Initial has the sources that read without waiting for the home.
	Initial []home.SourceNode
	// Sink is nil if its rows are printed, shared or dropped.
	Sink *spec.Sink
}

// On plans an assignment for a node.
func (a *Assignment) On(self membership.Member) (Work, error) {
	r := a.Record
	q, err := r.plan()
	if err != nil {
		return Work{}, err
	}
	w := Work{Assignment: a, Plan: q, Home: r.Home, Initial: r.Initial, Sink: q.Sink}
	if r.Local() {
		w.Initial = r.localInputs(q, self)
		if len(w.Initial) > 0 {
			w.Home = self.Name
		}
	} else if r.Home == self.Name && r.OrphanedBy(self, true) {
		w.Home = ""
	}
	// What a replaced query has read goes to its successor's sink if that fits, so that replacing a broken one does not wait for it.
	if a.Successor != nil && q.Sink != nil {
		next, err := plan.Load(a.Successor.Definition)
		if err == nil && next.Sink != nil && a.Successor.Home == r.Home && slices.Equal(next.Output, q.Output) && a.Retired {
			w.Sink = next.Sink
		}
	}
	if r.Discard || r.AdHoc() {
		w.Sink = nil
	}
	return w, nil
}

// Target is the sink and the columns that a query had, up to a version.
type Target struct {
	Version int          `json:"version"`
	Sink    *spec.Sink   `json:"sink,omitempty"`
	Series  spec.Series  `json:"series,omitzero"`
	Columns batch.Schema `json:"columns"`
}

// TargetOf returns that of one version.
func TargetOf(q *plan.Query, version int) Target {
	t := Target{Version: version, Sink: q.Sink, Columns: q.Output}
	if q.Sink != nil {
		t.Series = q.Sink.Series
	}
	return t
}

// Same reports whether rows for one target are written just as those for the other.
func (t Target) Same(other Target) bool {
	return spec.Same(t.Sink, other.Sink) && slices.Equal(t.Columns, other.Columns)
}

// Target returns where the rows of a version go. That is the latest target if they fit it, and have not been begun in their own.
func (w Work) Target(version int, begun bool) Target {
	i := slices.IndexFunc(w.Record.Earlier, func(t Target) bool { return t.Version >= version })
	if i < 0 || !begun && slices.Equal(w.Record.Earlier[i].Columns, w.Plan.Output) {
		return Target{Version: w.Record.Version, Sink: w.Sink, Columns: w.Plan.Output}
	}
	t := w.Record.Earlier[i]
	if t.Sink != nil {
		sink := *t.Sink
		sink.Series, t.Sink = t.Series, &sink
	}
	return t
}

// plan returns what runs under the query's own id. For a consumer, that is a query of its producer's result.
func (r *Query) plan() (*plan.Query, error) {
	q, err := plan.Load(r.Definition)
	if err != nil {
		return nil, err
	}
	q.Name = r.Name
	if r.Producer == nil {
		return q, nil
	}
	if producer, _ := q.Producer(); producer == nil {
		return nil, errors.New("it has nothing to share")
	}
	return q.Consumer(spec.Source{Name: r.Producer.Name, Nodes: spec.Selector("name=" + r.Producer.Home)}), nil
}

// localInputs returns what a node reads of a query that runs separately on each node.
func (r *Query) localInputs(q *plan.Query, self membership.Member) (inputs []home.SourceNode) {
	for i, input := range q.Inputs {
		here := home.SourceNode{Input: i, Node: self.Name, NodeID: self.ID}
		if slices.Contains(r.Initial, here) || ReadsOn(q, i, self) && input.Source.Endless {
			inputs = append(inputs, here)
		}
	}
	return inputs
}

// ReadsOn reports whether one of a query's inputs is for a node.
func ReadsOn(q *plan.Query, input int, m membership.Member) bool {
	return q.Inputs[input].Source.Nodes.Matches(m.Name, m.Labels) && q.Options.Within.Matches(m.Name, m.Labels)
}

// SourceNeeds returns what a node must have to read an input. A local query has its root and its sink there too.
func SourceNeeds(q *plan.Query, input int, local bool) []extension.Need {
	needs := append(q.EdgeNeeds(input), connectorNeeds(extension.SourceKind, q.Inputs[input].Source.Options)...)
	if local || q.PerNode {
		needs = append(needs, q.RootNeeds()...)
	}
	if local {
		needs = append(needs, SinkNeeds(q)...)
	}
	return needs
}

// SinkNeeds returns what a node must have to write a query's sink.
func SinkNeeds(q *plan.Query) []extension.Need {
	if q.Sink == nil {
		return nil
	}
	return connectorNeeds(extension.SinkKind, q.Sink.Options)
}

func connectorNeeds(kind extension.Kind, options spec.Options) []extension.Need {
	if name, registered := extension.Connector(options); registered {
		return []extension.Need{{Kind: kind, Name: name}}
	}
	return nil
}
