package operator

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Lookup joins each row with those of a table, whose columns it appends.
type Lookup struct {
	Table *Table
	Keys  []int
	// Condition, if set, is what a pair must meet beside equal keys.
	Condition *expr.Expr
	// Outer keeps a row that has no match.
	Outer  bool
	Text   string
	needed []bool
}

// Table is a lookup table as one join uses it. A graph can be built without its rows, which a node lends with Use.
type Table struct {
	// Hash names the rows as they were read. It is empty if the table came with them.
	Hash string
	// Digest stands for the rows that the join sees, and its keys. See Sum.
	Digest string

	steps   []Step
	schema  batch.Schema
	keys    []int
	meaning meaning
	index   atomic.Pointer[Index]
}

// Index is a table's rows by key. It is read-only.
type Index struct {
	rows *batch.Batch
	keys *keys.Table
	// next has the row after each that has the same key, or -1.
	next []int32
}

// NewTable describes the rows that a branch gives, which are found by the given columns.
func NewTable(from Branch, schema batch.Schema, keyColumns []int) *Table {
	m := from.Scan.define().through(from.Steps)
	t := &Table{steps: from.Steps, schema: schema, keys: keyColumns, meaning: m.after("indexed by %q", m.of(keyColumns...))}
	t.meaning.columns = m.columns[:len(schema)]
	return t
}

// View is equal for tables that make the same index of the same rows.
func (t *Table) View() string { return digest(fmt.Sprintf("%s %q", t.meaning.rows, t.meaning.columns)) }

func (t *Table) evaluate(read *batch.Batch) (*batch.Batch, Tally) {
	if len(t.steps) == 0 {
		return read, Tally{}
	}
	return Evaluate(t.steps, read, t.schema)
}

// Sum returns the table's Digest, and the rows for which its steps fail, given the rows as read and their encoding.
func (t *Table) Sum(read *batch.Batch, encoded []byte) (string, Tally) {
	rows, dropped := t.evaluate(read)
	if rows != read {
		var w wire.Writer
		rows.Encode(&w)
		encoded = w.Data
	}
	sum := sha256.New()
	sum.Write(encoded)
	fmt.Fprint(sum, t.keys)
	return hex.EncodeToString(sum.Sum(nil)), dropped
}

// Index indexes the rows as they were read. It shares them, unless the join filters them or computes a key.
func (t *Table) Index(read *batch.Batch) *Index {
	x := new(Index)
	x.rows, _ = t.evaluate(read)
	x.keys, x.next = keys.IndexRows(&batch.Batch{Len: x.rows.Len, Columns: pick(x.rows, t.keys)})
	return x
}

// Use has the join look in an index from its next batch on. It is safe while the graph runs.
func (t *Table) Use(x *Index) { t.index.Store(x) }

// EdgeTables returns the tables whose rows an input's edge must be lent.
func (g *Graph) EdgeTables(input int) (tables []*Table) {
	for _, f := range g.feedsOf(input) {
		tables = append(tables, stepTables(f.steps)...)
	}
	return tables
}

// RootTables returns those that the root must be lent.
func (g *Graph) RootTables() (tables []*Table) {
	for _, s := range g.stages {
		for _, out := range s.outlets {
			tables = append(tables, stepTables(out.steps)...)
		}
	}
	return tables
}

func stepTables(steps []Step) (tables []*Table) {
	for _, step := range steps {
		if lookup, ok := step.(Lookup); ok && lookup.Table.Hash != "" {
			tables = append(tables, lookup.Table)
		}
	}
	return tables
}

func (s Lookup) text() string { return s.Text }

func (s Lookup) define(in meaning) meaning {
	table := s.Table.meaning
	pairs := meaning{in.rows, slices.Concat(in.columns, table.columns)}
	return in.after("look up %q in %s if %s outer %t", in.of(s.Keys...), table.rows, pairs.value(s.Condition), s.Outer).adding(table.columns...)
}

func (s Lookup) prune(needed []bool) (Step, []bool) {
	s.needed = needed
	reads := with(withCondition(needed, s.Condition), s.Keys...)
	return s, reads[:len(needed)-len(s.Table.schema)]
}

func (s Lookup) apply(p *pass, in flow, next func(flow) error) error {
	x := s.Table.index.Load()
	if x == nil {
		return fmt.Errorf("%s: %w", s.Text, errMissing)
	}
	pairs := pairing{
		sides: [2]*batch.Batch{in.Batch, x.rows}, origins: in.origins,
		condition: s.Condition, needed: s.needed, pass: p, next: next,
	}
	if s.Outer {
		pairs.matched[0] = make([]bool, in.Len)
	}
	for row, match := range x.keys.Find(nil, pick(in.Batch, s.Keys), in.Len) {
		for ; match >= 0; match = x.next[match] {
			pairs.add(int32(row), match)
		}
		if s.Outer {
			pairs.add(int32(row), -1)
		}
	}
	return pairs.flush()
}
