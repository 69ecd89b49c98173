package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

// oneSourceCases returns the golden queries that read one source and keep state, each with a WITH clause or none.
func oneSourceCases(t *testing.T, w world, with string) []*plan.Query {
	var queries []*plan.Query
	for _, c := range readGolden(t, "testdata/results.txt") {
		script, _, _ := strings.Cut(c.script, reference)
		if q := compile(t, w, "CREATE QUERY q INTO out "+with+" AS "+script); len(q.Inputs) == 1 && q.Kind != plan.Stateless {
			queries = append(queries, q)
		}
	}
	return queries
}

func TestAProducerAndItsConsumerGiveTheQuerysResults(t *testing.T) {
	w, shared := auctions(1, 600, time.Millisecond, time.Second), 0
	for _, q := range oneSourceCases(t, w, "") {
		producer, _ := q.Producer()
		if producer == nil {
			continue
		}
		shared++
		producer = w.lend(reloaded(t, producer))
		whole, root := pushAll(t, q.NewRoot(), partsOf(t, w, q)), pushAll(t, producer.NewRoot(), partsOf(t, w, producer))
		want := slices.Concat(advance(t, whole, epoch+60*second, 1), advance(t, whole, batch.MaxTime, 1))
		consumer := q.Consumer(spec.Source{Name: "result"})
		edge := consumer.NewEdge(0, "a", 0)
		for _, watermark := range []int64{epoch + 60*second, batch.MaxTime} {
			err := root.Advance(watermark, 1, func(piece *batch.Batch) error {
				_, err := edge.Push(&batch.Chunk{Rows: piece}, 1)
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		got := batch.New(q.Output)
		for _, part := range edge.Flush() {
			if got.Append(part.Rows); !part.Rows.Fits(q.Output) {
				t.Errorf("%s: the consumer's rows do not fit", q.Definition().Select)
			}
		}
		if sameLines(t, q.Definition().Select, linesOf(got), want); producer.Sink != nil || consumer.Kind != plan.Stateless {
			t.Errorf("%s: the producer has a sink, or the consumer has state", q.Definition().Select)
		}
	}
	if shared < 30 {
		t.Errorf("only %d queries have producers", shared)
	}
}

func TestKeysAndFingerprints(t *testing.T) {
	const from = " FROM TUMBLE(bid, ts, INTERVAL '2 seconds') "
	const base = "SELECT window_start, auction, sum(price) AS total, max(fee) AS f" + from + "GROUP BY window_start, auction"
	w := auctions(1, 0, time.Second, time.Second)
	first := compile(t, w, base)
	_, firstKey := first.Producer()
	for _, c := range []struct {
		script                  string
		sameProducer, sameQuery bool
	}{
		{"select window_start,b.auction, SUM(price) total, max(fee) f from tumble(bid, ts, interval '2' second) b group by 1, 2", true, true},
		{"CREATE QUERY q WITH (weight = 9, utility = 'linear') AS " + base, true, true},
		{"CREATE QUERY q WITH (max_wait = '1s') AS " + base, false, true},
		{"CREATE QUERY q INTO out AS " + base, true, false},
		{base + " HAVING sum(price) > 5", true, false},
		{base + " LIMIT 5", true, false},
		{"SELECT max(fee) * 2, window_end, sum(price)" + from + "GROUP BY window_start, window_end, auction", true, false},
		{strings.Replace(base, "total", "amount", 1), true, false},
		{strings.Replace(base, "2 seconds", "3 seconds", 1), false, false},
		{strings.Replace(base, "GROUP", "WHERE price > 1 GROUP", 1), false, false},
		{strings.Replace(base, "(bid,", "(plain,", 1), false, false},
		{"CREATE QUERY q WITH (within = 'region=eu') AS " + base, false, false},
	} {
		q := compile(t, w, c.script)
		if _, key := q.Producer(); (key == firstKey) != c.sameProducer || (q.Fingerprint() == first.Fingerprint()) != c.sameQuery {
			t.Errorf("%s: want the same producer %v, and the same fingerprint %v", c.script, c.sameProducer, c.sameQuery)
		}
	}
	const lookup = "SELECT name FROM bid JOIN 'people.csv' ON bidder = id"
	before := compile(t, w, lookup)
	if w["people.csv"].nodes["a"][0][1] = "anna"; compile(t, w, lookup).Fingerprint() == before.Fingerprint() {
		t.Error("a changed lookup table left the fingerprint as it was")
	}
}

func TestRootsThatShareOutTheKeysGiveAllResults(t *testing.T) {
	w, split := auctions(1, 600, time.Millisecond, time.Second), 0
	for _, q := range oneSourceCases(t, w, "WITH (max_wait = '1s')") {
		if !q.Splittable {
			continue
		}
		parts := partsOf(t, w, q)
		want := advance(t, pushAll(t, q.NewRoot(), parts), batch.MaxTime, 1)
		var got []string
		for index := range 3 {
			root := q.NewRoot()
			for _, part := range parts {
				pushAll(t, root, []operator.Part{q.Partition(part, index, 3)})
			}
			lines := advance(t, root, batch.MaxTime, 1)
			if got = append(got, lines...); len(lines) > 0 && len(lines) < len(want) {
				split++
			}
		}
		sameLines(t, q.Definition().Select, sorted(got), sorted(want))
	}
	if split < 15 {
		t.Errorf("only %d roots had a proper share", split)
	}
}
