package flow

import (
	"math"
	"slices"
)

// Silent is the name in a bottleneck that is a node which does not answer.
const Silent = "no answer"

// Admission is what a source may let in.
type Admission struct {
	// Known is false until a wave has measured the way to the sink. Rate is then zero.
	Known bool
	// Limited is whether part of the offered rate is refused.
	Limited  bool
	Rate     float64
	Fraction float64 // of the offered rate

	// The rest is set only at a stream's first source.
	Ceiling    float64  // the rate that fits now, which may be above the offered rate
	Room       float64  // the multiple of the plan that fits, which is well below 1 until prices have caught up
	Cost       float64  // the utility that others lose for one more unit
	Bottleneck Resource // set when Limited
	Settled    bool
}

// Admission returns the decision for a source. At any other stage only Known, Limited and
// Fraction mean something.
func (n *Node) Admission(stream, stage string) Admission {
	v := n.byName[stageKey{stream, stage}]
	if v == nil {
		return Admission{}
	}
	if !v.leads {
		if v.demand.flow == 0 && v.demand.fraction == 1 || v.wave == 0 {
			return Admission{}
		}
		fraction := min(v.demand.fraction, 1)
		return Admission{Known: true, Limited: fraction < 1, Rate: fraction * v.rate, Fraction: fraction}
	}
	a := Admission{Known: v.known, Ceiling: v.ceiling, Room: v.offer.room, Cost: v.offer.cost, Settled: v.settled()}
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

// Usage is the state of a resource.
type Usage struct {
	Capacity float64
	Load     float64 // planned; it may be above the capacity while prices catch up
	Price    float64 // utility per unit
	Shares   []Share
}

// Share is the fraction of a resource that a stream is entitled to. They sum to 1 if it is used.
type Share struct {
	Stream   string
	Fraction float64
}

// Usage returns the state of one of the node's resources.
func (n *Node) Usage(name string) Usage {
	r := n.resources[name]
	if r == nil {
		return Usage{Capacity: math.Inf(1)}
	}
	r.measure(n.rule)
	u := Usage{Capacity: r.capacity, Load: r.load, Price: r.price}
	for _, c := range r.claims {
		used, stream := c.used, c.edge.from.stream
		if used == 0 {
			continue
		}
		at := slices.IndexFunc(u.Shares, func(s Share) bool { return s.Stream == stream })
		if at < 0 {
			at, u.Shares = len(u.Shares), append(u.Shares, Share{Stream: stream})
		}
		u.Shares[at].Fraction += used / r.load
	}
	return u
}

// Price is Usage(name).Price, without the work of listing shares.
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
