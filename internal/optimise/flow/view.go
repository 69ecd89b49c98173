package flow

import (
	"slices"
)

// Silent is the name in a bottleneck that is a node which does not answer.
const Silent = "no answer"

// Admission is what a source may let in.
type Admission struct {
	// Known is false until a wave has measured the way to the sink. Rate is then zero.
	Known bool
	// Limited is whether part of the offered rate is refused.
	Limited    bool
	Rate       float64
	Fraction   float64  // of the offered rate
	Room       float64  // the multiple of the plan that fits, which is well below 1 until prices have caught up
	Cost       float64  // the utility that others lose for one more unit
	Bottleneck Resource // set when Limited
}

// Admission returns the decision for a stream's first source.
func (n *Node) Admission(stream, stage string) Admission {
	v := n.byName[stageKey{stream, stage}]
	if v == nil {
		return Admission{}
	}
	a := Admission{Known: v.known, Room: v.offer.room, Cost: v.offer.cost}
	switch {
	case !v.known:
	case v.limited(v.rate):
		a.Limited, a.Rate, a.Fraction, a.Bottleneck = true, v.ceiling, v.ceiling/v.rate, v.offer.bottleneck
	default:
		a.Rate, a.Fraction = v.rate, 1
	}
	return a
}

// Split is what a stage sends along one edge.
type Split struct {
	To Place
	// Fraction is of the stage's input. The fractions sum to 1, or to 0 if no way on is known.
	Fraction float64
	// Grant is the most that the edge may carry, in the units that enter the stage.
	// The grants of a node always fit its capacities.
	Grant float64
}

// Splits appends a stage's splits to out, in the order of its edges.
func (n *Node) Splits(stream, stage string, out []Split) []Split {
	if v := n.byName[stageKey{stream, stage}]; v != nil {
		sum := 0.0
		for _, e := range v.edges {
			sum += e.applied
		}
		for _, e := range v.edges {
			s := Split{To: e.place, Grant: e.flow * v.demand.scale * e.terms(n.rule).room}
			if sum > 0 {
				s.Fraction = e.applied / sum
			}
			out = append(out, s)
		}
	}
	return out
}

// Price is the utility that a unit of one of the node's resources is worth.
func (n *Node) Price(name string) float64 {
	r := n.resources[name]
	if r == nil {
		return 0
	}
	r.measure(n.rule)
	return r.price
}

// Settled reports whether every stream through the node has stopped changing.
func (n *Node) Settled() bool {
	return !slices.ContainsFunc(n.vertices, func(v *vertex) bool { return !v.settled() })
}
