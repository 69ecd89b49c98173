package format

import (
	"bytes"
	"strings"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/scalar"
	"github.com/weirstream/weir/internal/spec"
)

// csvEncoder writes RFC 4180 with line feeds. NULL is an empty field, and empty text is "".
type csvEncoder struct {
	schema         batch.Schema
	delimiter      byte
	header         bool
	escapeFormulas bool
}

func readCSVOutput(r *spec.OptionReader, name string) *csvEncoder {
	delimiter := byte(',')
	if name == "tsv" {
		delimiter = '\t'
	}
	return &csvEncoder{
		delimiter: readDelimiter(r, delimiter), header: r.Bool("header", true), escapeFormulas: r.Bool("escape_formulas", true),
	}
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
	for row := range rows.Len {
		for i := range rows.Columns {
			if i > 0 {
				dst = append(dst, e.delimiter)
			}
			switch c := &rows.Columns[i]; {
			case c.IsNull(row) && len(rows.Columns) == 1:
				// Readers skip a blank line.
				dst = append(dst, `""`...)
			case !c.IsNull(row):
				value = appendValue(value[:0], c, row)
				dst = e.appendField(dst, value, c.Type.IsBytes())
			}
		}
		dst = append(dst, '\n')
	}
	return dst
}

func (e *csvEncoder) appendField(dst, field []byte, isText bool) []byte {
	formula := isText && e.escapeFormulas && isFormula(field)
	quoted := formula || len(field) == 0 || field[0] == ' ' || field[len(field)-1] == ' '
	for _, c := range field {
		// A spreadsheet may split at semicolons whatever the file meant.
		quoted = quoted || c < ' ' || c == '"' || c == ';' || c == e.delimiter
	}
	if !quoted {
		return append(dst, field...)
	}
	if dst = append(dst, '"'); formula {
		dst = append(dst, '\'')
	}
	for _, c := range field {
		if dst = append(dst, c); c == '"' {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}

// isFormula reports whether a spreadsheet would run text instead of showing it.
func isFormula(text []byte) bool {
	if text = bytes.TrimLeft(text, " \t\r\n"); len(text) < 2 || strings.IndexByte("=+-@", text[0]) < 0 {
		return false
	}
	_, err := scalar.Float(text)
	return err != nil
}
