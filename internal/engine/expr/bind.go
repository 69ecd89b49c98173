package expr

import (
	"fmt"
	"math/big"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

const zoneOp = "AT TIME ZONE"

// Binder gives meaning to the expressions of a script. It bails out with a *sql.Error.
type Binder struct {
	Script *sql.Script
	// Columns describes the input batch, by position.
	Columns []Column
	// Substitute, if set, is asked first about every sub-expression, outermost first. It returns what stands for it, such
	// as the column that holds an aggregate, or nil to have it bound as usual.
	Substitute func(sql.Expr) *Expr
	// Aliases are further names to suggest for an unknown column.
	Aliases []string
	// Legacy binds lists and dates as the first release did, for a query that it stored.
	Legacy bool
}

// Bind checks an expression, and computes its constant parts.
func (b *Binder) Bind(node sql.Expr) *Expr {
	e := b.bind(node)
	sql.Check(e.fault)
	return e
}

// BindAs binds an expression that must have a type, or convert to it without a CAST.
func (b *Binder) BindAs(node sql.Expr, t batch.Type) *Expr {
	e := b.Bind(node)
	b.Script.At(node, func() {
		switch {
		case t == boolean:
			e = condition(e)
		case cost(e, t) < unfit:
			e = convert(e, t)
		case t == interval:
			fail("this is %s, but an interval is needed, such as INTERVAL '1 minute'", e.Type)
		default:
			fail("this is %s, but %s is needed; cast it, as in x::%[2]s", e.Type, t)
		}
		sql.Check(e.fault)
	})
	return e
}

// Constant returns the one value of an expression that must be constant and not NULL.
func (b *Binder) Constant(node sql.Expr, t batch.Type) batch.Column {
	e := b.BindAs(node, t)
	if !e.isConstant() || e.isNull() {
		b.Script.Fail(node, "this must be a constant %s, and not NULL", t)
	}
	return e.value
}

// fail bails out with an error, which the binder puts at the innermost node that it is binding.
func fail(format string, args ...any) { sql.Check(fmt.Errorf(format, args...)) }

func (b *Binder) bind(node sql.Expr) (e *Expr) {
	b.Script.At(node, func() {
		if b.Substitute != nil {
			e = b.Substitute(node)
		}
		if e == nil {
			e = b.build(node)
		}
	})
	if e.size > maxSize {
		b.Script.Fail(node, "written out, this expression has more than %d parts; compute some in a subquery", maxSize)
	}
	if b.Legacy {
		e = e.Shaped(LegacyShape(e))
	}
	if e.fault == nil {
		return e
	}
	// A failing constant becomes an error later, if nothing guards it.
	located := *e
	located.fault = b.Script.Locate(node, e.fault)
	return &located
}

func (b *Binder) build(node sql.Expr) (e *Expr) {
	switch node := node.(type) {
	case *sql.Name:
		e = b.name(node)
	case *sql.Literal:
		e = bindLiteral(node)
	case *sql.Interval:
		e = b.interval(node)
	case *sql.Operation:
		e = b.call(node.Op, node.Args)
	case *sql.Call:
		checkScalar(node)
		e = b.call(node.Name, node.Args)
	case *sql.Cast:
		e = b.cast(node)
	case *sql.Case:
		e = b.choice(node)
	default:
		fail("* stands only in a select list or in count(*)")
	}
	return e
}

func bindLiteral(node *sql.Literal) *Expr {
	switch node.Type {
	case text:
		if len(node.Text) > freeText {
			fail("a text literal may have at most 64 KB")
		}
		return constText(node.Text).loosen()
	case boolean:
		return Int(boolean, bit(node.Text == "true"))
	case double:
		v, err := strconv.ParseFloat(node.Text, 64)
		if err != nil {
			fail("this number is too large for DOUBLE")
		}
		return Float(v)
	case integer:
		if v, err := strconv.ParseInt(node.Text, 10, 64); err == nil {
			return Int(integer, v)
		}
		if len(node.Text) <= maxDigits+1 {
			v, _ := new(big.Int).SetString(node.Text, 10)
			if wide, ok := batch.FromBig(v); ok {
				return Const(batch.Column{Type: huge, Wides: []batch.Int128{wide}})
			}
		}
		fail("this integer does not fit in 128 bits; add .0 to make it a DOUBLE")
	}
	return Null(integer).loosen()
}

func (b *Binder) call(name string, nodes []sql.Expr) *Expr {
	if e := b.calendarArithmetic(name, nodes); e != nil {
		return e
	}
	if name == zoneOp {
		// In DuckDB one alone goes either way, by whether the value is a TIMESTAMPTZ. With one type, only a pair is clear.
		inner, ok := nodes[0].(*sql.Operation)
		if !ok || inner.Op != zoneOp {
			fail("say both zones, as in time AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'")
		}
		name, nodes = "convert_tz", []sql.Expr{inner.Args[0], inner.Args[1], nodes[1]}
	}
	return b.apply(name, xslices.Map(nodes, b.bind)...)
}

func (b *Binder) apply(name string, args ...*Expr) *Expr {
	if b.Legacy {
		return callLegacy(name, args)
	}
	return callShaped(name, args...)
}

func (b *Binder) cast(node *sql.Cast) *Expr {
	e := b.bind(node.Value)
	inner, _ := node.Value.(*sql.Cast)
	switch {
	case b.Legacy && node.Type == text && inner != nil && inner.Date:
		e = Written(e.asDate())
	case b.Legacy:
	case node.Type == text:
		e = asText(e)
	case node.Type == json && e.isDate():
		e = resolve("to_json", Written(e))
	case e.isList():
		e = e.Shaped(Shape{})
	}
	e = cast(e, node.Type, node.Try)
	switch {
	case node.Date:
		return toDate(e)
	case node.Precision != nil:
		return withPrecision(e.Shaped(Shape{}), *node.Precision)
	case e.isDate():
		return e.Shaped(Shape{})
	}
	return e
}

func (b *Binder) choice(node *sql.Case) *Expr {
	args := xslices.Map(node.Children(), b.bind)
	if node.Operand != nil {
		operand := args[0]
		args = args[1:]
		for k, when := range node.Whens {
			b.Script.At(when.Condition, func() { args[2*k] = b.apply("=", operand, args[2*k]) })
		}
	}
	if node.Else == nil {
		args = append(args, Null(integer).loosen())
	}
	if b.Legacy {
		return legacyChoice(choice(args), resultsOf(args))
	}
	return choiceShaped(args)
}
