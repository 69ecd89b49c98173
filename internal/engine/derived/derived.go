// Package derived binds a source's computed columns, in the same way for the planner and for the readers.
package derived

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/engine/sql"
)

// Column is a computed column. Its Place, and the columns that its Value reads, are those of the source's schema.
type Column struct {
	Place int
	Value *expr.Expr
}

// Binder binds a source's computed columns in their order, so that each sees those before it.
type Binder struct {
	source  spec.Source
	schema  batch.Schema
	columns []expr.Column
}

// NewBinder returns a binder that knows the decoded and the hidden columns.
func NewBinder(source spec.Source) *Binder {
	b := &Binder{source: source, schema: source.Schema()}
	b.columns = make([]expr.Column, len(b.schema))
	for i, field := range b.schema {
		if source.Columns.Index(field.Name) >= 0 || source.UsesHidden(field.Name) {
			shape := expr.Shape{Input: field.Type == batch.JSON, Outline: source.Outlines[field.Name], Date: slices.Contains(source.Dates, field.Name)}
			b.columns[i] = expr.Column{Name: field.Name, Type: field.Type, Shape: shape}
		}
	}
	return b
}

// Bind binds the next computed column. It must run under [sql.Catch].
func (b *Binder) Bind(name string, script *sql.Script, syntax sql.Expr) Column {
	value := (&expr.Binder{Script: script, Columns: b.columns}).Bind(syntax)
	if len(b.source.Dates) > 0 && !b.source.Detected {
		value = value.Rewrite(func(e *expr.Expr) *expr.Expr {
			if i, bare := e.Column(); bare && slices.Contains(b.source.Dates, b.schema[i].Name) {
				return expr.Call("date", e) // a declared date loses any time of day
			}
			return nil
		})
	}
	place := b.schema.Index(name)
	b.columns[place] = expr.Column{Name: name, Type: value.Type, Shape: value.Shape()}
	return Column{place, value}
}

// Load binds the computed columns of a source that has been declared.
func Load(source spec.Source) (columns []Column, err error) {
	if len(source.Derived) == 0 {
		return nil, nil
	}
	b := NewBinder(source)
	for _, d := range source.Derived {
		if d.Hidden() {
			continue
		}
		script, syntax, err := sql.ParseExpr(d.Expression)
		if err == nil {
			err = sql.Catch(func() { columns = append(columns, b.Bind(d.Name, script, syntax)) })
		}
		if err != nil {
			return nil, fmt.Errorf("the column %s of %s: %w", d.Name, source.Name, err)
		}
		if now := columns[len(columns)-1].Value.Type; now != d.Type {
			return nil, fmt.Errorf("the column %s of %s was %s, and is %s in this release: apply it again with --replace", d.Name, source.Name, d.Type, now)
		}
	}
	return columns, nil
}

// TimeRestsOn returns, in lower case, the names on which a source's event time may rest: its own, and all that are in
// the expressions behind it. It needs no types, so it serves before columns are detected.
func TimeRestsOn(source spec.Source) []string {
	if source.Watermark == nil {
		return nil
	}
	names := []string{strings.ToLower(source.Watermark.Column)}
	for _, d := range slices.Backward(source.Derived) {
		if !d.Hidden() && slices.Contains(names, strings.ToLower(d.Name)) {
			names = append(names, sql.Names(d.Expression)...)
		}
	}
	return names
}

// TimedByArrival reports whether a source's event time rests on _received.
func TimedByArrival(source spec.Source) bool {
	return source.Columns.Index(spec.ReceivedColumn) < 0 && slices.Contains(TimeRestsOn(source), spec.ReceivedColumn)
}
