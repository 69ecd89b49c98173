package plan_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
)

// The file has what format 1 stored for each query: its fingerprint, its sharing key, and the snapshot of its empty
// root, which starts with a hash of its graph. Users' folders hold these, so the file is never written again.
func TestStoredKeysStillMatch(t *testing.T) {
	w := auctions(1, 10, time.Second, time.Second)
	for _, c := range readGolden(t, "testdata/keys-v1.txt") {
		q := compile(t, w, c.script)
		_, shareKey := q.Producer()
		sameLines(t, c.script, []string{"fingerprint " + q.Fingerprint(), strings.TrimSpace("share " + shareKey)}, c.want[:2])
		snapshot, err := hex.DecodeString(strings.TrimPrefix(c.want[2], "snapshot "))
		if err == nil {
			err = q.NewRoot().Restore(snapshot)
		}
		if err != nil {
			t.Errorf("%s: %v", c.script, err)
		}
	}
}

// Open state holds keys that were made by the old rules, so the rows that follow must be keyed alike.
func TestAStoredQueryKeepsItsRules(t *testing.T) {
	w := world{}
	w.add("times", "ts TIMESTAMP", -1).nodes["a"] = []row{{epoch}}
	q := compile(t, w, "SELECT ts::DATE || '/' AS day, concat([1], [2]) AS list, count(*) AS n FROM times GROUP BY ALL")
	sameLines(t, "new", newRunner(t, w, q, 1).run().lines, []string{"2026-01-01/ | [1,2] | 1"})
	definition := q.Definition()
	definition.Dialect, definition.Contract = 0, nil
	stored, err := plan.Load(definition)
	if err != nil {
		t.Fatal(err)
	}
	sameLines(t, "stored", newRunner(t, w, stored, 1).run().lines, []string{"2026-01-01 00:00:00/ | [1][2] | 1"})
}

func TestAStoredQueryMayHoldItsLookupTable(t *testing.T) {
	w := auctions(1, 100, time.Second, time.Second)
	script, err := plan.Compile("", named, w)
	if err != nil {
		t.Fatal(err)
	}
	q := w.lend(script.Queries[0])
	definition := q.Definition()
	table := definition.Tables[0]
	definition.Tables = []plan.Table{{Source: table.Source, File: true, Rows: script.Tables()[table.Hash]}}
	stored, err := plan.Load(definition)
	if err != nil || stored.Fingerprint() != q.Fingerprint() || len(stored.EdgeTables(0)) > 0 {
		t.Fatal("it is another query, or needs a table: ", err)
	}
	sameLines(t, "stored", newRunner(t, w, stored, 1).run().lines, newRunner(t, w, q, 1).run().lines)
}
