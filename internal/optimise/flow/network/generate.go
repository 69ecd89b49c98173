package network

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/weirstream/weir/internal/optimise/flow"
)

// Family is a kind of random network. Each stream has a source and a sink of its own, and between
// them layers of 3 to 5 nodes, drawn from a pool that all streams share.
type Family struct {
	Name                   string
	Nodes, Streams, Layers int // Nodes is at least 2 × Streams + 5 × Layers
	Scaling                Scaling
	Utility                flow.UtilityKind // linear if empty
	Weighted               bool             // weights from 1 to 5, and not all 1
	Shortcuts              bool             // some edges skip layers, so paths differ in length
}

// Scaling is the range that a family draws its numbers from.
type Scaling int

const (
	// PaperScale has capacities from 1 to 100 and costs from 1 to 5, as in the paper.
	PaperScale Scaling = iota
	// RealUnits has up to 1e7 events a second, 1 to 64 cores, and links of 1e6 to 1e10 bytes a second.
	RealUnits
	// WildScale has capacities from 1 to 1e10 and rates from 1 to 1e7, evenly in their logarithms.
	WildScale
)

// Paper is the family of the paper's experiment.
func Paper() Family { return Family{Name: "paper", Nodes: 40, Streams: 3, Layers: 4} }

// Families returns the paper's family, and harder ones.
func Families() []Family {
	paper := func(kind flow.UtilityKind) Family {
		f := Paper()
		f.Name, f.Utility, f.Weighted = string(kind), kind, true
		return f
	}
	dense := func(name string, scaling Scaling) Family {
		return Family{Name: name, Nodes: 60, Streams: 12, Layers: 4, Weighted: true, Scaling: scaling}
	}
	return []Family{
		Paper(), paper(flow.Log), paper(flow.Proportional), paper(flow.AlphaFair), paper(flow.Piecewise),
		dense("dense", PaperScale),
		{Name: "deep", Nodes: 100, Streams: 6, Layers: 12},
		{Name: "ragged", Nodes: 60, Streams: 6, Layers: 8, Weighted: true, Shortcuts: true},
		dense("units", RealUnits), dense("wild", WildScale),
		{Name: "large", Nodes: 400, Streams: 30, Layers: 4},
	}
}

// Generate returns the family's network for a seed.
func (f Family) Generate(seed uint64) *Network {
	g := generator{Family: f, Rand: rand.New(rand.NewPCG(seed, 0x666c6f77)), linked: map[[2]int]bool{}}
	for i := range f.Nodes {
		cpu := g.draw(g.uniform(1, 100), math.Round(g.spread(1, 64)), g.spread(1, 1e10))
		g.network.Nodes = append(g.network.Nodes, Node{Name: fmt.Sprint("n", i+1), CPU: cpu})
	}
	for i := range f.Streams {
		g.addStream(i)
	}
	return &g.network
}

type generator struct {
	Family
	*rand.Rand
	network Network
	linked  map[[2]int]bool
}

func (g *generator) uniform(low, high float64) float64 { return low + (high-low)*g.Float64() }
func (g *generator) spread(low, high float64) float64  { return low * math.Pow(high/low, g.Float64()) }

// draw picks the value for the family's scaling.
func (g *generator) draw(byScaling ...float64) float64 { return byScaling[g.Scaling] }

func (g *generator) addStream(number int) {
	source, sink := 2*number, 2*number+1
	layers, pool := [][]int{{source}}, g.Perm(g.Nodes-2*g.Streams)
	for i := range pool {
		pool[i] += 2 * g.Streams
	}
	for range g.Layers {
		size := 3 + g.IntN(3)
		layers, pool = append(layers, pool[:size]), pool[size:]
	}
	layers = append(layers, []int{sink})

	// size is the data at a node for each unit at the source. In real units it is an event's bytes.
	size := map[int]float64{}
	for _, layer := range layers {
		for _, node := range layer {
			size[node] = g.draw(g.uniform(1, 10), g.spread(50, 2000), g.uniform(1, 10))
		}
	}
	if g.Scaling == RealUnits {
		size[source] = 1
	}
	nodes := g.network.Nodes
	s := Stream{Name: fmt.Sprint("s", number+1), Segment: Segment{Source: nodes[source].Name, Sink: nodes[sink].Name}}
	s.Rate = g.draw(g.uniform(10, 50), g.spread(1e4, 1e7), g.spread(1, 1e7))
	s.Utility = g.utility(s.Rate)
	for _, pair := range g.connect(layers) {
		from, to := pair[0], pair[1]
		cost := g.draw(g.uniform(1, 5), g.spread(1e-6, 1e-4)/size[from], g.uniform(1, 5))
		s.Edges = append(s.Edges, Edge{From: nodes[from].Name, To: nodes[to].Name, Cost: cost, Gain: size[to] / size[from]})
		if !g.linked[pair] {
			g.linked[pair] = true
			bandwidth := g.draw(g.uniform(1, 100), g.spread(1e6, 1e10), g.spread(1, 1e10))
			g.network.Links = append(g.network.Links, Link{nodes[from].Name, nodes[to].Name, bandwidth})
		}
	}
	g.network.Streams = append(g.network.Streams, s)
}

// connect joins half the pairs of adjacent layers, and then more until every node is on a path.
func (g *generator) connect(layers [][]int) (pairs [][2]int) {
	pick := func(layer []int) int { return layer[g.IntN(len(layer))] }
	for i, next := range layers[1:] {
		fed := map[int]bool{}
		for _, from := range layers[i] {
			before := len(pairs)
			for _, to := range next {
				if g.IntN(2) == 0 {
					pairs, fed[to] = append(pairs, [2]int{from, to}), true
				}
			}
			if to := pick(next); len(pairs) == before {
				pairs, fed[to] = append(pairs, [2]int{from, to}), true
			}
			if beyond := layers[i+2:]; g.Shortcuts && len(beyond) > 0 && g.IntN(4) == 0 {
				pairs = append(pairs, [2]int{from, pick(beyond[g.IntN(len(beyond))])})
			}
		}
		for _, to := range next {
			if !fed[to] {
				pairs = append(pairs, [2]int{pick(layers[i]), to})
			}
		}
	}
	return pairs
}

func (g *generator) utility(rate float64) flow.Utility {
	u := flow.Utility{Kind: g.Utility, Weight: 1}
	if g.Weighted {
		u.Weight = g.uniform(1, 5)
	}
	switch u.Kind {
	case "":
		u.Kind = flow.Linear
	case flow.AlphaFair:
		u.Alpha = 2
	case flow.Piecewise:
		u.Points = []flow.Point{{Rate: 0.1 * rate, Value: 0.3 * rate}, {Rate: 0.4 * rate, Value: 0.6 * rate}, {Rate: rate, Value: 0.75 * rate}}
	}
	return u
}
