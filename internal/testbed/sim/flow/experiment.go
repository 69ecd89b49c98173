// Package flow repeats the experiment of Xia, Towsley and Zhang on generated networks, and goes
// on to what they leave open: deep graphs, changes, lost messages and harder networks.
package flow

import (
	"context"
	"fmt"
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

// Run carries out the chosen parts.
func Run(ctx context.Context, s Settings) (*Report, error) {
	family := network.Paper()
	paper, err := s.instances(ctx, family, s.Seeds)
	if err != nil {
		return nil, err
	}
	r := &Report{Nodes: family.Nodes, Streams: family.Streams, Seeds: s.Seeds, OptimumGap: slices.Max(each(paper, (*instance).gap))}
	for _, part := range s.Parts {
		switch part {
		case "paper":
			r.Algorithms, err = s.compare(ctx, paper)
		case "depth":
			r.Depths, err = s.sweepDepth(ctx)
		case "changes":
			r.Changes, err = s.recoveries(ctx, paper)
		case "loss":
			r.Loss, err = s.loseMessages(ctx, paper)
		case "families":
			r.Families, err = s.tryFamilies(ctx)
		default:
			err = fmt.Errorf("unknown part %q", part)
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (s *Settings) converge(ctx context.Context, name string, instances []*instance, o solve.Options) (Convergence, error) {
	histories, err := coldStarts(ctx, instances, o, s.Rounds[o.Algorithm], unreachable)
	if err != nil {
		return Convergence{}, err
	}
	return summarise(name, s.Rounds[o.Algorithm], histories), nil
}

func (s *Settings) compare(ctx context.Context, instances []*instance) (map[solve.Algorithm]Convergence, error) {
	results := map[solve.Algorithm]Convergence{}
	for _, algorithm := range algorithms() {
		c, err := s.converge(ctx, string(algorithm), instances, s.options(algorithm))
		if err != nil {
			return nil, err
		}
		results[algorithm] = c
	}
	return results, nil
}

func (s *Settings) loseMessages(ctx context.Context, instances []*instance) (results []Convergence, err error) {
	for _, trial := range []struct {
		name   string
		faults solve.Faults
	}{
		{"10% lost", solve.Faults{Loss: 0.1}},
		{"30% lost", solve.Faults{Loss: 0.3}},
		{"10% each lost, repeated, delayed", solve.Faults{Loss: 0.1, Repeat: 0.1, Delay: 0.1, MaxDelay: 3}},
	} {
		o := s.options(solve.Auto)
		o.Faults = trial.faults
		o.Faults.Seed = s.Seed * 1000
		c, err := s.converge(ctx, trial.name, instances, o)
		if err != nil {
			return nil, err
		}
		results = append(results, c)
	}
	return results, nil
}

func (s *Settings) tryFamilies(ctx context.Context) (results []Convergence, err error) {
	for _, family := range network.Families() {
		instances, err := s.instances(ctx, family, s.Seeds)
		if err != nil {
			return nil, err
		}
		c, err := s.converge(ctx, family.Name, instances, s.options(solve.Auto))
		if err != nil {
			return nil, err
		}
		results = append(results, c)
	}
	return results, nil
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

func (s *Settings) sweepDepth(ctx context.Context) (results []Depth, err error) {
	for _, layers := range s.Depths {
		// The pool grows with the depth, so that streams share nodes as often as in the paper.
		family := network.Paper()
		family.Layers, family.Nodes = layers, 2*family.Streams+(17*layers+1)/2
		d := Depth{Layers: layers, Limit: s.Delays, Seeds: (s.Seeds + 2) / 3, Delays: map[solve.Algorithm]Spread{}}
		instances, err := s.instances(ctx, family, d.Seeds)
		if err != nil {
			return nil, err
		}
		delays := map[solve.Algorithm][]int{}
		for _, algorithm := range algorithms() {
			options, rounds := s.options(algorithm), s.Delays
			if algorithm == solve.Backpressure {
				// Queues must fall at every hop, so a longer path needs higher ones to carry the same rate.
				options.Buffer *= float64(layers+1) / float64(network.Paper().Layers+1)
			} else {
				rounds = max(1, s.Delays/(2*(layers+1)))
			}
			histories, err := coldStarts(ctx, instances, options, rounds, depthGoal)
			if err != nil {
				return nil, err
			}
			delays[algorithm] = each(histories, func(h history) int { return h.first(depthGoal).hops })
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
		results = append(results, d)
	}
	return results, nil
}
