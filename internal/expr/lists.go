package expr

import (
	"bytes"
	"fmt"

	"github.com/weirstream/weir/internal/batch"
)

// A list is a JSON array. One that a function made knows the type of its elements, and counts them from 1 as DuckDB's lists
// do. Any other JSON counts from 0.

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
	}).neverFails()
	t.add("array_to_string", of(json, text), text, joinRow)
	t.add("string_split, str_split, string_to_array, split", of(text, text), json, splitRow).listOf(text).seesNulls()
}

// position returns where the second argument comes in the first, from 1, or else 0.
func (c *call) position() int64 {
	c.spare = c.appendJSON(c.spare[:0], 1)
	size := len(c.spare)
	items := inside(c.json(0), '[')
	for at, item := int64(1), items.next(); item != nil; at, item = at+1, items.next() {
		c.spare = c.appendNormal(c.spare[:size], item)
		if bytes.Equal(bytes.TrimSuffix(c.spare[:size], []byte(".0")), bytes.TrimSuffix(c.spare[size:], []byte(".0"))) {
			return at
		}
	}
	return 0
}

func joinRow(c *call) error {
	var separator []byte
	joined := false
	items := inside(c.json(0), '[')
	for item := items.next(); item != nil && !c.overgrown(); item = items.next() {
		switch kindOf(item) {
		case 'n':
			continue
		case '"':
			c.out.Bytes = appendUnquoted(append(c.out.Bytes, separator...), item)
		default:
			c.out.Bytes = c.appendNormal(append(c.out.Bytes, separator...), item)
		}
		separator, joined = c.text(1), true
	}
	if !joined && element(c.json(0), 0) != nil {
		return c.giveNull()
	}
	return c.giveBuilt(c.out.Bytes)
}

func splitRow(c *call) error {
	if c.null(0) {
		return c.giveNull()
	}
	out := append(c.out.Bytes, '[')
	for rest, more := c.text(0), true; more; {
		piece := rest
		if more = !c.null(1); more {
			piece, rest, more = cutField(rest, c.text(1))
		}
		out = appendQuoted(separate(out), piece)
	}
	return c.giveBuilt(append(out, ']'))
}

func list(args []*Expr) (*Expr, error) {
	args, err := unify("a list", args)
	if err != nil {
		return nil, err
	}
	e := &Expr{Type: json, op: "list_value", args: args, item: json, kernel: kernel{row: arrayRow, seesNulls: true}}
	if len(args) > 0 {
		e.item = args[0].Type
	}
	return fold(e), nil
}

func subscript(op string, value, key *Expr) (*Expr, error) {
	switch {
	case value.Type == text:
		return resolve("substr", value, key, constInt(integer, 1))
	case value.Type != json:
		return nil, fmt.Errorf("%s has no elements; only JSON, lists and text do", value.Type)
	case value.item == anyType && op == "[]":
		return resolve(fieldOp, value, key)
	case cost(key, integer) == unfit:
		return nil, fmt.Errorf("a list's elements are numbered from 1, but this index is %s", key.Type)
	}
	key, err := Cast(key, integer)
	if err != nil {
		return nil, err
	}
	row := func(c *call) error {
		index := c.int(1)
		if index == 0 {
			return c.giveNull()
		}
		return c.giveFromJSON(element(c.json(0), index-bit(index > 0)))
	}
	return fold(&Expr{Type: itemType(value), op: "list_extract", args: []*Expr{value, key}, kernel: kernel{row: row}}), nil
}

// ItemType returns the type of a list's elements. It is 0 for any value that no list function made.
func (e *Expr) ItemType() batch.Type { return e.item }

// Listing returns e as a list whose elements have the given ItemType. It is for a column that holds another's values.
func (e *Expr) Listing(item batch.Type) *Expr {
	listed := *e
	listed.item = item
	return &listed
}

// sharedItem returns the type of the elements of alternatives, one of which is a list.
func sharedItem(alternatives []*Expr) batch.Type {
	item := anyType
	for _, e := range alternatives {
		if item == anyType {
			item = e.item
		} else if e.item != anyType && e.item != item {
			return json
		}
	}
	return item
}

func itemType(list *Expr) batch.Type {
	if list.item == anyType {
		return json
	}
	return list.item
}

// slice builds value[first:last], which counts from 1 and has both ends.
func slice(args []*Expr) (*Expr, error) {
	e := &Expr{Type: args[0].Type, op: "slice", item: args[0].item, args: []*Expr{args[0], nil, nil}}
	if !e.Type.IsBytes() || max(cost(args[1], integer), cost(args[2], integer)) == unfit {
		return nil, problem("a slice is text[first:last] or list[first:last], with whole numbers")
	}
	for k := 1; k <= 2; k++ {
		var err error
		if e.args[k], err = Cast(args[k], integer); err != nil {
			return nil, err
		}
	}
	e.kernel = kernel{row: sliceRow, total: true}
	return fold(e), nil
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
	start, end := bounds(arrayLength(c.json(0)))
	out, items := append(c.out.Bytes, '['), inside(c.json(0), '[')
	for at, item := int64(0), items.next(); item != nil && at < end; at, item = at+1, items.next() {
		if at >= start {
			out = append(separate(out), item...)
		}
	}
	return c.giveBuilt(append(out, ']'))
}

// Unnest returns the elements of a JSON column's arrays, and the row that each came from. A JSON null becomes NULL, and a
// value that is no array gives nothing.
func Unnest(list *batch.Column) (items batch.Column, parents []int32) {
	c := call{out: batch.Column{Type: json}}
	for row := range list.Len() {
		elements := inside(skipSpace(list.At(row)), '[')
		for item := elements.next(); item != nil; item = elements.next() {
			_ = c.giveFromJSON(item) // JSON to JSON cannot fail
			parents = append(parents, int32(row))
		}
	}
	return c.out, parents
}

// Item gives an element that Unnest took from a list the type that the list is known to hold, if it is known.
func Item(list, item *Expr) *Expr {
	t := itemType(list)
	if t == json {
		return item
	}
	row := func(c *call) error { return c.giveFromJSON(c.json(0)) }
	return fold(&Expr{Type: t, op: "item", args: []*Expr{item}, kernel: kernel{row: row, total: t == text}})
}
