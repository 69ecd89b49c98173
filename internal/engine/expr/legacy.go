package expr

import "slices"

// A query that the first release stored must be bound as it was then, or its state would not open. That release knew no
// dates, and of a list only the type of its own elements.

// LegacyShape returns what the first release knew of a value.
func LegacyShape(e *Expr) Shape {
	switch {
	case !e.isList():
		return Shape{}
	case e.shape.Depth > 1 || e.shape.Item == anyType:
		return Shape{Depth: 1, Item: json}
	}
	return Shape{Depth: 1, Item: e.shape.Item}
}

func callLegacy(name string, args []*Expr) *Expr {
	e := Call(name, args...)
	switch {
	case name == coalesceOp || name == "ifnull":
		return legacyChoice(e, args)
	case name == "if":
		return legacyChoice(e, args[1:])
	case e.shape == Shape{Depth: 1} && len(args) > 0: // a list of NULLs
		return e.Shaped(Shape{Depth: 1, Item: integer})
	}
	return e
}

// legacyChoice makes JSON of the elements of alternatives that are lists of different types.
func legacyChoice(e *Expr, alternatives []*Expr) *Expr {
	if e.isList() && slices.ContainsFunc(alternatives, func(other *Expr) bool { return other.isList() && other.shape != e.shape }) {
		return e.Shaped(Shape{Depth: 1, Item: json})
	}
	return e
}
