package plan

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// conditions are the terms of a WHERE clause that have not been applied yet. Each is applied as soon as its columns
// are there, so that it runs at a source where it can, and so that FROM a, b WHERE ... is planned as a join.
type conditions struct{ terms []sql.Expr }

func splitConditions(e sql.Expr) []sql.Expr {
	and, ok := e.(*sql.Operation)
	switch {
	case e == nil:
		return nil
	case !ok || and.Op != "AND":
		return []sql.Expr{e}
	}
	return slices.Concat(xslices.Map(and.Args, splitConditions)...)
}

// take removes and returns the terms that a binder knows all the names of.
func (w *conditions) take(b *expr.Binder) (taken []*expr.Expr) {
	if w == nil {
		return nil
	}
	w.terms = slices.DeleteFunc(w.terms, func(term sql.Expr) bool {
		return sql.Catch(func() { taken = append(taken, b.BindAs(term, batch.Boolean).Conjuncts()...) }) == nil
	})
	return taken
}

// joinPlan is a join in the making. Its terms read the columns of the left side and then those of the right.
type joinPlan struct {
	syntax *sql.Join
	sides  [2]*relation
	outer  [2]bool // whose rows are kept when they have no match
	width  int     // of the left side
	terms  []*expr.Expr
	legacy bool
}

func (c *compiler) planJoin(join *sql.Join, ctes *scope, where *conditions) *relation {
	if unnest, ok := join.Right.(*sql.Unnest); ok {
		r := c.planSide(join.Left, ctes, where, false)
		c.planUnnest(r, join, unnest)
		return r
	}
	j := &joinPlan{syntax: join, legacy: c.legacy()}
	j.outer[0] = join.Kind == sql.LeftJoin || join.Kind == sql.FullJoin
	j.outer[1] = join.Kind == sql.RightJoin || join.Kind == sql.FullJoin
	c.planSides(j, ctes, where)
	j.width = len(j.sides[0].columns)
	b := c.binder(&relation{columns: slices.Concat(j.sides[0].columns, j.sides[1].columns)}, nil)
	if join.On != nil {
		j.terms = b.BindAs(join.On, batch.Boolean).Conjuncts()
	}
	shared := c.bindUsing(j)
	if !j.outer[0] && !j.outer[1] {
		j.terms = append(j.terms, where.take(b)...)
	}
	j.filterSides()
	widths := [2]int{j.width, len(j.sides[1].columns)}
	plan := c.planStreamJoin
	if j.sides[0].table != nil || j.sides[1].table != nil {
		plan = c.planLookup
	}
	r, starts := plan(j)
	j.arrange(r, starts, widths, shared)
	return r
}

// planSides plans both sides. The one that may be a lookup table comes second, since that depends on the other.
func (c *compiler) planSides(j *joinPlan, ctes *scope, where *conditions) {
	tables := [2]sql.Table{j.syntax.Left, j.syntax.Right}
	var kinds [2]tableKind
	for side, table := range tables {
		if !j.outer[side] {
			kinds[side] = c.tableKind(table, ctes)
		}
	}
	order := [2]int{0, 1}
	if kinds[0] > kinds[1] {
		order = [2]int{1, 0}
	}
	for _, side := range order {
		pushed := where
		if j.outer[1-side] { // its columns may be NULL after the join, and WHERE must see that
			pushed = nil
		}
		other := j.sides[1-side]
		j.sides[side] = c.planSide(tables[side], ctes, pushed, other != nil && kinds[side].suits(other, c.query.Ranged()))
	}
}

func (c *compiler) planSide(table sql.Table, ctes *scope, where *conditions, lookup bool) (r *relation) {
	if lookup {
		r = c.readTable(table, ctes)
	} else {
		r = c.planOperand(table, ctes, where)
	}
	r.filter(conjunction(where.take(c.binder(r, nil))))
	return r
}

// bindUsing adds the terms of a USING clause, and returns the pairs of columns that it names.
func (c *compiler) bindUsing(j *joinPlan) [][2]int {
	var shared [][2]int
	for _, name := range j.syntax.Using {
		var values [2]*expr.Expr
		var pair [2]int
		for side, r := range j.sides {
			value := c.binder(r, nil).Bind(&sql.Name{Pos: name.Pos, Parts: []string{name.Text}})
			pair[side], _ = value.Column()
			values[side] = expr.Ref(side*j.width+pair[side], value.Type)
		}
		c.script.syntax.At(name, func() {
			j.terms, shared = append(j.terms, expr.Call("=", values[:]...)), append(shared, pair)
			if j.outer[1] {
				expr.Call("coalesce", values[:]...) // which arrange will need
			}
		})
	}
	return shared
}

// sideOf returns the one side whose columns an expression reads, or -1.
func (j *joinPlan) sideOf(e *expr.Expr) int {
	switch columns := e.Columns(); {
	case len(columns) == 0:
	case columns[len(columns)-1] < j.width:
		return 0
	case columns[0] >= j.width:
		return 1
	}
	return -1
}

// local makes an expression of one side's columns read them where that side has them.
func (j *joinPlan) local(e *expr.Expr, side int) *expr.Expr {
	return renumbered(e, func(i int) int { return i - side*j.width })
}

// filterSides applies before the join the terms that read one side, unless that side's rows are kept regardless.
func (j *joinPlan) filterSides() {
	j.terms = slices.DeleteFunc(j.terms, func(term *expr.Expr) bool {
		side := j.sideOf(term)
		if side < 0 || j.outer[side] {
			return false
		}
		j.sides[side].filter(j.local(term, side))
		return true
	})
}

// takeKeys removes the terms that equate the sides. It returns each side's key columns, and the terms as text.
func (j *joinPlan) takeKeys() (keys [2][]int, text []string) {
	var values [2][]*expr.Expr
	names := xslices.Map(slices.Concat(j.sides[0].columns, j.sides[1].columns), column.fullName)
	j.terms = slices.DeleteFunc(j.terms, func(term *expr.Expr) bool {
		if term.Op() != "=" {
			return false
		}
		a, b := term.Args()[0], term.Args()[1]
		side := j.sideOf(a)
		if side < 0 || j.sideOf(b) != 1-side {
			return false
		}
		values[side], values[1-side] = append(values[side], j.local(a, side)), append(values[1-side], j.local(b, 1-side))
		text = append(text, term.Describe(names))
		return true
	})
	for side, r := range j.sides {
		keys[side] = r.place(values[side]...)
	}
	return keys, text
}

// residual returns what is left of the terms, for rows in which each side's columns start at the given place.
func (j *joinPlan) residual(starts [2]int) *expr.Expr {
	if len(j.terms) == 0 {
		return nil
	}
	return renumbered(conjunction(j.terms), func(i int) int {
		if i < j.width {
			return starts[0] + i
		}
		return starts[1] + i - j.width
	})
}

// arrange leaves the columns that the sides had, left before right. A column that USING names is shown once.
func (j *joinPlan) arrange(r *relation, starts, widths [2]int, shared [][2]int) {
	var columns []column
	var values []*expr.Expr
	var sampling [3][]*expr.Expr // by role
	for side, start := range starts {
		for i := range widths[side] {
			col, value := r.columns[start+i], r.ref(start+i)
			if j.outer[1-side] {
				col.time, col.node = eventTime{}, false
			}
			if col.role != plain {
				sampling[col.role], col.role = append(sampling[col.role], value), plain
			}
			if k := slices.IndexFunc(shared, func(pair [2]int) bool { return pair[side] == i }); k >= 0 && !col.Hidden {
				if side == 0 && j.outer[1] { // the shown column must have the right side's value where there is no left
					either := expr.Call("coalesce", value, r.ref(starts[1]+shared[k][1]))
					shown := column{Column: expr.Column{Name: col.Name, Type: either.Type, Shape: either.Shape()}}
					shown.lineage = r.lineageOf(either)
					if j.legacy {
						shown.Shape = col.Shape
					}
					if !j.outer[0] {
						shown.time = r.columns[starts[1]+shared[k][1]].time
					}
					columns, values = append(columns, shown), append(values, either)
				}
				col.Hidden = side == 1 || j.outer[1]
			} else if k >= 0 && side == 1 {
				col.Name = "" // _node, which would be ambiguous
			}
			columns, values = append(columns, col), append(values, value)
		}
	}
	if rates, weights := sampling[sampleRate], sampling[sampleWeight]; rates != nil {
		columns, values = append(columns, sampleColumns()...), append(values, expr.Call("least", rates...), expr.Call("greatest", weights...))
	}
	r.project(columns, values)
}
