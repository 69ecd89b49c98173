package flow

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/optimise/flow/solve"
	"github.com/weirstream/weir/internal/testbed/sim/chart"
)

// Print writes the report as tables, with tabs between their cells.
func (r *Report) Print(w io.Writer) {
	fmt.Fprintf(w, "%d networks of %d nodes and %d streams. Scores are against a proved bound, at most %.2f%% above the optimum.\n",
		r.Seeds, r.Nodes, r.Streams, 100*r.OptimumGap)
	fmt.Fprintln(w, "Figures are medians; (n) is how many networks got there, where not all did.")
	if r.Algorithms != nil {
		paper := map[solve.Algorithm]string{solve.Auto: "-", solve.Gradient: "about 1000", solve.Backpressure: "almost 100000"}
		fmt.Fprintln(w, "\nALGORITHM\tROUNDS TO 95%\tIN THE PAPER\tTO 99%\tMESSAGES TO 95%\tTO 99%\tROUNDS RUN\tFINAL\tWORST")
		for _, algorithm := range algorithms() {
			c := r.Algorithms[algorithm]
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%d\t%.1f%%\t%.1f%%\n", algorithm, c.To95.Rounds.text(), paper[algorithm], c.To99.Rounds.text(),
				c.To95.Messages.text(), c.To99.Messages.text(), c.Limit, 100*c.FinalMedian, 100*c.FinalWorst)
		}
	}
	r.printDepths(w)
	printAuto(w, "AFTER A CHANGE", r.Changes)
	printAuto(w, "FAULTY MESSAGES", r.Loss)
	printAuto(w, "FAMILY", r.Families)
}

func (r *Report) printDepths(w io.Writer) {
	if r.Depths == nil {
		return
	}
	fmt.Fprintf(w, "\nMessage delays to 90%%, on %d networks of each depth, allowing %d:\n", r.Depths[0].Seeds, r.Depths[0].Limit)
	fmt.Fprintln(w, "LAYERS\tAUTO\tGRADIENT\tBACKPRESSURE\tIT BEATS GRADIENT\tIT BEATS AUTO")
	var overGradient, overAuto []string
	for _, d := range r.Depths {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%d of %d\t%d of %d\n", d.Layers, d.Delays[solve.Auto].text(), d.Delays[solve.Gradient].text(),
			d.Delays[solve.Backpressure].text(), d.BeatsGradient, d.Seeds, d.BeatsAuto, d.Seeds)
		if 2*d.BeatsGradient > d.Seeds {
			overGradient = append(overGradient, strconv.Itoa(d.Layers))
		}
		if 2*d.BeatsAuto > d.Seeds {
			overAuto = append(overAuto, strconv.Itoa(d.Layers))
		}
	}
	where := func(depths []string) string {
		if depths == nil {
			return "at none of these depths"
		}
		return "at " + strings.Join(depths, ", ") + " layers"
	}
	fmt.Fprintf(w, "On most networks, back-pressure beats gradient %s, and auto %s.\n", where(overGradient), where(overAuto))
}

func printAuto(w io.Writer, heading string, rows []Convergence) {
	if rows == nil {
		return
	}
	fmt.Fprintf(w, "\nAUTO, %s\tROUNDS TO 95%%\tTO HOLD 95%%\tWORST\tTO HOLD 99%%\tROUNDS RUN\tFINAL\tWORST\n", heading)
	for _, c := range rows {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%.1f%%\t%.1f%%\n", c.Name, c.To95.Rounds.text(), c.To95.Held.text(), number(c.To95.Held.Worst),
			c.To99.Held.text(), c.Limit, 100*c.FinalMedian, 100*c.FinalWorst)
	}
}

func (s Spread) text() string {
	if s.Worst == nil {
		return fmt.Sprintf("%s (%d)", number(s.Median), s.Reached)
	}
	return number(s.Median)
}

func number(n *int) string {
	if n == nil {
		return "-"
	}
	return strconv.Itoa(*n)
}

// Plot draws the parts that were run as SVG files in dir.
func (r *Report) Plot(dir string) error {
	var errs []error
	if r.Algorithms != nil {
		errs = append(errs, r.utilityChart().Save(dir, "flow-utility.svg"))
	}
	if r.Depths != nil {
		errs = append(errs, r.depthChart().Save(dir, "flow-depth.svg"))
	}
	if r.Changes != nil {
		errs = append(errs, scoreChart("auto after a change", r.Changes).Save(dir, "flow-changes.svg"))
	}
	if r.Loss != nil {
		errs = append(errs, scoreChart("auto with faulty messages", r.Loss).Save(dir, "flow-loss.svg"))
	}
	return cmp.Or(errs...)
}

func (r *Report) utilityChart() chart.Chart {
	rows := each(algorithms(), func(a solve.Algorithm) Convergence { return r.Algorithms[a] })
	return scoreChart(fmt.Sprintf("%d nodes, %d streams", r.Nodes, r.Streams), rows)
}

// scoreChart draws each row's median score against rounds, under the optimum.
func scoreChart(title string, rows []Convergence) chart.Chart {
	c := chart.Chart{
		Title: fmt.Sprintf("%s (median of %d networks)", title, len(rows[0].histories)),
		X:     chart.Axis{Label: "rounds", Log: true},
		Y:     chart.Axis{Label: "utility, as a share of the optimum", Percent: true},
	}
	limit := 0
	for _, row := range rows {
		series := chart.Series{Name: row.Name}
		for i := 0; i < len(row.histories[0]); i = max(i+1, int(math.Round(float64(i)*1.03))) {
			score := median(each(row.histories, func(h history) float64 { return h[i].score }))
			series.Points = append(series.Points, chart.Point{X: float64(row.histories[0][i].rounds), Y: score})
		}
		c.Series, limit = append(c.Series, series), max(limit, row.Limit)
	}
	c.Series = append(c.Series, chart.Series{Name: "optimum", Style: chart.Dashed, Points: []chart.Point{{X: 1, Y: 1}, {X: float64(limit), Y: 1}}})
	return c
}

func (r *Report) depthChart() chart.Chart {
	c := chart.Chart{
		Title: fmt.Sprintf("Time to 90%% of the optimum (median of %d networks)", r.Depths[0].Seeds),
		X:     chart.Axis{Label: "layers between source and sink", Log: true},
		Y:     chart.Axis{Label: "message delays", Log: true},
	}
	for _, algorithm := range algorithms() {
		series := chart.Series{Name: string(algorithm)}
		for _, d := range r.Depths {
			if delays := d.Delays[algorithm].Median; delays != nil {
				series.Points = append(series.Points, chart.Point{X: float64(d.Layers), Y: float64(*delays)})
			}
		}
		c.Series = append(c.Series, series)
	}
	return c
}
