package latency

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxMillis is a day: anything longer is a mistake, and much longer overflows a time.Duration.
const maxMillis = 24 * 60 * 60 * 1000

// Read loads a square CSV, plain or gzipped: names in the first row and column, round trips in
// milliseconds, an empty cell for no measurement. A pair's round trip is the mean of the directions given.
func Read(path string) (*Matrix, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("read latency matrix: %w", err)
	}
	return Parse(path, text)
}

// Parse is [Read] for plain text in memory. The name is for errors.
func Parse(name string, text []byte) (*Matrix, error) {
	m, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return m, nil
}

func readText(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(text, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(bytes.NewReader(text))
		if err == nil {
			text, err = io.ReadAll(unzipped)
		}
		if err != nil {
			return nil, fmt.Errorf("%s is a damaged gzip file: %w", path, err)
		}
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// table reads trimmed rows, and knows where each cell was. Its errors start with "line:column: ".
type table struct{ *csv.Reader }

func newTable(text []byte) table {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	r := csv.NewReader(bytes.NewReader(text))
	r.FieldsPerRecord = -1
	header, _, _ := strings.Cut(string(bytes.TrimSpace(text[:min(len(text), 4096)])), "\n")
	for _, separator := range ";\t|" {
		if strings.Count(header, string(separator)) > strings.Count(header, string(r.Comma)) {
			r.Comma = separator
		}
	}
	r.TrimLeadingSpace = r.Comma != '\t' // it would swallow the tabs around an empty cell
	return table{r}
}

// next returns the next row that is not blank, or nil at the end.
func (t table) next() ([]string, error) {
	for {
		row, err := t.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("%d:%d: %w", bad.Line, bad.Column, bad.Err)
		}
		if row == nil {
			return nil, nil
		}
		for i, cell := range row {
			row[i] = strings.TrimSpace(cell)
		}
		if !blank(row) {
			return row, nil
		}
	}
}

func (t table) errorAt(cell int, format string, args ...any) error {
	line, column := t.FieldPos(cell)
	return fmt.Errorf("%d:%d: %s", line, column, fmt.Sprintf(format, args...))
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" })
}

func parse(text []byte) (*Matrix, error) {
	t := newTable(text)
	names, index, err := t.header()
	if err != nil {
		return nil, err
	}
	rows := make([][]float64, len(names))
	for {
		row, err := t.next()
		if err != nil {
			return nil, err
		}
		if row == nil {
			break
		}
		i, known := index[row[0]]
		switch {
		case row[0] == "":
			return nil, t.errorAt(0, "this row has no name; the first column must name the nodes, and only the first row may be a heading")
		case !known:
			return nil, t.errorAt(0, "row %q has no column; the first row and the first column must name the same nodes, spelt the same", row[0])
		case rows[i] != nil:
			return nil, t.errorAt(0, "a second row for %q; keep one", row[0])
		case len(row) <= len(names) || !blank(row[len(names)+1:]):
			return nil, t.errorAt(0, "the matrix is ragged: row %q has %d round trips for %d nodes; give every node a cell, empty if unmeasured",
				row[0], len(row)-1, len(names))
		}
		rows[i] = make([]float64, len(names))
		for j := range names {
			if rows[i][j], err = parseMillis(row[j+1]); err != nil {
				return nil, t.errorAt(j+1, "%s to %s: %v", names[i], names[j], err)
			}
		}
	}
	for i, row := range rows {
		if row == nil {
			return nil, fmt.Errorf("1:1: the matrix is not square: column %q has no row; add one", names[i])
		}
	}
	return New(names, func(i, j int) float64 { return meanOfGiven(rows[i][j], rows[j][i]) }), nil
}

func (t table) header() ([]string, map[string]int, error) {
	row, err := t.next()
	if err != nil {
		return nil, nil, err
	}
	if row == nil {
		return nil, nil, errors.New("1:1: the file is empty; start with a row of names, such as node,tokyo,paris")
	}
	if blank(row[1:]) {
		return nil, nil, t.errorAt(0, "the first row names no nodes; it should look like node,tokyo,paris, with no title above it")
	}
	names := row[1:]
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	index := make(map[string]int, len(names))
	for i, name := range names {
		if name == "" {
			return nil, nil, t.errorAt(i+1, "a column has no name; name it or remove it")
		}
		if _, taken := index[name]; taken {
			return nil, nil, t.errorAt(i+1, "a second column for %q; keep one", name)
		}
		index[name] = i
	}
	return names, index, nil
}

// parseMillis reads one cell. No measurement is +Inf.
func parseMillis(cell string) (float64, error) {
	switch strings.ToLower(cell) {
	case "", "-", "na", "n/a", "nan", "null", "inf", "infinity":
		return math.Inf(1), nil
	}
	millis, err := strconv.ParseFloat(cell, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number; write milliseconds like 1234.5, or leave the cell empty", cell)
	}
	if !(millis >= 0 && millis <= maxMillis) {
		return 0, fmt.Errorf("%s ms is not a possible round trip; leave the cell empty if there is no measurement", cell)
	}
	return millis, nil
}

func meanOfGiven(there, back float64) float64 {
	if math.IsInf(there+back, 1) {
		return min(there, back)
	}
	return (there + back) / 2
}
