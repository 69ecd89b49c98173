package expr

import (
	"bytes"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// kindOf returns a value's first byte: one of {["tfn, or the start of a number. A missing value counts as null.
func kindOf(value []byte) byte {
	if len(value) == 0 {
		return 'n'
	}
	return value[0]
}

func isJSONNumber(value []byte) bool { return kindOf(value) == '-' || isDigit(kindOf(value)) }

func isWholeNumber(number []byte) bool {
	_, digits := scalar.CutSign(number)
	_, rest := scalar.CutDigits(digits)
	return len(rest) == 0
}

// cursor steps through an array's elements, or an object's keys and values by turns.
type cursor struct{ rest []byte }

// inside starts at the first entry of a value of the given kind. A value of another kind has none.
func inside(value []byte, kind byte) cursor {
	if kindOf(value) != kind {
		return cursor{}
	}
	return cursor{value[1:]}
}

// next returns nil after the last entry.
func (c *cursor) next() (entry []byte) {
	entry, c.rest = jsonscan.Entry(c.rest)
	return entry
}

func arrayLength(value []byte) (n int64) {
	for items := inside(value, '['); items.next() != nil; {
		n++
	}
	return n
}

// element returns an array's element, counted from 0, or from the end if negative. It returns nil if there is none.
func element(value []byte, index int64) []byte {
	if index < 0 {
		index += arrayLength(value)
	}
	for items := inside(value, '['); index >= 0; index-- {
		if item := items.next(); item == nil || index == 0 {
			return item
		}
	}
	return nil
}

// member returns the first value that an object has under a key, or nil.
func (c *call) member(value, key []byte) []byte {
	for members := inside(value, '{'); ; {
		name, found := members.next(), members.next()
		if found == nil || bytes.Equal(c.unquoted(name), key) {
			return found
		}
	}
}

// unquoted returns a JSON string's text, which lasts until the scratch space is next used.
func (c *call) unquoted(quoted []byte) []byte { return jsonscan.Text(quoted, &c.scratch) }

func appendUnquoted(dst, quoted []byte) []byte {
	if len(quoted) < 2 {
		return dst
	}
	return jsonscan.Unescape(dst, quoted[1:len(quoted)-1])
}

const (
	escapedBytes   = "\"\\\b\f\n\r\t"
	escapedLetters = `"\bfnrt`
	upperHex       = "0123456789ABCDEF"
)

func appendQuoted(dst, s []byte) []byte {
	dst = append(dst, '"')
	for _, b := range s {
		if b >= ' ' && b != '"' && b != '\\' {
			dst = append(dst, b)
		} else if known := bytes.IndexByte([]byte(escapedBytes), b); known >= 0 {
			dst = append(dst, '\\', escapedLetters[known])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', upperHex[b>>4], upperHex[b&15])
		}
	}
	return append(dst, '"')
}

// appendNormal writes a value with no blanks, and with one spelling for each string and number.
func (c *call) appendNormal(dst, value []byte) []byte {
	for value = skipSpace(value); len(value) > 0; value = skipSpace(value) {
		var token []byte
		switch {
		case value[0] == '"':
			token, value = jsonscan.Token(value)
			dst = appendQuoted(dst, c.unquoted(token))
		case isJSONNumber(value):
			token, value = jsonscan.Token(value)
			dst = appendNormalNumber(dst, token)
		default:
			dst, value = append(dst, value[0]), value[1:]
		}
	}
	return dst
}

func appendNormalNumber(dst, number []byte) []byte {
	if !isWholeNumber(number) {
		if v, err := parseFloat(number); err == nil && isFinite(v) {
			return appendJSONFloat(dst, v)
		}
	}
	return append(dst, number...)
}

// AppendJSON writes one value of a column as JSON, as to_json does.
func AppendJSON(dst []byte, c *batch.Column, row int) []byte {
	switch {
	case c.IsNull(row):
		return append(dst, "null"...)
	case c.Type == double:
		return appendJSONFloat(dst, c.Floats[row])
	case c.Type == json:
		return append(dst, c.At(row)...)
	case c.Type.IsBytes():
		return appendQuoted(dst, c.At(row))
	case c.Type == timestamp || c.Type == interval:
		return append(appendText(append(dst, '"'), c, row), '"')
	}
	return appendText(dst, c, row)
}

func (c *call) appendJSON(dst []byte, k int) []byte {
	if c.args[k].Type == json && !c.null(k) {
		return c.appendNormal(dst, c.text(k))
	}
	column, row := c.value(k)
	return AppendJSON(dst, column, row)
}

// separate adds the comma that comes before every entry of an array or object but the first.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}
