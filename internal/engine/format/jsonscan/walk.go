package jsonscan

import "bytes"

// JSON is checked where it enters a column, so the functions here only find their way through it. Given malformed text
// they still end, and stay in bounds.

// Token returns the next bracket or scalar, which is empty at the end. It passes over commas and colons.
func Token(s []byte) (token, rest []byte) {
	s = skipSeparators(s)
	n := min(1, len(s))
	switch {
	case n == 0 || isBracket(s[0]):
	case s[0] == '"':
		n = stringLength(s)
	default:
		for n < len(s) && !separates(s[n]) && !isBracket(s[n]) {
			n++
		}
	}
	return s[:n], s[n:]
}

// Entry returns an array's next element, or an object's next key or value, whole. It is nil after the last.
func Entry(s []byte) (entry, rest []byte) {
	s = skipSeparators(s)
	switch {
	case len(s) == 0 || isCloser(s[0]):
		return nil, s
	case isBracket(s[0]):
		n := containerLength(s)
		return s[:n], s[n:]
	}
	return Token(s)
}

// Text returns what a quoted string says. If it has escapes, that is in the scratch space, which it may replace.
func Text(quoted []byte, scratch *[]byte) []byte {
	if len(quoted) < 2 {
		return nil
	}
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	*scratch = Unescape((*scratch)[:0], text)
	return *scratch
}

func separates(b byte) bool { return b <= ' ' || b == ',' || b == ':' }
func isCloser(b byte) bool  { return b|0x20 == '}' }
func isBracket(b byte) bool { return b|0x20 == '{' || isCloser(b) }

func skipSeparators(s []byte) []byte {
	for len(s) > 0 && separates(s[0]) {
		s = s[1:]
	}
	return s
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
			open--
			if open == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}
