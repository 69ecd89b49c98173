package scalar

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// Mark says which character separates a number's fraction.
type Mark uint8

// The marks. The numbers are stored: add to the end.
const (
	Point Mark = iota
	Comma
	// Either reads the numbers that have only one reading: 1,5 and 1.5, but neither 1,234 nor 1.234.
	Either
)

// Notation is how a file writes numbers. The zero value is the notation of programs: a point, and no groups.
type Notation struct {
	Mark Mark `json:"mark,omitempty"`
	// Grouped says that the character that is not the mark may stand between thousands.
	Grouped bool `json:"grouped,omitempty"`
}

// ErrSeparator is the error for a number such as 1,234 that the notation does not settle.
var ErrSeparator = errors.New("is ambiguous, as its separator may mark decimals or thousands: set decimal_separator = '.' or ','")

var errComma = errors.New("is not a number: if it has a decimal comma or commas between thousands, set decimal_separator")

// Plain appends text to dst as a program would write it. Text that is no number in any notation is appended as it is.
func (n Notation) Plain(dst, text []byte) ([]byte, error) {
	var buffers [2][40]byte
	asPoint, pointGroups, pointOK := rewrite(buffers[0][:0], text, '.', ',')
	asComma, commaGroups, commaOK := rewrite(buffers[1][:0], text, ',', '.')
	switch {
	case !pointOK && !commaOK:
		return append(dst, text...), nil
	case pointOK && commaOK && bytes.Equal(asPoint, asComma):
		return append(dst, asPoint...), nil
	case pointOK && n.Mark == Point && (n.Grouped || !pointGroups), pointOK && !commaOK && n.Mark != Point:
		return append(dst, asPoint...), nil
	case commaOK && n.Mark == Comma && (n.Grouped || !commaGroups), commaOK && !pointOK && n.Mark != Point:
		return append(dst, asComma...), nil
	case pointOK && commaOK:
		return dst, ErrSeparator
	}
	return dst, errComma
}

// Proves returns the notation that a number must be in, if it has a fraction and reads in only one.
func Proves(text []byte) (Notation, bool) {
	var buffer [40]byte
	_, pointGroups, pointOK := rewrite(buffer[:0], text, '.', ',')
	_, commaGroups, commaOK := rewrite(buffer[:0], text, ',', '.')
	switch {
	case pointOK && !commaOK && bytes.IndexByte(text, '.') >= 0:
		return Notation{Point, pointGroups}, true
	case commaOK && !pointOK && bytes.IndexByte(text, ',') >= 0:
		return Notation{Comma, commaGroups}, true
	}
	return Notation{}, false
}

// rewrite reads text with the given mark, and with thousands parted by group, an apostrophe or a typographic space.
// grouped reports whether group was used.
func rewrite(dst, text []byte, mark, group rune) (plain []byte, grouped, ok bool) {
	if rest, found := bytes.CutPrefix(text, []byte("−")); found {
		dst, text = append(dst, '-'), rest
	} else if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		dst, text = append(dst, text[0]), text[1:]
	}
	lead, text := CutDigits(text)
	dst = append(dst, lead...)
	r, size := utf8.DecodeRune(text)
	for r == group || r == '\u00a0' || r == '\u202f' || r == '\u2009' || r == '\'' || r == '’' {
		var three []byte
		three, text = CutDigits(text[size:])
		if len(three) != 3 || len(lead) == 0 || len(lead) > 3 || lead[0] == '0' {
			return nil, false, false
		}
		dst, grouped = append(dst, three...), grouped || r == group
		r, size = utf8.DecodeRune(text)
	}
	if r == mark {
		dst, text = append(dst, '.'), text[size:]
	}
	dst = append(dst, text...)
	_, ok = SplitDecimal(dst)
	return dst, grouped, ok && bytes.IndexByte(text, '.') < 0
}
