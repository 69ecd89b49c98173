package expr

import (
	"bytes"

	"github.com/weirstream/weir/internal/engine/batch"
)

// asText gives a date or a list as DuckDB writes it, and leaves any other value as it is.
func asText(e *Expr) *Expr {
	if !e.isList() {
		return Written(e)
	}
	row := func(c *call) error { return c.giveBuilt(c.appendElement(c.out.Bytes, c.json(0), json, e.shape)) }
	return fold(&Expr{Type: text, op: "list_text", detail: e.shape.listName(), args: []*Expr{e}, kernel: kernel{row: row}})
}

// Spelled returns any value as text, with no quotes around a JSON string.
func Spelled(e *Expr) *Expr { return convert(asText(e), text) }

// appendElement writes as text a JSON value that holds a value of the given type and shape.
func (c *call) appendElement(dst, value []byte, t batch.Type, shape Shape) []byte {
	switch kind := kindOf(value); {
	case kind == 'n':
		return append(dst, "NULL"...)
	case kind == '[' && shape.Depth > 0:
		return c.appendList(dst, value, shape)
	case t == double:
		if v, err := parseFloat(bytes.Trim(value, `"`)); err == nil {
			return appendFloat(dst, v)
		}
	case kind == '"':
		return appendUnquoted(dst, value)
	}
	return c.appendNormal(dst, value)
}

func (c *call) appendList(dst, list []byte, shape Shape) []byte {
	t, inner := shape.element()
	dst = append(dst, '[')
	items, separator := inside(list, '['), ""
	for item := items.next(); item != nil; item, separator = items.next(), ", " {
		dst = append(dst, separator...)
		switch {
		case kindOf(item) != '"' || t == double:
			dst = c.appendElement(dst, item, t, inner)
		case t == json:
			dst = c.appendNormal(dst, item)
		default:
			dst = appendListString(dst, c.unquoted(item))
		}
	}
	return append(dst, ']')
}

// appendListString quotes text that could be mistaken for a part of the list around it.
func appendListString(dst, s []byte) []byte {
	if len(s) > 0 && !isSpace(s[0]) && !isSpace(s[len(s)-1]) && !isOneOf(s, "null") && !bytes.ContainsAny(s, `"'(),:=[]{}`) {
		return append(dst, s...)
	}
	dst = append(dst, '\'')
	for _, b := range s {
		if b == '\'' || b == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, b)
	}
	return append(dst, '\'')
}

// prepareJoin makes array_to_string.
func prepareJoin(args []*Expr) rowFunc {
	t, shape := args[0].shape.element()
	return func(c *call) error {
		var separator []byte
		joined := false
		items := inside(c.json(0), '[')
		for item := items.next(); item != nil && !c.overgrown(); item = items.next() {
			if kindOf(item) != 'n' {
				c.out.Bytes = c.appendElement(append(c.out.Bytes, separator...), item, t, shape)
				separator, joined = c.text(1), true
			}
		}
		if !joined && element(c.json(0), 0) != nil {
			return c.giveNull()
		}
		return c.giveBuilt(c.out.Bytes)
	}
}
