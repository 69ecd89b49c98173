package sql

import (
	"fmt"
	"strings"
)

// Format writes a *Query, a Table or an Expr in one canonical form, which parses back to the same tree. Spacing, comments,
// the case of keywords and spare brackets leave no trace in it.
func Format(n Node) string {
	var w printer
	switch n := n.(type) {
	case *Query:
		w.query(n)
	case Table:
		w.table(n)
	case Expr:
		w.expr(n)
	default:
		panic(fmt.Sprintf("sql: cannot format %T", n))
	}
	return w.String()
}

type printer struct {
	strings.Builder
	// naming selects DuckDB's spellings, for the default names of columns.
	naming bool
}

func (w *printer) write(parts ...string) {
	for _, part := range parts {
		w.WriteString(part)
	}
}

// list writes the items between open and end, or nothing if there are none.
func list[T any](w *printer, open string, items []T, end string, write func(T)) {
	for _, item := range items {
		w.write(open)
		write(item)
		open = ", "
	}
	if len(items) > 0 {
		w.write(end)
	}
}

func (w *printer) name(name string) {
	if w.naming {
		w.write(quoteIf(name, duckKeywords))
	} else {
		w.write(QuoteName(name))
	}
}

func (w *printer) idents(open string, names []Ident) {
	list(w, open, names, ")", func(n Ident) { w.name(n.Text) })
}

func (w *printer) clause(keyword string, e Expr) {
	if e != nil {
		w.write(keyword)
		w.expr(e)
	}
}

func (w *printer) query(q *Query) {
	list(w, "WITH ", q.With, " ", func(c CTE) {
		w.name(c.Name.Text)
		w.idents(" (", c.Columns)
		w.write(" AS (")
		w.query(c.Query)
		w.write(")")
	})
	for i, s := range q.Selects {
		if i > 0 {
			w.write(" UNION ALL ")
		}
		w.branch(s)
	}
	w.orders(" ORDER BY ", q.OrderBy)
	w.clause(" LIMIT ", q.Limit)
	w.clause(" OFFSET ", q.Offset)
}

func (w *printer) branch(s *Select) {
	w.write("SELECT ")
	if s.Distinct {
		w.write("DISTINCT ")
	}
	list(w, "", s.Items, "", func(item Item) {
		w.expr(item.Expr)
		w.alias(Alias{Name: item.Alias})
	})
	if s.From != nil {
		w.write(" FROM ")
		w.table(s.From)
	}
	w.clause(" WHERE ", s.Where)
	list(w, " GROUP BY ", s.GroupBy, "", w.expr)
	if s.GroupAll {
		w.write(" GROUP BY ALL")
	}
	w.clause(" HAVING ", s.Having)
	w.clause(" QUALIFY ", s.Qualify)
}

func (w *printer) orders(open string, orders []Order) {
	list(w, open, orders, "", func(o Order) {
		if _, all := o.Expr.(*Star); all {
			w.write("ALL")
		} else {
			w.expr(o.Expr)
		}
		if o.Descending {
			w.write(" DESC")
		}
		if o.NullsFirst {
			w.write(" NULLS FIRST")
		}
	})
}

func (w *printer) alias(a Alias) {
	if a.Name.Text != "" {
		w.write(" AS ")
		w.name(a.Name.Text)
		w.idents(" (", a.Columns)
	}
}

func (w *printer) table(t Table) {
	switch t := t.(type) {
	case *TableName:
		w.write(quoteIf(t.Name, reserved+"VALUES "))
		w.alias(t.Alias)
	case *File:
		w.write(QuoteText(t.Path))
		w.alias(t.Alias)
	case *Subquery:
		w.write("(")
		w.query(t.Query)
		w.write(")")
		w.alias(t.Alias)
	case *Unnest:
		w.clause("unnest(", t.List)
		w.write(")")
		w.alias(t.Alias)
	case *TableCall:
		w.write(quoteIf(t.Name, reserved+"UNNEST VALUES "), "(")
		w.innerTable(t.Input)
		list(w, ", ", t.Args, "", w.expr)
		w.write(")")
		list(w, " (", t.Columns, ")", func(c ColumnDef) { w.write(QuoteName(c.Name.Text), " ", c.Type.String()) })
		w.alias(t.Alias)
	case *Join:
		w.table(t.Left)
		w.write(" ", string(t.Kind), " JOIN ")
		w.innerTable(t.Right)
		w.clause(" ON ", t.On)
		w.idents(" USING (", t.Using)
	}
}

func (w *printer) innerTable(t Table) {
	if _, join := t.(*Join); join {
		w.write("(")
		defer w.write(")")
	}
	w.table(t)
}
