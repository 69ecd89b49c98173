package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

// change scales the capacities of one node, from one factor to another.
type change struct {
	name          string
	before, after float64
	unannounced   bool // the node just stops, and its neighbours must notice
}

// recoveries measures auto's way back after a change to the interior node that is worth most.
func (s *Settings) recoveries(ctx context.Context, instances []*instance) []Convergence {
	rounds := s.Rounds[solve.Auto] / 2
	return each([]change{
		{name: "capacity halves", before: 1, after: 0.5},
		{name: "node dies", before: 1},
		{name: "node dies unannounced", before: 1, unannounced: true},
		{name: "node returns", after: 1},
	}, func(c change) Convergence {
		return summarise(c.name, rounds, inParallel(len(instances), func(i int) history { return c.try(ctx, instances[i], rounds) }))
	})
}

func (c change) try(ctx context.Context, whole *instance, rounds int) history {
	node := whole.priciestInteriorNode()
	before, after := whole.scaled(ctx, node, c.before), whole.scaled(ctx, node, c.after)
	run := solve.Start(before.graph, solve.Options{Algorithm: solve.Auto, Faults: solve.Faults{Crashes: c.unannounced}})
	for range rounds {
		run.Round()
	}
	if c.unannounced {
		run.Crash(node)
	} else {
		run.Update(after.graph)
	}
	return after.follow(ctx, run, rounds, unreachable)
}

// priciestInteriorNode is the node, neither source nor sink, whose resources are worth most in all.
// The load on them breaks ties.
func (in *instance) priciestInteriorNode() string {
	value := map[string]float64{}
	for i, r := range in.graph.Resources {
		value[r.Node] += in.best.Worth[i] * r.Capacity
	}
	var interior []flow.Place
	for i, dag := range in.graph.Streams {
		for _, v := range dag.Vertices[1 : len(dag.Vertices)-1] {
			interior = append(interior, v.Place)
			for _, a := range v.Out {
				value[v.Place.Node] += 1e-6 * in.best.Flows[i][a]
			}
		}
	}
	return slices.MaxFunc(interior, func(a, b flow.Place) int { return cmp.Compare(value[a.Node], value[b.Node]) }).Node
}

// scaled multiplies a node's CPU and outgoing links by a factor.
func (in *instance) scaled(ctx context.Context, node string, factor float64) *instance {
	if factor == 1 {
		return in
	}
	n := *in.graph.Network
	n.Nodes, n.Links = slices.Clone(n.Nodes), slices.Clone(n.Links)
	for i := range n.Nodes {
		if n.Nodes[i].Name == node {
			n.Nodes[i].CPU *= factor
		}
	}
	for i := range n.Links {
		if n.Links[i].From == node {
			n.Links[i].Bandwidth *= factor
		}
	}
	return newInstance(ctx, &n)
}
