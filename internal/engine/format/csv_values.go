package format

import (
	"bytes"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// proof is what some values show about how a file writes numbers and dates.
type proof struct {
	marks   [2]bool
	grouped bool
	orders  [3]bool
}

func (p *proof) add(field []byte) {
	if n, ok := scalar.Proves(field); ok {
		p.marks[n.Mark], p.grouped = true, p.grouped || n.Grouped
	} else if bytes.ContainsAny(field, "/-") {
		p.orders[scalar.ProvesOrder(field)] = true
	}
}

// learnValues sets the decimal mark and the order of day and month, where the rows prove them.
func (l *Layout) learnValues(rows []row, columns batch.Schema) {
	types := columns
	if len(l.Header) > 0 {
		types = make(batch.Schema, len(l.Header))
		for field, i := range matchHeader(l.Header, columns) {
			if i >= 0 {
				types[field] = columns[i]
			}
		}
	}
	// A column of text, such as versions or lists, proves nothing. One that is not declared counts only as a last resort.
	var declared, others proof
	for _, r := range rows {
		for i, field := range r.fields {
			field = trimSpace(field)
			switch {
			case len(field) == 0 || len(field) > 40:
			case i >= len(types) || types[i].Type == 0:
				others.add(field)
			case !types[i].Type.IsBytes():
				declared.add(field)
			}
		}
	}
	if declared.marks == [2]bool{} {
		declared.marks, declared.grouped = others.marks, others.grouped
	}
	if !declared.orders[scalar.DayFirst] && !declared.orders[scalar.MonthFirst] {
		declared.orders = others.orders
	}
	l.Notation, l.Order = declared.notation(l.Delimiter), declared.order()
}

func (p *proof) notation(delimiter byte) scalar.Notation {
	switch point, comma := p.marks[scalar.Point], p.marks[scalar.Comma]; {
	case comma && !point && delimiter != ',': // between commas, "1,2" is more likely a list than a number
		return scalar.Notation{Mark: scalar.Comma, Grouped: p.grouped}
	case comma == point && delimiter == ';':
		return scalar.Notation{Mark: scalar.Either}
	default:
		return scalar.Notation{Grouped: p.grouped && !comma}
	}
}

func (p *proof) order() scalar.Order {
	switch {
	case p.orders[scalar.DayFirst] == p.orders[scalar.MonthFirst]:
		return scalar.UnknownOrder
	case p.orders[scalar.DayFirst]:
		return scalar.DayFirst
	}
	return scalar.MonthFirst
}

// findTotal notes a file's last row if it is labelled as a total, and one of its numbers is its column's sum.
func (l *Layout) findTotal(h *fileHead, rows []row) {
	if !h.whole && !h.growing {
		l.MayTotal = !slices.ContainsFunc(rows, isTotal)
		return
	}
	if len(rows) < 3 || !isTotal(rows[len(rows)-1]) {
		return
	}
	number := func(r row, i int) float64 {
		if i >= len(r.fields) {
			return 0
		}
		plain, _ := l.Notation.Plain(nil, trimSpace(r.fields[i]))
		v, _ := scalar.Float(plain)
		return v
	}
	last := rows[len(rows)-1]
	for i := range last.fields {
		sum := 0.0
		for _, r := range rows[:len(rows)-1] {
			sum += number(r, i)
		}
		if total := number(last, i); total != 0 && math.Abs(sum-total) <= 1e-6*math.Abs(total) {
			l.Total = last.lastLine(h)
		}
	}
}

// AtEnd returns the layout for a file's last block. A long file's sums are not at hand, so there a last row is the total
// if it is labelled as one, and has nothing else but values.
func (l *Layout) AtEnd(block []byte) *Layout {
	if !l.MayTotal {
		return l
	}
	text := l.text(new([]byte), block)
	above := bytes.TrimRight(text, " \r\n\x1a"+string(l.Delimiter))
	text = text[bytes.LastIndexByte(above, '\n')+1:]
	line := chomp(text[:lineSize(text, true)])
	fields, err := l.split(nil, new([]byte), line)
	if err != nil || !isTotal(row{fields: fields}) || !slices.ContainsFunc(fields, isValue) {
		return l
	}
	if words := slices.DeleteFunc(fields, func(field []byte) bool { return isValue(field) || isPlaceholder(trimSpace(field)) }); len(words) > 1 {
		return l
	}
	last := *l
	last.Total = string(line)
	return &last
}

func isTotal(r row) bool {
	i := slices.IndexFunc(r.fields, func(field []byte) bool { return len(trimSpace(field)) > 0 })
	return i >= 0 && isTotalLabel(r.fields[i])
}

func isTotalLabel(field []byte) bool {
	field = trimSpace(field)
	if len(field) == 0 || field[0]|0x20 != 't' && field[0]|0x20 != 'g' && field[0]|0x20 != 's' {
		return false
	}
	field = bytes.TrimRight(field, " :")
	return slices.ContainsFunc([]string{"total", "totals", "grand total", "sum"}, func(label string) bool {
		return len(field) == len(label) && hasPrefixFold(field, label)
	})
}

// findUnits notes a first row that has no values, above rows that all have.
func (l *Layout) findUnits(h *fileHead, rows []row) {
	if len(rows) < 3 || rows[0].hasValue() || slices.ContainsFunc(rows[1:], func(r row) bool { return !r.hasValue() }) {
		return
	}
	if first := slices.IndexFunc(rows[1].fields, isValue); slices.ContainsFunc(rows[1].fields[first+1:], isValue) {
		l.units = rows[0].lastLine(h)
	}
}

func (r row) lastLine(h *fileHead) string {
	text := chomp(h.text[:r.end])
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}
