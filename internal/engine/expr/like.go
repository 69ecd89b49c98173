package expr

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// In a compiled pattern, bytes that UTF-8 never uses stand for the wildcards.
const (
	anyRun = 0xff
	anyOne = 0xfe
)

func (t table) addLike() {
	t.add("LIKE", of(text, text, text), boolean, nil).optional(1).prepared(prepareLike(false))
	t.add("ILIKE", of(text, text, text), boolean, nil).optional(1).prepared(prepareLike(true))
}

func prepareLike(folded bool) func(args []*Expr) rowFunc {
	subject := func(c *call) []byte {
		if !folded {
			return c.text(0)
		}
		c.scratch = appendMapped(c.scratch[:0], c.text(0), unicode.ToLower)
		return c.scratch
	}
	return func(args []*Expr) rowFunc {
		if written, ok := args[1].constantText(); ok && len(args) == 2 {
			pattern, _ := compileLike(nil, []byte(written), nil, folded) // only an escape can be wrong
			return func(c *call) error { return c.giveBool(like(subject(c), pattern)) }
		}
		return func(c *call) (err error) {
			var escape []byte
			if len(c.args) == 3 {
				escape = c.text(2)
			}
			c.spare, err = compileLike(c.spare[:0], c.text(1), escape, folded)
			if err != nil {
				return err
			}
			return c.giveBool(like(subject(c), c.spare))
		}
	}
}

func compileLike(dst, written, escape []byte, folded bool) ([]byte, error) {
	if utf8.RuneCount(escape) > 1 {
		return dst, problem("the ESCAPE must be one character")
	}
	for len(written) > 0 {
		escaped := len(escape) > 0 && bytes.HasPrefix(written, escape)
		if escaped {
			written = written[len(escape):]
			if len(written) == 0 {
				return dst, problem("the pattern ends with its ESCAPE character")
			}
		}
		r, size := utf8.DecodeRune(written)
		written = written[size:]
		switch {
		case r == '%' && !escaped:
			dst = append(dst, anyRun)
		case r == '_' && !escaped:
			dst = append(dst, anyOne)
		case folded:
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst, nil
}

// like matches the pieces between the % signs in turn, each at the first place that it fits, so it never backtracks.
func like(s, pattern []byte) bool {
	end := bytes.IndexByte(pattern, anyRun)
	if end < 0 {
		rest, ok := cutPiece(s, pattern)
		return ok && len(rest) == 0
	}
	s, ok := cutPiece(s, pattern[:end])
	for ok {
		pattern = pattern[end+1:]
		end = bytes.IndexByte(pattern, anyRun)
		if end < 0 {
			return endsWithPiece(s, pattern)
		}
		s, ok = findPiece(s, pattern[:end])
	}
	return false
}

// cutPiece removes a piece from the start of s.
func cutPiece(s, piece []byte) ([]byte, bool) {
	for _, b := range piece {
		switch {
		case len(s) == 0:
			return nil, false
		case b == anyOne:
			_, size := utf8.DecodeRune(s)
			s = s[size:]
		case b == s[0]:
			s = s[1:]
		default:
			return nil, false
		}
	}
	return s, true
}

// findPiece returns what follows the first match of a piece.
func findPiece(s, piece []byte) ([]byte, bool) {
	plain := bytes.IndexByte(piece, anyOne)
	if plain < 0 {
		_, rest, ok := bytes.Cut(s, piece)
		return rest, ok
	}
	for len(s) > 0 {
		at := bytes.Index(s, piece[:plain])
		if at < 0 {
			break
		}
		if rest, ok := cutPiece(s[at+plain:], piece[plain:]); ok {
			return rest, true
		}
		_, size := utf8.DecodeRune(s[at:])
		s = s[at+size:]
	}
	return nil, false
}

func endsWithPiece(s, piece []byte) bool {
	for i := len(piece) - 1; i >= 0; i-- {
		switch {
		case len(s) == 0:
			return false
		case piece[i] == anyOne:
			_, size := utf8.DecodeLastRune(s)
			s = s[:len(s)-size]
		case piece[i] == s[len(s)-1]:
			s = s[:len(s)-1]
		default:
			return false
		}
	}
	return true
}
