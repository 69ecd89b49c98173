package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// event is what the naive evaluator reads of a bid or an auction.
type event struct {
	key          any
	value, time  int64
	watermarkWas int64
}

func eventsOf(d *dataset, value int) []event {
	var events []event
	for _, node := range slices.Sorted(maps.Keys(d.nodes)) {
		watermark := batch.MinTime
		for _, values := range d.nodes[node] {
			t := values[len(values)-1].(int64)
			events = append(events, event{values[0], values[value].(int64), t, watermark})
			watermark = max(watermark, t-int64(d.source.Watermark.Allowance))
		}
	}
	return events
}

func cell(value any) string {
	if value == nil {
		return "NULL"
	}
	return fmt.Sprint(value)
}

// timely returns the events that are not below their watermarks, and how many are.
func timely(events []event) ([]event, int64) {
	kept := slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.time < e.watermarkWas })
	return kept, int64(len(events) - len(kept))
}

// A naive case is a query with random lengths of time, its rows, and how many rows are late for it.
type naive func(rng *rand.Rand, bids, auctions []event) (query string, want []string, late int64)

func naiveWindows(rng *rand.Rand, bids, _ []event) (string, []string, int64) {
	slide := 1 + rng.Int64N(6)
	size := slide + rng.Int64N(2)*rng.Int64N(12)
	type group struct {
		start int64
		key   any
	}
	values, late := map[group][]int64{}, int64(0)
	for _, e := range bids {
		var starts []int64
		for start := e.time - e.time%(slide*second); start+size*second > e.time; start -= slide * second {
			starts = append(starts, start)
		}
		if slices.Min(starts)+size*second <= e.watermarkWas {
			late++
			continue
		}
		for _, start := range starts {
			if e.value > 100 {
				values[group{start, e.key}] = append(values[group{start, e.key}], e.value)
			}
		}
	}
	var want []string
	for g, list := range values {
		total := int64(0)
		for _, v := range list {
			total += v
		}
		want = append(want, fmt.Sprintf("%s | %s | %d | %d", clock(g.start+size*second), cell(g.key), total, slices.Max(list)))
	}
	return fmt.Sprintf(`SELECT window_end, auction, sum(price), max(price) FROM HOP(bid, ts, INTERVAL '%d' SECOND, INTERVAL '%d' SECOND)
		WHERE price > 100 GROUP BY window_end, auction`, slide, size), want, late
}

func naiveSessions(rng *rand.Rand, bids, _ []event) (string, []string, int64) {
	gap, times := 1+rng.Int64N(12), map[any][]int64{}
	bids, late := timely(bids)
	for _, e := range bids {
		times[e.key] = append(times[e.key], e.time)
	}
	var want []string
	for key, list := range times {
		slices.Sort(list)
		for first, i := 0, 0; i < len(list); i++ {
			if i+1 == len(list) || list[i+1]-list[i] > gap*second {
				want = append(want, fmt.Sprintf("%s | %s | %s | %d", clock(list[first]), clock(list[i]+gap*second), cell(key), i+1-first))
				first = i + 1
			}
		}
	}
	return fmt.Sprintf(`SELECT window_start, window_end, auction, count(*) FROM SESSION(bid, ts, INTERVAL '%d' SECOND) GROUP BY ALL`, gap), want, late
}

func naiveJoin(rng *rand.Rand, bids, auctions []event) (string, []string, int64) {
	low, kind := rng.Int64N(40)-25, rng.IntN(4)
	high := low + rng.Int64N(20)
	bids, lateBids := timely(bids)
	auctions, lateAuctions := timely(auctions)
	var want []string
	matched := make([]bool, len(bids))
	for _, a := range auctions {
		before := len(want)
		for i, b := range bids {
			if a.key != nil && a.key == b.key && b.time >= a.time+low*second && b.time <= a.time+high*second && (a.value+b.value)%4 != 0 {
				want, matched[i] = append(want, fmt.Sprintf("%s | %d", clock(a.time), b.value)), true
			}
		}
		if len(want) == before && kind&1 != 0 {
			want = append(want, clock(a.time)+" | NULL")
		}
	}
	for i, b := range bids {
		if !matched[i] && kind&2 != 0 {
			want = append(want, fmt.Sprintf("NULL | %d", b.value))
		}
	}
	return fmt.Sprintf(`SELECT a.ts, price FROM auction a %s JOIN bid b ON a.id = b.auction AND (seller + price) %% 4 <> 0
		AND b.ts BETWEEN a.ts + INTERVAL '%d' SECOND AND a.ts + INTERVAL '%d' SECOND`,
		[]string{"INNER", "LEFT", "RIGHT", "FULL"}[kind], low, high), want, lateBids + lateAuctions
}

func TestResultsEqualANaiveEvaluators(t *testing.T) {
	for seed := range 15 * *seeds {
		rng := rand.New(rand.NewPCG(seed, 2))
		w := auctions(seed, 200, time.Second, time.Duration(1+rng.IntN(12))*time.Second).endless()
		for _, evaluate := range []naive{naiveWindows, naiveSessions, naiveJoin} {
			query, want, late := evaluate(rng, eventsOf(w["bid"], 2), eventsOf(w["auction"], 1))
			got := newRunner(t, w, compile(t, w, query), seed).run()
			sameLines(t, fmt.Sprintf("seed %d: %s", seed, query), sorted(got.lines), sorted(want))
			if got.tally.Late != late {
				t.Fatalf("seed %d: %s: %d late rows, want %d", seed, query, got.tally.Late, late)
			}
		}
	}
}
