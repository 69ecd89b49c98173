package spec

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
)

// The hidden columns, which say where and when a row was read.
const (
	NodeColumn     = "_node"
	ReceivedColumn = "_received"
	FileColumn     = "_file"
	TopicColumn    = "_topic"
	KeyColumn      = "_key"
	PeerColumn     = "_peer"
	LabelsColumn   = "_labels"
)

// HiddenColumns returns them all.
func HiddenColumns() batch.Schema {
	return batch.Schema{
		{Name: NodeColumn, Type: batch.Text}, {Name: ReceivedColumn, Type: batch.Timestamp}, {Name: FileColumn, Type: batch.Text},
		{Name: TopicColumn, Type: batch.Text}, {Name: KeyColumn, Type: batch.Text}, {Name: PeerColumn, Type: batch.Text},
		{Name: LabelsColumn, Type: batch.JSON},
	}
}

// Derived is a column that is not decoded from the input: a computed one, or a hidden one that is in use.
type Derived struct {
	Name string     `json:"name"`
	Type batch.Type `json:"type,omitempty"`
	// Expression is SQL, or empty for a hidden column.
	Expression string `json:"expression,omitempty"`
	// Before names the decoded column that follows it in the declaration, if any does.
	Before string `json:"before,omitempty"`
}

// Hidden reports whether it is a hidden column.
func (d Derived) Hidden() bool { return d.Expression == "" }

// Schema returns the columns of the source's rows, both decoded and derived.
func (s Source) Schema() batch.Schema {
	schema := s.Columns
	for _, d := range s.Derived {
		at := len(schema)
		if d.Before != "" && schema.Index(d.Before) >= 0 {
			at = schema.Index(d.Before)
		}
		schema = slices.Insert(slices.Clip(schema), at, batch.Field{Name: d.Name, Type: d.Type})
	}
	return schema
}

// WithHidden returns the source with those of the names that are hidden columns, and that no column of its own has.
func (s Source) WithHidden(names ...string) Source {
	for _, field := range HiddenColumns() {
		if slices.Contains(names, field.Name) && s.Schema().Index(field.Name) < 0 {
			s.Derived = append(slices.Clip(s.Derived), Derived{Name: field.Name, Type: field.Type})
		}
	}
	return s
}

// UsesHidden reports whether its rows have a hidden column.
func (s Source) UsesHidden(name string) bool {
	return slices.ContainsFunc(s.Derived, func(d Derived) bool { return d.Hidden() && d.Name == name })
}
