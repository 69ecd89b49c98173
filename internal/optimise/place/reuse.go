package place

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

// tapsTried bounds the running copies of one operator that are placed against and compared.
const tapsTried = 3

// Running is an operator of another query whose output can be tapped.
type Running struct{ ID, Signature, Node string }

// Search bounds the look for running operators.
type Search struct {
	// Radius is the estimated round trip from the host that a new operator would get.
	Radius time.Duration
	// MaxNodes, unless zero, limits how many of the nearest nodes are asked.
	MaxNodes int
	// Ask returns what runs on some nodes. It is called once for each free operator with a signature.
	Ask func(nodes []string) []Running
}

// Reuse is what is left of a query after tapping running operators, and its placement.
type Reuse struct {
	// Query has each tapped operator pinned to its running copy, and lacks whatever only fed those.
	Query Query
	Placement
	// Taps maps an operator to the running one that stands in for it.
	Taps map[string]Running
	// Asked counts the nodes searched.
	Asked int
}

// PlaceWithReuse places a query, tapping running operators with the same signatures where that is
// cheaper. It starts from the consumers, since a tap there spares the most.
func (p Placer) PlaceWithReuse(q Query, search Search) (Reuse, error) {
	d, err := p.begin(q)
	if err != nil {
		return Reuse{}, err
	}
	whole, err := d.Place(q)
	if err != nil {
		return Reuse{}, err
	}
	best := Reuse{Query: q, Placement: whole, Taps: map[string]Running{}}
	for _, op := range slices.Backward(d.free) {
		operator := q.Operators[op]
		host, needed := best.Hosts[operator.Name]
		if operator.Signature == "" || !needed {
			continue
		}
		nodes := p.Overlay.around(host, search)
		best.Asked += len(nodes)
		before := best.Query
		for _, running := range d.copiesOf(op, search.Ask(nodes)) {
			tapped := before.tapping(operator.Name, running.Node)
			// At equal usage a tap still wins, because it spares the work.
			if placement, err := d.Place(tapped); err == nil && placement.Cost <= best.Cost {
				best.Query, best.Placement, best.Taps[operator.Name] = tapped, placement, running
			}
		}
	}
	for name, running := range best.Taps {
		best.Reasons[name] = "reuses " + running.ID
	}
	return best, nil
}

// around lists a node and the others within a search's bounds, nearest first.
func (o *Overlay) around(name string, search Search) []string {
	centre, names := o.ids[name], []string{name}
	anchors := []costspace.Anchor{{Point: o.at(centre).Point, Weight: 1}}
	limit := cmp.Or(search.MaxNodes, len(o.nodes))
	for _, id := range o.index.Cheapest(anchors, limit, millis(search.Radius)-o.at(centre).Height, func(int) float64 { return 0 }) {
		if id != centre && len(names) < limit {
			names = append(names, o.name(id))
		}
	}
	return names
}

// copiesOf picks the running operators that could stand in for op, nearest to its consumers first.
func (d *decision) copiesOf(op int, running []Running) []Running {
	operator, consumers := &d.Operators[op], d.ends(op, true)
	distance := func(r Running) float64 {
		node, known := d.Overlay.ids[r.Node]
		if !known || r.Signature != operator.Signature || !operator.permits(&d.Overlay.nodes[node]) {
			return math.Inf(1)
		}
		return d.farthest(node, consumers)
	}
	copies := slices.DeleteFunc(slices.Clone(running), func(r Running) bool { return math.IsInf(distance(r), 1) })
	slices.SortFunc(copies, func(a, b Running) int { return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.ID, b.ID)) })
	return copies[:min(len(copies), tapsTried)]
}

// tapping returns the query with an operator turned into a producer on a node.
func (q Query) tapping(operator, node string) Query {
	q.Operators, q.Streams = slices.Clone(q.Operators), slices.Clone(q.Streams)
	q.Operators[slices.IndexFunc(q.Operators, func(op Operator) bool { return op.Name == operator })] = Operator{Name: operator, Pin: node}
	for starved := []string{operator}; len(starved) > 0; starved = starved[1:] {
		var feeders []string
		q.Streams = slices.DeleteFunc(q.Streams, func(s Stream) bool {
			if s.To == starved[0] {
				feeders = append(feeders, s.From)
			}
			return s.To == starved[0]
		})
		for _, feeder := range feeders {
			if !slices.ContainsFunc(q.Streams, func(s Stream) bool { return s.From == feeder }) {
				q.Operators = slices.DeleteFunc(q.Operators, func(op Operator) bool { return op.Name == feeder })
				starved = append(starved, feeder)
			}
		}
	}
	return q
}
