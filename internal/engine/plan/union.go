package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// planQuery plans a query. Its relation has the visible columns, and then those of sampling.
func (c *compiler) planQuery(query *sql.Query, ctes *scope, outermost bool) *relation {
	for i, cte := range query.With {
		if slices.ContainsFunc(query.With[:i], func(other sql.CTE) bool { return strings.EqualFold(other.Name.Text, cte.Name.Text) }) {
			c.fail(cte.Name, "the CTE %s is declared twice", cte.Name.Text)
		}
		ctes = &scope{cte, ctes}
	}
	var r *relation
	var order []keys.Order
	if len(query.Selects) == 1 {
		r, order = c.planSelect(query.Selects[0], query.OrderBy, ctes)
	} else {
		r, order = c.planUnion(query, ctes)
	}
	width := len(r.visible())
	if c.sampling() {
		width += len(sampleColumns())
	}
	c.planOrder(r, query, order, outermost)
	if len(r.columns) > width {
		r.keepFirst(width)
	}
	return r
}

func (c *compiler) planUnion(query *sql.Query, ctes *scope) (*relation, []keys.Order) {
	parts := make([]*relation, len(query.Selects))
	var samples [][]*expr.Expr // for each column, a value of each part's type
	for i, syntax := range query.Selects {
		part, _ := c.planSelect(syntax, nil, ctes)
		parts[i] = part
		if i == 0 {
			samples = make([][]*expr.Expr, len(part.columns))
		}
		if len(part.columns) != len(samples) {
			c.fail(syntax, "every SELECT of a UNION ALL needs as many columns as the first, which has %d; this has %d", len(parts[0].visible()), len(part.visible()))
		}
		for k, col := range part.columns {
			samples[k] = append(samples[k], part.valueOf(k))
			if _, ok := expr.Common(samples[k]...); !ok {
				c.fail(syntax, "the column %s is %s here, but %s in the first SELECT of the UNION ALL; use CAST",
					parts[0].columns[k].Name, col.Type, parts[0].columns[k].Type)
			}
			c.script.syntax.At(syntax, func() { expr.CheckMixable(samples[k]...) })
		}
	}
	r := parts[0]
	for i, part := range parts {
		c.script.syntax.At(query.Selects[i], func() { part.conform(samples) })
		if i == 0 {
			continue
		}
		for k, t := range unionTimes(r.columns, part.columns) {
			r.columns[k].time, r.columns[k].node = t, r.columns[k].node && part.columns[k].node
			r.columns[k].lineage = r.columns[k].lineage.union(part.columns[k].lineage)
		}
		r.branches = append(r.branches, part.branches...)
		r.absorb(part)
	}
	for k := range r.columns {
		r.columns[k].Shape = c.unionShape(r.columns[k].Type, samples[k])
	}
	s := c.newSelection(r, nil)
	s.items = xslices.Map(r.visible(), func(i int) *item { return &item{name: r.columns[i].Name, value: r.ref(i)} })
	values, order := s.bindOrder(query.OrderBy)
	if len(s.computed) > 0 {
		c.fail(s.computed[0].syntax, "a UNION ALL can be ordered only by its columns")
	}
	for i, place := range r.place(xslices.Map(values, expr.SortKey)...) {
		order[i].Column = place
	}
	return r, order
}

func (c *compiler) unionShape(t batch.Type, samples []*expr.Expr) expr.Shape {
	if t == batch.Text {
		return expr.Shape{}
	}
	if !c.legacy() {
		return expr.SharedShape(samples...)
	}
	var first expr.Shape
	for _, e := range samples {
		first = cmp.Or(first, expr.LegacyShape(e))
	}
	return first
}

// valueOf returns a column, or the constant that it is, since a NULL takes its type from the rest of a union.
func (r *relation) valueOf(i int) *expr.Expr {
	if r.columns[i].constant != nil {
		return r.columns[i].constant
	}
	return r.ref(i)
}

// conform casts each column to the type that is common to its samples.
func (r *relation) conform(samples [][]*expr.Expr) {
	columns, values := slices.Clone(r.columns), r.refs()
	for i := range columns {
		t, _ := expr.Common(samples[i]...)
		values[i] = expr.Cast(r.valueOf(i), t)
		columns[i].numbering, columns[i].constant = nil, nil
		if t != columns[i].Type {
			columns[i].Type, columns[i].time = t, eventTime{}
		}
	}
	r.project(columns, values)
}
