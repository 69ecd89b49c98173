package reader

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/derived"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// deriver adds hidden and computed columns to decoded rows. It is read-only, and works in places of the source's schema.
type deriver struct {
	schema          batch.Schema
	decoded, hidden []int
	computed        []derived.Column
	node, labels    string
	readsFiles      bool
}

// newDeriver also returns which columns must be decoded. A computed column that can fail is computed even if it is not
// needed, so that every query has the same rows and the same rejects.
func newDeriver(host *connector.Host, s *Settings, needed []bool) (*deriver, []bool, error) {
	if len(s.source.Derived) == 0 {
		return nil, needed, nil
	}
	source := s.Fill(s.source)
	computed, err := derived.Load(source)
	if err != nil {
		return nil, nil, err
	}
	d := &deriver{schema: source.Schema(), node: host.Node, labels: "{}", readsFiles: s.Path != "" && !s.IsStdin()}
	if needed = slices.Clone(needed); needed == nil {
		needed = slices.Repeat([]bool{true}, len(d.schema))
	}
	for _, column := range slices.Backward(computed) {
		if needed[column.Place] || column.Value.CanFail() {
			d.computed = append(d.computed, column)
			for _, read := range column.Value.Columns() {
				needed[read] = true
			}
		}
	}
	slices.Reverse(d.computed)
	for i, field := range d.schema {
		if s.Columns.Index(field.Name) >= 0 {
			d.decoded = append(d.decoded, i)
		} else if needed[i] && source.UsesHidden(field.Name) {
			d.hidden = append(d.hidden, i)
		}
	}
	if host.Labels != nil && len(host.Labels()) > 0 {
		text, _ := json.Marshal(host.Labels()) // strings cannot fail
		d.labels = string(text)
	}
	return d, xslices.Gather(needed, d.decoded), nil
}

// derive gives a decoded block's rows all their columns, and rejects those for which one fails.
func (d *deriver) derive(b *Block) {
	rows := batch.New(d.schema)
	rows.Len = b.rows.Len
	if rows.Len > 0 {
		for i, place := range d.decoded {
			rows.Columns[place] = b.rows.Columns[i]
		}
		for _, place := range d.hidden {
			d.fill(&rows.Columns[place], d.schema[place].Name, b)
		}
	}
	chunk := batch.Chunk{Rows: rows, Lines: b.decoded.Lines, Rejects: b.decoded.Rejects}
	for _, column := range d.computed {
		if rows = chunk.Rows; rows.Len == 0 {
			break
		}
		var failures expr.Failures
		if rows.Columns[column.Place] = column.Value.Eval(rows, &failures); failures.Count() > 0 {
			b.reject(&chunk, failures.Failed, func(row int) string { return d.explain(column, rows, row) })
		}
	}
	b.rows, b.decoded.Lines, b.decoded.Rejects = chunk.Rows, chunk.Lines, chunk.Rejects
}

// explain computes a row again by itself, since only the first few failures of a batch have reasons.
func (d *deriver) explain(column derived.Column, rows *batch.Batch, row int) string {
	var failures expr.Failures
	column.Value.Eval(rows.Slice(row, row+1), &failures)
	reason := "its values take too much memory"
	if failures.Count() > 0 {
		reason = failures.First()[0].Reason
	}
	return d.schema[column.Place].Name + ": " + reason
}

// fill writes a hidden column.
func (d *deriver) fill(column *batch.Column, name string, b *Block) {
	messages := b.Messages
	if b.shared != nil {
		messages = b.shared.Messages
	}
	if len(messages) == 0 {
		messages = []message{{rows: b.rows.Len}}
	}
	for i := range messages {
		m := &messages[i]
		if name == spec.ReceivedColumn {
			at := b.cutAt
			if b.stored {
				at = m.at
			}
			for column.Len() < m.rows {
				column.AppendInt(at.UnixNano())
			}
			continue
		}
		text, known := d.text(name, b, m)
		for text = strings.ToValidUTF8(text, "\ufffd"); column.Len() < m.rows; {
			if known {
				column.AppendString(text)
			} else {
				column.AppendNull()
			}
		}
	}
}

func (d *deriver) text(name string, b *Block, m *message) (text string, known bool) {
	var sender connector.Sender
	if m.sender != nil {
		sender = *m.sender
	}
	switch name {
	case spec.NodeColumn:
		text = d.node
	case spec.LabelsColumn:
		text = d.labels
	case spec.FileColumn:
		return b.Origin, d.readsFiles
	case spec.KeyColumn:
		return string(m.Key), m.Key != nil
	case spec.TopicColumn:
		text = cmp.Or(m.Topic, sender.Path, b.Topic)
	case spec.PeerColumn:
		text = sender.Peer
	}
	return text, text != ""
}
