package plan

import (
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/aggregate"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Registry is an [Environment] that also knows of registered aggregates.
type Registry interface {
	// Aggregate returns the type of an aggregate's result.
	Aggregate(name string) (batch.Type, bool)
}

func (d recorded) Aggregate(name string) (batch.Type, bool) {
	t, ok := d.Aggregates[name]
	return t, ok
}

// IsFunction reports whether SQL has a function of this name, which a registered aggregate then cannot take.
func IsFunction(name string) bool {
	_, aggregates := aggregate.Lookup(name)
	_, numbers := numberings[name]
	return aggregates || numbers || name == "unnest" || expr.IsFunction(name)
}

// Attach lends the query a node's extensions. It must come before any edge, combiner or root is used.
func (q *Query) Attach(outside operator.Outside) { *q.outside = outside }

// Needs returns all the extensions that its operators call.
func (q *Query) Needs() []extension.Need {
	needs := q.RootNeeds()
	for input := range q.Inputs {
		needs = append(needs, q.EdgeNeeds(input)...)
	}
	return needs
}

// planOutside plans PROGRAM(t, 'name') or OPERATOR(t, 'name', time, keys...).
func (c *compiler) planOutside(call *sql.TableCall, ctes *scope) *relation {
	piped := strings.EqualFold(call.Name, "program")
	switch {
	case piped && len(call.Args) != 1:
		c.fail(call, "write PROGRAM(table, 'name'), and then any list of the columns that it writes, as in (id BIGINT, label TEXT)")
	case !piped && (len(call.Args) < 2 || len(call.Columns) == 0):
		c.fail(call, "write OPERATOR(table, 'name', time column, keys...), and then the columns that it emits, as in (score DOUBLE)")
	case c.sampling():
		c.fail(call, "the weights of sampled rows cannot pass through %s; use overload = 'delay'", strings.ToUpper(call.Name))
	}
	literal, ok := call.Args[0].(*sql.Literal)
	if !ok || literal.Type != batch.Text {
		c.fail(call.Args[0], "put its name in single quotes")
	}
	c.script.check(extension.CheckName(literal.Text), nil, literal)
	r := c.planOperand(call.Input, ctes, nil)
	exchange := c.exchange(call, r)
	if piped {
		r.pipe(operator.Program{Name: literal.Text, Exchange: exchange, Outside: c.query.outside})
	} else {
		c.planKeyed(call, r, &operator.Process{Name: literal.Text, Exchange: exchange, Outside: c.query.outside})
	}
	return r
}

// exchange sends the visible columns. With no list, the same come back.
func (c *compiler) exchange(call *sql.TableCall, r *relation) operator.Exchange {
	e := operator.Exchange{Sent: r.visible()}
	for _, i := range e.Sent {
		field := batch.Field{Name: r.columns[i].Name, Type: r.columns[i].Type}
		if e.Takes.Index(field.Name) >= 0 {
			c.fail(call, "two columns are named %s, and a JSON object can hold one; rename them in a subquery", field.Name)
		}
		e.Takes = append(e.Takes, field)
		if field.Type == batch.HugeInt {
			field.Type = batch.BigInt
		}
		if len(call.Columns) == 0 {
			e.Gives = append(e.Gives, field)
		}
	}
	for _, column := range call.Columns {
		e.Gives = append(e.Gives, batch.Field{Name: column.Name.Text, Type: column.Type})
	}
	return e
}

// pipe replaces the columns with a program's. A time that keeps its name and type keeps its watermark.
func (r *relation) pipe(step operator.Program) {
	columns := columnsOf(step.Gives)
	for i := range columns {
		columns[i].Table = r.columns[0].Table
		sent := step.Takes.Index(columns[i].Name)
		if sent < 0 || step.Takes[sent].Type != columns[i].Type {
			continue
		}
		from := r.columns[step.Sent[sent]]
		columns[i].Column = from.Column
		if from.time.timeline != nil {
			columns[i].time = from.time
			step.Times[0], step.Times[1] = append(step.Times[0], step.Sent[sent]), append(step.Times[1], i)
		}
	}
	// At a source, a batch has one node's rows.
	node := slices.IndexFunc(r.columns, func(col column) bool { return col.node && col.Hidden && col.Name == nodeName })
	if node >= 0 && step.Gives.Index(nodeName) < 0 && xslices.All(r.branches, atSource) {
		step.Carried, columns = []int{node}, append(columns, r.columns[node])
	}
	step.Width = len(r.columns)
	r.add(step)
	r.columns = columns
}

func (c *compiler) planKeyed(call *sql.TableCall, r *relation, keyed *operator.Process) {
	for _, column := range call.Columns {
		if keyed.Takes.Index(column.Name.Text) >= 0 {
			c.fail(column.Name, "an operator's columns are added to its table's, which has %s already; choose another name", column.Name.Text)
		}
	}
	values := xslices.Map(call.Args[1:], c.binder(r, nil).Bind)
	if values[0].Type != batch.Timestamp {
		c.fail(call.Args[1], "an operator takes its rows in order of a TIMESTAMP, but this is %s; name the time first, and then the keys", values[0].Type)
	}
	text := "the operator " + keyed.Name
	for i, key := range call.Args[2:] {
		text += []string{" by ", ", "}[min(i, 1)] + sql.Format(key)
	}
	places := r.place(values...)
	t := r.columns[places[0]].time
	if !t.bounded() {
		c.holdsAll(call.Args[1], "an operator whose time has no watermark", watermarkFix(r, sql.Format(call.Args[1])))
	}
	t.enforce(operator.InOrder())
	r.add(operator.Placeable{Time: places[0]})
	keyed.Keys = places[1:]
	r.columns = markKeys(r.columns, keyed.Keys, -1)
	c.query.PerNode = c.query.PerNode && r.keyedByNode(keyed.Keys)
	clock, added := t.clock(places[0]), columnsOf(keyed.Gives)
	for i := range added {
		added[i].Table = r.columns[0].Table
	}
	stage := &operator.Stage{Operator: keyed, Inputs: []operator.Input{r.input(clock)}, Text: text}
	r.restart(stage, append(heldUntil(r.columns, clock, clock.Lag), added...))
}

// registered returns the type of a registered aggregate, if the name is one.
func (c *compiler) registered(name string) (batch.Type, bool) {
	if registry, ok := c.script.env.(Registry); ok {
		return registry.Aggregate(name)
	}
	return 0, false
}

// refuseRegistered says why an expression over single rows cannot be a call of a registered aggregate.
func (c *compiler) refuseRegistered(e sql.Expr) {
	if call, ok := e.(*sql.Call); ok {
		if _, registered := c.registered(call.Name); registered {
			c.fail(call, "%s is an aggregate; it belongs in a select list or HAVING, and not inside another aggregate", call.Name)
		}
	}
}

func (s *selection) bindRegistered(call *sql.Call, result batch.Type) *expr.Expr {
	if call.Distinct || len(call.OrderBy) > 0 {
		s.fail(call, "%s is a registered aggregate, which takes neither DISTINCT nor ORDER BY", call.Name)
	}
	c := s.newAggregate(call)
	c.args = xslices.Map(call.Args, func(arg sql.Expr) *expr.Expr { return s.guarded(call, arg, s.rows.Bind(arg)) })
	if s.query.definition.Aggregates == nil {
		s.query.definition.Aggregates = map[string]batch.Type{}
	}
	s.query.definition.Aggregates[call.Name] = result
	c.function = operator.Registered(call.Name, expr.Types(c.args), s.query.outside)
	c.key = c.function.Key + c.key
	return s.placeholder(c, result)
}

// readRegistered gives their types to the results of registered aggregates, once their stage has been added.
func (s *selection) readRegistered(calls []*computed) {
	for _, c := range calls {
		if t, ok := s.query.definition.Aggregates[c.syntax.Name]; ok {
			column, _ := c.result.Column()
			s.add(operator.Result{Name: c.syntax.Name, Column: column, Type: t})
			s.columns[column].Type, c.result = t, expr.Ref(column, t)
		}
	}
}
