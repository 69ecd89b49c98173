package keys

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// maxWhole bounds the numbers that are written out in full, so that a short exponent cannot stand for long text.
const maxWhole = 1e39

// Canonicalizer gives equal JSON values equal bytes: no blanks, one spelling for each string and number, and an object's
// members in order, without those that are null. It keeps its memory from one value to the next.
type Canonicalizer struct {
	out, spare []byte
	members    []member // of the objects that are open
}

// member is where one member of an object lies in the output, with its comma.
type member struct{ start, end int }

// Of returns a value's canonical form, which lasts until the next call.
func (c *Canonicalizer) Of(value []byte) []byte {
	if isPlain(value) {
		return value
	}
	c.out = c.out[:0]
	c.value(jsonscan.Token(value))
	return c.out
}

// Equal reports whether two JSON values are the same, however they are spelled.
func (c *Canonicalizer) Equal(a, b []byte) bool {
	switch {
	case bytes.Equal(a, b):
		return true
	case bytes.IndexByte(a, '{') < 0:
		return compareJSON(a, b) == 0
	}
	c.out = c.out[:0]
	c.value(jsonscan.Token(a))
	size := len(c.out)
	c.value(jsonscan.Token(b))
	return bytes.Equal(c.out[:size], c.out[size:])
}

// isPlain spots the commonest values that are canonical already: a string with no escapes, and an integer.
func isPlain(value []byte) bool { return isPlainString(value) || isDigits(value) }

func isPlainString(value []byte) bool {
	return len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' && bytes.IndexByte(value, '\\') < 0
}

func isDigits(s []byte) bool { return !slices.ContainsFunc(s, func(b byte) bool { return b-'0' > 9 }) }

// value appends the value that starts with a token, and returns what follows it.
func (c *Canonicalizer) value(token, rest []byte) []byte {
	switch {
	case len(token) == 0:
	case token[0] == '[':
		return c.array(rest)
	case token[0] == '{':
		return c.object(rest)
	case token[0] == '"':
		c.out = appendString(c.out, textOf(token))
	case isNumber(token):
		c.out = appendNumber(c.out, token)
	default:
		c.out = append(c.out, token...)
	}
	return rest
}

func (c *Canonicalizer) array(s []byte) []byte {
	c.out = append(c.out, '[')
	token, rest := jsonscan.Token(s)
	for ; len(token) > 0 && token[0] != ']'; token, rest = jsonscan.Token(rest) {
		rest = c.value(token, rest)
		c.out = append(c.out, ',')
	}
	c.close(']')
	return rest
}

func (c *Canonicalizer) object(s []byte) []byte {
	c.out = append(c.out, '{')
	inside, outer := len(c.out), len(c.members)
	key, rest := jsonscan.Token(s)
	for ; len(key) > 0 && key[0] != '}'; key, rest = jsonscan.Token(rest) {
		var token []byte
		token, rest = jsonscan.Token(rest)
		if string(token) == "null" {
			continue
		}
		start := len(c.out)
		c.out = append(appendString(c.out, textOf(key)), ':')
		rest = c.value(token, rest)
		c.out = append(c.out, ',')
		c.members = append(c.members, member{start, len(c.out)})
	}
	c.sort(c.members[outer:], inside)
	c.members = c.members[:outer]
	c.close('}')
	return rest
}

// sort reorders members that fill the output from a place on.
func (c *Canonicalizer) sort(members []member, from int) {
	order := func(a, b member) int { return bytes.Compare(c.out[a.start:a.end], c.out[b.start:b.end]) }
	if slices.IsSortedFunc(members, order) {
		return
	}
	slices.SortFunc(members, order)
	c.spare = c.spare[:0]
	for _, m := range members {
		c.spare = append(c.spare, c.out[m.start:m.end]...)
	}
	copy(c.out[from:], c.spare)
}

func (c *Canonicalizer) close(bracket byte) {
	c.out = append(bytes.TrimSuffix(c.out, []byte(",")), bracket)
}

func appendString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, b := range text {
		switch {
		case b < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		case b == '"' || b == '\\':
			dst = append(dst, '\\', b)
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

// appendNumber keeps every digit of an integer, and reads any other number as a float.
func appendNumber(dst, number []byte) []byte {
	if isDigits(number[1:]) && string(number) != "-0" {
		return append(dst, number...)
	}
	switch v, err := strconv.ParseFloat(string(number), 64); {
	case err != nil:
		return append(dst, number...)
	case v == 0:
		return append(dst, '0')
	case v == math.Trunc(v) && math.Abs(v) < maxWhole:
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	default:
		return strconv.AppendFloat(dst, v, 'g', -1, 64)
	}
}

// Canonical returns the columns with their JSON in canonical form, so that it can be hashed and matched by its bytes.
// It copies only those that this may change.
func Canonical(columns []batch.Column) []batch.Column {
	for i := range columns {
		from := &columns[i]
		if from.Type != batch.JSON || allPlain(from) {
			continue
		}
		var c Canonicalizer
		to := batch.Column{Type: batch.JSON, Nulls: from.Nulls, Ends: make([]uint32, len(from.Ends)), Bytes: make([]byte, 0, len(from.Bytes))}
		for row := range to.Ends {
			to.Bytes = append(to.Bytes, c.Of(from.At(row))...)
			to.Ends[row] = uint32(len(to.Bytes))
		}
		columns = slices.Clone(columns)
		columns[i] = to
	}
	return columns
}

func allPlain(c *batch.Column) bool {
	for row := range c.Ends {
		if !isPlain(c.At(row)) {
			return false
		}
	}
	return true
}

// Preferred reports whether a is to be shown rather than b, of two spellings of one value, so that a result does not depend
// on which came first. The longer is preferred, as it may have members that are null.
func Preferred(a, b []byte) bool { return cmp.Or(cmp.Compare(len(b), len(a)), bytes.Compare(a, b)) < 0 }
