package plan

import (
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

type computedKind int

const (
	aggregateCall computedKind = iota
	windowCall
	unnestCall
)

// computed is a call that needs an operator of its own.
type computed struct {
	kind   computedKind
	syntax *sql.Call
	key    string // the same for calls that compute the same
	args   []*expr.Expr
	// For an aggregate:
	function aggregate.Function
	filter   *expr.Expr
	// result is its value, once its operator has been added.
	result *expr.Expr
}

func (s *selection) uses(kind computedKind) bool {
	return slices.ContainsFunc(s.computed, func(c *computed) bool { return c.kind == kind })
}

// placeholder returns the column that stands for a call until its operator has been added.
func (s *selection) placeholder(c *computed, t batch.Type) *expr.Expr {
	for _, arg := range c.args {
		c.key += " " + arg.Key()
	}
	i := slices.IndexFunc(s.computed, func(other *computed) bool { return other.kind == c.kind && other.key == c.key })
	if i < 0 {
		i, s.computed = len(s.computed), append(s.computed, c)
	}
	return expr.Ref(len(s.source)+i, t)
}

// substituteAlias binds a name from the select list. A column of the same name comes first, except after GROUP BY,
// where a column that is not a key can no longer be meant.
func (s *selection) substituteAlias(b *expr.Binder, e sql.Expr) *expr.Expr {
	s.refuseRegistered(e)
	name, ok := e.(*sql.Name)
	if !ok || len(name.Parts) != 1 {
		return nil
	}
	i := slices.IndexFunc(s.items, func(it *item) bool { return it.aliased && !it.binding && strings.EqualFold(it.name, name.Parts[0]) })
	if i < 0 {
		return nil
	}
	if b.Knows(name) {
		var isKey bool // an ambiguous name is not
		_ = sql.Catch(func() {
			isKey = slices.ContainsFunc(s.keys, s.binder(&relation{columns: s.source}, nil).Bind(name).Equal)
		})
		if b != s.results || !s.grouped && !s.uses(aggregateCall) || isKey {
			return nil
		}
	}
	if b == s.results {
		return s.items[i].value
	}
	return s.bindItem(b, s.items[i])
}

func (s *selection) substitute(b *expr.Binder, e sql.Expr) *expr.Expr {
	call, ok := e.(*sql.Call)
	if !ok {
		return s.substituteAlias(b, e)
	}
	if call.Over != nil {
		return s.bindWindowCall(b, call)
	}
	if result, ok := s.registered(call.Name); ok {
		return s.bindRegistered(call, result)
	}
	if signature, ok := aggregate.Lookup(call.Name); ok {
		return s.bindAggregate(call, signature)
	}
	switch call.Name {
	case "unnest":
		return s.bindUnnest(b, call)
	case "first", "last":
		s.fail(call, "rows from many nodes have no order of their own; use arg_min(x, time) or arg_max(x, time)")
	}
	return nil
}

func (s *selection) bindAggregate(call *sql.Call, signature aggregate.Signature) *expr.Expr {
	if signature.Holistic() {
		return s.bindHolistic(call, signature)
	}
	s.refuseOrder(call)
	args, parameter := call.Args, 0.0
	wanted := signature.Args
	if signature.Parameter != 0 {
		wanted++
	}
	switch {
	case call.Name == "count" && len(args) == 0:
	case len(args) != wanted:
		s.fail(call, "%s is called as in %s", call.Name, signature.Example)
	case signature.Parameter == batch.Double:
		args, parameter = args[:signature.Args], s.constant(args[signature.Args], batch.Double).Floats[0]
	case signature.Parameter == batch.BigInt:
		args, parameter = args[:signature.Args], float64(s.constant(args[signature.Args], batch.BigInt).Ints[0])
	}
	c, given := s.newAggregate(call), xslices.Map(args, s.rows.Bind)
	name, shape, types := aggregate.Canonical(call.Name), s.resultShape(call, given), expr.Types(given)
	if name == "approx_top_k" {
		types[0] = expr.Written(given[0]).Type
	}
	var err error
	c.function, err = aggregate.Bind(call.Name, types, parameter, call.Distinct)
	sql.Check(err)
	if s.legacy() && name == "approx_count_distinct" { // its stored sketches hashed JSON as text
		asText, _ := aggregate.Bind(name, []batch.Type{batch.Text}, 0, false)
		c.function.New = asText.New
	}
	for i, arg := range args {
		if types[i] != given[i].Type { // a list holds a date as text
			arg = &sql.Cast{Pos: call.Pos, Value: arg, Type: types[i]}
		}
		c.args = append(c.args, s.guarded(call, arg, s.rows.BindAs(arg, c.function.Args[i])))
	}
	c.orderByKey(name)
	c.key = c.function.Key + c.key
	return s.placeholder(c, c.function.Result).Shaped(shape)
}

func (s *selection) newAggregate(call *sql.Call) *computed {
	c := &computed{kind: aggregateCall, syntax: call}
	if call.Filter != nil {
		c.filter = s.rows.BindAs(call.Filter, batch.Boolean)
		c.key = c.filter.Key()
	}
	return c
}

// guarded returns the value of an aggregate's argument, such that a row that the filter leaves out cannot fail.
func (s *selection) guarded(call *sql.Call, arg sql.Expr, value *expr.Expr) *expr.Expr {
	if call.Filter == nil || !value.CanFail() {
		return value
	}
	return s.rows.BindAs(&sql.Case{Pos: call.Pos, Whens: []sql.When{{Condition: call.Filter, Result: arg}}}, value.Type)
}

// orderByKey makes an aggregate that finds an extreme go by its argument's sort key, if that is not the argument itself.
func (c *computed) orderByKey(name string) {
	if !slices.Contains([]string{"min", "max", "arg_min", "arg_max"}, name) {
		return
	}
	value, by := c.args[0], c.args[len(c.args)-1]
	if key := expr.SortKey(by); key != by {
		c.args = []*expr.Expr{value, key}
		c.function, _ = aggregate.Bind("arg_"+strings.TrimPrefix(name, "arg_"), []batch.Type{value.Type, key.Type}, 0, false) // it takes any types
	}
}

// resultShape returns what is known of an aggregate's result, and refuses one that would have to order what has no order.
func (s *selection) resultShape(call *sql.Call, args []*expr.Expr) expr.Shape {
	switch aggregate.Canonical(call.Name) {
	case "approx_top_k":
		return args[0].ListShape()
	case "any_value":
		return args[0].Shape()
	case "min", "max", "arg_min", "arg_max":
		s.ordered(call, args[len(args)-1])
		return args[0].Shape()
	}
	return expr.Shape{}
}

var numberings = map[string]operator.Numbering{"row_number": operator.RowNumber, "rank": operator.WithGaps, "dense_rank": operator.Dense}

func (s *selection) bindWindowCall(b *expr.Binder, call *sql.Call) *expr.Expr {
	if _, ok := numberings[call.Name]; !ok {
		s.fail(call, "only row_number, rank and dense_rank can be used with OVER; for a moving aggregate, use HOP")
	}
	if len(call.Args) > 0 || call.Star || call.Filter != nil {
		s.fail(call, "%s takes no arguments", call.Name)
	}
	c := &computed{kind: windowCall, syntax: call, key: sql.Format(call), args: xslices.Map(call.Children(), b.Bind)}
	sorted := c.args[len(call.Over.PartitionBy):]
	s.ordered(call, sorted...)
	copy(sorted, xslices.Map(sorted, expr.SortKey))
	return s.placeholder(c, batch.BigInt)
}

func (s *selection) bindUnnest(b *expr.Binder, call *sql.Call) *expr.Expr {
	if len(call.Args) != 1 || call.Distinct || call.Filter != nil {
		s.fail(call, "unnest takes one list")
	}
	list := s.bindList(b, call.Args[0])
	first, known := !s.uses(unnestCall), len(s.computed)
	items := s.placeholder(&computed{kind: unnestCall, syntax: call, args: []*expr.Expr{list}}, batch.JSON)
	if !first && len(s.computed) > known {
		s.fail(call, "a SELECT can unnest only one list; put the others in FROM, as in FROM t, unnest(t.tags) AS u(tag)")
	}
	return expr.Item(list, items)
}

// planEach adds the operator for each call of a kind.
func (s *selection) planEach(kind computedKind, plan func(c *computed, args []*expr.Expr)) {
	for _, c := range s.computed {
		if c.kind == kind {
			plan(c, xslices.Map(c.args, func(arg *expr.Expr) *expr.Expr { return s.resolve(arg, c.syntax) }))
		}
	}
}

func (s *selection) planRank(c *computed, args []*expr.Expr) {
	over, places := c.syntax.Over, s.place(args...)
	partition := places[:len(over.PartitionBy)]
	clock := s.bestClock(partition)
	if clock.Lag == operator.Never {
		s.holdsAll(over, c.syntax.Name, "number the rows of each window, with PARTITION BY window_start")
	}
	s.query.PerNode = s.query.PerNode && s.keyedByNode(partition)
	rank := &operator.Rank{Numbering: numberings[c.syntax.Name]}
	for _, i := range partition {
		if _, fixed := s.distance(max(clock.Column, 0), i); !fixed || clock.Column < 0 {
			rank.Partition = append(rank.Partition, i)
		}
	}
	for i, key := range over.OrderBy {
		rank.Order = append(rank.Order, keys.Order{Column: places[len(partition)+i], Descending: key.Descending, NullsFirst: key.NullsFirst})
	}
	s.columns = markKeys(s.columns, partition, clock.Column)
	number := s.rank(rank, clock, sql.Format(c.syntax))
	s.columns[number].Name, c.result = c.syntax.Name, s.ref(number)
}

// resolve rewrites a bound expression to read the relation as it now is.
func (s *selection) resolve(e *expr.Expr, at sql.Expr) *expr.Expr {
	return e.Rewrite(func(sub *expr.Expr) *expr.Expr {
		if _, constant := sub.Value(); constant {
			return sub
		}
		if key := s.keyed.of(sub); key != nil {
			return key
		}
		switch i, ok := sub.Column(); {
		case !ok:
			return nil
		case i >= len(s.source):
			c := s.computed[i-len(s.source)]
			if c.result == nil {
				s.fail(c.syntax, "%s is computed too late to be used here; use a subquery, or QUALIFY for a window function", c.syntax.Name)
			}
			return c.result
		case s.grouped:
			name := s.source[i].Name
			s.fail(mention(at, name), "%s is not the same for a whole group; add it to GROUP BY, or use an aggregate such as any_value(%[1]s)", sql.QuoteName(name))
		}
		return sub
	})
}

// mention returns where an expression names a column outside any aggregate, or else the expression.
func mention(e sql.Expr, column string) sql.Node {
	var found sql.Node
	sql.Walk(e, func(sub sql.Expr) bool {
		if name, ok := sub.(*sql.Name); ok && found == nil && slices.ContainsFunc(name.Parts, func(part string) bool { return strings.EqualFold(part, column) }) {
			found = name
		}
		if call, ok := sub.(*sql.Call); ok {
			_, aggregates := aggregate.Lookup(call.Name)
			return !aggregates
		}
		return true
	})
	if found == nil {
		return e
	}
	return found
}
