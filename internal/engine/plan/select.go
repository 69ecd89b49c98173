package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
)

// selection plans one SELECT. It first binds every clause over the FROM clause's columns, followed by one imagined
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
	keyed []substitution
}

type substitution struct{ from, to *expr.Expr }

// item is a column of the select list.
type item struct {
	name    string
	syntax  sql.Expr
	aliased bool
	value   *expr.Expr
	binding bool // so that an alias cannot stand for itself
}

func (c *compiler) newSelection(r *relation, syntax *sql.Select) *selection {
	s := &selection{compiler: c, relation: r, syntax: syntax, source: r.columns}
	s.rows, s.list, s.results = c.binder(r, s.substituteAlias), c.binder(r, s.substitute), c.binder(r, s.substitute)
	return s
}

// planSelect returns a relation with the select list, the columns of sampling, and whatever else the order needs.
func (c *compiler) planSelect(syntax *sql.Select, orderBy []sql.Order, ctes *scope) (*relation, []keys.Order, error) {
	if syntax.From == nil {
		return nil, nil, c.errorf(syntax, "a query needs a FROM clause: name a source, or a file as in FROM 'events.jsonl'")
	}
	where := &conditions{splitConditions(syntax.Where)}
	r, err := c.planTable(syntax.From, ctes, where)
	if err != nil {
		return nil, nil, err
	}
	s := c.newSelection(r, syntax)
	if err := s.bindItems(); err != nil {
		return nil, nil, err
	}
	if err := s.planWhere(where); err != nil {
		return nil, nil, err
	}
	if err := s.bindKeys(); err != nil {
		return nil, nil, err
	}
	var after [2]*expr.Expr
	for i, clause := range []sql.Expr{syntax.Having, syntax.Qualify} {
		if clause == nil {
			continue
		}
		after[i], err = s.results.BindAs(clause, batch.Boolean)
		if err != nil {
			return nil, nil, err
		}
	}
	sortValues, order, err := s.bindOrder(orderBy)
	if err != nil {
		return nil, nil, err
	}
	if err := s.planComputed(after[0], after[1]); err != nil {
		return nil, nil, err
	}
	return r, order, s.planOutput(sortValues, order, orderBy)
}

func (s *selection) bindItems() error {
	for _, entry := range s.syntax.Items {
		if star, ok := entry.Expr.(*sql.Star); ok {
			if err := s.expand(star); err != nil {
				return err
			}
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
		var err error
		it.value, err = s.bindItem(s.list, it)
		if err != nil {
			return err
		}
		if it.aliased {
			continue
		}
		it.name = sql.ColumnName(it.syntax)
		if i, ok := it.value.Column(); ok && i < len(s.source) && strings.EqualFold(s.source[i].Name, it.name) {
			it.name = s.source[i].Name
		}
	}
	if len(s.items) == 0 {
		return s.errorf(s.syntax, "the select list has no columns left")
	}
	return nil
}

func (s *selection) bindItem(b *expr.Binder, it *item) (*expr.Expr, error) {
	it.binding = true
	defer func() { it.binding = false }()
	return b.Bind(it.syntax)
}

func (s *selection) expand(star *sql.Star) error {
	var names, tables []string
	for i, col := range s.source {
		tables = append(tables, col.Table)
		// A column that USING hides is still part of its own table.
		if star.Table == "" && col.Hidden || star.Table != "" && (!strings.EqualFold(col.Table, star.Table) || col.Name == "" || col.Hidden && col.Name == nodeName) {
			continue
		}
		names = append(names, col.Name)
		if !slices.ContainsFunc(star.Exclude, func(name sql.Ident) bool { return strings.EqualFold(name.Text, col.Name) }) {
			s.items = append(s.items, &item{name: col.Name, syntax: star, value: s.ref(i)})
		}
	}
	if len(names) == 0 && star.Table != "" {
		return s.errorf(star, "unknown table %s%s", star.Table, spec.Hint(star.Table, tables))
	}
	for _, name := range star.Exclude {
		if !slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name.Text) }) {
			return s.errorf(name, "unknown column %s%s", name.Text, spec.Hint(name.Text, names))
		}
	}
	return nil
}

// planWhere applies the terms that no join has taken. It checks the others too, for names that a join made ambiguous.
func (s *selection) planWhere(where *conditions) error {
	var rest []*expr.Expr
	for _, term := range splitConditions(s.syntax.Where) {
		bound, err := s.rows.BindAs(term, batch.Boolean)
		if err != nil {
			return err
		}
		if s.openSession() && s.windows.readBy(bound) {
			return s.sessionMisused(term)
		}
		if slices.Contains(where.terms, term) {
			rest = append(rest, bound)
		}
	}
	s.filter(conjunction(rest))
	return nil
}

// planComputed adds the operators between WHERE and the select list.
func (s *selection) planComputed(having, qualify *expr.Expr) error {
	s.grouped = s.grouped || having != nil || s.uses(aggregateCall)
	if s.grouped {
		if err := s.planGroups(); err != nil {
			return err
		}
	} else if s.openSession() {
		return s.sessionMisused(s.windows.syntax)
	}
	s.windows = nil
	if err := s.filterResults(having, s.syntax.Having); err != nil {
		return err
	}
	if qualify != nil && !s.uses(windowCall) {
		return s.errorf(s.syntax.Qualify, "QUALIFY needs a window function, such as row_number() OVER (...); use WHERE or HAVING")
	}
	if err := s.planEach(windowCall, s.planRank); err != nil {
		return err
	}
	if err := s.filterResults(qualify, s.syntax.Qualify); err != nil {
		return err
	}
	return s.planEach(unnestCall, func(c *computed, args []*expr.Expr) error {
		c.result = s.unnest(args[0])
		return nil
	})
}

func (s *selection) filterResults(condition *expr.Expr, at sql.Expr) error {
	if condition == nil {
		return nil
	}
	resolved, err := s.resolve(condition, at)
	if err == nil {
		s.filter(resolved)
	}
	return err
}

// planOutput projects the select list, applies DISTINCT, and fills in the columns of the order.
func (s *selection) planOutput(sortValues []*expr.Expr, order []keys.Order, orderBy []sql.Order) error {
	var columns []column
	var values []*expr.Expr
	taken := map[string]bool{}
	for _, it := range s.items {
		value, err := s.resolve(it.value, it.syntax)
		if err != nil {
			return err
		}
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
		value, err := s.resolve(unresolved, at)
		if err != nil {
			return err
		}
		order[i].Column = slices.IndexFunc(values, value.Equal)
		if order[i].Column >= 0 {
			continue
		}
		if s.syntax.Distinct {
			return s.errorf(at, "with DISTINCT, ORDER BY can use only what is selected")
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
	return nil
}
