package expr

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/sql"
)

const (
	// fieldOp is value.name and value[key].
	fieldOp       = "."
	compareJSONOp = "<=>"

	errPath problem = `not a JSON path such as 'key', '$.key[0]."other key"' or '/key/0'`
)

func (t table) addJSON() {
	for _, key := range of(text, integer) {
		t.add("->, json_extract, json_extract_path", of(json, key), json, nil).prepared(atPath(giveFound))
		t.add("->>, json_extract_string, json_extract_path_text", of(json, key), text, nil).prepared(atPath((*call).giveFromJSON))
	}
	t.add(fieldOp, of(json, text), json, func(c *call) error { return c.giveFromJSON(c.member(c.json(0), c.text(1))) }).neverFails()
	t.add(fieldOp, of(json, integer), json, func(c *call) error { return c.giveFromJSON(element(c.json(0), c.int(1))) }).neverFails()
	t.add("json_value", of(json, text), text, nil).prepared(atPath(func(c *call, found []byte) error {
		if strings.IndexByte("{[n", kindOf(found)) >= 0 {
			return c.giveNull()
		}
		return giveFound(c, found)
	}))
	t.add("json_exists", of(json, text), boolean, func(c *call) error {
		found, err := c.follow(c.json(0), c.text(1))
		return c.giveOr(bit(found != nil), err)
	})
	t.add("json_type", of(json, text), text, nil).optional(1).prepared(atPath(func(c *call, found []byte) error {
		return c.giveBuilt(append(c.out.Bytes, jsonType(found)...))
	}))
	t.add("json_array_length", of(json, text), integer, nil).optional(1).prepared(atPath(func(c *call, found []byte) error {
		return c.giveInt(arrayLength(found))
	}))
	t.add("json_keys", of(json, text), json, nil).optional(1).listOf(text).prepared(atPath(giveKeys))
	t.add("json_valid", of(text), boolean, func(c *call) error { return c.giveBool(jsonscan.Valid(c.text(0))) }).neverFails()
	t.add("json_valid", of(json), boolean, func(c *call) error { return c.giveBool(true) }).neverFails()
	t.add("json", of(json), json, func(c *call) error { return giveFound(c, c.json(0)) }).neverFails()
	t.add("to_json, json_quote", of(anyType), json, func(c *call) error { return c.giveBuilt(c.appendJSON(c.out.Bytes, 0)) })
	t.add("json_array", of(anyType), json, arrayRow).optional(1).variadic().seesNulls()
	t.add("json_object", of(anyType), json, nil).optional(1).variadic().seesNulls().prepared(prepareObject)
	t.add(compareJSONOp, of(json, integer), integer, func(c *call) error { return c.giveOrder(c.json(0), c.int(1), 1) })
	t.add(compareJSONOp, of(integer, json), integer, func(c *call) error { return c.giveOrder(c.json(1), c.int(0), -1) })
}

func (c *call) json(k int) []byte { return trimSpace(c.text(k)) }

func giveFound(c *call, found []byte) error { return c.giveBuilt(c.appendNormal(c.out.Bytes, found)) }

// atPath makes a function of the value at an optional path. Where there is no such value, the result is NULL.
func atPath(give func(c *call, found []byte) error) func(args []*Expr) rowFunc {
	return func(args []*Expr) rowFunc {
		if path, ok := args[len(args)-1].constantText(); ok && len(args) > 1 {
			_, err := new(call).follow(nil, []byte(path))
			sql.Check(err)
		}
		return func(c *call) (err error) {
			found := c.json(0)
			switch {
			case len(c.args) == 1:
			case c.args[1].Type == integer:
				found = element(found, c.int(1))
			default:
				found, err = c.follow(found, c.text(1))
			}
			switch {
			case err != nil:
				return err
			case len(found) == 0:
				return c.giveNull()
			}
			return give(c, found)
		}
	}
}

// follow returns the value at a JSONPath, a JSON pointer or a plain key, or nil. It always checks the whole path.
func (c *call) follow(value, path []byte) ([]byte, error) {
	switch {
	case len(path) == 0:
		return value, nil
	case path[0] == '/':
		return c.followPointer(value, path[1:]), nil
	case path[0] != '$':
		return c.member(value, path), nil
	}
	for path = path[1:]; len(path) > 0; {
		var step []byte
		var ok bool
		switch {
		case bytes.HasPrefix(path, []byte(".*")), bytes.HasPrefix(path, []byte("[*")):
			return nil, problem("wildcards are not supported in a JSON path; unnest the array, and read each element")
		case bytes.HasPrefix(path, []byte(`."`)):
			step, path, ok = bytes.Cut(path[2:], []byte(`"`))
			value = c.member(value, step)
		case path[0] == '.':
			end := 1 + bytes.IndexAny(path[1:], ".[")
			if end == 0 {
				end = len(path)
			}
			value, path, ok = c.member(value, path[1:end]), path[end:], end > 1
		case path[0] == '[':
			step, path, ok = bytes.Cut(path[1:], []byte("]"))
			index, err := strconv.ParseInt(view(bytes.TrimPrefix(step, []byte("#"))), 10, 64)
			value, ok = element(value, index), ok && err == nil
		}
		if !ok {
			return nil, errPath
		}
	}
	return value, nil
}

func (c *call) followPointer(value, path []byte) []byte {
	for more := true; more; {
		var step []byte
		step, path, more = bytes.Cut(path, []byte("/"))
		if digits, rest := scalar.CutDigits(step); kindOf(value) == '[' && len(digits) > 0 && len(rest) == 0 {
			index, _ := strconv.ParseInt(view(digits), 10, 64)
			value = element(value, index)
			continue
		}
		if bytes.IndexByte(step, '~') >= 0 {
			step = bytes.ReplaceAll(bytes.ReplaceAll(step, []byte("~1"), []byte("/")), []byte("~0"), []byte("~"))
		}
		value = c.member(value, step)
	}
	return value
}

func jsonType(value []byte) string {
	switch kindOf(value) {
	case '{':
		return "OBJECT"
	case '[':
		return "ARRAY"
	case '"':
		return "VARCHAR"
	case 't', 'f':
		return "BOOLEAN"
	case 'n':
		return "NULL"
	}
	v, err := parseInteger(value)
	switch _, small := v.Int64(); {
	case err != nil || !isWholeNumber(value):
	case value[0] == '-' && small:
		return "BIGINT"
	case v.Hi == 0:
		return "UBIGINT"
	}
	return "DOUBLE"
}

func giveKeys(c *call, object []byte) error {
	out := append(c.out.Bytes, '[')
	for members := inside(object, '{'); ; {
		key := members.next()
		if members.next() == nil {
			return c.giveBuilt(append(out, ']'))
		}
		out = c.appendNormal(separate(out), key)
	}
}

func arrayRow(c *call) error {
	c.out.Bytes = append(c.out.Bytes, '[')
	for k := 0; k < len(c.args) && !c.overgrown(); k++ {
		c.out.Bytes = c.appendJSON(separate(c.out.Bytes), k)
	}
	return c.giveBuilt(append(c.out.Bytes, ']'))
}

func prepareObject(args []*Expr) rowFunc {
	for k := 0; k < len(args); k += 2 {
		if args[k].Type != text || k == len(args)-1 {
			fail("json_object takes pairs of a text key and a value, as in json_object('id', id, 'n', n)")
		}
	}
	return func(c *call) error {
		c.out.Bytes = append(c.out.Bytes, '{')
		for k := 0; k < len(c.args) && !c.overgrown(); k += 2 {
			if !c.null(k) {
				c.out.Bytes = c.appendJSON(append(appendQuoted(separate(c.out.Bytes), c.text(k)), ':'), k+1)
			}
		}
		return c.giveBuilt(append(c.out.Bytes, '}'))
	}
}

// giveOrder compares a JSON value with an integer, and gives sign times -1, 0 or 1.
func (c *call) giveOrder(value []byte, with, sign int64) error {
	switch kind := kindOf(value); kind {
	case 'n':
		return c.giveNull()
	case 't', 'f':
		return c.giveInt(sign * int64(batch.Widen(bit(kind == 't')).Compare(batch.Widen(with))))
	case '"':
		value = c.unquoted(value)
	}
	if isWholeNumber(value) {
		if v, err := parseInteger(value); err == nil {
			return c.giveInt(sign * int64(v.Compare(batch.Widen(with))))
		}
	}
	v, err := parseFloat(value)
	return c.giveOr(sign*int64(compareFloats(v, float64(with))), err)
}
