package admit

const (
	// leastSplit keeps a path that the plan does not use in play, so that it is measured.
	leastSplit = 0.05
	// leastShare keeps a stream that the plan refuses moving, so that it is not taken for lost.
	leastShare = 0.002
	// mostFixed is the part of the CPU that decoding rows which may then be shed can claim ahead of the plan.
	mostFixed = 0.6
)

// share is a task's claim on the node's CPU.
type share struct{ weight float64 }

// CPUWeight is the weight that the plan gives the task in place of its own, or 0.
func (s *share) CPUWeight() float64 { return s.weight }

// claims turns the amounts that users of a scheduler are entitled to into weights. Together they weigh what their
// queries do, so that those outside the optimiser compete with them as usual.
type claims[K comparable] map[K]claim

type claim struct {
	amount, weight float64
	floor          float64 // the weight of that part of it which is admitted whole
}

func (c claims[K]) add(key K, amount, weight float64, whole bool) {
	sum := c[key]
	sum.amount, sum.weight = sum.amount+amount, sum.weight+weight
	if whole {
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
func (c *Controller) leeway(r *route) float64 {
	if r.heldBy != "" && r.heldBy != c.self {
		return 1.2
	}
	return 1
}

func (c *Controller) linkWeights() map[FlowID]float64 {
	all := claims[FlowID]{}
	for _, r := range c.routes {
		for _, l := range r.legs(c.self) {
			if part := max(l.part, leastSplit); l.claim > 0 {
				all.add(l.FlowID, l.claim*part*c.leeway(r), r.weight*part, r.whole)
			}
		}
	}
	return all.weights()
}

// fixedClaim leaves a source with helpers room to catch up, since it has little work of its own to shed.
func (r *route) fixedClaim() float64 { return r.source.fixedCPU * (2 - r.keptPart()) }

func (c *Controller) cpuWeights(workers map[uint32]*Worker, cores float64) map[*share]float64 {
	if cores == 0 {
		return nil
	}
	fixed := 0.0
	for _, r := range c.routes {
		if r.source != nil {
			fixed += r.fixedClaim()
		}
	}
	all, unplanned := claims[*share]{}, map[*Worker]float64{}
	for _, r := range c.routes {
		if r.claim == 0 {
			continue
		}
		if s := r.source; s != nil {
			perRow := float64(s.cpuPerRow) + r.keptPart()*float64(s.workPerRow)
			all.add(s.share, r.rows*perRow+r.fixedClaim()*min(mostFixed*cores/max(fixed, 1e-9), 1), r.weight, r.whole)
		}
		if h, helps := r.helperOn(c.self); helps && r.helping != nil {
			part := max(h.part, leastSplit)
			all.add(&r.helping.share, r.rows*part*float64(r.helpPerRow), r.weight*part, r.whole)
		}
		if w := workers[r.worker]; w != nil && r.consumer == c.self {
			all.add(&w.share, r.claim*float64(r.cpuPerByte), r.weight, r.whole)
			unplanned[w] -= r.rate * float64(r.cpuPerByte)
		}
	}
	for w, cores := range unplanned {
		all.add(&w.share, max(cores+w.cores, 0), 0, false) // for its other inputs
	}
	return all.weights()
}
