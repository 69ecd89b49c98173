package format

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format/scalar"
)

// maxTitleRows is how far down a header is looked for.
const maxTitleRows = 100

// row is a record in a file's head that is not blank.
type row struct {
	fields [][]byte
	// end is the position after it.
	end int
	// apart says that a blank row stands above it.
	apart bool
}

// grid is a file's head as one delimiter splits it.
type grid struct {
	delimiter byte
	rows      []row
	// width is the commonest number of fields, and regular how many rows have it.
	width, regular int
}

// delimiters returns those to try, the likeliest first.
func (f *Format) delimiters() []byte {
	switch {
	case f.delimiter != 0:
		return []byte{f.delimiter}
	case f.name == "tsv":
		return []byte{'\t', ',', ';', '|'}
	}
	return []byte{',', ';', '\t', '|'}
}

// grids splits the first rows by each of some delimiters.
func (h *fileHead) grids(delimiters []byte) (grids []grid) {
	for _, delimiter := range delimiters {
		grids = append(grids, splitHead(h, delimiter, 2*maxTitleRows))
	}
	return grids
}

func splitHead(h *fileHead, delimiter byte, most int) grid {
	g, l := grid{delimiter: delimiter}, Layout{Delimiter: delimiter, Comment: h.comment}
	widths := map[int]int{}
	var arena []byte
	apart := false
	for end := 0; end < len(h.text) && len(g.rows) < most; {
		size := l.recordSize(h.text[end:], h.whole)
		if size == 0 && len(g.rows) > 0 {
			size = lineSize(h.text[end:], false)
		}
		if size == 0 {
			break
		}
		record := chomp(h.text[end : end+size])
		if isComment(record, h.comment) || len(g.rows) > 0 && isRemark(record) && !hasPrefix(g.rows[len(g.rows)-1].fields[0], "#") {
			end += size
			continue
		}
		fields, err := l.split(make([][]byte, 0, g.width), &arena, record)
		end += size
		if err != nil || isBlank(fields) {
			apart = err == nil
			continue
		}
		g.rows, apart = append(g.rows, row{fields, end, apart}), false
		widths[len(fields)]++
		// Of widths that tie, the table's is larger than a title's, and comes before a broken row's.
		if n := widths[len(fields)]; n > g.regular || n == g.regular && g.width == 1 {
			g.width, g.regular = len(fields), n
		}
	}
	return g
}

// beginDelimited finds the delimiter and the header, and takes all up to the first row from h.
func (f *Format) beginDelimited(l *Layout, h *fileHead, columns batch.Schema) error {
	delimiters := f.delimiters()
	l.Comment = f.comment
	f.skipNotes(h)
	if first := chomp(h.text[:lineSize(h.text, true)]); len(first) == 5 && bytes.EqualFold(first[:4], []byte("sep=")) &&
		first[4] < 0x80 && first[4] != '"' && first[4] != 0 {
		delimiters, h.text = first[4:], h.text[lineSize(h.text, true):]
	}
	grids := h.grids(delimiters)
	// A tsv file gets another delimiter only if that, and not tabs, parts its first row into columns.
	if f.name == "tsv" && (grids[0].width > 1 || !slices.ContainsFunc(grids, grid.startsFull)) {
		grids = grids[:1]
	}
	g := likeliest(grids, len(columns))
	l.Delimiter, l.Padded = g.delimiter, f.trim
	if len(g.rows) == 0 {
		switch {
		case h.growing:
			return ErrShort
		case !h.whole && f.header != "false":
			return fmt.Errorf("there is no header in the first %d KiB", HeadSize>>10)
		}
		return nil
	}
	g, header, err := f.findHeader(grids, g, columns)
	if err != nil {
		if h.growing && len(g.rows) < 3 {
			return ErrShort
		}
		return err
	}
	header = g.firstHeader(header)
	l.Delimiter = g.delimiter
	l.Padded = f.trim || isPadded(g.rows[max(header, 0)].fields)
	if header >= 0 {
		h.text = h.text[g.rows[header].end:]
	}
	rows := splitHead(h, g.delimiter, HeadSize).rows
	if header >= 0 {
		l.setHeader(g.rows[header].fields, rows)
	}
	l.learnValues(rows, columns)
	l.findTotal(h, rows)
	if columns == nil {
		l.findUnits(h, rows)
		l.width, l.passed = g.width, g.rowsAbove(header)
	}
	return nil
}

// firstHeader returns the first row that is a header like this one, for a table whose columns change.
func (g grid) firstHeader(header int) int {
	for i, r := range g.rows[:max(header, 0)] {
		if filled(r.fields) < 2 || r.hasValue() || len(r.fields) != len(g.rows[i+1].fields) {
			continue
		}
		var above Layout
		above.setHeader(r.fields, nil)
		if above.isHeader(g.rows[header].fields) {
			return i
		}
	}
	return header
}

// rowsAbove counts the rows above the header that look like those of a table: two or more with values in the same fields.
func (g grid) rowsAbove(header int) (n int) {
	for i := 1; i < header; i++ {
		if r := g.rows[i]; len(r.fields) > 1 && r.hasValue() && r.hasValuesLike(g.rows[i-1]) && !bytes.HasPrefix(r.fields[0], []byte("#")) {
			n = max(n, 1) + 1
		}
	}
	return n
}

// likeliest picks the delimiter that gives the most rows of one width, and among equals the declared width.
func likeliest(grids []grid, declared int) grid {
	score := func(g grid) []int {
		if g.width < 2 || 2*g.regular < len(g.rows) && len(g.rows) > 10 {
			return nil
		}
		rank := 0
		if g.width == declared {
			rank += 2
		}
		// Decimal commas are regular too, and commas are in text more often than the others are.
		if g.delimiter != ',' {
			rank++
		}
		return []int{g.regular, rank, g.width}
	}
	return slices.MaxFunc(grids, func(a, b grid) int { return slices.Compare(score(a), score(b)) })
}

// findHeader returns the grid to use and its header row, or -1 if fields go by position.
func (f *Format) findHeader(grids []grid, g grid, columns batch.Schema) (grid, int, error) {
	if f.header == "false" {
		return g, -1, nil
	}
	if columns == nil {
		header := g.firstFullRow()
		if f.header == "" && g.isData(header) {
			header = -1
		}
		return g, header, nil
	}
	named, header, most := g, -1, 0
	for _, candidate := range append([]grid{g}, grids...) {
		full := candidate.firstFullRow()
		for i, r := range candidate.rows[:min(len(candidate.rows), maxTitleRows)] {
			// A title may use a column's name, but is not as wide as the table.
			n := 2 * countNames(r.fields, columns)
			if n > 0 && len(r.fields) < candidate.width-1 {
				n--
			}
			if n > most {
				named, header, most = candidate, i, n
			}
			// Below a likely header, names are only values.
			if n >= 2 && i >= full && !r.hasValue() {
				break
			}
		}
	}
	// One name may be a value that happens to equal it.
	first := g.firstFullRow()
	if most <= 2 && header != first && f.header == "" && len(g.rows[first].fields) == len(columns) && f.startsWithValues(g, columns) {
		return g, -1, nil
	}
	if header < 0 {
		found := appendVisible(nil, clip(bytes.Join(g.rows[first].fields, []byte(", ")), 200))
		if f.header == "" && g.isData(first) && len(g.rows[first].fields) != len(columns) {
			return g, 0, fmt.Errorf("the file has no header, and its first row (%s) does not have one field for each of the columns (%s): "+
				"declare a column for each field, in order", found, strings.Join(columns.Names(), ", "))
		}
		return g, 0, fmt.Errorf("the header (%s) names none of the columns (%s): use its names, or take fields by position "+
			"with header = false, and skip = 1 to pass over a header", found, strings.Join(columns.Names(), ", "))
	}
	return named, header, nil
}

// startsWithValues reports whether the first full row has a value, and not a name, for a column that is not text.
func (f *Format) startsWithValues(g grid, columns batch.Schema) bool {
	for i, field := range g.rows[g.firstFullRow()].fields {
		if !columns[i].Type.IsBytes() && isValue(field) || columns[i].Name == positionName(i) {
			return true
		}
	}
	return false
}

// firstFullRow passes over titles, which are narrower than the table or leave most of their row empty.
func (g grid) firstFullRow() int {
	if i := g.headerBelowNotes(); i > 0 {
		return i
	}
	used := 0
	for _, r := range g.rows {
		if len(r.fields) == g.width {
			used = max(used, filled(r.fields))
		}
	}
	for i, r := range g.rows[:min(len(g.rows), maxTitleRows)] {
		n := filled(r.fields)
		unnamedIndex := n == len(r.fields)-1 && len(r.fields[0]) == 0
		if len(r.fields) < max(used, g.width-1) || len(r.fields) == 1 && g.width > 1 || 2*n <= used && !unnamedIndex {
			continue
		}
		// Names of groups of columns may stand above the columns' own.
		if i+2 < len(g.rows) && n < filled(g.rows[i+1].fields) && !g.rows[i+1].hasValue() && g.rows[i+2].hasValue() && !unnamedIndex {
			continue
		}
		return i
	}
	return 0
}

// headerBelowNotes finds a header that comments or a blank row set apart from what is above, which may then be as wide as
// the table. It returns 0 if there is none, or if what is above may be a part of the table.
func (g grid) headerBelowNotes() int {
	const mostNotes = 10
	i := slices.IndexFunc(g.rows, func(r row) bool { return !bytes.HasPrefix(r.fields[0], []byte("#")) })
	if i == 0 {
		i = 1 + slices.IndexFunc(g.rows[1:], func(r row) bool { return r.apart })
		if i == 0 || i > mostNotes {
			return 0
		}
		startsTable := !g.rows[0].hasValue() && slices.ContainsFunc(g.rows[1:i], row.hasValue)
		if startsTable || i+1 < len(g.rows) && g.rows[i-1].hasValuesLike(g.rows[i+1]) {
			return 0
		}
	}
	if i < 0 || i+1 >= min(len(g.rows), maxTitleRows) {
		return 0
	}
	header, below := g.rows[i], g.rows[i+1]
	if len(header.fields) != g.width || filled(header.fields) < g.width || header.hasValue() || below.apart || !below.hasValue() {
		return 0
	}
	return i
}

// hasValuesLike reports whether two rows have their values in the same fields.
func (r row) hasValuesLike(other row) bool {
	return slices.EqualFunc(r.fields, other.fields, func(a, b []byte) bool { return isValue(a) == isValue(b) })
}

// startsFull reports whether the first row is as wide as a table of several columns.
func (g grid) startsFull() bool { return g.width > 1 && len(g.rows[0].fields) == g.width }

// isData reports whether a row is like the one below it, and so is no header.
func (g grid) isData(i int) bool {
	if i+1 < len(g.rows) {
		if isRun(g.rows[i].years()) && g.rows[i+1].years() == nil {
			return false
		}
		below := g.rows[i+1].fields
		missing := false
		for j, field := range g.rows[i].fields {
			if j >= len(below) || !isValue(below[j]) || len(field) == 0 || isValue(field) {
				continue
			}
			// NA may be a name, but N/A is not.
			missing = isPlaceholder(field) && bytes.ContainsAny(field, "/-\\")
			if !missing {
				return false
			}
		}
		if missing {
			return true
		}
	}
	return g.rows[i].hasValue()
}

// years returns a row's values if all of them are years.
func (r row) years() (years []int) {
	for _, field := range r.fields {
		if year, _ := strconv.Atoi(string(trimSpace(field))); year >= 1900 && year <= 2100 {
			years = append(years, year)
		} else if isValue(field) {
			return nil
		}
	}
	return years
}

// isRun reports whether numbers count up or down, as the names do in a table with a column for each year.
func isRun(numbers []int) bool {
	for i := 1; i < len(numbers); i++ {
		if step := numbers[i] - numbers[i-1]; step != numbers[1]-numbers[0] || step*step != 1 {
			return false
		}
	}
	return len(numbers) > 1
}

func (r row) hasValue() bool { return slices.ContainsFunc(r.fields, isValue) }

// hasColumnOfValues reports whether some field is a value in most rows.
func (g grid) hasColumnOfValues() bool {
	values := make([]int, g.width)
	for _, r := range g.rows {
		for i, field := range r.fields {
			if len(r.fields) == g.width && isValue(field) {
				values[i]++
			}
		}
	}
	return slices.Max(values) >= max(1, g.regular/2)
}

// isValue reports whether a field is a number, a date or a boolean, as names seldom are.
func isValue(field []byte) bool {
	field = trimSpace(field)
	if bytes.EqualFold(field, []byte("true")) || bytes.EqualFold(field, []byte("false")) {
		return true
	}
	if !bytes.ContainsAny(field, "0123456789") {
		return false
	}
	if len(bytes.Trim(field, "0123456789+-.,:/eE ")) == 0 && field[0]|0x20 != 'e' {
		return true
	}
	_, err := new(scalar.TimeReader).Read(field)
	return err == nil
}

func filled(fields [][]byte) int {
	n := 0
	for _, field := range fields {
		if len(trimSpace(field)) > 0 {
			n++
		}
	}
	return n
}

// isPadded reports whether a space stands beside every delimiter.
func isPadded(fields [][]byte) bool {
	spaced := 0
	for i := 1; i < len(fields); i++ {
		if bytes.HasPrefix(fields[i], []byte(" ")) || bytes.HasSuffix(fields[i-1], []byte(" ")) {
			spaced++
		}
	}
	return 2*spaced >= len(fields)
}
