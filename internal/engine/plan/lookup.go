package plan

import (
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

// maxTableBytes bounds a query's encoded lookup tables, which every node that runs it is sent.
const maxTableBytes = 10_000_000

// tableKind says how much one side of a join looks like a lookup table.
type tableKind int

const (
	notTable     tableKind = iota
	placedSource           // a finite file source with no watermark
	looseSource            // the same, with no nodes option
	quotedPath
)

func (c *compiler) tableKind(table sql.Table, ctes *scope) tableKind {
	switch table := table.(type) {
	case *sql.File:
		if !perNode(table.Path) {
			return quotedPath
		}
	case *sql.TableName:
		source, ok := c.script.source(table.Name)
		switch {
		case !ok || ctes.find(table.Name) != nil || source.Endless || source.Watermark != nil:
		case source.Options["path"] == "" || perNode(source.Options["path"]):
		case source.Nodes == "":
			return looseSource
		default:
			return placedSource
		}
	}
	return notTable
}

// suits reports whether a side of this kind is read as a lookup table when it is joined with a stream. Where it is
// not, both are streams, which may be of any size. A range of a stream is joined as the whole of it would be.
func (k tableKind) suits(stream *relation, ranged bool) bool {
	return k >= placedSource && (stream.endless || ranged) || k >= looseSource && stream.scattered || k == quotedPath && stream.declared
}

// readTable reads a lookup table into the query's definition.
func (c *compiler) readTable(table sql.Table, ctes *scope) *relation {
	source := c.findSource(table, ctes, true)
	rows, err := c.script.env.ReadTable(source.Source)
	if err != nil {
		c.fail(table, "read the lookup table %s: %v", source.Name, err)
	}
	if !rows.Fits(source.Columns) {
		c.fail(table, "the lookup table %s does not have the columns that were found in it", source.Name)
	}
	tables := &c.query.definition.Tables
	if !slices.ContainsFunc(*tables, func(t Table) bool { return t.File == source.file && t.Source.Name == source.Name }) {
		var w wire.Writer
		rows.Encode(&w)
		*tables = append(*tables, Table{Source: source.Source, File: source.file, Rows: w.Data})
	}
	if size := xslices.Sum(*tables, func(t Table) int { return len(t.Rows) }); size > maxTableBytes {
		c.fail(table, "the query's lookup tables take %s, and may take %s; trim this one, or with finite input "+
			"declare it as a source with a nodes option", spec.FormatSize(float64(size)), spec.FormatSize(maxTableBytes))
	}
	scan := &operator.Scan{Source: source.Name, Columns: source.Columns, Time: -1}
	r := &relation{columns: columnsOf(source.Columns), branches: []operator.Branch{{Scan: scan}}, table: rows}
	r.markShapes(source.Source)
	return c.rename(r, source.short, source.alias)
}

// planLookup plans a join with a lookup table, and returns where each side's columns start.
func (c *compiler) planLookup(j *joinPlan) (*relation, [2]int) {
	side := 1
	if j.sides[0].table != nil {
		side = 0
	}
	keys, text := j.takeKeys()
	table, stream := j.sides[side], j.sides[1-side]
	var starts [2]int
	starts[side] = len(stream.columns)
	rows, dropped := operator.Evaluate(table.branches[0].Steps, table.table, table.schema())
	if dropped.Errors > 0 {
		c.fail(j.syntax, "the join fails for %d rows of the lookup table: %s", dropped.Errors, dropped.Problems[0])
	}
	stream.add(operator.Lookup{
		Table: operator.NewTable(table.branches[0], rows, keys[side]), Keys: keys[1-side], Condition: j.residual(starts), Outer: j.outer[1-side],
		Text: strings.TrimSuffix("look up "+table.columns[0].Table+" on "+strings.Join(text, ", "), " on "),
	}, table.columns...)
	return stream, starts
}
