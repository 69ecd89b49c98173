package plan

import (
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// planOrder plans ORDER BY, LIMIT and OFFSET.
func (c *compiler) planOrder(r *relation, query *sql.Query, order []keys.Order, outermost bool) {
	limit := c.rowCount(query.Limit, -1)
	offset := c.rowCount(query.Offset, 0)
	atSink := outermost && offset == 0
	switch {
	case len(order) == 0 && (atSink || limit < 0 && offset == 0):
		if atSink {
			c.query.Limit = limit
		}
		return
	case len(order) == 0:
		c.holdsAll(query, "this LIMIT or OFFSET", "keep only a LIMIT, at the very end of the query")
		c.sortRows(r, nil, operator.NoClock(), limit, offset)
		return
	}
	// An endless stream can be sorted a window at a time, if windows come first in the order.
	if first := order[0]; r.endless && atSink && !first.Descending {
		if clock := r.bestClock([]int{first.Column}); clock.Lag != operator.Never {
			c.query.Limit = limit
			c.sortRows(r, order, clock, -1, 0)
			return
		}
	}
	c.holdsAll(query.OrderBy[0].Expr, "ORDER BY", "order by window_start first, or for the top rows of each window use "+
		"QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY ...) <= 10")
	c.sortRows(r, order, operator.NoClock(), limit, offset)
}

func (c *compiler) sortRows(r *relation, order []keys.Order, clock operator.Clock, limit, offset int64) {
	c.query.PerNode = false
	place := r.rank(&operator.Rank{Order: order}, clock, "sort")
	r.columns[place].Name = "place"
	if limit >= 0 {
		r.filter(expr.Call("<=", r.ref(place), expr.Int(batch.BigInt, operator.Later(limit, offset))))
	}
	if offset > 0 {
		r.filter(expr.Call(">", r.ref(place), expr.Int(batch.BigInt, offset)))
	}
}

func (c *compiler) rowCount(e sql.Expr, fallback int64) int64 {
	if e == nil {
		return fallback
	}
	count := c.constant(e, batch.BigInt)
	if count.Ints[0] < 0 {
		c.fail(e, "a number of rows cannot be negative")
	}
	return count.Ints[0]
}

// bindOrder binds an ORDER BY clause. The columns of the order are left for the caller to fill in.
func (s *selection) bindOrder(clause []sql.Order) (values []*expr.Expr, order []keys.Order) {
	for _, key := range clause {
		chosen := s.items
		if _, all := key.Expr.(*sql.Star); !all {
			chosen = []*item{s.itemFor(key.Expr, s.results)}
		}
		for _, it := range chosen {
			s.ordered(key.Expr, it.value)
			values, order = append(values, it.value), append(order, keys.Order{Descending: key.Descending, NullsFirst: key.NullsFirst})
		}
	}
	return values, order
}

// itemFor returns the item that a position stands for, or in ORDER BY a bare name. It binds anything else.
func (s *selection) itemFor(e sql.Expr, b *expr.Binder) *item {
	if literal, ok := e.(*sql.Literal); ok && literal.Type == batch.BigInt {
		position, err := strconv.Atoi(literal.Text)
		if err != nil || position < 1 || position > len(s.items) {
			s.fail(e, "there is no column %s; the select list has %d", literal.Text, len(s.items))
		}
		return s.items[position-1]
	}
	if name, ok := e.(*sql.Name); ok && b == s.results && len(name.Parts) == 1 {
		if it, found := xslices.Find(s.items, func(it *item) bool { return strings.EqualFold(it.name, name.Parts[0]) }); found {
			return it
		}
	}
	return &item{value: b.Bind(e)}
}
