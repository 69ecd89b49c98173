package format

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// ErrShort means that Begin needs more of the input.
var ErrShort = errors.New("the input ends before its first record")

// Layout is what the head of one file or connection says about the rest. It is small and read-only. Checkpoints hold it
// as JSON, so a field's name and zero value keep their meaning.
type Layout struct {
	// Offset is the byte at which the records start, and Line is that byte's line, from 1.
	Offset int64 `json:"offset,omitempty"`
	Line   int64 `json:"line,omitempty"`
	// Encoding is empty for UTF-8.
	Encoding string `json:"encoding,omitempty"`
	// CR says that a carriage return alone ends a line.
	CR bool `json:"cr,omitempty"`
	// Document says that JSON objects stand in an array or span lines.
	Document bool `json:"document,omitempty"`

	// Delimiter is 0 unless the format is csv or tsv.
	Delimiter byte `json:"delimiter,omitempty"`
	// Header names the fields. It is empty when they are taken by position.
	Header []string `json:"header,omitempty"`
	// Spare is how many unnamed fields may end a row.
	Spare int `json:"spare,omitempty"`
	// Padded says that the spaces around a field are not part of it.
	Padded   bool            `json:"padded,omitempty"`
	Notation scalar.Notation `json:"notation,omitzero"`
	Order    scalar.Order    `json:"order,omitempty"`
	// Total is a spreadsheet's row of totals as it is written, or empty.
	Total string `json:"total,omitempty"`
	// MayTotal says that the file is too long for that to be known, and that its first rows are not labelled as totals.
	MayTotal bool `json:"may_total,omitempty"`
	// Comment starts the lines of a table that are skipped.
	Comment string `json:"comment,omitempty"`
	// Dialect is "w3c" or "zeek" for a table with directives. There Unset stands for NULL, and Empty for empty text.
	Dialect string `json:"dialect,omitempty"`
	Unset   string `json:"unset,omitempty"`
	Empty   string `json:"empty,omitempty"`

	// Only a survey uses the rest. width is the number of fields if there is no header, and passed how many rows with
	// values are above it. units is a row below it that may hold units. types are the fields' types as Zeek names them.
	width, passed int
	units         string
	types         []string
}

// Begin reads the head of a file or connection. final says that no more input will come. It returns ErrShort only while
// head is shorter than HeadSize and not final. columns is nil when they are still to be detected.
func (f *Format) Begin(head []byte, final bool, columns batch.Schema) (*Layout, error) {
	if err := refuseBinary(head); err != nil {
		return nil, err
	}
	h := fileHead{whole: final && len(head) <= HeadSize, growing: !final && len(head) < HeadSize}
	head = head[:min(len(head), HeadSize)]
	encoding, mark := sniffEncoding(head, f.encoding)
	l := &Layout{Encoding: encoding}
	text := l.text(new([]byte), head[mark:])
	l.CR = endsLinesWithCR(text, h.whole, f.Delimited())
	if l.CR {
		text = l.text(new([]byte), head[mark:])
	}
	if h.growing && bytes.IndexByte(text, '\n') < 0 {
		return nil, ErrShort
	}
	h.text = text
	err := h.skipLines(f.skip)
	switch dialect := f.dialect(h.text); {
	case err != nil:
	case dialect != "":
		l.Comment = f.comment
		l.setDialect(dialect)
		err = f.beginDirectives(l, &h)
	case f.Delimited():
		err = f.beginDelimited(l, &h, columns)
	case f.name == "json":
		f.skipNotes(&h)
		l.Document, err = isDocument(&h)
	}
	if err != nil {
		return nil, err
	}
	preamble := text[:len(text)-len(h.text)]
	l.Offset, l.Line = int64(mark+l.rawSize(preamble)), 1+countLines(preamble)
	return l, nil
}

// dialect returns that of a table whose header is in directives, or "".
func (f *Format) dialect(text []byte) string {
	if f.directed() {
		return f.name
	} else if f.Delimited() && f.header == "" && !f.commentGiven {
		return dialectOf(text)
	}
	return ""
}

// fileHead is the part of a file's head that has not been taken as preamble.
type fileHead struct {
	text []byte
	// whole says that the file ends with text, and growing that waiting may bring more of the head.
	whole, growing bool
	comment        string
}

func (h *fileHead) skipLines(n int) error {
	for range n {
		_, rest, found := bytes.Cut(h.text, []byte("\n"))
		h.text = rest
		switch {
		case found:
		case h.whole:
			return nil
		case h.growing:
			return ErrShort
		default:
			return fmt.Errorf("skip: the first %d lines are longer than %d KiB", n, HeadSize>>10)
		}
	}
	return nil
}

// endsLinesWithCR recognises the line ends of old Macs. A quoted field of theirs may still hold a line feed.
func endsLinesWithCR(text []byte, whole, quoted bool) bool {
	if !whole {
		text = bytes.TrimRight(text, "\r")
	}
	feed, carriage := bytes.IndexByte(text, '\n'), bytes.IndexByte(text, '\r')
	if carriage < 0 || feed < 0 {
		return carriage >= 0
	}
	return quoted && carriage < feed && !bytes.Contains(text, []byte("\r\n")) &&
		bytes.Count(text[:carriage], []byte(`"`))%2 == 0
}

// Cut returns the length of the whole records in buf, which starts at a record. If final, that is all of buf. Otherwise
// it holds back an event that later lines may belong to.
func (f *Format) Cut(l *Layout, buf []byte, final bool) int {
	if final {
		return len(buf)
	}
	text := l.text(new([]byte), buf)
	if _, joins := f.Joins(); joins || l.Document || l.Delimiter != 0 && bytes.IndexByte(text, '"') >= 0 {
		return l.rawSize(text[:f.records(l, text, math.MaxInt, false)])
	}
	return l.rawSize(wholeLines(text))
}

// WholeLines returns the length of those in buf.
func (l *Layout) WholeLines(buf []byte) int { return l.rawSize(wholeLines(l.text(new([]byte), buf))) }

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

// First returns the length of the first n records of a block that Cut gave, or of all if it has fewer. It parts no event.
func (f *Format) First(l *Layout, block []byte, n int) int {
	text := l.text(new([]byte), block)
	if end := f.records(l, text, n, true); end < len(text) {
		return l.rawSize(text[:end])
	}
	return len(block)
}

// records returns the length of up to n whole records.
func (f *Format) records(l *Layout, text []byte, n int, final bool) (end int) {
	_, joins := f.Joins()
	j := joiner{format: f}
	for ; n > 0 && end < len(text); n-- {
		var size int
		switch {
		case joins:
			size = j.next(text[end:], final)
		case l.Document:
			_, size = nextDocument(text[end:], final)
		case l.Delimiter != 0:
			size = l.recordSize(text[end:], final)
		default:
			size = lineSize(text[end:], final)
		}
		if size == 0 {
			break
		}
		end += size
	}
	return end
}

// Lines counts the line ends in a block.
func (l *Layout) Lines(block []byte) int64 { return countLines(l.text(new([]byte), block)) }

// LineEnd returns the position after the first line end in buf, or -1.
func (l *Layout) LineEnd(buf []byte) int {
	text := l.text(new([]byte), buf)
	if size := lineSize(text, false); size > 0 {
		return l.rawSize(text[:size])
	}
	return -1
}

// lineSize returns the length of the first line with its end, or 0 if it is not whole.
func lineSize(text []byte, final bool) int {
	size := bytes.IndexByte(text, '\n') + 1
	if size == 0 && final {
		return len(text)
	}
	return size
}

func countLines(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }

// chomp removes a line's end.
func chomp(line []byte) []byte {
	n := len(line)
	if n > 0 && line[n-1] == '\n' {
		n--
	}
	for n > 0 && line[n-1] == '\r' {
		n--
	}
	return line[:n]
}

// trimSpace removes spaces and tabs.
func trimSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for n := len(text); n > 0 && (text[n-1] == ' ' || text[n-1] == '\t'); n-- {
		text = text[:n-1]
	}
	return text
}
