package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// declaredComputed returns a statement's computed columns, which have no types yet.
func declaredComputed(statement *sql.CreateSource) []spec.Derived {
	var columns []spec.Derived
	for _, column := range statement.Computed {
		next, _ := xslices.Find(statement.Columns, func(def sql.ColumnDef) bool { return def.Name.Pos > column.Name.Pos })
		columns = append(columns, spec.Derived{Name: column.Name.Text, Expression: sql.Format(column.Value), Before: next.Name.Text})
	}
	return columns
}

// derive gives a source, whose decoded columns are known, its computed ones and the hidden ones that it uses itself.
func (s *Script) derive(source spec.Source, statement *sql.CreateSource) spec.Source {
	source.Derived = declaredComputed(statement)
	var names []string
	for i, d := range source.Derived {
		switch name := statement.Computed[i].Name; {
		case source.Columns.Index(d.Name) >= 0:
			s.syntax.Fail(name, "the input has a column %s already; give the computed one another name", d.Name)
		case spec.HiddenColumns().Index(d.Name) >= 0:
			s.syntax.Fail(name, "%s is a hidden column; give the computed one another name", d.Name)
		}
		names = append(names, sql.Names(d.Expression)...)
	}
	if source.Watermark != nil {
		names = append(names, strings.ToLower(source.Watermark.Column))
	}
	source = source.WithHidden(names...)
	binder := derived.NewBinder(source)
	for i, column := range statement.Computed {
		source.Derived[i].Type = binder.Bind(column.Name.Text, s.syntax, column.Value).Value.Type
	}
	return source
}

// compileNew plans a query that has not been stored.
func (s *Script) compileNew(definition Definition, syntax *sql.Query) (q *Query) {
	s.withHidden(syntax, func(hidden []string) {
		definition.Hidden = hidden
		q = s.compile(definition, syntax)
	})
	return q
}

// withHidden plans a query with the hidden columns that it cannot do without, last of all. Any other such name is its
// own, as of an alias, and keeps that meaning.
func (s *Script) withHidden(query *sql.Query, plan func(hidden []string)) {
	names := s.namesIn(query)
	var hidden []string
	for _, name := range spec.HiddenColumns().Names() {
		if names[name] && name != nodeName {
			hidden = append(hidden, name)
		}
	}
	plans := func(hidden []string) bool { return sql.Catch(func() { plan(hidden) }) == nil }
	if len(hidden) > 0 && plans(nil) {
		return
	}
	for _, name := range slices.Clone(hidden) {
		if fewer := xslices.Without(hidden, func(other string) bool { return other == name }); len(fewer) > 0 && plans(fewer) {
			hidden = fewer
		}
	}
	plan(hidden)
}

// scanned returns a relation of all of a source's columns.
func (c *compiler) scanned(at sql.Node, source spec.Source, scan *operator.Scan) *relation {
	computed, err := derived.Load(source)
	c.script.check(err, nil, at)
	scan.Columns, scan.Computed = source.Schema(), computed
	r := &relation{columns: columnsOf(scan.Columns), branches: []operator.Branch{{Scan: scan}}}
	for i, field := range scan.Columns {
		col := &r.columns[i]
		col.Hidden = source.UsesHidden(field.Name)
		col.implicit = col.Hidden
		if col.Hidden && field.Name == nodeName {
			col.Name, col.node = "", true // the scan adds the one that is named
		}
	}
	for _, column := range computed {
		r.columns[column.Place].Shape = column.Value.Shape()
		if i, bare := column.Value.Column(); bare {
			r.columns[column.Place].node = r.columns[i].node
		}
	}
	return r
}

// timeDefinition returns the derived columns on which a source's event time rests.
func timeDefinition(source spec.Source) []string {
	var parts []string
	names := derived.TimeRestsOn(source)
	for _, d := range source.Derived {
		if slices.Contains(names, strings.ToLower(d.Name)) {
			parts = append(parts, d.Name+" "+d.Expression)
		}
	}
	return parts
}

// checkSameTimes refuses a cut-over, which is at a time, between queries that give one row different times.
func (q *Query) checkSameTimes(next *Query) error {
	for _, was := range q.Inputs {
		for _, now := range next.Inputs {
			if strings.EqualFold(was.Source.Name, now.Source.Name) && !slices.Equal(timeDefinition(was.Source), timeDefinition(now.Source)) {
				return fmt.Errorf("the time of %s is computed in another way", now.Source.Name)
			}
		}
	}
	return nil
}
