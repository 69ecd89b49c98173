package place

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

const (
	maxSweeps = 200
	// restMillis is the largest move in a sweep that counts as rest.
	restMillis = 0.05
	// idleRate stands in for a rate of zero, so that an idle operator still has somewhere to go.
	idleRate = 1e-6
)

// springs returns where each operator comes to rest when every stream is a spring as stiff as its rate.
// That minimises the sum of rate × distance².
func (d *decision) springs() []costspace.Point {
	points := make([]costspace.Point, len(d.Operators))
	for op, pin := range d.pins {
		if pin != none {
			points[op] = d.Overlay.at(pin).Point
		}
	}
	d.settle(points, func(float64) float64 { return 1 })
	return points
}

// medians minimises the sum of rate × distance, which is the usage, by Weiszfeld's reweighting of the springs.
func (d *decision) medians() []costspace.Point {
	points := d.springs()
	d.settle(points, func(length float64) float64 { return 1 / (length + 1) })
	return points
}

// settle sweeps each free operator to the weighted centroid of its neighbours. Unlike a fixed step
// along the force, this converges at any rate.
func (d *decision) settle(points []costspace.Point, stiffness func(length float64) float64) {
	for range maxSweeps {
		var moved float64
		for _, op := range d.free {
			var centroid costspace.Point
			var total float64
			for _, e := range d.touches[op] {
				neighbour := &points[e.other(op)]
				weight := max(e.rate, idleRate) * stiffness(points[op].Distance(neighbour))
				total += weight
				for dim := range centroid {
					centroid[dim] += weight / total * (neighbour[dim] - centroid[dim])
				}
			}
			moved = max(moved, centroid.Distance(&points[op]))
			points[op] = centroid
		}
		if moved < restMillis {
			return
		}
	}
}

// nearest lists the k eligible hosts nearest to a point, counting height and load.
func (d *decision) nearest(op int, point costspace.Point, k int) []int {
	return d.Overlay.index.Cheapest([]costspace.Anchor{{Point: point, Weight: 1}}, k, math.Inf(1), func(node int) float64 {
		if !d.eligible(op, node) {
			return math.Inf(1)
		}
		return d.loadMillis(node)
	})
}

// unmeasured runs the algorithms that never probe. Each ranks the hosts, and the best ranks that
// meet the constraints win.
func (d *decision) unmeasured() []int {
	points := d.springs()
	d.candidates = make([][]candidate, len(d.Operators))
	for _, k := range []int{8, widestShortlist} {
		random := rand.New(rand.NewPCG(d.Seed, 0))
		for _, op := range d.free {
			d.candidates[op] = nil
			for rank, node := range d.preferences(op, points[op], k, random) {
				d.candidates[op] = append(d.candidates[op], candidate{node, float64(rank)})
			}
		}
		if hosts := (&solver{decision: d, rtt: d.rtt, steps: quickSteps}).run(); hosts != nil {
			if d.Algorithm == Relaxation {
				d.spread(hosts, d.rtt)
			}
			return hosts
		}
	}
	return nil
}

func (d *decision) preferences(op int, rest costspace.Point, k int, random *rand.Rand) []int {
	var nodes []int
	switch d.Algorithm {
	case Random:
		nodes = d.everyHost(op)
		for i := range min(k, len(nodes)) {
			j := i + random.IntN(len(nodes)-i)
			nodes[i], nodes[j] = nodes[j], nodes[i]
		}
		return nodes[:min(k, len(nodes))]
	case Producer:
		nodes = d.ends(op, false)
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	case Consumer:
		nodes = d.ends(op, true)
	}
	if len(nodes) > 0 {
		rest = d.Overlay.at(nodes[0]).Point
	}
	return d.distinctHosts(op, slices.Concat(nodes, d.nearest(op, rest, k), d.ends(op, true)))
}

// distinctHosts keeps the first mention of each eligible node.
func (d *decision) distinctHosts(op int, nodes []int) []int {
	var kept []int
	for _, node := range nodes {
		if node != none && !slices.Contains(kept, node) && d.eligible(op, node) {
			kept = append(kept, node)
		}
	}
	return kept
}
