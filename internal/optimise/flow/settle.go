package flow

import "math"

const (
	tolerance   = 0.005 // a relative change too small to act on
	settleAfter = 10    // calm waves running
	ampleRoom   = 1.05  // beyond this, more or less room changes nothing
)

// admission is the state of a stream's first source.
type admission struct {
	utility   Utility
	plan      float64 // the rate asked for
	value     float64 // the price scale sent with it
	ceiling   float64 // the rate that fits
	known     bool    // ceiling comes from a wave that carried flow, or found no way through
	calmWaves int
	anchor    float64 // the plan when the calm began
}

// reading is what must hold still on an edge for its stream to settle.
type reading struct{ cost, room, split float64 }

func (e *edge) read(t terms) reading {
	r := reading{room: min(t.room, ampleRoom), split: e.split}
	if value := e.from.demand.value; value > 0 {
		// An edge that is out of use may get dearer or cheaper without mattering.
		r.cost = t.cost / value * min(1, e.split/tolerance)
	}
	if e.split < tolerance && t.room > 0 {
		r.room = ampleRoom
	}
	return r
}

func (r reading) near(other reading) bool {
	return max(math.Abs(r.cost-other.cost), math.Abs(r.room-other.room), math.Abs(r.split-other.split)) <= tolerance
}

// steady compares the edge with its anchor, not with the last wave, so that slow drift adds up.
func (e *edge) steady(t terms) bool {
	now := e.read(t)
	if now.near(e.anchor) {
		return true
	}
	e.anchor = now
	return false
}

// stirred reports whether the stage has changed since it last said that it was calm.
func (v *vertex) stirred(rule rule) bool {
	for _, e := range v.edges {
		if !e.read(e.terms(rule)).near(e.anchor) {
			return true
		}
	}
	return v.disturbed
}

// wake takes back a stage's word that it was calm, and so on up to the source.
func (n *Node) wake(v *vertex) {
	if v.phase != idle {
		v.disturbed = true
		return
	}
	if v.offer.calm {
		v.offer.calm, v.calmWaves = false, 0
		for i := range v.inputs {
			n.post(v, v.inputs[i].place, wake, 0)
		}
	}
}

func (v *vertex) settled() bool {
	if v.leads {
		return v.demand.resting && v.calmWaves >= settleAfter && !v.disturbed
	}
	return v.wave == 0 || v.demand.resting && v.offer.calm
}

// setOffer updates a source. A new rate wakes the stream only if it crosses the ceiling.
func (v *vertex) setOffer(rate float64, utility Utility) {
	if v.limited(rate) != v.limited(v.rate) || !v.utility.equal(utility) || v.rate == 0 && rate > 0 {
		v.disturbed = true
	}
	if v.plan > 0 && rate > v.rate && !v.limited(v.rate) {
		v.plan = max(v.plan, min(rate, v.ceiling))
	}
	v.utility = utility.clone()
}

func (v *vertex) limited(rate float64) bool { return v.ceiling < rate*(1-1e-9) }

// opening is the demand that a source starts a wave with.
func (v *vertex) opening() demand {
	return demand{flow: min(v.plan, v.rate), value: v.value, scale: 1, offered: v.rate, length: v.offer.length, resting: v.calmWaves >= settleAfter}
}

// conclude takes in the wave that has come back to a source.
func (v *vertex) conclude() {
	wasKnown := v.known
	v.ceiling = v.demand.flow * v.offer.room
	v.known = v.ceiling > 0 || v.offer.width == 0 && v.demand.offered > 0
	plan := 0.0
	if v.limited(v.rate) {
		plan = v.plan
	}
	if v.offer.calm && v.known == wasKnown && math.Abs(plan-v.anchor) <= tolerance*plan {
		v.calmWaves++
	} else {
		v.calmWaves, v.anchor = 0, plan
	}
}
