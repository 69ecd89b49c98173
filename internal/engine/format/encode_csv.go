package format

import (
	"bytes"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/format/swar"
)

// csvEncoder writes RFC 4180 with line feeds. NULL is an empty field, and empty text is "".
type csvEncoder struct {
	schema         batch.Schema
	delimiter      byte
	header         bool
	escapeFormulas bool
}

func (e *csvEncoder) Header(dst []byte) []byte {
	if !e.header {
		return dst
	}
	for i, field := range e.schema {
		if i > 0 {
			dst = append(dst, e.delimiter)
		}
		dst = e.appendField(dst, []byte(field.Name), true)
	}
	return append(dst, '\n')
}

func (e *csvEncoder) Append(dst []byte, rows *batch.Batch) []byte {
	var value []byte
	times := make([]scalar.TimeWriter, len(rows.Columns))
	// Numbers and times need no quotes, unless the delimiter is one of their own characters.
	bare := strings.IndexByte(",;\t|", e.delimiter) >= 0
	// One search of a whole column spares most of them a search of each value.
	tame := make([]bool, len(rows.Columns))
	for i := range rows.Columns {
		tame[i] = rows.Columns[i].Type == batch.Text && !e.hasSpecial(rows.Columns[i].Bytes)
	}
	for row := range rows.Len {
		for i := range rows.Columns {
			if i > 0 {
				dst = append(dst, e.delimiter)
			}
			switch c := &rows.Columns[i]; {
			case c.IsNull(row) && len(rows.Columns) == 1:
				// Readers skip a blank line.
				dst = append(dst, `""`...)
			case c.IsNull(row):
			case bare && c.Type == batch.Timestamp:
				dst = times[i].Append(dst, c.Ints[row])
			case bare && c.Type == batch.BigInt:
				dst = scalar.AppendInt(dst, c.Ints[row])
			case tame[i] && hasTameEnds(c.At(row)):
				dst = append(dst, c.At(row)...)
			case bare && (c.Type == batch.HugeInt || c.Type == batch.Double):
				dst = AppendValue(dst, c, row)
			case c.Type == batch.Text:
				dst = e.appendField(dst, c.At(row), true)
			default:
				value = AppendValue(value[:0], c, row)
				dst = e.appendField(dst, value, c.Type.IsBytes())
			}
		}
		dst = append(dst, '\n')
	}
	return dst
}

// hasTameEnds reports whether text is sure to be no formula, and to have no space to protect.
func hasTameEnds(text []byte) bool {
	return len(text) > 0 && (text[0] > '@' || text[0]-'/' <= '9'-'/') && text[len(text)-1] != ' '
}

func (e *csvEncoder) appendField(dst, field []byte, isText bool) []byte {
	formula := isText && e.escapeFormulas && isFormula(field)
	quoted := formula || len(field) == 0 || field[0] == ' ' || field[len(field)-1] == ' '
	if !quoted && !e.hasSpecial(field) {
		return append(dst, field...)
	}
	dst = append(dst, '"')
	if formula {
		dst = append(dst, '\'')
	}
	for _, c := range field {
		dst = append(dst, c)
		if c == '"' {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}

// hasSpecial reports whether a field has a control character, a quote or a delimiter. A spreadsheet may split at
// semicolons whatever the file meant.
func (e *csvEncoder) hasSpecial(field []byte) bool {
	i := 0
	for delimiters := swar.Repeat(e.delimiter); i+8 <= len(field); i += 8 {
		if w := swar.Load(field, i); swar.StringStops(w)|swar.Equal(w, delimiters)|swar.Equal(w, swar.Repeat(';')) != 0 {
			break
		}
	}
	for _, c := range field[i:] {
		if c < ' ' || c == '"' || c == ';' || c == e.delimiter {
			return true
		}
	}
	return false
}

// isFormula reports whether a spreadsheet would run text instead of showing it.
func isFormula(text []byte) bool {
	if len(text) == 0 || text[0] > '@' {
		return false
	}
	text = bytes.TrimLeft(text, " \t\r\n")
	if len(text) < 2 || strings.IndexByte("=+-@", text[0]) < 0 {
		return false
	}
	_, err := scalar.Float(text)
	return err != nil
}
