package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector/connectortest"
)

// says runs a command, and requires its exit code and some of what it prints.
func (r *terminal) says(command string, exit int, texts ...string) {
	r.t.Helper()
	cmd := r.command(command)
	out, _ := cmd.CombinedOutput()
	for _, text := range texts {
		if cmd.ProcessState.ExitCode() != exit || !strings.Contains(string(out), text) {
			r.t.Fatalf("%s\nexit %d, and printed:\n%s\nwant %d, and %q", command, cmd.ProcessState.ExitCode(), out, exit, text)
		}
	}
}

func TestAFolderIsAppliedComparedAndPruned(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`mkdir files sql; touch files/in.jsonl; echo 'not SQL' > sql/.hidden.sql
		echo "CREATE QUERY big INTO out AS SELECT v FROM t WHERE v > 1;" > sql/a.sql
		echo "CREATE QUERY every AS SELECT v FROM t;" > sql/b.SQL
		echo "CREATE SOURCE t (v BIGINT) WITH (path = 'in.jsonl', nodes = '*');" > sql/sources.sql
		echo "CREATE SINK out WITH (connector = 'file', path = 'out.jsonl', node = 'hq');" > sql/sinks.sql`)
	r.startNode(fmt.Sprintf("weir node --data hq --name hq --allow-path files --listen %s --http %s", connectortest.FreeAddress(t), connectortest.FreeAddress(t)))
	r.says("weir apply --data hq --wait sql", 0, "query big created", "query every created")

	r.mustRun("sed -i.old 's/> 1/> 5/' sql/a.sql; rm sql/b.SQL")
	r.says("weir apply --data hq sql", 2, "sql/a.sql:1:14", "--replace")
	r.says("weir apply --data hq --replace --prune sql/a.sql", 2, "which --prune would remove")
	r.says("weir apply --data hq --replace --prune --dry-run sql", 0,
		"query every removed (dry run)", "  - SELECT v FROM t WHERE (v > 1)\n  + SELECT v FROM t WHERE (v > 5)\n  it reads on")
	r.says("weir apply --data hq --replace --prune --wait sql", 0, "query every removed", "query big replaced")
	r.mustRun(`printf '{"v":3}\n{"v":7}\n' >> files/in.jsonl`)
	r.until(func() error { _, err := r.run("grep -q 7 files/out.jsonl"); return err })
	if out := r.mustRun("cat files/out.jsonl; weir ls --data hq"); !strings.HasPrefix(out, `{"v":7}`) || strings.Contains(out, "every") {
		t.Errorf("the sink and the list are:\n%s", out)
	}
}

func TestViewsAreAppliedChangedAndRemoved(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`mkdir files sql; touch files/in.jsonl
		echo "CREATE QUERY q AS SELECT * FROM outermost;" > sql/a.sql
		echo "CREATE VIEW outermost AS SELECT * FROM big;" > sql/b.sql
		echo "CREATE VIEW big AS SELECT w FROM t WHERE w > 1;" > sql/c.sql
		echo "CREATE SOURCE t (v BIGINT, w AS v * 2) WITH (path = 'in.jsonl', nodes = '*');" > sql/d.sql`)
	r.startNode(fmt.Sprintf("weir node --data hq --name hq --allow-path files --listen %s --http %s", connectortest.FreeAddress(t), connectortest.FreeAddress(t)))
	r.says("weir apply --data hq sql", 0, "view big created", "query q created")
	r.says("weir apply --data hq sql", 0, "view big unchanged", "query q unchanged")
	r.says("weir ls --data hq", 0, "uses big, t")
	r.says("weir rm --data hq t", 2, "weir rm q outermost big")

	r.mustRun("sed -i.old 's/> 1/> 5/' sql/c.sql; sed -i.old 's/ 2)/ 3)/' sql/d.sql")
	r.says("weir apply --data hq --replace sql/c.sql", 2, "query q uses it")
	r.says("weir apply --data hq --replace --prune sql/c.sql", 2, "it uses t, which --prune would remove")
	r.says("weir apply --data hq --replace --dry-run sql", 0, "+ w AS (v * 3)", "+ VIEW big AS SELECT w FROM t WHERE (w > 5)", "query q replaced")
	r.says("weir apply --data hq --replace --prune sql/d.sql", 0, "query q removed", "view big removed", "view outermost removed")
}

func TestScriptsAreTestedOnTheirSamples(t *testing.T) {
	t.Parallel()
	r := newTerminal(t, t.TempDir())
	r.mustRun(`mkdir -p sql/fridges; cd sql; printf 'unit,shop\na,north\n' > shops.csv; echo 'SELECT 1' > other.sql
		cat > fridges.sql <<'EOF'
CREATE SOURCE temps (ts TIMESTAMP, unit TEXT, celsius DOUBLE, WATERMARK FOR ts AS ts)
  WITH (connector = 'mqtt', url = 'tcp://127.0.0.1:1', topic = 'fridge/+', format = 'json', nodes = 'role=shop');
CREATE SINK pager WITH (connector = 'file', path = 'never.jsonl', node = 'hq');
CREATE QUERY warm INTO pager WITH (within = 'region=eu') AS
SELECT window_start, shop, sum(celsius) AS total FROM TUMBLE(temps, ts, INTERVAL '1 minute') LEFT JOIN 'shops.csv' USING (unit) GROUP BY ALL;
EOF
		printf 'ts,unit,celsius\n2026-03-01 10:00:01,a,0.1\n2026-03-01 10:00:02,a,0.2\n2026-03-01 10:01:00,b,9\n' > fridges/temps.csv`)
	r.says("weir test sql", 1, "FAIL  fridges/warm", "write the rows that it should give to", `"total":0.3`, "skip  sql/other.sql")

	r.mustRun(`printf '\357\273\277{"total": 9.0, "Window_Start": "2026-03-01T11:01:00+01:00"}\r\n\r\n' > sql/fridges/warm.expected.jsonl
		echo '{"window_start": "2026-03-01 10:00:00", "shop": "north", "total": 0.3}' >> sql/fridges/warm.expected.jsonl`)
	r.says("weir test sql && test ! -e sql/never.jsonl", 0, "ok    fridges/warm")

	r.mustRun(`sed -i.old s/north/south/ sql/shops.csv; touch sql/fridges/gone.expected.jsonl`)
	r.says("weir test sql", 1, `missing: {"shop":"north"`, `unexpected: {"shop":"south"`, "FAIL  fridges/gone")
	r.says("rm sql/fridges/temps.csv; weir test sql", 2, "fridges.sql:1:", "it has no sample")
}
