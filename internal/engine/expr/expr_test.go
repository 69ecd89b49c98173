package expr

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/sql"
)

const transcript = "testdata/transcript.txt"

var rewrite = flag.Bool("rewrite", false, "rewrite the answers in "+transcript)

func mustParse(t testing.TB, written string) sql.Expr {
	t.Helper()
	_, node, err := sql.ParseExpr(written)
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func bind(columns []Column, written string) (*Expr, error) {
	script, node, err := sql.ParseExpr(written)
	if err != nil {
		return nil, err
	}
	var e *Expr
	err = sql.Catch(func() { e = (&Binder{Script: script, Columns: columns}).Bind(node) })
	return e, err
}

func mustBind(t testing.TB, columns []Column, written string) *Expr {
	t.Helper()
	e, err := bind(columns, written)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// sample is one row, with a column of each type.
func sample(t testing.TB) ([]Column, *batch.Batch) {
	var columns []Column
	rows := &batch.Batch{Len: 1}
	for _, c := range [][2]string{
		{"status", "404"}, {"fee", "2.5"}, {"path", "'/item/12?q=café'"}, {"time", "TIMESTAMP '2026-01-31 12:00:00.123456789'"},
		{"took", "INTERVAL '36 hours'"}, {"ok", "true"}, {"total", "7::HUGEINT"}, {"user.id", "'12'"},
		{"j", `'{"name": "Ada", "temp": 20.4, "id": 9007199254740993, "none": null, "tags": ["a", "b"]}'::JSON`},
	} {
		value := constants(t, c[1])
		columns, rows.Columns = append(columns, Column{Table: "t", Name: c[0], Type: value.Type}), append(rows.Columns, value)
	}
	return columns, rows
}

// outcome gives the sample row's value as SQL, the reason that it fails, or the mistake in the expression.
func outcome(t testing.TB, written string) string {
	columns, rows := sample(t)
	e, err := bind(columns, written)
	if err != nil {
		fault, _ := errors.AsType[*sql.Error](err)
		return fmt.Sprintf("refused at %d: %s", fault.Column, fault.Message)
	}
	var f Failures
	if value := e.Eval(rows, &f); f.Count() == 0 {
		return literal(&value, 0)
	}
	return "fails: " + f.First()[0].Reason
}

// TestTranscript covers what DuckDB cannot answer for: messages, limits, and the places where we differ on purpose.
func TestTranscript(t *testing.T) {
	var rewritten strings.Builder
	for lines := readLines(t, transcript); len(lines) > 0; lines = lines[1:] {
		written := lines[0]
		if fmt.Fprintln(&rewritten, written); written == "" || written[0] == '#' {
			continue
		}
		got, want := "\t"+outcome(t, written), ""
		if len(lines) > 1 && strings.HasPrefix(lines[1], "\t") {
			want, lines = lines[1], lines[1:]
		}
		if fmt.Fprintln(&rewritten, got); got != want && !*rewrite {
			t.Errorf("%s\ngot: %s\nwant:%s", written, got, want)
		}
	}
	if *rewrite {
		if err := os.WriteFile(transcript, []byte(rewritten.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFailuresMarkRowsAndKeepTheLowestReasons(t *testing.T) {
	rows := &batch.Batch{Len: 9, Columns: []batch.Column{constants(t, "'1'", "'a'", "'300'", "'b'", "'c'", "'d'", "'e'", "'f'", "NULL::TEXT")}}
	columns := []Column{{Name: "s", Type: text}}
	var f Failures
	mustBind(t, columns, "s::BIGINT").Eval(rows, &f)
	mustBind(t, columns, "s::BIGINT * 92233720368547758").Eval(rows, &f)
	var first []int
	for _, failure := range f.First() {
		first = append(first, failure.Row)
	}
	if f.Count() != 7 || !slices.Equal(first, []int{1, 2, 3, 4, 5}) || !slices.Equal(f.Survivors(9), []int32{0, 8}) {
		t.Errorf("%d failed, first %v, survivors %v", f.Count(), first, f.Survivors(9))
	}
	if kept := mustBind(t, columns, "true").Filter(rows, []int32{0, 1, 8}, &f); !slices.Equal(kept, []int32{0, 8}) {
		t.Errorf("Filter keeps failed rows: %v", kept)
	}
	f = Failures{}
	if kept := mustBind(t, columns, "s::BIGINT IS NULL").Filter(rows, nil, &f); !slices.Equal(kept, []int32{8}) || f.Count() != 6 {
		t.Errorf("kept %v, and %d failed", kept, f.Count())
	}
	if kept := mustBind(t, columns, "true").Filter(rows, []int32{}, &f); kept == nil || len(kept) > 0 {
		t.Errorf("no rows give %v", kept)
	}
}

func TestStructure(t *testing.T) {
	columns, _ := sample(t)
	for _, pair := range [][2]string{{"LCASE(t.Path)", "lower(path)"}, {"extract(hour FROM time)", "hour(time)"}, {"fee * (1 + 2)", "fee * 3.0"}} {
		if !mustBind(t, columns, pair[0]).Equal(mustBind(t, columns, pair[1])) {
			t.Errorf("%s differs from %s", pair[0], pair[1])
		}
	}
	for _, pair := range [][2]string{{"status IN (1)", "status IN (2)"}, {"path = 'NULL'", "path = NULL"}, {"path::INT", "TRY_CAST(path AS INT)"}} {
		if mustBind(t, columns, pair[0]).Equal(mustBind(t, columns, pair[1])) {
			t.Errorf("%s equals %s", pair[0], pair[1])
		}
	}
	e := mustBind(t, columns, "time BETWEEN '2026-01-01' AND took + time AND (status IN (1, 2) OR fee IS NULL)")
	moved := e.Rewrite(func(e *Expr) *Expr {
		if index, ok := e.Column(); ok {
			return Ref(4-index, e.Type)
		}
		return nil
	})
	const want = "d >= TIMESTAMP '2026-01-01 00:00:00' AND d <= (d + e) AND ((a IN (1, 2)) OR (b IS NULL))"
	if got := moved.Describe([]string{"e", "d", "c", "b", "a"}); got != want || len(e.Conjuncts()) != 3 || !slices.Equal(e.Columns(), []int{0, 1, 3, 4}) {
		t.Errorf("%s, with %d conjuncts over %v", got, len(e.Conjuncts()), e.Columns())
	}
}

func TestScopes(t *testing.T) {
	columns := []Column{{Table: "a", Name: "k", Type: integer}, {Table: "b", Name: "k", Type: integer, Hidden: true},
		{Table: "a", Name: "v", Type: text}, {Table: "b", Name: "v", Type: text}, {Name: "parts", Type: json, Shape: Shape{Depth: 1, Item: text}}}
	for written, want := range map[string]int{"k": 0, "b.k": 1, "B.V": 3} {
		if got, _ := mustBind(t, columns, written).Column(); got != want {
			t.Errorf("%s is column %d", written, got)
		}
	}
	if _, err := bind(columns, "v"); err == nil || !strings.Contains(err.Error(), "write a.v or b.v") {
		t.Error(err)
	}
	if e := mustBind(t, columns, "parts[1]"); e.Type != text {
		t.Errorf("a list's element is %s", e.Type)
	}
	script, node, _ := sql.ParseExpr("sum(x) / 2")
	b := Binder{Script: script, Substitute: func(node sql.Expr) *Expr {
		if _, ok := node.(*sql.Call); ok {
			return Ref(0, huge)
		}
		return nil
	}}
	if e := b.Bind(node); e.Describe(nil) != "CAST(#0 AS DOUBLE) / 2.0" {
		t.Error(e)
	}
	if sql.Catch(func() { b.Constant(node, double) }) == nil {
		t.Error("a column was taken for a constant")
	}
}

func TestUnnest(t *testing.T) {
	lists := constants(t, `' ["a", null, "é\n"]'::JSON`, "NULL::JSON", "'{}'::JSON", "'[]'::JSON", `'["z"]'::JSON`)
	var f Failures
	items, parents := Unnest(&lists, &f)
	if f.Count() != 1 || !f.Failed(2) {
		t.Errorf("these rows failed, and not just the object: %v", f.First())
	}
	typed := Item(mustBind(t, nil, "string_split('', '')"), Ref(0, json)).Eval(&batch.Batch{Len: len(parents), Columns: []batch.Column{items}}, &Failures{})
	var got []byte
	for row := range parents {
		got = AppendJSON(got, &typed, row)
	}
	if typed.Type != text || string(got) != `"a"null"é\n""z"` || !slices.Equal(parents, []int32{0, 0, 0, 4}) {
		t.Errorf("%s %s from rows %v", typed.Type, got, parents)
	}
}

func TestAShortTextCannotStandForAVastTree(t *testing.T) {
	written := "status"
	for range 100 {
		written = "nullif(" + written + ", 1)"
	}
	if got := outcome(t, written); !strings.Contains(got, "more than 100000 parts") {
		t.Error(got)
	}
}

func TestTextGrowthIsBounded(t *testing.T) {
	columns := []Column{{Name: "s", Type: text}}
	rows := &batch.Batch{Len: 2, Columns: []batch.Column{{Type: text}}}
	rows.Columns[0].AppendString(strings.Repeat("a", 1<<20))
	rows.Columns[0].AppendString("a")
	for written, fails := range map[string]bool{
		"s || s || s": false, "replace(s, 'a', 'abc')": false, "replace(s, 'a', s)": true, "hex(hex(hex(hex(s))))": true,
		"repeat(s, 9)": true, "array_to_string(string_split(s, ''), s)": true, `regexp_replace(s, '.+', repeat('\0', 99))`: true,
	} {
		var f Failures
		if mustBind(t, columns, written).Eval(rows, &f); f.Failed(0) != fails || f.Failed(1) {
			t.Errorf("%s: %v", written, f.First())
		}
	}
	var f Failures
	padded := mustBind(t, columns, "repeat(repeat(s, 1000), 60)").Eval(rows.Take(slices.Repeat([]int32{1}, 2000)), &f)
	if f.Count() == 0 || padded.Size() > maxPadding*9/8 {
		t.Errorf("one batch grew to %d bytes", padded.Size())
	}
}

func TestEveryFunctionIsDocumented(t *testing.T) {
	page := strings.Join(readLines(t, "../../../docs/functions.md"), "\n")
	for _, name := range functionNames() {
		if !strings.Contains(page, "`"+name+"(") && !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/functions.md lacks %s", name)
		}
	}
}

var everyday = []string{
	"status >= 400", "status IN (200, 304, 404)", "path = '/'", "path LIKE '%/item/1_%'", "path ILIKE '%CAFÉ'",
	"status % 9 = 0 OR NOT (fee > 3)", "status * 0.908", "total * 2 + 1", "coalesce(fee, -1)",
	"CASE WHEN status < 100 THEN 'low' WHEN status BETWEEN 100 AND 700 THEN 'mid' END",
	"upper(split_part(path, '/', 2)) || '-' || status::TEXT", "substr(path, 3, 4)", "round(fee, 1)", `"user.id"::BIGINT`,
	"TRY_CAST(path AS DOUBLE)", "path::BIGINT", "time::TEXT::TIMESTAMP", "date_trunc('minute', time + took)",
	"strftime(time, '%Y-%m-%d %H')", "j->>'name'", "j.temp > 20", "j->>'$.tags[1]'", "printf('%5d %.2f', status, fee)",
}

func TestRowsAllocateNothing(t *testing.T) {
	columns, row := sample(t)
	rows := row.Take(make([]int32, 4096))
	for _, written := range everyday {
		e := mustBind(t, columns, written)
		if n := testing.AllocsPerRun(2, func() { e.Eval(rows, &Failures{}) }); n > float64(rows.Len)/20 {
			t.Errorf("%s allocates %v times for %d rows", written, n, rows.Len)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	columns, row := sample(b)
	rows := row.Take(make([]int32, 2048))
	for _, written := range append(everyday, `regexp_extract(path, 'item/(\d+)', 1)`) {
		e := mustBind(b, columns, written)
		b.Run(written[:min(len(written), 30)], func(b *testing.B) {
			for b.Loop() {
				if e.Type == boolean {
					e.Filter(rows, nil, &Failures{})
				} else {
					e.Eval(rows, &Failures{})
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows.Len), "ns/row")
		})
	}
}
