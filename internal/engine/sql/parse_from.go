package sql

import "strings"

// from reads a FROM clause. A comma binds less tightly than JOIN.
func (p *parser) from() Table {
	defer p.unnestTo(p.tables)
	left := p.joins()
	for p.sees(",") {
		comma := p.advance().Pos
		p.nest()
		left = &Join{Pos: comma, Kind: CrossJoin, Left: left, Right: p.joins()}
	}
	return left
}

func (p *parser) joins() Table {
	left := p.table()
	for {
		j := &Join{Pos: p.peek().Pos, Kind: InnerJoin, Left: left}
		switch key := p.peek().key; key {
		case "LEFT", "RIGHT", "FULL", "INNER", "CROSS":
			j.Kind = JoinKind(p.advance().key)
			p.accept("OUTER")
		case "NATURAL", "ASOF", "SEMI", "ANTI", "POSITIONAL":
			p.fail(j, "%s joins are not supported; use JOIN or LEFT JOIN with ON", key)
		case "JOIN":
		default:
			return left
		}
		p.expect("JOIN")
		p.nest()
		j.Right = p.table()
		p.refuse("FOR SYSTEM_TIME is not needed: a table file is read once, when the query is applied", "FOR")
		switch {
		case j.Kind == CrossJoin:
		case p.accept("USING"):
			j.Using = p.names()
		case p.accept("ON"):
			j.On = p.expr()
		default:
			p.expected("ON or USING", "ON", "USING")
		}
		left = j
	}
}

func (p *parser) table() Table {
	p.accept("LATERAL")
	t := p.peek()
	switch {
	case t.kind == stringToken:
		return &File{Pos: t.Pos, Path: p.advance().text, Alias: p.alias()}
	case t.key == "(" && p.seesSubquery():
		return &Subquery{Pos: t.Pos, Query: p.subquery(), Alias: p.alias()}
	case t.key == "(":
		defer p.unnestTo(p.tables)
		p.nest()
		p.advance()
		inner := p.from()
		p.expect(")")
		return inner
	case p.accept("UNNEST", "("):
		list := p.expr()
		p.expect(")")
		return &Unnest{Pos: t.Pos, List: list, Alias: p.alias()}
	case p.accept("TABLE", "("):
		call := p.tableCall()
		p.expect(")")
		call.Alias = p.alias()
		return call
	case t.isName() && p.ahead(1).key == "(":
		call := p.tableCall()
		call.Alias = p.alias()
		return call
	}
	name := p.name("a source, a 'file' or a subquery")
	if listed(" . / - ", p.peek().key) {
		p.fail(name, "a file's path is written in single quotes, as in FROM 'logs/access.log'")
	}
	return &TableName{Pos: name.Pos, Name: name.Text, Alias: p.alias()}
}

// seesSubquery tells a query in brackets from a join in brackets. Either may start with a subquery, so what follows that
// one decides.
func (p *parser) seesSubquery() bool {
	start := 0
	for p.ahead(start).key == "(" {
		start++
	}
	if !p.startsQuery(start) && p.ahead(start).key != "VALUES" {
		return false
	}
	for i, open := start, start; open > 1 && p.at+i < len(p.tokens); i++ {
		switch p.ahead(i).key {
		case "(":
			open++
		case ")":
			open--
			if open == 1 {
				return listed(" ) UNION ORDER LIMIT OFFSET EXCEPT INTERSECT ", p.ahead(i+1).key)
			}
		}
	}
	return true
}

func (p *parser) tableCall() *TableCall {
	defer p.unnestTo(p.tables)
	p.nest()
	name := p.name("a table function")
	call := &TableCall{Pos: name.Pos, Name: strings.ToLower(name.Text)}
	p.expect("(")
	if !p.sees("TABLE", "(") || p.startsQuery(2) {
		p.accept("TABLE")
	}
	call.Input = p.table()
	if p.sees("BY") {
		p.fail(p.tokens[p.at-1], "PARTITION BY is not needed here: a session is kept for each group of the GROUP BY")
	}
	for p.accept(",") {
		described := p.accept("DESCRIPTOR", "(")
		call.Args = append(call.Args, p.expr())
		if described {
			p.expect(")")
		}
	}
	p.refuseNamedArgument()
	if !p.accept(")") {
		p.expected("a comma or )")
	}
	if p.sees("AS", "(") {
		p.advance()
	}
	if p.sees("(") {
		seen := map[string]bool{}
		p.bracketed("(", ")", func() { call.Columns = append(call.Columns, p.columnDef(seen)) })
	}
	return call
}

func (p *parser) refuseNamedArgument() {
	if p.sees("=>") || p.sees(":=") {
		p.fail(p.peek(), "named arguments are not supported; give them in order")
	}
}

func (p *parser) alias() Alias {
	a := Alias{Name: p.aliasName()}
	if a.Name.Text != "" && p.sees("(") {
		a.Columns = p.names()
	}
	return a
}
