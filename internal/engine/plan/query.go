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
	Nodes       spec.Selector `json:"nodes,omitempty"`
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
		Nodes:       r.Selector("nodes"),
		AllowBiased: r.Bool("allow_biased", false),
	}
	if _, ok := given["max_wait"]; ok && options.MaxWait == 0 {
		r.Fail("max_wait", "max_wait must be above zero; leave it out to wait for every node")
	}
	return options, r.Done()
}

// Input is a source as a query reads it: with the hidden columns that it names, and on the nodes that it picks.
type Input struct {
	Source spec.Source
	// Needed says which of its columns the query reads.
	Needed []bool
	// ReadsRejects is set if the query asks for the input that did not become rows.
	ReadsRejects bool
}

type graph = operator.Graph

// Query is a checked query, with the methods of its graph. It is read-only, and safe for concurrent use.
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
	*graph
	branches []operator.Branch
	outside  *operator.Outside
	// written is the query as its script has it, if a column has been added for its sink.
	written *Query
}

// NewEdge returns what runs at an input's source on a node. The seed must be the same for all edges of the query.
func (q *Query) NewEdge(input int, node string, seed uint64) *operator.Edge {
	return q.graph.NewEdge(input, len(q.Inputs[input].Needed), node, seed)
}

// build makes the graph of the branches, and all that follows from it.
func (q *Query) build(branches []operator.Branch, output batch.Schema) {
	q.branches, q.graph, q.Output = branches, operator.Build(branches, output.Types()), output
	q.bound()
	q.FormerKey = q.definition.FormerKey
	q.SplitsByBytes = q.definition.legacy() || q.FormerKey != ""
	for i, input := range q.Inputs {
		q.Inputs[i].Needed = q.Reads(i, len(input.Source.Schema()))
	}
	q.PerNode = q.PerNode && !q.Stateless()
	q.definition.Contract = q.contract(output)
	if q.Stateless() {
		return
	}
	q.Kind = Merge
	if q.Joins() {
		q.Kind = Join
	}
	q.Tree, q.Splittable = q.Combinable(), q.graph.Splittable()
	q.Coverage = q.Options.MaxWait > 0
	if q.Coverage {
		q.Output = append(output, batch.Field{Name: coverageName, Type: batch.Double})
	}
}
