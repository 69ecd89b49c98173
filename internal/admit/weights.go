package admit

import (
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	// leastSplit keeps a path that the plan does not use in play, so that it is measured.
	leastSplit = 0.05
	// leastShare keeps a stream that the plan refuses moving, so that it is not taken for lost.
	leastShare = 0.002
	// mostFixed is the part of the CPU that decoding rows which may then be shed can claim ahead of the plan.
	mostFixed = 0.6
)

// claims turns the amounts that users of a scheduler are entitled to into weights. Together they weigh what their
// queries do, so that those outside the optimiser compete with them as usual.
type claims[K comparable] map[K]claim

type claim struct {
	amount, weight float64
	floor          float64 // the weight of that part of it which is admitted whole
}

func (c claims[K]) add(key K, amount, weight float64, whole bool) {
	sum := c[key]
	if sum.amount, sum.weight = sum.amount+amount, sum.weight+weight; whole {
		sum.floor += weight
	}
	c[key] = sum
}

func (c claims[K]) weights() map[K]float64 {
	var total claim
	for _, one := range c {
		total.amount, total.weight = total.amount+one.amount, total.weight+one.weight
	}
	if total.amount == 0 {
		return nil
	}
	weights := make(map[K]float64, len(c))
	for key, one := range c {
		weights[key] = max(total.weight*max(one.amount/total.amount, leastShare), one.floor)
	}
	return weights
}

// leeway favours a stream that is held back on another node: it cannot take more than its due, nor make up for a delay.
func (p *planner) leeway(r *route) float64 {
	if r.heldBy != "" && r.heldBy != p.self {
		return 1.2
	}
	return 1
}

func (p *planner) linkWeights() map[link.FlowID]float64 {
	all := claims[link.FlowID]{}
	for _, r := range p.routes {
		for _, l := range r.legs(p.self) {
			if part := max(l.part, leastSplit); l.claim > 0 {
				all.add(l.FlowID, l.claim*part*p.leeway(r), r.weight*part, r.whole)
			}
		}
	}
	return all.weights()
}

// fixedClaim leaves a source with helpers room to catch up, since it has little work of its own to shed.
func (r *route) fixedClaim() float64 { return r.source.fixedCPU * (2 - r.keptPart()) }

func (p *planner) cpuWeights(workers map[uint32]*worker, cores float64) map[*schedule.Share]float64 {
	if cores == 0 {
		return nil
	}
	fixed := 0.0
	for _, r := range p.routes {
		if r.source != nil {
			fixed += r.fixedClaim()
		}
	}
	all, unplanned := claims[*schedule.Share]{}, map[*worker]float64{}
	for _, r := range p.routes {
		if r.claim == 0 {
			continue
		}
		if s := r.source; s != nil {
			perRow := float64(s.cpuPerRow) + r.keptPart()*float64(s.workPerRow)
			all.add(s.share, r.rows*perRow+r.fixedClaim()*min(mostFixed*cores/max(fixed, 1e-9), 1), r.weight, r.whole)
		}
		if h, helps := r.helperOn(p.self); helps && r.helping != nil {
			part := max(h.part, leastSplit)
			all.add(r.helping.CPU, r.rows*part*float64(r.helpPerRow), r.weight*part, r.whole)
		}
		if w := workers[r.worker]; w != nil && r.consumer == p.self {
			all.add(w.CPU, r.claim*float64(r.cpuPerByte), r.weight, r.whole)
			unplanned[w] -= r.rate * float64(r.cpuPerByte)
		}
	}
	for w, cores := range unplanned {
		all.add(w.CPU, max(cores+w.cores, 0), 0, false) // for its other inputs
	}
	return all.weights()
}
