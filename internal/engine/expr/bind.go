package expr

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/sql"
)

const zoneOp = "AT TIME ZONE"

// Binder gives meaning to the expressions of a script. Its errors are of type *sql.Error.
type Binder struct {
	Script *sql.Script
	// Columns describes the input batch, by position.
	Columns []Column
	// Substitute, if set, is asked first about every sub-expression, outermost first. It returns what stands for it, such
	// as the column that holds an aggregate, or nil to have it bound as usual.
	Substitute func(sql.Expr) (*Expr, error)
	// Aliases are further names to suggest for an unknown column.
	Aliases []string
	// Legacy binds lists and dates as the first release did, for a query that it stored.
	Legacy bool
}

// Bind checks an expression, and computes its constant parts.
func (b *Binder) Bind(node sql.Expr) (*Expr, error) {
	e, err := b.bind(node)
	if err == nil {
		err = e.fault
	}
	if err != nil {
		return nil, b.locate(node, err)
	}
	return e, nil
}

// BindAs binds an expression that must have a type, or convert to it without a CAST.
func (b *Binder) BindAs(node sql.Expr, t batch.Type) (*Expr, error) {
	e, err := b.Bind(node)
	switch {
	case err != nil:
	case t == boolean:
		e, err = condition(e)
	case cost(e, t) < unfit:
		e, err = convert(e, t)
	case t == interval:
		err = fmt.Errorf("this is %s, but an interval is needed, such as INTERVAL '1 minute'", e.Type)
	default:
		err = fmt.Errorf("this is %s, but %s is needed; cast it, as in x::%[2]s", e.Type, t)
	}
	if err == nil {
		err = e.fault
	}
	if err != nil {
		return nil, b.locate(node, err)
	}
	return e, nil
}

// Constant returns the one value of an expression that must be constant and not NULL.
func (b *Binder) Constant(node sql.Expr, t batch.Type) (batch.Column, error) {
	e, err := b.BindAs(node, t)
	if err != nil {
		return batch.Column{}, err
	}
	if !e.isConstant() || e.isNull() {
		return batch.Column{}, b.Script.Errorf(node, "this must be a constant %s, and not NULL", t)
	}
	return e.value, nil
}

// locate puts an error at a node, unless it has a place already.
func (b *Binder) locate(node sql.Node, err error) error {
	if _, located := errors.AsType[*sql.Error](err); located {
		return err
	}
	if operation, ok := node.(*sql.Operation); ok {
		node = operation.OpPos
	}
	return b.Script.Errorf(node, "%v", err)
}

func (b *Binder) bind(node sql.Expr) (e *Expr, err error) {
	if b.Substitute != nil {
		e, err = b.Substitute(node)
	}
	if e == nil && err == nil {
		e, err = b.build(node)
	}
	switch {
	case err != nil:
		return nil, b.locate(node, err)
	case e.size > maxSize:
		return nil, b.Script.Errorf(node, "written out, this expression has more than %d parts; compute some in a subquery", maxSize)
	}
	if b.Legacy {
		e = e.Shaped(LegacyShape(e))
	}
	return b.locateFault(node, e), nil
}

// locateFault notes where a failing constant was written. It becomes an error later, if nothing guards it.
func (b *Binder) locateFault(node sql.Expr, e *Expr) *Expr {
	if e.fault == nil {
		return e
	}
	located := *e
	located.fault = b.locate(node, e.fault)
	return &located
}

func (b *Binder) build(node sql.Expr) (*Expr, error) {
	switch node := node.(type) {
	case *sql.Name:
		return b.name(node)
	case *sql.Literal:
		return bindLiteral(node)
	case *sql.Interval:
		return b.interval(node)
	case *sql.Operation:
		return b.call(node.Op, node.Args)
	case *sql.Call:
		if err := checkScalar(node); err != nil {
			return nil, err
		}
		return b.call(node.Name, node.Args)
	case *sql.Cast:
		return b.cast(node)
	case *sql.Case:
		return b.choice(node)
	}
	return nil, errors.New("* stands only in a select list or in count(*)")
}

func bindLiteral(node *sql.Literal) (*Expr, error) {
	switch node.Type {
	case text:
		if len(node.Text) > freeText {
			return nil, errors.New("a text literal may have at most 64 KB")
		}
		return constText(node.Text).loosen(), nil
	case boolean:
		return constInt(boolean, bit(node.Text == "true")), nil
	case double:
		v, err := strconv.ParseFloat(node.Text, 64)
		if err != nil {
			return nil, errors.New("this number is too large for DOUBLE")
		}
		return Const(batch.Column{Type: double, Floats: []float64{v}}), nil
	case integer:
		if v, err := strconv.ParseInt(node.Text, 10, 64); err == nil {
			return constInt(integer, v), nil
		}
		if len(node.Text) <= maxDigits+1 {
			v, _ := new(big.Int).SetString(node.Text, 10)
			if wide, ok := batch.FromBig(v); ok {
				return Const(batch.Column{Type: huge, Wides: []batch.Int128{wide}}), nil
			}
		}
		return nil, errors.New("this integer does not fit in 128 bits; add .0 to make it a DOUBLE")
	}
	return constNull(integer).loosen(), nil
}

func (b *Binder) call(name string, nodes []sql.Expr) (*Expr, error) {
	if e, err := b.calendarArithmetic(name, nodes); e != nil || err != nil {
		return e, err
	}
	if name == zoneOp {
		// In DuckDB one alone goes either way, by whether the value is a TIMESTAMPTZ. With one type, only a pair is clear.
		inner, ok := nodes[0].(*sql.Operation)
		if !ok || inner.Op != zoneOp {
			return nil, errors.New("say both zones, as in time AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo'")
		}
		name, nodes = "convert_tz", []sql.Expr{inner.Args[0], inner.Args[1], nodes[1]}
	}
	args, err := mapAll(nodes, b.bind)
	if err != nil {
		return nil, err
	}
	return b.apply(name, args)
}

func (b *Binder) apply(name string, args []*Expr) (*Expr, error) {
	if b.Legacy {
		return callLegacy(name, args)
	}
	return callShaped(name, args)
}

func (b *Binder) cast(node *sql.Cast) (*Expr, error) {
	e, err := b.bind(node.Value)
	if err != nil {
		return nil, err
	}
	inner, _ := node.Value.(*sql.Cast)
	switch {
	case b.Legacy && node.Type == text && inner != nil && inner.Date:
		e = Written(e.asDate())
	case b.Legacy:
	case node.Type == text:
		e, err = asText(e)
	case node.Type == json && e.isDate():
		e, err = resolve("to_json", Written(e))
	case e.isList():
		e = e.Shaped(Shape{})
	}
	if err == nil {
		e, err = cast(e, node.Type, node.Try)
	}
	switch {
	case err != nil:
		return nil, err
	case node.Date:
		return toDate(e)
	case node.Precision != nil:
		return withPrecision(e.Shaped(Shape{}), *node.Precision)
	case e.isDate():
		return e.Shaped(Shape{}), nil
	}
	return e, nil
}

func (b *Binder) choice(node *sql.Case) (*Expr, error) {
	args, err := mapAll(node.Children(), b.bind)
	if err != nil {
		return nil, err
	}
	if node.Operand != nil {
		operand := args[0]
		args = args[1:]
		for k, when := range node.Whens {
			args[2*k], err = b.apply("=", []*Expr{operand, args[2*k]})
			if err != nil {
				return nil, b.locate(when.Condition, err)
			}
		}
	}
	if node.Else == nil {
		args = append(args, constNull(integer).loosen())
	}
	if !b.Legacy {
		return choiceShaped(args)
	}
	e, err := choice(args)
	if err != nil {
		return nil, err
	}
	return legacyChoice(e, resultsOf(args)), nil
}
