package plan

import (
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Kind says what a query's root does.
type Kind int

// The kinds of query. A Stateless one has no root.
const (
	Stateless Kind = iota
	Merge
	Join
)

// String returns the kind of task that runs the root.
func (k Kind) String() string { return [...]string{"stateless", "merge", "join"}[k] }

// Options is a query's WITH clause.
type Options struct {
	Weight      float64       `json:"weight"`
	Utility     string        `json:"utility"`
	Overload    string        `json:"overload"`
	Recovery    string        `json:"recovery"`
	MaxWait     time.Duration `json:"max_wait_ns,omitempty"`
	Within      spec.Selector `json:"within,omitempty"`
	AllowBiased bool          `json:"allow_biased,omitempty"`
}

func readOptions(given spec.Options) (Options, error) {
	r := given.Reader()
	options := Options{
		Weight:      r.Positive("weight", 1),
		Utility:     r.Choice("utility", "proportional", "proportional", "linear"),
		Overload:    r.Choice("overload", "delay", "delay", "sample"),
		Recovery:    r.Choice("recovery", "replay", "replay", "standby"),
		MaxWait:     r.Duration("max_wait", 0),
		Within:      r.Selector("within"),
		AllowBiased: r.Bool("allow_biased", false),
	}
	if _, ok := given["max_wait"]; ok && options.MaxWait == 0 {
		r.Fail("max_wait", "max_wait must be above zero; leave it out to wait for every node")
	}
	return options, r.Done()
}

// Input is a source that a query reads.
type Input struct {
	Source spec.Source
	// Needed says which of its columns the query reads.
	Needed []bool
	// ReadsRejects is set if the query asks for the input that did not become rows.
	ReadsRejects bool
}

// Query is a checked query. It is read-only, and safe for concurrent use.
type Query struct {
	Name string
	// Sink is nil for a query with no INTO.
	Sink *spec.Sink
	// Bare is set for a SELECT that is not part of a CREATE QUERY.
	Bare    bool
	Options Options
	// Inputs has each source once, however often it is scanned.
	Inputs []Input
	// Output includes _sample_rate and _coverage where they apply.
	Output batch.Schema
	Kind   Kind
	// PerNode is set if all state is keyed by _node, so that each node can have a root of its own.
	PerNode bool
	// Tree is set if every port carries partial aggregates, so that combiners may stand between sources and the root.
	Tree bool
	// Splittable is set if several roots can each own a share of the keys. See Partition.
	Splittable bool
	// Limit is how many rows the sink should take, or -1 for all.
	Limit int64

	definition Definition
	graph      *operator.Graph
	branches   []operator.Branch
	outside    *operator.Outside
	// written is the query as its script has it, if a column has been added for its sink.
	written *Query
}

// EdgeSteps describes, in short lines, what is done at an input's sources.
func (q *Query) EdgeSteps(input int) []string { return q.graph.EdgeSteps(input) }

// RootSteps describes, in short lines, what the root does.
func (q *Query) RootSteps() []string { return q.graph.RootSteps() }

// Round lowers a watermark to one that closes the same results, and changes less often.
func (q *Query) Round(watermark int64) int64 { return q.graph.Round(watermark) }

// RoundUp returns the least watermark that Round leaves at or beyond the given one.
func (q *Query) RoundUp(watermark int64) int64 { return q.graph.RoundUp(watermark) }

// Gap returns how far the watermark must at least move before a new row can be in a result.
func (q *Query) Gap() int64 { return q.graph.Gap() }

// LateRule returns what makes a row of an input late, if the query reads only such rows of it, and otherwise nil.
func (q *Query) LateRule(input int) func(t, watermark int64) bool { return q.graph.LateRule(input) }

// NewEdge returns what runs at an input's source on a node. The seed must be the same for all edges of the query.
func (q *Query) NewEdge(input int, node string, seed uint64) *operator.Edge {
	return q.graph.NewEdge(input, len(q.Inputs[input].Source.Columns), node, seed)
}

// NewCombiner returns a merger of the query's partial aggregates.
func (q *Query) NewCombiner() *operator.Combiner { return q.graph.NewCombiner() }

// NewRoot returns the query's stateful operators, empty.
func (q *Query) NewRoot() *operator.Root { return q.graph.NewRoot() }

// Partition returns the rows of a part, perhaps none, that belong to one of several roots of a Splittable query.
func (q *Query) Partition(p operator.Part, index, of int) operator.Part {
	return q.graph.Partition(p, index, of)
}

// build makes the graph of the branches, and all that follows from it.
func (q *Query) build(branches []operator.Branch, output batch.Schema) {
	types := make([]batch.Type, len(output))
	for i, field := range output {
		types[i] = field.Type
	}
	q.branches, q.graph, q.Output = branches, operator.Build(branches, types), output
	q.graph.SplitsByBytes = q.definition.legacy()
	for i, input := range q.Inputs {
		q.Inputs[i].Needed = q.graph.Reads(i, len(input.Source.Columns))
	}
	q.PerNode = q.PerNode && !q.graph.Stateless()
	q.definition.Contract = q.contract(output)
	if q.graph.Stateless() {
		return
	}
	q.Kind = Merge
	if q.graph.Joins() {
		q.Kind = Join
	}
	q.Tree, q.Splittable = q.graph.Combinable(), q.graph.Splittable()
	q.graph.Coverage = q.Options.MaxWait > 0
	if q.graph.Coverage {
		q.Output = append(output, batch.Field{Name: coverageName, Type: batch.Double})
	}
}
