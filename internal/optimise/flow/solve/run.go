// Package solve runs an algorithm on a whole network. For auto and gradient it has one state machine a node, and delivers
// their messages. It also watches from outside, as no node can: it works out what the nodes' decisions would deliver, and
// proves how far that is from the optimum. No node sees any of that.
package solve

import (
	"math"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// Algorithm names a way to solve.
type Algorithm string

// The algorithms.
const (
	Auto         Algorithm = "auto"
	Gradient     Algorithm = "gradient"
	Backpressure Algorithm = "backpressure"
)

// Options choose and tune an algorithm.
type Options struct {
	Algorithm Algorithm
	Gradient  flow.Gradient
	Buffer    float64 // back-pressure's queue height for each unit of marginal utility
	Faults    Faults
}

// Defaults returns the usual options for an algorithm.
func Defaults(algorithm Algorithm) Options {
	return Options{Algorithm: algorithm, Gradient: flow.Gradient{Epsilon: 0.2, Eta: 0.04}, Buffer: 1000}
}

// engine is the nodes of one algorithm, and the messages between them.
type engine interface {
	// round runs one round, and returns the messages sent and the most that went one after another.
	round() (messages, hops int)
	// decide reads the nodes' decisions on a stream: the rate admitted, and each arc's split and grant.
	decide(stream int, fractions, grants []float64) float64
	prices(byResource []float64)
}

// Run is an algorithm under way.
type Run struct {
	Rounds, Messages int
	Hops             int // elapsed time, in message delays
	Stride           int // rounds between allocations that are worth reading

	engine engine
	*observer
}

// Start sets up an algorithm's nodes.
func Start(g *network.Graph, o Options) *Run {
	r := &Run{Stride: 1, observer: newObserver(g)}
	switch o.Algorithm {
	case Backpressure:
		r.engine, r.Stride = newPressure(g, o.Buffer), pressureWindow
	case Gradient:
		r.engine = newOverlay(g, flow.Config{Gradient: &o.Gradient}, o.Faults)
	default:
		r.engine = newOverlay(g, flow.Config{}, o.Faults)
	}
	return r
}

// Round runs one round: for auto and gradient, at most one wave of each stream.
func (r *Run) Round() {
	messages, hops := r.engine.round()
	r.Rounds, r.Messages, r.Hops = r.Rounds+1, r.Messages+messages, r.Hops+hops
}

// Update tells each node of auto or gradient its part of a changed network. The nodes keep what they have learned.
func (r *Run) Update(g *network.Graph) {
	r.observer = newObserver(g)
	r.engine.(*overlay).update(g)
}

// Crash stops a node of auto or gradient, and tells nobody. Set Faults.Crashes, or a wave
// that waits for it takes many rounds.
func (r *Run) Crash(node string) { r.engine.(*overlay).crash(node) }

// Allocation is what reaches the sinks. It fits every capacity, and balances at every vertex.
type Allocation struct {
	Utility float64
	// Scale is what differences in utility are measured against: the size of the utility, but the
	// weight for a stream worth weight × ln a, so that 1% always means about 1% more of everything.
	Scale    float64
	Admitted []float64   // by stream
	Flows    [][]float64 // by stream and arc, in units of the stream's source
	// Shed is the largest share of any stream that was admitted, but did not get through.
	Shed float64
}

// Score is a utility as a share of this allocation's.
func (a *Allocation) Score(utility float64) float64 {
	if utility == a.Utility {
		return 1
	}
	return max(0, 1-(a.Utility-utility)/a.Scale)
}

// Gap is how far a bound is above the allocation, as a share.
func (a *Allocation) Gap(bound float64) float64 {
	switch {
	case bound <= a.Utility:
		return 0
	case math.IsInf(a.Utility, -1):
		return math.Inf(1)
	}
	return (bound - a.Utility) / a.Scale
}

// Allocation applies the nodes' present decisions. The result is overwritten by the next call.
func (r *Run) Allocation() *Allocation { return r.apply(r.engine) }

// Bound is an upper bound on the optimum, from the nodes' prices and the last Allocation.
func (r *Run) Bound() float64 {
	r.engine.prices(r.price)
	return r.bound()
}
