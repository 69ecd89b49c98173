package expr

import "github.com/weirstream/weir/internal/engine/batch"

// A histogram is a JSON object of counts, whose [Shape] has the type of the values that were counted.

// AppendKey writes a value that is not NULL as the key of an object.
func AppendKey(dst []byte, c *batch.Column, row int) []byte {
	if c.Type.IsBytes() {
		return appendQuoted(dst, c.At(row))
	}
	return append(appendText(append(dst, '"'), c, row), '"')
}

// countOf builds histogram[value].
func countOf(histogram, value *Expr) *Expr {
	if counted := histogram.shape.Counted; counted != text {
		if cost(value, counted) == unfit {
			fail("this histogram counts values of type %s, not %s", counted, value.Type)
		}
		value = Cast(value, counted)
	}
	return Cast(resolve(fieldOp, histogram, Spelled(value)), integer)
}
