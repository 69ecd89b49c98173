package plan

import (
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// A role marks the columns that a sampling query carries along unseen.
type role int

const (
	plain role = iota
	sampleRate
	sampleWeight
)

// column is a relation's column, with what is known of its values.
type column struct {
	expr.Column
	time eventTime
	// node is set if it is the name of the node that read the row.
	node bool
	// implicit is set for a hidden column that a reader adds.
	implicit bool
	role     role
	lineage  lineage
	// numbering is the stage that numbered the rows in this column, if no stage has followed it.
	numbering *operator.Rank
	// constant is its value, if the select list that has just made it gave a constant.
	constant *expr.Expr
}

func (c column) fullName() string { return strings.TrimPrefix(c.Table+"."+c.Name, ".") }

func unnamed(t batch.Type) column { return column{Column: expr.Column{Type: t, Hidden: true}} }

// relation is a table in the making. Its methods add operators to it.
type relation struct {
	columns  []column
	branches []operator.Branch
	// table, if set, is the lookup table at which its one branch starts.
	table *tableUse
	// What it reads: a source with no end, one declared by name, or one that differs from node to node.
	endless, declared, scattered bool
	// scaled is set if it holds aggregates of sampled rows, which stand for all rows already.
	scaled bool
	// windows is set while its last two columns are the bounds from a HOP or a SESSION that GROUP BY may take over.
	windows *openWindows
}

func (r *relation) ref(i int) *expr.Expr {
	return expr.Ref(i, r.columns[i].Type).Shaped(r.columns[i].Shape)
}

func (r *relation) refs() []*expr.Expr { return xslices.Map(keys.Sequence[int](len(r.columns)), r.ref) }

func (r *relation) schema() batch.Schema {
	return xslices.Map(r.columns, func(col column) batch.Field { return batch.Field{Name: col.Name, Type: col.Type} })
}

// find returns the column with a role, or -1.
func (r *relation) find(role role) int {
	return slices.IndexFunc(r.columns, func(col column) bool { return col.role == role })
}

// absorb notes that the relation now reads all that another does.
func (r *relation) absorb(other *relation) {
	r.endless, r.declared, r.scattered = r.endless || other.endless, r.declared || other.declared, r.scattered || other.scattered
	r.scaled = r.scaled || other.scaled
}

// add appends a step to every branch, and the columns that the step appends.
func (r *relation) add(step operator.Step, columns ...column) {
	r.branches = slices.Clone(r.branches)
	for i, branch := range r.branches {
		r.branches[i].Steps = append(slices.Clip(branch.Steps), step)
	}
	r.columns = slices.Concat(r.columns, columns)
}

// derive returns an unnamed column that has what is known of an expression's values.
func (r *relation) derive(e *expr.Expr) column {
	col := unnamed(e.Type)
	col.Shape, col.lineage = e.Shape(), r.lineageOf(e)
	if i, ok := e.Column(); ok {
		col.time, col.node, col.numbering = r.columns[i].time, r.columns[i].node, r.columns[i].numbering
	} else if sum, ok := linearOf(e); ok && len(sum.added) == 1 && len(sum.subtracted) == 0 {
		col.time = r.columns[sum.added[0]].time.shifted(sum.constant)
	}
	return col
}

func (r *relation) project(columns []column, values []*expr.Expr) {
	r.add(operator.Project{Width: len(r.columns), Columns: values})
	r.columns = columns
}

func (r *relation) keepFirst(width int) { r.project(r.columns[:width:width], r.refs()[:width]) }

// place returns the column of each expression's values, having appended those that are not columns yet.
func (r *relation) place(values ...*expr.Expr) []int {
	places, columns, all := make([]int, len(values)), slices.Clone(r.columns), r.refs()
	for i, e := range values {
		places[i] = slices.IndexFunc(all, e.Equal)
		if places[i] < 0 {
			places[i], columns, all = len(all), append(columns, r.derive(e)), append(all, e)
		}
	}
	if len(all) > len(r.columns) {
		r.project(columns, all)
	}
	return places
}

// filter keeps the rows that meet a condition, if there is one.
func (r *relation) filter(condition *expr.Expr) {
	if condition == nil {
		return
	}
	for _, term := range condition.Conjuncts() {
		if i, most, ok := upperBound(term); ok && most > 0 && r.columns[i].numbering != nil {
			if rank := r.columns[i].numbering; rank.Keep == 0 || most < rank.Keep {
				rank.Keep = most
			}
		}
	}
	if r.windows != nil && r.windows.readBy(condition) {
		r.windows = nil
	}
	r.add(operator.Filter{Condition: condition, Text: condition.Describe(r.schema().Names())})
}

// upperBound recognises a comparison that puts a constant limit on an integer column.
func upperBound(term *expr.Expr) (column int, most int64, ok bool) {
	smaller, greater, strict, ok := inequality(term)
	if !ok {
		return 0, 0, false
	}
	column, isColumn := smaller.Column()
	most, isConstant := integerValue(greater, batch.BigInt)
	if strict {
		most--
	}
	return column, most, isColumn && isConstant
}

// inequality reads a comparison as smaller <= greater, or < if strict. An equality gives one of its two halves.
func inequality(term *expr.Expr) (smaller, greater *expr.Expr, strict, ok bool) {
	switch op := term.Op(); op {
	case "<", "<=", "=":
		return term.Args()[0], term.Args()[1], op == "<", true
	case ">", ">=":
		return term.Args()[1], term.Args()[0], op == ">", true
	}
	return nil, nil, false, false
}

func (r *relation) input(clock operator.Clock) operator.Input {
	return operator.Input{Branches: r.branches, Types: r.schema().Types(), Clock: clock}
}

// restart makes the relation the output of a stage.
func (r *relation) restart(stage *operator.Stage, columns []column) {
	for i := range columns {
		columns[i].numbering = nil
	}
	r.columns, r.branches, r.windows = columns, []operator.Branch{{Stage: stage}}, nil
	stage.Output = r.schema().Types()
}

// rank sorts and numbers the rows, and returns the column of their numbers.
func (r *relation) rank(rank *operator.Rank, clock operator.Clock, text string) int {
	stage := &operator.Stage{Operator: rank, Inputs: []operator.Input{r.input(clock)}, Text: text}
	r.restart(stage, append(heldUntil(r.columns, clock, clock.Lag), unnamed(batch.BigInt)))
	r.columns[len(r.columns)-1].numbering = rank
	return len(r.columns) - 1
}

func atSource(b operator.Branch) bool { return b.Scan != nil }

// keyedByNode reports whether any of the columns is the node's name.
func (r *relation) keyedByNode(columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool { return r.columns[i].node })
}

// visible returns the columns that * stands for.
func (r *relation) visible() []int {
	return slices.DeleteFunc(keys.Sequence[int](len(r.columns)), func(i int) bool { return r.columns[i].Hidden })
}
