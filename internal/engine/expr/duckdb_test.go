package expr

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/sql"
)

// The files in testdata/duckdb hold expressions, each followed by indented lines of what DuckDB answers: the type, and then
// the values for all combinations of testdata/columns.txt. After "ours ==> theirs", DuckDB is asked the second spelling.
var duckdb = flag.String("duckdb", "", "rewrite testdata/duckdb with the answers of this DuckDB binary")

// pool is a column's type and its values as SQL.
type pool struct {
	name, sqlType string
	values        []string
}

func readLines(t testing.TB, path string) []string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(content), "\n"), "\n")
}

func readPools(t testing.TB) (pools []pool) {
	for _, line := range readLines(t, "testdata/columns.txt") {
		if strings.HasPrefix(line, "#") {
			continue
		}
		head, list, _ := strings.Cut(line, " '")
		_, parsed, err := sql.ParseExpr("['" + list + ", NULL]")
		if err != nil {
			t.Fatal(err)
		}
		words := strings.Fields(head)
		for _, name := range words[:len(words)-1] {
			p := pool{name: name, sqlType: words[len(words)-1]}
			for _, value := range parsed.Children() {
				p.values = append(p.values, sql.Format(value)+"::"+p.sqlType)
			}
			pools = append(pools, p)
		}
	}
	return pools
}

// grid is every combination of the values of the columns that an expression reads.
type grid struct {
	pools   []pool
	columns []Column
	rows    *batch.Batch
}

func newGrid(t testing.TB, pools []pool, node sql.Expr) grid {
	used := map[string]bool{}
	sql.Walk(node, func(e sql.Expr) bool {
		if name, ok := e.(*sql.Name); ok {
			used[name.Parts[0]] = true
		}
		return true
	})
	g := grid{rows: &batch.Batch{Len: 1}}
	for _, p := range pools {
		if !used[p.name] {
			continue
		}
		values := constants(t, p.values...)
		var outer, inner []int32
		for i := range g.rows.Len * len(p.values) {
			outer, inner = append(outer, int32(i/len(p.values))), append(inner, int32(i%len(p.values)))
		}
		g.rows = g.rows.Take(outer)
		g.rows.Columns = append(g.rows.Columns, values.Take(inner))
		g.pools, g.columns = append(g.pools, p), append(g.columns, Column{Name: p.name, Type: values.Type})
	}
	return g
}

func constants(t testing.TB, written ...string) (c batch.Column) {
	for _, w := range written {
		value, _ := mustBind(t, nil, w).Value()
		c.Type = value.Type
		c.AppendRow(&value, 0)
	}
	return c
}

func (g grid) describe(row int) (s string) {
	for i, c := range g.columns {
		s += fmt.Sprintf(" %s=%s", c.Name, literal(&g.rows.Columns[i], row))
	}
	return s
}

// show writes a result as the files have it. Intervals are in microseconds, since DuckDB prints them by how they were made.
func show(c *batch.Column, row int, failed bool) string {
	switch {
	case failed:
		return "ERROR"
	case c.IsNull(row):
		return "NULL"
	case c.Type == interval:
		return strconv.FormatInt(c.Ints[row]/microsecond, 10)
	}
	return quoteIfNeeded(string(appendText(nil, c, row)))
}

func quoteIfNeeded(s string) string {
	if s == "" || strings.ContainsAny(s, " \t\n\"") {
		return strconv.Quote(s)
	}
	return s
}

// same allows for the last digits of a float, which differ between maths libraries, and for DuckDB's coarser intervals.
func same(t batch.Type, got, want string) bool {
	a, errA := strconv.ParseFloat(got, 64)
	b, errB := strconv.ParseFloat(want, 64)
	switch {
	case got == want:
		return true
	case errA != nil || errB != nil:
		return false
	case t == interval:
		return math.Abs(a-b) <= 1
	}
	return t == double && a != b && isFinite(b) && math.Abs(a-b) <= 1e-14*math.Abs(b)
}

func TestAgainstDuckDB(t *testing.T) {
	pools := readPools(t)
	paths, _ := filepath.Glob("testdata/duckdb/*.txt")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		if *duckdb != "" {
			askDuckDB(t, pools, path)
		}
		for lines := readLines(t, path); len(lines) > 0; {
			written, _, _ := strings.Cut(lines[0], " ==> ")
			var want []string
			for lines = lines[1:]; len(lines) > 0 && strings.HasPrefix(lines[0], "\t"); lines = lines[1:] {
				want = append(want, strings.Split(lines[0][1:], "\t")...)
			}
			checkAnswers(t, pools, written, want)
		}
	}
}

func checkAnswers(t *testing.T, pools []pool, written string, want []string) {
	g := newGrid(t, pools, mustParse(t, written))
	e, err := bind(g.columns, written)
	if err != nil || len(want) != 1+g.rows.Len {
		t.Errorf("%s: %d answers for %d rows; %v", written, len(want)-1, g.rows.Len, err)
		return
	}
	if e.Type.String() != want[0] {
		t.Errorf("%s is %s, not %s", written, e.Type, want[0])
	}
	var f Failures
	values, wrong := e.Eval(g.rows, &f), 0
	for row, want := range want[1:] {
		if got := show(&values, row, f.Failed(row)); !same(e.Type, got, want) {
			if wrong++; wrong <= 4 {
				t.Errorf("%s with%s is %s, not %s", written, g.describe(row), got, want)
			}
		}
	}
	checkPathsAgree(t, written, e, g.rows)
}

// checkPathsAgree holds that a row's result is the same in a whole batch, in a selection, alone, and with constants in place
// of columns; those take different paths through the code.
func checkPathsAgree(t testing.TB, written string, e *Expr, rows *batch.Batch) {
	var f, some Failures
	values := e.Eval(rows, &f)
	if values.Len() != rows.Len || f.Count() > 0 && !e.CanFail() {
		t.Fatalf("%s: %d values for %d rows; CanFail is %v with %v", written, values.Len(), rows.Len, e.CanFail(), f.First())
	}
	odd := slices.DeleteFunc(keys.Sequence[int32](rows.Len), func(row int32) bool { return row%2 == 0 })
	inSelection := (&frame{batch: rows, failures: &some}).eval(e, selection{n: len(odd), rows: odd})
	selected := inSelection.flat(len(odd))
	kept := []int32{}
	for row := range rows.Len {
		want := show(&values, row, f.Failed(row))
		if want == "true" {
			kept = append(kept, int32(row))
		}
		var alone, fixed Failures
		one := rows.Slice(row, row+1)
		a := e.Eval(one, &alone)
		b := e.Rewrite(func(e *Expr) *Expr {
			if index, ok := e.Column(); ok && index == len(one.Columns)-1 {
				return Const(one.Columns[index])
			}
			return nil
		}).Eval(one, &fixed)
		if show(&a, 0, alone.Failed(0)) != want || show(&b, 0, fixed.Failed(0)) != want ||
			row%2 == 1 && show(&selected, row/2, some.Failed(row)) != want || row%2 == 0 && some.Failed(row) {
			t.Fatalf("%s: row %d is %s only in the whole batch", written, row, want)
		}
		if values.IsNull(row) && literal(withoutNulls(values), row) != literal(withoutNulls(Null(e.Type).value), 0) {
			t.Fatalf("%s: the NULL in row %d hides a value", written, row)
		}
	}
	if e.Type == boolean && f.Count() == 0 && !slices.Equal(e.Filter(rows, nil, &f), kept) {
		t.Fatalf("%s: Filter does not keep %v", written, kept)
	}
}

func withoutNulls(c batch.Column) *batch.Column {
	c.Nulls = nil
	return &c
}
