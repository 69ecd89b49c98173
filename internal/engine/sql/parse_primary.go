package sql

import (
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

func (p *parser) primary() Expr {
	t, next := p.peek(), p.ahead(1)
	switch {
	case t.kind == stringToken:
		return text(t.Pos, p.advance().text)
	case t.kind == numberToken:
		return number(p.advance())
	case p.accept("NULL"):
		return &Literal{Pos: t.Pos, Text: "NULL"}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &Literal{Pos: t.Pos, Type: batch.Boolean, Text: strings.ToLower(t.key)}
	case t.key == "SELECT", t.key == "WITH", p.sees("EXISTS", "("):
		p.fail(t, "a subquery can stand only in FROM or WITH; join with it instead")
	case p.accept("("):
		inner := p.expr()
		p.refuse("a row of several values is not supported; write the values one by one, without the brackets", ",")
		p.expect(")")
		return inner
	case t.key == "[":
		return &Operation{Pos: t.Pos, Op: "LIST", OpPos: t.Pos, Args: p.exprList("[", "]")}
	case p.accept("CASE"):
		return p.caseExpr(t.Pos)
	case p.accept("CAST", "("), p.accept("TRY_CAST", "("):
		cast := &Cast{Pos: t.Pos, Value: p.expr(), Try: t.key == "TRY_CAST"}
		p.expect("AS")
		p.typeName(cast)
		p.expect(")")
		return cast
	case t.key == "INTERVAL" && (next.kind == stringToken || next.kind == numberToken || next.key == "("):
		return p.interval()
	case p.seesTypedText():
		cast := &Cast{Pos: t.Pos}
		p.typeName(cast)
		cast.Value = p.primary()
		return cast
	case next.key == "(" && (t.isName() || t.key == "LEFT" || t.key == "RIGHT"):
		return p.call(p.label("a function"))
	case t.key == "FROM", t.key == "WHERE":
		p.expected("an expression")
	}
	return &Name{Pos: t.Pos, Parts: []string{p.name("an expression").Text}}
}

// seesTypedText reports whether a literal such as TIMESTAMP '2026-01-01' comes next.
func (p *parser) seesTypedText() bool {
	if p.peek().kind != wordToken || p.ahead(1).kind != stringToken {
		return p.sees("TIMESTAMP", "WITH", "TIME")
	}
	t, _ := lookupType(p.peek().key)
	return t != 0 || listed(" TIME DECIMAL NUMERIC ", p.peek().key)
}

func number(t token) *Literal {
	if strings.ContainsAny(t.text, ".eE") {
		return &Literal{Pos: t.Pos, Type: batch.Double, Text: t.text}
	}
	return &Literal{Pos: t.Pos, Type: batch.BigInt, Text: t.text}
}

const intervalUnits = " YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND MILLISECOND MICROSECOND NANOSECOND "

func (p *parser) interval() Expr {
	e := &Interval{Pos: p.advance().Pos}
	quoted := p.peek().kind == stringToken
	e.Value = p.primary()
	if unit := strings.TrimSuffix(p.peek().key, "S"); listed(intervalUnits, unit) {
		p.advance()
		e.Unit = strings.ToLower(unit)
	} else if !quoted {
		p.expected("a unit such as SECOND, MINUTE or HOUR", strings.Fields(intervalUnits)...)
	}
	return e
}

func (p *parser) caseExpr(start Pos) Expr {
	c := &Case{Pos: start}
	if !p.sees("WHEN") {
		c.Operand = p.expr()
	}
	for more := true; more; more = p.sees("WHEN") {
		p.expect("WHEN")
		condition := p.expr()
		p.expect("THEN")
		c.Whens = append(c.Whens, When{Condition: condition, Result: p.expr()})
	}
	c.Else = p.clause("ELSE")
	if !p.accept("END") {
		p.expected("WHEN, ELSE or END", "WHEN", "ELSE", "END")
	}
	return c
}

func (p *parser) call(name Ident) *Call {
	c := &Call{Pos: name.Pos, Name: strings.ToLower(name.Text)}
	p.expect("(")
	switch {
	case p.sees(")"):
		c.Star = c.Name == "count"
	case p.accept("*"):
		c.Star = true
	case c.Name == "extract":
		part := p.advance()
		if part.kind != wordToken && part.kind != stringToken {
			p.fail(part, "extract is written extract(hour FROM time)")
		}
		p.expect("FROM")
		c.Name, c.Args = "date_part", []Expr{text(part.Pos, strings.ToLower(part.text)), p.expr()}
	case c.Name == "position":
		needle := p.operand(otherLevel)
		p.expect("IN")
		c.Name, c.Args = "strpos", []Expr{p.expr(), needle}
	case c.Name == "trim":
		p.trimArguments(c)
	default:
		p.arguments(c)
	}
	p.refuseNamedArgument()
	if !p.accept(")") {
		p.expected("a comma or )")
	}
	p.refuse("WITHIN GROUP is not supported; write quantile_cont(value, fraction), or string_agg(value, separator ORDER BY time)", "WITHIN", "GROUP")
	if p.accept("FILTER", "(") {
		p.accept("WHERE")
		c.Filter = p.expr()
		p.expect(")")
	}
	if p.sees("OVER") {
		c.Over = p.over()
	}
	return c
}

func (p *parser) arguments(c *Call) {
	c.Distinct = !p.accept("ALL") && p.accept("DISTINCT")
	for more := true; more; more = p.accept(",") {
		c.Args = append(c.Args, p.expr())
	}
	if c.Name == "substring" && len(c.Args) == 1 {
		start, length := p.clause("FROM"), p.clause("FOR")
		if start == nil && length != nil {
			start = &Literal{Pos: c.Pos, Type: batch.BigInt, Text: "1"}
		}
		c.Args = present(append(c.Args, start, length))
	}
	c.OrderBy = p.orderBy()
}

// trimArguments reads (text [, characters]) or ([BOTH | LEADING | TRAILING] [characters] FROM text).
func (p *parser) trimArguments(c *Call) {
	switch {
	case p.accept("LEADING"):
		c.Name = "ltrim"
	case p.accept("TRAILING"):
		c.Name = "rtrim"
	default:
		p.accept("BOTH")
	}
	if !p.sees("FROM") {
		p.arguments(c)
	}
	c.Args = present(append([]Expr{p.clause("FROM")}, c.Args...))
}

func (p *parser) over() *Over {
	o := &Over{Pos: p.advance().Pos}
	if !p.accept("(") {
		p.unexpected("(", "; named windows are not supported, so write OVER (PARTITION BY ... ORDER BY ...)")
	}
	if p.accept("PARTITION") {
		p.expect("BY")
		for more := true; more; more = p.accept(",") {
			o.PartitionBy = append(o.PartitionBy, p.expr())
		}
	}
	o.OrderBy = p.orderBy()
	if listed(" ROWS RANGE GROUPS ", p.peek().key) {
		p.fail(p.peek(), "window frames are not supported; for a moving figure, aggregate over HOP(t, time, slide, size)")
	}
	if !p.accept(")") {
		p.expected("PARTITION BY, ORDER BY or )", "PARTITION", "ORDER")
	}
	return o
}
