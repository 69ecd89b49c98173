package sql

import (
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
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
		w.write(strings.Join(xslices.Map(e.Parts, w.name), "."))
	case *Literal:
		w.literal(e)
	case *Interval:
		if e.Unit == "" {
			w.write(w.spell("INTERVAL ", "CAST("), e.Value, w.spell("", " AS INTERVAL)"))
		} else {
			w.write("INTERVAL (", e.Value, ") ", strings.ToUpper(e.Unit))
		}
	case *Operation:
		w.operation(e)
	case *Call:
		w.call(e)
	case *Cast:
		w.cast(e)
	case *Case:
		w.write("CASE")
		w.clause(" ", e.Operand)
		for _, branch := range e.Whens {
			w.write(" WHEN ", branch.Condition, " THEN ", branch.Result)
		}
		w.clause(" ELSE ", e.Else)
		w.write(" END")
	case *Star:
		w.write(when(e.Table != "", QuoteName(e.Table)+"."), "*")
		list(w, " EXCLUDE (", e.Exclude, ")")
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

func (w *printer) cast(e *Cast) {
	name := e.Type.String()
	switch {
	case e.Date:
		name = "DATE"
	case e.Precision != nil:
		name += "(" + strconv.Itoa(*e.Precision) + ")"
	case e.Type == batch.Text:
		name = w.spell(name, "VARCHAR")
	}
	w.write(when(e.Try, "TRY_"), "CAST(", e.Value, " AS ", name, ")")
}

func (w *printer) operation(e *Operation) {
	if e.Op == "LIST" {
		w.write("[")
		list(w, "", e.Args, "")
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
		w.write("(NOT ", e.Args[0], ")")
	case len(e.Args) == 1 && !strings.HasPrefix(e.Op, "IS "):
		w.write(w.spell("(", ""), e.Op, "(", e.Args[0], w.spell("))", ")"))
	case e.Op == "<>":
		w.infix(w.spell(e.Op, "!="), e.Args)
	case e.Op == "LIKE":
		w.infix(w.spell(e.Op, "~~"), e.Args)
	default:
		w.infix(e.Op, e.Args)
	}
}

func (w *printer) infix(op string, args []Expr) {
	w.write("(", args[0], " ", op)
	switch {
	case op == "IN" || op == "NOT IN":
		list(w, " (", args[1:], ")")
	case op == "BETWEEN":
		w.write(" ", args[1], " AND ", args[2])
	case len(args) == 3:
		w.write(" ", args[1], " ESCAPE ", args[2])
	case len(args) == 2:
		w.write(" ", args[1])
	}
	w.write(")")
}

func (w *printer) access(e *Operation) {
	_, bare := e.Args[0].(*Literal) // a sign or a decimal point would bind otherwise
	w.write(when(bare, "("), e.Args[0], when(bare, ")"))
	switch e.Op {
	case ".":
		w.write(".", w.name(e.Args[1].(*Literal).Text))
	case "[]":
		w.write("[", e.Args[1], "]")
	default:
		w.write("[", e.Args[1], ":", e.Args[2], "]")
	}
}

func (w *printer) call(e *Call) {
	switch {
	case e.Star:
		w.write(w.spell(QuoteName(e.Name)+"(*", e.Name+"_star("))
	case e.Name == "coalesce":
		w.write(w.spell("coalesce(", "COALESCE("))
	default:
		w.write(w.name(e.Name), "(")
	}
	w.write(when(e.Distinct, "DISTINCT "))
	list(w, "", e.Args, "")
	list(w, " ORDER BY ", e.OrderBy, "")
	w.write(")")
	if e.Filter != nil {
		w.write(" FILTER (WHERE ", e.Filter, ")")
	}
	if over := e.Over; over != nil {
		w.write(" OVER (")
		list(w, "PARTITION BY ", over.PartitionBy, when(len(over.OrderBy) > 0, " "))
		list(w, "ORDER BY ", over.OrderBy, "")
		w.write(")")
	}
}
