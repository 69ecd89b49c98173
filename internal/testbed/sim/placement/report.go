package placement

import (
	"fmt"
	"io"

	"github.com/weirstream/weir/internal/optimise/place"
)

func percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }

func published(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// Print writes the result as tables, beside the paper's figures, with tabs between the cells.
func (r *Result) Print(w io.Writer) {
	settled := r.Coordinates[len(r.Coordinates)-1]
	fmt.Fprintf(w, "%d queries on %d nodes. After %d samples a node, estimates are off by %s (median) and %s (90th percentile).\n\n",
		r.Queries, r.Nodes, settled.Samples, percent(settled.Median), percent(settled.P90))
	fmt.Fprintln(w, "ALGORITHM\tUSAGE PENALTY\tPAPER\tDELAY PENALTY\tPAPER\tBUSIEST NODE\tHOSTS\tPROBES")
	var notes string
	row := func(name string, s Score, paperUsage, paperDelay string) {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%d\t%.0f\n", name, percent(s.Usage), paperUsage, percent(s.Delay), paperDelay, s.Busiest, s.Hosts, s.Probes)
		if s.Unusable > 0 {
			notes += fmt.Sprintf("%s put %d queries across a pair that cannot talk; its penalties leave them out.\n", name, s.Unusable)
		}
	}
	for _, algorithm := range place.Algorithms() {
		if paper, has := r.Paper[algorithm]; has {
			row(string(algorithm), r.Algorithms[algorithm], published(paper.Usage), published(paper.Delay))
		} else {
			row(string(algorithm), r.Algorithms[algorithm], "-", "-")
		}
	}
	for _, algorithm := range loadAware() {
		row(string(algorithm)+" with load", r.WithLoad[algorithm], "-", "-")
	}
	fmt.Fprintf(w, "%s\nReuse, when %d queries with different consumers want each aggregate:\n\n", notes, overlap)
	fmt.Fprintln(w, "SEARCH RADIUS\tUSAGE SAVED\tQUERIES THAT REUSE\tNODES ASKED")
	for _, s := range r.Reuse {
		fmt.Fprintf(w, "%d ms\t%s\t%s\t%.0f\n", s.RadiusMillis, percent(s.Saving), percent(s.Reused), s.Asked)
	}
}

// Print writes the result as a table, beside the paper's figures, with tabs between the cells.
func (m *Migration) Print(w io.Writer) {
	fmt.Fprintf(w, "%d pairs of queries on %d nodes, over %d slices. The free ones moved %d times.\n\n", m.Pairs, m.Nodes, m.Slices, m.Moves)
	fmt.Fprintln(w, "AGAINST THE FIXED TWINS\tWEIR\tPAPER")
	fmt.Fprintf(w, "usage saved\t%s\t%s\n", percent(m.Saving), published(m.Paper.Saving))
	fmt.Fprintf(w, "change in delay\t%s\t%s\n", percent(m.DelayChange), published(m.Paper.DelayChange))
	fmt.Fprintf(w, "queries over 2%% better\t%s\t%s (by any amount)\n", percent(m.Better), published(m.Paper.Better))
	fmt.Fprintf(w, "queries over 2%% worse\t%s\t-\n", percent(m.Worse))
	if m.Unscored > 0 {
		fmt.Fprintf(w, "\n%s of the pairs' slices are not scored, because a link in use has no measurement.\n", percent(m.Unscored))
	}
}
