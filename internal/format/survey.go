package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/scalar"
)

const maxDetectedColumns = 2000

// survey gathers the types of a sample's values, as the decoder that will read the file finds them.
type survey struct {
	findings   []finding
	times      scalar.TimeReader
	overflowed bool
}

type finding struct {
	// appeared says that a well-formed record had the column.
	appeared bool
	// typ is 0 until there is a value. NaN and Inf alone do not make a column of numbers.
	typ       batch.Type
	nonFinite bool
	// doubt describes the first value that has two readings.
	doubt error
}

func (d *Decoder) addColumn(name string) int {
	if name == "" {
		return -1
	}
	if len(d.schema) == maxDetectedColumns {
		d.survey.overflowed = true
		return -1
	}
	d.schema = append(d.schema, batch.Field{Name: name, Type: batch.Text})
	d.columns, d.seen = append(d.columns, column{}), append(d.seen, false)
	d.survey.findings = append(d.survey.findings, finding{})
	return len(d.schema) - 1
}

// surveyTable adds a table's columns, and returns the block without a row of units at its start or of totals at its end.
// Those then widen no type, and are rejected when the file is read.
func (d *Decoder) surveyTable(l *Layout, block []byte) []byte {
	text := l.text(new([]byte), block)
	g := splitHead(&fileHead{text: text, whole: true}, l.Delimiter, math.MaxInt)
	names := l.Header
	for i := 0; len(l.Header) == 0 && i < g.width; i++ {
		names = append(names, positionName(i))
	}
	for _, name := range names {
		if i := d.addColumn(name); i >= 0 {
			d.survey.findings[i].appeared = true
		}
	}
	if len(g.rows) < 3 {
		return block
	}
	if last := len(g.rows) - 1; isTotal(g.rows[last]) {
		block = block[:l.rawSize(text[:g.rows[last-1].end])]
	}
	if !g.rows[0].hasValue() && countValues(g.rows[1]) > 1 && !slices.ContainsFunc(g.rows[1:], func(r row) bool { return !r.hasValue() }) {
		block = block[l.rawSize(text[:g.rows[0].end]):]
	}
	return block
}

func countValues(r row) int {
	n := 0
	for _, field := range r.fields {
		if isValue(field) {
			n++
		}
	}
	return n
}

// observe takes the place of commit.
func (d *Decoder) observe() {
	for i := range d.columns {
		c, found := &d.columns[i], &d.survey.findings[i]
		found.appeared = found.appeared || c.kind != absent
		if text, present := d.content(c); present && (found.typ != batch.Text || c.kind == jsonOther) {
			if _, whole := scalar.Digits(text); whole && found.typ == batch.BigInt && text[0] != '0' {
				c.kind = absent
				continue
			}
			v, asNumber := d.readFloat(text, c.kind)
			_, asTime := d.survey.times.Read(text)
			switch table := d.layout.Delimiter != 0; {
			case asNumber == nil && (math.IsNaN(v) || math.IsInf(v, 0)):
				found.nonFinite = true
			case table && errors.Is(asNumber, scalar.ErrSeparator):
				found.typ, found.doubt = wider(found.typ, batch.Double), cmp.Or(found.doubt, d.misfit(i, asNumber))
			case errors.Is(asTime, scalar.ErrOrder):
				found.typ, found.doubt = wider(found.typ, batch.Timestamp), cmp.Or(found.doubt, d.misfit(i, asTime))
			default:
				found.typ = wider(found.typ, d.typeOf(text, c.kind, asNumber == nil, asTime == nil))
			}
		}
		c.kind = absent
	}
}

// surveyed returns the columns. It refuses one that would be text only for want of an option, and sort wrongly unseen.
func (d *Decoder) surveyed() (batch.Schema, error) {
	var columns batch.Schema
	for i, found := range d.survey.findings {
		if found.doubt != nil && found.typ != batch.Text {
			return nil, fmt.Errorf("%w in CREATE SOURCE, or declare the column TEXT", found.doubt)
		}
		if found.nonFinite && found.typ != 0 {
			found.typ = wider(found.typ, batch.Double)
		}
		if found.appeared {
			columns = append(columns, batch.Field{Name: d.schema[i].Name, Type: cmp.Or(found.typ, batch.Text)})
		}
	}
	return columns, nil
}

// typeOf returns the narrowest type that keeps all that a value says.
func (d *Decoder) typeOf(text []byte, kind cellKind, number, time bool) batch.Type {
	switch {
	case len(text) == 0:
		return batch.Text
	case kind == jsonOther && (text[0] == '{' || text[0] == '['):
		return batch.JSON
	case (kind == jsonOther || kind == plain) && (bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false"))):
		return batch.Boolean
	}
	// Only a pattern can say that a number is a time; a unit would claim every number.
	if time && (!number || strings.Contains(d.format.times.Format, "%")) {
		return batch.Timestamp
	}
	// Postcodes and phone numbers would lose their first character.
	if !number || text[0] == '+' && !bytes.ContainsAny(text, ".,") || len(text) > 1 && text[0] == '0' && text[1]-'0' <= 9 {
		return batch.Text
	}
	if written, _ := d.notationOf(kind).Plain(nil, text); bytes.ContainsAny(written, ".eE") {
		return batch.Double
	}
	// A DOUBLE would change the digits of a whole number that is too large.
	if _, err := d.readInt(text, kind); err != nil {
		return batch.Text
	}
	return batch.BigInt
}
