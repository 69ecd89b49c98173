package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
)

// gauged is a world whose sink is a Prometheus one.
type gauged struct{ world }

func (gauged) Sink(name string) (spec.Sink, bool) {
	return spec.Sink{Name: name, Node: "hq", Options: spec.Options{"connector": "prometheus"}}, name == "out"
}

func intoGauges(t *testing.T, query string) *plan.Query {
	t.Helper()
	query = strings.NewReplacer("MINUTES", "TUMBLE(bid, ts, INTERVAL '1 minute')", "HOURS", "TUMBLE(bid, ts, INTERVAL '1 hour')").Replace(query)
	script, err := plan.Compile("", "CREATE QUERY q INTO out AS "+query, gauged{auctions(1, 1, 1, time.Second).endless()})
	if err != nil {
		t.Fatal(err)
	}
	return script.Queries[0]
}

func TestSeries(t *testing.T) {
	const counts = "SELECT window_start, window_end, bidder, count(*) AS n FROM MINUTES GROUP BY ALL"
	// Each is the keys, the time, whether it is a whole window's, and the node.
	for _, c := range [][2]string{
		{counts, "{[bidder] window_start true }"},
		{"SELECT window_end AS t, bidder // 2 AS pair, price > 5 AS dear, sum(price) AS total, max(bidder) AS top, max(ts) AS last " +
			"FROM MINUTES GROUP BY window_end, bidder, price > 5", "{[pair dear] t true }"},
		{"SELECT epoch(window_start) AS e, minute(ts) AS m, count(*) AS n FROM HOURS GROUP BY window_start, e, m", "{[m] window_start true }"},
		{"SELECT bidder, count(*) AS n FROM MINUTES GROUP BY window_start, bidder", "{[bidder] window_start true }"},
		{"SELECT bidder, count(*) AS n FROM HOP(bid, ts, INTERVAL '1 minute', INTERVAL '1 hour') GROUP BY window_end, bidder", "{[bidder] window_start true }"},
		{"SELECT window_start, _node AS site, count(*) AS n FROM MINUTES GROUP BY ALL", "{[site] window_start true site}"},
		{"SELECT window_start, count(*) AS n FROM MINUTES GROUP BY window_start, _node", "{[] window_start false }"},
		{"SELECT bidder AS b, n * 2 AS twice FROM (" + counts + ")", "{[b] window_start true }"},
		{"SELECT window_start, n, count(*) AS bidders FROM (" + counts + ") GROUP BY ALL", "{[n] window_start true }"},
		{"SELECT window_start, max(n) AS most FROM TUMBLE((" + counts + "), window_start, INTERVAL '1 hour') GROUP BY ALL", "{[] window_start true }"},
		{counts + " QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY n DESC) <= 3", "{[bidder] window_start true }"},
		{"SELECT bidder, price FROM MINUTES QUALIFY row_number() OVER (PARTITION BY window_start, bidder ORDER BY ts DESC) = 1", "{[bidder] window_start true }"},
		{"SELECT c.bidder, cap, n FROM (" + counts + ") c JOIN 'people.csv' p ON p.id = c.bidder", "{[bidder] window_start true }"},
		{"SELECT window_start, bidder, a.n, b.n AS m FROM (" + counts + ") a FULL JOIN (" + counts + ") b USING (window_start, bidder)", "{[bidder] window_start true }"},
		{"SELECT 0 AS bidder, count(*) AS n FROM MINUTES GROUP BY window_start UNION ALL SELECT bidder, count(*) FROM MINUTES GROUP BY window_start, bidder",
			"{[bidder] window_start true }"},
		{"SELECT window_end, 'm' AS span, count(*) AS n FROM MINUTES GROUP BY 1 UNION ALL SELECT window_end, 'h', count(*) FROM HOURS GROUP BY 1", "{[] window_end false }"},
		{"SELECT bidder, count(*) AS n FROM SESSION(bid, ts, INTERVAL '1 minute') GROUP BY window_start, bidder", "{[bidder] window_start false }"},
		{"SELECT ts, url, price FROM bid", "{[] ts false }"},
		{"SELECT url, price FROM bid", "{[] ts false }"},
		{"SELECT url, price FROM MINUTES", "{[] ts false }"},
		{"SELECT url, price FROM plain", "{[]  false }"},
	} {
		q := intoGauges(t, c[0])
		loaded, err := plan.Load(q.Definition())
		if err != nil {
			t.Fatal(err)
		}
		for _, q := range []*plan.Query{q, loaded} {
			if got := fmt.Sprint(q.Sink.Series); got != c[1] {
				t.Errorf("%s\ngot %s, want %s", c[0], got, c[1])
			}
		}
	}
}

func TestARunningQueryGainsNoTimeColumn(t *testing.T) {
	q := intoGauges(t, "SELECT bidder, count(*) AS n FROM MINUTES GROUP BY window_start, bidder")
	stored := q.Definition()
	stored.Select = strings.Replace(stored.Select, ", window_start", "", 1)
	stored.Contract = nil
	running, err := plan.Load(stored)
	if err != nil {
		t.Fatal(err)
	}
	if len(running.Output) != 2 || len(q.Output) != 3 {
		t.Fatalf("it runs with %v, and is applied with %v", running.Output, q.Output)
	}
	if q.Succeeding(stored).Fingerprint() != running.Fingerprint() || q.Succeeding(q.Definition()) != q {
		t.Error("the same script makes another query")
	}
	changed := intoGauges(t, "SELECT bidder, sum(price) AS n FROM MINUTES GROUP BY window_start, bidder")
	if !changed.Succeeding(stored).Sink.Series.Windowed {
		t.Error("a changed query has no window")
	}
}
