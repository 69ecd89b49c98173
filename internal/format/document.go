package format

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/format/jsonscan"
)

var errOneDocument = errors.New("the input is one large JSON object, not one a line: take its rows out first, as with jq -c '.rows[]'")

// objectsAbut reports whether a second object follows the first on its line, as in Fluent Bit's json_stream.
func objectsAbut(text []byte) bool {
	end := jsonscan.Value(text, jsonscan.Space(text, 0), 0)
	return end > 0 && bytes.HasPrefix(bytes.TrimLeft(text[end:], " "), []byte("{"))
}

// isDocument reports whether JSON is an array of objects, or objects that span lines, and not one object a line. A first
// line that is merely broken must not make it so.
func isDocument(h *fileHead) (bool, error) {
	text := h.text
	start := jsonscan.Space(text, 0)
	first, inArray := start, start < len(text) && text[start] == '['
	if inArray {
		first = jsonscan.Space(text, start+1)
	}
	end := jsonscan.Value(text, first, 0)
	if end < 0 && ^end == len(text) && h.growing {
		return false, ErrShort
	}
	if first == len(text) || text[first] != '{' {
		return false, nil
	}
	if end < 0 {
		// An object that is larger than the head. Where the head ends may be inside an escape or a character.
		const longestEscape = 12
		large := !h.whole && !h.growing && len(text)-^end < longestEscape
		if large && !inArray && bytes.IndexByte(text[first:], '\n') >= 0 {
			return false, errOneDocument
		}
		return large && inArray, nil
	}
	if !inArray {
		return bytes.IndexByte(text[first:end], '\n') >= 0, nil
	}
	// An array on the first of several lines is one bad line.
	end = jsonscan.Value(text, start, 0)
	if end < 0 || bytes.IndexByte(text[start:end], '\n') >= 0 {
		return true, nil
	}
	next := jsonscan.Space(text, end)
	return next == len(text) || text[next] == '[', nil
}

// nextDocument finds the next record among the brackets and commas of a document: an object, or else the rest of a line.
// end is 0 if it is not whole yet.
func nextDocument(text []byte, final bool) (start, end int) {
	start = len(text) - len(bytes.TrimLeft(text, "[], \t\r\n"))
	if start == len(text) {
		return start, start
	}
	if text[start] == '{' {
		size := objectSize(text[start:min(len(text), start+MaxRecord)])
		switch {
		case size > 0:
			return start, start + size
		case len(text)-start > MaxRecord:
			return start, start + len(clip(text[start:], MaxRecord))
		case final:
			return start, len(text)
		}
		return 0, 0
	}
	if size := lineSize(text[start:], final); size > 0 {
		return start, start + size
	}
	return 0, 0
}

// objectSize finds where braces balance, in JSON that may be broken, or returns 0.
func objectSize(text []byte) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\n':
			quoted = false
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

func (d *Decoder) decodeDocuments(text []byte, line int64) int64 {
	for len(text) > 0 {
		start, end := nextDocument(text, true)
		line += countLines(text[:start])
		switch record := text[start:end]; {
		case len(record) > MaxRecord-utf8.UTFMax:
			d.finish(errTooLong, record, line)
		case len(record) > 0:
			d.finish(d.parseJSON(record), chomp(record), line)
		}
		line += countLines(text[start:end])
		text = text[end:]
	}
	return line
}
