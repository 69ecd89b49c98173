package format

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weirstream/weir/internal/engine/batch"
)

func positionName(i int) string { return fmt.Sprintf("column%d", i) }

// setHeader names the fields. Those at the end that have neither a name nor a value are spare.
func (l *Layout) setHeader(fields [][]byte, rows []row) {
	width, widest := len(fields), len(fields)
	unused := func(i int) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return i < len(r.fields) && !isBlank(r.fields[i:i+1]) })
	}
	for width > 1 && isBlank(fields[width-1:width]) && unused(width-1) {
		width--
	}
	if len(rows) > 0 && unused(widest) && !slices.ContainsFunc(rows, func(r row) bool { return len(r.fields) == widest }) {
		widest++
	}
	l.Spare = widest - width
	names := make([]string, width)
	for i := range names {
		names[i] = strings.TrimSpace(string(appendRepaired(nil, fields[i])))
	}
	l.Header = distinctNames(names)
}

// isHeader reports whether a row is another header, as where files are joined or a logger gains a column. It has no
// values, and two or more of the present names, which are at least half of those in the shorter header.
func (l *Layout) isHeader(fields [][]byte) bool {
	if len(l.Header) == 0 || len(fields) < 2 || slices.ContainsFunc(fields, isValue) && !l.repeatsHeader(fields) {
		return false
	}
	unnamed, named := make(map[string]bool, len(l.Header)), 0
	for _, name := range l.Header {
		unnamed[strings.ToLower(name)] = true
	}
	for _, field := range fields {
		if name := fold(string(field)); unnamed[name] {
			unnamed[name] = false
			named++
		}
	}
	return named >= min(2, len(l.Header)) && 2*named >= min(filled(fields), len(l.Header))
}

// repeatsHeader reports whether a row is the present header.
func (l *Layout) repeatsHeader(fields [][]byte) bool {
	return slices.EqualFunc(fields, l.Header, func(field []byte, name string) bool { return string(trimSpace(field)) == name })
}

// isOnlyName reports whether a row repeats the header of one column. That may also be a value, if the column is text.
func (l *Layout) isOnlyName(record []byte) bool {
	return len(l.Header) == 1 && string(bytes.Trim(record, `" `)) == l.Header[0]
}

// distinctNames changes names that are empty or repeated, as DuckDB does: to column3, or from a to a_1.
func distinctNames(names []string) []string {
	uses := map[string]int{}
	for i, given := range names {
		if given == "" {
			given = positionName(i)
		}
		name := given
		for uses[strings.ToLower(name)] > 0 {
			name = fmt.Sprintf("%s_%d", given, uses[strings.ToLower(given)])
			uses[strings.ToLower(given)]++
		}
		uses[strings.ToLower(name)]++
		names[i] = name
	}
	return names
}

// matchHeader returns the column of each field, or -1. A name as written comes before one that is only alike.
func matchHeader(header []string, columns batch.Schema) []int {
	slots := slices.Repeat([]int{-1}, len(header))
	taken := make([]bool, len(columns))
	for _, spelling := range []func(string) string{strings.TrimSpace, strings.ToLower, looseName} {
		fields := map[string]int{}
		for field, name := range slices.Backward(header) {
			if slots[field] < 0 {
				fields[spelling(name)] = field
			}
		}
		for i, column := range columns {
			if field, ok := fields[spelling(column.Name)]; ok && !taken[i] && slots[field] < 0 {
				slots[field], taken[i] = i, true
			}
		}
	}
	return slots
}

// looseName makes "Unit Price" and unit_price the same.
func looseName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// countNames returns how many of the columns a row names.
func countNames(fields [][]byte, columns batch.Schema) int {
	names := make(map[string]bool, len(fields))
	for _, field := range fields {
		names[looseName(string(field))] = true
	}
	n := 0
	for _, column := range columns {
		if name := looseName(column.Name); name != "" && names[name] {
			n++
		}
	}
	return n
}
