package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// ScanKind says which of a source's rows a Scan gives.
type ScanKind int

// The kinds of scan.
const (
	TimelyRows ScanKind = iota
	LateRows
	RejectedRows // in the columns of RejectSchema
)

// RejectSchema returns the columns of input that did not become rows.
func RejectSchema() batch.Schema {
	return batch.Schema{
		{Name: "origin", Type: batch.Text}, {Name: "line", Type: batch.BigInt},
		{Name: "reason", Type: batch.Text}, {Name: "text", Type: batch.Text},
	}
}

// Scan is where a branch reads a source. It gives the Columns and then the node's name; and if it is Sampled, the
// rate at which a row was admitted and the whole number of rows that it stands for.
type Scan struct {
	Input   int
	Source  string
	Kind    ScanKind
	Columns batch.Schema
	// Computed says what some of them hold. The reader computes them.
	Computed []derived.Column
	// Time is the column that the source's watermark follows, or -1.
	Time int
	// A row is late if its earliest window under any of the Rules has ended.
	Rules   []Windows
	Sampled bool
	// ByKey leaves the choice of rows to a later SampleKeys.
	ByKey bool
}

// InOrder is the rule under which a row is late as soon as its time is below the watermark.
func InOrder() Windows { return Windows{Slide: 1, Size: 1} }

func (s *Scan) define() meaning {
	m := meaning{columns: append(fieldNames(s.Columns), "node")}
	for _, column := range s.Computed {
		m.columns[column.Place] = m.value(column.Value)
	}
	if s.Sampled {
		m.columns = append(m.columns, "sample rate", "sample weight")
	}
	rules := xslices.Map(s.Rules, func(w Windows) string { return fmt.Sprintf("%q slide %d size %d", m.of(s.Time), w.Slide, w.Size) })
	slices.Sort(rules)
	return m.after("scan %q kind %d late by %q sampled %t by key %t", s.Source, s.Kind, slices.Compact(rules), s.Sampled, s.ByKey)
}

// read returns the chunk's rows that the scan gives.
func (e *Edge) read(p *pass, f *feed, admit float64) flow {
	in := flow{p.chunk.Rows, e.sequence[:p.chunk.Rows.Len]}
	if f.scan.Kind == RejectedRows {
		in = flow{Batch: rejectedRows(p.chunk)}
	}
	rows := f.scan.judge(p, in)
	sampling := f.scan.Sampled && !f.scan.ByKey && admit < 1
	var weights []int64
	if sampling {
		rows, weights = sample(p, in, rows, func(row int32) (uint64, float64) { return keys.Mix(e.draws + uint64(row)), admit })
	}
	in = in.take(rows, f.needed[:len(f.scan.Columns)])

	node := batch.Column{Type: batch.Text}
	if f.needed[len(f.scan.Columns)] {
		for range in.Len {
			node.AppendString(e.node)
		}
	}
	if !f.scan.Sampled {
		return in.extended(node)
	}
	if !sampling {
		weights = slices.Repeat([]int64{1}, in.Len)
	}
	return in.extended(node,
		batch.Column{Type: batch.Double, Floats: slices.Repeat([]float64{admit}, in.Len)},
		batch.Column{Type: batch.BigInt, Ints: weights})
}

// judge returns the rows that are in time, or for a scan of LateRows those that are not.
func (s *Scan) judge(p *pass, in flow) []int32 {
	switch {
	case s.Kind == RejectedRows:
		return keys.Sequence[int32](in.Len)
	case len(s.Rules) == 0:
		return in.origins
	}
	times, watermarks := &in.Columns[s.Time], p.chunk.Watermarks
	rows, untouched := []int32(nil), s.Kind == TimelyRows
	for row, t := range times.Ints {
		null := times.IsNull(row)
		isLate := t < watermarks[row] && !null && s.late(t, watermarks[row])
		if !null && isLate == (s.Kind == LateRows) {
			if !untouched {
				rows = append(rows, int32(row))
			}
			continue
		}
		if untouched {
			rows, untouched = slices.Clone(in.origins[:row]), false
		}
		switch {
		case s.Kind == LateRows:
		case null:
			p.fail(in, row, nullTime)
		case p.drop(in, row, late):
			p.describe(in, row, fmt.Sprintf("late: its time is %s, and the watermark was %s", stamp(t), stamp(watermarks[row])))
		}
	}
	if untouched {
		return in.origins
	}
	return rows
}

func (s *Scan) late(t, watermark int64) bool {
	return slices.ContainsFunc(s.Rules, func(rule Windows) bool { return Later(rule.first(t), rule.Size) <= watermark })
}

func stamp(t int64) string { return time.Unix(0, t).UTC().Format(time.RFC3339Nano) }

func rejectedRows(c *batch.Chunk) *batch.Batch {
	rows := batch.New(RejectSchema())
	for _, reject := range c.Rejects {
		rows.Columns[0].AppendString(cmp.Or(reject.Origin, c.Origin))
		if reject.Line > 0 {
			rows.Columns[1].AppendInt(reject.Line)
		} else {
			rows.Columns[1].AppendNull()
		}
		rows.Columns[2].AppendString(strings.ToValidUTF8(reject.Reason, "\ufffd"))
		rows.Columns[3].AppendString(strings.ToValidUTF8(reject.Text, "\ufffd"))
		rows.Len++
	}
	return rows
}
