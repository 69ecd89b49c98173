package place

import (
	"cmp"
	"math"
	"slices"
)

// solver finds the cheapest placement among the candidates.
//
// Dynamic programming over a spanning forest of the free operators gives a lower bound, which guides a
// depth-first search. On a tree with no constraint across operators the bound is exact, and the first
// descent is the answer. Shared operators, capacity, shared thin links and the delay limit make it backtrack.
type solver struct {
	*decision
	rtt roundTrips
	// rateWeight is 1, or 0 to choose by the candidates' own costs alone.
	rateWeight float64
	// steps is the work left. When it runs out, the best placement so far stands.
	steps int

	visits []int // the free operators, parents first
	parent []int
	// subtree[op][i] bounds the cost of op's subtree with op on its candidate i.
	subtree [][]float64
	// given[op][i] bounds that cost, with the streams to the parent, when the parent is on its candidate i.
	// A root has one entry.
	given [][]float64

	hosts, picks []int // the node and the candidate of each operator so far
	best         []int
	bestCost     float64
}

const quickSteps = 1 << 21

// solve returns the cheapest placement that meets every constraint, or nil.
func (d *decision) solve(rtt roundTrips) []int {
	return (&solver{decision: d, rtt: rtt, rateWeight: 1, steps: quickSteps}).run()
}

func (s *solver) run() []int {
	n := len(s.Operators)
	s.hosts, s.picks, s.bestCost = slices.Clone(s.pins), make([]int, n), math.Inf(1)
	_, cut := s.cutPins(s.rtt)
	if cut || s.tooSlow(s.hosts, s.rtt) || slices.ContainsFunc(s.free, func(op int) bool { return len(s.candidates[op]) == 0 }) {
		return nil
	}
	s.span()
	s.priceHosts()
	if s.MaxDelay > 0 {
		s.ruleOutSlowHosts()
	}
	s.descend(0, s.bound())
	return s.best
}

// span grows a maximum spanning forest, so that the streams which the bound leaves out are the lightest.
func (s *solver) span() {
	s.parent = slices.Repeat([]int{none}, len(s.Operators))
	pull := slices.Repeat([]float64{-1}, len(s.Operators))
	left := slices.Clone(s.free)
	slices.Reverse(left)
	for len(left) > 0 {
		op := slices.MaxFunc(left, func(a, b int) int { return cmp.Compare(pull[a], pull[b]) })
		left = slices.DeleteFunc(left, func(other int) bool { return other == op })
		s.visits, pull[op] = append(s.visits, op), math.Inf(1)
		for _, e := range s.touches[op] {
			if next := e.other(op); s.pins[next] == none && e.rate > pull[next] {
				s.parent[next], pull[next] = op, e.rate
			}
		}
	}
}

// streamCost prices e with op on one node and its other end on another.
func (s *solver) streamCost(e edge, op, node, otherNode int) float64 {
	if e.to == op {
		node, otherNode = otherNode, node
	}
	if s.tooThin(node, otherNode, e.rate) {
		return math.Inf(1)
	}
	return weigh(s.rateWeight*e.rate, s.rtt(node, otherNode))
}

// priceHosts starts each subtree with the host's own cost and its streams to pinned operators.
func (s *solver) priceHosts() {
	s.subtree = make([][]float64, len(s.Operators))
	for _, op := range s.free {
		s.subtree[op] = make([]float64, len(s.candidates[op]))
		for i, c := range s.candidates[op] {
			s.subtree[op][i] = c.cost
			for _, e := range s.touches[op] {
				if pin := s.pins[e.other(op)]; pin != none {
					s.subtree[op][i] += s.streamCost(e, op, c.node, pin)
				}
			}
		}
	}
}

// ruleOutSlowHosts drops each host that is too slow even if all the others are chosen for speed.
func (s *solver) ruleOutSlowHosts() {
	backwards := slices.Clone(s.order)
	slices.Reverse(backwards)
	before, after := s.leastDelays(s.order), s.leastDelays(backwards)
	for _, op := range s.free {
		for i := range s.subtree[op] {
			if before[op][i]+after[op][i] > millis(s.MaxDelay)*(1+1e-12) {
				s.subtree[op][i] = math.Inf(1)
			}
		}
	}
}

// leastDelays bounds, for each operator and host, the delay from the operators before it in an order.
func (s *solver) leastDelays(order []int) [][]float64 {
	delays := make([][]float64, len(order))
	for _, op := range order {
		nodes := s.options(op)
		delays[op] = make([]float64, len(nodes))
		for _, e := range s.touches[op] {
			earlier, others := delays[e.other(op)], s.options(e.other(op))
			for i := 0; i < len(nodes) && earlier != nil; i++ {
				least := math.Inf(1)
				for j, other := range others {
					least = min(least, earlier[j]+s.rtt(other.node, nodes[i].node)/2)
				}
				delays[op][i] = max(delays[op][i], least)
			}
		}
	}
	return delays
}

// options are a free operator's candidates, or a pinned one's node.
func (d *decision) options(op int) []candidate {
	if d.pins[op] != none {
		return []candidate{{node: d.pins[op]}}
	}
	return d.candidates[op]
}

// bound folds each subtree into its parent, and returns the bound for the whole forest.
func (s *solver) bound() float64 {
	s.given = make([][]float64, len(s.Operators))
	var total float64
	for _, op := range slices.Backward(s.visits) {
		parent := s.parent[op]
		if parent == none {
			s.given[op] = []float64{slices.Min(s.subtree[op])}
			total += s.given[op][0]
			continue
		}
		streams := slices.DeleteFunc(slices.Clone(s.touches[op]), func(e edge) bool { return e.other(op) != parent })
		cheapestFirst := ascending(s.subtree[op], math.Inf(1))
		for i, above := range s.candidates[parent] {
			least := math.Inf(1)
			for _, j := range cheapestFirst {
				cost := s.subtree[op][j]
				if cost >= least {
					break
				}
				for _, e := range streams {
					cost += s.streamCost(e, op, s.candidates[op][j].node, above.node)
				}
				least = min(least, cost)
			}
			s.given[op] = append(s.given[op], least)
			s.subtree[parent][i] += least
		}
	}
	return total
}

// ascending lists the positions of the costs under a limit, cheapest first.
func ascending(costs []float64, limit float64) []int {
	var order []int
	for i, cost := range costs {
		if cost < limit {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(costs[a], costs[b]), a-b) })
	return order
}

// descend tries each host for the next operator. No completion of the hosts so far costs less than bound.
func (s *solver) descend(depth int, bound float64) {
	if math.IsInf(bound, 1) {
		return
	}
	if depth == len(s.visits) {
		// The margin keeps rounding from making equal placements look better than each other.
		s.best, s.bestCost = slices.Clone(s.hosts), bound*(1-1e-13)
		return
	}
	op := s.visits[depth]
	if s.parent[op] == none {
		bound -= s.given[op][0]
	} else {
		bound -= s.given[op][s.picks[s.parent[op]]]
	}
	bounds := slices.Clone(s.subtree[op])
	for _, e := range s.touches[op] {
		if other := e.other(op); s.pins[other] == none && s.hosts[other] != none {
			for i, c := range s.candidates[op] {
				if bound+bounds[i] < s.bestCost {
					bounds[i] += s.streamCost(e, op, c.node, s.hosts[other])
				}
			}
		}
	}
	s.steps -= len(bounds)
	for _, i := range ascending(bounds, s.bestCost-bound) {
		if bound+bounds[i] >= s.bestCost || s.steps < 0 {
			break
		}
		s.hosts[op], s.picks[op] = s.candidates[op][i].node, i
		if s.fits(op, s.hosts, s.rtt) {
			s.descend(depth+1, bound+bounds[i])
		}
	}
	s.hosts[op] = none
}
