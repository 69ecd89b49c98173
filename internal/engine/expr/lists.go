package expr

import (
	"bytes"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// A list is a JSON array. One that a function made knows the type of its elements from its [Shape], and counts them from 1
// as DuckDB's lists do. Any other JSON counts from 0.

func (t table) addLists() {
	t.add("len, length, array_length", of(json), integer, func(c *call) error {
		value := c.json(0)
		switch kindOf(value) {
		case '[':
			return c.giveInt(arrayLength(value))
		case '"':
			return c.giveInt(characters(c.unquoted(value)))
		}
		return c.giveInt(characters(c.text(0)))
	}).neverFails()
	t.add("list_contains, array_contains, list_has, array_has", of(json, anyType), boolean, func(c *call) error {
		return c.giveBool(c.position() > 0)
	}).neverFails()
	t.add("contains", of(json, anyType), boolean, func(c *call) error {
		value := c.json(0)
		switch kindOf(value) {
		case '[':
			return c.giveBool(c.position() > 0)
		case '"':
			value = c.unquoted(value)
		}
		c.spare = c.appendText(c.spare[:0], 1)
		return c.giveBool(bytes.Contains(value, c.spare))
	}).neverFails()
	t.add("list_position, list_indexof, array_position", of(json, anyType), integer, func(c *call) error {
		if at := c.position(); at > 0 {
			return c.giveInt(at)
		}
		return c.giveNull()
	}).seesNulls().neverFails()
	t.add("array_to_string", of(json, text), text, nil).prepared(prepareJoin)
	t.add("string_split, str_split, string_to_array, split", of(text, text), json, splitRow).listOf(text).seesNulls()
}

// position returns where the second argument comes in the first, from 1, or else 0.
func (c *call) position() int64 {
	c.spare = c.appendJSON(c.spare[:0], 1)
	items := inside(c.json(0), '[')
	for at, item := int64(1), items.next(); item != nil; at, item = at+1, items.next() {
		if c.isWanted(item) {
			return at
		}
	}
	return 0
}

// isWanted reports whether an element equals the second argument, which c.spare has as JSON.
func (c *call) isWanted(item []byte) bool {
	switch t, kind := c.args[1].Type, kindOf(item); {
	case c.null(1) || kind == 'n':
	case t == text && kind == '"':
		return bytes.Equal(c.unquoted(item), c.text(1))
	case t == timestamp && kind == '"':
		at, err := c.parseTimestamp(c.unquoted(item))
		return err == nil && at == c.int(1)
	case c.expr.args[1].loose: // a text literal takes the type of the elements
		return c.canonical.Equal(item, c.text(1)) && jsonscan.Valid(c.text(1))
	}
	return c.canonical.Equal(item, c.spare)
}

// concatLists builds list_concat, which skips a list that is NULL, or ||, which gives NULL for it.
func concatLists(op string, args []*Expr) *Expr {
	args, shape := unify("list_concat", widenLists(args))
	if args[0].Type != json {
		fail("list_concat takes lists or JSON arrays, not %s", args[0].Type)
	}
	CheckMixable(args...)
	if slices.ContainsFunc(args, func(e *Expr) bool { return !e.isList() && !e.isNull() }) && shape.Item != text || shape.Depth == 0 {
		shape = Shape{Depth: 1, Item: json, Outline: shape.Outline} // nothing is known of an input's elements
	}
	return fold(&Expr{Type: json, op: op, args: args, shape: shape, kernel: kernel{row: concatListsRow, seesNulls: op != "||"}})
}

func concatListsRow(c *call) error {
	c.out.Bytes = append(c.out.Bytes, '[')
	for k := 0; k < len(c.args) && !c.overgrown(); k++ {
		if kind := kindOf(c.json(k)); kind != '[' && kind != 'n' {
			return problem("a value is not an array; to join it as text, write value->>'$'")
		}
		items := inside(c.json(k), '[')
		for item := items.next(); item != nil; item = items.next() {
			c.out.Bytes = c.appendNormal(separate(c.out.Bytes), item)
		}
	}
	return c.giveBuilt(append(c.out.Bytes, ']'))
}

// widenLists makes lists of floats of the lists of integers that are among others of floats.
func widenLists(values []*Expr) []*Expr {
	shared := SharedShape(values...)
	return xslices.Map(values, func(e *Expr) *Expr {
		if shared.Item != double || e.shape.Item != integer && e.shape.Item != huge {
			return e
		}
		row := func(c *call) error { return c.giveBuilt(appendAsFloats(c.out.Bytes, c.json(0))) }
		return fold(&Expr{Type: json, op: "list_of_floats", args: []*Expr{e}, shape: shared, kernel: kernel{row: row}})
	})
}

func appendAsFloats(dst, value []byte) []byte {
	if kindOf(value) != '[' {
		if v, err := parseFloat(value); err == nil && isFinite(v) {
			return appendFloat(dst, v)
		}
		return append(dst, value...)
	}
	dst = append(dst, '[')
	items := inside(value, '[')
	for item := items.next(); item != nil; item = items.next() {
		dst = appendAsFloats(separate(dst), item)
	}
	return append(dst, ']')
}

func splitRow(c *call) error {
	if c.null(0) {
		return c.giveNull()
	}
	out := append(c.out.Bytes, '[')
	for rest, more := c.text(0), true; more; {
		piece := rest
		more = !c.null(1)
		if more {
			piece, rest, more = cutField(rest, c.text(1))
		}
		out = appendQuoted(separate(out), piece)
	}
	return c.giveBuilt(append(out, ']'))
}

func list(args []*Expr) *Expr {
	elements, shape := unify("a list", args)
	e := &Expr{Type: json, op: "list_value", args: elements, shape: Shape{Depth: 1}, kernel: kernel{row: arrayRow, seesNulls: true}}
	if slices.ContainsFunc(args, func(e *Expr) bool { return !e.isUntyped() }) {
		e.shape = Ref(0, elements[0].Type).Shaped(shape).ListShape()
	}
	for k, element := range elements {
		e.args[k] = Written(element.Shaped(shape))
	}
	return fold(e)
}

func subscript(op string, value, key *Expr) *Expr {
	switch {
	case value.Type == text:
		return resolve("substr", value, key, Int(integer, 1))
	case value.Type != json:
		fail("%s has no elements; only JSON, lists and text do", value.Type)
	case !value.isList() && op == "[]":
		return fieldOf(value, key)
	case cost(key, integer) == unfit:
		fail("a list's elements are numbered from 1, but this index is %s", key.Type)
	}
	key = Cast(key, integer)
	row := func(c *call) error {
		index := c.int(1)
		if index == 0 {
			return c.giveNull()
		}
		return c.giveElement(element(c.json(0), index-bit(index > 0)))
	}
	t, shape := value.shape.element()
	return fold(&Expr{Type: t, op: "list_extract", args: []*Expr{value, key}, shape: shape, kernel: kernel{row: row}})
}

// giveElement gives an element as the type that its list is known to hold. An array of the input that stands in for a list
// may hold others.
func (c *call) giveElement(item []byte) error {
	if t := c.out.Type; (t == integer || t == huge) && isJSONNumber(item) && !isWholeNumber(item) {
		if v, _ := parseFloat(item); v != math.Trunc(v) {
			return problem("a fraction is in a list of integers; write the list beside it with fractions too, as in [0.0]")
		}
	}
	return c.giveFromJSON(item)
}

// slice builds value[first:last], which counts from 1 and has both ends.
func slice(value, first, last *Expr) *Expr {
	if !value.Type.IsBytes() || max(cost(first, integer), cost(last, integer)) == unfit {
		fail("a slice is text[first:last] or list[first:last], with whole numbers")
	}
	args := []*Expr{value, Cast(first, integer), Cast(last, integer)}
	return fold(&Expr{Type: value.Type, op: "slice", shape: value.shape, args: args, kernel: kernel{row: sliceRow, total: true}})
}

func sliceRow(c *call) error {
	bounds := func(length int64) (start, end int64) {
		first, last := c.int(1), c.int(2)
		return first - bit(first > 0) + length*bit(first < 0), last + (length+1)*bit(last < 0)
	}
	if c.out.Type == text {
		start, end := bounds(characters(c.text(0)))
		return c.giveText(substring(c.text(0), start, end))
	}
	if kindOf(c.json(0)) == '"' {
		s := c.unquoted(c.json(0))
		start, end := bounds(characters(s))
		return c.giveBuilt(appendQuoted(c.out.Bytes, substring(s, start, end)))
	}
	start, end := bounds(arrayLength(c.json(0)))
	out, items := append(c.out.Bytes, '['), inside(c.json(0), '[')
	for at, item := int64(0), items.next(); item != nil && at < end; at, item = at+1, items.next() {
		if at >= start {
			out = append(separate(out), item...)
		}
	}
	return c.giveBuilt(append(out, ']'))
}

// Unnest returns the elements of a JSON column's arrays, and the row that each came from. A JSON null becomes NULL. A row
// whose value is neither an array nor NULL fails.
func Unnest(list *batch.Column, failures *Failures) (items batch.Column, parents []int32) {
	c := call{out: batch.Column{Type: json}}
	for row := range list.Len() {
		value := skipSpace(list.At(row))
		if kind := kindOf(value); kind != '[' && kind != 'n' {
			failures.mark(row, func() string { return "unnest needs an array, but this value is of type " + jsonType(trimSpace(value)) })
		}
		elements := inside(value, '[')
		for item := elements.next(); item != nil; item = elements.next() {
			_ = c.giveFromJSON(item) // JSON to JSON cannot fail
			parents = append(parents, int32(row))
		}
	}
	return c.out, parents
}

// Item gives an element that Unnest took from a list the type that the list is known to hold, if it is known.
func Item(list, item *Expr) *Expr {
	t, shape := list.shape.element()
	if t == json {
		return item.Shaped(shape)
	}
	row := func(c *call) error { return c.giveElement(c.json(0)) }
	return fold(&Expr{Type: t, op: "item", args: []*Expr{item}, shape: shape, kernel: kernel{row: row, total: t == text}})
}
