package place

import (
	"math"
	"slices"
)

const (
	// The second choice wins if it costs at most spreadCost more and its load is lower by spreadLoad.
	spreadCost = 0.02
	spreadLoad = 0.05
)

// runnerUp is the best other host for op while the rest stay, with the whole query's cost, and the number of hosts that op could have.
func (d *decision) runnerUp(op int, hosts []int, rtt roundTrips) (second candidate, choices int) {
	second, choices = candidate{none, math.Inf(1)}, 1
	moved := slices.Clone(hosts)
	for _, c := range d.candidates[op] {
		moved[op] = c.node
		if cost := d.cost(moved, rtt); c.node != hosts[op] && !math.IsInf(cost, 1) && d.fits(op, moved, rtt) {
			choices++
			if cost < second.cost || cost == second.cost && c.node < second.node {
				second = candidate{c.node, cost}
			}
		}
	}
	return second, choices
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
