package expr

import (
	stdjson "encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// shownMacro has DuckDB write a value as show does.
const shownMacro = `CREATE MACRO shown(v) AS CASE WHEN typeof(v) LIKE '%[]' THEN to_json(v)::TEXT
	WHEN typeof(v) = 'DATE' THEN v::TEXT || ' 00:00:00'
	WHEN typeof(v) = 'INTERVAL' THEN epoch_us(v::TEXT::INTERVAL)::TEXT ELSE v::TEXT END;` + "\n"

func askDuckDB(t *testing.T, pools []pool, path string) {
	var out strings.Builder
	for _, line := range readLines(t, path) {
		if strings.HasPrefix(line, "\t") {
			continue
		}
		ours, theirs, differs := strings.Cut(line, " ==> ")
		if !differs {
			theirs = ours
		}
		g := newGrid(t, pools, mustParse(t, ours))
		sqlType, values := g.ask(t, theirs)
		fmt.Fprintf(&out, "%s\n\t%s\n", line, sqlType)
		perLine := max(len(values), 1)
		if len(g.pools) > 1 {
			perLine = g.rows.Len / len(g.pools[0].values)
		}
		for chunk := range slices.Chunk(values, perLine) {
			fmt.Fprintf(&out, "\t%s\n", strings.Join(chunk, "\t"))
		}
	}
	if err := os.WriteFile(path, []byte(out.String()), 0o644); err != nil {
		t.Fatal(err)
	}
}

// ask falls back to one statement for each row when one fails, because an error ends a whole statement.
func (g grid) ask(t *testing.T, written string) (sqlType string, values []string) {
	script, from := "SET TimeZone = 'UTC'; SET threads = 1;\n", "(SELECT 0 AS place0)"
	order := "place0"
	for i, p := range g.pools {
		var rows []string
		for place, value := range p.values {
			rows = append(rows, fmt.Sprintf("(%d, %s)", place, value))
		}
		from += fmt.Sprintf(", (VALUES %s) AS t%d(place%[2]d, %s)", strings.Join(rows, ", "), i+1, p.name)
		order += fmt.Sprintf(", place%d", i+1)
	}
	script += fmt.Sprintf("CREATE TABLE grid AS SELECT *, row_number() OVER (ORDER BY %s) - 1 AS place FROM %s;\n", order, from)
	script += shownMacro
	answer := "SELECT json_object('Row', place, 'Type', typeof(v), 'Value', shown(v)) FROM (SELECT place, " + written + " AS v FROM grid%s);\n"
	output, complaint := runDuckDB(*duckdb, script+strings.Replace(answer, "grid%s", "grid", 1))
	if complaint != "" {
		for row := range g.rows.Len {
			script += strings.Replace(answer, "grid%s", fmt.Sprintf("(FROM grid WHERE place = %d LIMIT 1)", row), 1)
		}
		output, _ = runDuckDB(*duckdb, script)
	}
	values = slices.Repeat([]string{"ERROR"}, g.rows.Len)
	for line := range strings.Lines(output) {
		var a struct {
			Row   int
			Type  string
			Value *string
		}
		if err := stdjson.Unmarshal([]byte(line), &a); err != nil {
			t.Fatal(err)
		}
		if sqlType, values[a.Row] = ourType(a.Type), "NULL"; a.Value != nil {
			values[a.Row] = quoteIfNeeded(strings.Replace(*a.Value, "-nan", "nan", 1))
		}
	}
	if sqlType == "" {
		t.Errorf("DuckDB refuses %s: %s", written, complaint)
	}
	return sqlType, values
}

func runDuckDB(binary, script string) (output, complaint string) {
	var stderr strings.Builder
	cmd := exec.Command(binary, "-init", os.DevNull, "-list", "-noheader", "-cmd", ".bail off")
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		fmt.Fprint(&stderr, err)
	}
	return string(stdout), stderr.String()
}

func ourType(theirs string) string {
	switch {
	case theirs == "VARCHAR":
		return "TEXT"
	case theirs == "INTEGER", theirs == "TINYINT", theirs == "UBIGINT":
		return "BIGINT"
	case strings.HasSuffix(theirs, "[]"):
		return "JSON"
	}
	return theirs
}
