package sql

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
)

// Expr is a *Name, *Literal, *Interval, *Operation, *Call, *Cast, *Case or *Star.
type Expr interface {
	Node
	// Children returns the expressions directly inside this one.
	Children() []Expr
}

// Name is a column, perhaps with its table before it and JSON fields after it: c, t.c, t.c.field.
type Name struct {
	Pos
	Parts []string
}

// Literal is a constant as written. Its Type is 0 for NULL, or Boolean, BigInt (digits of any length), Double or Text.
type Literal struct {
	Pos
	Type batch.Type
	Text string
}

// Interval is INTERVAL '1 minute', or with a Unit such as "minute", INTERVAL '1' MINUTE and INTERVAL (n) MINUTE.
type Interval struct {
	Pos
	Value Expr
	Unit  string
}

// Operation applies an operator. Op is one of:
//
//	one argument:  -  +  ~  NOT  IS NULL  IS TRUE  IS FALSE
//	two:           +  -  *  /  //  %  **  ||  &  |  <<  >>  =  <>  <  <=  >  >=  ->  ->>  ^@  ~
//	               AND  OR  IS DISTINCT FROM  SIMILAR TO  AT TIME ZONE  [] (subscript)  . (field, named by a text literal)
//	two or three:  LIKE  ILIKE (the third is the ESCAPE)
//	three:         BETWEEN  [:] (slice)
//	any number:    IN (the first against the rest)  LIST ([a, b])
//
// NOT IN, IS NOT NULL and the like arrive as NOT around the plain form.
type Operation struct {
	Pos
	Op    string
	OpPos Pos
	Args  []Expr
}

// Call is a call of a scalar, aggregate or window function. count(*) has Star set and no Args.
// Special forms arrive as plain calls: extract(hour FROM t) is date_part('hour', t).
type Call struct {
	Pos
	Name     string
	Args     []Expr
	Star     bool
	Distinct bool
	OrderBy  []Order // inside the brackets
	Filter   Expr
	Over     *Over
}

// Over is an OVER clause.
type Over struct {
	Pos
	PartitionBy []Expr
	OrderBy     []Order
}

// Cast is CAST, TRY_CAST, value::TYPE or TYPE 'text'. A cast to DATE has the type Timestamp, and Date set.
type Cast struct {
	Pos
	Value Expr
	Type  batch.Type
	Date  bool
	// Precision, if set, is the p of TIMESTAMP(p).
	Precision *int
	Try       bool
}

// Case is CASE [operand] WHEN ... THEN ... [ELSE ...] END.
type Case struct {
	Pos
	Operand Expr
	Whens   []When
	Else    Expr
}

// When is one branch of a CASE.
type When struct{ Condition, Result Expr }

// Star is * or table.*, with an optional EXCLUDE list.
type Star struct {
	Pos
	Table   string
	Exclude []Ident
}

func (*Name) Children() []Expr        { return nil }
func (*Literal) Children() []Expr     { return nil }
func (*Star) Children() []Expr        { return nil }
func (e *Interval) Children() []Expr  { return []Expr{e.Value} }
func (e *Operation) Children() []Expr { return e.Args }
func (e *Cast) Children() []Expr      { return []Expr{e.Value} }

func (e *Call) Children() []Expr {
	children := append(slices.Clone(e.Args), e.Filter)
	orders := e.OrderBy
	if e.Over != nil {
		children = append(children, e.Over.PartitionBy...)
		orders = slices.Concat(orders, e.Over.OrderBy)
	}
	for _, order := range orders {
		children = append(children, order.Expr)
	}
	return present(children)
}

func (e *Case) Children() []Expr {
	children := []Expr{e.Operand}
	for _, when := range e.Whens {
		children = append(children, when.Condition, when.Result)
	}
	return present(append(children, e.Else))
}

func present(list []Expr) []Expr {
	return slices.DeleteFunc(list, func(e Expr) bool { return e == nil })
}

// Walk visits e, which may be nil, and then the expressions inside it unless visit returns false.
func Walk(e Expr, visit func(Expr) bool) {
	if e != nil && visit(e) {
		for _, child := range e.Children() {
			Walk(child, visit)
		}
	}
}
