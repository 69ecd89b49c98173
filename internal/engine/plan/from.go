package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// scope is the CTEs that can be named, innermost first.
type scope struct {
	cte   sql.CTE
	outer *scope
}

func (s *scope) find(name string) *scope {
	for s != nil && !strings.EqualFold(s.cte.Name.Text, name) {
		s = s.outer
	}
	return s
}

func (s *scope) names() []string {
	if s == nil {
		return nil
	}
	return append(s.outer.names(), s.cte.Name.Text)
}

// planTable plans part of a FROM clause. A join takes from where the conditions that it can apply.
func (c *compiler) planTable(table sql.Table, ctes *scope, where *conditions) *relation {
	c.tables++
	if c.tables > maxTables {
		c.fail(table, "the query has over %d tables once its CTEs are written out; split it", maxTables)
	}
	switch table := table.(type) {
	case *sql.Join:
		return c.planJoin(table, ctes, where)
	case *sql.TableCall:
		return c.planTableCall(table, ctes)
	case *sql.Subquery:
		return c.rename(c.planQuery(table.Query, ctes, false), "", table.Alias)
	case *sql.Unnest:
		c.fail(table, "unnest needs a table before it, as in FROM t, unnest(t.tags) AS u(tag)")
	case *sql.TableName:
		if found := ctes.find(table.Name); found != nil {
			return c.planCTE(found, table.Alias)
		}
		if view, found := c.script.view(table.Name); found {
			return c.planView(view, table)
		}
	}
	return c.planScan(table, ctes, operator.TimelyRows)
}

func (c *compiler) planCTE(found *scope, alias sql.Alias) *relation {
	r := c.planQuery(found.cte.Query, found.outer, false)
	c.rename(r, "", sql.Alias{Name: found.cte.Name, Columns: found.cte.Columns})
	return c.rename(r, found.cte.Name.Text, alias)
}

// rename gives a relation its alias, or else its own name.
func (c *compiler) rename(r *relation, name string, alias sql.Alias) *relation {
	name = cmp.Or(alias.Name.Text, name)
	r.columns = slices.Clone(r.columns)
	for i := range r.columns {
		r.columns[i].Table = name
	}
	visible := r.visible()
	for i, column := range alias.Columns {
		if i == len(visible) {
			c.fail(column, "%s has only %d columns to name", name, len(visible))
		}
		r.columns[visible[i]].Name = column.Text
	}
	return r
}

// named is a source as a FROM clause names it.
type named struct {
	spec.Source
	file  bool
	short string // what qualifies its columns if it has no alias
	alias sql.Alias
}

// findSource finds or describes the source that a name or a path stands for.
func (c *compiler) findSource(table sql.Table, ctes *scope, asTable bool) named {
	if name, ok := table.(*sql.TableName); ok {
		source, ok := c.script.source(name.Name)
		if !ok || ctes.find(name.Name) != nil {
			c.script.unknown("source", name.Name, name, "; declare it with CREATE SOURCE, or put a file's path in single quotes", ctes.names()...)
		}
		return named{Source: source, short: name.Name, alias: name.Alias}
	}
	file, ok := table.(*sql.File)
	if !ok {
		c.fail(table, "a source or a file is needed here")
	}
	source, known := xslices.Find(c.script.files, func(s spec.Source) bool { return s.Name == file.Path })
	if !known || asTable {
		options := spec.Options{"connector": "file", "path": file.Path}
		describe := c.script.env.Describe
		if asTable {
			options["follow"] = "false"
			if env, ok := c.script.env.(TableDescriber); ok {
				describe = env.DescribeTable
			}
		}
		var err error
		source, err = describe(spec.Source{Name: file.Path, Options: options})
		c.script.check(err, nil, file)
		if source.Name = file.Path; !asTable {
			c.script.files = append(c.script.files, source)
		}
	}
	short, _, _ := strings.Cut(path.Base(file.Path), ".")
	return named{Source: source, file: true, short: short, alias: file.Alias}
}

// inputNumber returns the source's place among the query's inputs.
func (c *compiler) inputNumber(source named) int {
	q := c.query
	list := &q.definition.Sources
	if source.file {
		list = &q.definition.Files
	}
	same := func(other spec.Source) bool {
		return other.Name == source.Name && other.Options["path"] == source.Options["path"]
	}
	if !slices.ContainsFunc(*list, same) {
		*list = append(*list, source.Source)
	}
	if i := slices.IndexFunc(q.Inputs, func(in Input) bool { return same(in.Source) }); i >= 0 {
		return i
	}
	read := source.WithHidden(q.definition.Hidden...)
	read.Nodes = read.Nodes.And(q.Options.Nodes)
	q.Inputs = append(q.Inputs, Input{Source: read})
	return len(q.Inputs) - 1
}

func columnsOf(schema batch.Schema) []column {
	return xslices.Map(schema, func(field batch.Field) column {
		return column{Column: expr.Column{Name: field.Name, Type: field.Type, Shape: expr.Shape{Input: field.Type == batch.JSON}}}
	})
}

// markShapes gives a source's objects and dates their shapes. Declared dates lose any time of day, as in a cast.
func (r *relation) markShapes(source spec.Source) {
	schema := source.Schema()
	for _, field := range source.Columns {
		r.columns[schema.Index(field.Name)].Shape.Outline = source.Outlines[field.Name]
	}
	if len(source.Dates) == 0 {
		return
	}
	values := r.refs()
	for _, name := range source.Dates {
		i := schema.Index(name)
		if i < 0 || r.columns[i].Type != batch.Timestamp {
			continue // a damaged definition
		}
		r.columns[i].Shape = expr.Shape{Date: true}
		if r.columns[i].time.timeline == nil { // a function would lose the watermark
			values[i] = expr.Call("date", values[i])
		}
	}
	if !source.Detected {
		r.project(r.columns, values)
	}
}

func perNode(path string) bool { return strings.Contains(path, spec.EachNode) }

func (c *compiler) planScan(table sql.Table, ctes *scope, kind operator.ScanKind) *relation {
	source := c.findSource(table, ctes, false)
	scan := &operator.Scan{Input: c.inputNumber(source), Source: source.Name, Kind: kind, Time: -1, Sampled: c.sampling()}
	input := &c.query.Inputs[scan.Input]
	var r *relation
	if kind == operator.RejectedRows {
		scan.Columns, input.ReadsRejects = operator.RejectSchema(), true
		r = &relation{columns: columnsOf(scan.Columns), branches: []operator.Branch{{Scan: scan}}}
	} else {
		r = c.scanned(table, input.Source, scan)
	}
	r.endless, r.declared, r.scattered = source.Endless, !source.file, source.Nodes != "" || perNode(source.Options["path"])
	if source.Watermark != nil && kind != operator.RejectedRows {
		scan.Time = scan.Columns.Index(source.Watermark.Column)
	}
	if scan.Time >= 0 && kind == operator.TimelyRows {
		r.columns[scan.Time].time.timeline = &timeline{lag: 1, early: 1, step: 1, scans: []*operator.Scan{scan}}
		r.columns[scan.Time].lineage.time = true
	}
	r.columns = append(r.columns, column{Column: expr.Column{Name: nodeName, Type: batch.Text, Hidden: true}, node: true})
	if scan.Sampled {
		r.columns = append(r.columns, sampleColumns()...)
	}
	if kind != operator.RejectedRows {
		r.markShapes(source.Source)
	}
	return c.rename(r, source.short, source.alias)
}

func sampleColumns() []column {
	rate, weight := unnamed(batch.Double), unnamed(batch.BigInt)
	rate.role, weight.role = sampleRate, sampleWeight
	return []column{rate, weight}
}

// unnest appends a column with the items of a list, and returns their values.
func (r *relation) unnest(list *expr.Expr) *expr.Expr {
	text := "unnest " + list.Describe(r.schema().Names())
	r.add(operator.Unnest{Column: r.place(list)[0], Text: text}, unnamed(batch.JSON))
	r.windows = nil
	return r.ref(len(r.columns) - 1)
}

func (c *compiler) bindList(b *expr.Binder, e sql.Expr) *expr.Expr {
	list := b.Bind(e)
	if list.Type != batch.JSON && list.Type != batch.Text {
		c.fail(e, "unnest needs a list or a JSON array, not %s", list.Type)
	}
	c.script.syntax.At(e, func() { list = expr.Cast(list, batch.JSON) })
	return list
}

// planUnnest plans FROM t, unnest(list).
func (c *compiler) planUnnest(r *relation, join *sql.Join, unnest *sql.Unnest) {
	if join.Kind != sql.CrossJoin && join.Kind != sql.InnerJoin || join.Using != nil {
		c.fail(join, "join with unnest by a comma or CROSS JOIN; to keep rows with no items, unnest a list that holds one NULL")
	}
	list := c.bindList(c.binder(r, nil), unnest.List)
	item := expr.Item(list, r.unnest(list))
	named := column{Column: expr.Column{Table: unnest.Alias.Name.Text, Name: "unnest", Type: item.Type, Shape: item.Shape()}}
	switch alias := unnest.Alias; {
	case len(alias.Columns) > 1:
		c.fail(alias.Columns[1], "unnest gives only one column")
	case len(alias.Columns) == 1:
		named.Name = alias.Columns[0].Text
	case alias.Name.Text != "":
		named.Name = alias.Name.Text
	}
	r.project(append(slices.Clone(r.columns), named), append(r.refs(), item))
	r.filter(bindCondition(c.binder(r, nil), join.On))
}
