package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/plan"
)

// overReadings compiles a script after a source with the given columns, and checks that its last query can be loaded.
func overReadings(t *testing.T, columns, script string) (*plan.Query, error) {
	t.Helper()
	w := world{}
	w.add("readings", "raw TEXT, n BIGINT", -1)
	compiled, err := plan.Compile("", fmt.Sprintf("CREATE SOURCE s (%s) WITH (path = 'readings', follow = true, nodes = 'role=shop'); %s", columns, script), w)
	if err != nil {
		return nil, err
	}
	q, err := plan.Load(compiled.Queries[len(compiled.Queries)-1].Definition())
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return q, nil
}

func mustReadings(t *testing.T, columns, script string) *plan.Query {
	t.Helper()
	q, err := overReadings(t, columns, script)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func TestDerivedColumnsInResults(t *testing.T) {
	for _, c := range []struct{ columns, query, output, read string }{
		{"raw TEXT, n BIGINT", "SELECT * FROM s", "raw n", "raw n"},
		{"a AS n + 1, raw TEXT, b AS a * 2, n BIGINT, c AS _topic", "SELECT * FROM s", "a raw b n c", "a raw b n c _topic"},
		{"a AS n + 1", "SELECT * FROM s", "raw n a", "raw n a"},
		{"raw TEXT", "SELECT s.*, _FILE AS f, s._peer FROM s", "raw f _peer", "raw _file _peer"},
		{"raw TEXT, shop AS _node", "SELECT s.*, _node FROM s", "raw shop _node", "raw shop _node"},
		{"raw TEXT, _key BIGINT", "SELECT *, _topic FROM s", "raw _key _topic", "raw _key _topic"},
		{"raw TEXT", "SELECT upper(raw) AS _key FROM s WHERE _key = 'A'", "_key", "raw"},
		{"raw TEXT, WATERMARK FOR _received AS _received", "SELECT * FROM LATE(TUMBLE(s, _received, INTERVAL '1 minute'))", "raw", "raw _received"},
	} {
		q := mustReadings(t, c.columns, c.query)
		output, read := strings.Join(q.Output.Names(), " "), strings.Join(q.Inputs[0].Source.Schema().Names(), " ")
		if output != c.output || read != c.read {
			t.Errorf("%s; %s: gives %q from %q, want %q from %q", c.columns, c.query, output, read, c.output, c.read)
		}
	}
}

func TestDerivedColumnsThatAreRefused(t *testing.T) {
	for columns, want := range map[string]string{
		"a AS b, b AS 1":                           "unknown column b",
		"a AS a + 1":                               "unknown column a",
		"raw AS upper(raw)":                        "the input has a column raw already",
		"n BIGINT, _topic AS n":                    "_topic is a hidden column",
		"n BIGINT, a AS sum(n)":                    "the aggregate sum cannot be used here",
		"n BIGINT, a BIGINT AS n":                  "with no type",
		"n BIGINT, a AS n, WATERMARK FOR a AS a":   "a watermark needs a TIMESTAMP",
		"n BIGINT, WATERMARK FOR _topic AS _topic": "a watermark needs a TIMESTAMP",
	} {
		if _, err := overReadings(t, columns, "SELECT * FROM s"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", columns, err, want)
		}
	}
}

func TestDerivedColumnsInOperatorIDs(t *testing.T) {
	version := func(base, unread, time string) *plan.Query {
		columns := fmt.Sprintf("raw TEXT, n BIGINT, base AS %s, k AS base + 1, unread AS %s, ts AS %s, WATERMARK FOR ts AS ts", base, unread, time)
		return mustReadings(t, columns, "SELECT k, count(*) FROM TUMBLE(s, ts, INTERVAL '1 minute') GROUP BY window_start, k")
	}
	old := version("n", "1", "raw::TIMESTAMP")
	if !version("n", "_topic", "raw::TIMESTAMP").Continues(old) {
		t.Error("an edit to an unread column lost the state")
	}
	rekeyed := version("n * 2", "1", "raw::TIMESTAMP")
	if _, err := old.CutOver(rekeyed); err != nil || slices.Equal(rekeyed.IDs(), old.IDs()) {
		t.Errorf("an edit to the key needs a cut-over to new ids: %v, %v", rekeyed.IDs(), err)
	}
	retimed := version("n", "1", "raw::TIMESTAMP + INTERVAL '1 hour'")
	if _, err := old.CutOver(retimed); err == nil || slices.Equal(retimed.IDs(), old.IDs()) {
		t.Errorf("an edit to the time needs new ids, and has no cut-over: %v, %v", retimed.IDs(), err)
	}
}

func TestNodesNarrowsSources(t *testing.T) {
	nodes := mustReadings(t, "raw TEXT", "CREATE QUERY q WITH (nodes = 'region=eu') AS SELECT * FROM s").Inputs[0].Source.Nodes
	for labels, want := range map[[2]string]bool{{"shop", "eu"}: true, {"shop", "us"}: false, {"depot", "eu"}: false} {
		if nodes.Matches("a", map[string]string{"role": labels[0], "region": labels[1]}) != want {
			t.Errorf("%s on %v: want %t", nodes, labels, want)
		}
	}
}

func TestViewsArePlannedAsCTEs(t *testing.T) {
	const columns, count = "raw TEXT, ts TIMESTAMP, WATERMARK FOR ts AS ts", " SELECT k, count(*) FROM TUMBLE(b, ts, INTERVAL '1 minute') GROUP BY window_start, k"
	const a, b = "SELECT _topic, ts FROM s WHERE raw <> ''", "SELECT * FROM a"
	viewed := mustReadings(t, columns, "CREATE VIEW a (k) AS "+a+"; CREATE VIEW b AS "+b+"; WITH s AS (SELECT 1 FROM b)"+count)
	inline := mustReadings(t, columns, "WITH a (k) AS ("+a+"), b AS ("+b+")"+count)
	if viewed.Fingerprint() != inline.Fingerprint() || len(viewed.Definition().Views) != 2 {
		t.Errorf("through the views %v, the plan is %s, want %s", viewed.Definition().Views, viewed.Key(), inline.Key())
	}
	for script, want := range map[string]string{
		"CREATE VIEW v AS SELECT * FROM v":                        "the view v would read itself",
		"CREATE VIEW v AS SELECT nothing FROM s":                  "unknown column nothing",
		"CREATE VIEW s AS SELECT * FROM s":                        "declared twice",
		"CREATE VIEW v AS SELECT * FROM s; SELECT * FROM LATE(v)": "v is not a source",
		"CREATE VIEW v AS SELECT * FROM s; SELECT _topic FROM v":  "unknown column _topic",
		"CREATE VIEW v AS SELECT count(*) FROM s; FROM v":         "view v:1:",
	} {
		if _, err := overReadings(t, columns, script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}
