package plan_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

const sampling = "CREATE QUERY q WITH (overload = 'sample') AS "

// total adds up a column of results.
func total(t *testing.T, lines []string, column int) float64 {
	sum := 0.0
	for _, line := range lines {
		v, err := strconv.ParseFloat(strings.Split(line, " | ")[column], 64)
		if err != nil {
			t.Fatal(err)
		}
		sum += v
	}
	return sum
}

func TestSampledCountsAndSumsAreUnbiased(t *testing.T) {
	const runs = 100
	w := auctions(1, 300, time.Millisecond, time.Second)
	for _, query := range []string{
		// Most of these groups have one row, so rounding each group's total would show.
		"SELECT count(*), sum(price) FROM TUMBLE(bid, ts, INTERVAL '2 seconds') GROUP BY window_start, auction",
		"SELECT sum(n), sum(s) FROM (SELECT count(*) AS n, sum(price) AS s FROM bid GROUP BY bidder)",
		"SELECT count(*), sum(price) FROM bid JOIN auction ON auction = id GROUP BY category",
		"SELECT count(*), sum(price) FROM bid JOIN 'people.csv' ON bidder = id GROUP BY name",
	} {
		exact, q := results(t, w, query).lines, compile(t, w, sampling+query)
		var sums, squares [2]float64
		for seed := range uint64(runs) {
			r, rng := newRunner(t, w, q, seed), rand.New(rand.NewPCG(seed, 3))
			r.calm, r.admit = true, func() float64 { return 0.55 + 0.4*rng.Float64() }
			for column := range r.run().query.Output[:2] {
				ratio := total(t, r.lines, column) / total(t, exact, column)
				sums[column], squares[column] = sums[column]+ratio, squares[column]+ratio*ratio
			}
		}
		for column := range sums {
			mean := sums[column] / runs
			standardError := math.Sqrt((squares[column]/runs - mean*mean) / runs)
			if standardError == 0 || standardError > 0.03 || math.Abs(mean-1) > 3.5*standardError {
				t.Errorf("%s: column %d is %.3f ± %.3f of the truth", query, column, mean, standardError)
			}
		}
	}
}

func TestEverySampledRowIsDeliveredOrShed(t *testing.T) {
	w := auctions(1, 2000, time.Millisecond, time.Second)
	q := compile(t, w, sampling+"SELECT price FROM bid")
	for _, admit := range []float64{0, 0.25, 1} {
		r := newRunner(t, w, q, 1)
		r.admit = func() float64 { return admit }
		kept := float64(len(r.run().lines))
		if kept+float64(r.tally.Shed) != 2000 || math.Abs(kept-2000*admit) > 300*admit*(1-admit) || total(t, r.lines, 1) != kept*admit {
			t.Errorf("admitting %v: %v rows kept with rates adding to %v, %d shed", admit, kept, total(t, r.lines, 1), r.tally.Shed)
		}
	}
}

func TestSamplingThatAdmitsAllIsExact(t *testing.T) {
	w := auctions(2, 200, time.Millisecond, time.Second)
	for _, query := range []string{
		"SELECT window_start, count(*), avg(fee), sum(price) FROM HOP(bid, ts, INTERVAL '10 seconds', INTERVAL '30 seconds') GROUP BY 1",
		"SELECT count(*) FROM bid WHERE price < 0",
		"SELECT DISTINCT bidder FROM bid JOIN auction ON auction = id ORDER BY 1 LIMIT 3",
		"SELECT id FROM auction UNION ALL SELECT count(*) FROM bid",
	} {
		want := results(t, w, query).lines
		for i := range want {
			want[i] += " | 1"
		}
		sameLines(t, query, results(t, w, sampling+query).lines, want)
	}
}

func TestTheSampleRateOfAGroupIsTheShareAdmitted(t *testing.T) {
	w := auctions(1, 200, time.Millisecond, time.Second)
	r := newRunner(t, w, compile(t, w, sampling+"SELECT count(*) FROM bid"), 1)
	r.admit = func() float64 { return 0.25 }
	if lines := r.run().lines; total(t, lines, 1) != 0.25 || total(t, lines, 0) != float64(4*(200-r.tally.Shed)) {
		t.Errorf("got %q with %d rows shed", lines, r.tally.Shed)
	}
}
