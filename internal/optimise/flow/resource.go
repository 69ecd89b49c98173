package flow

import "math"

// unbounded stands for any amount of room, and unlike +Inf can be multiplied by zero.
const unbounded = 1e12

// resource is a capacity, and the planned flows that claim it.
type resource struct {
	name     string
	capacity float64
	claims   []*claim
	base     float64 // the lasting part of the price
	seeded   bool    // base has had its first guess

	// The rest follows from the above, once measured.
	stale bool
	load  float64
	worth float64 // a unit's typical worth to the streams here, which sets the scale of the price
	news  float64 // the share of the load that the price has yet to learn from
	price float64
}

// claim is one edge's use of one resource.
type claim struct {
	edge     *edge
	resource *resource
	amount   float64 // per unit of the stage's input
	fresh    bool    // a wave has come since the price last learned

	// The rest is kept by refresh, so that measuring a resource need not visit every stream that uses it.
	unit     float64 // the amount per unit at the stream's source
	used     float64 // by the planned flow
	response float64 // how strongly that flow yields to the price
}

// refresh must follow any change to the claim's amount, its edge's flow or its stage's demand.
func (c *claim) refresh() {
	d := &c.edge.from.demand
	c.unit = c.amount * d.scale
	c.used, c.response, c.resource.stale = c.edge.flow*c.unit, 0, true
	if c.used > 0 && d.value > 0 {
		c.response = c.used * (c.unit / d.value) * d.crowding()
	}
}

func (r *resource) measure(rule rule) {
	if !r.stale {
		return
	}
	var load, response, fresh float64
	for _, c := range r.claims {
		load, response = load+c.used, response+c.response
		if c.fresh {
			fresh += c.used
		}
	}
	r.stale, r.load, r.worth, r.news, r.price = false, load, 0, 0, 0
	if response > 0 {
		r.worth = min(load/response, math.MaxFloat64)
	}
	if load > 0 {
		r.news = fresh / load
	} else {
		r.base = 0
	}
	if r.capacity > 0 && !math.IsInf(r.capacity, 1) {
		r.price = rule.price(r)
	} else {
		r.base, r.news = 0, 0
	}
}

// learn steps the price for the waves that came since it last did. Each stream counts by its share
// of the load, so the price takes one whole step as all pass once, in any order and at any pace.
func (r *resource) learn(rule rule, damping float64) {
	r.measure(rule)
	if r.news == 0 {
		return
	}
	rule.learn(r, damping*r.news)
	r.price, r.news = rule.price(r), 0
	for _, c := range r.claims {
		c.fresh = false
	}
}

// room is the multiple of the planned load that fits.
func (r *resource) room() float64 {
	if r.capacity == 0 {
		return 0
	}
	return min(r.capacity/r.load, unbounded)
}
