package jsonscan

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/format/swar"
)

// Unescape appends the text between a string's quotes. A backslash that starts no escape stands for itself.
func Unescape(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		r, size := escape(text[i:])
		if size == 0 {
			r, size = '\\', 1
		}
		dst = utf8.AppendRune(append(dst, text[:i]...), r)
		text = text[i+size:]
	}
}

// Quote appends text as a string. It also escapes the control characters that JSON allows but a terminal obeys, and
// replaces bytes that are not UTF-8.
func Quote(dst, text []byte) []byte {
	dst = append(dst, '"')
	start, i := 0, 0
	for ; i+8 <= len(text); i += 8 {
		if w := swar.Load(text, i); swar.StringStops(w)|swar.Equal(w, swar.Repeat(0x7f)) != 0 {
			break
		}
	}
	for i < len(text) {
		c := text[i]
		if c-' ' < 0x7f-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || r < 0xa0 || r == '\u2028' || r == '\u2029' {
			dst = appendEscape(append(dst, text[start:i]...), r)
			start = i + size
		}
		i += size
	}
	return append(append(dst, text[start:]...), '"')
}

func appendEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	return fmt.Appendf(dst, `\u%04x`, r)
}

// Compact appends a valid value without its white space, and with its strings as Quote writes them.
func Compact(dst, value []byte) []byte {
	for i := Space(value, 0); i < len(value); i = Space(value, i) {
		if value[i] != '"' {
			dst = append(dst, value[i])
			i++
			continue
		}
		end, escaped := String(value, i)
		text := value[i+1 : end-1]
		if escaped {
			text = Unescape(nil, text)
		}
		dst, i = Quote(dst, text), end
	}
	return dst
}

// Explain describes a fault that another function returned for b.
func Explain(b []byte, fault int) string {
	i := ^fault
	if i >= len(b) {
		return "the JSON is cut short"
	}
	faultFrom := func(depth int) int { return Value(b, Space(b, 0), depth) }
	r, size := utf8.DecodeRune(b[i:])
	switch {
	case r == utf8.RuneError && size == 1:
		return fmt.Sprintf("byte %d is not UTF-8: set the file's encoding, such as encoding = 'windows-1252'", i+1)
	case (r == '[' || r == '{') && faultFrom(0) == fault && faultFrom(-1) != fault: // one more level would pass it
		return fmt.Sprintf("the JSON nests more than %d deep", MaxDepth)
	case r == '\\':
		return fmt.Sprintf("invalid JSON: a bad escape at byte %d", i+1)
	}
	return fmt.Sprintf("invalid JSON: unexpected %q at byte %d", r, i+1)
}
