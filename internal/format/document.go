package format

import (
	"bytes"
	"errors"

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
// If an object is not whole yet, both results are its start.
func nextDocument(text []byte, final bool) (start, end int) {
	start = len(text) - len(bytes.TrimLeft(text, "[], \t\r\n"))
	if start == len(text) {
		return start, start
	}
	if text[start] == '{' {
		if size := new(Nesting).close(text[start:]); size >= 0 {
			return start, start + size
		} else if final {
			return start, len(text)
		}
		return start, start
	}
	if size := lineSize(text[start:], final); size > 0 {
		return start, start + size
	}
	return 0, 0
}

// Nesting is a place inside an object of a document. The zero value is outside any.
type Nesting struct {
	Depth           int64
	Quoted, Escaped bool
}

// close returns the position after the brace that ends the object, in JSON that may be broken. If text ends first, it
// moves n there and returns -1.
func (n *Nesting) close(text []byte) int {
	depth, quoted, escaped := n.Depth, n.Quoted, n.Escaped
	for i, c := range text {
		switch {
		case escaped:
			escaped = false
		case c == '"':
			quoted = !quoted
		case c == '\n':
			quoted = false
		case quoted:
			escaped = c == '\\'
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				*n = Nesting{}
				return i + 1
			}
		}
	}
	*n = Nesting{depth, quoted, escaped}
	return -1
}

// SkipObject passes over a document's object that is too long to hold, so that those nested in it are not taken for rows.
// buf starts with the object, or at the place n inside it. It returns the position after the object, or else -1.
func (l *Layout) SkipObject(buf []byte, n *Nesting) int {
	text := l.text(new([]byte), buf)
	if end := n.close(text); end >= 0 {
		return l.rawSize(text[:end])
	}
	return -1
}

// StartsObject reports whether buf, which starts at a record, starts with an object of a document.
func (l *Layout) StartsObject(buf []byte) bool {
	return l.Document && bytes.HasPrefix(l.text(new([]byte), buf[:min(len(buf), 2)]), []byte("{"))
}

func (d *Decoder) decodeDocuments(text []byte, line int64) int64 {
	for len(text) > 0 {
		start, end := nextDocument(text, true)
		line += countLines(text[:start])
		switch record := text[start:end]; {
		case len(record) > MaxRecord:
			d.finish(errTooLong, record, line)
		case len(record) > 0:
			d.finish(d.parseJSON(record), chomp(record), line)
		}
		line += countLines(text[start:end])
		text = text[end:]
	}
	return line
}
