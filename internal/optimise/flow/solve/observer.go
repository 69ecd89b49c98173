package solve

import (
	"math"

	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// observer sees the whole network. Its rates are in the units of each stream's source.
type observer struct {
	graph      *network.Graph
	streams    []watched
	allocation Allocation
	price      []float64 // by resource
}

type watched struct {
	*network.DAG
	// The most that could pass if the stream had each resource to itself at each use.
	vertexWidth, arcWidth []float64
	narrowest             []network.Use // by arc: the use that sets its width, if one does

	traffic, kept, potential []float64 // by vertex
	fractions, grants, toll  []float64 // by arc
}

func newObserver(g *network.Graph) *observer {
	o := &observer{graph: g, price: make([]float64, len(g.Resources))}
	o.allocation.Admitted = make([]float64, len(g.Streams))
	for i := range g.Streams {
		dag := &g.Streams[i]
		byVertex := func() []float64 { return make([]float64, len(dag.Vertices)) }
		byArc := func() []float64 { return make([]float64, len(dag.Arcs)) }
		w := watched{
			DAG: dag, vertexWidth: byVertex(), arcWidth: byArc(), narrowest: make([]network.Use, len(dag.Arcs)),
			traffic: byVertex(), kept: byVertex(), potential: byVertex(), fractions: byArc(), grants: byArc(), toll: byArc(),
		}
		w.measureWidths(g)
		o.streams, o.allocation.Flows = append(o.streams, w), append(o.allocation.Flows, byArc())
	}
	return o
}

func (w *watched) measureWidths(g *network.Graph) {
	sink := len(w.Vertices) - 1
	w.vertexWidth[sink] = w.Rate
	for i := sink - 1; i >= 0; i-- {
		for _, a := range w.Vertices[i].Out {
			w.arcWidth[a] = w.vertexWidth[w.Arcs[a].To]
			for _, use := range w.Arcs[a].Uses {
				if width := g.Resources[use.Resource].Capacity / use.Unit; width < w.arcWidth[a] {
					w.arcWidth[a], w.narrowest[a] = width, use
				}
			}
			w.vertexWidth[i] = min(w.Rate, w.vertexWidth[i]+w.arcWidth[a])
		}
	}
}

// cutOff reports whether no allocation can give the stream anything. It then counts for zero,
// since a utility of -Inf would hide every other stream's.
func (w *watched) cutOff() bool { return w.vertexWidth[0] == 0 }

func (o *observer) apply(e engine) *Allocation {
	a := &o.allocation
	a.Utility, a.Scale, a.Shed = 0, 0, 0
	for i := range o.streams {
		w := &o.streams[i]
		offered := e.decide(i, w.fractions, w.grants)
		a.Admitted[i] = w.deliver(offered, a.Flows[i])
		if offered > 0 {
			a.Shed = max(a.Shed, 1-a.Admitted[i]/offered)
		}
		if w.cutOff() {
			continue
		}
		value := w.Utility.Value(a.Admitted[i])
		if a.Utility += value; w.Utility.Logarithmic() {
			a.Scale += w.Utility.Weight
		} else {
			a.Scale += math.Abs(value)
		}
	}
	return a
}

// deliver sends a rate down the splits, sheds what exceeds a grant, and then takes back all that
// never reaches the sink. It returns what does.
func (w *watched) deliver(rate float64, flows []float64) float64 {
	clear(w.traffic)
	w.traffic[0] = rate
	for i := range w.Vertices {
		for _, a := range w.Vertices[i].Out {
			flows[a] = min(w.traffic[i]*w.fractions[a], w.grants[a])
			w.traffic[w.Arcs[a].To] += flows[a]
		}
	}
	sink := len(w.Vertices) - 1
	w.kept[sink] = w.traffic[sink]
	for i := sink - 1; i >= 0; i-- {
		w.kept[i] = 0
		for _, a := range w.Vertices[i].Out {
			if to := w.Arcs[a].To; flows[a] > 0 {
				flows[a] *= w.kept[to] / w.traffic[to]
			}
			w.kept[i] += flows[a]
		}
	}
	return min(w.kept[0], rate)
}
