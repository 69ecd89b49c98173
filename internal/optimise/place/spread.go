package place

import (
	"cmp"
	"math"
	"slices"
)

const (
	// The second choice wins if it costs at most spreadCost more and its load is lower by spreadLoad.
	spreadCost = 0.02
	spreadLoad = 0.05
)

// ranked lists the hosts that op could have while the others stay, each with the whole query's cost, cheapest first.
func (d *decision) ranked(op int, hosts []int, rtt roundTrips) []candidate {
	var ranked []candidate
	hosts = slices.Clone(hosts)
	for _, c := range d.candidates[op] {
		hosts[op] = c.node
		if cost := d.cost(hosts, rtt); !math.IsInf(cost, 1) && d.fits(op, hosts, rtt) {
			ranked = append(ranked, candidate{c.node, cost})
		}
	}
	slices.SortFunc(ranked, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.cost, b.cost), a.node-b.node) })
	return ranked
}

// runnerUp is the best host for op other than its own, and the number of hosts that it could have.
func (d *decision) runnerUp(op int, hosts []int, rtt roundTrips) (second candidate, choices int) {
	others := slices.DeleteFunc(d.ranked(op, hosts, rtt), func(c candidate) bool { return c.node == hosts[op] })
	if len(others) == 0 {
		return candidate{node: none}, 1
	}
	return others[0], len(others) + 1
}

// spread applies the power of two choices: of an operator's two best hosts, if they are nearly as good,
// it takes the less loaded. The load dimension is almost flat at light loads, where this does its work.
func (d *decision) spread(hosts []int, rtt roundTrips) {
	limit := (1 + spreadCost) * d.cost(hosts, rtt)
	for _, op := range d.free {
		if hosts[op] == d.current[op] || d.load(hosts[op]) < spreadLoad {
			continue
		}
		second, _ := d.runnerUp(op, hosts, rtt)
		if second.node != none && second.cost <= limit && d.load(second.node) <= d.load(hosts[op])-spreadLoad {
			hosts[op] = second.node
			d.spreadOut = append(d.spreadOut, op)
		}
	}
}
