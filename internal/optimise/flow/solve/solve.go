package solve

import (
	"context"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// Result is the best that a run saw.
type Result struct {
	Allocation
	Rounds int
	Bound  float64   // proved, for auto; +Inf otherwise
	Worth  []float64 // of one more unit, by resource
}

// Solve runs at most the given rounds. Auto stops sooner once it is proved within gap of the
// optimum. If ctx ends first, the result is the best so far.
func Solve(ctx context.Context, g *network.Graph, o Options, rounds int, gap float64) *Result {
	run := Start(g, o)
	best := &Result{Bound: math.Inf(1), Worth: make([]float64, len(g.Resources))}
	best.copyFrom(run.Allocation())
	// The prices and traffic of the best bound, from which its slopes are taken at the end.
	var prices []float64
	traffic := make([][]float64, len(g.Streams))
	for run.Rounds < rounds && ctx.Err() == nil {
		run.Round()
		if run.Rounds%run.Stride != 0 && run.Rounds < rounds {
			continue
		}
		if a := run.Allocation(); a.Utility >= best.Utility {
			best.copyFrom(a)
		}
		if o.Algorithm != Auto {
			continue
		}
		if bound := run.Bound(); bound < best.Bound {
			best.Bound, prices = bound, append(prices[:0], run.price...)
			for i := range traffic {
				traffic[i] = append(traffic[i][:0], run.streams[i].kept...)
			}
		}
		if best.Gap(best.Bound) <= gap {
			break
		}
	}
	best.Rounds, best.Bound = run.Rounds, max(best.Bound, best.Utility)
	if prices == nil {
		run.engine.prices(best.Worth)
		return best
	}
	run.price = prices
	for i := range traffic {
		run.streams[i].kept = traffic[i]
	}
	best.Worth = run.worth()
	return best
}

func (a *Allocation) copyFrom(other *Allocation) {
	a.Utility, a.Scale, a.Shed = other.Utility, other.Scale, other.Shed
	a.Admitted = append(a.Admitted[:0], other.Admitted...)
	a.Flows = slices.Grow(a.Flows[:0], len(other.Flows))[:len(other.Flows)]
	for i, flows := range other.Flows {
		a.Flows[i] = append(a.Flows[i][:0], flows...)
	}
}
