package main

import (
	"math"
	"time"
)

// costs are what one row takes.
type costs struct{ bytes, seconds float64 }

func (c costs) uses(q query) map[string]float64 {
	uses := map[string]float64{"uplink " + q.site: c.bytes, "link " + q.gateway: c.bytes}
	if q.heavy {
		uses["cpu "+q.site] = c.seconds
	}
	return uses
}

// optimum returns the rates that maximise the sum of weight x ln(rate) on the true capacities, with nothing spent on
// headers, heartbeats or spare room. It shares no code with the optimiser: it raises each price until its resource fits.
func (s scenario) optimum(c costs, at time.Duration) []float64 {
	all, capacity := s.queries, s.capacities(at)
	rates, prices := make([]float64, len(all)), map[string]float64{}
	for resource, size := range capacity {
		prices[resource] = 1 / size
	}
	for range 3000 {
		used := map[string]float64{}
		for i, q := range all {
			uses, cost := c.uses(q), 0.0
			for resource, amount := range uses {
				cost += prices[resource] * amount
			}
			rates[i] = min(q.weight/cost, s.offered(q, at))
			for resource, amount := range uses {
				used[resource] += amount * rates[i]
			}
		}
		for resource, size := range capacity {
			prices[resource] = max(prices[resource]*math.Sqrt(used[resource]/size), 1e-12/size)
		}
	}
	return rates
}

// optima gives the optimum in the middle of each second.
func (s scenario) optima(c costs) (best [][]float64) {
	for at := time.Second / 2; at < s.length; at += time.Second {
		best = append(best, s.optimum(c, at))
	}
	return best
}

// overload is how many times what fits is offered.
func (s scenario) overload(at time.Duration, best []float64) float64 {
	var offered, fits float64
	for i, q := range s.queries {
		offered, fits = offered+s.offered(q, at), fits+best[i]
	}
	return offered / fits
}

// score is achieved utility against the optimum, as the factor by which all optimal rates would have to shrink to
// be worth as little: exp((U - U*) / sum of weights).
func score(rates, best []float64) float64 {
	var gap, weights float64
	for i, q := range queries() {
		gap, weights = gap+q.weight*math.Log(max(rates[i], 1)/max(best[i], 1)), weights+q.weight
	}
	return math.Exp(gap / weights)
}
