package keys

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

// JSON is checked where it enters a column. Given malformed text, the code here still ends, and stays in bounds.

// tokenOrder ranks tokens by their first byte, with 0 for any number. An array that ends sorts first, as a shorter list
// does. An object that ends sorts last, since the fields that it lacks are NULL.
//
// Strings from "A" on rank as A, above the numbers. That keeps text in order, and puts "-Infinity", "Infinity" and "NaN"
// where they belong among numbers.
const tokenOrder = `]"0A[ft{n}`

// CompareBytes orders two values of TEXT or JSON. JSON goes by value: numbers as numbers, strings as text, and arrays and
// objects entry by entry, as they are written, with null last.
func CompareBytes(t batch.Type, a, b []byte) int {
	if t != batch.JSON {
		return bytes.Compare(a, b)
	}
	switch {
	case bytes.Equal(a, b):
		return 0
	case isPlainString(a) && isPlainString(b):
		return bytes.Compare(a[1:len(a)-1], b[1:len(b)-1])
	}
	return compareJSON(a, b)
}

func compareJSON(a, b []byte) int {
	for {
		var x, y []byte
		x, a = jsonscan.Token(a)
		y, b = jsonscan.Token(b)
		if len(x) == 0 || len(y) == 0 {
			return cmp.Compare(len(x), len(y))
		}
		if sign := compareTokens(x, y); sign != 0 {
			return sign
		}
	}
}

func isNumber(token []byte) bool { return token[0] == '-' || token[0]-'0' <= 9 }

func compareTokens(x, y []byte) int {
	switch {
	case bytes.Equal(x, y):
		return 0
	case isNumber(x) && isNumber(y):
		return compareNumbers(x, y)
	case x[0] == '"' && y[0] == '"':
		return bytes.Compare(textOf(x), textOf(y))
	}
	return cmp.Compare(rankOf(x), rankOf(y))
}

func rankOf(token []byte) int {
	if isNumber(token) {
		return strings.IndexByte(tokenOrder, '0')
	}
	if token[0] == '"' && string(textOf(token)) >= "A" {
		return strings.IndexByte(tokenOrder, 'A')
	}
	return strings.IndexByte(tokenOrder, token[0])
}

func textOf(quoted []byte) []byte { return jsonscan.Text(quoted, new([]byte)) }

func compareNumbers(a, b []byte) int {
	x, _ := strconv.ParseFloat(string(a), 64) // one out of range is infinite
	y, _ := strconv.ParseFloat(string(b), 64)
	if x != y {
		return cmp.Compare(x, y)
	}
	// Long integers can round to one float.
	a, b = appendNumber(nil, a), appendNumber(nil, b)
	sign := cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
	if x < 0 {
		return -sign
	}
	return sign
}
