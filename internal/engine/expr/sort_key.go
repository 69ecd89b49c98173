package expr

import (
	"slices"
	"strconv"

	"github.com/weirstream/weir/internal/engine/xslices"
)

// DuckDB makes structs of the input's objects, and orders them by their fields in the order in which it first saw those.
// [Shape.Outline] has that order.

// SortKey returns what to order by in place of e, which is e itself unless it has objects with an outline.
func SortKey(e *Expr) *Expr { return sortKey(e, e.shape.Outline) }

func sortKey(e *Expr, outline string) *Expr {
	if outline == "" || e.Type != json {
		return e
	}
	keys := []byte(outline)
	row := func(c *call) error {
		c.spare = c.appendRanked(c.spare[:0], c.json(0), keys)
		return c.giveText(c.canonical.Of(c.spare))
	}
	return fold(&Expr{Type: json, op: "sort_key", detail: outline, args: []*Expr{e}, kernel: kernel{row: row, total: true}})
}

// appendRanked writes a value with each key's place in the outline for its name, so that its canonical form has the members
// in that order. Keys that the outline lacks come last, by name.
func (c *call) appendRanked(dst, value, outline []byte) []byte {
	const firstRank = 1000 // so that all have four digits
	if len(outline) == 0 {
		return append(dst, value...)
	}
	switch kindOf(value) {
	case '[':
		dst = append(dst, '[')
		items := inside(value, '[')
		for item := items.next(); item != nil; item = items.next() {
			dst = c.appendRanked(separate(dst), item, outline)
		}
		return append(dst, ']')
	case '{':
		dst = append(dst, '{')
		members := inside(value, '{')
		for key := members.next(); key != nil; key = members.next() {
			dst = append(separate(dst), '"')
			place, inner := outlined(outline, key)
			if inner == nil {
				dst = append(append(dst, '~'), key[1:]...)
			} else {
				dst = append(strconv.AppendInt(dst, firstRank+place, 10), '"')
			}
			dst = c.appendRanked(append(dst, ':'), members.next(), inner)
		}
		return append(dst, '}')
	}
	return append(dst, value...)
}

// outlined returns the place of a quoted key in an outline, and its own outline, which is nil if it is not there.
func outlined(outline, key []byte) (place int64, inner []byte) {
	for members := inside(outline, '{'); ; place++ {
		name, inner := members.next(), members.next()
		if inner == nil || sameString(name, key) {
			return place, inner
		}
	}
}

func sameString(a, b []byte) bool {
	if slices.Contains(a, '\\') || slices.Contains(b, '\\') {
		a, b = appendUnquoted(nil, a), appendUnquoted(nil, b)
	}
	return slices.Equal(a, b)
}

// fieldOf builds value.name and value[key].
func fieldOf(value, key *Expr) *Expr {
	if value.shape.Counted != 0 {
		return countOf(value, key)
	}
	e := resolve(fieldOp, value, key)
	outline := value.shape.Outline
	if key.Type != integer {
		name, _ := key.constantText()
		outline = string(new(call).member([]byte(outline), []byte(name)))
	}
	if outline == "{}" {
		return e
	}
	return e.Shaped(Shape{Outline: outline})
}

// sharedOutline returns the first outline among values that are all JSON, or are written as it.
func sharedOutline(values []*Expr) string {
	first, ok := xslices.Find(values, func(e *Expr) bool { return e.shape.Outline != "" })
	if !ok || !xslices.All(values, standsForJSON) {
		return ""
	}
	return first.shape.Outline
}

// orderByOutline builds a comparison, greatest or least of values that have an outline.
func orderByOutline(name string, values []*Expr, outline string) *Expr {
	values = convertAll(values, json)
	keys := xslices.Map(values, func(e *Expr) *Expr { return sortKey(e, outline) })
	ordered := Call(name, keys...)
	if name != "greatest" && name != "least" {
		return ordered
	}
	var branches []*Expr
	for k, key := range keys[:len(keys)-1] {
		branches = append(branches, Call("=", key, ordered), values[k])
	}
	if branches == nil {
		return values[0]
	}
	return choice(append(branches, values[len(values)-1]))
}
