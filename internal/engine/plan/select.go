package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
)

// selection plans one SELECT. It first binds every clause over the FROM clause's columns, followed by one placeholder
// column for each aggregate, window function and unnest. It then adds the operators that compute those, in SQL's
// order, and rewrites the clauses to read what the operators give.
type selection struct {
	*compiler
	*relation
	syntax *sql.Select
	source []column // of the FROM clause
	items  []*item
	// rows binds what is computed for each row of the FROM clause, list the select list, and results what follows it.
	rows, list, results *expr.Binder
	computed            []*computed

	grouped bool
	keys    []*expr.Expr
	// keyed has, once the rows are grouped, each expression that is the same for a whole group, and where it now is.
	keyed substitutions
}

// substitutions say where expressions now are, by their keys.
type substitutions map[string]*expr.Expr

func (s substitutions) of(e *expr.Expr) *expr.Expr { return s[e.Key()] }

// add keeps the first place that is given for an expression.
func (s substitutions) add(from, to *expr.Expr) { s[from.Key()] = cmp.Or(s.of(from), to) }

// item is a column of the select list.
type item struct {
	name    string
	syntax  sql.Expr
	aliased bool
	value   *expr.Expr
	binding bool // so that an alias cannot stand for itself
}

func (c *compiler) newSelection(r *relation, syntax *sql.Select) *selection {
	s := &selection{compiler: c, relation: r, syntax: syntax, source: r.columns, keyed: substitutions{}}
	s.rows, s.list, s.results = c.binder(r, s.substituteAlias), c.binder(r, s.substitute), c.binder(r, s.substitute)
	return s
}

// planSelect returns a relation with the select list, the columns of sampling, and whatever else the order needs.
func (c *compiler) planSelect(syntax *sql.Select, orderBy []sql.Order, ctes *scope) (*relation, []keys.Order) {
	if syntax.From == nil {
		c.fail(syntax, "a query needs a FROM clause: name a source, or a file as in FROM 'events.jsonl'")
	}
	where := &conditions{splitConditions(syntax.Where)}
	r := c.planTable(syntax.From, ctes, where)
	s := c.newSelection(r, syntax)
	s.bindItems()
	s.planWhere(where)
	s.bindKeys()
	having, qualify := bindCondition(s.results, syntax.Having), bindCondition(s.results, syntax.Qualify)
	sortValues, order := s.bindOrder(orderBy)
	s.planComputed(having, qualify)
	s.planOutput(sortValues, order, orderBy)
	return r, order
}

// bindCondition returns nil for a clause that is absent.
func bindCondition(b *expr.Binder, clause sql.Expr) *expr.Expr {
	if clause == nil {
		return nil
	}
	return b.BindAs(clause, batch.Boolean)
}

func (s *selection) bindItems() {
	for _, entry := range s.syntax.Items {
		if star, ok := entry.Expr.(*sql.Star); ok {
			s.expand(star)
			continue
		}
		it := &item{name: entry.Alias.Text, syntax: entry.Expr, aliased: entry.Alias.Text != ""}
		s.items = append(s.items, it)
		if it.aliased {
			s.rows.Aliases = append(s.rows.Aliases, it.name)
		}
	}
	s.list.Aliases, s.results.Aliases = s.rows.Aliases, s.rows.Aliases
	for _, it := range s.items {
		if it.value != nil {
			continue
		}
		it.value = s.bindItem(s.list, it)
		if it.aliased {
			continue
		}
		it.name = sql.ColumnName(it.syntax)
		if i, ok := it.value.Column(); ok && i < len(s.source) && strings.EqualFold(s.source[i].Name, it.name) {
			it.name = s.source[i].Name
		}
	}
	if len(s.items) == 0 {
		s.fail(s.syntax, "the select list has no columns left")
	}
}

func (s *selection) bindItem(b *expr.Binder, it *item) *expr.Expr {
	it.binding = true
	defer func() { it.binding = false }()
	return b.Bind(it.syntax)
}

func (s *selection) expand(star *sql.Star) {
	var names, tables []string
	for i, col := range s.source {
		tables = append(tables, col.Table)
		// A column that USING hides is still part of its own table.
		if star.Table == "" && col.Hidden || star.Table != "" && (!strings.EqualFold(col.Table, star.Table) || col.Name == "" || col.Hidden && (col.implicit || col.Name == nodeName)) {
			continue
		}
		names = append(names, col.Name)
		if !slices.ContainsFunc(star.Exclude, func(name sql.Ident) bool { return strings.EqualFold(name.Text, col.Name) }) {
			s.items = append(s.items, &item{name: col.Name, syntax: star, value: s.ref(i)})
		}
	}
	if len(names) == 0 && star.Table != "" {
		s.fail(star, "unknown table %s%s", star.Table, spec.Hint(star.Table, tables))
	}
	for _, name := range star.Exclude {
		if !slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name.Text) }) {
			s.fail(name, "unknown column %s%s", name.Text, spec.Hint(name.Text, names))
		}
	}
}

// planWhere applies the terms that no join has taken. It checks the others too, for names that a join made ambiguous.
func (s *selection) planWhere(where *conditions) {
	var rest []*expr.Expr
	for _, term := range splitConditions(s.syntax.Where) {
		bound := s.rows.BindAs(term, batch.Boolean)
		if s.openSession() && s.windows.readBy(bound) {
			s.sessionMisused(term)
		}
		if slices.Contains(where.terms, term) {
			rest = append(rest, bound)
		}
	}
	s.filter(conjunction(rest))
}

// planComputed adds the operators between WHERE and the select list.
func (s *selection) planComputed(having, qualify *expr.Expr) {
	s.grouped = s.grouped || having != nil || s.uses(aggregateCall)
	if s.grouped {
		s.planGroups()
	} else if s.openSession() {
		s.sessionMisused(s.windows.syntax)
	}
	s.windows = nil
	if having != nil {
		s.filter(s.resolve(having, s.syntax.Having))
	}
	s.planEach(windowCall, s.planRank)
	if qualify != nil {
		if !s.uses(windowCall) {
			s.fail(s.syntax.Qualify, "QUALIFY needs a window function, such as row_number() OVER (...); use WHERE or HAVING")
		}
		s.filter(s.resolve(qualify, s.syntax.Qualify))
	}
	s.planEach(unnestCall, func(c *computed, args []*expr.Expr) { c.result = s.unnest(args[0]) })
}

// planOutput projects the select list, applies DISTINCT, and fills in the columns of the order.
func (s *selection) planOutput(sortValues []*expr.Expr, order []keys.Order, orderBy []sql.Order) {
	var columns []column
	var values []*expr.Expr
	taken := map[string]bool{}
	for _, it := range s.items {
		value := s.resolve(it.value, it.syntax)
		col := s.derive(value)
		col.Name, col.Hidden = it.name, false
		for n := 1; taken[strings.ToLower(col.Name)]; n++ {
			col.Name = fmt.Sprint(it.name, "_", n)
		}
		if _, ok := value.Value(); ok {
			col.constant = value
		}
		taken[strings.ToLower(col.Name)], columns, values = true, append(columns, col), append(values, value)
	}
	if s.sampling() {
		columns, values = append(columns, sampleColumns()...), append(values, s.ref(s.find(sampleRate)), s.ref(s.find(sampleWeight)))
	}
	for i, unresolved := range sortValues {
		at := orderBy[min(i, len(orderBy)-1)].Expr
		value := s.resolve(unresolved, at)
		order[i].Column = slices.IndexFunc(values, value.Equal)
		if order[i].Column >= 0 {
			continue
		}
		if s.syntax.Distinct {
			s.fail(at, "with DISTINCT, ORDER BY can use only what is selected")
		}
		order[i].Column, columns, values = len(values), append(columns, s.derive(value)), append(values, value)
	}
	s.project(columns, values)
	if s.syntax.Distinct {
		s.planDistinct()
	}
	for i, key := range order {
		order[i].Column = s.place(expr.SortKey(s.ref(key.Column)))[0]
	}
}
