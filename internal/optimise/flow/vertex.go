package flow

import (
	"math"
	"slices"
)

// vertex is the state of a stage. Its rates are in the units of the stream's first source.
//
// It keeps a plan, which may overload and so drives the prices, apart from what is applied,
// which is the plan scaled to fit.
type vertex struct {
	stream              string
	place               Place
	leads, source, sink bool
	rate                float64
	inputs              []input
	edges               []*edge

	demand demand // all that the inputs ask for
	offer  offer  // the last answer to them
	schedule
	admission

	disturbed bool // changed since the last wave in a way that the stream must hear of
}

type input struct {
	neighbour
	demand demand
}

type edge struct {
	neighbour
	from   *vertex
	gain   float64
	claims []*claim
	offer  offer

	open    bool    // alive at the last wave
	split   float64 // planned
	applied float64 // the split to use
	flow    float64 // planned, as last sent
	width   float64 // zero for a dead edge
	cost    float64 // of one more unit, from here to the sink
	anchor  reading
}

// terms is what the node's own resources ask of an edge.
type terms struct{ cost, room, width float64 }

func (e *edge) terms(rule rule) terms {
	t := terms{room: unbounded, width: math.MaxFloat64}
	for _, c := range e.claims {
		if unit, r := c.unit, c.resource; unit > 0 {
			r.measure(rule)
			t = terms{t.cost + r.price*unit, min(t.room, r.room()), min(t.width, r.capacity/unit)}
		}
	}
	return t
}

func (v *vertex) setInputs(places []Place) {
	old := v.inputs
	v.inputs = make([]input, len(places))
	for i, place := range places {
		v.inputs[i].place = place
		if at := slices.IndexFunc(old, func(in input) bool { return in.place == place }); at >= 0 {
			v.inputs[i] = old[at]
		}
	}
}

// gather sums the inputs' demands, and splits the flow over the edges. Prices learn only
// from news, or they would count one overload again and again.
func (v *vertex) gather(news bool) {
	if v.leads {
		v.demand = v.opening()
	} else {
		v.demand = v.sumInputs()
	}
	for _, e := range v.edges {
		e.flow = v.demand.flow * e.split
		for _, c := range e.claims {
			c.fresh = c.fresh || news
			c.refresh()
		}
	}
}

func (v *vertex) sumInputs() demand {
	var sum demand
	var newest uint64
	var scaled float64
	for i := range v.inputs {
		in := &v.inputs[i]
		if !in.present() {
			continue
		}
		d := &in.demand
		sum.flow += d.flow
		scaled += d.flow * d.scale
		sum.value, sum.scale = max(sum.value, d.value), max(sum.scale, d.scale)
		if in.wave > newest {
			newest, sum.offered, sum.length, sum.resting = in.wave, d.offered, d.length, d.resting
		}
	}
	switch {
	case v.source && sum.offered > 0:
		sum.scale = v.rate / sum.offered
	case sum.flow > 0:
		sum.scale = scaled / sum.flow
	}
	return sum
}

// survey combines the edges' offers with local prices, and sets the applied splits.
func (v *vertex) survey(rule rule) offer {
	if v.sink {
		return offer{room: rule.headroom(), width: v.demand.offered, calm: true}
	}
	o := offer{calm: true}
	for _, e := range v.edges {
		if !e.present() {
			e.offer = offer{bottleneck: Resource{e.place.Node, Silent}, calm: true}
		}
		t := e.terms(rule)
		e.cost, e.width, e.applied = t.cost+e.offer.cost, min(t.width, e.offer.width), 0
		if e.flow > 0 {
			e.applied = e.flow / v.demand.flow * min(t.room, e.offer.room)
		}
		o.room += e.applied
		o.width += e.width
		o.length = max(o.length, e.offer.length+1)
		// A neighbour that misses a resting stream's wave may have died: find out at full pace.
		overdue := v.demand.resting && e.missed > 0 && !e.silent
		o.calm = e.steady(t) && e.offer.calm && !overdue && o.calm
		if e.width == 0 {
			e.split, e.open = 0, false
		}
	}
	v.reopen(rule, o.width)
	for _, e := range v.edges {
		o.cost += e.split * e.cost
		if o.room > 0 {
			e.applied /= o.room
		} else {
			e.applied = e.split
		}
	}
	o.width = min(o.width, v.demand.offered)
	o.bottleneck, o.blame = v.bottleneck()
	return o
}

// reopen gives a share to the edges that have come alive, or to all if the used ones have died.
func (v *vertex) reopen(rule rule, width float64) {
	stranded := !slices.ContainsFunc(v.edges, func(e *edge) bool { return e.split > 0 })
	for _, e := range v.edges {
		if e.width > 0 && (stranded || !e.open) {
			e.split, e.open = rule.opening(e.width/width), true
		}
	}
	v.normalise()
}

func (v *vertex) normalise() {
	sum := 0.0
	for _, e := range v.edges {
		sum += e.split
	}
	if sum > 0 {
		for _, e := range v.edges {
			e.split /= sum
		}
	}
}

// bottleneck finds the resource that adds most to the cost from here on. While prices are still
// zero it is the fullest, and with no way through it is whatever closes the first edge.
func (v *vertex) bottleneck() (worst Resource, blame float64) {
	const fullness = 1e-3
	for _, e := range v.edges {
		if e.width == 0 && worst == (Resource{}) {
			worst = e.offer.bottleneck
			if at := slices.IndexFunc(e.claims, func(c *claim) bool { return c.resource.capacity == 0 && c.unit > 0 }); at >= 0 {
				worst = Resource{v.place.Node, e.claims[at].resource.name}
			}
		}
		if e.split == 0 || v.demand.value == 0 {
			continue
		}
		if b := e.split * e.offer.blame; b > blame {
			worst, blame = e.offer.bottleneck, b
		}
		for _, c := range e.claims {
			if r := c.resource; c.unit > 0 {
				if b := e.split * (r.price*c.unit/v.demand.value + fullness/max(r.room(), 1)); b > blame {
					worst, blame = Resource{v.place.Node, r.name}, b
				}
			}
		}
	}
	return worst, blame
}
