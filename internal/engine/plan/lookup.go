package plan

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

// TableDescriber is an [Environment] that describes a lookup table's file in another way than a source's.
type TableDescriber interface {
	DescribeTable(spec.Source) (spec.Source, error)
}

// tableRows is a lookup table as it was read.
type tableRows struct {
	rows    *batch.Batch
	encoded []byte
	hash    string
}

// tableUse is a lookup table in one join.
type tableUse struct {
	// stored is its place in the definition.
	stored int
	// tableRows is nil if the query is being loaded, and its definition only names the rows.
	*tableRows
}

// HashOf returns the name of a table's encoded rows.
func HashOf(encoded []byte) string { return fmt.Sprintf("%x", sha256.Sum256(encoded)) }

// HashFrom is HashOf for rows that are not in memory.
func HashFrom(encoded io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, encoded)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// Tables returns the encoded rows of the lookup tables that its queries name, by hash.
func (s *Script) Tables() map[string][]byte {
	tables := map[string][]byte{}
	for _, read := range s.tables {
		tables[read.hash] = read.encoded
	}
	return tables
}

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

// readTable names a lookup table in the query's definition.
func (c *compiler) readTable(table sql.Table, ctes *scope) *relation {
	source := c.findSource(table, ctes, true)
	same := func(t Table) bool { return t.File == source.file && t.Source.Name == source.Name }
	var use tableUse
	var stored Table
	if d, loading := c.script.env.(recorded); loading {
		stored, _ = xslices.Find(d.Tables, same)
	}
	if stored.Hash == "" {
		use.tableRows = c.rowsOf(table, source)
	}
	if stored.Hash == "" && stored.Rows == nil {
		stored = Table{Source: source.Source, File: source.file, Hash: use.hash, Size: int64(len(use.encoded)), Digests: map[string]string{}}
	}
	tables := &c.query.definition.Tables
	if use.stored = slices.IndexFunc(*tables, same); use.stored < 0 {
		use.stored, *tables = len(*tables), append(*tables, stored)
	}
	r := c.scanned(table, source.Source, &operator.Scan{Source: source.Name, Time: -1})
	r.table = &use
	r.markShapes(source.Source)
	return c.rename(r, source.short, source.alias)
}

// rowsOf reads a table once, however many of the script's joins use it.
func (c *compiler) rowsOf(at sql.Table, source named) *tableRows {
	key := [2]string{source.Name, fmt.Sprint(source.file)}
	if read := c.script.tables[key]; read != nil {
		return read
	}
	rows, err := c.script.env.ReadTable(source.Source)
	if err != nil {
		c.fail(at, "read the lookup table %s: %v", source.Name, err)
	}
	if !rows.Fits(source.Schema()) {
		c.fail(at, "the lookup table %s does not have the columns that were found in it", source.Name)
	}
	w := wire.Writer{Data: make([]byte, 0, rows.Size())}
	rows.Encode(&w)
	c.script.tables[key] = &tableRows{rows, w.Data, HashOf(w.Data)}
	return c.script.tables[key]
}

// newTable describes the table side of a join.
func (c *compiler) newTable(at sql.Node, side *relation, keys []int) *operator.Table {
	use := side.table
	stored, t := c.query.definition.Tables[use.stored], operator.NewTable(side.branches[0], side.schema(), keys)
	if t.Hash, t.Digest = stored.Hash, stored.Digests[t.View()]; t.Digest != "" || use.tableRows == nil {
		return t
	}
	var dropped operator.Tally
	if t.Digest, dropped = t.Sum(use.rows, use.encoded); dropped.Errors > 0 {
		c.fail(at, "the join fails for %d rows of the lookup table: %s", dropped.Errors, dropped.Problems[0])
	}
	if stored.Hash == "" {
		t.Use(t.Index(use.rows))
	} else {
		stored.Digests[t.View()] = t.Digest
	}
	return t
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
	stream.add(operator.Lookup{
		Table: c.newTable(j.syntax, table, keys[side]), Keys: keys[1-side], Condition: j.residual(starts), Outer: j.outer[1-side],
		Text: strings.TrimSuffix("look up "+table.columns[0].Table+" on "+strings.Join(text, ", "), " on "),
	}, table.columns...)
	return stream, starts
}
