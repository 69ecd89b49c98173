package place

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// decision is the state of one call. Its costs are in bytes a second × milliseconds,
// and its placements are slices that give each operator's node.
type decision struct {
	Placer
	*graph
	survey *survey
	// rtt is the best knowledge there is.
	rtt roundTrips
	// freed is the capacity that the query's running operators give back, less what its pinned ones take.
	freed map[int]float64
	// candidates are the hosts considered for each free operator.
	candidates [][]candidate
	// spreadOut lists the operators that took their second choice.
	spreadOut []int
	demanding bool
}

type candidate struct {
	node int
	cost float64 // of the host itself, apart from any stream
}

func (p Placer) begin(q Query) (*decision, error) {
	if p.Algorithm = cmp.Or(p.Algorithm, Probed); !slices.Contains(Algorithms(), p.Algorithm) {
		return nil, fmt.Errorf("unknown placement algorithm %q; choose one of %v", p.Algorithm, Algorithms())
	}
	if p.answers == nil {
		p.answers = map[link]float64{}
	}
	g, err := newGraph(q, p.Overlay)
	if err != nil {
		return nil, err
	}
	d := &decision{Placer: p, graph: g, survey: newSurvey(p), freed: map[int]float64{}}
	d.rtt = d.survey.expected
	for i, op := range q.Operators {
		if op.Demand == 0 {
			continue
		}
		d.demanding = true
		if node, running := p.Overlay.ids[op.Current]; running {
			d.freed[node] += op.Demand
		}
		if g.pins[i] != none {
			d.freed[g.pins[i]] -= op.Demand
		}
	}
	return d, nil
}

// resolve turns names into a placement. A free operator with no known host gets none.
func (d *decision) resolve(names map[string]string) []int {
	hosts := slices.Clone(d.pins)
	for _, op := range d.free {
		if node, known := d.Overlay.ids[names[d.Operators[op].Name]]; known {
			hosts[op] = node
		}
	}
	return hosts
}

// load is a node's load without the query's free operators, so that none flees its own work.
func (d *decision) load(node int) float64 {
	n := &d.Overlay.nodes[node]
	if n.Capacity == 0 {
		return n.Coordinate.Load
	}
	return max(0, n.Coordinate.Load-d.freed[node]/n.Capacity)
}

func (d *decision) hasRoom(node int, demand float64) bool {
	capacity := d.Overlay.nodes[node].Capacity
	return demand == 0 || capacity == 0 || d.load(node)+demand/capacity <= 1+1e-9
}

func (d *decision) eligible(op, node int) bool {
	return d.Operators[op].permits(&d.Overlay.nodes[node]) && d.hasRoom(node, d.Operators[op].Demand)
}

// loadMillis is how much longer the load dimension makes each stream of an operator on this node.
func (d *decision) loadMillis(node int) float64 {
	if d.Algorithm == Optimal || d.Overlay.at(node).Load == 0 && !d.demanding {
		return 0
	}
	at := d.Overlay.at(node).WithLoad(d.load(node))
	return at.LoadMillis()
}

// weigh is rate × round trip. A pair that cannot talk is no use even to an idle stream.
func weigh(rate, rtt float64) float64 {
	if math.IsInf(rtt, 1) {
		return rtt
	}
	return rate * rtt
}

func (d *decision) usage(hosts []int, rtt roundTrips) float64 {
	var sum float64
	for _, e := range d.edges {
		sum += weigh(e.rate, rtt(hosts[e.from], hosts[e.to]))
	}
	return sum
}

func (d *decision) cost(hosts []int, rtt roundTrips) float64 {
	sum := d.usage(hosts, rtt)
	for _, op := range d.free {
		sum += d.traffic(op) * d.loadMillis(hosts[op])
	}
	return sum
}

// tooThin reports whether a link is known not to carry a rate.
func (d *decision) tooThin(from, to int, rate float64) bool {
	if d.Bandwidth == nil || from == to {
		return false
	}
	limit, known := d.Bandwidth(d.Overlay.name(from), d.Overlay.name(to))
	return known && rate > limit
}

// crowded reports whether the free operators on op's host need more than it has.
func (d *decision) crowded(op int, hosts []int) bool {
	if d.Operators[op].Demand == 0 {
		return false
	}
	var demand float64
	for _, other := range d.free {
		if hosts[other] == hosts[op] {
			demand += d.Operators[other].Demand
		}
	}
	return !d.hasRoom(hosts[op], demand)
}

// congested reports whether the streams that share e's link need more than it has. A link that
// only pinned operators use is never congested: no placement could spare it.
func (d *decision) congested(e edge, hosts []int) bool {
	from, to := hosts[e.from], hosts[e.to]
	if d.Bandwidth == nil || from == none || to == none || d.pins[e.from] != none && d.pins[e.to] != none {
		return false
	}
	var rate float64
	for _, other := range d.edges {
		if hosts[other.from] == from && hosts[other.to] == to {
			rate += other.rate
		}
	}
	return d.tooThin(from, to, rate)
}

func (d *decision) tooSlow(hosts []int, rtt roundTrips) bool {
	return d.MaxDelay > 0 && d.delay(hosts, rtt) > millis(d.MaxDelay)
}

// fits checks the constraints that op's host shares with other operators. Some may have no host yet.
func (d *decision) fits(op int, hosts []int, rtt roundTrips) bool {
	return !d.crowded(op, hosts) && !d.tooSlow(hosts, rtt) &&
		(d.Bandwidth == nil || !slices.ContainsFunc(d.touches[op], func(e edge) bool { return d.congested(e, hosts) }))
}

// violation says which constraint a placement breaks, or nothing.
func (d *decision) violation(hosts []int, rtt roundTrips) string {
	for _, op := range d.free {
		name := d.Operators[op].Name
		switch {
		case hosts[op] == none:
			return fmt.Sprintf("%s has no host", name)
		case !d.Operators[op].permits(&d.Overlay.nodes[hosts[op]]):
			return fmt.Sprintf("%s may not run on %s", name, d.Overlay.name(hosts[op]))
		case d.crowded(op, hosts):
			return fmt.Sprintf("%s has no room for %s", d.Overlay.name(hosts[op]), name)
		}
	}
	for _, e := range d.edges {
		from, to := d.Overlay.name(hosts[e.from]), d.Overlay.name(hosts[e.to])
		if math.IsInf(rtt(hosts[e.from], hosts[e.to]), 1) {
			return fmt.Sprintf("%s and %s cannot talk", from, to)
		}
		if d.congested(e, hosts) {
			return fmt.Sprintf("the link from %s to %s is too thin", from, to)
		}
	}
	if d.tooSlow(hosts, rtt) {
		return fmt.Sprintf("the delay is %v, over the limit of %v", duration(d.delay(hosts, rtt)).Round(time.Microsecond), d.MaxDelay)
	}
	return ""
}
