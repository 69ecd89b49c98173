package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/swar"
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
	// unusual marks the first bytes of the lines that take no short cut.
	unusual [256]bool
	// names has a bit for the length of each of the header's names, under its first byte.
	names [256]uint64
	// unread are the header's names that have no column.
	unread []string
	// heading is the last line that changed the header.
	heading []byte
	// stamp is the column that takes the fields date and time together, or -1.
	stamp, date, time int
}

// mayName is a quick test of whether a field is one of the header's names.
func (t *tableState) mayName(field []byte) bool {
	return len(field) > 0 && t.names[field[0]]>>(len(field)%64)&1 != 0
}

// bind matches the layout's fields to the columns.
func (d *Decoder) bind() {
	l, t := d.layout, &d.table
	if d.survey != nil {
		d.bindSurvey()
	} else if t.bound == l {
		return
	} else if len(l.Header) > 0 {
		d.slots = matchHeader(l.Header, d.schema)
	} else {
		d.slots = d.slots[:0]
		for i := range d.columns {
			d.slots = append(d.slots, i)
		}
	}
	// The first two fields tell another header from a row.
	t.bound, t.reach, t.unread = l, min(2, len(d.slots)), t.unread[:0]
	for field, i := range d.slots {
		if i < 0 {
			t.unread = append(t.unread, d.fieldName(field))
		} else if d.seen[i] = true; d.columns[i].needed || d.columns[i].typ != batch.Text {
			t.reach = max(t.reach, field+1)
		}
	}
	t.ends = make([]int32, len(d.slots)+8)
	for c := range t.unusual {
		t.unusual[c] = c <= ' ' || c == '#' || byte(c) == l.Delimiter || byte(c) == bom[0] || l.Padded || l.Dialect != "" || len(d.slots) == 0
	}
	if l.Comment != "" {
		t.unusual[l.Comment[0]] = true
	}
	clear(t.names[:])
	for _, name := range l.Header {
		for _, spelling := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
			if spelling != "" {
				t.names[spelling[0]] |= 1 << (len(name) % 64)
			}
		}
	}
	d.bindStamp()
}

// bindSurvey gives every field a column.
func (d *Decoder) bindSurvey() {
	l := d.layout
	d.slots = d.slots[:0]
	for field := range cmp.Or(len(l.Header), l.width) {
		i := d.keyNamed([]byte(d.fieldName(field))).column
		d.slots = append(d.slots, i)
		if i < 0 {
			continue
		}
		d.survey.appeared[i] = true
		if field < len(l.types) {
			d.survey.findings[i].Kinds |= kindsOf(zeekType(l.types[field]))
		}
	}
}

func (d *Decoder) fieldName(field int) string {
	if len(d.layout.Header) == 0 {
		return positionName(field)
	}
	return d.layout.Header[field]
}

// change reads what follows by another layout.
func (d *Decoder) change(l *Layout, record []byte) {
	d.noteNewKeys(d.table.unread)
	if !slices.Equal(l.Header, d.layout.Header) {
		d.table.heading = bytes.Clone(record)
	}
	d.layout, d.outcome.Layout = l, l
	d.bind()
}

// LaterHeader returns the layout after a block, and the block's last line that changed the header, if it has one.
func (f *Format) LaterHeader(l *Layout, block []byte) (*Layout, []byte) {
	if len(l.Header) == 0 {
		return l, nil
	}
	d := f.NewDecoder(nil, nil)
	d.Decode(&batch.Chunk{}, l, block, 0, time.Time{})
	return d.layout, d.table.heading
}

func (d *Decoder) decodeDelimited(text []byte, line int64) int64 {
	d.bind()
	l := d.layout
	quote := -1 // the position of the next quote
	for start := 0; start < len(text); {
		rest := text[start:]
		if quote < start {
			quote = start + bytes.IndexByte(rest, '"')
			if quote < start {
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
		line += lines
		if rest[size-1] != '\n' {
			line--
		}
		start += size
	}
	d.noteNewKeys(d.table.unread)
	return line
}

// fillUnquoted is a short cut for an ordinary line. It declines whatever decodeRecord may have to treat specially.
func (d *Decoder) fillUnquoted(record []byte) bool {
	l, ends, width := d.layout, d.table.ends, len(d.slots)
	if len(record) < width || len(record) == 0 || len(record) > MaxRecord || cap(record)-len(record) < 8 || d.table.unusual[record[0]] || hasPrefix(record, "//") {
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
	ends[width-1] = int32(len(record))
	if width > 1 && (d.table.mayName(record[:ends[0]]) || d.table.mayName(record[ends[0]+1:ends[1]])) && d.startsWithName(record[:ends[0]], record[ends[0]+1:ends[1]]) {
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
	if l.Dialect != "" && hasPrefix(record, "#") {
		if changed := *l; changed.obey(record) {
			d.change(&changed, record)
		}
		return
	}
	fields, err := l.split(d.table.fields[:0], &d.arena, record)
	d.table.fields = fields
	switch {
	case isComment(record, l.Comment):
		d.arena = d.arena[:0]
		return
	case err != nil:
	case isBlank(fields) && (width != 1 || bytes.IndexByte(record, '"') < 0), d.takeHeader(fields, record), d.isProse(record, fields):
		d.arena = d.arena[:0]
		return
	case len(fields) < width || len(fields) > width+l.Spare || !isBlank(fields[width:]):
		err = d.wrongWidth(len(fields))
	case l.Dialect != "":
		d.fillLogged(fields)
	default:
		for field, i := range d.slots {
			if i >= 0 && len(fields[field]) > 0 {
				d.columns[i].text, d.columns[i].kind = fields[field], plain
			}
		}
	}
	d.finish(err, record, line)
}

// startsWithName reports whether either of a row's first two fields is one of the header's names.
func (d *Decoder) startsWithName(first, second []byte) bool {
	for _, field := range [...][]byte{first, second} {
		if d.table.mayName(field) && slices.ContainsFunc(d.layout.Header, func(name string) bool { return len(name) == len(field) && hasPrefixFold(field, name) }) {
			return true
		}
	}
	return false
}

// takeHeader reports whether a row is a header, and then reads what follows by it.
func (d *Decoder) takeHeader(fields [][]byte, record []byte) bool {
	l := d.layout
	if len(fields) < 2 || l.Dialect != "" || len(fields) == len(d.slots) && !d.startsWithName(fields[0], fields[1]) || !l.isHeader(fields) {
		return false
	}
	if !l.repeatsHeader(fields) {
		changed := *l
		changed.setHeader(fields, nil)
		changed.Spare = max(changed.Spare, l.Spare)
		d.change(&changed, record)
	}
	return true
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
		d.table.positional = &Layout{Delimiter: f.delimiters()[0], Padded: f.trim, Comment: f.comment}
		if f.directed() {
			d.table.positional.setDialect(f.name)
		}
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
