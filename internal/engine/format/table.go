package format

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/weirstream/weir/internal/engine/batch"
)

// maxColumnWidth is the most that a column is padded to. A longer value is shown whole, and shifts only its own row.
const maxColumnWidth = 60

// Table writes aligned columns for a terminal, as rows arrive. Its heading waits for the first rows, which set the
// widths; later rows can only widen them.
type Table struct {
	schema batch.Schema
	widths []int
	headed bool
}

// NewTable returns a table.
func NewTable(schema batch.Schema) *Table {
	return &Table{schema: schema, widths: make([]int, len(schema))}
}

// Header appends nothing: Append writes the heading once it knows the widths.
func (t *Table) Header(dst []byte) []byte { return dst }

// End appends the heading if no rows came.
func (t *Table) End(dst []byte) []byte {
	if t.headed {
		return dst
	}
	return t.appendHeading(dst)
}

// Append appends the rows, after the heading if they are the first.
func (t *Table) Append(dst []byte, rows *batch.Batch) []byte {
	if rows.Len == 0 {
		return dst
	}
	cells := make([]batch.Column, len(t.schema))
	var value []byte
	for i := range cells {
		for row := range rows.Len {
			if c := &rows.Columns[i]; c.IsNull(row) {
				value = append(value[:0], "NULL"...)
			} else {
				value = AppendValue(value[:0], c, row)
			}
			cells[i].Bytes = appendVisible(cells[i].Bytes, value)
			cells[i].EndValue()
			t.widen(i, cells[i].At(row))
		}
	}
	dst = t.End(dst)
	for row := range rows.Len {
		dst = t.appendRow(dst, func(i int) []byte { return cells[i].At(row) })
	}
	return dst
}

func (t *Table) widen(i int, text []byte) {
	t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(string(text)), maxColumnWidth))
}

func (t *Table) appendHeading(dst []byte) []byte {
	t.headed = true
	name := func(i int) []byte { return appendVisible(nil, []byte(t.schema[i].Name)) }
	for i := range t.schema {
		t.widen(i, name(i))
	}
	return t.appendRow(t.appendRow(dst, name), func(i int) []byte { return bytes.Repeat([]byte("─"), t.widths[i]) })
}

func (t *Table) appendRow(dst []byte, cell func(i int) []byte) []byte {
	owed := 0 // spaces, written only if something follows them
	for i, field := range t.schema {
		text := cell(i)
		padding := max(t.widths[i]-uniseg.StringWidth(string(text)), 0)
		if field.Type == batch.BigInt || field.Type == batch.HugeInt || field.Type == batch.Double {
			owed, padding = owed+padding, 0
		}
		for ; owed > 0 && len(text) > 0; owed-- {
			dst = append(dst, ' ')
		}
		dst, owed = append(dst, text...), owed+padding+2
	}
	return append(dst, '\n')
}

// Visible returns text with all that a terminal would obey written as escapes.
func Visible(text string) string { return string(appendVisible(nil, []byte(text))) }

func appendVisible(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r < 0x7f:
			dst = append(dst, byte(r))
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02X`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control):
			quoted := strconv.QuoteRuneToASCII(r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}
