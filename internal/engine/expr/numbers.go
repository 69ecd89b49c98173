package expr

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

const errNotNumber problem = "not a number; TRY_CAST gives NULL instead"

// view reads bytes as a string without copying them. The string must not outlive the call that it is passed to.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func isDigit(b byte) bool  { return b-'0' < 10 }
func isLetter(b byte) bool { return (b|0x20)-'a' < 26 }
func isSpace(b byte) bool  { return b == ' ' || b-'\t' < 5 }

func trimSpace(s []byte) []byte {
	s = skipSpace(s)
	for len(s) > 0 && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

func skipSpace(s []byte) []byte {
	for len(s) > 0 && isSpace(s[0]) {
		s = s[1:]
	}
	return s
}

// isOneOf reports whether s is among the words, which spaces divide, in any letter case.
func isOneOf(s []byte, words string) bool {
	for word := range strings.SplitSeq(words, " ") {
		if len(word) == len(s) && strings.EqualFold(word, view(s)) {
			return true
		}
	}
	return false
}

// cleanNumber removes the blanks around a number, and underscores between its digits.
func cleanNumber(s []byte) []byte {
	s = trimSpace(s)
	if bytes.IndexByte(s, '_') < 0 {
		return s
	}
	var kept []byte
	for i, b := range s {
		if b != '_' || i == 0 || i == len(s)-1 || !isDigit(s[i-1]) || !isDigit(s[i+1]) {
			kept = append(kept, b)
		}
	}
	return kept
}

// digit returns the digit at a place, counted from the first one written, with zeros all around.
func digit(d scalar.Decimal, place int) byte {
	switch {
	case place < 0 || place >= len(d.Whole)+len(d.Fraction):
		return '0'
	case place < len(d.Whole):
		return d.Whole[place]
	}
	return d.Fraction[place-len(d.Whole)]
}

// parseInteger rounds a fraction half away from zero, on its digits, so that nothing passes through a float.
func parseInteger(s []byte) (batch.Int128, error) {
	s = cleanNumber(s)
	if len(s) > 2 && s[0] == '0' && (s[1]|0x20 == 'x' || s[1]|0x20 == 'b') {
		v, err := strconv.ParseInt(view(s), 0, 64)
		if err != nil {
			return batch.Int128{}, errNotNumber
		}
		return batch.Widen(v), nil
	}
	d, ok := scalar.SplitDecimal(s)
	if !ok {
		return batch.Int128{}, errNotNumber
	}
	first, written, point := 0, len(d.Whole)+len(d.Fraction), len(d.Whole)+d.Exponent
	for first < written && digit(d, first) == '0' {
		first++
	}
	switch {
	case first == written:
		return batch.Int128{}, nil
	case point-first > maxDigits:
		return batch.Int128{}, errRange
	case point-first > 18:
		return roundLong(d, first, point)
	}
	v := int64(0)
	for place := first; place < point; place++ {
		v = v*10 + int64(digit(d, place)-'0')
	}
	v += bit(digit(d, point) >= '5')
	if d.Negative {
		v = -v
	}
	return batch.Widen(v), nil
}

func roundLong(d scalar.Decimal, first, point int) (batch.Int128, error) {
	var v batch.Int128
	sign := 1 - 2*bit(d.Negative)
	for place := first; place <= point; place++ {
		next := int64(digit(d, place) - '0')
		if place == point {
			next = bit(next >= 5)
		} else {
			if v.Hi > math.MaxInt64/10 || v.Hi < math.MinInt64/10-1 {
				return v, errRange
			}
			twice := v.Add(v)
			fourfold := twice.Add(twice)
			v = fourfold.Add(fourfold).Add(twice)
		}
		v = v.Add(batch.Widen(sign * next))
		if v.Hi < 0 != d.Negative {
			return v, errRange
		}
	}
	return v, nil
}

func parseFloat(s []byte) (float64, error) {
	s = cleanNumber(s)
	if _, ok := scalar.SplitDecimal(s); !ok {
		switch negative, word := scalar.CutSign(s); {
		case isOneOf(word, "inf infinity"):
			return math.Inf(int(-bit(negative))), nil
		case isOneOf(word, "nan"):
			return math.NaN(), nil
		}
		return 0, errNotNumber
	}
	v, err := strconv.ParseFloat(view(s), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errNotNumber
	}
	return v, nil
}

// appendFloat writes the shortest text that reads back as v, and shows that it is not an integer.
func appendFloat(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(dst, "nan"...)
	case math.IsInf(v, 1):
		return append(dst, "inf"...)
	case math.IsInf(v, -1):
		return append(dst, "-inf"...)
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	}
	return appendPlainFloat(dst, v)
}

func appendPlainFloat(dst []byte, v float64) []byte {
	dst = strconv.AppendFloat(dst, v, 'f', -1, 64)
	if v == math.Trunc(v) {
		return append(dst, ".0"...)
	}
	return dst
}

// appendJSONFloat writes a number that is not finite as a string, since JSON has no other way to hold it.
func appendJSONFloat(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(dst, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(dst, `"-Infinity"`...)
	case size == 0 || size >= 1e-6 && size < 1e21:
		return appendPlainFloat(dst, v)
	}
	dst = strconv.AppendFloat(dst, v, 'e', -1, 64)
	sign := bytes.LastIndexByte(dst, 'e') + 1
	if dst[sign+1] == '0' {
		dst = slices.Delete(dst, sign+1, sign+2)
	}
	if dst[sign] == '+' {
		dst = slices.Delete(dst, sign, sign+1)
	}
	return dst
}

// appendPadded writes a number that is not negative with at least that many digits.
func appendPadded(dst []byte, v int64, digits int) []byte {
	for limit := int64(10); digits > 1; digits, limit = digits-1, limit*10 {
		if v < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, v, 10)
}
