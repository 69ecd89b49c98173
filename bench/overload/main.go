// Command overload runs real nodes on an emulated network under more load than fits, and compares the utility that
// reaches the sink with the optimum. See docs/flow.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/testbed/sim/chart"
)

func main() {
	name := flag.String("case", "peak", "peak, steady, helpers or relief")
	arrivals := flag.String("arrivals", "", "peak: a CSV of requests a minute, whose peak is replayed (default: a generated burst)")
	plot := flag.String("plot", "", "peak: a folder for overload-utility.svg and overload-rates.svg")
	baselines := flag.Bool("baselines", true, "peak: also run equal shares and plain back-pressure")
	minutes := flag.Uint("minutes", 1, "steady: how long to run")
	rtt := flag.Duration("rtt", 40*time.Millisecond, "relief: the round trip between nodes")
	only := flag.String("only", "", "relief: run the shortages whose names have this text")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch *name {
	case "peak":
		err = peak(ctx, *arrivals, *plot, *baselines)
	case "steady":
		err = steady(ctx, time.Duration(max(*minutes, 1))*time.Minute)
	case "helpers":
		err = helpers(ctx)
	case "relief":
		err = relief(ctx, *rtt, *only)
	default:
		err = fmt.Errorf("-case is %q, and may be peak, steady, helpers or relief", *name)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func weir() policy { return policy{"Weir", true, "sample"} }

// peak replays a burst, during which a link halves and comes back.
func peak(ctx context.Context, arrivals, plot string, baselines bool) error {
	load, err := readShape(arrivals)
	if err != nil {
		return err
	}
	s := eightNodes(time.Minute, load)
	s.shrinkAt, s.growAt = 28*time.Second, 42*time.Second
	policies := []policy{weir(), {"equal shares", false, "sample"}, {"back-pressure", false, "delay"}}
	if !baselines {
		policies = policies[:1]
	}
	c, err := calibrate(ctx)
	if err != nil {
		return err
	}
	utility := chart.Chart{Title: "Utility against the optimum", X: chart.Axis{Label: "seconds"}, Y: chart.Axis{Label: "score", Max: 1.1, Percent: true}}
	utility.Series = []chart.Series{{Name: "optimum", Style: chart.Dashed, Points: []chart.Point{{X: 0, Y: 1}, {X: s.length.Seconds(), Y: 1}}}}
	var best [][]float64
	var rates chart.Chart
	for i, p := range policies {
		t, err := replay(ctx, s, p)
		if err != nil {
			return err
		}
		if i == 0 {
			c = t.refine(c)
			best = s.optima(c)
			rates = ratesChart(t, best)
			describe(s, c, best)
		}
		scores := t.scores(s, best)
		t.report(p.name, scores, best, 1)
		fmt.Printf("  settled: %s after the link shrank, %s after it grew\n", settling(scores, s.shrinkAt, s.growAt), settling(scores, s.growAt, s.length))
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

// settleHorizon is for how long after a step the score must stay good, about as long as the peak's changes are apart.
const settleHorizon = 15 * time.Second

// steady steps from a load that fits to three times what fits, and stays there.
func steady(ctx context.Context, length time.Duration) error {
	const times, quiet, step, settle = 3, 0.15, 5, 5 // the last two are seconds
	c, err := calibrate(ctx)
	if err != nil {
		return err
	}
	level := 1.0
	for range 10 {
		s := eightNodes(length, shape{level})
		level *= times / s.overload(0, s.optimum(c, 0))
	}
	s := eightNodes(length, append(slices.Repeat(shape{quiet}, step), slices.Repeat(shape{level}, int(length.Seconds())-step)...))
	t, err := replay(ctx, s, weir())
	if err != nil {
		return err
	}
	c = t.refine(c)
	best := s.optima(c)
	describe(s, c, best)
	scores := t.scores(s, best)
	t.report(fmt.Sprintf("From %d s after the step", settle), scores, best, step+settle)
	fmt.Printf("The step\n  settled: %s; lag at worst %.1f s\n", settling(scores, step*time.Second, step*time.Second+settleHorizon), slices.Max(t.lags[:step+settle]).Seconds())
	return nil
}

// helpers counts the rows of a heavy query that a site gets through, alone and with two idle neighbours.
func helpers(ctx context.Context) error {
	const budget = 0.1
	q := query{name: "fraud", site: "paris", weight: 1, peak: 40_000, heavy: true}
	var alone float64
	for _, c := range []struct{ name, neighbours string }{
		{"alone", ""},
		{"with two of the same budget", fmt.Sprintf(", {name: lyon, cpu: %[1]v}, {name: lille, cpu: %[1]v}", budget)},
		{"with two that have no budget", ", {name: lyon}, {name: lille}"},
	} {
		overlay := fmt.Sprintf("defaults: {rtt: 40ms}\nnodes: [{name: hq}, {name: paris, cpu: %v}%s]", budget, c.neighbours)
		t, err := replay(ctx, lone(overlay, q), policy{overload: "delay"})
		if err != nil {
			return err
		}
		rate := mean(t.rows[q.name][loneSettles:])
		if alone == 0 {
			alone = rate
		}
		fmt.Printf("%-29s %6.0f rows a second of %.0f offered, %4.1f times\n", c.name, rate, q.peak, rate/alone)
	}
	return nil
}

// loneSettles is how many seconds of a lone query's run are left out.
const loneSettles = 5

// lone is a short run of one query at its peak. The overlay's first node, hq, does none of its work.
func lone(overlay string, q query) scenario {
	return scenario{overlay: overlay, drained: []string{"hq"}, queries: []query{q}, length: 15 * time.Second, load: shape{1}}
}

// calibrate finds what a heavy row costs, from how many a lone query gets through on the same budget.
func calibrate(ctx context.Context) (costs, error) {
	q := queries()[0]
	q.peak += queries()[1].peak
	t, err := replay(ctx, lone(fmt.Sprintf("nodes: [{name: hq}, {name: %s, cpu: %v}]", q.site, cores), q), weir())
	if err != nil {
		return costs{}, err
	}
	return costs{bytes: t.bytesPerRow, seconds: cores / mean(t.rows[q.name][loneSettles:])}, nil
}

// refine takes a row's bytes from a run. A heavy row's cost varies with the machine's state, and must not be set so high
// that the run beats the optimum: it is at most what the run's best 20 seconds show.
func (t *trace) refine(c costs) costs {
	const span = 20
	c.bytes = t.bytesPerRow
	for from := 0; from+span <= len(t.lags); from++ {
		rate := 0.0
		for _, q := range queries() {
			if q.heavy {
				rate += mean(t.rows[q.name][from : from+span])
			}
		}
		c.seconds = min(c.seconds, cores/rate)
	}
	return c
}

func describe(s scenario, c costs, best [][]float64) {
	most := 0.0
	for second, rates := range best {
		most = max(most, s.overload(time.Duration(second)*time.Second+time.Second/2, rates))
	}
	fmt.Printf("A row takes %.0f bytes, and a heavy one %.0f µs. The load peaks at %.1f times what fits.\n", c.bytes, 1e6*c.seconds, most)
}
