package expr

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Shape is what is known of a value beyond the type that holds it: that a TIMESTAMP is a date, or that JSON is a list.
// Its zero value says nothing. It is no part of an expression's key, so it must act only by choosing other operations.
type Shape struct {
	// Depth is how many lists, each made by a function, lie around the innermost elements.
	Depth int
	// Item is the type of those elements, or 0 if there are none but NULLs.
	Item batch.Type
	// Date is set if the value is a date, or if those elements are.
	Date bool
	// Counted is set for a histogram, to the type of the values that it counts.
	Counted batch.Type
	// Input is set for a whole JSON column of a source, which holds nested values, unlike many of its fields.
	Input bool
	// Outline has the keys that detection found in the value's objects, in order, as in {"b":{},"a":{"x":{}}}. It looks
	// through arrays.
	Outline string
}

// Shape returns what is known of the expression's values.
func (e *Expr) Shape() Shape { return e.shape }

// Shaped returns e with another shape. It is for a column that holds another's values.
func (e *Expr) Shaped(s Shape) *Expr {
	if s == e.shape {
		return e
	}
	shaped := *e
	shaped.shape = s
	return &shaped
}

func (e *Expr) isList() bool { return e.shape.Depth > 0 }
func (e *Expr) isDate() bool { return e.shape.Date && !e.isList() }

// ListShape returns the shape of a list of e's values.
func (e *Expr) ListShape() Shape {
	switch {
	case e.isList():
		return Shape{Depth: e.shape.Depth + 1, Item: e.shape.Item, Date: e.shape.Date, Outline: e.shape.Outline}
	case e.isUntyped():
		return Shape{Depth: 1}
	}
	return Shape{Depth: 1, Item: e.Type, Date: e.shape.Date, Outline: e.shape.Outline}
}

// element describes the elements of a value of this shape.
func (s Shape) element() (batch.Type, Shape) {
	switch {
	case s.Depth > 1:
		s.Depth--
		return json, s
	case s.Item == anyType:
		return json, Shape{Outline: s.Outline}
	}
	return s.Item, Shape{Date: s.Date, Outline: s.Outline}
}

// listName is the type of a list, as DuckDB writes it.
func (s Shape) listName() string {
	name := duckTypeName(s.Item)
	if s.Date {
		name = "DATE"
	}
	return name + strings.Repeat("[]", s.Depth)
}

// SharedShape returns the shape of a value that may be any of the alternatives. Other JSON takes the shape of a list
// that it stands in for.
func SharedShape(alternatives ...*Expr) Shape {
	firm := xslices.Without(alternatives, func(e *Expr) bool { return e.loose })
	if slices.ContainsFunc(firm, (*Expr).isList) {
		firm = slices.DeleteFunc(firm, func(e *Expr) bool { return !e.isList() })
	}
	if len(firm) == 0 {
		return Shape{}
	}
	shared := firm[0].shape
	for _, e := range firm[1:] {
		shared, _ = shared.merge(e.shape)
	}
	return shared
}

// merge returns a shape that holds the values of both, and whether their elements can be compared.
func (s Shape) merge(other Shape) (Shape, bool) {
	outline := cmp.Or(s.Outline, other.Outline)
	s.Outline, other.Outline = outline, outline
	switch {
	case s == other:
		return s, true
	case s.Depth == 0 || other.Depth == 0:
		return Shape{Outline: outline}, true
	case s.Item == anyType && s.Depth <= other.Depth:
		return other, true
	case other.Item == anyType && other.Depth <= s.Depth:
		return s, true
	case s.Depth == other.Depth && isNumber(s.Item) && isNumber(other.Item):
		if width(s.Item) < width(other.Item) {
			return other, true
		}
		return s, true
	}
	return Shape{Depth: min(s.Depth, other.Depth), Item: json}, s.Item == json || other.Item == json
}
