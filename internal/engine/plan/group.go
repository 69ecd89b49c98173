package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// bindKeys binds the GROUP BY clause.
func (s *selection) bindKeys() {
	s.grouped = len(s.syntax.GroupBy) > 0
	for _, it := range s.items {
		if columns := it.value.Columns(); s.syntax.GroupAll && len(columns) > 0 && columns[len(columns)-1] < len(s.source) {
			s.grouped, s.keys = true, append(s.keys, it.value)
		}
	}
	for _, e := range s.syntax.GroupBy {
		it := s.itemFor(e, s.rows)
		if columns := it.value.Columns(); len(columns) > 0 && columns[len(columns)-1] >= len(s.source) {
			s.fail(e, "rows cannot be grouped by %s, which is computed after GROUP BY; use a subquery", it.name)
		}
		s.keys = append(s.keys, it.value)
	}
}

// grouping is the stage of a GROUP BY or a DISTINCT in the making.
type grouping struct {
	*compiler
	*relation
	operator.Grouping
	inputs  []*expr.Expr // the stage's columns, keys first
	outputs []column
	// time is the column of the relation that is the first key and the clock, or -1.
	time int
}

func (g *grouping) inputOf(e *expr.Expr) int {
	if i := slices.IndexFunc(g.inputs, e.Equal); i >= 0 {
		return i
	}
	g.inputs = append(g.inputs, e)
	return len(g.inputs) - 1
}

// addKey returns the key's value in the stage's output.
func (g *grouping) addKey(key *expr.Expr) *expr.Expr {
	i := g.inputOf(key)
	if i == g.Keys {
		col := g.derive(key)
		col.Name = key.Describe(g.schema().Names())
		g.Keys, g.outputs = g.Keys+1, append(g.outputs, col)
	}
	return expr.Ref(i, key.Type).Shaped(key.Shape())
}

// addKeys makes the keys, with the one that closes soonest first. A key that is a fixed distance from that one is not
// stored but computed afterwards, and so is any such column that was not asked for, such as window_end.
func (g *grouping) addKeys(keys []*expr.Expr) substitutions {
	places := g.place(keys...)
	known := substitutions{}
	g.time = g.bestClock(places).Column
	if g.time >= 0 {
		line := g.columns[g.time].time.timeline
		if start := slices.IndexFunc(g.columns, func(col column) bool { return col.time == eventTime{line, 0} }); start >= 0 {
			g.time = start
		}
		first := g.addKey(g.ref(g.time))
		for i := range g.columns {
			if by, fixed := g.distance(g.time, i); fixed && by == 0 {
				known.add(g.ref(i), first)
			} else if fixed {
				known.add(g.ref(i), expr.Call("+", first, expr.Int(batch.Interval, by)))
			}
		}
	}
	for i, key := range keys {
		if value := known.of(g.ref(places[i])); value != nil {
			known.add(key, value)
		} else {
			known.add(key, g.addKey(key))
		}
	}
	return known
}

// addCall returns the call's value in the stage's output.
func (g *grouping) addCall(name string, f aggregate.Function, args []*expr.Expr, filter *expr.Expr, weighted bool) *expr.Expr {
	added := operator.Call{Function: f, Args: xslices.Map(args, g.inputOf), Filter: -1, Weight: -1}
	if filter != nil {
		added.Filter = g.inputOf(filter)
	}
	if weighted {
		added.Weight = g.inputOf(g.ref(g.find(sampleWeight)))
	}
	col := unnamed(f.Result)
	col.Name = name
	g.Calls, g.outputs = append(g.Calls, added), append(g.outputs, col)
	return expr.Ref(len(g.outputs)-1, f.Result)
}

// addBookkeeping adds a plain count of rows if there is none, and returns the groups' sample rate if there is one.
func (g *grouping) addBookkeeping() *expr.Expr {
	count, _ := aggregate.Bind("count", nil, 0, false)
	g.Count = slices.IndexFunc(g.Calls, func(c operator.Call) bool { return c.Key == count.Key && c.Filter < 0 && c.Weight < 0 })
	if g.Count < 0 {
		g.Count = len(g.Calls)
		g.addCall("", count, nil, nil, false)
		g.Calls[g.Count].Idle = g.query.Options.MaxWait == 0 && !g.sampling()
	}
	if !g.sampling() {
		return nil
	}
	sum, _ := aggregate.Bind("sum", []batch.Type{batch.Double}, 0, false)
	offered := g.addCall("", sum, []*expr.Expr{expr.Call("/", expr.Float(1), g.ref(g.find(sampleRate)))}, nil, false)
	return expr.Call("coalesce", expr.Call("/", expr.Ref(g.Keys+g.Count, batch.BigInt), offered), expr.Float(1))
}

// finish adds the stage. For a session, open is its SESSION; for windows put together from panes, their HOP.
func (g *grouping) finish(open *openWindows, verb string) {
	stage := &operator.Stage{Visible: len(g.outputs), Text: g.describe(verb)}
	rate, clock := g.addBookkeeping(), operator.NoClock()
	if g.time >= 0 {
		clock = g.columns[g.time].time.clock(0)
	}
	g.query.PerNode = g.query.PerNode && slices.ContainsFunc(g.outputs[:g.Keys], func(col column) bool { return col.node })
	g.outputs = markKeys(g.outputs, keys.Sequence[int](g.Keys), min(g.time, 0))
	columns := heldUntil(g.outputs, clock, clock.Lag)
	switch {
	case open == nil:
		stage.Operator = &operator.Aggregate{Grouping: g.Grouping}
	case open.hop != nil:
		open.hop.Panes = true
		stage.Operator = &operator.Aggregate{Grouping: g.Grouping, Hop: open.hop.Windows}
	default:
		stage.Operator = &operator.Session{Grouping: g.Grouping, Gap: open.gap}
		end := unnamed(batch.Timestamp)
		end.lineage.time = true
		end.Name, end.time.timeline = "window_end", &timeline{lag: operator.Never, step: 1}
		if clock.Lag != operator.Never {
			end.time.timeline = &timeline{lag: clock.Lag, early: clock.Lag, step: operator.GCD(clock.Step, open.gap)}
		}
		columns = append(heldUntil(g.outputs, operator.NoClock(), operator.Never), end)
	}
	g.project(xslices.Map(expr.Types(g.inputs), unnamed), g.inputs)
	stage.Inputs = []operator.Input{g.input(clock)}
	g.restart(stage, columns)
	if rate != nil {
		g.project(slices.Concat(g.columns, sampleColumns()), append(g.refs(), rate, expr.Int(batch.BigInt, 1)))
		g.scaled = true
	}
}

func (g *grouping) describe(verb string) string {
	names := (&relation{columns: g.outputs}).schema().Names()
	text := strings.TrimSpace(verb + " " + strings.Join(names[g.Keys:], ", "))
	if g.Keys > 0 {
		text += " by " + strings.Join(names[:g.Keys], ", ")
	}
	return text
}

const windowFix = "group by the window_start of a window, as in FROM TUMBLE(t, time, INTERVAL '1 minute') GROUP BY window_start"

// planGroups adds the stage of a GROUP BY, or of aggregates over all rows.
func (s *selection) planGroups() {
	calls := xslices.Without(s.computed, func(c *computed) bool { return c.kind != aggregateCall })
	// In a fixed order, so that queries with the same aggregates can share them.
	slices.SortFunc(calls, func(a, b *computed) int { return cmp.Compare(a.key, b.key) })
	g, open, verb := &grouping{compiler: s.compiler, relation: s.relation}, s.windows, "aggregate"
	if open != nil && !s.suit(open, calls) {
		if s.openSession() {
			s.sessionMisused(open.syntax)
		}
		open = nil
	}
	if open != nil { // these follow from the bounds, which are keys
		s.keys = slices.DeleteFunc(s.keys, open.determines)
	}
	session := s.openSession()
	if session {
		g.time, verb = open.time, "sessions (gap "+spanText(open.gap)+") with"
		// The time is not a key, even if the same column is one too.
		g.inputs, g.outputs, g.Keys = []*expr.Expr{s.ref(open.start)}, []column{s.columns[open.start]}, 1
		for _, key := range s.keys {
			if !open.readBy(key) {
				s.keyed.add(key, g.addKey(key))
			}
		}
		g.inputs[0] = s.ref(open.time)
	} else if s.keyed = g.addKeys(s.keys); g.time < 0 || !s.columns[g.time].time.bounded() {
		var at sql.Node = s.syntax
		if len(calls) > 0 {
			at = calls[0].syntax
		}
		s.holdsAll(at, "an aggregate with no window", windowFix)
	}
	for _, c := range calls {
		s.checkBias(c)
		c.result = g.addCall(sql.Format(c.syntax), c.function, c.args, c.filter, s.sampling())
	}
	g.finish(open, verb)
	s.readRegistered(calls)
	if session {
		end := len(s.branches[0].Stage.Output) - 1
		s.keyed.add(expr.Ref(open.start, batch.Timestamp), s.ref(0))
		s.keyed.add(expr.Ref(open.start+1, batch.Timestamp), s.ref(end))
	}
}

// suit reports whether the rows are grouped by the bounds of the windows, and nothing else reads those bounds.
func (s *selection) suit(open *openWindows, calls []*computed) bool {
	for _, c := range calls {
		if slices.ContainsFunc(c.args, open.readBy) || c.filter != nil && open.readBy(c.filter) {
			return false
		}
	}
	bounds := 0
	for _, key := range s.keys {
		_, bare := key.Column()
		switch reads := open.readBy(key); {
		case reads && bare:
			bounds++
		case open.determines(key):
		case reads, open.hop != nil && s.derive(key).time.settled(): // the stage's clock must be the HOP's
			return false
		}
	}
	return bounds > 0
}

func (s *selection) checkBias(c *computed) {
	name := aggregate.Canonical(c.syntax.Name)
	switch {
	case c.function.Biased && c.syntax.Distinct:
		s.biased(c.syntax, name+"(DISTINCT ...)")
		return
	case c.function.Biased:
		s.biased(c.syntax, name)
		return
	case s.scaled && name != "sum" && name != "any_value":
		s.biased(c.syntax, name+" over the results of another aggregate, some of whose groups it hides")
		return
	}
}

// planDistinct groups the rows by all their visible columns.
func (s *selection) planDistinct() {
	columns, values := slices.Clone(s.columns), s.refs()[:len(s.items)]
	g := &grouping{compiler: s.compiler, relation: s.relation}
	known := g.addKeys(values)
	if g.time < 0 || !s.columns[g.time].time.bounded() {
		s.holdsAll(s.syntax, "DISTINCT with no window", "select the window_start of a window too, as in FROM TUMBLE(t, time, INTERVAL '1 minute')")
	}
	g.finish(nil, "distinct")
	for i, value := range values {
		values[i] = known.of(value)
		columns[i].time, columns[i].numbering = s.derive(values[i]).time, nil
	}
	if s.sampling() {
		values = append(values, s.ref(s.find(sampleRate)), s.ref(s.find(sampleWeight)))
	}
	s.project(columns, values)
}
