package plan_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
)

func operatorIDs(q *plan.Query) []string { return q.Definition().Contract.Operators }

const (
	minutes = "TUMBLE(bid, ts, INTERVAL '1 minute')"
	totals  = "SELECT window_start, bidder, avg(price) AS v FROM " + minutes + " WHERE fee > 1 GROUP BY window_start, bidder"
	visits  = "SELECT window_start, bidder, count(*) AS n FROM SESSION(bid, ts, INTERVAL '9 seconds') GROUP BY ALL"
	pairs   = "SELECT a.seller, b.price FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '20 seconds'"
	dearest = "SELECT url FROM " + minutes + " QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY price DESC) <= 3"
	tallies = "SELECT n FROM OPERATOR(bid, 'tally', ts, bidder) (n BIGINT)"
	named   = "SELECT p.name, count(*) AS n FROM bid b JOIN 'people.csv' p ON b.bidder = p.id WHERE p.cap > 5 GROUP BY 1"
)

func TestAnOperatorKeepsItsIDUntilItsStateMeansSomethingElse(t *testing.T) {
	w := auctions(1, 10, time.Second, time.Second)
	for _, c := range []struct {
		query, old, new string
		kept            bool
	}{
		{totals, "AS v", "* 2 AS twice", true},
		{totals, "window_start, bidder, avg", "bidder, window_end, avg", true},
		{totals, "BY window_start, bidder", "BY bidder, window_start HAVING v > 5", true},
		{totals, "BY window_start, bidder", "BY window_start, bidder ORDER BY window_start, v", true},
		{totals, "TUMBLE(bid,", "TUMBLE((SELECT ts, url, fee, price, bidder FROM bid),", true},
		{totals, "SELECT", "SELECT ts, seller, max(id) FROM auction GROUP BY ALL UNION ALL SELECT", true},
		{totals, "SELECT", "CREATE QUERY q INTO out WITH (max_wait = '1s') AS SELECT", true},
		{totals, "SELECT", "CREATE QUERY q WITH (overload = 'sample') AS SELECT", false},
		{totals, "avg(price)", "avg(price) + count(*)", false},
		{totals, "avg(price)", "avg(auction)", false},
		{totals, "avg(price)", "avg(price) FILTER (WHERE price > 1)", false},
		{totals, "avg(price)", "avg(DISTINCT price)", false},
		{totals, "TUMBLE(bid,", "TUMBLE((SELECT ts, fee, auction AS price, bidder FROM bid),", false},
		{totals, "bidder", "auction", false},
		{totals, "fee > 1", "fee > 2", false},
		{totals, "1 minute", "2 minutes", false},
		{totals, "TUMBLE(bid, ts,", "HOP(bid, ts, INTERVAL '30 seconds',", false},
		{totals, "(bid,", "(plain,", false},
		{visits, "GROUP BY ALL", "GROUP BY ALL HAVING n > 3", true},
		{visits, "9 seconds", "8 seconds", false},
		{pairs, "a.seller, b.price", "b.price + a.seller, a.id", true},
		{pairs, "b.price", "b.bidder", false},
		{pairs, "a JOIN", "a LEFT JOIN", false},
		{pairs, "20 seconds", "21 seconds", false},
		{pairs, "= a.id", "= a.id AND b.price > a.seller", false},
		{dearest, "SELECT url", "SELECT upper(url), price", true},
		{dearest, "DESC", "ASC", false},
		{dearest, "<= 3", "<= 4", false},
		{dearest, "row_number", "rank", false},
		{tallies, "SELECT n", "SELECT n + 1, url", true},
		{tallies, "bidder", "auction", false},
		{tallies, "tally", "other", false},
		{named, "p.cap > 5", "p.cap > 6", false},
		{named, "p.id", "p.cap", false},
	} {
		edited := strings.ReplaceAll(c.query, c.old, c.new)
		if edited == c.query {
			t.Fatalf("%s has no %q", c.query, c.old)
		}
		before, after := operatorIDs(compile(t, w, c.query)), operatorIDs(compile(t, w, edited))
		if kept := slices.Contains(after, before[0]); kept != c.kept {
			t.Errorf("the id is kept: %t\n%s\n%s", kept, c.query, edited)
		}
	}
}

func TestIDsOutlastANewColumnAndNewLookupRows(t *testing.T) {
	w, changed := auctions(1, 10, time.Second, time.Second), auctions(1, 10, time.Second, time.Second)
	changed.add("bid", "site TEXT, auction BIGINT, bidder BIGINT, price BIGINT, fee DOUBLE, url TEXT, tags JSON, ts TIMESTAMP", time.Minute)
	for node, rows := range changed["people.csv"].nodes {
		changed["people.csv"].nodes[node] = rows[1:]
	}
	for _, text := range []string{totals, visits, pairs, dearest, named} {
		sameLines(t, text, operatorIDs(compile(t, changed, text)), operatorIDs(compile(t, w, text)))
	}
}

func TestAnEditedQueryGoesOnFromTheStateThatItKeeps(t *testing.T) {
	w := auctions(1, 300, time.Millisecond, time.Second)
	before := compile(t, w, totals+" UNION ALL "+visits)
	old := pushAll(t, before.NewRoot(), partsOf(t, w, before))
	advance(t, old, epoch+70*second, 1)

	after := compile(t, w, visits+" HAVING n > 1")
	undisturbed := pushAll(t, after.NewRoot(), partsOf(t, w, after))
	advance(t, undisturbed, epoch+70*second, 1)
	want := advance(t, undisturbed, batch.MaxTime, 1)
	if len(want) == 0 {
		t.Fatal("no session was open")
	}
	sameLines(t, "sessions", advance(t, restored(t, after, old.Snapshot()), batch.MaxTime, 1), want)
	if err := compile(t, w, dearest).NewRoot().Restore(old.Snapshot()); !errors.Is(err, operator.ErrNoState) {
		t.Errorf("another operator's state gave %v", err)
	}
}

// Catalogs hold these terms, and snapshots their ids. So cases may be added to the file, but none may change.
func TestStoredContractsStillMatch(t *testing.T) {
	const path = "testdata/contracts-v1.txt"
	w, cases := auctions(1, 10, time.Second, time.Second), readGolden(t, path)
	for i, c := range cases {
		definition := compile(t, w, c.script).Definition()
		if *rewrite && len(c.want) == 0 {
			text, _ := json.Marshal(definition.Contract)
			cases[i].want = []string{string(text)}
		}
		definition.Contract = new(plan.Contract)
		if err := json.Unmarshal([]byte(cases[i].want[0]), definition.Contract); err != nil {
			t.Fatal(err)
		}
		if _, err := plan.Load(definition); err != nil {
			t.Errorf("%s: %v", c.script, err)
		}
	}
	if *rewrite {
		writeGolden(t, path, cases)
	}
}

func TestAReleaseThatPlansOtherwiseRefusesTheQuery(t *testing.T) {
	w := auctions(1, 10, time.Second, time.Second)
	// Other SQL under the same contract stands for other planning of the same SQL.
	replanned := func(old, with string) func(*plan.Definition) {
		return func(d *plan.Definition) { d.Select = strings.Replace(d.Select, old, with, 1) }
	}
	for want, change := range map[string]func(*plan.Definition){
		"about its operators": replanned("fee > 1", "fee >= 1"),
		"about its results":   replanned("avg(price)", "-avg(price)"),
		"about its columns":   replanned("AS v", "AS w"),
		"about its sources":   func(d *plan.Definition) { d.Contract.Sources[0] = "auction" },
		"about its ports":     func(d *plan.Definition) { d.Contract.Ports[0] += ", DOUBLE" },
		"about its encodings": func(d *plan.Definition) { d.Contract.Encodings[0] = "batch 2" },
		"plan of version 2":   func(d *plan.Definition) { d.Contract.Version++ },
	} {
		definition := compile(t, w, totals).Definition()
		change(&definition)
		if _, err := plan.Load(definition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTuningLeavesTheContractAlone(t *testing.T) {
	definition := compile(t, auctions(1, 10, time.Second, time.Second), totals).Definition()
	definition.Options.Weight, definition.Options.Utility, definition.Options.MaxWait = 7, "linear", time.Second
	if _, err := plan.Load(definition); err != nil {
		t.Error(err)
	}
}
