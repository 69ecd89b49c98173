package plan

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
)

const (
	sampleRateName = "_sample_rate"
	coverageName   = "_coverage"
	nodeName       = "_node"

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
}

func (s *Script) compile(definition Definition, syntax *sql.Query) (*Query, error) {
	definition.Version, definition.Select = definitionVersion, sql.Format(syntax)
	q := &Query{
		Name: definition.Name, Sink: definition.Sink, Bare: definition.Bare, Options: definition.Options,
		PerNode: true, Limit: -1, definition: definition, outside: new(operator.Outside),
	}
	c := &compiler{script: s, query: q}
	r, err := c.planQuery(syntax, nil, true)
	if err != nil {
		return nil, err
	}
	c.interleave(r, syntax)
	if c.unbounded != nil && slices.ContainsFunc(q.Inputs, func(in Input) bool { return in.Source.Endless }) {
		return nil, c.unbounded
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
			return nil, c.errorf(syntax, "the query's options add a column named %s; give yours another name with AS", field.Name)
		}
	}
	q.build(r.branches, output)
	q.describeSeries(shown)
	return q, nil
}

func (c *compiler) errorf(at sql.Node, format string, args ...any) error {
	return c.script.syntax.Errorf(at, format, args...)
}

func (c *compiler) legacy() bool   { return c.query.definition.legacy() }
func (c *compiler) sampling() bool { return c.query.Options.Overload == "sample" }

// biased refuses what sampling would distort, unless the query allows it.
func (c *compiler) biased(at sql.Node, what string) error {
	if !c.sampling() || c.query.Options.AllowBiased {
		return nil
	}
	return c.errorf(at, "sampling would bias %s; use overload = 'delay', or accept the bias with allow_biased = true", what)
}

// ordered refuses to sort by values that have no order.
func (c *compiler) ordered(at sql.Node, values ...*expr.Expr) error {
	if err := expr.Ordered(values...); err != nil && !c.legacy() {
		return c.errorf(at, "%v", err)
	}
	return nil
}

// holdsAll notes an operator that keeps its state until the input ends.
func (c *compiler) holdsAll(at sql.Node, what, fix string) {
	if c.unbounded == nil {
		c.unbounded = c.errorf(at, "%s would wait for the end of an endless source, and its state would grow for ever; %s", what, fix)
	}
}

// binder returns a binder for expressions over a relation, which asks substitute first if that is not nil.
func (c *compiler) binder(r *relation, substitute func(*expr.Binder, sql.Expr) (*expr.Expr, error)) *expr.Binder {
	b := &expr.Binder{Script: c.script.syntax, Legacy: c.legacy()}
	for _, col := range r.columns {
		b.Columns = append(b.Columns, col.Column)
	}
	b.Substitute = func(e sql.Expr) (*expr.Expr, error) {
		c.expressions++
		if c.expressions > maxExpressions {
			return nil, c.errorf(e, "the query has over %d terms once its aliases and CTEs are written out; split it", maxExpressions)
		}
		if substitute == nil {
			return nil, nil
		}
		return substitute(b, e)
	}
	return b
}

func (c *compiler) constant(e sql.Expr, t batch.Type) (batch.Column, error) {
	return (&expr.Binder{Script: c.script.syntax, Legacy: c.legacy()}).Constant(e, t)
}

// interleave sends through the root the branches of a final union that have no state, if others have. Their rows then
// take their places in time among the others' results, and are committed with them.
func (c *compiler) interleave(r *relation, at sql.Node) {
	direct := *r
	direct.branches = slices.DeleteFunc(slices.Clone(r.branches), func(b operator.Branch) bool { return b.Scan == nil })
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
	r.branches = append(slices.DeleteFunc(r.branches, func(b operator.Branch) bool { return b.Scan != nil }), direct.branches...)
}

// call applies an operator or a function to arguments whose types are known to suit it.
func call(name string, args ...*expr.Expr) *expr.Expr {
	e, err := expr.Call(name, args...)
	if err != nil {
		panic(err)
	}
	return e
}

func integer(t batch.Type, v int64) *expr.Expr {
	return expr.Const(batch.Column{Type: t, Ints: []int64{v}})
}

func double(v float64) *expr.Expr {
	return expr.Const(batch.Column{Type: batch.Double, Floats: []float64{v}})
}

func null(t batch.Type) *expr.Expr {
	value := batch.Column{Type: t}
	value.AppendNull()
	return expr.Const(value)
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
		all = call("AND", all, condition)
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
