package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
)

// timeline returns a world with one source t, with no allowance, whose rows have these times in seconds and the key 1.
func timeline(seconds ...int64) world {
	w := world{}
	d := w.add("t", "k BIGINT, ts TIMESTAMP", 0)
	for _, s := range seconds {
		d.nodes["a"] = append(d.nodes["a"], row{int64(1), epoch + s*second})
	}
	return w
}

// partsOf returns what an edge makes of the first input's rows on the node a, none of which is late.
func partsOf(t testing.TB, w world, q *plan.Query) []operator.Part {
	t.Helper()
	source := q.Inputs[0].Source
	rows, edge := batchOf(source.Columns, w[source.Name].nodes["a"]), q.NewEdge(0, "a", 0)
	if _, err := edge.Push(&batch.Chunk{Rows: rows, Watermarks: slices.Repeat([]int64{batch.MinTime}, rows.Len)}, 1); err != nil {
		t.Fatal(err)
	}
	return edge.Flush()
}

func pushAll(t testing.TB, root *operator.Root, parts []operator.Part) *operator.Root {
	t.Helper()
	for _, part := range parts {
		if err := root.Push(part); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func advance(t testing.TB, root *operator.Root, watermark int64, coverage float64) (lines []string) {
	t.Helper()
	err := root.Advance(watermark, coverage, func(rows *batch.Batch) error {
		lines = append(lines, linesOf(rows)...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

const (
	tens     = "TUMBLE(t, ts, INTERVAL '10 seconds')"
	perTen   = "SELECT window_start, count(*) AS n FROM " + tens + " GROUP BY window_start"
	sessions = "SELECT window_start, window_end, count(*) AS n FROM SESSION(t, ts, INTERVAL '5 seconds') GROUP BY ALL"
)

func TestAResultComesAtTheFirstWatermarkThatSettlesIt(t *testing.T) {
	w := timeline(1, 3, 25).endless()
	for query, due := range map[string]int64{
		perTen:   10 * second,
		sessions: 8*second + 1,
		"SELECT count(*) FROM HOP(t, ts, INTERVAL '2 seconds', INTERVAL '6 seconds') GROUP BY window_start":                  2 * second,
		"WITH n AS (" + perTen + ") SELECT sum(n) FROM TUMBLE(n, window_start, INTERVAL '30 seconds') GROUP BY window_start": 30 * second,
		"WITH n AS (" + perTen + ") SELECT a.n FROM n a JOIN n b USING (window_start)":                                       10 * second,
		"SELECT k FROM " + tens + " QUALIFY rank() OVER (PARTITION BY window_end ORDER BY ts) = 1":                           10 * second,
		"SELECT 1 FROM t a JOIN t b ON b.ts > a.ts AND b.ts < a.ts + INTERVAL '1 hour'":                                      3*second + 1,
		"SELECT 1 FROM t a LEFT JOIN t b ON b.ts BETWEEN a.ts + INTERVAL '3 seconds' AND a.ts + INTERVAL '7 seconds'":        8*second + 1,
		"SELECT 1 FROM t, (" + perTen + ") n WHERE t.ts >= n.window_start AND t.ts < n.window_start + INTERVAL '10 seconds'": 10 * second,
		"SELECT window_start, k FROM " + tens + " GROUP BY ALL ORDER BY window_start, k DESC":                                10 * second,
	} {
		q := compile(t, w, query)
		root := pushAll(t, q.NewRoot(), partsOf(t, w, q))
		if early := advance(t, root, epoch+due-1, 1); len(early) > 0 {
			t.Errorf("%s: %q came early", query, early)
		}
		if len(advance(t, root, q.Round(epoch+due), 1)) == 0 {
			t.Errorf("%s: nothing came at %s", query, clock(epoch+due))
		}
	}
}

func TestRoundChangesOnlyAtTheEdgesOfWindows(t *testing.T) {
	w := timeline()
	for query, want := range map[string]int64{
		perTen: epoch + 10*second, sessions: epoch + 17*second,
		"SELECT count(*) FROM t": batch.MinTime, "SELECT k FROM " + tens: batch.MinTime,
	} {
		q := compile(t, w, query)
		if got := q.Round(epoch + 17*second); got != want || q.Round(batch.MinTime) != batch.MinTime || q.Round(batch.MaxTime) != batch.MaxTime {
			t.Errorf("%s: rounded to %d, want %d", query, got, want)
		}
	}
}

func TestLateRowsAreCountedReportedAndCanBeKept(t *testing.T) {
	w := timeline(1, 15, 2, 12)
	got := results(t, w, perTen)
	sameLines(t, "windows", got.lines, []string{"@0 | 1", "@10 | 2"})
	if got.tally.Late != 1 || len(got.tally.Problems) != 1 || !strings.HasPrefix(got.tally.Problems[0], "a:3: late") {
		t.Errorf("dropped %+v, want line 3 as late", got.tally)
	}
	sameLines(t, "late for windows", results(t, w, "SELECT ts FROM LATE("+tens+")").lines, []string{"@2"})
	sameLines(t, "below the watermark", results(t, w, "SELECT ts FROM LATE(t)").lines, []string{"@2", "@12"})
	if twice := results(t, w, perTen+" UNION ALL "+perTen+" HAVING n > 1"); twice.tally.Late != 1 {
		t.Errorf("a row that two branches dropped counts %d times", twice.tally.Late)
	}
	if none := results(t, w, "SELECT count(*) FROM t"); none.tally.Late != 0 || none.lines[0] != "4" {
		t.Errorf("with no window: %q, %+v", none.lines, none.tally)
	}
}

func TestRowsWithNoUsableTimeAreErrors(t *testing.T) {
	for _, query := range []string{perTen, sessions} {
		for _, allowance := range []time.Duration{-1, 0} {
			w := world{}
			w.add("t", "k BIGINT, ts TIMESTAMP", allowance).nodes["a"] = []row{{nil, batch.MinTime + 1}, {nil, -second}, {nil, nil}, {nil, batch.MaxTime - 1}}
			if got := results(t, w, query); got.tally.Errors != 3 || len(got.lines) != 1 {
				t.Errorf("%s: %q, %+v", query, got.lines, got.tally)
			}
		}
	}
}

func TestRowsAfterTheDeadlineAreLate(t *testing.T) {
	w := timeline(1, 2, 3, 14)
	patient := compile(t, w, "CREATE QUERY q AS SELECT max(k) AS k FROM "+tens+" GROUP BY window_start")
	q := compile(t, w, "CREATE QUERY q WITH (max_wait = '5s') AS SELECT max(k) AS k FROM "+tens+" GROUP BY window_start")
	if q.Fingerprint() != patient.Fingerprint() || !slices.Equal(q.Output.Names(), []string{"k", "_coverage"}) {
		t.Fatalf("max_wait changed the fingerprint, or gave the columns %v", q.Output)
	}
	root := pushAll(t, q.NewRoot(), partsOf(t, w, patient))
	sameLines(t, "at the deadline", advance(t, root, epoch+10*second, 0.5), []string{"1 | 0.5"})
	if late := pushAll(t, root, partsOf(t, w, q)).TakeTally().Late; late != 3 {
		t.Errorf("%d late rows, want 3", late)
	}
	sameLines(t, "at the end", advance(t, root, batch.MaxTime, 1), []string{"1 | 1"})
}

func TestResultsThatRestOnMissedInputAreWithheld(t *testing.T) {
	w := timeline(12, 16, 20, 24, 33, 47, 61)
	for query, want := range map[string][]string{
		perTen:   {"@20 | 2", "@30 | 1", "@40 | 1", "@60 | 1"},
		sessions: {"@33 | @38 | 1", "@47 | @52 | 1", "@61 | @66 | 1"},
		"WITH s AS (" + sessions + ") SELECT window_start, sum(n) FROM TUMBLE(s, window_end, INTERVAL '20 seconds') GROUP BY 1": {"@40 | 1", "@60 | 1"},
		"SELECT a.ts FROM t a JOIN t b ON b.ts = a.ts + INTERVAL '4 seconds'":                                                   {"@12", "@16", "@20"},
	} {
		for seed := range *seeds {
			r := newRunner(t, w, compile(t, w, query), seed)
			r.missed = epoch + 10*second
			sameLines(t, query, r.run().lines, want)
		}
	}
}

func TestAClosedSessionIsHeldWhileALaterWindowRestsOnIt(t *testing.T) {
	w := timeline(1, 5, 9, 13, 17, 21, 25, 29, 33)
	q := compile(t, w, "WITH s AS ("+sessions+") SELECT sum(n) FROM TUMBLE(s, window_end, INTERVAL '20 seconds') GROUP BY window_start")
	firstRow := partsOf(t, timeline(1), q)[0]
	root := pushAll(t, q.NewRoot(), partsOf(t, w, q))
	if early := advance(t, root, epoch+39*second, 1); len(early) > 0 || root.Hold() >= firstRow.Horizon {
		t.Errorf("with the session closed and its window open: %q, and input is let go up to %s", early, clock(root.Hold()))
	}
	if last := advance(t, root, epoch+40*second, 1); len(last) != 1 || root.Hold() < firstRow.Horizon {
		t.Errorf("with the window closed: %q, and input is held from %s", last, clock(root.Hold()))
	}
}

func TestStateAndHeldInputStayFlatOnLongInput(t *testing.T) {
	stretch := func(n int64) world {
		w := timeline()
		for i := range n {
			w["t"].nodes["a"] = append(w["t"].nodes["a"], row{i / 4, epoch + i*second})
		}
		return w.endless()
	}
	for _, query := range []string{
		"SELECT k, count(DISTINCT ts) FROM HOP(t, ts, INTERVAL '2 seconds', INTERVAL '20 seconds') GROUP BY window_start, k",
		"SELECT k, count(*) FROM SESSION(t, ts, INTERVAL '5 seconds') GROUP BY window_start, k",
		"SELECT a.k FROM t a LEFT JOIN t b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '9 seconds'",
		"SELECT k FROM " + tens + " QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY k) < 3",
	} {
		short, long := results(t, stretch(500), query), stretch(5000)
		if got := results(t, long, query); got.peak > 2*short.peak {
			t.Errorf("%s: the state grew from %d to %d bytes", query, short.peak, got.peak)
		}
		q := compile(t, long, query)
		root := pushAll(t, q.NewRoot(), partsOf(t, long, q))
		if advance(t, root, epoch+4000*second, 1); root.Hold() < epoch+3980*second {
			t.Errorf("%s: input is held from %s", query, clock(root.Hold()))
		}
	}
}

// Windows after a join close by the watermark only on endless input. They must have the rows that finite input gives.
func TestWindowsAfterAnIntervalJoinCloseNoSoonerThanTheyMay(t *testing.T) {
	const (
		tumble = "SELECT window_start, ts, id FROM TUMBLE(auction, ts, INTERVAL '7 seconds')"
		hop    = "SELECT window_start, ts, id FROM HOP(auction, ts, INTERVAL '10 seconds', INTERVAL '40 seconds')"
	)
	for _, windows := range []string{tumble, hop, tumble + " UNION ALL " + hop} {
		for _, join := range []string{"JOIN", "LEFT JOIN"} {
			script := "SELECT window_start, count(*) AS n, sum(price) AS total FROM (" + windows + ") a " + join +
				" bid b ON a.id = b.auction AND b.ts BETWEEN a.ts - INTERVAL '5 seconds' AND a.ts + INTERVAL '20 seconds' GROUP BY 1 ORDER BY 1"
			for seed := range *seeds {
				want := results(t, auctions(seed, 150, 500*time.Millisecond, 2*time.Second), script)
				w := auctions(seed, 150, 500*time.Millisecond, 2*time.Second).endless()
				sameLines(t, script, newRunner(t, w, compile(t, w, script), seed).run().lines, want.lines)
			}
		}
	}
}

func TestTheDeadlineIsWhenTheNextResultIsDue(t *testing.T) {
	w := timeline(1, 4, 23)
	for text, deadlines := range map[string][]int64{
		perTen:   {10 * second, 30 * second},
		sessions: {9*second + 1, 28*second + 1},
		"SELECT window_end, count(*) FROM HOP(t, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY ALL": {
			10 * second, 20 * second, 30 * second, 40 * second,
		},
		"SELECT count(*) FROM t": nil,
	} {
		q := compile(t, w, text)
		root := pushAll(t, q.NewRoot(), partsOf(t, w, q))
		for _, want := range deadlines {
			if got := root.Deadline() - epoch; got != want || len(advance(t, root, epoch+got, 1)) != 1 {
				t.Errorf("%s: the deadline is %d, want one row at %d", text, got, want)
			}
		}
		if got := root.Deadline(); got != batch.MaxTime {
			t.Errorf("%s: nothing is left to fall due, but the deadline is %d", text, got)
		}
	}
}
