package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
)

// planOrder plans ORDER BY, LIMIT and OFFSET.
func (c *compiler) planOrder(r *relation, query *sql.Query, order []keys.Order, outermost bool) error {
	limit, err := c.rowCount(query.Limit, -1)
	if err != nil {
		return err
	}
	offset, err := c.rowCount(query.Offset, 0)
	if err != nil {
		return err
	}
	atSink := outermost && offset == 0
	switch {
	case len(order) == 0 && (atSink || limit < 0 && offset == 0):
		if atSink {
			c.query.Limit = limit
		}
		return nil
	case len(order) == 0:
		c.holdsAll(query, "this LIMIT or OFFSET", "keep only a LIMIT, at the very end of the query")
		c.sortRows(r, nil, operator.NoClock(), limit, offset)
		return nil
	}
	// An endless stream can be sorted a window at a time, if windows come first in the order.
	if first := order[0]; r.endless && atSink && !first.Descending {
		if clock := r.bestClock([]int{first.Column}); clock.Lag != operator.Never {
			c.query.Limit = limit
			c.sortRows(r, order, clock, -1, 0)
			return nil
		}
	}
	c.holdsAll(query.OrderBy[0].Expr, "ORDER BY", "order by window_start first, or for the top rows of each window use "+
		"QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY ...) <= 10")
	c.sortRows(r, order, operator.NoClock(), limit, offset)
	return nil
}

func (c *compiler) sortRows(r *relation, order []keys.Order, clock operator.Clock, limit, offset int64) {
	c.query.PerNode = false
	place := r.rank(&operator.Rank{Order: order}, clock, "sort")
	r.columns[place].Name = "place"
	if limit >= 0 {
		r.filter(call("<=", r.ref(place), integer(batch.BigInt, operator.Later(limit, offset))))
	}
	if offset > 0 {
		r.filter(call(">", r.ref(place), integer(batch.BigInt, offset)))
	}
}

func (c *compiler) rowCount(e sql.Expr, fallback int64) (int64, error) {
	if e == nil {
		return fallback, nil
	}
	count, err := c.constant(e, batch.BigInt)
	if err != nil {
		return 0, err
	}
	if count.Ints[0] < 0 {
		return 0, c.errorf(e, "a number of rows cannot be negative")
	}
	return count.Ints[0], nil
}

// bindOrder binds an ORDER BY clause. The columns of the order are left for the caller to fill in.
func (s *selection) bindOrder(clause []sql.Order) (values []*expr.Expr, order []keys.Order, err error) {
	for _, key := range clause {
		chosen := s.items
		if _, all := key.Expr.(*sql.Star); !all {
			found, err := s.itemFor(key.Expr, true)
			if err == nil && found == nil {
				found = &item{}
				found.value, err = s.results.Bind(key.Expr)
			}
			if err != nil {
				return nil, nil, err
			}
			chosen = []*item{found}
		}
		for _, it := range chosen {
			if err := s.ordered(key.Expr, it.value); err != nil {
				return nil, nil, err
			}
			values, order = append(values, it.value), append(order, keys.Order{Descending: key.Descending, NullsFirst: key.NullsFirst})
		}
	}
	return values, order, nil
}

// itemFor returns the item that a position stands for, or if byName is set a bare name; or else nil.
func (s *selection) itemFor(e sql.Expr, byName bool) (*item, error) {
	switch e := e.(type) {
	case *sql.Literal:
		if e.Type != batch.BigInt {
			return nil, nil
		}
		position, err := strconv.Atoi(e.Text)
		if err != nil || position < 1 || position > len(s.items) {
			return nil, s.errorf(e, "there is no column %s; the select list has %d", e.Text, len(s.items))
		}
		return s.items[position-1], nil
	case *sql.Name:
		if i := slices.IndexFunc(s.items, func(it *item) bool { return strings.EqualFold(it.name, e.Parts[0]) }); i >= 0 && byName && len(e.Parts) == 1 {
			return s.items[i], nil
		}
	}
	return nil, nil
}
