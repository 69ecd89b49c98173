package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/sql"
	"github.com/weirstream/weir/internal/wire"
)

func discard(*batch.Batch) error { return nil }

func TestFailedRowsAreDroppedCountedAndLocated(t *testing.T) {
	w := world{}
	w.add("t", "v TEXT", -1).nodes["a"] = []row{{"1"}, {"x"}, {"3"}, {"9223372036854775807"}}
	got := results(t, w, "SELECT sum(v::BIGINT + 1) FROM t")
	if got.lines[0] != "6" || got.tally.Errors != 2 || !strings.HasPrefix(got.tally.Problems[0], "a:2: ") {
		t.Errorf("got %q, %+v", got.lines, got.tally)
	}
	if got = results(t, w, "SELECT sum(v::BIGINT) FILTER (WHERE length(v) = 1 AND v <> 'x'), count(*) FROM t"); got.lines[0] != "4 | 4" {
		t.Errorf("a row that FILTER leaves out failed: %q, %+v", got.lines, got.tally)
	}
	if got = results(t, w, "SELECT max(v)::BIGINT FROM t"); len(got.lines) != 0 || got.tally.Errors != 1 {
		t.Errorf("in the root: %q, %+v", got.lines, got.tally)
	}
}

func TestRejectedInputCanBeQueried(t *testing.T) {
	w := timeline()
	q := compile(t, w, "SELECT _node, * FROM REJECTED(t) WHERE reason <> 'dull'")
	edge := q.NewEdge(0, "shop", 0)
	rejects := []batch.Reject{{Line: 4, Reason: "bad", Text: "{\xff"}, {Line: 5, Reason: "dull"}, {Reason: "worse", Text: "?"}}
	if _, err := edge.Push(&batch.Chunk{Rows: batch.New(w["t"].source.Columns), Origin: "in.log", Rejects: rejects}, 1); err != nil {
		t.Fatal(err)
	}
	sameLines(t, "rejects", linesOf(edge.Flush()[0].Rows), []string{"shop | in.log | 4 | bad | {\ufffd", "shop | in.log | NULL | worse | ?"})
}

func TestPartsAndResultsAreBounded(t *testing.T) {
	w := world{}
	d := w.add("t", "k BIGINT, text TEXT", -1)
	for i := range int64(20_000) {
		d.nodes["a"] = append(d.nodes["a"], row{i, strings.Repeat("x", 200)})
	}
	for query, want := range map[string]int{"SELECT * FROM t": 20_000, "SELECT k, max(text) FROM t GROUP BY k": 20_000, "SELECT * FROM t ORDER BY k LIMIT 3": 3} {
		q, count := compile(t, w, query), 0
		check := func(rows *batch.Batch) error {
			if count += rows.Len; rows.Len > 8192 || rows.Size() > 1<<20 {
				t.Errorf("%s: a batch has %d rows in %d bytes", query, rows.Len, rows.Size())
			}
			return nil
		}
		parts := partsOf(t, w, q)
		for _, part := range parts {
			_ = check(part.Rows)
		}
		if count != want {
			t.Errorf("%s: the edge sent %d rows, want %d", query, count, want)
		}
		if count = 0; q.Kind != plan.Stateless {
			if err := pushAll(t, q.NewRoot(), parts).Advance(batch.MaxTime, 1, check); err != nil || count != want {
				t.Errorf("%s: %d results, %v", query, count, err)
			}
		}
	}
}

func TestAStageCannotFloodAnother(t *testing.T) {
	w := auctions(1, 3000, time.Millisecond, time.Second)
	q := compile(t, w, "SELECT a.ts, b.ts FROM bid a, bid b ORDER BY 1")
	root := pushAll(t, q.NewRoot(), partsOf(t, w, q))
	root.MaxSize = 1 << 20
	if err := root.Advance(batch.MaxTime, 1, discard); !errors.Is(err, operator.ErrTooBig) {
		t.Errorf("got %v", err)
	}
}

func damaged(rng *rand.Rand, data []byte) []byte {
	data = slices.Clone(data)
	for range 1 + rng.IntN(3) {
		data[rng.IntN(len(data))] = byte(rng.Uint32())
	}
	return data
}

// Damage that decodes may change results, but must not panic or hang.
func TestDamagedPartsAndSnapshotsAreSurvived(t *testing.T) {
	w, rng, refused := auctions(1, 60, time.Millisecond, time.Second), rand.New(rand.NewPCG(1, 4)), 0
	sketches := compile(t, w, "SELECT approx_count_distinct(url), approx_quantile(fee, 0.5), approx_top_k(url, 2) FROM bid")
	for _, q := range append(oneSourceCases(t, w, "WITH (max_wait = '1s')"), sketches) {
		parts := partsOf(t, w, q)
		if len(parts) == 0 {
			continue
		}
		var encoded wire.Writer
		parts[0].Rows.Encode(&encoded)
		root := pushAll(t, q.NewRoot(), parts)
		advance(t, root, epoch+30*second, 1)
		snapshot := root.Snapshot()
		if root.Restore(snapshot[:len(snapshot)-1]) == nil || root.Push(operator.Part{Port: 9, Rows: parts[0].Rows}) == nil ||
			root.Push(operator.Part{}) == nil || root.Push(operator.Part{Rows: batchOf(batch.Schema{{Type: batch.Blob}}, []row{{"?"}})}) == nil {
			t.Errorf("%s: a short snapshot or a wrong part was taken", q.Definition().Select)
		}
		for range 10 * *seeds {
			root := q.NewRoot()
			if root.Restore(damaged(rng, snapshot)) != nil {
				refused++
			}
			if rows, err := batch.Decode(&wire.Reader{Data: damaged(rng, encoded.Data)}); err == nil {
				_ = root.Push(operator.Part{Port: parts[0].Port, Rows: rows})
			}
			_ = root.Advance(batch.MaxTime, 1, discard)
		}
	}
	if refused == 0 {
		t.Error("no damaged snapshot was refused")
	}
}

func TestAShortTextCannotMakeAHugePlan(t *testing.T) {
	ctes, aliases := "WITH c0 AS (SELECT k FROM t)", "SELECT k AS a0"
	for i := range 40 {
		ctes += fmt.Sprintf(", c%d AS (SELECT k FROM c%d UNION ALL SELECT k FROM c%[2]d)", i+1, i)
		aliases += fmt.Sprintf(", a%d + a%[1]d AS a%d", i, i+1)
	}
	for _, script := range []string{ctes + " SELECT k FROM c40", aliases + " FROM t"} {
		if _, err := plan.Compile("", script, timeline()); err == nil {
			t.Errorf("%.40s... was planned", script)
		}
	}
}

// FuzzCompile runs whatever compiles, and requires anything else to fail with a place.
func FuzzCompile(f *testing.F) {
	for _, path := range []string{"testdata/results.txt", "testdata/refusals.txt"} {
		for _, c := range readGolden(f, path) {
			f.Add(c.script)
		}
	}
	w := auctions(1, 12, time.Second, 20*time.Second)
	f.Fuzz(func(t *testing.T, text string) {
		script, err := plan.Compile("", text, w)
		if err != nil {
			if _, located := errors.AsType[*sql.Error](err); !located {
				t.Fatalf("an error with no place: %v", err)
			}
			return
		}
		for _, q := range script.Queries {
			if len(script.Sources) == 0 {
				newRunner(t, w, w.lend(q), 1).run()
			}
		}
	})
}
