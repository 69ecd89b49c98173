package expr

import (
	"bytes"
	stdjson "encoding/json"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/batch"
)

// JSON values are checked where they enter a column, so the code here only finds its way through them. Given malformed
// text it still ends, and stays in bounds.

func validJSON(s []byte) bool { return stdjson.Valid(s) }

// kindOf returns a value's first byte: one of {["tfn, or the start of a number. A missing value counts as null.
func kindOf(value []byte) byte {
	if len(value) == 0 {
		return 'n'
	}
	return value[0]
}

func isJSONNumber(value []byte) bool { return kindOf(value) == '-' || isDigit(kindOf(value)) }

func isWholeNumber(number []byte) bool {
	_, digits := cutSign(number)
	_, rest := cutDigits(digits)
	return len(rest) == 0
}

// valueLength measures the value at the start of s, which is not empty.
func valueLength(s []byte) int {
	switch s[0] {
	case '"':
		return stringLength(s)
	case '{', '[':
		return containerLength(s)
	}
	n := 1
	for n < len(s) && s[n] != ',' && s[n] != '}' && s[n] != ']' && !isSpace(s[n]) {
		n++
	}
	return n
}

func stringLength(s []byte) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(s)
}

func containerLength(s []byte) int {
	open := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i += stringLength(s[i:]) - 1
		case '{', '[':
			open++
		case '}', ']':
			if open--; open == 0 {
				return i + 1
			}
		}
	}
	return len(s)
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
func (c *cursor) next() []byte {
	s := c.rest
	for len(s) > 0 && (s[0] == ',' || s[0] == ':' || isSpace(s[0])) {
		s = s[1:]
	}
	if len(s) == 0 || s[0] == '}' || s[0] == ']' {
		return nil
	}
	n := valueLength(s)
	c.rest = s[n:]
	return s[:n]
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
func (c *call) unquoted(quoted []byte) []byte {
	if len(quoted) >= 2 && bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	c.scratch = appendUnquoted(c.scratch[:0], quoted)
	return c.scratch
}

const (
	escapedBytes   = "\"\\\b\f\n\r\t"
	escapedLetters = `"\bfnrt`
	upperHex       = "0123456789ABCDEF"
)

func appendUnquoted(dst, quoted []byte) []byte {
	if len(quoted) < 2 {
		return dst
	}
	for s := quoted[1 : len(quoted)-1]; ; {
		at := bytes.IndexByte(s, '\\')
		if at < 0 || at == len(s)-1 {
			return append(dst, s...)
		}
		dst, s = append(dst, s[:at]...), s[at:]
		r, size := unescape(s)
		dst, s = utf8.AppendRune(dst, r), s[size:]
	}
}

// unescape reads the escape at the start of s. Half of a surrogate pair becomes U+FFFD.
func unescape(s []byte) (r rune, size int) {
	if r, ok := codeUnit(s); ok {
		low, _ := codeUnit(s[6:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 12
		}
		return r, 6
	}
	if known := bytes.IndexByte([]byte(escapedLetters), s[1]); known >= 0 {
		return rune(escapedBytes[known]), 2
	}
	return rune(s[1]), 2
}

func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	high, okHigh := hexByte(s[2:])
	low, okLow := hexByte(s[4:])
	return rune(high)<<8 | rune(low), okHigh && okLow
}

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
		size := 1
		switch {
		case value[0] == '"':
			size = stringLength(value)
			dst = appendQuoted(dst, c.unquoted(value[:size]))
		case isJSONNumber(value):
			size = valueLength(value)
			dst = appendNormalNumber(dst, value[:size])
		default:
			dst = append(dst, value[0])
		}
		value = value[size:]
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
