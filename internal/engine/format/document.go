package format

import (
	"bytes"
	"errors"

	"github.com/weirstream/weir/internal/engine/format/jsonscan"
)

var errOneDocument = errors.New("the input is one large JSON object, not one a line: take its rows out first, as with jq -c '.rows[]'")

// isDocument reports whether JSON is an array, or objects that span or share lines, and not one object a line. A first
// line that is merely broken must not make it so.
func isDocument(h *fileHead) (bool, error) {
	text := h.text[jsonscan.Space(h.text, 0):]
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return false, nil
	}
	line := text[:lineSize(text, true)]
	end := jsonscan.Value(text, 0, 0)
	// Where the head ends may be inside an escape or a character.
	const longestEscape = 12
	cutShort := end < 0 && !h.whole && len(text)-^end < longestEscape
	if text[0] == '[' {
		if end >= 0 {
			// An array on the first of several lines is one bad line.
			next := jsonscan.Space(text, end)
			return end > len(line) || next == len(text) || text[next] == '[', nil
		}
		first := jsonscan.Space(text, 1)
		if h.growing && first == len(text) {
			return false, ErrShort
		}
		return first >= len(line) || text[first] == '{' || cutShort || nextElement(line) < len(line), nil
	}
	switch {
	case h.growing && ^end == len(text):
		return false, ErrShort
	case cutShort && !h.growing && len(line) < len(text):
		return false, errOneDocument
	case end < 0:
		// It may be indented, if its brace stands alone and no other object starts on the next line.
		end = objectEnd(text)
		if end > len(line) {
			return len(bytes.TrimSpace(line)) == 1 && text[end-1] == '}' && !hasPrefix(text[len(line):], "{"), nil
		}
	}
	return end > len(line) || end > 0 && hasPrefix(bytes.TrimLeft(line[end:], " \t,"), "{"), nil
}

// nextDocument finds the next record among the brackets and commas of a document: an object, or else a bad element. If
// it is not whole yet, both results are its start.
func nextDocument(text []byte, final bool) (start, end int) {
	start = len(text) - len(bytes.TrimLeft(text, "[], \t\r\n"))
	rest := text[start:]
	size := jsonscan.Value(rest, 0, 0)
	switch {
	case len(rest) == 0:
		return start, start
	case rest[0] == '{' && size < 0:
		size = objectEnd(rest)
	case rest[0] == '{':
	case hasPrefix(rest, "null"):
		size = len("null")
	case size > 0 && size < len(rest) && (rest[size] == ',' || rest[size] == ']' || hasPrefix(unindent(rest[size:]), "{")):
	case rest[0] == '"' && ^size == len(rest):
	default:
		size = nextElement(rest)
		if size == len(rest) {
			size = -1
		}
	}
	if size > 0 {
		return start, start + size
	} else if final {
		return start, len(text)
	}
	return start, start
}

// nextElement returns the position after a comma that an object follows, or else after the line.
func nextElement(text []byte) int {
	comma := 0
	for i, c := range text {
		switch {
		case c == '\n':
			return i + 1
		case c == '{' && comma > 0:
			return comma
		case c == ',':
			comma = i + 1
		case c != ' ':
			comma = 0
		}
	}
	return len(text)
}

// objectEnd returns where a malformed object ends, or -1 if text does first. That is where its braces balance, or before
// an object that cannot be one of its values, so that a missing brace or quote does not cost the objects after it.
func objectEnd(text []byte) int {
	var open []byte
	quoted, last := false, byte(':')
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case quoted && c == '\\':
			i++
		case quoted && c == '}' && startsObject(text[i+1:]):
			return i + 1
		case c == '"' || c == '\n' && quoted:
			quoted, last = !quoted, '"'
		case quoted || c <= ' ':
		case c == '{' && last != ':' && (open[len(open)-1] != '[' || last != '[' && last != ','):
			return i
		case c == '{' || c == '[':
			open, last = append(open, c), c
		case c == '}':
			open, last = open[:bytes.LastIndexByte(open, '{')], c
			if len(open) == 0 {
				return i + 1
			}
		case c == ']' && open[len(open)-1] == '[':
			open, last = open[:len(open)-1], c
		default:
			last = c
		}
	}
	return -1
}

// startsObject reports whether text starts with {" after any comma. Inside a sound string, that quote would be its end.
func startsObject(text []byte) bool {
	text = bytes.TrimPrefix(bytes.TrimPrefix(text, []byte(",")), []byte(" "))
	return len(text) > 2 && hasPrefix(text, `{"`) && text[2] > ' ' && !bytes.ContainsAny(text[2:3], ",:}]")
}

// Nesting is a place inside an object of a document. The zero value is outside any.
type Nesting struct {
	Depth           int64
	Quoted, Escaped bool
}

// close returns the position after the brace that ends the object, in JSON that may be broken. If text ends first, it
// moves n there and returns -1.
func (n *Nesting) close(text []byte) int {
	for i, c := range text {
		switch {
		case n.Escaped:
			n.Escaped = false
		case c == '"':
			n.Quoted = !n.Quoted
		case c == '\n':
			n.Quoted = false
		case n.Quoted:
			n.Escaped = c == '\\'
		case c == '{':
			n.Depth++
		case c == '}':
			n.Depth--
			if n.Depth == 0 {
				return i + 1
			}
		}
	}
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
		case len(record) > 0 && !d.format.isComment(record) && (record[0] == '{' || len(bytes.Trim(record, "\x00\x1a\r\n")) > 0):
			record = bytes.TrimPrefix(record, []byte(bom))
			d.finish(d.salvage(d.parseJSON(record), record), chomp(record), line)
		}
		line += countLines(text[start:end])
		text = text[end:]
	}
	return line
}
