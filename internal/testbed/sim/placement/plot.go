package placement

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/testbed/sim/chart"
)

// busiestShown nodes appear in the load histogram.
const busiestShown = 30

// Plot draws the result's figures into a folder.
func (r *Result) Plot(dir string) error {
	usage := r.cdf("Network usage", chart.Axis{Label: "usage of a query (bytes in flight)"}, func(s Score) []float64 { return s.usages })
	delay := r.cdf("Delay penalty", chart.Axis{Label: "longest path above the direct one", Min: -0.5, Max: 3, Percent: true},
		func(s Score) []float64 { return s.delays })
	return errors.Join(
		usage.Save(dir, "usage.svg"),
		delay.Save(dir, "delay.svg"),
		r.loadChart().Save(dir, "load.svg"),
		r.convergenceChart().Save(dir, "convergence.svg"),
		r.spaceChart().Save(dir, "costspace.svg"),
		r.reuseChart().Save(dir, "reuse.svg"),
	)
}

func (r *Result) cdf(title string, x chart.Axis, values func(Score) []float64) chart.Chart {
	c := chart.Chart{Title: title, X: x, Y: chart.Axis{Label: "share of queries", Max: 1, Percent: true}}
	for _, algorithm := range place.Algorithms() {
		series := chart.Series{Name: string(algorithm), Points: chart.CDF(values(r.Algorithms[algorithm]))}
		if algorithm == place.Probed {
			series.Style = chart.Dashed // it lies on top of optimal
		}
		c.Series = append(c.Series, series)
	}
	return c
}

// numbered gives values the x positions 1, 2, ….
func numbered[V int | float64](values []V) []chart.Point {
	points := make([]chart.Point, len(values))
	for i, v := range values {
		points[i] = chart.Point{X: float64(i + 1), Y: float64(v)}
	}
	return points
}

func (r *Result) loadChart() chart.Chart {
	bars := func(name string, s Score) chart.Series {
		counts := slices.Sorted(maps.Values(s.operators))
		slices.Reverse(counts)
		return chart.Series{Name: name, Style: chart.Bars, Points: numbered(counts[:min(len(counts), busiestShown)])}
	}
	return chart.Chart{
		Title: "Operators on the busiest nodes", X: chart.Axis{Label: "node, busiest first"}, Y: chart.Axis{Label: "operators"},
		Series: []chart.Series{
			bars("optimal", r.Algorithms[place.Optimal]),
			bars("probed with load", r.WithLoad[place.Probed]),
			bars("relaxation with load", r.WithLoad[place.Relaxation]),
		},
	}
}

func (r *Result) convergenceChart() chart.Chart {
	median, p90 := chart.Series{Name: "median"}, chart.Series{Name: "90th percentile"}
	for _, a := range r.Coordinates {
		median.Points = append(median.Points, chart.Point{X: float64(a.Samples), Y: a.Median})
		p90.Points = append(p90.Points, chart.Point{X: float64(a.Samples), Y: a.P90})
	}
	return chart.Chart{
		Title: "Convergence of the coordinates", X: chart.Axis{Label: "samples a node"},
		Y: chart.Axis{Label: "error of an estimated round trip", Log: true, Percent: true}, Series: []chart.Series{median, p90},
	}
}

func (r *Result) reuseChart() chart.Chart {
	saved, asked := chart.Series{Name: "usage saved"}, chart.Series{Name: "nodes asked"}
	for _, s := range r.Reuse {
		saved.Points = append(saved.Points, chart.Point{X: float64(s.RadiusMillis), Y: s.Saving})
		asked.Points = append(asked.Points, chart.Point{X: float64(s.RadiusMillis), Y: s.Asked / float64(r.Nodes)})
	}
	return chart.Chart{
		Title: "Reuse of running operators", X: chart.Axis{Label: "search radius (ms)"},
		Y: chart.Axis{Label: "share", Max: 1, Percent: true}, Series: []chart.Series{saved, asked},
	}
}

func (r *Result) spaceChart() chart.Chart {
	points := flatten(r.nodes)
	c := chart.Chart{Title: "The cost space, on its two widest axes", X: chart.Axis{Label: "ms"}, Y: chart.Axis{Label: "ms"}}
	if r.generated {
		c.Series = []chart.Series{
			{Name: "stub nodes", Style: chart.Dots, Points: points[transitNodes:]},
			{Name: "transit nodes", Style: chart.Dots, Points: points[:transitNodes]},
		}
	} else {
		c.Series = []chart.Series{{Name: "nodes", Style: chart.Dots, Points: points}}
	}
	return c
}

// flatten projects the nodes onto their first two principal components, found by power iteration.
func flatten(nodes []place.Node) []chart.Point {
	rest := make([]costspace.Point, len(nodes))
	var mean costspace.Point
	for i, n := range nodes {
		rest[i] = n.Coordinate.Point
		addScaled(&mean, 1/float64(len(nodes)), rest[i])
	}
	for i := range rest {
		addScaled(&rest[i], -1, mean)
	}
	points := make([]chart.Point, len(nodes))
	for range 2 {
		axis := rest[0]
		for range 50 {
			var next costspace.Point
			for _, p := range rest {
				addScaled(&next, dot(p, axis), p)
			}
			axis = costspace.Point{}
			addScaled(&axis, ratio(1, math.Sqrt(dot(next, next))), next)
		}
		for i, p := range rest {
			points[i] = chart.Point{X: points[i].Y, Y: dot(p, axis)}
			addScaled(&rest[i], -points[i].Y, axis)
		}
	}
	return points
}

func dot(a, b costspace.Point) (sum float64) {
	for d := range a {
		sum += a[d] * b[d]
	}
	return sum
}

func addScaled(to *costspace.Point, scale float64, p costspace.Point) {
	for d := range p {
		to[d] += scale * p[d]
	}
}

// Plot draws the result's figures into a folder.
func (m *Migration) Plot(dir string) error {
	savings := slices.Sorted(slices.Values(m.savings))
	slices.Reverse(savings)
	byPair := chart.Chart{
		Title: "What migration saves each query", X: chart.Axis{Label: "pair of queries"},
		Y:      chart.Axis{Label: "usage saved against the fixed twin", Percent: true},
		Series: []chart.Series{{Style: chart.Bars, Points: numbered(savings)}},
	}
	overTime := chart.Chart{
		Title: "Network usage over time", X: chart.Axis{Label: "slices after the first"}, Y: chart.Axis{Label: "mean usage of a query (bytes in flight)"},
		Series: []chart.Series{{Name: "fixed", Points: numbered(m.fixed)}, {Name: "migrating", Points: numbered(m.moving)}},
	}
	return errors.Join(byPair.Save(dir, "migration-savings.svg"), overTime.Save(dir, "migration-usage.svg"))
}
