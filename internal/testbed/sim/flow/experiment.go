// Package flow repeats the experiment of Xia, Towsley and Zhang on generated networks, and goes
// on to what they leave open: deep graphs, changes, lost messages and harder networks.
package flow

import (
	"context"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

// Settings size the experiments.
type Settings struct {
	Seed     uint64
	Seeds    int      // networks for each figure; the depth sweep uses a third as many
	Parts    []string // of paper, depth, changes, loss and families
	Gradient flow.Gradient
	Buffer   float64
	// Rounds limits each algorithm's runs.
	Rounds map[solve.Algorithm]int
	Depths []int // layers between source and sink
	Delays int   // the time that every algorithm gets in the depth sweep, in message delays
}

// FullRounds returns limits by which each algorithm has all but stopped improving.
func FullRounds() map[solve.Algorithm]int {
	return map[solve.Algorithm]int{solve.Auto: 600, solve.Gradient: 10_000, solve.Backpressure: 20_000}
}

func algorithms() []solve.Algorithm {
	return []solve.Algorithm{solve.Auto, solve.Gradient, solve.Backpressure}
}

func (s *Settings) options(algorithm solve.Algorithm) solve.Options {
	return solve.Options{Algorithm: algorithm, Gradient: s.Gradient, Buffer: s.Buffer}
}

// Report holds the results. Scores are shares of a proved upper bound on the optimum.
type Report struct {
	Nodes   int `json:"nodes"`
	Streams int `json:"streams"`
	Seeds   int `json:"seeds"`
	// OptimumGap is the most by which that bound may be above the optimum, on the paper's networks.
	OptimumGap float64                         `json:"optimum_gap"`
	Algorithms map[solve.Algorithm]Convergence `json:"algorithms,omitempty"`
	Depths     []Depth                         `json:"depths,omitempty"`
	Changes    []Convergence                   `json:"changes,omitempty"`
	Loss       []Convergence                   `json:"loss,omitempty"`
	Families   []Convergence                   `json:"families,omitempty"`
}

// Run carries out the chosen parts. If ctx ends first, the report is of no use.
func Run(ctx context.Context, s Settings) (*Report, error) {
	family := network.Paper()
	paper := s.instances(ctx, family, s.Seeds)
	r := &Report{Nodes: family.Nodes, Streams: family.Streams, Seeds: s.Seeds, OptimumGap: slices.Max(each(paper, (*instance).gap))}
	converge := func(name string, instances []*instance, algorithm solve.Algorithm, faults solve.Faults) Convergence {
		o := s.options(algorithm)
		faults.Seed = s.Seed * 1000
		o.Faults = faults
		return summarise(name, s.Rounds[algorithm], coldStarts(ctx, instances, o, s.Rounds[algorithm], unreachable))
	}
	for _, part := range s.Parts {
		if ctx.Err() != nil {
			break
		}
		switch part {
		case "paper":
			r.Algorithms = map[solve.Algorithm]Convergence{}
			for _, algorithm := range algorithms() {
				r.Algorithms[algorithm] = converge(string(algorithm), paper, algorithm, solve.Faults{})
			}
		case "depth":
			r.Depths = each(s.Depths, func(layers int) Depth { return s.tryDepth(ctx, layers) })
		case "changes":
			r.Changes = s.recoveries(ctx, paper)
		case "loss":
			r.Loss = []Convergence{
				converge("10% lost", paper, solve.Auto, solve.Faults{Loss: 0.1}),
				converge("30% lost", paper, solve.Auto, solve.Faults{Loss: 0.3}),
				converge("10% each lost, repeated, delayed", paper, solve.Auto, solve.Faults{Loss: 0.1, Repeat: 0.1, Delay: 0.1, MaxDelay: 3}),
			}
		case "families":
			r.Families = each(network.Families(), func(f network.Family) Convergence {
				return converge(f.Name, s.instances(ctx, f, s.Seeds), solve.Auto, solve.Faults{})
			})
		}
	}
	return r, ctx.Err()
}

// Depth is the time to 90% of the optimum on graphs of one depth, in message delays. The goal is
// not 95%, because the gradient's barrier alone can cost more than 5%.
type Depth struct {
	Layers int                        `json:"layers"`
	Seeds  int                        `json:"seeds"`
	Limit  int                        `json:"delay_limit"`
	Delays map[solve.Algorithm]Spread `json:"delays_to_90"`
	// BeatsGradient and BeatsAuto count the seeds on which back-pressure got there first.
	BeatsGradient int `json:"backpressure_beats_gradient"`
	BeatsAuto     int `json:"backpressure_beats_auto"`
}

const depthGoal = 0.9

func (s *Settings) tryDepth(ctx context.Context, layers int) Depth {
	// The pool grows with the depth, so that streams share nodes as often as in the paper.
	family := network.Paper()
	family.Layers, family.Nodes = layers, 2*family.Streams+(17*layers+1)/2
	d := Depth{Layers: layers, Limit: s.Delays, Seeds: (s.Seeds + 2) / 3, Delays: map[solve.Algorithm]Spread{}}
	instances, delays := s.instances(ctx, family, d.Seeds), map[solve.Algorithm][]int{}
	for _, algorithm := range algorithms() {
		options, rounds := s.options(algorithm), s.Delays
		if algorithm == solve.Backpressure {
			// Queues must fall at every hop, so a longer path needs higher ones to carry the same rate.
			options.Buffer *= float64(layers+1) / float64(network.Paper().Layers+1)
		} else {
			rounds = max(1, s.Delays/(2*(layers+1)))
		}
		delays[algorithm] = each(coldStarts(ctx, instances, options, rounds, depthGoal), func(h history) int { return h.first(depthGoal).hops })
		d.Delays[algorithm] = spread(slices.Clone(delays[algorithm]))
	}
	for i, pressure := range delays[solve.Backpressure] {
		if pressure < delays[solve.Gradient][i] {
			d.BeatsGradient++
		}
		if pressure < delays[solve.Auto][i] {
			d.BeatsAuto++
		}
	}
	return d
}
