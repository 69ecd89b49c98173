package plan_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
)

// An edge takes short cuts once it has seen some input, so it must give the same results as one that sees it all at once.
func TestAnEdgesShortCutsChangeNoResult(t *testing.T) {
	const rows, flushAfter = 130_000, 110_000
	w, rng := world{}, rand.New(rand.NewPCG(1, 0))
	d := w.add("t", "k BIGINT, v BIGINT, text TEXT", -1)
	for i := range int64(rows) {
		r := row{i % flushAfter, rng.Int64N(20_000), string(rune('a' + rng.IntN(3)))}
		if i%1000 == 0 {
			r[i/1000%3] = nil
		}
		d.nodes["a"] = append(d.nodes["a"], r)
	}
	for _, query := range []string{
		"SELECT k, count(*), sum(v), max(text) FROM t GROUP BY k HAVING count(*) > 1",
		"SELECT * FROM t ORDER BY v DESC, k LIMIT 20",
		"SELECT * FROM t ORDER BY v NULLS FIRST, k DESC LIMIT 30",
		"SELECT * FROM t QUALIFY rank() OVER (PARTITION BY text ORDER BY v) <= 3",
		"SELECT * FROM t QUALIFY dense_rank() OVER (ORDER BY v DESC) <= 2",
	} {
		q := compile(t, w, query)
		var parts []operator.Part
		edge, pushed := q.NewEdge(0, "a", 0), 0
		for chunk := range slices.Chunk(d.nodes["a"], 1000) {
			if _, err := edge.Push(&batch.Chunk{Rows: batchOf(d.source.Columns, chunk)}, 1); err != nil {
				t.Fatal(err)
			}
			if pushed += len(chunk); pushed == flushAfter || pushed == rows {
				parts = append(parts, edge.Flush()...)
			}
		}
		want := advance(t, pushAll(t, q.NewRoot(), partsOf(t, w, q)), batch.MaxTime, 1)
		sameLines(t, query, advance(t, pushAll(t, q.NewRoot(), parts), batch.MaxTime, 1), want)
	}
}
