// Command overload replays a burst of load on eight emulated nodes, and compares the utility that reaches the sink with
// the optimum. It takes about four minutes. See docs/overload.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/sim/chart"
)

// good is the score that counts as settled.
const good = 0.9

func main() {
	arrivals := flag.String("arrivals", "", "a CSV of requests a minute, whose peak is replayed (default: a generated burst)")
	plot := flag.String("plot", "", "a folder for overload-utility.svg and overload-rates.svg")
	baselines := flag.Bool("baselines", true, "also run equal shares and plain back-pressure")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *arrivals, *plot, *baselines)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, arrivals, plot string, baselines bool) error {
	load, err := readShape(arrivals)
	if err != nil {
		return err
	}
	policies := []policy{{"Weir", true, "sample"}, {"equal shares", false, "sample"}, {"back-pressure", false, "delay"}}
	if !baselines {
		policies = policies[:1]
	}
	var c costs
	if c.seconds, err = calibrate(ctx, policies[0]); err != nil {
		return err
	}
	utility := chart.Chart{Title: "Utility against the optimum", X: chart.Axis{Label: "seconds"}, Y: chart.Axis{Label: "score", Max: 1.1, Percent: true}}
	utility.Series = []chart.Series{{Name: "optimum", Style: chart.Dashed, Points: []chart.Point{{X: 0, Y: 1}, {X: duration.Seconds(), Y: 1}}}}
	var best [][]float64
	var rates chart.Chart
	for i, p := range policies {
		t, err := replay(ctx, overlay(), p, queries(), load, duration)
		if err != nil {
			return err
		}
		if i == 0 {
			c.bytes = t.bytesPerRow
			for at := time.Second / 2; at < duration; at += time.Second {
				best = append(best, optimum(c, load, at))
			}
			rates = ratesChart(t, best)
			fmt.Printf("A row takes %.0f bytes, and a heavy one %.0f µs. The load peaks at %.1f times what fits.\n", c.bytes, 1e6*c.seconds, peakOverload(load, best))
			fmt.Printf("%-14s %6s %6s %9s %9s %6s %11s %10s %9s  %s\n", "", "score", "worst", "shrunk", "grown", "wobble", "median lag", "worst lag", "over 2 s", "live MB")
		}
		scores := t.scores(load, best)
		t.report(p.name, scores, best)
		utility.Series = append(utility.Series, chart.Series{Name: p.name, Points: points(scores)})
	}
	if plot == "" {
		return nil
	}
	if err := utility.Save(plot, "overload-utility.svg"); err != nil {
		return err
	}
	return rates.Save(plot, "overload-rates.svg")
}

// calibrate finds what a heavy row costs, from how many a lone query gets through on the same budget.
func calibrate(ctx context.Context, p policy) (float64, error) {
	q := queries()[0]
	q.peak += queries()[1].peak
	t, err := replay(ctx, fmt.Sprintf("nodes: [{name: hq}, {name: %s, cpu: %v}]", q.site, cores), p, []query{q}, shape{1}, 15*time.Second)
	if err != nil {
		return 0, err
	}
	return cores / mean(t.rows[q.name][5:]), nil
}

func peakOverload(load shape, best [][]float64) (most float64) {
	for second, rates := range best {
		offered := 0.0
		for _, q := range queries() {
			offered += q.peak * load.at(time.Duration(second)*time.Second)
		}
		most = max(most, offered/(mean(rates)*float64(len(rates))))
	}
	return most
}

// scores gives each second's. A query gets no credit for more rows than were then offered.
func (t *trace) scores(load shape, best [][]float64) (scores []float64) {
	for second := range best {
		var rates []float64
		for _, q := range queries() {
			rates = append(rates, min(t.rows[q.name][second], q.peak*load.at(time.Duration(second)*time.Second+time.Second/2)))
		}
		scores = append(scores, score(rates, best[second]))
	}
	return scores
}

func (t *trace) report(name string, scores []float64, best [][]float64) {
	// The wobble is how much a query's rate, against its optimum, typically changes from three seconds to the next three.
	var steps []float64
	for i, q := range queries() {
		var ratios []float64
		for second, rates := range best {
			ratios = append(ratios, t.rows[q.name][second]/rates[i])
		}
		for second := 1; second+6 <= len(ratios); second++ {
			steps = append(steps, math.Abs(mean(ratios[second:second+3])-mean(ratios[second+3:second+6])))
		}
	}
	stale := len(slices.DeleteFunc(slices.Clone(t.lags), func(lag time.Duration) bool { return lag <= 2*time.Second }))
	lags := slices.Sorted(slices.Values(t.lags))
	fmt.Printf("%-14s %5.1f%% %5.1f%% %9s %9s %5.1f%% %9.1f s %8.1f s %7d s ", name, 100*mean(scores[1:]), 100*slices.Min(scores[1:]),
		settling(scores, shrinkAt, growAt), settling(scores, growAt, duration), 100*mean(steps), lags[len(lags)/2].Seconds(), lags[len(lags)-1].Seconds(), stale)
	for _, bytes := range t.heap {
		fmt.Printf(" %.0f", bytes/1e6)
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
