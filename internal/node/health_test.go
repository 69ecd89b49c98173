package node_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// awaitHealth waits until the status and the metrics at hq agree on a health, and some reason holds the given text.
func (o *overlay) awaitHealth(query, health, reason string) (q status.Query) {
	o.t.Helper()
	o.await(fmt.Sprintf("%s to be %s, for %q", query, health, reason), func() bool {
		q = o.query("hq", query)
		explained := health == status.OK && len(q.Reasons) == 0 || reason != "" && mentions(q.Reasons, reason)
		return q.Health == health && explained && o.nodes["hq"].Health(o.t.Context())[query] == health
	})
	return q
}

func mentions(lines []string, text string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}

func sourceAt(q status.Query, node string) status.Task {
	return q.Tasks[slices.IndexFunc(q.Tasks, func(t status.Task) bool { return t.Kind == "source" && t.Node == node })]
}

func TestBadRowsAreCountedAndShownByNode(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", copyAll) + standing("broken", "hq", "", "SELECT CAST('x' || s AS BIGINT) AS n FROM t"))
	o.expect("q.out", copies(1, 2)...)
	o.awaitHealth("q", status.OK, "")
	o.awaitHealth("broken", status.Failing, "a: of 1 rows in the last 5 minutes, 1 failed in an expression")

	o.append("b.jsonl", []byte(strings.Repeat(`{"s":"word"}`+"\n", 50)))
	q := o.awaitHealth("q", status.Warning, "b: of 51 rows in the last 5 minutes, 50 rejected")
	a, b := sourceAt(q, "a"), sourceAt(q, "b")
	if a.Rows.Read != 1 || a.Rows.Rejected != 0 || mentions(a.Problems, "rejected") || b.Rows.Rejected != 50 || !mentions(b.Problems, "'word'") {
		t.Errorf("a has %+v %q, and b %+v %q", *a.Rows, a.Problems, *b.Rows, b.Problems)
	}
}

func TestAnOutageIsNamedBeforeBadRows(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.append("a.jsonl", []byte("broken\n"))
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.awaitRead("hq", "q", 3)
	o.crash("b")
	if q := o.awaitHealth("q", status.Warning, "b has been unreachable"); !strings.HasPrefix(q.Reasons[0], "b has been") {
		t.Errorf("the reasons are %q", q.Reasons)
	}
}

func TestOneBadRowInThousandsIsTolerated(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", slices.Repeat([]int{1}, 1500)...)
	o.append("a.jsonl", []byte("broken\n"))
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.awaitRead("hq", "q", 1501)
	o.awaitHealth("q", status.OK, "")
	o.append("a.jsonl", []byte("broken\n"))
	o.awaitHealth("q", status.Warning, "2 rejected")
}

func TestAQueryWithNoInputIsNotOK(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.apply(patient + standing("q", "hq", "", copyAll) +
		strings.NewReplacer("SOURCE t", "SOURCE u", "role=pop", "role=typo").Replace(patient) + standing("none", "hq", "", "SELECT s FROM u"))
	o.awaitHealth("none", status.Failing, "no node matches")
	o.awaitHealth("q", status.Failing, "a: its source is missing")
	o.log("a", 1)
	if q := o.awaitHealth("q", status.Warning, "b: its source is missing"); q.Coverage != 0.5 {
		t.Errorf("coverage is %v", q.Coverage)
	}
	o.log("b")
	o.awaitHealth("q", status.OK, "")
}

func TestRowsThatWaitForAFailingSinkAreQueuedAndNotEmitted(t *testing.T) {
	var leave atomic.Bool
	address := connectortest.FreeAddress(t)
	serve := func(code int) {
		socket, err := net.Listen("tcp", address)
		connectortest.Must(t, err)
		target := &httptest.Server{Listener: socket, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if leave.Swap(false) {
				socket.Close()
			}
			w.Header().Set("Connection", "close")
			w.WriteHeader(code)
		})}}
		target.Start()
		t.Cleanup(target.Close)
	}
	serve(http.StatusServiceUnavailable)
	o := newOverlay(t, "a")
	o.log("a", 1, 2, 3)
	o.append("a.jsonl", []byte("broken\n"))
	o.apply(patient + fmt.Sprintf("CREATE SINK hook WITH (connector = 'webhook', endpoint = '%s', node = 'hq'); CREATE QUERY q INTO hook AS %s", "http://"+address, copyAll))
	o.awaitHealth("q", status.Failing, "503")
	o.log("a", 4, 5)
	waiting := func() bool {
		q := o.query("hq", "q")
		return q.Rows.Emitted == 0 && q.Rows.Queued == 5 && q.LagMS > 0 && len(q.Reasons) > 0 && strings.HasPrefix(q.Reasons[0], "hq: the sink is failing")
	}
	o.await("five rows to be queued", waiting)
	// A crash in the middle of a request would rightly leave its rows in doubt.
	leave.Store(true)
	o.awaitHealth("q", status.Failing, "refused")
	o.crash("hq")
	o.start("hq")
	o.await("five rows to be queued after a restart", waiting)
	serve(http.StatusOK)
	o.await("the rows to be taken, and none repeated", func() bool {
		rows := o.query("hq", "q").Rows
		return rows.Emitted == 5 && rows.Queued == 0 && *rows.Repeated == 0
	})
}

func TestRowsThatWereSentTwiceAreReportedAcrossARestart(t *testing.T) {
	var requests atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 1 {
			panic(http.ErrAbortHandler) // it has the rows, and its answer is lost
		}
	}))
	t.Cleanup(target.Close)
	o := newOverlay(t, "a")
	o.log("a", 1, 2, 3)
	o.apply(patient + fmt.Sprintf("CREATE SINK hook WITH (connector = 'webhook', endpoint = '%s', node = 'hq'); CREATE QUERY q INTO hook AS %s", target.URL, copyAll))
	o.awaitHealth("q", status.Warning, "hq: rows may have been repeated")
	o.nodes["hq"].Close()
	o.start("hq")
	if q := o.awaitHealth("q", status.Warning, "hq: rows may have been repeated"); *q.Rows.Repeated < 3 {
		t.Errorf("%d rows are said to be repeated", *q.Rows.Repeated)
	}
}

func TestAnOutageShowsInLagAndCoverage(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("windows", "hq", "", counts) + standing("q", "hq", "", copyAll))
	o.awaitHealth("windows", status.OK, "")
	o.crash("b")
	o.awaitHealth("windows", status.Failing, "b has been unreachable for")
	if q := o.awaitHealth("q", status.Warning, "b has been unreachable for"); q.Coverage != 0.5 || q.LagMS < 1000 {
		t.Errorf("coverage is %v, and lag %d ms", q.Coverage, q.LagMS)
	}
	var out collector
	o.background(func(ctx context.Context) {
		_, _ = o.nodes["hq"].Query(ctx, apply.Script{Text: counts}, &out)
	})
	o.await("an ad-hoc query to name b", func() bool { return mentions(out.noted(), "b is unreachable, and the query waits for it") })
	o.start("b")
	o.awaitHealth("q", status.OK, "")
}

func TestADeadSiteIsNotBackWhenTheHomeRestarts(t *testing.T) {
	o := newOverlay(t, "a")
	o.crash("a")
	o.crash("hq")
	o.start("hq")
	if a := o.status("hq").Nodes[0]; a.Name != "a" || a.State != "unreachable" {
		t.Errorf("%s is %s", a.Name, a.State)
	}
}

func TestRowsThatMissMaxWaitAreCountedOnceAndKept(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "max_wait = '1s'", counts) +
		standing("late", "hq", "", "SELECT s FROM LATE(TUMBLE(t, ts, INTERVAL '10 seconds'))"))
	o.awaitRead("hq", "q", 2)
	o.cut("b", emulate.Down)
	o.log("a", 30)
	o.log("b", 3, 4)
	o.expect("q.out", `{"first":1,"n":1,"_coverage":0.5}`)
	if q := o.awaitHealth("q", status.Warning, "b: results have gone out without its rows"); q.Coverage != 0.5 || q.LagMS == 0 {
		t.Errorf("coverage is %v, and lag %d ms", q.Coverage, q.LagMS)
	}
	// The merge is rebuilt while b is away, and again once its rows have been counted.
	o.crash("hq")
	o.start("hq")
	o.cut("b", emulate.Up)
	o.log("b", 31)
	o.expect("late.out", copies(2, 3, 4)...)
	o.await("b's rows to count as late", func() bool { return o.query("hq", "q").Rows.Late == 3 })
	// No site is to miss the next window because it is slow to come back.
	o.tune("max_wait = '1h', weight = 2")
	o.awaitWeight(2)
	for _, name := range []string{"a", "b", "hq"} {
		o.crash(name)
		o.start(name)
	}
	o.log("a", 50)
	o.log("b", 51)
	o.await("the next window", func() bool { return len(o.lines("q.out")) == 2 })
	o.await("both sites' counters", func() bool { return o.query("hq", "q").Rows.Read == 8 })
	if q := o.query("hq", "q"); q.Rows.Late != 3 || sourceAt(q, "b").Rows.Late != 3 || sourceAt(q, "a").Rows.Late != 0 {
		t.Errorf("%d rows are late, %d of them at b", q.Rows.Late, sourceAt(q, "b").Rows.Late)
	}
	o.expect("late.out", copies(2, 3, 4)...)
}

func TestStartingAtTheLatestRowLeavesOutThePartialWindow(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 2)
	o.apply(source(", idle_timeout = '1h', start = 'latest'") + standing("q", "hq", "", counts))
	o.awaitReading("q")
	o.log("a", 3, 11, 12, 21)
	o.expect("q.out", window(11, 2))
}

func TestCountersDoNotFallWhenANodeIsRevoked(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2, 3, 4)
	o.apply(patient + standing("windows", "hq", "", counts) + standing("q", "hq", "", copyAll))
	o.awaitRead("hq", "windows", 4)
	o.expect("q.out", copies(1, 2, 3, 4)...)
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	for read := int64(4); read < 6; read++ {
		for _, name := range []string{"windows", "q"} {
			o.await("every row to be counted", func() bool { return o.query("hq", name).Rows.Read == read })
			if q := o.awaitHealth(name, status.Warning, "b was revoked"); q.Rows.Read != read || q.Rows.Lost != nil {
				t.Errorf("%s has %+v, want %d read", name, q.Rows, read)
			}
		}
		o.crash("hq")
		o.start("hq")
		o.log("a", 5)
	}
}

func TestALossOutlastsARestart(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.expect("q.out", copies(1)...)
	o.crash("a")
	o.log("a", 2)
	o.check(os.Remove(filepath.Join(o.files, "a.jsonl")))
	o.log("a", 3)
	o.start("a")
	o.expect("q.out", copies(1, 3)...)
	for _, name := range []string{"a", "hq"} {
		o.crash(name)
		o.start(name)
	}
	if q := o.awaitHealth("q", status.Warning, "a: rows were lost"); q.Rows.Lost != nil {
		t.Errorf("%d rows are said to be lost, though nobody counted them", *q.Rows.Lost)
	}
}

func TestBadRowsOutlastARestart(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.append("a.jsonl", []byte("broken\n"))
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.awaitRead("hq", "q", 2)
	for range 2 {
		o.crash("a")
		o.start("a")
	}
	o.log("a", 2)
	o.awaitHealth("q", status.Warning, "a: of 3 rows in the last 5 minutes, 1 rejected")
}

func TestAQueryOfRejectedRowsIsNotFailingWhileItDeliversThem(t *testing.T) {
	o := newOverlay(t, "a")
	o.append("a.jsonl", []byte("broken\n"))
	o.apply(patient + standing("q", "hq", "", copyAll) + standing("bad", "hq", "", "SELECT text FROM REJECTED(t)"))
	o.awaitHealth("q", status.Failing, "1 rejected")
	o.awaitHealth("bad", status.Warning, "1 rejected")
}

func TestASiteThatPausesWithinItsIdleTimeoutIsNotAwaited(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 21)
	o.log("b", 2)
	o.apply(source("") + standing("q", "hq", "", counts) +
		strings.Replace(patient, "SOURCE t", "SOURCE u", 1) + standing("patient", "hq", "", strings.Replace(counts, "(t,", "(u,", 1)))
	o.awaitHealth("patient", status.Warning, "results are waiting for b")
	var q status.Query
	o.await("the wait to show as lag", func() bool {
		q = o.query("hq", "q")
		return q.LagMS > 5000 || q.Rows.Emitted > 0
	})
	if q.Health != status.OK || q.State != status.Running || len(q.WaitingFor) > 0 {
		t.Errorf("it is %s and %s, for %q", q.State, q.Health, q.Reasons)
	}
	o.crash("b")
	o.awaitHealth("q", status.Failing, "b has been unreachable")
}

func TestAFinishedQueryStaysOKWhateverBecomesOfItsSites(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("limited", "hq", "", copyAll+" LIMIT 2") + standing("q", "hq", "", copyAll) +
		strings.Replace(source(", follow = false"), "SOURCE t", "SOURCE u", 1) + standing("finite", "hq", "", "SELECT s FROM u"))
	finished := func() bool {
		return o.query("hq", "limited").State == status.Finished && o.query("hq", "finite").State == status.Finished
	}
	o.await("both to finish", finished)
	o.append("a.jsonl", []byte("broken\n"))
	o.awaitRead("hq", "limited", 3)
	o.crash("b")
	o.crash("hq")
	o.start("hq")
	o.awaitHealth("q", status.Warning, "b has been unreachable")
	o.await("both to be finished still", finished)
	for _, name := range []string{"limited", "finite"} {
		if q := o.awaitHealth(name, status.OK, ""); q.Coverage != 1 {
			t.Errorf("%s has coverage %v", name, q.Coverage)
		}
	}
}

func TestAQueryOnEachNodeDoesNotWaitForOneThatIsRevoked(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2, 3)
	o.apply(patient + "CREATE SINK o WITH (connector = 'file', path = '{node}.out', format = 'json', node = '{node}'); CREATE QUERY q INTO o AS " + copyAll)
	o.await("every row to be written", func() bool { return o.query("hq", "q").Rows.Emitted == 3 })
	o.crash("b")
	if q := o.query("a", "q"); q.Coverage != 0.5 {
		t.Errorf("coverage is %v at a node that never had b's report", q.Coverage)
	}
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	for range 2 {
		o.await("the query to be ok", func() bool { return o.query("hq", "q").Health == status.OK })
		if q := o.query("hq", "q"); q.Rows.Read != 3 || q.Rows.Emitted != 3 || q.Coverage != 1 {
			t.Errorf("it has %+v, and coverage %v", q.Rows, q.Coverage)
		}
		o.crash("hq")
		o.start("hq")
	}
}

func TestNothingIsCoveredWhileTheHomeIsDown(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.expect("q.out", copies(1)...)
	o.crash("hq")
	if q := o.query("a", "q"); q.Health != status.Failing || q.Coverage != 0 {
		t.Errorf("it is %s, with coverage %v", q.Health, q.Coverage)
	}
}

func TestADeadSitesCountersOutlastARestartOfTheHome(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 2, 3)
	o.apply(patient + standing("q", "hq", "", copyAll+" WHERE s > 9"))
	o.awaitRead("hq", "q", 3)
	o.crash("a")
	o.awaitHealth("q", status.Failing, "a has been unreachable")
	o.crash("hq")
	o.start("hq")
	if q := o.awaitHealth("q", status.Failing, "a has been unreachable for at least"); q.Rows.Read != 3 {
		t.Errorf("%d rows are said to be read", q.Rows.Read)
	}
}

func TestCountersDoNotDipWhileANodeStarts(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 2)
	for range 5 {
		o.crash("a")
		began := time.Now()
		o.start("a")
		// On a machine that is too slow, the node gives up waiting for its tasks.
		if report := o.nodes["a"].Report(true); time.Since(began) < time.Second &&
			(len(report.Queries) == 0 || len(report.Queries[0].Sources) == 0 || report.Queries[0].Sources[0].Counters.Read != 2) {
			t.Fatalf("its first report has %+v", report.Queries)
		}
	}
}

func TestAskingForHealthAgainCostsNoReport(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.awaitHealth("q", status.OK, "")
	const times = 200
	before := o.nodes["a"].Report(false).Sent
	for range times {
		o.nodes["hq"].Health(t.Context())
	}
	asked := o.nodes["a"].Report(false).Sent - before
	for range times {
		o.status("hq")
	}
	if gathered := o.nodes["a"].Report(false).Sent - before - asked; asked*10 > gathered {
		t.Errorf("health cost %d bytes, and the status %d", asked, gathered)
	}
}
