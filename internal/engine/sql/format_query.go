package sql

import (
	"fmt"
	"strings"
)

// Format writes a *Query, a Table or an Expr in one canonical form, which parses back to the same tree. Spacing, comments,
// the case of keywords and spare brackets leave no trace in it.
func Format(n Node) string {
	var w printer
	w.write(n)
	return w.String()
}

type printer struct {
	strings.Builder
	// naming selects DuckDB's spellings, for the default names of columns.
	naming bool
}

// write writes strings as they are, and parts of the tree in canonical form.
func (w *printer) write(parts ...any) {
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			w.WriteString(part)
		case Ident:
			w.write(w.name(part.Text))
		case Alias:
			if part.Name.Text != "" {
				w.write(" AS ", part.Name)
				list(w, " (", part.Columns, ")")
			}
		case Item:
			w.write(part.Expr, Alias{Name: part.Alias})
		case ColumnDef:
			w.write(part.Name, " ", part.Type.String())
		case CTE:
			w.write(part.Name)
			list(w, " (", part.Columns, ")")
			w.write(" AS (", part.Query, ")")
		case Order:
			w.order(part)
		case *Query:
			w.query(part)
		case Table:
			w.table(part)
		case Expr:
			w.expr(part)
		default:
			panic(fmt.Sprintf("sql: cannot format %T", part))
		}
	}
}

// list writes the items between open and end, or nothing if there are none.
func list[T any](w *printer, open string, items []T, end string) {
	for _, item := range items {
		w.write(open, item)
		open = ", "
	}
	w.write(when(len(items) > 0, end))
}

// when returns the text if a condition holds, and otherwise none.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (w *printer) name(name string) string {
	if w.naming {
		return quoteIf(name, duckKeywords)
	}
	return QuoteName(name)
}

func (w *printer) clause(keyword string, e Expr) {
	if e != nil {
		w.write(keyword, e)
	}
}

func (w *printer) query(q *Query) {
	list(w, "WITH ", q.With, " ")
	for i, s := range q.Selects {
		w.write(when(i > 0, " UNION ALL "))
		w.branch(s)
	}
	list(w, " ORDER BY ", q.OrderBy, "")
	w.clause(" LIMIT ", q.Limit)
	w.clause(" OFFSET ", q.Offset)
}

func (w *printer) branch(s *Select) {
	w.write("SELECT ", when(s.Distinct, "DISTINCT "))
	list(w, "", s.Items, "")
	if s.From != nil {
		w.write(" FROM ", s.From)
	}
	w.clause(" WHERE ", s.Where)
	list(w, " GROUP BY ", s.GroupBy, "")
	w.write(when(s.GroupAll, " GROUP BY ALL"))
	w.clause(" HAVING ", s.Having)
	w.clause(" QUALIFY ", s.Qualify)
}

func (w *printer) order(o Order) {
	if _, all := o.Expr.(*Star); all {
		w.write("ALL")
	} else {
		w.write(o.Expr)
	}
	w.write(when(o.Descending, " DESC"), when(o.NullsFirst, " NULLS FIRST"))
}

func (w *printer) table(t Table) {
	switch t := t.(type) {
	case *TableName:
		w.write(quoteIf(t.Name, reserved+"VALUES "), t.Alias)
	case *File:
		w.write(QuoteText(t.Path), t.Alias)
	case *Subquery:
		w.write("(", t.Query, ")", t.Alias)
	case *Unnest:
		w.write("unnest(", t.List, ")", t.Alias)
	case *TableCall:
		w.write(quoteIf(t.Name, reserved+"UNNEST VALUES "), "(")
		w.innerTable(t.Input)
		list(w, ", ", t.Args, "")
		w.write(")")
		list(w, " (", t.Columns, ")")
		w.write(t.Alias)
	case *Join:
		w.write(t.Left, " ", string(t.Kind), " JOIN ")
		w.innerTable(t.Right)
		w.clause(" ON ", t.On)
		list(w, " USING (", t.Using, ")")
	}
}

func (w *printer) innerTable(t Table) {
	_, join := t.(*Join)
	w.write(when(join, "("), t, when(join, ")"))
}
