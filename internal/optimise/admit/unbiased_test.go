package admit

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

// declared is an environment for scripts that declare all that they use.
type declared struct{ plan.Environment }

func (declared) Source(string) (spec.Source, bool)           { return spec.Source{}, false }
func (declared) Sink(string) (spec.Sink, bool)               { return spec.Sink{}, false }
func (declared) Describe(s spec.Source) (spec.Source, error) { return s, nil }

// sampledTotals runs a query over 40 chunks whose values rise. Like a throttle, it admits less after it has admitted more.
func sampledTotals(t *testing.T, q *plan.Query, seed uint64, sampled bool) (count, sum float64) {
	values, fractions := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(seed, 2))
	edge, root, fraction := q.NewEdge(0, "a", seed), q.NewRoot(), 1.0
	for i := range 40 {
		rows := batch.New(q.Inputs[0].Source.Columns)
		for rows.Len = 0; rows.Len < 100; rows.Len++ {
			for column, value := range []int64{int64(i*50 + rows.Len/2), int64(values.ExpFloat64() * float64(10*i+1)), int64(i) * 1e9} {
				rows.Columns[column].Ints = append(rows.Columns[column].Ints, value)
			}
		}
		tally, err := edge.Push(&batch.Chunk{Rows: rows}, fraction)
		if err != nil {
			t.Fatal(err)
		}
		if sampled {
			fraction = rounded(0.03 + 0.7*fractions.Float64()*min(float64(tally.Shed+10)/100, 1))
		}
	}
	for _, part := range edge.Flush() {
		if err := root.Push(part); err != nil {
			t.Fatal(err)
		}
	}
	if err := root.Advance(batch.MaxTime, 1, func(b *batch.Batch) error {
		count, sum = b.Columns[0].Floats[0], b.Columns[1].Floats[0]
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return count, sum
}

func TestSampledCountsAndSumsAreUnbiased(t *testing.T) {
	const seeds = 100
	for name, from := range map[string]string{
		"aggregate": "t a",
		"join":      "t a JOIN t b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 second'",
	} {
		script, err := plan.Compile("", `CREATE SOURCE t (k BIGINT, v BIGINT, ts TIMESTAMP) WITH (connector = 'file');
			CREATE QUERY q WITH (overload = 'sample') AS SELECT count(*)::DOUBLE AS n, sum(a.v)::DOUBLE AS total FROM `+from, declared{})
		if err != nil {
			t.Fatal(err)
		}
		var errors [2][]float64
		trueCount, trueSum := sampledTotals(t, script.Queries[0], 0, false)
		for seed := range uint64(seeds) {
			count, sum := sampledTotals(t, script.Queries[0], seed, true)
			errors[0], errors[1] = append(errors[0], count/trueCount-1), append(errors[1], sum/trueSum-1)
		}
		for i, figure := range []string{"count", "sum"} {
			var mean, square float64
			for _, e := range errors[i] {
				mean, square = mean+e/seeds, square+e*e/seeds
			}
			standardError := math.Sqrt((square - mean*mean) / (seeds - 1))
			t.Logf("%s, %s: mean error %+.2f%%, standard error %.2f%%", name, figure, 100*mean, 100*standardError)
			if math.Abs(mean) > 3*standardError || standardError > 0.02 || slices.Max(errors[i]) <= 0 {
				t.Errorf("the %s of the %s is biased, or was not sampled", figure, name)
			}
		}
	}
}
