package solve

import (
	"math"
	"slices"
)

// bound is Lagrangian: it holds for any prices, however they were found. It sells every resource
// at its price, and lets each stream make the most profit that it can.
func (o *observer) bound() float64 {
	total := 0.0
	for i, price := range o.price {
		total += price * o.graph.Resources[i].Capacity
	}
	for i := range o.streams {
		if w := &o.streams[i]; !w.cutOff() {
			total += w.bestProfit(o.price)
		}
	}
	return total
}

// bestProfit bounds a stream's profit in two ways, and leaves the potentials of the tighter.
func (w *watched) bestProfit(prices []float64) float64 {
	for a := range w.Arcs {
		w.toll[a] = 0
		for _, use := range w.Arcs[a].Uses {
			w.toll[a] += prices[use.Resource] * use.Unit
		}
	}
	cheapest := w.profit(false)
	if marginal := w.profit(true); marginal <= cheapest {
		return marginal
	}
	return w.profit(false)
}

// profit gives each vertex a potential, its cost to the sink. Any potentials give a bound, if each
// arc that beats them is credited with carrying its whole width. The plain choice is the cheapest
// path. The marginal one skips arcs too narrow for the traffic, which mends badly scaled networks.
func (w *watched) profit(marginal bool) float64 {
	credit := 0.0
	for i := len(w.Vertices) - 2; i >= 0; i-- {
		traffic := 0.0
		if marginal {
			traffic = w.kept[i]
		}
		w.potential[i] = w.costOfLastUnit(i, traffic)
		for _, a := range w.Vertices[i].Out {
			credit += w.arcWidth[a] * max(0, w.potential[i]-w.cost(a))
		}
	}
	rate := w.Utility.Demand(w.potential[0], w.vertexWidth[0])
	return w.Utility.Value(rate) - rate*w.potential[0] + credit
}

func (w *watched) cost(arc int) float64 { return w.toll[arc] + w.potential[w.Arcs[arc].To] }

// costOfLastUnit fills a vertex's arcs with traffic, cheapest first, and returns the last one's cost.
func (w *watched) costOfLastUnit(vertex int, traffic float64) float64 {
	out := w.Vertices[vertex].Out
	last := math.Inf(-1)
	for {
		next, width := math.Inf(1), 0.0
		for _, a := range out {
			if cost := w.cost(a); w.arcWidth[a] > 0 && cost > last && cost <= next {
				if cost < next {
					next, width = cost, 0
				}
				width += w.arcWidth[a]
			}
		}
		if width == 0 {
			return max(last, 0)
		}
		if last, traffic = next, traffic-width; traffic <= 0 {
			return last
		}
	}
}

// worth is the slope of the last bound in each capacity: the most that one more unit could add.
// It is the price, and also the credit of each width that the resource sets. A resource that alone
// limits its only stream is never overloaded, so it has all its worth that way and no price.
func (o *observer) worth() []float64 {
	worth := slices.Clone(o.price)
	for i := range o.streams {
		w := &o.streams[i]
		w.bestProfit(o.price)
		credit := make([]float64, len(w.Vertices)) // for one more unit of the vertex's width
		if slope := w.Utility.Slope(w.vertexWidth[0]); !math.IsInf(slope, 1) {
			credit[0] = max(0, slope-w.potential[0])
		}
		for j, v := range w.Vertices {
			if w.vertexWidth[j] >= w.Rate {
				credit[j] = 0
			}
			for _, a := range v.Out {
				gain := max(0, credit[j]+w.potential[j]-w.cost(a))
				if w.arcWidth[a] > 0 {
					gain = credit[j] + max(0, w.potential[j]-w.cost(a))
				}
				if use := w.narrowest[a]; use.Unit > 0 {
					worth[use.Resource] += gain / use.Unit
				} else {
					credit[w.Arcs[a].To] += gain
				}
			}
		}
	}
	return worth
}
