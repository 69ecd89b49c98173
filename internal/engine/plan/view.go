package plan

import (
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Viewer is an [Environment] in which views were declared before the script.
type Viewer interface {
	View(name string) (spec.View, bool)
}

func findView(views []spec.View, name string) (spec.View, bool) {
	return xslices.Find(views, func(v spec.View) bool { return strings.EqualFold(v.Name, name) })
}

func (d recorded) View(name string) (spec.View, bool) { return findView(d.Views, name) }

func (s *Script) view(name string) (spec.View, bool) {
	view, found := findView(s.Views, name)
	redeclared := slices.ContainsFunc(s.Sources, func(source spec.Source) bool { return strings.EqualFold(source.Name, name) })
	if env, ok := s.env.(Viewer); ok && !found && !redeclared {
		return env.View(name)
	}
	return view, found
}

func (s *Script) addView(statement *sql.CreateView) {
	s.declare(statement.Name)
	view := spec.View{Name: statement.Name.Text, Select: sql.Format(statement.Query)}
	for _, column := range statement.Columns {
		view.Columns = append(view.Columns, column.Text)
	}
	s.Views = append(s.Views, view)
}

// checkView plans a view by itself, to find its faults where they are written, and what it uses.
func (s *Script) checkView(statement *sql.CreateView) {
	c := &compiler{script: s, viewing: []string{statement.Name.Text}}
	s.withHidden(statement.Query, func(hidden []string) {
		c.query = &Query{Limit: -1, definition: Definition{Dialect: dialect, Hidden: hidden}, outside: new(operator.Outside)}
		c.viewing, c.tables, c.expressions = c.viewing[:1], 0, 0
		c.planCTE(&scope{cte: sql.CTE{Name: statement.Name, Columns: statement.Columns, Query: statement.Query}}, sql.Alias{})
	})
	d := c.query.definition
	var uses []string
	for _, source := range slices.Concat(d.Sources, recorded{d}.tableSources(false)) {
		uses = append(uses, strings.ToLower(source.Name))
	}
	for _, view := range d.Views {
		uses = append(uses, strings.ToLower(view.Name))
	}
	s.ViewUses[statement.Name.Text] = uses
}

// planView plans a view as a CTE that sees no others, and keeps its text in the query's definition.
func (c *compiler) planView(view spec.View, at *sql.TableName) *relation {
	if slices.ContainsFunc(c.viewing, func(name string) bool { return strings.EqualFold(name, view.Name) }) {
		c.fail(at, "the view %s would read itself", view.Name)
	}
	if _, known := findView(c.query.definition.Views, view.Name); !known {
		c.query.definition.Views = append(c.query.definition.Views, view)
	}
	return c.rename(c.expandView(view), view.Name, at.Alias)
}

func (c *compiler) expandView(view spec.View) *relation {
	syntax, query, err := parseSelect("view "+view.Name, view.Select)
	sql.Check(err)
	outer, viewing := c.script.syntax, c.viewing
	defer func() { c.script.syntax, c.viewing = outer, viewing }()
	c.script.syntax, c.viewing = syntax, append(slices.Clip(viewing), view.Name)
	columns := xslices.Map(view.Columns, func(name string) sql.Ident { return sql.Ident{Text: name} })
	return c.planCTE(&scope{cte: sql.CTE{Name: sql.Ident{Text: view.Name}, Columns: columns, Query: query}}, sql.Alias{})
}

// namesIn returns the names in a query, and in the views that those may stand for.
func (s *Script) namesIn(query *sql.Query) map[string]bool {
	names := map[string]bool{}
	for texts := []string{sql.Format(query)}; len(texts) > 0; texts = texts[1:] {
		for _, name := range sql.Names(texts[0]) {
			if names[name] {
				continue
			}
			names[name] = true
			if view, found := s.view(name); found {
				texts = append(texts, view.Select)
			}
		}
	}
	return names
}
