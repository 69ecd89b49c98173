package place

import (
	"cmp"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

const (
	// probesPerOperator is the budget. An operator with very many streams gets enough to try a few hosts.
	probesPerOperator = 100
	fewestHostsTried  = 3
	// youngProbes bounds the one call made while coordinates are too young to narrow the choice.
	youngProbes    = 4096
	usualShortlist = 64
	// widestShortlist bounds the hosts tried for an operator when the usual shortlist has none that will do.
	widestShortlist = 512
	// sharedHosts of an operator's best hosts are offered to its neighbours, so that they can run together.
	sharedHosts = 16
	// delaySlack allows for the error of the estimates when shortlisting under a delay limit.
	delaySlack = 1.15
)

func (d *decision) probed() []int {
	budget := 0
	for _, op := range d.free {
		budget += max(probesPerOperator, fewestHostsTried*len(d.touches[op]))
	}
	points := d.medians()
	if d.Overlay.young {
		k := widestShortlist
		for d.shortlist(points, k); k > 1 && d.pairsNeeded() > youngProbes; d.shortlist(points, k) {
			k = min(k, len(d.Overlay.nodes)) * 3 / 4
		}
	} else {
		d.shortlist(points, usualShortlist)
	}
	if d.Overlay.young || d.pairsNeeded() <= budget {
		d.measureEveryPair()
	} else {
		d.race(budget)
	}
	hosts := d.solve(d.survey.measured)
	// Finding a placement matters more than the budget.
	for k := 8; hosts == nil && k <= widestShortlist; k *= 2 {
		if _, cut := d.cutPins(d.rtt); cut {
			break
		}
		d.shortlist(points, k)
		d.measureViablePairs()
		hosts = d.solve(d.survey.measured)
	}
	if hosts != nil {
		d.spread(hosts, d.survey.measured)
	}
	return hosts
}

// shortlist gives each free operator its k cheapest hosts by estimate, with its neighbours at the given
// points. It adds the hosts that estimates undervalue, because a stream within one node is free.
func (d *decision) shortlist(points []costspace.Point, k int) {
	own := make([][]int, len(d.Operators))
	for _, op := range d.free {
		own[op] = d.cheapest(op, points, k)
	}
	d.candidates = make([][]candidate, len(d.Operators))
	for _, op := range d.free {
		nodes := slices.Concat(own[op], []int{d.current[op]}, d.ends(op, true), d.nearEnds(op, points))
		for _, e := range d.touches[op] {
			theirs := own[e.other(op)]
			nodes = append(nodes, theirs[:min(len(theirs), sharedHosts)]...)
		}
		slices.Sort(nodes)
		d.candidates[op] = d.price(op, slices.DeleteFunc(slices.Compact(nodes), func(node int) bool {
			return node == none || !d.eligible(op, node)
		}))
	}
}

// nearEnds lists the nodes of the producers closest to op's point.
func (d *decision) nearEnds(op int, points []costspace.Point) []int {
	nodes := d.ends(op, false)
	if len(nodes) <= sharedHosts {
		return nodes
	}
	slices.SortStableFunc(nodes, func(a, b int) int {
		return cmp.Compare(points[op].Distance(&d.Overlay.at(a).Point), points[op].Distance(&d.Overlay.at(b).Point))
	})
	return nodes[:sharedHosts]
}

func (d *decision) cheapest(op int, points []costspace.Point, k int) []int {
	var anchors []costspace.Anchor
	for _, e := range d.touches[op] {
		anchors = append(anchors, costspace.Anchor{Point: points[e.other(op)], Weight: max(e.rate, idleRate)})
	}
	traffic := d.traffic(op)
	// The widest search is the last resort, and a search of every node has no need to guess.
	guessDelay := d.MaxDelay > 0 && k < min(widestShortlist, len(d.Overlay.nodes))
	producers, consumers := d.ends(op, false), d.ends(op, true)
	return d.Overlay.index.Cheapest(anchors, k, math.Inf(1), func(node int) float64 {
		if !d.eligible(op, node) || d.thinToPins(op, node) ||
			guessDelay && (d.farthest(node, producers)+d.farthest(node, consumers))/2 > delaySlack*millis(d.MaxDelay) {
			return math.Inf(1)
		}
		return traffic * d.loadMillis(node)
	})
}

func (d *decision) farthest(node int, others []int) float64 {
	var most float64
	for _, other := range others {
		most = max(most, d.Overlay.estimate(node, other))
	}
	return most
}

func (d *decision) thinToPins(op, node int) bool {
	return d.Bandwidth != nil && slices.ContainsFunc(d.touches[op], func(e edge) bool {
		pin := d.pins[e.other(op)]
		return pin != none && (e.to == op && d.tooThin(pin, node, e.rate) || e.from == op && d.tooThin(node, pin, e.rate))
	})
}

// price charges each host for its load, and adds a trifle that breaks ties.
func (d *decision) price(op int, nodes []int) []candidate {
	traffic, consumers := d.traffic(op), d.ends(op, true)
	trifle := 1e-8 * (1 + traffic)
	candidates := make([]candidate, len(nodes))
	for i, node := range nodes {
		candidates[i] = candidate{node, traffic * d.loadMillis(node)}
		if node != d.current[op] {
			candidates[i].cost += 2 * trifle
		}
		if !slices.Contains(consumers, node) {
			candidates[i].cost += trifle
		}
	}
	return candidates
}

// pairsNeeded is at least the number of pairs that measureEveryPair asks for.
func (d *decision) pairsNeeded() int {
	pairs := 0
	for _, e := range d.edges {
		pairs += len(d.options(e.from)) * len(d.options(e.to))
	}
	n := len(d.Overlay.nodes)
	return min(pairs, n*(n-1)/2)
}

func (d *decision) measureEveryPair() {
	for _, e := range d.edges {
		for _, from := range d.options(e.from) {
			for _, to := range d.options(e.to) {
				d.survey.want(from.node, to.node)
			}
		}
	}
	d.survey.flush()
}

// measureViablePairs measures the candidates against the pinned operators first, and against each other
// only those that passed, of which it keeps a bounded number.
func (d *decision) measureViablePairs() {
	d.siftByPins()
	s := solver{decision: d, rtt: d.survey.measured, rateWeight: 1}
	s.priceHosts()
	for _, op := range d.free {
		if !slices.ContainsFunc(d.touches[op], func(e edge) bool { return d.pins[e.other(op)] == none }) {
			continue
		}
		var viable []candidate
		for _, i := range ascending(s.subtree[op], math.Inf(1)) {
			viable = append(viable, d.candidates[op][i])
		}
		d.candidates[op] = viable[:min(len(viable), widestShortlist/4)]
	}
	d.measureEveryPair()
}

// siftByPins measures each candidate against the pinned operators, a few more of them each round,
// and drops it at the first that it cannot talk to.
func (d *decision) siftByPins() {
	for _, e := range d.edges {
		d.survey.want(d.pins[e.from], d.pins[e.to])
	}
	for batch, more := 1, true; more; batch *= 2 {
		more = false
		for _, op := range d.free {
			d.candidates[op] = slices.DeleteFunc(d.candidates[op], func(c candidate) bool { return d.cutOff(op, c.node) })
			for _, c := range d.candidates[op] {
				wanted := 0
				for _, e := range d.touches[op] {
					if pin := d.pins[e.other(op)]; pin != none && wanted < batch && !d.survey.asked(c.node, pin) {
						d.survey.want(c.node, pin)
						wanted, more = wanted+1, true
					}
				}
			}
		}
		d.survey.flush()
	}
}

// cutOff reports whether a node is known not to reach one of op's pinned neighbours.
func (d *decision) cutOff(op, node int) bool {
	return slices.ContainsFunc(d.touches[op], func(e edge) bool {
		pin := d.pins[e.other(op)]
		if pin == none {
			return false
		}
		rtt, known := d.survey.lookup(node, pin)
		return known && math.IsInf(rtt, 1)
	})
}
