package format

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// surveyor is what a decoder keeps while it surveys. The decoder then has a column for each spelling of each key.
type surveyor struct {
	// findings and appeared are by column, and hold for one block. A column has appeared if a sound record had it.
	findings []Finding
	appeared []bool
	// twins are the pairs of columns that differ only in letter case.
	twins      [][2]int
	times      scalar.TimeReader
	overflowed bool
}

// NewSurveyor returns a decoder that gives no rows, but a survey of each block in its [Outcome].
func (f *Format) NewSurveyor() *Decoder {
	d := f.NewDecoder(nil, nil)
	d.survey = &surveyor{}
	return d
}

func (d *Decoder) addColumn(key string) int {
	s, added := d.survey, len(d.schema)
	if added == maxDetectedColumns {
		s.overflowed = true
		return -1
	}
	for i, other := range d.schema {
		if alike(other.Name, key) && len(s.twins) < maxDetectedColumns {
			s.twins = append(s.twins, [2]int{i, added})
		}
	}
	d.schema = append(d.schema, batch.Field{Name: key, Type: batch.Text})
	d.columns, d.seen = append(d.columns, column{}), append(d.seen, false)
	s.findings, s.appeared = append(s.findings, Finding{}), append(s.appeared, false)
	return added
}

// observe takes the place of commit.
func (d *Decoder) observe(record []byte) {
	// Once a block has this many more words than numbers in a column, the rest can only show that it is JSON.
	const enoughWords = 4
	s := d.survey
	if s.overflowed {
		return
	}
	for _, pair := range s.twins {
		if d.columns[pair[0]].kind != absent && d.columns[pair[1]].kind != absent {
			s.findings[pair[0]].Apart = true
		}
	}
	aside := d.layout.Delimiter != 0 && d.mayBeNoData(record)
	for i := range d.columns {
		c, found := &d.columns[i], &s.findings[i]
		if c.kind == absent {
			continue
		}
		s.appeared[i] = true
		if found.Words < found.Numbers+enoughWords || c.kind == jsonOther {
			d.observeCell(i, aside)
		}
		c.kind = absent
	}
}

func (d *Decoder) observeCell(i int, aside bool) {
	c, found := &d.columns[i], &d.survey.findings[i]
	text, present := d.content(c)
	if !present {
		return
	}
	var k kinds
	var doubt error
	if _, whole := scalar.Digits(text); whole && len(text) <= safeDigits && text[0] != '0' && d.format.times.Format == "" {
		k = kindInteger
	} else {
		k, doubt = d.classify(text, c.kind)
	}
	if k == kindText && d.cutComment(c) {
		d.observeCell(i, aside)
		return
	}
	if k == kindNested && found.sampled < sampledValues {
		var path [maxMemberPath]byte
		found.Members.observe(path[:0], text, 0)
		found.sampled++
	}
	if aside {
		found.Aside |= k
		return
	}
	found.Kinds |= k
	if k&kindNumber != 0 {
		found.Numbers++
	} else if k == kindText {
		// Digits that are kept as text, such as 01234, need no explaining.
		found.Words++
		if found.Word == "" && countDigits(text[1:]) < max(1, len(text)-1) {
			found.Word = excerpt(text)
		}
	}
	if doubt != nil && found.Doubt == "" {
		found.Doubt = d.misfit(i, doubt).Error()
	}
}

// mayBeNoData reports whether a table's row looks like a comment, a header, a row of units or a total.
func (d *Decoder) mayBeNoData(record []byte) bool {
	if len(record) > 0 && (record[0] == '#' || isRemark(record)) && !d.format.commentGiven || string(record) == d.layout.units || d.layout.isOnlyName(record) {
		return true
	}
	for _, i := range d.slots {
		if i >= 0 && d.columns[i].kind != absent {
			return isTotalLabel(d.columns[i].text)
		}
	}
	return false
}

// surveyed returns the survey of the last block.
func (d *Decoder) surveyed() *Survey {
	s := &Survey{Overflowed: d.survey.overflowed}
	for i, found := range d.survey.findings {
		found.Key = d.schema[i].Name
		if d.survey.appeared[i] {
			s.Findings = append(s.Findings, found)
		}
	}
	if n := d.layout.passed; n > 0 {
		s.Note = fmt.Sprintf("%d rows with values stand above the header, and are taken for titles", n)
	}
	return s
}
