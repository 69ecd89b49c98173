package plan_test

import (
	"bytes"
	"encoding/csv"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
)

var (
	duckdb  = flag.String("duckdb", "", "rewrite testdata/results.txt with the answers of this DuckDB binary")
	rewrite = flag.Bool("rewrite", false, "rewrite testdata/plans.txt and testdata/refusals.txt")
	seeds   = flag.Uint64("seeds", 4, "how many seeds the random tests try")
)

// golden is a case of a file in testdata: a script, a line of dashes, and what it gives. Blank lines part cases.
type golden struct {
	script string
	want   []string
}

func readGolden(t testing.TB, path string) []golden {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []golden
	for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		script, want, _ := strings.Cut(block, "\n----")
		cases = append(cases, golden{script, strings.Split(want, "\n")[1:]})
	}
	return cases
}

func writeGolden(t *testing.T, path string, cases []golden) {
	var blocks []string
	for _, c := range cases {
		blocks = append(blocks, strings.Join(append([]string{c.script, "----"}, c.want...), "\n"))
	}
	if err := os.WriteFile(path, []byte(strings.Join(blocks, "\n\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

// inOrder reports whether a script ends with an ORDER BY.
func inOrder(script string) bool {
	return strings.LastIndex(script, "ORDER BY") > strings.LastIndex(script, ")")
}

// reference marks where a case goes on with the same query as DuckDB must have it.
const reference = "\n-- DuckDB:"

func TestResultsEqualDuckDBs(t *testing.T) {
	const path = "testdata/results.txt"
	w, cases := auctions(1, 240, time.Millisecond, 2*time.Second), readGolden(t, path)
	for i, c := range cases {
		t.Run(strconv.Itoa(i+1), func(t *testing.T) {
			script, theirs, _ := strings.Cut(c.script, reference)
			t.Log(script)
			q := compile(t, w, script)
			if *duckdb != "" {
				if theirs == "" {
					theirs = script
				}
				c.want = askDuckDB(t, w, theirs, q.Output)
				if !inOrder(script) {
					slices.Sort(c.want[1:])
				}
				cases[i] = c
			}
			got := newRunner(t, w, q, uint64(i)).run().lines
			if !inOrder(script) {
				slices.Sort(got)
			}
			sameLines(t, "results", append([]string{strings.Join(q.Output.Names(), " | ")}, got...), c.want)
		})
	}
	if *duckdb != "" {
		writeGolden(t, path, cases)
	}
}

// Every query of the golden file, on other data with ties and late rows, must give the same rows in the same order
// however it is run.
func TestResultsDoNotDependOnHowTheyAreRun(t *testing.T) {
	for i, c := range readGolden(t, "testdata/results.txt") {
		script, _, _ := strings.Cut(c.script, reference)
		for seed := range *seeds {
			w := auctions(seed, 150, 500*time.Millisecond, 7*time.Second)
			want := results(t, w, script)
			got := newRunner(t, w, want.query, seed+1).run()
			what := fmt.Sprintf("case %d, seed %d: %s", i+1, seed, script)
			if want.query.Kind == plan.Stateless {
				slices.Sort(got.lines)
				slices.Sort(want.lines)
			}
			sameLines(t, what, got.lines, want.lines)
			if got.tally.Late != want.tally.Late || got.tally.Errors != want.tally.Errors {
				t.Fatalf("%s: dropped %+v, want %+v", what, got.tally, want.tally)
			}
		}
	}
}

// askDuckDB returns the names of a query's columns, and then its rows.
func askDuckDB(t *testing.T, w world, query string, schema batch.Schema) []string {
	script := "SET TimeZone = 'UTC';\n"
	for _, name := range slices.Sorted(maps.Keys(w)) {
		script += asTable(w[name])
	}
	command := exec.Command(*duckdb, "-csv", "-nullvalue", "NULL", "-bail")
	command.Stdin, command.Stderr = strings.NewReader(script+asPlainSQL(query)+";"), os.Stderr
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	records, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	if err != nil || len(records) == 0 || len(records[0]) != len(schema) {
		t.Fatalf("DuckDB gave %q: %v", output, err)
	}
	var lines []string
	for _, record := range records {
		for i, cell := range record {
			if v, err := strconv.ParseFloat(cell, 64); err == nil && schema[i].Type == batch.Double {
				record[i] = number(v)
			} else if v, err := time.Parse(time.DateTime, cell); err == nil {
				record[i] = clock(v.UnixNano())
			}
		}
		lines = append(lines, strings.Join(record, " | "))
	}
	return lines
}

func asTable(d *dataset) string {
	var columns, tuples []string
	for _, field := range d.source.Columns {
		columns = append(columns, field.Name+" "+field.Type.String())
	}
	for _, node := range slices.Sorted(maps.Keys(d.nodes)) {
		for _, values := range d.nodes[node] {
			tuple := fmt.Sprintf("('%s'", node)
			for i, value := range values {
				switch {
				case value == nil:
					tuple += ", NULL"
				case d.source.Columns[i].Type == batch.Timestamp:
					tuple += fmt.Sprintf(", make_timestamp(%d)", value.(int64)/1000)
				default:
					tuple += fmt.Sprintf(", '%v'", value)
				}
			}
			tuples = append(tuples, tuple+")")
		}
	}
	return fmt.Sprintf("CREATE TABLE %q (_node TEXT, %s); INSERT INTO %[1]q VALUES %[3]s;\n",
		d.source.Name, strings.Join(columns, ", "), strings.Join(tuples, ", "))
}

// asPlainSQL writes windows as subqueries.
func asPlainSQL(query string) string {
	windows := regexp.MustCompile(`(TUMBLE|HOP|SESSION)\((\w+), (\w+), (INTERVAL '[^']+')(?:, (INTERVAL '[^']+'))?\)( /\* by (.*?) \*/)?`)
	return windows.ReplaceAllStringFunc(strings.ReplaceAll(query, "'people.csv'", `"people.csv"`), func(call string) string {
		m := windows.FindStringSubmatch(call)
		table, at, slide, size, by := m[2], m[3], m[4], m[5], m[7]
		rows := fmt.Sprintf(`(SELECT COLUMNS(lambda c: c NOT LIKE 'window_%%'), %s AS at_ FROM %s)`, at, table)
		if m[1] == "SESSION" {
			return fmt.Sprintf(`(SELECT *, min(at_) OVER s AS window_start, max(at_) OVER s + %[1]s AS window_end FROM (
				SELECT *, sum(new_) OVER (PARTITION BY %[2]s ORDER BY at_) AS session_ FROM (
				SELECT *, coalesce(at_ - lag(at_) OVER (PARTITION BY %[2]s ORDER BY at_) > %[1]s, true)::INT AS new_ FROM %[3]s))
				WINDOW s AS (PARTITION BY %[2]s, session_))`, slide, by, rows)
		}
		if size == "" {
			size = slide
		}
		last := fmt.Sprintf("time_bucket(%s, at_, TIMESTAMP '1970-01-01')", slide)
		return fmt.Sprintf(`(SELECT *, window_start + %[1]s AS window_end FROM (SELECT *,
			unnest(generate_series(%[2]s, at_ - %[1]s + INTERVAL '1 microsecond', -%[3]s)) AS window_start FROM %[4]s))`, size, last, slide, rows)
	})
}
