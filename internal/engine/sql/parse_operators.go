package sql

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// How tightly operators bind, loosest first.
const (
	orLevel = iota + 1
	andLevel
	notLevel
	isLevel
	compareLevel
	likeLevel
	otherLevel
	sumLevel
	productLevel
	powerLevel
	zoneLevel
	signLevel
	suffixLevel
)

// level returns how tightly the next token binds as an infix or suffix operator, or 0 if it is none.
func (p *parser) level() int {
	switch p.peek().key {
	case "OR":
		return orLevel
	case "AND":
		return andLevel
	case "IS", "ISNULL", "NOTNULL":
		return isLevel
	case "=", "==", "<>", "!=", "<", "<=", ">", ">=":
		return compareLevel
	case "NOT", "BETWEEN", "IN", "LIKE", "ILIKE", "SIMILAR":
		return likeLevel
	case "||", "&", "|", "<<", ">>", "->", "->>", "^@", "~", "!~":
		return otherLevel
	case "+", "-":
		return sumLevel
	case "*", "/", "//", "%":
		return productLevel
	case "^", "**":
		return powerLevel
	case "AT":
		return zoneLevel
	case "::", "[", ".":
		return suffixLevel
	}
	return 0
}

func (p *parser) expr() Expr {
	e := p.operand(orLevel)
	if p.recursion == 0 {
		p.checkHeight(e)
	}
	return e
}

func (p *parser) checkHeight(e Expr) Expr {
	if higherThan(e, maxHeight) {
		p.tooDeep(e)
	}
	return e
}

func higherThan(e Expr, height int) bool {
	for _, child := range e.Children() {
		if height == 1 || higherThan(child, height-1) {
			return true
		}
	}
	return false
}

func (p *parser) tooDeep(at Node) {
	p.fail(at, "this expression is more than %d levels deep; write a long chain of ORs as IN (...)", maxHeight)
}

// operand reads an expression whose operators bind at least as tightly as least.
func (p *parser) operand(least int) Expr {
	p.recursion++
	defer func() { p.recursion-- }()
	if p.recursion > maxRecursion {
		p.tooDeep(p.peek())
	}
	left := p.prefix()
	for previous, level := 0, p.level(); level >= least; previous, level = level, p.level() {
		if level == compareLevel && previous == compareLevel {
			p.fail(p.peek(), "comparisons do not chain; join them with AND, or use BETWEEN")
		}
		left = p.infix(left, level)
	}
	return left
}

func (p *parser) prefix() Expr {
	t := p.peek()
	level := signLevel
	switch t.key {
	case "NOT":
		level = notLevel
	case "~":
		level = sumLevel
	case "-", "+":
	default:
		return p.primary()
	}
	p.advance()
	value := p.operand(level)
	// A negative number is one literal, or the least BIGINT could not be written.
	if n, ok := value.(*Literal); ok && t.key == "-" && (n.Type == batch.BigInt || n.Type == batch.Double) && !strings.HasPrefix(n.Text, "-") {
		return &Literal{Pos: t.Pos, Type: n.Type, Text: "-" + n.Text}
	}
	return &Operation{Pos: t.Pos, Op: t.key, OpPos: t.Pos, Args: []Expr{value}}
}

var usualSpellings = map[string]string{"==": "=", "!=": "<>", "^": "**", "!~": "~"}

func (p *parser) infix(left Expr, level int) Expr {
	negated := p.accept("NOT")
	if negated && !listed(" BETWEEN IN LIKE ILIKE SIMILAR NULL ", p.peek().key) {
		p.expected("IN, BETWEEN or LIKE after NOT", "IN", "BETWEEN", "LIKE", "ILIKE")
	}
	t := p.advance()
	o := &Operation{Pos: left.Position(), Op: t.key, OpPos: t.Pos, Args: []Expr{left}}
	right := func() { o.Args = append(o.Args, p.operand(level+1)) }
	var result Expr = o
	switch t.key {
	case "::":
		cast := &Cast{Pos: o.Pos, Value: left}
		p.typeName(cast)
		return cast
	case ".":
		return p.field(o)
	case "[":
		p.subscript(o)
	case "IS":
		negated = p.is(o)
	case "ISNULL", "NOTNULL", "NULL":
		o.Op, negated = "IS NULL", t.key != "ISNULL"
	case "IN":
		result = p.in(o)
	case "BETWEEN":
		right()
		p.expect("AND")
		right()
	case "LIKE", "ILIKE":
		right()
		if p.accept("ESCAPE") {
			right()
		}
	case "SIMILAR":
		o.Op = "SIMILAR TO"
		p.expect("TO")
		right()
	case "AT":
		o.Op = "AT TIME ZONE"
		p.expect("TIME", "ZONE")
		right()
	default:
		o.Op, negated = cmp.Or(usualSpellings[t.key], t.key), t.key == "!~"
		right()
	}
	if negated {
		return &Operation{Pos: o.Pos, Op: "NOT", OpPos: t.Pos, Args: []Expr{result}}
	}
	return result
}

// field reads what follows a dot. value.f(x) is another way to write f(value, x).
func (p *parser) field(o *Operation) Expr {
	name := p.label("a field's name")
	if p.sees("(") {
		call := p.call(name)
		call.Args = append(o.Args, call.Args...)
		if call.Star || call.Name == "extract" || call.Name == "position" {
			p.fail(name, "%s cannot be called after a dot; write %[1]s(...)", name.Text)
		}
		return call
	}
	if n, ok := o.Args[0].(*Name); ok {
		n.Parts = append(n.Parts, name.Text)
		if len(n.Parts) > maxHeight {
			p.tooDeep(n)
		}
		return n
	}
	o.Args = append(o.Args, text(name.Pos, name.Text))
	return o
}

func text(at Pos, value string) *Literal { return &Literal{Pos: at, Type: batch.Text, Text: value} }

func (p *parser) subscript(o *Operation) {
	bound := func(absent, follower string) Expr {
		if p.sees(follower) {
			return &Literal{Pos: p.peek().Pos, Type: batch.BigInt, Text: absent}
		}
		return p.expr()
	}
	o.Op, o.Args = "[]", append(o.Args, bound("1", ":"))
	if p.accept(":") {
		o.Op, o.Args = "[:]", append(o.Args, bound("-1", "]"))
	}
	p.expect("]")
}

func (p *parser) is(o *Operation) (negated bool) {
	negated = p.accept("NOT")
	switch {
	case p.accept("NULL"), p.accept("UNKNOWN"):
		o.Op = "IS NULL"
	case p.sees("TRUE"), p.sees("FALSE"):
		o.Op = "IS " + p.advance().key
	case p.accept("DISTINCT"):
		p.expect("FROM")
		o.Op, o.Args = "IS DISTINCT FROM", append(o.Args, p.operand(isLevel+1))
	default:
		p.expected("NULL, TRUE, FALSE or DISTINCT FROM", "NULL", "TRUE", "FALSE", "DISTINCT")
	}
	return negated
}

func (p *parser) in(o *Operation) Expr {
	open, end := "(", ")"
	if p.sees("[") {
		open, end = "[", "]"
	}
	if !p.sees(open) {
		p.unexpected("a list in brackets", "; to search a JSON array, use list_contains(list, value)")
	}
	p.refuse("IN needs at least one value", open, end)
	entries := p.exprList(open, end)
	mayBeNull := func(e Expr) bool {
		literal, ok := e.(*Literal)
		return !ok || literal.Type == 0
	}
	// A NULL in a list matches nothing, while one in round brackets makes a miss NULL.
	if open == "[" && slices.ContainsFunc(entries, mayBeNull) {
		list := &Operation{Pos: o.OpPos, Op: "LIST", OpPos: o.OpPos, Args: entries}
		return &Call{Pos: o.Pos, Name: "list_contains", Args: []Expr{list, o.Args[0]}}
	}
	o.Args = append(o.Args, entries...)
	return o
}

func (p *parser) exprList(open, end string) []Expr {
	var list []Expr
	p.bracketed(open, end, func() { list = append(list, p.expr()) })
	return list
}
