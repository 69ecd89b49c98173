package format

import (
	"bytes"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// maxRejectText is how much of a rejected record is kept.
const maxRejectText = 4 << 10

var errTooLong = fmt.Errorf("the record is longer than %d MiB", MaxRecord>>20)

// Decoder decodes blocks or messages, on one goroutine at a time. It neither keeps nor changes its input.
//
// A format's parser points each column's cell at its text in the record, and commit then converts them all.
type Decoder struct {
	format  *Format
	schema  batch.Schema
	columns []column
	seen    []bool
	// slots has the column of each field of a fixed format or a delimited file, or -1.
	slots []int
	// parse reads one line of a format that is not delimited.
	parse func(d *Decoder, line []byte) error

	// These hold for one call.
	out      *batch.Chunk
	layout   *Layout
	notation scalar.Notation
	numbered bool
	// dirty says that the block has bytes that are not UTF-8.
	dirty bool
	// escapes says that a line of an access log has a backslash.
	escapes bool

	// arena holds the text that one record's cells do not share with the input.
	arena             []byte
	scratch, repaired []byte
	transcoded        []byte
	keys              keyCache
	table             tableState
	joiner            joiner
	joined            []byte
	// survey is set while columns are being detected, and takes the rows.
	survey *surveyor
	// texts is set during Texts.
	texts *[]string
	// newKeys are those of the current record that detected columns do not have.
	newKeys []string
	outcome Outcome
}

// Outcome is what a block has shown besides its rows.
type Outcome struct {
	// Layout is that of the blocks after it, or nil if it has not changed.
	Layout *Layout
	// NewKeys are the keys that detected columns do not have, and Misfits the detected columns that rejected a value.
	NewKeys []string
	Misfits []int
	// Survey is set by a surveyor.
	Survey *Survey
}

// Outcome returns that of the last call of Decode.
func (d *Decoder) Outcome() Outcome {
	if d.survey != nil {
		d.outcome.Survey = d.surveyed()
	}
	return d.outcome
}

// NewDecoder returns a decoder. It validates every column, and stores those needed (all, if needed is nil).
func (f *Format) NewDecoder(columns batch.Schema, needed []bool) *Decoder {
	d := &Decoder{format: f, schema: columns, columns: make([]column, len(columns)), seen: make([]bool, len(columns))}
	fixed := f.Columns()
	d.parse, d.slots = parsers[f.name].parse, slices.Repeat([]int{-1}, len(fixed))
	for i, field := range columns {
		d.columns[i] = column{typ: field.Type, needed: needed == nil || needed[i]}
		if slot := f.fieldOf(fixed, field.Name); slot >= 0 {
			// A log's text is never rejected, so text that is not needed need not be found.
			d.seen[i] = true
			if d.columns[i].needed || field.Type != batch.Text {
				d.slots[slot] = i
			}
		}
	}
	return d
}

// Seen reports, by column, whether any input so far has had the field.
func (d *Decoder) Seen() []bool { return d.seen }

// Decode appends a block's rows, lines and rejects to out, and returns the line after the block. now gives the year to
// timestamps that have none.
func (d *Decoder) Decode(out *batch.Chunk, l *Layout, block []byte, line int64, now time.Time) int64 {
	d.start(out, l, now, true)
	d.outcome = Outcome{}
	if d.survey != nil {
		clear(d.survey.findings)
		clear(d.survey.appeared)
	}
	return d.decodeText(l.text(&d.transcoded, block), line)
}

// DecodeMessage appends the rows and rejects of one message to out. It adds no lines.
func (d *Decoder) DecodeMessage(out *batch.Chunk, message []byte, now time.Time) {
	encoding, mark := sniffEncoding(message, d.format.encoding)
	text := (&Layout{Encoding: encoding}).text(&d.transcoded, message[mark:])
	if d.format.Delimited() {
		l := d.messageLayout(text)
		d.start(out, l, now, false)
		d.decodeText(text[l.Offset:], 0)
		return
	}
	d.start(out, &Layout{}, now, false)
	switch {
	case d.format.name == "json" && !d.tryLine(text):
		d.layout.Document, _ = isDocument(&fileHead{text: text, whole: true})
		d.decodeText(text, 0)
	case d.format.name == "json":
	case d.format.name == "syslog" && (d.format.framed || !bytes.Contains(text, []byte("\n<")) && bytes.HasPrefix(text, []byte("<"))):
		// One event, whose text may span lines.
		d.dirty = !utf8.Valid(text)
		d.decodeLine(chomp(bytes.TrimRight(text, "\x00")), 0)
	default:
		d.decodeText(text, 0)
	}
}

// tryLine decodes a message that is one JSON object, as most are.
func (d *Decoder) tryLine(text []byte) bool {
	if len(text) > MaxRecord || d.parseJSON(text) != nil {
		d.clearCells()
		return false
	}
	d.finish(nil, text, 0)
	return true
}

func (d *Decoder) start(out *batch.Chunk, l *Layout, now time.Time, numbered bool) {
	if out.Rows == nil {
		out.Rows = batch.New(d.schema)
	}
	d.out, d.layout, d.numbered, d.notation, d.dirty = out, l, numbered, l.Notation, false
	if d.format.notation != nil {
		d.notation = *d.format.notation
	}
	rules := d.format.times
	rules.Order, rules.Spreadsheet = l.Order, l.Delimiter != 0
	for i := range d.columns {
		if c := &d.columns[i]; c.typ == batch.Timestamp {
			c.times.Reset(rules, now)
		}
	}
	if d.survey != nil {
		d.survey.times.Reset(rules, now)
	}
}

func (d *Decoder) decodeText(text []byte, line int64) int64 {
	// The JSON scanner checks UTF-8 as it goes.
	d.dirty = d.format.name != "json" && !utf8.Valid(text)
	switch _, joins := d.format.Joins(); {
	case joins:
		return d.decodeEvents(text, line)
	case d.layout.Delimiter != 0:
		return d.decodeDelimited(text, line)
	case d.layout.Document:
		return d.decodeDocuments(text, line)
	}
	// Backslashes are rare in access logs, so one search serves many lines. clean is the text before the next.
	clean := len(text)
	if d.format.name == "combined" || d.format.template != nil {
		clean = -1
	}
	for len(text) > 0 {
		size := lineSize(text, true)
		if clean < 0 {
			clean = bytes.IndexByte(text, '\\')
			if clean < 0 {
				clean = len(text)
			}
		}
		d.escapes, clean = clean < size, clean-size
		d.decodeLine(chomp(text[:size]), line)
		if text[size-1] == '\n' {
			line++
		}
		text = text[size:]
	}
	return line
}

func (d *Decoder) decodeLine(text []byte, line int64) {
	if len(text) > MaxRecord {
		d.finish(errTooLong, text, line)
		return
	}
	// Joined files have byte order marks inside them, and a log truncated under its writer starts with zeros.
	if len(text) == 0 || text[0] <= ' ' || text[0] == bom[0] {
		text = bytes.TrimLeft(text, "\x00\ufeff")
		if d.format.name != "lines" && len(bytes.Trim(text, " \t\r\x1a")) == 0 {
			return
		}
	}
	if d.format.isComment(text) {
		return
	}
	if d.dirty && !utf8.Valid(text) {
		d.repaired = appendRepaired(d.repaired[:0], text)
		text, d.escapes = d.repaired, true
	}
	if err := d.parse(d, text); err != nil && d.format.name == "json" {
		d.salvageLine(err, text, line)
	} else {
		d.finish(err, text, line)
	}
}

func (d *Decoder) parseLine(line []byte) error {
	d.set(0, line)
	return nil
}

// finish makes a row of the cells, or a reject of the record.
func (d *Decoder) finish(err error, record []byte, line int64) {
	if err != nil {
		d.reject(err, record, line)
		return
	}
	if len(d.newKeys) > 0 {
		d.noteNewKeys(d.newKeys)
		d.newKeys = d.newKeys[:0]
	}
	if d.survey != nil {
		d.observe(record)
	} else if column, err := d.commit(); err != nil {
		if d.format.detected && !d.isNoRow(record) && !slices.Contains(d.outcome.Misfits, column) {
			d.outcome.Misfits = append(d.outcome.Misfits, column)
		}
		d.reject(d.misfit(column, err), record, line)
		return
	}
	if d.texts != nil {
		*d.texts = append(*d.texts, rejectText(record))
	}
	d.arena = d.arena[:0]
	if d.numbered {
		d.out.Lines = append(d.out.Lines, line)
	}
}

// noteNewKeys tells of keys that detected columns do not have.
func (d *Decoder) noteNewKeys(keys []string) {
	const most = 8
	for _, key := range keys {
		if noted := d.outcome.NewKeys; d.format.detected && len(noted) < most && !slices.Contains(noted, key) {
			d.outcome.NewKeys = append(noted, key)
		}
	}
}

func (d *Decoder) reject(err error, record []byte, line int64) {
	d.arena = d.arena[:0]
	d.clearCells()
	if d.isNoRow(record) {
		return
	}
	if !d.numbered {
		line = 0
	}
	d.out.Rejects = append(d.out.Rejects, newReject(line, err, record))
}

func (d *Decoder) clearCells() {
	d.newKeys = d.newKeys[:0]
	for i := range d.columns {
		d.columns[i].kind = absent
	}
}

// set gives text to a field of a fixed format.
func (d *Decoder) set(field int, text []byte) {
	if i := d.slots[field]; i >= 0 {
		d.columns[i].text, d.columns[i].kind = text, plain
	}
}

// TooLong returns the reject for a line that a reader skips.
func TooLong(line int64, head []byte) batch.Reject { return newReject(line, errTooLong, head) }

func newReject(line int64, reason error, record []byte) batch.Reject {
	return batch.Reject{Line: line, Reason: reason.Error(), Text: rejectText(record)}
}

func rejectText(record []byte) string {
	return string(appendRepaired(nil, clip(record, maxRejectText)))
}

// Texts returns the input of each row that d makes during decode, as a reject would show it.
func (d *Decoder) Texts(decode func()) (texts []string) {
	d.texts = &texts
	decode()
	d.texts = nil
	return texts
}

// clip cuts text to at most size bytes, between characters.
func clip(text []byte, size int) []byte {
	if len(text) <= size {
		return text
	}
	for back := 0; back < utf8.UTFMax-1 && !utf8.RuneStart(text[size]); back++ {
		size--
	}
	return text[:size]
}

// Reset empties a chunk and keeps its memory.
func Reset(c *batch.Chunk) {
	if c.Rows != nil {
		c.Rows.Truncate(0)
	}
	clear(c.Rejects)
	c.Watermarks, c.Lines, c.Rejects = c.Watermarks[:0], c.Lines[:0], c.Rejects[:0]
}
