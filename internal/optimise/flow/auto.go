package flow

import "math"

// auto steps prices, splits and rates by ratios, so that no constant has a unit.
// The constants come from trials on generated networks: see docs/flow.md.
type auto struct{}

const (
	priceFloor  = 0.1 // of a resource's worth: lets a multiplied price leave zero, and reach it
	priceGain   = 0.5
	firstPrice  = 0.2  // of its worth, for a resource that starts out nearly full
	maxExponent = 3    // limits how fast a split shrinks
	exploration = 0.12 // how fast a cheap edge is opened, however small its split
	shortPath   = 5    // edges
	leastSplit  = 1e-6
	leastValue  = 0.3 // of the utility's slope, so that steps stay finite when all is free
)

// crowding divides the steps that add to a price or a split. On a long path many stages take
// such steps at once, and without it their sum makes the stream oscillate.
func (d *demand) crowding() float64 { return math.Sqrt(max(1, d.length/shortPath)) }

// excess is the log of a resource's overload, limited so that one wave cannot wreck a price.
func excess(r *resource) float64 { return clamp(math.Log(r.load/r.capacity), -1, 1) }

// raise multiplies a price, offset by the floor, by e^x.
func raise(r *resource, price, x float64) float64 {
	floor := priceFloor * r.worth
	return clamp((price+floor)*math.Exp(x)-floor, 0, 1e250)
}

// free is the common case of a resource with no price and no cause for one.
func free(r *resource) bool { return r.base == 0 && r.load <= r.capacity }

func (auto) learn(r *resource, step float64) {
	if !r.seeded && excess(r) > -0.3 {
		r.base = firstPrice * r.worth
	}
	if r.seeded = true; !free(r) {
		r.base = raise(r, r.base, priceGain*step*excess(r))
	}
}

// price adds the present overload to the lasting price, which damps the swings of the latter.
func (auto) price(r *resource) float64 {
	if free(r) {
		return 0
	}
	return raise(r, r.base, excess(r))
}

func (auto) opening(shareOfWidth float64) float64 { return shareOfWidth }

func (auto) headroom() float64 { return unbounded }

func (auto) reroute(v *vertex, cost, damping float64) {
	value := v.demand.value
	if value == 0 {
		return
	}
	least := v.cheapest().cost
	for _, e := range v.edges {
		if e.cost > least {
			e.split *= math.Exp(-damping * min(maxExponent, (e.cost-least)/value))
		}
	}
	v.normalise()
	explore := exploration * damping / v.demand.crowding()
	for _, e := range v.edges {
		if e.width > 0 {
			fit := min(1, e.width/v.demand.flow)
			e.split = max(e.split+explore*fit*clamp((cost-e.cost)/value, 0, 1), leastSplit*fit)
		}
	}
	v.normalise()
}

// cheapest returns the live edge of least cost. There must be one.
func (v *vertex) cheapest() *edge {
	var best *edge
	for _, e := range v.edges {
		if e.width > 0 && (best == nil || e.cost < best.cost) {
			best = e
		}
	}
	return best
}

func (auto) admit(v *vertex, o offer, damping float64) {
	if v.plan == 0 {
		v.plan = o.width / 2
		v.value = v.utility.appetite(v.plan)
		return
	}
	a := min(v.plan, v.demand.offered)
	// The step is judged by the slope where it lands, so it cannot overshoot a sharp bend.
	low, high := -damping, damping
	for range 24 {
		x := (low + high) / 2
		if u := v.utility.appetite(a * math.Exp(x)); x < damping*(u-o.cost)/max(u, o.cost) {
			low = x
		} else {
			high = x
		}
	}
	a *= math.Exp((low + high) / 2)
	if u := v.utility.appetite(a); u > o.cost {
		a = max(a, 0.001*o.width*(u-o.cost)/u)
	}
	v.plan = clamp(a, 1e-9*o.width, o.width)
	v.value = max(o.cost, leastValue*v.utility.appetite(v.plan))
}
