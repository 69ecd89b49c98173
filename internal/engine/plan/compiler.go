package plan

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const (
	sampleRateName = "_sample_rate"
	coverageName   = "_coverage"
	nodeName       = spec.NodeColumn

	// A CTE or an alias is planned afresh at each use, so a short text could otherwise make a huge plan.
	maxTables      = 1000
	maxExpressions = 500_000
)

// compiler plans one query.
type compiler struct {
	script *Script
	query  *Query
	// unbounded is why the query cannot run on endless input, if it cannot.
	unbounded           error
	tables, expressions int
	// viewing names the views that are being planned, outermost first.
	viewing []string
}

func (s *Script) compile(definition Definition, syntax *sql.Query) *Query {
	definition.Version, definition.Select = definitionVersion, sql.Format(syntax)
	q := &Query{
		Name: definition.Name, Sink: definition.Sink, Bare: definition.Bare, Options: definition.Options,
		PerNode: true, Limit: -1, definition: definition, outside: new(operator.Outside),
	}
	c := &compiler{script: s, query: q}
	r := c.planQuery(syntax, nil, true)
	c.interleave(r, syntax)
	if slices.ContainsFunc(q.Inputs, func(in Input) bool { return in.Source.Endless }) {
		sql.Check(c.unbounded)
	}
	var shown []column
	var values []*expr.Expr
	for i, col := range r.columns {
		if col.role == sampleRate {
			col.Name = sampleRateName
		}
		if col.role != sampleWeight {
			shown, values = append(shown, col), append(values, r.ref(i))
		}
	}
	r.project(shown, values)
	output := r.schema()
	for i, field := range output {
		added := field.Name == sampleRateName && c.sampling() || field.Name == coverageName && q.Options.MaxWait > 0
		if added && shown[i].role == plain {
			c.fail(syntax, "the query's options add a column named %s; give yours another name with AS", field.Name)
		}
	}
	q.build(r.branches, output)
	q.describeSeries(shown)
	return q
}

func (c *compiler) fail(at sql.Node, format string, args ...any) {
	c.script.syntax.Fail(at, format, args...)
}

func (c *compiler) legacy() bool   { return c.query.definition.legacy() }
func (c *compiler) sampling() bool { return c.query.Options.Overload == "sample" }

// biased refuses what sampling would distort, unless the query allows it.
func (c *compiler) biased(at sql.Node, what string) {
	if c.sampling() && !c.query.Options.AllowBiased {
		c.fail(at, "sampling would bias %s; use overload = 'delay', or accept the bias with allow_biased = true", what)
	}
}

// ordered refuses to sort by values that have no order.
func (c *compiler) ordered(at sql.Node, values ...*expr.Expr) {
	if !c.legacy() {
		c.script.syntax.At(at, func() { expr.CheckOrdered(values...) })
	}
}

// holdsAll notes an operator that keeps its state until the input ends.
func (c *compiler) holdsAll(at sql.Node, what, fix string) {
	if c.unbounded == nil {
		c.unbounded = c.script.syntax.Errorf(at, "%s would wait for the end of an endless source, and its state would grow for ever; %s", what, fix)
	}
}

// binder returns a binder for expressions over a relation, which asks substitute first if that is not nil.
func (c *compiler) binder(r *relation, substitute func(*expr.Binder, sql.Expr) *expr.Expr) *expr.Binder {
	b := &expr.Binder{Script: c.script.syntax, Legacy: c.legacy()}
	b.Columns = xslices.Map(r.columns, func(col column) expr.Column { return col.Column })
	b.Substitute = func(e sql.Expr) *expr.Expr {
		c.expressions++
		if c.expressions > maxExpressions {
			c.fail(e, "the query has over %d terms once its aliases and CTEs are written out; split it", maxExpressions)
		}
		if substitute == nil {
			return nil
		}
		return substitute(b, e)
	}
	return b
}

func (c *compiler) constant(e sql.Expr, t batch.Type) batch.Column {
	return (&expr.Binder{Script: c.script.syntax, Legacy: c.legacy()}).Constant(e, t)
}

// interleave sends through the root the branches of a final union that have no state, if others have. Their rows then
// take their places in time among the others' results, and are committed with them.
func (c *compiler) interleave(r *relation, at sql.Node) {
	direct := *r
	direct.branches = xslices.Without(r.branches, func(b operator.Branch) bool { return b.Scan == nil })
	if len(direct.branches) == 0 || len(direct.branches) == len(r.branches) {
		return
	}
	width, clock := len(r.columns), operator.NoClock()
	if slices.ContainsFunc(direct.branches, func(b operator.Branch) bool { return b.Scan.Time < 0 }) {
		c.holdsAll(at, "this UNION ALL of plain rows with windows or joins", "give its sources a WATERMARK, or make two queries")
	} else {
		direct.add(operator.Arrival{}, unnamed(batch.Timestamp))
		clock = operator.Clock{Column: width, Lag: 1, Early: 1, Step: 1}
	}
	direct.rank(&operator.Rank{}, clock, "hold rows until their time")
	direct.keepFirst(width)
	r.branches = append(slices.DeleteFunc(r.branches, atSource), direct.branches...)
}

// integerValue returns the value of a constant of the given type that is not NULL.
func integerValue(e *expr.Expr, t batch.Type) (int64, bool) {
	value, ok := e.Value()
	if !ok || e.Type != t || value.IsNull(0) {
		return 0, false
	}
	return value.Ints[0], true
}

// conjunction returns nil for no conditions.
func conjunction(conditions []*expr.Expr) *expr.Expr {
	if len(conditions) == 0 {
		return nil
	}
	all := conditions[0]
	for _, condition := range conditions[1:] {
		all = expr.Call("AND", all, condition)
	}
	return all
}

// renumbered returns an expression that reads other columns.
func renumbered(e *expr.Expr, to func(column int) int) *expr.Expr {
	return e.Rewrite(func(sub *expr.Expr) *expr.Expr {
		if i, ok := sub.Column(); ok {
			return expr.Ref(to(i), sub.Type)
		}
		return nil
	})
}
