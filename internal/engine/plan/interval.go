package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// unlimited is the end of an interval that has none.
const unlimited = batch.MaxTime

// interval is what a join's terms say of the distance from a time on the left to one on the right.
type interval struct {
	columns   [2]int
	low, high int64
	terms     []*expr.Expr
}

// findIntervals gathers the terms that compare a time on each side, by the pair of times.
func (j *joinPlan) findIntervals() []*interval {
	var found []*interval
	for _, term := range j.terms {
		smaller, greater, strict, ok := inequality(term)
		if !ok {
			continue
		}
		a, aOK := linearOf(smaller)
		b, bOK := linearOf(greater)
		gap := b.minus(a) // at least 0, or 1 if strict
		if !aOK || !bOK || len(gap.added) != 1 || len(gap.subtracted) != 1 || (gap.added[0] < j.width) == (gap.subtracted[0] < j.width) {
			continue
		}
		least := -gap.constant
		if strict {
			least++
		}
		most := unlimited
		if term.Op() == "=" {
			most = least
		}
		next := &interval{[2]int{gap.subtracted[0], gap.added[0] - j.width}, least, most, []*expr.Expr{term}}
		if gap.added[0] < j.width {
			next.columns, next.low, next.high = [2]int{gap.added[0], gap.subtracted[0] - j.width}, -most, -least
		}
		found = j.narrow(found, next)
	}
	return found
}

// narrow adds an interval to the list, or to the one there that is between the same times.
func (j *joinPlan) narrow(found []*interval, next *interval) []*interval {
	for _, known := range found {
		left, leftOK := j.sides[0].distance(known.columns[0], next.columns[0])
		right, rightOK := j.sides[1].distance(known.columns[1], next.columns[1])
		if leftOK && rightOK {
			if next.low != -unlimited {
				known.low = max(known.low, next.low+left-right)
			}
			known.high = min(known.high, operator.Later(next.high, left-right))
			known.terms = append(known.terms, next.terms...)
			return found
		}
	}
	return append(found, next)
}

// distance returns by how much one column is always later than another, if it is.
func (r *relation) distance(from, to int) (int64, bool) {
	a, b := r.columns[from].time, r.columns[to].time
	return b.offset - a.offset, from == to || a.timeline != nil && a.timeline == b.timeline
}

// takeInterval removes the terms of the interval that best bounds the join's state, and returns it with its clocks.
func (j *joinPlan) takeInterval() (interval, [2]operator.Clock) {
	best, clocks := interval{}, [2]operator.Clock{operator.NoClock(), operator.NoClock()}
	bestRank := -1
	for _, candidate := range j.findIntervals() {
		left, right := j.sides[0].columns[candidate.columns[0]].time, j.sides[1].columns[candidate.columns[1]].time
		rank := 0
		switch {
		case candidate.low == -unlimited || candidate.high == unlimited:
			continue
		case !left.bounded() || !right.bounded():
		case left.settled() && right.settled(): // windows, whose rows are less often late than an interval's
			rank = 2
		default:
			rank = 1
		}
		if rank > bestRank {
			best, bestRank = *candidate, rank
			clocks = [2]operator.Clock{left.clock(best.columns[0]), right.clock(best.columns[1])}
		}
	}
	for side, r := range j.sides {
		if bestRank > 0 {
			r.columns[best.columns[side]].time.enforce(operator.InOrder())
		} else {
			clocks[side].Lag = operator.Never
		}
	}
	j.terms = slices.DeleteFunc(j.terms, func(term *expr.Expr) bool { return slices.Contains(best.terms, term) })
	return best, clocks
}

// planStreamJoin plans a join of two streams, and returns where each side's columns start.
func (c *compiler) planStreamJoin(j *joinPlan) (*relation, [2]int) {
	bounds, clocks := j.takeInterval()
	keys, text := j.takeKeys()
	left, right := j.sides[0], j.sides[1]
	starts := [2]int{0, len(left.columns)}
	join := &operator.Join{Keys: keys, Low: bounds.low, High: bounds.high, Condition: j.residual(starts), Outer: j.outer}
	if clocks[0].Column >= 0 {
		text = append(text, bounds.describe(left, right))
	}
	if clocks[0].Lag == operator.Never {
		c.holdsAll(j.syntax, "this join", "bound it in time by columns that have watermarks, as in b.time BETWEEN a.time AND "+
			"a.time + INTERVAL '1 minute', or join windows on window_start, or name a table file by its path")
	}
	c.sampleJoin(j, keys)
	byNode := false
	for i := range keys[0] {
		byNode = byNode || left.columns[keys[0][i]].node && right.columns[keys[1][i]].node
	}
	c.query.PerNode = c.query.PerNode && byNode

	stage := &operator.Stage{
		Operator: join, Inputs: []operator.Input{left.input(clocks[0]), right.input(clocks[1])},
		Text: strings.TrimSuffix("join on "+strings.Join(text, ", "), " on "),
	}
	if j.outer[0] || j.outer[1] {
		stage.Text = strings.ToLower(string(j.syntax.Kind)) + " " + stage.Text
	}
	var columns []column
	for side, r := range j.sides {
		held := heldUntil(r.columns, clocks[side], join.Lifetime(side, [2]int64{clocks[0].Lag, clocks[1].Lag}))
		// Clocks are part of a snapshot's key, so a query that could run without this keeps those that it had.
		if (left.endless || right.endless) && !c.legacy() {
			rebindWindows(r.columns, held)
		}
		columns = append(columns, held...)
	}
	r := &relation{}
	r.absorb(left)
	r.absorb(right)
	r.restart(stage, columns)
	return r, starts
}

func (b interval) describe(left, right *relation) string {
	from, to := left.columns[b.columns[0]].fullName(), right.columns[b.columns[1]].fullName()
	if b.low == 0 && b.high == 0 {
		return from + " = " + to
	}
	return fmt.Sprintf("%s from %s to %s after %s", to, spanText(b.low), spanText(b.high), from)
}

// sampleJoin makes the sides of a sampling query's join keep the same keys.
func (c *compiler) sampleJoin(j *joinPlan, keys [2][]int) {
	if !c.sampling() {
		return
	}
	if j.outer[0] || j.outer[1] {
		c.biased(j.syntax, "an outer join, in which a shed row looks like no match")
	}
	for side, r := range j.sides {
		switch {
		case r.scaled || j.sides[1-side].scaled:
		case !xslices.All(r.branches, atSource):
			c.biased(j.syntax, "a join of the results of another join")
		case len(keys[side]) == 0:
			c.biased(j.syntax, "a join with no equal keys")
		default:
			for _, branch := range r.branches {
				branch.Scan.ByKey = true
			}
			r.add(operator.SampleKeys{Keys: keys[side], Rate: r.find(sampleRate), Weight: r.find(sampleWeight)})
		}
	}
}
