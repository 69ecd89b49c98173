package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/swar"
)

var errTotal = errors.New("the row is the total of those above it")

// tableState is what a decoder keeps for delimited input.
type tableState struct {
	// bound is the layout that the decoder's slots were made for.
	bound  *Layout
	fields [][]byte
	// ends has where each field of an unquoted line ends.
	ends []int32
	// reach is how many fields must be found in a line of valid UTF-8. The rest are unwanted, and cannot be wrong.
	reach int
	// positional is the layout of messages that have no header.
	positional *Layout
}

// bind matches the layout's fields to the columns.
func (d *Decoder) bind() {
	l := d.layout
	if d.table.bound == l {
		return
	}
	d.table.bound, d.slots = l, d.slots[:0]
	if len(l.Header) > 0 {
		d.slots = matchHeader(l.Header, d.schema)
	} else {
		for i := range d.columns {
			d.slots = append(d.slots, i)
		}
	}
	d.table.reach = 1
	for field, i := range d.slots {
		if i < 0 {
			continue
		}
		if d.seen[i] = true; d.columns[i].needed || d.columns[i].typ != batch.Text {
			d.table.reach = field + 1
		}
	}
	d.table.ends = make([]int32, len(d.slots)+8)
}

func (d *Decoder) decodeDelimited(text []byte, line int64) int64 {
	d.bind()
	l := d.layout
	quote := -1 // the position of the next quote
	for start := 0; start < len(text); {
		rest := text[start:]
		if quote < start {
			if quote = start + bytes.IndexByte(rest, '"'); quote < start {
				quote = len(text)
			}
		}
		size, lines := lineSize(rest, true), int64(1)
		if record := chomp(rest[:size]); l.Total != "" && string(record) == l.Total {
			d.finish(errTotal, record, line)
		} else if quote >= start+size && d.fillUnquoted(record) {
			d.finish(nil, record, line)
		} else {
			whole := l.recordSize(rest, true)
			if whole > size {
				size, lines = whole, 1+countLines(rest[:whole-1])
			}
			d.decodeRecord(chomp(rest[:size]), line)
		}
		if line += lines; rest[size-1] != '\n' {
			line--
		}
		start += size
	}
	return line
}

// fillUnquoted is a short cut for an ordinary line. It declines whatever decodeRecord may have to treat specially.
func (d *Decoder) fillUnquoted(record []byte) bool {
	l, ends, width := d.layout, d.table.ends, len(d.slots)
	if l.Padded || len(record) < width || len(record) == 0 || len(record) > MaxRecord || cap(record)-len(record) < 8 ||
		record[0] <= ' ' || record[0] == l.Delimiter || record[0] == bom[0] {
		return false
	}
	if bytes.Count(record, []byte{l.Delimiter}) != width-1 {
		return false
	}
	slots := d.slots
	if !d.dirty {
		slots = slots[:d.table.reach]
	}
	delimiters, n := swar.Repeat(l.Delimiter), 0
	for i := 0; i < len(record) && n < len(slots); i += 8 {
		for found := swar.Equal(swar.Load(record, i), delimiters); found != 0; found &= found - 1 {
			ends[n] = int32(i + swar.First(found))
			n++
		}
	}
	if ends[width-1] = int32(len(record)); len(l.Header) > 0 && string(record[:ends[0]]) == l.Header[0] {
		return false
	}
	start := int32(0)
	for field, i := range slots {
		end := ends[field]
		if i >= 0 && end > start {
			d.columns[i].text, d.columns[i].kind = record[start:end], plain
		}
		start = end + 1
	}
	return true
}

func (d *Decoder) decodeRecord(record []byte, line int64) {
	if len(record) > MaxRecord {
		d.finish(errTooLong, record, line)
		return
	}
	if len(record) > 0 && (record[0] == bom[0] || record[0] < '\t' || record[0] == '\x1a') {
		record = bytes.TrimLeft(record, "\x00\x1a\ufeff")
	}
	l, width := d.layout, len(d.slots)
	fields, err := l.split(d.table.fields[:0], &d.arena, record)
	d.table.fields = fields
	switch {
	case err != nil:
	case isBlank(fields) && (width > 1 || bytes.IndexByte(record, '"') < 0), l.repeatsHeader(fields):
		d.arena = d.arena[:0]
		return
	case len(fields) < width || len(fields) > width+l.Spare || !isBlank(fields[width:]):
		err = d.wrongWidth(len(fields))
	default:
		for field, i := range d.slots {
			if i >= 0 && len(fields[field]) > 0 {
				d.columns[i].text, d.columns[i].kind = fields[field], plain
			}
		}
	}
	d.finish(err, record, line)
}

func (d *Decoder) wrongWidth(found int) error {
	want := fmt.Sprintf("the header has %d", len(d.slots))
	if len(d.layout.Header) == 0 {
		want = fmt.Sprintf("the source has %d", len(d.slots))
	}
	if found == 1 {
		return fmt.Errorf("the row has 1 field, but %s", want)
	}
	return fmt.Errorf("the row has %d fields, but %s", found, want)
}

// repeatsHeader recognises the header of a file that was joined on.
func (l *Layout) repeatsHeader(fields [][]byte) bool {
	return len(l.Header) > 1 &&
		slices.EqualFunc(fields, l.Header, func(field []byte, name string) bool { return string(trimSpace(field)) == name })
}

func isBlank(fields [][]byte) bool {
	for _, field := range fields {
		if len(trimSpace(field)) > 0 {
			return false
		}
	}
	return true
}

// messageLayout returns the layout of a message in UTF-8. It has a header only if its first line names columns.
func (d *Decoder) messageLayout(text []byte) *Layout {
	f := d.format
	if d.table.positional == nil {
		d.table.positional = &Layout{Delimiter: f.delimiters()[0], Padded: f.trim}
	}
	first, _, several := bytes.Cut(chomp(text), []byte("\n"))
	named := func(c byte) bool { return c|0x20-'a' < 26 || c >= 0x80 }
	if f.header == "true" || f.header == "" && several && slices.ContainsFunc(first, named) {
		decoded := *f
		decoded.encoding = ""
		if l, err := decoded.Begin(text, true, d.schema); err == nil && l.Encoding == "" && !l.CR {
			return l
		}
	}
	return d.table.positional
}
