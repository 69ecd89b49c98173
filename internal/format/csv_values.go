package format

import (
	"bytes"
	"math"
	"strings"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format/scalar"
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
			switch field = trimSpace(field); {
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
	if len(rows) < 3 || !h.whole && !h.growing || !isTotal(rows[len(rows)-1]) {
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
			line := chomp(h.text[:last.end])
			l.Total = string(line[bytes.LastIndexByte(line, '\n')+1:])
		}
	}
}

func isTotal(r row) bool {
	for _, field := range r.fields {
		if label := strings.ToLower(string(bytes.Trim(field, " :"))); label != "" {
			return label == "total" || label == "totals" || label == "grand total" || label == "sum"
		}
	}
	return false
}
