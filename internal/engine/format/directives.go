package format

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
)

// W3C extended logs and Zeek logs are tables whose header is in directives: lines that start with #.

var errNoFields = errors.New("no #Fields or #fields line names the columns: for a table with a plain header, use format = 'csv'")

// dialectOf returns "w3c" or "zeek" if text starts with the directives of one.
func dialectOf(text []byte) string {
	for line := range bytes.Lines(text) {
		switch {
		case hasPrefixFold(line, "#Fields:"), bytes.HasPrefix(line, []byte("#Software: Microsoft")):
			return "w3c"
		case bytes.HasPrefix(line, []byte(`#separator \x`)), bytes.HasPrefix(line, []byte("#fields\t")):
			return "zeek"
		case line[0] != '#' && len(bytes.TrimSpace(line)) > 0:
			return ""
		}
	}
	return ""
}

func hasPrefixFold(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(string(text[:len(prefix)]), prefix)
}

func (l *Layout) setDialect(dialect string) {
	l.Dialect, l.Delimiter, l.Unset = dialect, ' ', "-"
	if dialect == "zeek" {
		l.Delimiter, l.Empty = '\t', "(empty)"
	}
}

// beginDirectives takes the directives from h.
func (f *Format) beginDirectives(l *Layout, h *fileHead) error {
	for len(h.text) > 0 {
		size := lineSize(h.text, h.whole)
		line := chomp(h.text[:size])
		if size == 0 || len(trimSpace(line)) > 0 && line[0] != '#' {
			break
		}
		if code, ok := bytes.CutPrefix(line, []byte(`#separator \x`)); ok {
			if c, err := strconv.ParseUint(string(trimSpace(code)), 16, 7); err == nil && c > 0 {
				l.Delimiter = byte(c)
			}
		} else if hasPrefixFold(line, "#Fields:") && bytes.IndexByte(line, ',') >= 0 {
			l.Delimiter = ',' // as Exchange writes it
		}
		l.obey(line)
		h.text = h.text[size:]
	}
	first := h.text[:lineSize(h.text, !h.growing)]
	switch {
	case len(first) == 0 && h.growing:
		return ErrShort
	case len(first) > 0 && len(l.Header) == 0:
		return errNoFields
	case f.delimiter != 0:
		l.Delimiter = f.delimiter
	case l.Delimiter == ' ' && bytes.IndexByte(first, '\t') >= 0:
		l.Delimiter = '\t' // as CloudFront writes it
	}
	return nil
}

// obey changes the layout as a directive says, and reports whether it has.
func (l *Layout) obey(line []byte) bool {
	var name string
	var values []string
	if l.Dialect == "zeek" {
		values = strings.Split(string(appendRepaired(nil, trimSpace(line))), string(l.Delimiter))
		name, values = values[0], values[1:]
	} else if hasPrefixFold(line, "#Fields:") {
		name = "#fields"
		values = strings.FieldsFunc(string(appendRepaired(nil, line[len("#Fields:"):])), func(r rune) bool { return r <= ' ' || r == ',' })
	}
	switch {
	case len(values) == 0:
		return false
	case name == "#fields" && !slices.Equal(l.Header, distinctNames(values)):
		l.Header, l.types = values, nil
	case name == "#types" && !slices.Equal(l.types, values):
		l.types = values
	case name == "#unset_field" && l.Unset != values[0]:
		l.Unset = values[0]
	case name == "#empty_field" && l.Empty != values[0]:
		l.Empty = values[0]
	default:
		return false
	}
	return true
}

// zeekType returns the type of a column that Zeek says has this type.
func zeekType(name string) batch.Type {
	switch name {
	case "time":
		return batch.Timestamp
	case "bool":
		return batch.Boolean
	case "count", "int", "port":
		return batch.BigInt
	case "double", "interval":
		return batch.Double
	}
	return batch.Text
}

// fillLogged gives a row's fields to their columns.
func (d *Decoder) fillLogged(fields [][]byte) {
	l := d.layout
	for field, i := range d.slots {
		text := fields[field]
		switch {
		case i < 0 || len(text) == 0 || string(text) == l.Unset:
			continue
		case d.survey != nil && field < len(l.types) && zeekType(l.types[field]) != batch.BigInt:
			continue // only an integer's type depends on its size
		case string(text) == l.Empty:
			text = text[:0]
		case l.Dialect == "zeek" && bytes.IndexByte(text, '\\') >= 0:
			text = d.unescapeLogged(text)
		}
		d.columns[i].text, d.columns[i].kind = text, plain
	}
	if t := &d.table; t.stamp >= 0 && string(fields[t.date]) != l.Unset {
		start := len(d.arena)
		d.arena = append(append(append(d.arena, fields[t.date]...), ' '), fields[t.time]...)
		d.columns[t.stamp].text, d.columns[t.stamp].kind = d.arena[start:], plain
	}
}

// bindStamp finds a declared column that is to hold a W3C log's date and time together.
func (d *Decoder) bindStamp() {
	t, header := &d.table, d.layout.Header
	t.stamp, t.date, t.time = d.schema.Index("timestamp"), slices.Index(header, "date"), slices.Index(header, "time")
	if d.layout.Dialect != "w3c" || min(t.stamp, t.date, t.time) < 0 || slices.Contains(d.slots, t.stamp) || d.format.detected || d.survey != nil {
		t.stamp = -1
	} else {
		d.seen[t.stamp] = true
	}
}
