package format

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/jsonscan"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// cellKind says how a cell's text is written.
type cellKind uint8

const (
	absent cellKind = iota
	null
	plain
	// The text of the JSON kinds is the value as written, with any quotes.
	jsonString
	jsonEscaped
	jsonOther
)

// column is a declared column, and its cell in the current record.
type column struct {
	text   []byte
	kind   cellKind
	exact  bool
	typ    batch.Type
	needed bool
	times  scalar.TimeReader
}

var (
	errNotUTF8 = errors.New("is not UTF-8: set the file's encoding, such as encoding = 'windows-1252'")
	errNotJSON = errors.New("is not JSON")
)

// commit converts the cells into a row, and leaves them absent. With an error it returns the column at fault.
func (d *Decoder) commit() (int, error) {
	rows, columns := d.out.Rows, d.columns
	for i := range columns {
		c := &columns[i]
		if c.kind <= null {
			c.kind = absent
			if c.needed {
				rows.Columns[i].AppendNull()
			}
			continue
		}
		into, text := &rows.Columns[i], c.text
		if c.kind == jsonString {
			text = text[1 : len(text)-1]
		}
		// The commonest values take a short cut. The rest, and every fault, go through convert.
		if c.kind != jsonEscaped && d.format.nulls == nil {
			switch c.typ {
			case batch.Text:
				if !d.dirty {
					c.kind = absent
					if c.needed {
						into.AppendBytes(text)
					}
					continue
				}
			case batch.BigInt:
				if v, ok := scalar.Digits(text); ok && (text[0] != '0' || len(text) == 1) {
					c.takeInt(into, v)
					continue
				}
			case batch.Timestamp:
				if v, err := c.times.Read(text); err == nil {
					c.takeInt(into, v)
					continue
				}
			}
		}
		err := d.convert(c, into)
		if err != nil && d.cutComment(c) {
			err = d.convert(c, into)
		}
		if err != nil {
			rows.Truncate(rows.Len)
			return i, err
		}
		c.kind = absent
	}
	rows.Len++
	return 0, nil
}

func (c *column) takeInt(into *batch.Column, v int64) {
	c.kind = absent
	if c.needed {
		into.AppendInt(v)
	}
}

// content returns a cell's text without JSON's quotes and escapes, and false if it is NULL.
func (d *Decoder) content(c *column) ([]byte, bool) {
	text := c.text
	switch c.kind {
	case absent, null:
		return nil, false
	case jsonString:
		text = text[1 : len(text)-1]
	case jsonEscaped:
		start := len(d.arena)
		d.arena = jsonscan.Unescape(d.arena, text[1:len(text)-1])
		text = d.arena[start:]
	}
	if c.typ != batch.Text {
		text = trimSpace(text)
		if len(text) == 0 && c.kind == plain {
			return nil, false
		}
	}
	for _, word := range d.format.nulls {
		if string(text) == word {
			return nil, false
		}
	}
	return text, true
}

func (d *Decoder) convert(c *column, into *batch.Column) error {
	text, present := d.content(c)
	if present && d.format.detected && !c.typ.IsBytes() {
		present = !isPlaceholder(text) && (c.typ == batch.Double || c.typ == batch.BigInt || !bytes.EqualFold(text, []byte("nan")))
		if present && d.wouldChange(c, text) {
			return errChanged
		}
	}
	if !present {
		if c.needed {
			into.AppendNull()
		}
		return nil
	}
	var whole int64
	var err error
	switch c.typ {
	case batch.Double:
		v, err := d.readFloat(text, c.kind)
		if err == nil && c.needed {
			into.AppendFloat(v)
		}
		return err
	case batch.HugeInt:
		d.scratch, _ = d.notationOf(c.kind).Plain(d.scratch[:0], text)
		v, err := readHuge(d.scratch)
		if err == nil && c.needed {
			into.AppendWide(v)
		}
		return err
	case batch.BigInt:
		whole, err = d.readInt(text, c.kind)
	case batch.Timestamp:
		whole, err = c.times.Read(text)
	case batch.Interval:
		whole, err = scalar.Interval(text)
	case batch.Boolean:
		var truth bool
		truth, err = scalar.Bool(text)
		if truth {
			whole = 1
		}
	default:
		return d.convertText(c, text, into)
	}
	if err == nil && c.needed {
		into.AppendInt(whole)
	}
	return err
}

var errChanged = errors.New("would change as a number: declare the columns")

// wouldChange reports whether a column that was detected as numbers has a value that would have made it TEXT.
func (d *Decoder) wouldChange(c *column, text []byte) bool {
	if c.typ != batch.Double && c.typ != batch.BigInt && c.typ != batch.HugeInt || c.typ == batch.Double && len(text) <= safeDigits && text[0]-'1' < 9 {
		return false
	}
	v, err := d.readFloat(text, c.kind)
	return err == nil && (kindsOf(c.typ)|d.classifyNumber(text, c.kind, v)&^kindNonFinite).typ() == batch.Text
}

func (d *Decoder) convertText(c *column, text []byte, into *batch.Column) error {
	switch {
	case d.dirty && !utf8.Valid(text):
		return errNotUTF8
	case c.typ == batch.JSON && c.kind != plain:
		text = c.text
	case c.typ == batch.JSON && !jsonscan.Valid(text):
		return errNotJSON
	}
	if c.needed {
		into.AppendBytes(text)
	}
	return nil
}

var errRounded = errors.New("has lost digits, as a spreadsheet rounds long numbers: save the column as text, or declare it DOUBLE")

// isRounded recognises 1.23457E+18, which is how a spreadsheet saves a whole number of 12 digits or more.
func isRounded(text []byte) bool {
	mantissa := len(text) - len("E+18")
	if mantissa < 1 || string(text[mantissa:mantissa+2]) != "E+" {
		return false
	}
	exponent, ok := scalar.Digits(text[mantissa+2:])
	return ok && exponent >= 11 && int64(mantissa) < exponent+2
}

func (d *Decoder) readInt(text []byte, kind cellKind) (v int64, err error) {
	if d.layout.Delimiter != 0 && isRounded(text) {
		return 0, errRounded
	}
	if d.notation.Mark == scalar.Point || kind == jsonOther {
		v, err = scalar.Int(text)
		if err == nil {
			return v, nil
		}
	}
	d.scratch, err = d.notationOf(kind).Plain(d.scratch[:0], text)
	if err != nil {
		return 0, err
	}
	return scalar.Int(d.scratch)
}

func (d *Decoder) readFloat(text []byte, kind cellKind) (v float64, err error) {
	if d.notation.Mark == scalar.Point || kind == jsonOther {
		v, err = scalar.Float(text)
		if err == nil {
			return v, nil
		}
	}
	d.scratch, err = d.notationOf(kind).Plain(d.scratch[:0], text)
	if err != nil {
		return 0, err
	}
	return scalar.Float(d.scratch)
}

// notationOf keeps JSON's own numbers in JSON's notation, whatever those in strings use.
func (d *Decoder) notationOf(kind cellKind) scalar.Notation {
	if kind == jsonOther {
		return scalar.Notation{}
	}
	return d.notation
}

// misfit explains why a column's cell does not fit it.
func (d *Decoder) misfit(i int, cause error) error {
	text, _ := d.content(&d.columns[i])
	advice := ""
	if isPlaceholder(text) {
		advice = fmt.Sprintf("; if it means no value, set nullstr = '%s'", text)
	}
	return fmt.Errorf("column %s: '%s' %w%s", Visible(d.schema[i].Name), excerpt(text), cause, advice)
}

// excerpt returns the start of a value, for a message.
func excerpt(text []byte) string {
	const shown = 60
	if len(text) > shown {
		return Visible(string(clip(text, shown))) + "…"
	}
	return Visible(string(text))
}
