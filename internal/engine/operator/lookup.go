package operator

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// Lookup joins each row with those of a fixed table, whose columns it appends.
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

// Table is a lookup table, indexed by key. It is read-only.
type Table struct {
	rows    *batch.Batch
	index   *keys.Table
	matches [][]int32 // by key
	digest  [sha256.Size]byte
	meaning meaning
}

// NewTable indexes the rows that a branch gave, by the given columns.
func NewTable(from Branch, rows *batch.Batch, keyColumns []int) *Table {
	var w wire.Writer
	rows.Encode(&w)
	columns := pick(rows, keyColumns)
	t := &Table{rows: rows, index: keys.NewTable(batch.Types(columns)), digest: sha256.Sum256(fmt.Append(w.Data, keyColumns))}
	m := from.Scan.define().through(from.Steps)
	t.meaning = m.after("indexed by %q", m.of(keyColumns...))
	t.meaning.columns = m.columns[:len(rows.Columns)]
	ids := t.index.Add(nil, columns, rows.Len)
	t.index.Index()
	t.matches = make([][]int32, t.index.Len())
	for row, id := range ids {
		if !anyNull(columns, row) {
			t.matches[id] = append(t.matches[id], int32(row))
		}
	}
	return t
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
	return s, reads[:len(needed)-len(s.Table.rows.Columns)]
}

func (s Lookup) apply(p *pass, in flow, next func(flow) error) error {
	pairs := pairing{
		sides: [2]*batch.Batch{in.Batch, s.Table.rows}, origins: in.origins,
		condition: s.Condition, needed: s.needed, pass: p, next: next,
	}
	if s.Outer {
		pairs.matched[0] = make([]bool, in.Len)
	}
	for row, id := range s.Table.index.Find(nil, pick(in.Batch, s.Keys), in.Len) {
		if id >= 0 {
			for _, match := range s.Table.matches[id] {
				pairs.add(int32(row), match)
			}
		}
		if s.Outer {
			pairs.add(int32(row), -1)
		}
	}
	return pairs.flush()
}
