package place

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// maxRate is far beyond any link, and keeps sums of rate × round trip finite.
const maxRate = 1e18

// Query is a graph of operators with no cycle. An operator may feed several others.
type Query struct {
	Operators []Operator
	Streams   []Stream
	// MaxDelay, unless zero, limits the longest path, counting half of each round trip.
	MaxDelay time.Duration
}

// Operator is whatever is placed as one.
type Operator struct {
	Name string
	// Pin is the node that must host it. An operator with no pin is free.
	Pin string
	// Current is where it runs now, if it does. That node's load is taken to include its demand.
	Current string
	// Demand is how much of a node's capacity it takes.
	Demand float64
	// Signature, unless empty, is equal for operators whose output is the same. See PlaceWithReuse.
	Signature string

	// A free operator's host has all the labels of Within, is in Allowed unless that is nil, and is not in Avoid.
	Within  map[string]string
	Allowed []string
	Avoid   []string
}

// Stream carries Rate bytes a second from one operator to another.
type Stream struct {
	From, To string
	Rate     float64
}

func (op *Operator) permits(node *Node) bool {
	for key, want := range op.Within {
		if got, has := node.Labels[key]; !has || got != want {
			return false
		}
	}
	return !slices.Contains(op.Avoid, node.Name) && (op.Allowed == nil || slices.Contains(op.Allowed, node.Name))
}

// QueryError is a mistake in a query.
type QueryError struct {
	// Operator or Stream is the position of the culprit. What does not apply is -1.
	Operator, Stream int
	error
}

// none stands for no node or no operator.
const none = -1

// graph is a valid query, with operators and nodes as numbers.
type graph struct {
	Query
	ids     map[string]int
	edges   []edge
	touches [][]edge // by operator
	order   []int    // producers first
	free    []int    // in that order
	pins    []int    // by operator: a node, or none
	current []int    // by operator: its pin, else its known current host, else none
}

type edge struct {
	from, to int
	rate     float64
}

func (e edge) other(op int) int { return e.from + e.to - op }

func newGraph(q Query, overlay *Overlay) (*graph, error) {
	n := len(q.Operators)
	if n == 0 {
		return nil, QueryError{none, none, errors.New("there are no operators")}
	}
	if q.MaxDelay < 0 {
		return nil, QueryError{none, none, fmt.Errorf("the delay limit %v is negative", q.MaxDelay)}
	}
	g := &graph{Query: q, ids: make(map[string]int, n), touches: make([][]edge, n)}
	for i, op := range q.Operators {
		if err := g.addOperator(op, overlay); err != nil {
			return nil, QueryError{i, none, err}
		}
	}
	for i, s := range q.Streams {
		if err := g.addStream(s); err != nil {
			return nil, QueryError{none, i, fmt.Errorf("the stream from %q to %q %w", s.From, s.To, err)}
		}
	}
	return g, g.sort()
}

func (g *graph) addOperator(op Operator, overlay *Overlay) error {
	if op.Name == "" {
		return fmt.Errorf("operator %d has no name", len(g.ids)+1)
	}
	if _, taken := g.ids[op.Name]; taken {
		return fmt.Errorf("two operators are named %q; rename one", op.Name)
	}
	if !isAmount(op.Demand) {
		return fmt.Errorf("operator %q has a demand of %v; it must be zero or more", op.Name, op.Demand)
	}
	pin, current := none, none
	if id, known := overlay.ids[op.Pin]; known {
		pin, current = id, id
	} else if op.Pin != "" {
		return fmt.Errorf("operator %q is pinned to the unknown node %q", op.Name, op.Pin)
	} else if id, known := overlay.ids[op.Current]; known {
		current = id
	}
	g.ids[op.Name] = len(g.ids)
	g.pins, g.current = append(g.pins, pin), append(g.current, current)
	return nil
}

func (g *graph) addStream(s Stream) error {
	for _, name := range []string{s.From, s.To} {
		if _, known := g.ids[name]; !known {
			return fmt.Errorf("names the unknown operator %q; add it to the operators", name)
		}
	}
	if s.Rate < 0 {
		return fmt.Errorf("has the negative rate %v; give bytes a second, zero or more", s.Rate)
	}
	if !(s.Rate <= maxRate) {
		return fmt.Errorf("has the impossible rate %v; give bytes a second", s.Rate)
	}
	e := edge{g.ids[s.From], g.ids[s.To], s.Rate}
	g.edges = append(g.edges, e)
	g.touches[e.from] = append(g.touches[e.from], e)
	g.touches[e.to] = append(g.touches[e.to], e)
	return nil
}

// sort orders the operators, each after those that feed it, or names a cycle.
func (g *graph) sort() error {
	done := make([]bool, len(g.Operators))
	var path []string
	var visit func(op int) error
	visit = func(op int) error {
		if done[op] {
			return nil
		}
		name := g.Operators[op].Name
		if start := slices.Index(path, name); start >= 0 {
			cycle := append(path[start:], name)
			slices.Reverse(cycle)
			return QueryError{op, none, fmt.Errorf("the streams form a cycle, %s; remove one of them", strings.Join(cycle, " -> "))}
		}
		path = append(path, name)
		for _, e := range g.touches[op] {
			if e.to == op {
				if err := visit(e.from); err != nil {
					return err
				}
			}
		}
		path, done[op] = path[:len(path)-1], true
		g.order = append(g.order, op)
		if g.pins[op] == none {
			g.free = append(g.free, op)
		}
		return nil
	}
	for op := range g.Operators {
		if err := visit(op); err != nil {
			return err
		}
	}
	return nil
}

// traffic is the summed rate into and out of an operator.
func (g *graph) traffic(op int) float64 {
	var sum float64
	for _, e := range g.touches[op] {
		sum += e.rate
	}
	return sum
}

// ends lists the nodes of the nearest pinned operators that feed op or, if downstream, that it feeds.
func (g *graph) ends(op int, downstream bool) []int {
	var nodes []int
	seen := make([]bool, len(g.Operators))
	for queue := []int{op}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.touches[queue[0]] {
			next := e.other(queue[0])
			if (next == e.to) != downstream || seen[next] {
				continue
			}
			if seen[next] = true; g.pins[next] == none {
				queue = append(queue, next)
			} else {
				nodes = append(nodes, g.pins[next])
			}
		}
	}
	return nodes
}

// roundTrips gives the milliseconds between two nodes: zero for one node, +Inf if they cannot talk.
type roundTrips func(a, b int) float64

// cutPins finds a stream between two pinned operators that cannot talk, which no placement can mend.
func (g *graph) cutPins(rtt roundTrips) (e edge, found bool) {
	for _, e := range g.edges {
		if from, to := g.pins[e.from], g.pins[e.to]; from != none && to != none && math.IsInf(rtt(from, to), 1) {
			return e, true
		}
	}
	return e, false
}

// delay is the longest path in milliseconds. A stream with an end that has no host yet takes no time.
func (g *graph) delay(hosts []int, rtt roundTrips) float64 {
	arrival := make([]float64, len(hosts))
	for _, op := range g.order {
		for _, e := range g.touches[op] {
			if e.to != op {
				continue
			}
			at := arrival[e.from]
			if hosts[e.from] != none && hosts[op] != none {
				at += rtt(hosts[e.from], hosts[op]) / 2
			}
			arrival[op] = max(arrival[op], at)
		}
	}
	return slices.Max(arrival)
}
