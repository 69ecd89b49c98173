package format

import (
	"bytes"
	"encoding/hex"
	"math"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/scalar"
	"github.com/weirstream/weir/internal/engine/spec"
)

// Encoder writes rows as text. Except for a Table, it keeps no state: the same rows always give the same bytes.
type Encoder interface {
	// Header appends what stands once before all rows.
	Header(dst []byte) []byte
	// Append appends the rows, each ending in a newline.
	Append(dst []byte, rows *batch.Batch) []byte
}

// Output is a format to write rows in, with its options.
type Output struct {
	Name string
	csv  csvEncoder
}

// ReadOutput reads a sink's option `format` and those that belong to it. Faults go to r.
func ReadOutput(r *spec.OptionReader, fallback string) Output {
	o := Output{Name: r.Choice("format", fallback, "json", "csv", "tsv", "logfmt", "lines")}
	if delimiter, delimited := map[string]byte{"csv": ',', "tsv": '\t'}[o.Name]; delimited {
		o.csv = csvEncoder{delimiter: readDelimiter(r, delimiter), header: r.Bool("header", true), escapeFormulas: r.Bool("escape_formulas", true)}
	}
	return o
}

// NewEncoder returns the encoder of a format with its default options, or a Table for "table".
func NewEncoder(name string, schema batch.Schema) Encoder {
	return ReadOutput(spec.Options{}.Reader(), name).Encoder(schema)
}

// Encoder returns one for rows of a schema.
func (o Output) Encoder(schema batch.Schema) Encoder {
	switch o.Name {
	case "csv", "tsv":
		o.csv.schema = schema
		return &o.csv
	case "logfmt":
		return logfmtEncoder(schema)
	case "lines":
		return wordEncoder{keys: make([][]byte, len(schema)), escape: appendVisible}
	case "table":
		return NewTable(schema)
	}
	return newJSONEncoder(schema)
}

// AppendValue appends a value that is not NULL, with no quotes or escapes.
func AppendValue(dst []byte, c *batch.Column, row int) []byte {
	switch c.Type {
	case batch.Boolean:
		return strconv.AppendBool(dst, c.Ints[row] != 0)
	case batch.BigInt:
		return scalar.AppendInt(dst, c.Ints[row])
	case batch.HugeInt:
		if v := c.Wides[row]; v == batch.Widen(int64(v.Lo)) {
			return scalar.AppendInt(dst, int64(v.Lo))
		}
		return c.Wides[row].AppendDigits(dst)
	case batch.Double:
		return appendFloat(dst, c.Floats[row])
	case batch.Timestamp:
		return new(scalar.TimeWriter).Append(dst, c.Ints[row])
	case batch.Interval:
		return scalar.AppendInterval(dst, c.Ints[row])
	case batch.Blob:
		return hex.AppendEncode(dst, c.At(row))
	}
	return append(dst, c.At(row)...)
}

// appendFloat writes the fewest digits that read back the same, and always shows that the number is a DOUBLE.
func appendFloat(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(dst, "NaN"...)
	case math.IsInf(v, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(v, -1):
		return append(dst, "-Infinity"...)
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	case v == math.Trunc(v):
		return append(strconv.AppendFloat(dst, v, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, 64)
}

// jsonEncoder writes one object a line. keys has what stands before each value.
type jsonEncoder struct{ keys [][]byte }

func newJSONEncoder(schema batch.Schema) jsonEncoder {
	var e jsonEncoder
	var comma []byte
	for _, name := range distinctNames(schema.Names()) {
		e.keys = append(e.keys, append(jsonscan.Quote(comma, []byte(name)), ':'))
		comma = []byte{','}
	}
	return e
}

func (jsonEncoder) Header(dst []byte) []byte { return dst }

func (e jsonEncoder) Append(dst []byte, rows *batch.Batch) []byte {
	times := make([]scalar.TimeWriter, len(e.keys))
	for row := range rows.Len {
		dst = append(dst, '{')
		for i, key := range e.keys {
			dst = append(dst, key...)
			if c := &rows.Columns[i]; c.Type == batch.Timestamp && !c.IsNull(row) {
				dst = append(times[i].Append(append(dst, '"'), c.Ints[row]), '"')
			} else {
				dst = appendJSON(dst, c, row)
			}
		}
		dst = append(dst, '}', '\n')
	}
	return dst
}

func appendJSON(dst []byte, c *batch.Column, row int) []byte {
	switch {
	case c.IsNull(row):
		return append(dst, "null"...)
	case c.Type == batch.JSON && jsonscan.Valid(c.At(row)):
		return jsonscan.Compact(dst, c.At(row))
	case c.Type == batch.Text || c.Type == batch.JSON:
		return jsonscan.Quote(dst, c.At(row))
	case c.Type == batch.Timestamp || c.Type == batch.Interval || c.Type == batch.Blob,
		c.Type == batch.Double && (math.IsNaN(c.Floats[row]) || math.IsInf(c.Floats[row], 0)):
		return append(AppendValue(append(dst, '"'), c, row), '"')
	}
	return AppendValue(dst, c, row)
}

// wordEncoder writes a row's values with spaces between them, each after its key. escape keeps a row to one line.
type wordEncoder struct {
	keys   [][]byte
	escape func(dst, value []byte) []byte
}

func logfmtEncoder(schema batch.Schema) wordEncoder {
	e := wordEncoder{escape: appendLogfmt}
	for _, name := range distinctNames(schema.Names()) {
		key := bytes.Map(func(r rune) rune {
			if needsLogfmtQuotes(r) {
				return '_'
			}
			return r
		}, []byte(name))
		e.keys = append(e.keys, append(key, '='))
	}
	return e
}

func needsLogfmtQuotes(r rune) bool { return r <= ' ' || r == '=' || r == '"' || r >= 0x7f && r < 0xa0 }

func appendLogfmt(dst, value []byte) []byte {
	if len(value) == 0 || bytes.ContainsFunc(value, needsLogfmtQuotes) {
		return jsonscan.Quote(dst, value)
	}
	return append(dst, value...)
}

func (wordEncoder) Header(dst []byte) []byte { return dst }

func (e wordEncoder) Append(dst []byte, rows *batch.Batch) []byte {
	var value []byte
	for row := range rows.Len {
		for i, key := range e.keys {
			if i > 0 {
				dst = append(dst, ' ')
			}
			dst = append(dst, key...)
			if c := &rows.Columns[i]; !c.IsNull(row) {
				value = AppendValue(value[:0], c, row)
				dst = e.escape(dst, value)
			}
		}
		dst = append(dst, '\n')
	}
	return dst
}
