package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/testbed/sim/chart"
)

// good is the score that counts as settled.
const good = 0.9

// scores gives each second's. A query gets no credit for more rows than were then offered.
func (t *trace) scores(s scenario, best [][]float64) (scores []float64) {
	for second := range best {
		var rates []float64
		for _, q := range queries() {
			rates = append(rates, min(t.rows[q.name][second], s.offered(q, time.Duration(second)*time.Second+time.Second/2)))
		}
		scores = append(scores, score(rates, best[second]))
	}
	return scores
}

// wobble is how much a query's rate, against its optimum, typically changes from three seconds to the next three.
func (t *trace) wobble(best [][]float64, from int) float64 {
	var steps []float64
	for i, q := range queries() {
		var ratios []float64
		for second, rates := range best {
			ratios = append(ratios, t.rows[q.name][second]/rates[i])
		}
		for second := from; second+6 <= len(ratios); second++ {
			steps = append(steps, math.Abs(mean(ratios[second:second+3])-mean(ratios[second+3:second+6])))
		}
	}
	return mean(steps)
}

// report prints a run's figures, from one of its seconds on.
func (t *trace) report(name string, scores []float64, best [][]float64, from int) {
	lags := slices.Sorted(slices.Values(t.lags[from:]))
	fresh, _ := slices.BinarySearch(lags, 2*time.Second)
	fmt.Printf("%s\n  score %.1f%%, at worst %.1f%%; wobble %.1f%%\n", name, 100*mean(scores[from:]), 100*slices.Min(scores[from:]), 100*t.wobble(best, from))
	fmt.Printf("  lag %.1f s, at worst %.1f s; over 2 s for %d s\n", lags[len(lags)/2].Seconds(), lags[len(lags)-1].Seconds(), len(lags)-fresh)
	fmt.Print("  live MB:")
	for _, h := range t.heap {
		fmt.Printf(" %.0f", h/1e6)
	}
	fmt.Println()
}

// settling is how long after a change the score, over any three seconds, is good until the next.
func settling(scores []float64, change, next time.Duration) string {
	scores = scores[int(change.Seconds()):int(next.Seconds())]
	from := len(scores) - 2
	for from > 0 && mean(scores[from-1:from+2]) >= good {
		from--
	}
	if from == len(scores)-2 {
		return "never"
	}
	return fmt.Sprintf("%d s", from)
}

func ratesChart(t *trace, best [][]float64) chart.Chart {
	c := chart.Chart{Title: "Rows that reach the sink from the west", X: chart.Axis{Label: "seconds"}, Y: chart.Axis{Label: "rows a second"}}
	for i, q := range queries() {
		if q.name != "errors" && q.name != "clicks" && q.name != "fraud" {
			continue
		}
		var due []float64
		for _, rates := range best {
			due = append(due, rates[i])
		}
		c.Series = append(c.Series, chart.Series{Name: q.name, Points: points(t.rows[q.name])},
			chart.Series{Name: "its optimum", Style: chart.Dashed, Points: points(due)})
	}
	return c
}

func points(perSecond []float64) (points []chart.Point) {
	for second, value := range perSecond {
		points = append(points, chart.Point{X: float64(second) + 0.5, Y: value})
	}
	return points
}

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}
