package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const exampleMatrix = "../../examples/placement/rtt.csv"

func runPlacing(t *testing.T, args ...string) (exit int, stdout, stderr string) {
	t.Helper()
	var out, diagnostics strings.Builder
	exit = run(t.Context(), args, console{strings.NewReader(""), &out, &diagnostics})
	return exit, out.String(), diagnostics.String()
}

func placeQueries(t *testing.T, queries string, flags ...string) (exit int, stdout, stderr string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "q.json")
	if err := os.WriteFile(path, []byte(queries), 0o600); err != nil {
		t.Fatal(err)
	}
	return runPlacing(t, append([]string{"place", "--latency", exampleMatrix, "--queries", path}, flags...)...)
}

func TestPlaceTheExample(t *testing.T) {
	for _, algorithm := range []string{"probed", "optimal"} {
		exit, stdout, stderr := runPlacing(t, "place", "--latency", exampleMatrix,
			"--queries", "../../examples/placement/queries.json", "--algorithm", algorithm, "--json")
		var got struct {
			Queries []struct {
				Placement map[string]string
				Usage     float64
			}
		}
		if err := json.Unmarshal([]byte(stdout), &got); exit != 0 || err != nil || len(got.Queries) != 2 {
			t.Fatalf("exit %d, %v: %s%s", exit, err, stdout, stderr)
		}
		if got.Queries[0].Placement["merge"] != "hongkong" || got.Queries[0].Usage != 585 || got.Queries[1].Placement["join"] != "frankfurt" {
			t.Errorf("%s: %s", algorithm, stdout)
		}
	}
}

func TestPlaceCountsWhatEarlierQueriesTook(t *testing.T) {
	const query = `"operators": [{"name": "in", "node": "tokyo"}, {"name": "f", "demand": 1, "allowed": ["seoul", "london"]}],
		"streams": [{"from": "in", "to": "f", "rate": 1000}]}`
	for _, limit := range []string{
		`"nodes": [{"name": "seoul", "capacity": 1.5}]`,
		`"links": [{"between": ["seoul", "tokyo"], "bandwidth": "12kbit"}]`,
	} {
		_, stdout, stderr := placeQueries(t, `{`+limit+`, "queries": [{"name": "a", `+query+`, {"name": "b", `+query+`]}`)
		if first, second, _ := strings.Cut(stdout, "b: "); !strings.Contains(first, "f   seoul") || !strings.Contains(second, "f   london") {
			t.Errorf("with %s:\n%s%s", limit, stdout, stderr)
		}
	}
}

func TestPlaceErrors(t *testing.T) {
	const good = `{"queries": [{"name": "q",
"operators": [{"name": "in", "node": "sydney"}, {"name": "f"}, {"name": "out", "node": "frankfurt"}],
"streams": [{"from": "in", "to": "f", "rate": 2}, {"from": "f", "to": "out", "rate": 1}]}]}`
	for _, c := range []struct {
		old, new string
		exit     int
		want     string
	}{
		{"sydney", "sidney", 2, `q.json:2:15: unknown node "sidney": it is not in the latency matrix; did you mean "sydney"?`},
		{`"rate": 1`, `"rate": -1`, 2, `q.json:3:51: query "q": the stream from "f" to "out" has the negative rate -1`},
		{`"to": "out"`, `"to": "in"`, 2, `q.json:2:15: query "q": the streams form a cycle, in -> f -> in`},
		{`"to": "out"`, `"to": "sink"`, 2, `q.json:3:51: query "q": the stream from "f" to "sink" names the unknown operator "sink"`},
		{`, "rate": 2`, ``, 2, `q.json:3:13: the stream from "in" to "f" has no "rate"`},
		{`"rate": 2`, `"rate": "2"`, 2, `q.json:3:47: the value at /queries/0/streams/0/rate must be a finite number`},
		{`"node": "syd`, `"nod": "syd`, 2, `q.json:2:30: unknown key "nod"; the keys here are name, node,`},
		{`"name": "q",`, `"name": "q", "max_delay": "soon",`, 2, `q.json:1:28: "soon" is not a delay`},
		{`"name": "q",`, ``, 2, `q.json:1:14: every query needs a name`},
		{`{"queries"`, `{"nodes": [{"name": "seoul", "load": 2}], "queries"`, 2, `q.json:1:30: a load is a share`},
		{`{"queries"`, `{"nodes": [{"load": 1}], "queries"`, 2, `q.json:1:12: a node's name is missing`},
		{`{"queries"`, `{"links": [{"between": ["seoul"]}], "queries"`, 2, `q.json:1:12: a link needs two nodes`},
		{`}]}]}`, `}]}`, 2, `not valid JSON: it ends early`},
		{`}]}]}`, `},]}]}`, 2, `q.json:3:88: not valid JSON`},
		{good, `[]`, 2, `q.json:1:1: the value at the top must be an object`},
		{good, `{}`, 2, `there are no queries`},
		{`{"name": "f"}`, `{"name": "f", "node": "sydney"}`, 1, `query "q": no placement: sydney and frankfurt cannot talk`},
		{`{"name": "f"}`, `{"name": "f", "within": {"a": "b"}}`, 1, `no node is allowed to host "f"`},
	} {
		exit, stdout, stderr := placeQueries(t, strings.Replace(good, c.old, c.new, 1))
		if exit != c.exit || stdout != "" || !strings.Contains(stderr, c.want) {
			t.Errorf("exit %d: %s%swant exit %d: %s", exit, stdout, stderr, c.exit, c.want)
		}
	}
	exit, stdout, stderr := placeQueries(t, "\ufeff"+good, "--algorithm", "consumer", "--json")
	if exit != 0 || !strings.Contains(stdout, `"usage":null`) || !strings.Contains(stderr, "cannot talk") {
		t.Errorf("across a hole: exit %d: %s%s", exit, stdout, stderr)
	}
}

func TestPlacementExperimentsOnMeasuredMatrices(t *testing.T) {
	for _, c := range []struct {
		args string
		exit int
		want string
	}{
		{"placement --queries 20 --json --latency M", 0, `{"nodes":10,"queries":20,"algorithms":{"consumer":{"usage_penalty":`},
		{"migration --json --latency M M M", 0, `"pairs":24,"slices":3,"moves":0,`},
		{"migration --json --latency M --latency M", 0, `"slices":2,`},
		{"migration --latency M", 2, "give two or more"},
		{"migration M", 2, "after one --latency"},
		{"placement --queries 0", 2, "cannot simulate 0 queries"},
		{"placement --latency missing.csv", 2, "missing.csv"},
	} {
		exit, stdout, stderr := runPlacing(t, strings.Fields("sim "+strings.ReplaceAll(c.args, "M", exampleMatrix))...)
		if exit != c.exit || !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("%s: exit %d: %s%s", c.args, exit, stdout, stderr)
		}
	}
}
