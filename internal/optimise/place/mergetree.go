package place

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// treeGain is the share of the cost that a tree must save to be worth its extra operators and hop.
	treeGain = 0.10
	// maxGroups and maxHubsTried bound the clustering of very many inputs.
	maxGroups    = 16
	maxHubsTried = 64
	// cutOffMillis stands for a pair that cannot talk, so that groupings with fewer such pairs compare as better.
	cutOffMillis = 1e6
)

// MergeTree is a query whose merge may have been split into two levels, and its placement.
type MergeTree struct {
	// Query has one more free operator for each group. With no groups it is the query given.
	Query Query
	Placement
	Groups []Group
	// Saving is the share of a single merge's cost that the tree saves.
	Saving float64
}

// Group is an operator that merges some of the inputs, and feeds the original merge in their place.
type Group struct {
	Operator string
	Inputs   []string
}

// PlaceMergeTree places a query, first grouping nearby inputs of the operator named merge under partial
// merges of their own if that lowers the cost by a tenth. Inputs in no group still feed the merge directly.
// The inputs are taken to carry the same keys, so a partial merge sends as much as the largest of its own.
func (p Placer) PlaceMergeTree(q Query, merge string) (MergeTree, error) {
	d, err := p.begin(q)
	if err != nil {
		return MergeTree{}, err
	}
	op, known := d.ids[merge]
	if !known {
		return MergeTree{}, fmt.Errorf("there is no operator %q to split", merge)
	}
	flat, flatErr := d.Place(q)
	if errors.Is(flatErr, ErrNoPlacement) {
		flat.Cost = math.Inf(1) // a tree may fit where one merge does not
	} else if flatErr != nil {
		return MergeTree{}, flatErr
	}
	hosts := d.resolve(flat.Hosts)
	c := clustering{decision: d}
	for i, e := range d.edges {
		if e.to == op && hosts[e.from] != none {
			c.inputs = append(c.inputs, input{d.Streams[i], i, hosts[e.from]})
		}
	}
	best, toBeat := MergeTree{Query: q, Placement: flat}, (1-treeGain)*flat.Cost
	// Once its inputs are grouped, the merge may be best where it was, or nearer its consumers.
	roots := append([]int{hosts[op]}, d.ends(op, true)...)
	var tried [][]int
	for _, root := range slices.Compact(roots[:min(2, len(roots))]) {
		if root == none {
			continue
		}
		hubs := c.hubs(root)
		if slices.ContainsFunc(tried, func(other []int) bool { return slices.Equal(other, hubs) }) {
			continue
		}
		tried = append(tried, hubs)
		tree := c.tree(op, hubs)
		if len(tree.Groups) == 0 {
			continue
		}
		if tree.Placement, err = d.Place(tree.Query); err == nil && tree.Cost < toBeat {
			tree.Saving = 1 - tree.Cost/flat.Cost
			best, toBeat, flatErr = tree, tree.Cost, nil
		}
	}
	return best, flatErr
}

// clustering groups a merge's inputs around some of their own nodes, called hubs.
type clustering struct {
	*decision
	inputs []input
}

type input struct {
	Stream
	position int // among the query's streams
	node     int
}

func (c *clustering) mergedRate(group []int) (rate float64) {
	for _, i := range group {
		rate = max(rate, c.inputs[i].Rate)
	}
	return rate
}

// distance prefers what has been measured, which on a young overlay is everything.
func (c *clustering) distance(a, b int) float64 {
	rtt, known := c.answers[linkOf(a, b)]
	if !known {
		return c.Overlay.estimate(a, b)
	}
	return min(rtt, cutOffMillis)
}

// hubs gives each input a hub, or none to go straight to the root. It keeps opening the hub that
// lowers the usage most, as in greedy facility location.
func (c *clustering) hubs(root int) []int {
	hubs, reach := slices.Repeat([]int{none}, len(c.inputs)), make([]float64, len(c.inputs))
	for i, in := range c.inputs {
		reach[i] = c.distance(in.node, root)
	}
	direct := slices.Clone(reach)
	usage := c.usage(root, hubs, reach, direct)
	for range maxGroups {
		var bestHubs []int
		var bestReach []float64
		for at := 0; at < len(c.inputs); at += 1 + len(c.inputs)/maxHubsTried {
			tryHubs, tryReach := slices.Clone(hubs), slices.Clone(reach)
			for i, in := range c.inputs {
				if distance := c.distance(in.node, c.inputs[at].node); distance < reach[i] {
					tryHubs[i], tryReach[i] = c.inputs[at].node, distance
				}
			}
			// A hub that saves less than a hundredth is not worth an operator.
			if u := c.usage(root, tryHubs, tryReach, direct); u < usage && (bestHubs != nil || u < 0.99*usage) {
				bestHubs, bestReach, usage = tryHubs, tryReach, u
			}
		}
		if bestHubs == nil {
			break
		}
		hubs, reach = bestHubs, bestReach
	}
	return hubs
}

// groupsOf lists the inputs of each hub that has at least two.
func groupsOf(hubs []int) [][]int {
	var groups [][]int
	for i, hub := range hubs {
		if at := slices.IndexFunc(groups, func(g []int) bool { return hubs[g[0]] == hub }); at >= 0 {
			groups[at] = append(groups[at], i)
		} else if hub != none {
			groups = append(groups, []int{i})
		}
	}
	return slices.DeleteFunc(groups, func(g []int) bool { return len(g) < 2 })
}

// usage is that of the streams into the root, given each input's distance to its hub and to the root.
func (c *clustering) usage(root int, hubs []int, reach, direct []float64) (sum float64) {
	for i, s := range c.inputs {
		sum += s.Rate * direct[i]
	}
	for _, group := range groupsOf(hubs) {
		sum += c.mergedRate(group) * c.distance(hubs[group[0]], root)
		for _, i := range group {
			sum += c.inputs[i].Rate * (reach[i] - direct[i])
		}
	}
	return sum
}

// tree rewrites the query. Each partial merge has the merge's constraints, and demand in proportion to its input.
func (c *clustering) tree(merge int, hubs []int) MergeTree {
	q := c.Query
	q.Operators, q.Streams = slices.Clone(q.Operators), slices.Clone(q.Streams)
	root := q.Operators[merge]
	var total float64
	for _, s := range c.inputs {
		total += s.Rate
	}
	demandPerRate := root.Demand / max(total, idleRate)
	var groups []Group
	for _, members := range groupsOf(hubs) {
		partial := Operator{Name: fmt.Sprintf("%s/%d", root.Name, len(groups)+1), Within: root.Within, Allowed: root.Allowed, Avoid: root.Avoid}
		group, out := Group{Operator: partial.Name}, c.mergedRate(members)
		for _, i := range members {
			q.Streams[c.inputs[i].position].To = partial.Name
			group.Inputs = append(group.Inputs, c.inputs[i].From)
			partial.Demand += demandPerRate * c.inputs[i].Rate
		}
		q.Operators[merge].Demand = max(0, q.Operators[merge].Demand-partial.Demand+demandPerRate*out)
		q.Operators, q.Streams = append(q.Operators, partial), append(q.Streams, Stream{partial.Name, root.Name, out})
		groups = append(groups, group)
	}
	return MergeTree{Query: q, Groups: groups}
}
