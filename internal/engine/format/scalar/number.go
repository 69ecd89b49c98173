// Package scalar reads single values from text: numbers, booleans, intervals and timestamps. It never guesses: text
// with two readings is an error that says how to choose.
//
// An error is the end of a sentence that starts with the value, such as "is not a number". The functions may read, but
// never use, bytes between the input's length and its capacity.
package scalar

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/weirstream/weir/internal/engine/format/swar"
)

var (
	errNumber   = errors.New("is not a number")
	errFraction = errors.New("is not a whole number: declare the column DOUBLE")
	errIntRange = errors.New("is too large for a BIGINT")
	errRange    = errors.New("is too large for a DOUBLE")
	errBoolean  = errors.New("is not true or false")
)

// Digits reads text that is nothing but one to eighteen digits.
func Digits(text []byte) (int64, bool) {
	n := len(text)
	if uint(n-1) < 8 && cap(text) >= 8 {
		w := swar.Load(text, 0)
		return int64(swar.Number(w, n)), swar.First(swar.NonDigits(w)) >= n
	}
	var v int64
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		v = v*10 + int64(c-'0')
	}
	return v, n > 0 && n <= 18
}

// Int reads a whole number, also when it is written like 12.0 or 1e3. It never passes through a float.
func Int(text []byte) (int64, error) {
	d, ok := SplitDecimal(text)
	if !ok {
		return 0, errNumber
	}
	v, exact, fits := d.scaled(0)
	switch {
	case !fits:
		return 0, errIntRange
	case !exact:
		return 0, errFraction
	}
	return v, nil
}

// Float reads a decimal number, NaN or an infinity.
func Float(text []byte) (float64, error) {
	if v, ok := shortFloat(text); ok {
		return v, nil
	}
	// ParseFloat also takes Go's hexadecimal and underscores.
	if bytes.ContainsAny(text, "xX_") {
		return 0, errNumber
	}
	v, err := strconv.ParseFloat(string(text), 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err != nil:
		return 0, errNumber
	}
	return v, nil
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// shortFloat reads up to 15 digits with no exponent. Both sides of its division are exact, so it rounds correctly.
func shortFloat(text []byte) (float64, bool) {
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) > 15 {
		return 0, false
	}
	var v int64
	places := 0
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			v = v*10 + int64(c-'0')
		case c == '.' && places == 0 && i < len(text)-1:
			places = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	return sign * float64(v) / powersOfTen[places], true
}

// Bool reads true, false, t, f, yes, no, y, n, 1 or 0, in any letter case.
func Bool(text []byte) (bool, error) {
	var lower [5]byte
	if len(text) > len(lower) {
		return false, errBoolean
	}
	for i, c := range text {
		lower[i] = c
		if isLetter(c) {
			lower[i] |= 0x20
		}
	}
	switch string(lower[:len(text)]) {
	case "true", "t", "yes", "y", "1":
		return true, nil
	case "false", "f", "no", "n", "0":
		return false, nil
	}
	return false, errBoolean
}

// Decimal is the parts of a number as written.
type Decimal struct {
	Negative        bool
	Whole, Fraction []byte
	Exponent        int
}

// SplitDecimal takes apart a number in base ten.
func SplitDecimal(text []byte) (d Decimal, ok bool) {
	d.Negative, text = CutSign(text)
	d.Whole, text = CutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		d.Fraction, text = CutDigits(text[1:])
	}
	if len(text) > 0 && text[0]|0x20 == 'e' {
		negative, rest := CutSign(text[1:])
		digits, rest := CutDigits(rest)
		if len(digits) > 0 {
			text = rest
		}
		for _, digit := range digits {
			d.Exponent = min(d.Exponent*10+int(digit-'0'), 1<<26)
		}
		if negative {
			d.Exponent = -d.Exponent
		}
	}
	return d, len(text) == 0 && len(d.Whole)+len(d.Fraction) > 0
}

// scaled returns the number times 10^shift, cut towards zero; whether nothing was cut; and whether it fits.
func (d Decimal) scaled(shift int) (value int64, exact, fits bool) {
	if v, ok := Digits(d.Whole); ok && len(d.Whole)+shift <= 19 && len(d.Fraction) == 0 && d.Exponent == 0 && !d.Negative {
		// Nineteen digits fit 64 bits, so an overflow shows in the sign.
		v *= int64(powersOfTen[shift])
		return v, true, v >= 0
	}
	const most = 1 << 63
	var v uint64
	places := len(d.Whole) + d.Exponent + shift
	exact = true
	for _, part := range [2][]byte{d.Whole, d.Fraction} {
		for _, c := range part {
			places--
			switch {
			case places < 0:
				exact = exact && c == '0'
			case v > most/10:
				return 0, false, false
			default:
				v = v*10 + uint64(c-'0')
			}
		}
	}
	for ; places > 0 && v != 0; places-- {
		if v > most/10 {
			return 0, false, false
		}
		v *= 10
	}
	if d.Negative {
		return -int64(v), exact, v <= most
	}
	return int64(v), exact, v <= math.MaxInt64
}

// CutSign takes off a leading plus or minus, if there is one.
func CutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// CutDigits parts the leading digits from the rest.
func CutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
