package plan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
)

// requests returns an hour of a web server's requests, in chunks as a reader would give them.
func requests(rows int) (world, []*batch.Chunk) {
	w, rng := world{}, rand.New(rand.NewPCG(1, 1))
	schema := w.add("t", "ts TIMESTAMP, host TEXT, client TEXT, id BIGINT, status BIGINT, bytes BIGINT", 5*time.Second).source.Columns
	var chunks []*batch.Chunk
	for i := range int64(rows) {
		if i%1000 == 0 {
			chunks = append(chunks, &batch.Chunk{Rows: batch.New(schema)})
		}
		c, t := chunks[len(chunks)-1], epoch+i*(3600*second/int64(rows))
		c.Rows.Len, c.Watermarks = c.Rows.Len+1, append(c.Watermarks, t-5*second)
		c.Rows.Columns[0].AppendInt(t)
		c.Rows.Columns[1].AppendString(fmt.Sprintf("edge-%03d", rng.IntN(100)))
		c.Rows.Columns[2].AppendString(fmt.Sprintf("u%06d", rng.IntN(1_000_000)))
		c.Rows.Columns[3].AppendInt(rng.Int64N(1_000_000))
		c.Rows.Columns[4].AppendInt(200 + 300*(rng.Int64N(10)/9))
		c.Rows.Columns[5].AppendInt(rng.Int64N(50_000))
	}
	return w, chunks
}

// BenchmarkQueries takes two million decoded rows through an edge, a combiner and a root.
func BenchmarkQueries(b *testing.B) {
	const rows, minutes = 2_000_000, "TUMBLE(t, ts, INTERVAL '1 minute')"
	w, chunks := requests(rows)
	for _, c := range [][2]string{
		{"filter", "SELECT ts, host, bytes * 8 FROM t WHERE status >= 500"},
		{"errors", "SELECT window_start, host, count(*) FROM " + minutes + " WHERE status >= 500 GROUP BY ALL"},
		{"hosts", "SELECT window_start, host, count(*), avg(bytes), max(bytes) FROM " + minutes + " GROUP BY ALL"},
		{"million-numbers", "SELECT id, count(*), sum(bytes) FROM t GROUP BY id"},
		{"million-texts", "SELECT client, count(*), sum(bytes) FROM t GROUP BY client"},
		{"hop", "SELECT window_start, bytes, count(*) FROM HOP(t, ts, INTERVAL '1 minute', INTERVAL '5 minutes') GROUP BY ALL"},
		{"distinct", "SELECT window_start, count(DISTINCT client) FROM " + minutes + " GROUP BY ALL"},
		{"sketches", "SELECT window_start, approx_count_distinct(client), approx_quantile(bytes, 0.99) FROM " + minutes + " GROUP BY ALL"},
		{"frequent", "SELECT window_start, approx_top_k(client, 10) FROM " + minutes + " GROUP BY ALL"},
		{"sessions", "SELECT window_start, bytes, count(*) FROM SESSION(t, ts, INTERVAL '2 minutes') GROUP BY ALL"},
		{"join", "SELECT a.id, b.bytes FROM t a JOIN t b ON a.id = b.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute' WHERE a.status >= 500"},
		{"top", "SELECT id FROM " + minutes + " QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY bytes DESC) <= 10"},
	} {
		q := compile(b, w, c[1])
		b.Run(c[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := runChunks(q, chunks); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}

func runChunks(q *plan.Query, chunks []*batch.Chunk) error {
	const chunksPerFlush = 100
	edge, combiner, root := q.NewEdge(0, "a", 0), q.NewCombiner(), q.NewRoot()
	for i, chunk := range chunks {
		if _, err := edge.Push(chunk, 1); err != nil {
			return err
		}
		watermark := q.Round(chunk.Watermarks[chunk.Rows.Len-1])
		if i == len(chunks)-1 {
			watermark = batch.MaxTime
		} else if i%chunksPerFlush > 0 {
			continue
		}
		for _, part := range edge.Flush() {
			var err error
			if combiner.Takes(part.Port) {
				err = combiner.Add(part)
			} else if q.Kind != plan.Stateless {
				err = root.Push(part)
			}
			if err != nil {
				return err
			}
		}
		for _, part := range combiner.Drain(watermark) {
			if err := root.Push(part); err != nil {
				return err
			}
		}
		if err := root.Advance(watermark, 1, discard); err != nil {
			return err
		}
	}
	return nil
}
