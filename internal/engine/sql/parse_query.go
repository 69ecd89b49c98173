package sql

import "strings"

func (p *parser) startsQuery(ahead int) bool { return listed(" SELECT WITH FROM ", p.ahead(ahead).key) }

// nest counts a level of subquery, table function or join.
func (p *parser) nest() {
	p.tables++
	if p.tables > maxTables {
		p.fail(p.peek(), "subqueries and joins nest more than %d deep; split the query", maxTables)
	}
}

func (p *parser) unnestTo(level int) { p.tables = level }

func (p *parser) query() *Query {
	q := &Query{Pos: p.peek().Pos}
	if p.accept("WITH") {
		p.refuse("recursive queries are not supported", "RECURSIVE")
		for more := true; more; more = p.accept(",") {
			q.With = append(q.With, p.cte())
		}
	}
	for more := true; more; more = p.accept("UNION", "ALL") {
		p.refuse("UNION ALL BY NAME is not supported; list the columns in the same order", "BY", "NAME")
		q.Selects = append(q.Selects, p.branch())
	}
	p.refuse("only UNION ALL is supported; to drop repeats, put SELECT DISTINCT around it", "UNION")
	p.refuse("EXCEPT is not supported; use a LEFT JOIN and keep the rows with no match", "EXCEPT")
	p.refuse("INTERSECT is not supported; use a JOIN", "INTERSECT")
	q.OrderBy = p.orderBy()
	for range 2 {
		if q.Limit == nil && p.accept("LIMIT") && !p.accept("ALL") {
			q.Limit = p.expr()
		}
		if q.Offset == nil && p.accept("OFFSET") {
			q.Offset = p.expr()
		}
	}
	p.refuse("FETCH is not supported; write LIMIT n", "FETCH")
	return q
}

func (p *parser) subquery() *Query {
	defer p.unnestTo(p.tables)
	p.nest()
	p.expect("(")
	q := p.query()
	if !p.accept(")") {
		p.expected("another clause or )", strings.Fields(clauses)...)
	}
	return q
}

func (p *parser) cte() CTE {
	c := CTE{Name: p.name("a name for the subquery")}
	if p.sees("(") {
		c.Columns = p.names()
	}
	p.expect("AS")
	_ = p.accept("MATERIALIZED") || p.accept("NOT", "MATERIALIZED")
	c.Query = p.subquery()
	return c
}

func (p *parser) branch() *Select {
	start := p.peek().Pos
	s := &Select{Pos: start, Items: []Item{{Expr: &Star{Pos: start}}}}
	if p.sees("(") {
		s.From = &Subquery{Pos: start, Query: p.subquery()}
		return s
	}
	if p.accept("FROM") {
		s.From = p.from()
	}
	if s.From == nil || p.sees("SELECT") {
		p.selectList(s)
	}
	if s.From == nil && p.accept("FROM") {
		s.From = p.from()
	}
	s.Where = p.clause("WHERE")
	if p.accept("GROUP") {
		p.groupBy(s)
	}
	s.Having = p.clause("HAVING")
	p.refuse("named windows are not supported; write OVER (...) in place", "WINDOW")
	s.Qualify = p.clause("QUALIFY")
	return s
}

func (p *parser) clause(keyword string) Expr {
	if !p.accept(keyword) {
		return nil
	}
	return p.expr()
}

// another passes a list's comma, and reports whether an item follows: a list may end with a comma.
func (p *parser) another() bool {
	return p.accept(",") && p.peek().kind != endToken &&
		!listed(" FROM WHERE GROUP HAVING QUALIFY ORDER LIMIT UNION ) ; ", p.peek().key)
}

func (p *parser) selectList(s *Select) {
	p.refuse("VALUES is not supported; put the rows in a file and write FROM 'file'", "VALUES")
	p.expect("SELECT")
	p.refuse("DISTINCT ON is not supported; use arg_min, or QUALIFY row_number() OVER (...) = 1", "DISTINCT", "ON")
	s.Distinct = !p.accept("ALL") && p.accept("DISTINCT")
	s.Items = nil
	for more := true; more; more = p.another() {
		s.Items = append(s.Items, p.item())
	}
}

func (p *parser) item() Item {
	star := &Star{Pos: p.peek().Pos}
	if p.peek().isName() && p.ahead(1).key == "." && p.ahead(2).key == "*" {
		star.Table = p.advance().text
		p.advance()
	}
	if !p.accept("*") {
		return Item{Expr: p.expr(), Alias: p.aliasName()}
	}
	p.refuse("to leave columns out, write * EXCLUDE (column, ...)", "EXCEPT", "(")
	if p.sees("EXCLUDE", "(") {
		p.advance()
		star.Exclude = p.names()
	} else if p.accept("EXCLUDE") {
		star.Exclude = []Ident{p.name("a column name")}
	}
	p.refuse("REPLACE is not supported; write * EXCLUDE (column), value AS column", "REPLACE")
	return Item{Expr: star}
}

func (p *parser) aliasName() Ident {
	if p.accept("AS") {
		if t := p.peek(); t.kind == stringToken && t.text != "" {
			return Ident{Pos: t.Pos, Text: p.advance().text}
		}
		return p.label("a name")
	}
	if t := p.peek(); t.isName() && !listed(notAliases, t.key) {
		return p.label("a name")
	}
	return Ident{}
}

func (p *parser) groupBy(s *Select) {
	p.expect("BY")
	s.GroupAll = p.accept("ALL")
	if s.GroupAll || p.accept("(", ")") {
		return
	}
	for more := true; more; more = p.another() {
		if p.sees("GROUPING", "SETS") || p.sees("ROLLUP", "(") || p.sees("CUBE", "(") {
			p.fail(p.peek(), "grouping sets are not supported; join one query per grouping with UNION ALL")
		}
		s.GroupBy = append(s.GroupBy, p.expr())
	}
}

func (p *parser) orderBy() []Order {
	if !p.accept("ORDER") {
		return nil
	}
	p.expect("BY")
	var orders []Order
	for more := true; more; more = p.another() {
		o := Order{Expr: &Star{Pos: p.peek().Pos}}
		if !p.accept("ALL") {
			o.Expr = p.expr()
		}
		o.Descending = !p.accept("ASC") && p.accept("DESC")
		o.NullsFirst = !p.accept("NULLS", "LAST") && p.accept("NULLS", "FIRST")
		orders = append(orders, o)
	}
	return orders
}
