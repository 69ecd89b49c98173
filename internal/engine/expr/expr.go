// Package expr checks the types of scalar expressions, and evaluates them on batches.
//
// A [Binder] turns syntax into an [Expr], which is immutable and safe for concurrent use. Its value for a row depends on
// that row alone: never on the clock, the node or the rest of the batch. A row for which it has no value, as on overflow,
// is marked in [Failures], and the other rows go on.
//
// What builds an expression bails out if it cannot, and so must run under [sql.Catch].
package expr

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Short names for the types, which fill this package's tables.
const (
	boolean   = batch.Boolean
	integer   = batch.BigInt
	huge      = batch.HugeInt
	double    = batch.Double
	text      = batch.Text
	timestamp = batch.Timestamp
	interval  = batch.Interval
	json      = batch.JSON
	anyType   = batch.Type(0) // a parameter that takes a value as it is
)

// The operations that are not entries of the function table.
const (
	columnOp   = "column"
	constantOp = "constant"
	andOp      = "AND"
	orOp       = "OR"
	caseOp     = "CASE" // condition, result, ..., else
	coalesceOp = "coalesce"
	tryOp      = "try"
)

// maxSize is the most nodes that an expression may have. BETWEEN, aliases and the like use an operand twice, so a short
// text could otherwise stand for a vast tree.
const maxSize = 100_000

// Expr is a typed expression over the columns of a batch.
type Expr struct {
	Type batch.Type

	op     string
	args   []*Expr
	detail string       // what else sets it apart, such as the constants of an IN
	index  int          // of a column
	value  batch.Column // of a constant
	kernel kernel
	// loose marks a NULL or a text literal, which takes whatever type its place asks for.
	loose bool
	shape Shape
	// fault is set when a constant part fails. That is a mistake in the script, unless a CASE guards it.
	fault error

	key     [sha256.Size]byte
	size    int
	columns []int
	canFail bool
}

// seal fills in what follows from the other fields.
func (e *Expr) seal() *Expr {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %d %d %q", e.op, e.Type, e.index, e.detail)
	e.size, e.columns, e.canFail = 1, nil, e.kernel.row != nil && !e.kernel.total
	if e.op == columnOp {
		e.columns = []int{e.index}
	}
	for _, arg := range e.args {
		digest.Write(arg.key[:])
		e.size = min(e.size+arg.size, maxSize+1)
		e.columns = append(e.columns, arg.columns...)
		e.canFail = e.canFail || arg.canFail
	}
	slices.Sort(e.columns)
	e.columns = slices.Compact(e.columns)
	digest.Sum(e.key[:0])
	return e
}

// Ref returns a column of the input.
func Ref(index int, t batch.Type) *Expr { return (&Expr{Type: t, op: columnOp, index: index}).seal() }

// Const returns the constant that is the first row of a column.
func Const(c batch.Column) *Expr {
	e := &Expr{Type: c.Type, op: constantOp, value: batch.Column{Type: c.Type}, detail: literal(&c, 0)}
	e.value.AppendRow(&c, 0)
	return e.seal()
}

// Int returns a constant of a type that is held as an integer.
func Int(t batch.Type, v int64) *Expr { return Const(batch.Column{Type: t, Ints: []int64{v}}) }

// Float returns a constant DOUBLE.
func Float(v float64) *Expr { return Const(batch.Column{Type: double, Floats: []float64{v}}) }

func constText(v string) *Expr {
	c := batch.Column{Type: text}
	c.AppendString(v)
	return Const(c)
}

// Null returns the NULL of a type.
func Null(t batch.Type) *Expr {
	c := batch.Column{Type: t}
	c.AppendNull()
	return Const(c)
}

// loosen marks a constant that has just been made.
func (e *Expr) loosen() *Expr {
	e.loose = true
	return e
}

func (e *Expr) isConstant() bool { return e.op == constantOp }
func (e *Expr) isNull() bool     { return e.isConstant() && e.value.IsNull(0) }
func (e *Expr) isUntyped() bool  { return e.loose && e.isNull() }
func (e *Expr) isJSON() bool     { return e.Type == json }

// constantText returns the value of a constant of type Text or JSON that is not NULL.
func (e *Expr) constantText() (string, bool) {
	if !e.isConstant() || e.isNull() || !e.Type.IsBytes() {
		return "", false
	}
	return string(e.value.At(0)), true
}

// Key identifies the expression by its structure. It is not readable.
func (e *Expr) Key() string { return string(e.key[:]) }

// AppendDefinition writes out what the expression computes from columns with these names. Stored ids rest on it.
func (e *Expr) AppendDefinition(dst []byte, names []string) []byte {
	if e.op == columnOp {
		return fmt.Appendf(dst, " %q", names[e.index])
	}
	dst = fmt.Appendf(dst, " (%q %s %q", e.op, e.Type, e.detail)
	for _, arg := range e.args {
		dst = arg.AppendDefinition(dst, names)
	}
	return append(dst, ')')
}

// Equal reports whether two expressions have the same structure, and so the same values.
func (e *Expr) Equal(other *Expr) bool { return e.key == other.key }

// Column returns the column's position, if the expression is only a column.
func (e *Expr) Column() (int, bool) { return e.index, e.op == columnOp }

// Value returns one row, if the expression is a constant.
func (e *Expr) Value() (batch.Column, bool) { return e.value, e.isConstant() }

// Op returns the outermost operator, or the function's name.
func (e *Expr) Op() string { return e.op }

// Args returns the operands, which the caller must not change.
func (e *Expr) Args() []*Expr { return e.args }

// Columns returns the positions of the columns that the expression reads, in ascending order.
func (e *Expr) Columns() []int { return slices.Clone(e.columns) }

// CanFail is false if the expression has a value for every row.
func (e *Expr) CanFail() bool { return e.canFail }

// Size returns the number of nodes that an evaluation visits. It stops counting just past the limit that Bind enforces.
func (e *Expr) Size() int { return e.size }

// Conjuncts returns the conditions that AND joins, in order, or else the expression alone.
func (e *Expr) Conjuncts() []*Expr {
	if e.op != andOp {
		return []*Expr{e}
	}
	return slices.Concat(xslices.Map(e.args, (*Expr).Conjuncts)...)
}

// Rewrite offers each sub-expression to replace, outermost first. That returns one of the same type, or nil to look inside.
// A replacement takes the shape of what it replaces.
func (e *Expr) Rewrite(replace func(*Expr) *Expr) *Expr {
	if other := replace(e); other != nil {
		return other.Shaped(e.shape)
	}
	if len(e.args) == 0 {
		return e
	}
	changed := *e
	changed.args = xslices.Map(e.args, func(arg *Expr) *Expr { return arg.Rewrite(replace) })
	return changed.seal()
}

// Describe writes the expression for people, with these names for its columns.
func (e *Expr) Describe(names []string) string {
	switch {
	case e.op == columnOp && e.index < len(names):
		return names[e.index]
	case e.op == columnOp:
		return fmt.Sprintf("#%d", e.index)
	case e.isConstant():
		return e.detail
	}
	args := make([]string, len(e.args))
	for i, arg := range e.args {
		args[i] = arg.Describe(names)
		if isOperator(e.op) && isOperator(arg.op) && (e.op != andOp || arg.op == orOp) {
			args[i] = "(" + args[i] + ")"
		}
	}
	return e.describeWith(args)
}

// isOperator tells operators from functions, whose names are in lower case.
func isOperator(op string) bool { return op[0] < 'a' || op[0] > 'z' }

func (e *Expr) describeWith(args []string) string {
	switch {
	case e.op == castOp || e.op == tryCastOp:
		return fmt.Sprintf("%s(%s AS %s)", strings.ToUpper(e.op), args[0], e.Type)
	case e.op == caseOp:
		described := "CASE"
		for ; len(args) > 1; args = args[2:] {
			described += " WHEN " + args[0] + " THEN " + args[1]
		}
		return described + " ELSE " + args[0] + " END"
	case e.op == "IN":
		return args[0] + " IN (" + e.detail + ")"
	case !isOperator(e.op):
		return e.op + "(" + strings.Join(args, ", ") + ")"
	case len(args) > 1:
		return strings.Join(args, " "+e.op+" ")
	case strings.HasPrefix(e.op, "IS "):
		return args[0] + " " + e.op
	}
	return e.op + " " + args[0]
}

// literal writes a value as SQL.
func literal(c *batch.Column, row int) string {
	if c.IsNull(row) {
		return "NULL"
	}
	switch written := string(appendText(nil, c, row)); {
	case c.Type.IsBytes():
		return sql.QuoteText(written)
	case c.Type == timestamp || c.Type == interval:
		return c.Type.String() + " " + sql.QuoteText(written)
	default:
		return written
	}
}
