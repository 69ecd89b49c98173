package place

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

// world is a network whose true round trips are its coordinates' estimates, distorted by up to
// noise either way, unless they are set by hand.
type world struct {
	nodes []Node
	ids   map[string]int
	noise float64
	set   map[Pair]time.Duration
	calls int
}

func worldOf(nodes []Node) *world {
	w := &world{nodes: nodes, ids: map[string]int{}, set: map[Pair]time.Duration{}}
	for i, n := range nodes {
		w.ids[n.Name] = i
	}
	return w
}

func settledAt(point costspace.Point, height float64) costspace.Coordinate {
	return costspace.Coordinate{Point: point, Height: height, Confidence: 0.9, Samples: 255}
}

// scattered spreads nodes n0, n1, … mostly over the first few dimensions, as learned coordinates are.
func scattered(n int, random *rand.Rand) *world {
	nodes := make([]Node, n)
	for i := range nodes {
		var point costspace.Point
		for d := range point {
			point[d] = random.NormFloat64() * 60 / float64(1+d)
		}
		nodes[i] = Node{Name: fmt.Sprint("n", i), Coordinate: settledAt(point, 10*random.Float64())}
	}
	w := worldOf(nodes)
	w.noise = 0.15
	return w
}

// line puts named nodes at milliseconds along one axis.
func line(positions map[string]float64) *world {
	var nodes []Node
	for name, x := range positions {
		nodes = append(nodes, Node{Name: name, Coordinate: settledAt(costspace.Point{x}, 0)})
	}
	return worldOf(nodes)
}

func (w *world) node(name string) *Node { return &w.nodes[w.ids[name]] }

func (w *world) link(a, b string, rtt time.Duration) { w.set[Pair{a, b}], w.set[Pair{b, a}] = rtt, rtt }

func (w *world) rtt(a, b string) time.Duration {
	if rtt, set := w.set[Pair{a, b}]; set || a == b {
		return rtt
	}
	i, j := w.ids[a], w.ids[b]
	factor := 1 + w.noise*math.Sin(float64(i*j*7919+i+j))
	return time.Duration(factor * float64(w.nodes[i].Coordinate.Estimate(w.nodes[j].Coordinate)))
}

func (w *world) placer(t testing.TB, algorithm Algorithm) Placer {
	t.Helper()
	overlay, err := NewOverlay(w.nodes)
	if err != nil {
		t.Fatal(err)
	}
	return Placer{Overlay: overlay, Algorithm: algorithm, Probe: func(pairs []Pair) []time.Duration {
		w.calls++
		rtts := make([]time.Duration, len(pairs))
		for i, pair := range pairs {
			rtts[i] = w.rtt(pair.A, pair.B)
		}
		return rtts
	}}
}

func (w *world) usage(q Query, hosts map[string]string) float64 {
	var sum float64
	for _, s := range q.Streams {
		rtt := w.rtt(hosts[s.From], hosts[s.To])
		if rtt < 0 {
			return math.Inf(1)
		}
		sum += s.Rate * rtt.Seconds()
	}
	return sum
}

// star has producers at 2 kB/s, the free operator "merge" first in the list, and 1 kB/s to the consumer.
func star(consumer string, producers ...string) Query {
	q := Query{
		Operators: []Operator{{Name: "merge"}, {Name: "out", Pin: consumer}},
		Streams:   []Stream{{"merge", "out", 1000}},
	}
	for i, node := range producers {
		name := fmt.Sprint("p", i)
		q.Operators = append(q.Operators, Operator{Name: name, Pin: node})
		q.Streams = append(q.Streams, Stream{name, "merge", 2000})
	}
	return q
}

func (w *world) randomStar(producers int, random *rand.Rand) Query {
	names := make([]string, producers+1)
	for i := range names {
		names[i] = w.nodes[random.IntN(len(w.nodes))].Name
	}
	return star(names[0], names[1:]...)
}

func mustPlace(t testing.TB, p Placer, q Query) Placement {
	t.Helper()
	placement, err := p.Place(q)
	if err != nil {
		t.Fatalf("%s: %v", p.Algorithm, err)
	}
	return placement
}
