package sql

import (
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// ColumnName returns the name of an output column that has no alias. It is DuckDB's for the common forms.
func ColumnName(e Expr) string {
	switch e := e.(type) {
	case *Name:
		return e.Parts[len(e.Parts)-1]
	case *Operation:
		if e.Op == "." {
			return e.Args[1].(*Literal).Text
		}
	}
	w := printer{naming: true}
	w.expr(e)
	return w.String()
}

// spell returns the canonical spelling, or DuckDB's when naming a column.
func (w *printer) spell(canonical, duck string) string {
	if w.naming {
		return duck
	}
	return canonical
}

func (w *printer) expr(e Expr) {
	switch e := e.(type) {
	case *Name:
		for i, part := range e.Parts {
			if i > 0 {
				w.write(".")
			}
			w.name(part)
		}
	case *Literal:
		w.literal(e)
	case *Interval:
		w.interval(e)
	case *Operation:
		w.operation(e)
	case *Call:
		w.call(e)
	case *Cast:
		w.cast(e)
	case *Case:
		w.caseExpr(e)
	case *Star:
		if e.Table != "" {
			w.write(QuoteName(e.Table), ".")
		}
		w.write("*")
		w.idents(" EXCLUDE (", e.Exclude)
	}
}

func (w *printer) literal(e *Literal) {
	switch e.Type {
	case batch.Text:
		w.write(QuoteText(e.Text))
	case batch.Boolean:
		w.write(w.spell(e.Text, "CAST('"+e.Text[:1]+"' AS BOOLEAN)"))
	default:
		w.write(e.Text)
	}
}

func (w *printer) interval(e *Interval) {
	if e.Unit == "" {
		w.clause(w.spell("INTERVAL ", "CAST("), e.Value)
		w.write(w.spell("", " AS INTERVAL)"))
		return
	}
	w.clause("INTERVAL (", e.Value)
	w.write(") ", strings.ToUpper(e.Unit))
}

func (w *printer) cast(e *Cast) {
	if e.Try {
		w.write("TRY_")
	}
	name := e.Type.String()
	switch {
	case e.Date:
		name = "DATE"
	case e.Precision != nil:
		name += "(" + strconv.Itoa(*e.Precision) + ")"
	case e.Type == batch.Text:
		name = w.spell(name, "VARCHAR")
	}
	w.clause("CAST(", e.Value)
	w.write(" AS ", name, ")")
}

func (w *printer) caseExpr(e *Case) {
	w.write("CASE")
	w.clause(" ", e.Operand)
	for _, when := range e.Whens {
		w.clause(" WHEN ", when.Condition)
		w.clause(" THEN ", when.Result)
	}
	w.clause(" ELSE ", e.Else)
	w.write(" END")
}

func (w *printer) operation(e *Operation) {
	if e.Op == "LIST" {
		w.write("[")
		list(w, "", e.Args, "", w.expr)
		w.write("]")
		return
	}
	switch first, _ := e.Args[0].(*Operation); {
	case e.Op == "." || e.Op == "[]" || e.Op == "[:]":
		w.access(e)
	case e.Op == "NOT" && first != nil && first.Op == "IS NULL":
		w.infix("IS NOT NULL", first.Args)
	case e.Op == "NOT" && first != nil && first.Op == "IN":
		w.infix("NOT IN", first.Args)
	case e.Op == "NOT":
		w.clause("(NOT ", e.Args[0])
		w.write(")")
	case len(e.Args) == 1 && !strings.HasPrefix(e.Op, "IS "):
		w.clause(w.spell("(", "")+e.Op+"(", e.Args[0])
		w.write(w.spell("))", ")"))
	case e.Op == "<>":
		w.infix(w.spell(e.Op, "!="), e.Args)
	case e.Op == "LIKE":
		w.infix(w.spell(e.Op, "~~"), e.Args)
	default:
		w.infix(e.Op, e.Args)
	}
}

func (w *printer) infix(op string, args []Expr) {
	w.clause("(", args[0])
	w.write(" ", op)
	switch {
	case op == "IN" || op == "NOT IN":
		list(w, " (", args[1:], ")", w.expr)
	case op == "BETWEEN":
		w.clause(" ", args[1])
		w.clause(" AND ", args[2])
	case len(args) == 3:
		w.clause(" ", args[1])
		w.clause(" ESCAPE ", args[2])
	case len(args) == 2:
		w.clause(" ", args[1])
	}
	w.write(")")
}

func (w *printer) access(e *Operation) {
	if _, bare := e.Args[0].(*Literal); bare {
		w.clause("(", e.Args[0]) // a sign or a decimal point would bind otherwise
		w.write(")")
	} else {
		w.expr(e.Args[0])
	}
	if e.Op == "." {
		w.write(".")
		w.name(e.Args[1].(*Literal).Text)
		return
	}
	w.clause("[", e.Args[1])
	if e.Op == "[:]" {
		w.clause(":", e.Args[2])
	}
	w.write("]")
}

func (w *printer) call(e *Call) {
	switch {
	case w.naming && e.Star:
		w.write(e.Name, "_star(")
	case w.naming && e.Name == "coalesce":
		w.write("COALESCE(")
	default:
		w.name(e.Name)
		w.write("(")
	}
	if e.Star {
		w.write(w.spell("*", ""))
	}
	if e.Distinct {
		w.write("DISTINCT ")
	}
	list(w, "", e.Args, "", w.expr)
	w.orders(" ORDER BY ", e.OrderBy)
	w.write(")")
	if e.Filter != nil {
		w.clause(" FILTER (WHERE ", e.Filter)
		w.write(")")
	}
	if e.Over == nil {
		return
	}
	w.write(" OVER (")
	list(w, "PARTITION BY ", e.Over.PartitionBy, "", w.expr)
	if len(e.Over.PartitionBy) > 0 && len(e.Over.OrderBy) > 0 {
		w.write(" ")
	}
	w.orders("ORDER BY ", e.Over.OrderBy)
	w.write(")")
}
