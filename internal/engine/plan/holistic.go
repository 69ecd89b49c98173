package plan

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/sql"
)

// bindHolistic binds an aggregate that needs all of a group's values.
func (s *selection) bindHolistic(call *sql.Call, signature aggregate.Signature) *expr.Expr {
	name, options := aggregate.Canonical(call.Name), s.holisticOptions(call, signature)
	c := s.newAggregate(call)
	bind := func(arg sql.Expr) *expr.Expr {
		value := s.rows.Bind(arg)
		return s.guarded(call, arg, value).Shaped(value.Shape())
	}
	own := bind(call.Args[0])
	c.args = []*expr.Expr{own}
	var shape expr.Shape
	switch {
	case name == "list" || name == "quantile_disc" && options.Listed:
		c.args[0], shape = expr.Written(own), own.ListShape()
	case name == "string_agg":
		c.args[0] = expr.Spelled(own)
	case name == "histogram":
		if own.Type == batch.JSON || own.Shape().Date {
			c.args[0] = expr.Spelled(own)
		}
		shape.Counted = c.args[0].Type
	case name == "quantile_disc":
		shape = own.Shape()
	}

	orderBy := func(value *expr.Expr, by sql.Order) {
		s.ordered(by.Expr, value)
		key := expr.SortKey(value)
		if !slices.ContainsFunc(c.args, key.Equal) {
			c.args = append(c.args, key)
		}
		options.Order = append(options.Order, keys.Order{Column: slices.IndexFunc(c.args, key.Equal), Descending: by.Descending, NullsFirst: by.NullsFirst})
	}
	for _, by := range call.OrderBy {
		value := bind(by.Expr)
		if call.Distinct && !value.Equal(own) {
			s.fail(by.Expr, "with DISTINCT, %s can be ordered only by its argument", call.Name)
		}
		orderBy(value, by)
	}
	// Text that is made of JSON goes by itself, or DISTINCT would keep both 1 and "1".
	if name != "histogram" && (own.Type != batch.JSON || name != "string_agg") {
		orderBy(own, sql.Order{Expr: call.Args[0]})
	}

	options.Args = expr.Types(c.args)
	var err error
	c.function, err = aggregate.BindHolistic(call.Name, options)
	sql.Check(err)
	c.args[0] = expr.Cast(c.args[0], c.function.Args[0])
	if name == "quantile_cont" && options.Listed {
		shape = expr.Shape{Depth: 1, Item: c.args[0].Type}
	}
	c.key = c.function.Key + c.key
	return s.placeholder(c, c.function.Result).Shaped(shape)
}

// holisticOptions checks the form of a call, and reads its constant.
func (s *selection) holisticOptions(call *sql.Call, signature aggregate.Signature) aggregate.Holistic {
	name, options := aggregate.Canonical(call.Name), aggregate.Holistic{Distinct: call.Distinct}
	if name != "list" && name != "string_agg" {
		s.refuseOrder(call)
	}
	switch {
	case len(call.Args) == 1 && signature.Parameter == batch.Text:
		options.Separator = ","
	case len(call.Args) == 1 && signature.Parameter == 0:
	case len(call.Args) != 2 || signature.Parameter == 0:
		s.fail(call, "%s is called as in %s", call.Name, signature.Example)
	case signature.Parameter == batch.Text:
		separator := s.rows.Constant(call.Args[1], batch.Text)
		options.Separator = string(separator.At(0))
	default:
		fractions := call.Args[1:]
		if list, ok := fractions[0].(*sql.Operation); ok && list.Op == "LIST" {
			fractions, options.Listed = list.Args, true
		}
		for _, fraction := range fractions {
			options.Fractions = append(options.Fractions, s.rows.Constant(fraction, batch.Double).Floats[0])
		}
	}
	return options
}

func (s *selection) refuseOrder(call *sql.Call) {
	if len(call.OrderBy) > 0 {
		s.fail(call.OrderBy[0].Expr, "the order of its rows does not change %s; leave ORDER BY out", call.Name)
	}
}
