package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// composed returns a random chain of CTEs, each with the columns ts, k and v, that read earlier ones.
func composed(rng *rand.Rand) string {
	ctes := []string{"c0 AS (SELECT ts, bidder % 4 AS k, price AS v FROM bid)", "c1 AS (SELECT ts, id % 4 AS k, seller AS v FROM auction)"}
	seconds := func(least, most int) string { return fmt.Sprintf("INTERVAL '%d' SECOND", least+rng.IntN(most-least+1)) }
	oneOf := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	for n := len(ctes); n < 3 || n < 7 && rng.IntN(4) > 0; n++ {
		last, other := fmt.Sprint("c", n-1), fmt.Sprint("c", rng.IntN(n))
		if n == 2 {
			last = "c0"
		}
		bound, summary := oneOf("window_start", "window_end"), "count(*) % 4 AS k, (sum(v) % 1000)::BIGINT AS v"
		windows := oneOf(fmt.Sprintf("TUMBLE(%s, ts, %s)", last, seconds(1, 12)), fmt.Sprintf("HOP(%s, ts, %s, %s)", last, seconds(3, 6), seconds(6, 12)))
		pairs := fmt.Sprintf("b ON a.k = b.k AND (a.v + b.v) %% 3 = 0 AND b.ts BETWEEN a.ts + %s AND a.ts + %s", seconds(-9, 1), seconds(-1, 5))
		ctes = append(ctes, fmt.Sprintf("c%d AS (%s)", n, oneOf(
			fmt.Sprintf("SELECT %s AS ts, %s FROM %s GROUP BY window_start, k", bound, summary, windows),
			fmt.Sprintf("SELECT %s + %s AS ts, %s FROM %s GROUP BY window_end, k", bound, seconds(-5, 5), summary, windows),
			fmt.Sprintf("SELECT window_end AS ts, %s FROM SESSION(%s, ts, %s) GROUP BY window_end, k", summary, last, seconds(1, 6)),
			fmt.Sprintf("SELECT %s AS ts, k, v FROM %s QUALIFY rank() OVER (PARTITION BY window_start ORDER BY v) <= 3", bound, windows),
			fmt.Sprintf("SELECT %s.ts, a.k, a.v + b.v AS v FROM %s a JOIN %s %s", oneOf("a", "b"), last, other, pairs),
			fmt.Sprintf("SELECT a.ts, a.k, coalesce(b.v, 1) AS v FROM %s a LEFT JOIN %s %s", last, other, pairs),
			fmt.Sprintf("SELECT b.ts, b.k, coalesce(a.v, 2) AS v FROM %s a RIGHT JOIN %s %s", last, other, pairs),
			fmt.Sprintf("SELECT * FROM %s UNION ALL SELECT * FROM %s", last, other),
			fmt.Sprintf("SELECT %s AS ts, k, v FROM %s WHERE v %% 2 = 0", bound, windows),
		)))
	}
	return fmt.Sprintf("WITH %s\nSELECT * FROM c%d", strings.Join(ctes, ",\n"), len(ctes)-1)
}

// With no late rows, watermarks may change when results come but not what they are. Without them nothing is emitted,
// forgotten or let go before the end, so that run checks all the reckoning of lags, horizons and holds.
func TestComposedOperatorsGiveTheSameRowsWithAndWithoutWatermarks(t *testing.T) {
	early, all := 0, 0
	for seed := range 25 * *seeds {
		query := composed(rand.New(rand.NewPCG(seed, 5)))
		live, whole := auctions(seed, 100, time.Second, 2*time.Second).endless(), auctions(seed, 100, time.Second, 2*time.Second)
		for _, d := range whole {
			d.source.Watermark = nil
		}
		got := newRunner(t, live, compile(t, live, query), seed).run()
		sameLines(t, fmt.Sprintf("seed %d: %s", seed, query), sorted(got.lines), sorted(results(t, whole, query).lines))
		early, all = early+got.early, all+len(got.lines)
	}
	if early < all/2 {
		t.Errorf("only %d of %d rows came before the end", early, all)
	}
}
