// Package jsonscan validates and skips JSON (RFC 8259) without allocating. It accepts exactly what jsontext accepts when
// duplicate names are allowed, up to MaxDepth.
//
// Each function that checks takes a position and returns the position after what it read. A fault at position i is returned
// as ^i, which is negative. The functions may read, but never use, bytes between the input's length and its capacity.
package jsonscan

import (
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/format/swar"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 1000

// Valid reports whether b is one value, with any space around it.
func Valid(b []byte) bool {
	end := Value(b, Space(b, 0), 0)
	return end >= 0 && Space(b, end) == len(b)
}

// Space skips white space.
func Space(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// Value skips a value that lies inside depth arrays and objects.
func Value(b []byte, i, depth int) int {
	if i >= len(b) {
		return ^len(b)
	}
	switch b[i] {
	case '"':
		end, _ := String(b, i)
		return end
	case '{':
		return container(b, i, depth+1, '}')
	case '[':
		return container(b, i, depth+1, ']')
	case 't':
		return word(b, i, "true")
	case 'f':
		return word(b, i, "false")
	case 'n':
		return word(b, i, "null")
	}
	return Number(b, i)
}

func word(b []byte, i int, want string) int {
	for j := range len(want) {
		if i+j >= len(b) || b[i+j] != want[j] {
			return ^(i + j)
		}
	}
	return i + len(want)
}

func container(b []byte, i, depth int, closer byte) int {
	if depth > MaxDepth {
		return ^i
	}
	i = Space(b, i+1)
	if i < len(b) && b[i] == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			_, i = Key(b, i)
			if i < 0 {
				return i
			}
		}
		i = Value(b, i, depth)
		if i < 0 {
			return i
		}
		i = Space(b, i)
		switch {
		case i < len(b) && b[i] == ',':
			i = Space(b, i+1)
		case i < len(b) && b[i] == closer:
			return i + 1
		default:
			return ^i
		}
	}
}

// Key skips a member's name, its colon and the space after it. It also returns the end of the name's closing quote.
func Key(b []byte, i int) (nameEnd, next int) {
	if i >= len(b) || b[i] != '"' {
		return 0, ^i
	}
	nameEnd, _ = String(b, i)
	if nameEnd < 0 {
		return 0, nameEnd
	}
	i = Space(b, nameEnd)
	if i >= len(b) || b[i] != ':' {
		return 0, ^i
	}
	return nameEnd, Space(b, i+1)
}

// Number skips a number.
func Number(b []byte, i int) int {
	if i < len(b) && b[i] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else if i = digits(b, i); i < 0 {
		return i
	}
	if i < len(b) && b[i] == '.' {
		i = digits(b, i+1)
		if i < 0 {
			return i
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		i++
		if i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		return digits(b, i)
	}
	return i
}

// digits skips one or more digits.
func digits(b []byte, start int) int {
	i := start
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// String skips the string whose opening quote is at i, and reports whether it has escapes.
func String(b []byte, i int) (end int, escaped bool) {
	for i++; ; {
		for i < len(b) && i+8 <= cap(b) {
			if stops := swar.StringStops(swar.Load(b, i)); stops != 0 {
				i += swar.First(stops)
				break
			}
			i += 8
		}
		if i >= len(b) {
			return ^len(b), false
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			_, size := escape(b[i:])
			if size == 0 {
				return ^i, false
			}
			i, escaped = i+size, true
		case c < ' ':
			return ^i, false
		case c < utf8.RuneSelf:
			i++
		default:
			for i < len(b) && b[i] >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(b[i:])
				if size == 1 {
					return ^i, false
				}
				i += size
			}
		}
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads the escape that b starts with. Its size is 0 if it is not valid.
func escape(b []byte) (r rune, size int) {
	if len(b) < 2 {
		return 0, 0
	}
	if c := escapes[b[1]]; c != 0 {
		return rune(c), 2
	}
	r = codeUnit(b)
	if r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	r = utf16.DecodeRune(r, codeUnit(b[6:]))
	if r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(b []byte) rune {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], b[2:6]); err != nil {
		return -1
	}
	return rune(unit[0])<<8 | rune(unit[1])
}
