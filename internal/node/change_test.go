package node_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const visits = "SELECT min(s) AS first, count(*) AS n FROM SESSION(t, ts, INTERVAL '10 seconds') GROUP BY window_start"

// filtered gives a query other state, and leaves out the rows of one second.
func filtered(query string, second int) string {
	return strings.Replace(query, "GROUP BY", fmt.Sprintf("WHERE s <> %d GROUP BY", second), 1)
}

// change replaces what a script declares, and does not wait.
func (o *overlay) change(sql string) {
	o.t.Helper()
	_, err := o.try(sql, apply.Options{Replace: true})
	o.check(err)
}

// awaitChange waits until only the given nodes lack a query's latest change.
func (o *overlay) awaitChange(query string, outdated ...string) {
	o.t.Helper()
	o.await("the change to reach the sites", func() bool {
		q := o.query("hq", query)
		return q.State != status.Starting && slices.Equal(q.Outdated, outdated)
	})
}

func (o *overlay) awaitCutOver(query string, second int64) {
	o.t.Helper()
	var q status.Query
	o.await("the cut-over to be chosen", func() bool {
		q = o.query("hq", query)
		return !q.CutOver.IsZero()
	})
	if q.State != status.Changing || q.CutOver.Unix() != 1767225600+second {
		o.t.Fatalf("it is %s until %s, want second %d", q.State, q.CutOver, second)
	}
}

// awaitDrained waits until only a query's latest version is left.
func (o *overlay) awaitDrained(query string) {
	o.t.Helper()
	o.await("the earlier versions to finish", func() bool {
		q := o.query("hq", query)
		return q.State != status.Changing && len(q.Draining) == 0
	})
}

func (o *overlay) expectNoLoss(query string) {
	o.t.Helper()
	if q := o.query("hq", query); q.Rows.Lost == nil || *q.Rows.Lost != 0 || q.Rows.Late != 0 {
		o.t.Errorf("it reports a loss: %+v, %q", q.Rows, q.Reasons)
	}
}

func TestOpenWindowsAndSessionsOutlastANewSelectListAndSink(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 2)
	o.log("b", 3)
	o.apply(patient + standing("days", "hq", "", counts+" HAVING count(*) > 100") + standing("visits", "hq", "", visits+" HAVING count(*) > 100"))
	o.awaitRead("hq", "days", 3)
	o.awaitRead("hq", "visits", 3)
	o.crash("b")
	edit := strings.NewReplacer("AS n", "AS n, 'new' AS version", ".out", "2.out")
	o.change(edit.Replace(standing("days", "hq", "", counts) + standing("visits", "hq", "", visits)))
	o.awaitChange("visits", "b")
	o.start("b")
	o.log("a", 4, 50)
	o.log("b", 50)
	for _, name := range []string{"days", "visits"} {
		o.expect(name+"2.out", `{"first":1,"n":4,"version":"new"}`)
		o.awaitRead("hq", name, 6)
		o.expectNoLoss(name)
	}
}

func TestRowsThatASiteSpooledBeforeAChangeKeepTheirColumnsAndSink(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a")
	o.log("b")
	o.apply(patient + standing("q", "hq", "", copyAll))
	o.awaitReading("q")
	o.cut("b", emulate.Down)
	o.log("b", 1)
	o.awaitRead("b", "q", 1)
	o.change(strings.Replace(standing("q", "hq", "", "SELECT 'x' || s AS label FROM t"), ".out", "2.out", 1))
	o.awaitChange("q", "b")
	o.log("a", 2)
	o.expect("q2.out", `{"label":"x2"}`) // it does not wait for b

	o.cut("b", emulate.Up)
	o.awaitChange("q")
	o.log("b", 3)
	o.expect("q.out", copies(1)...)
	o.expect("q2.out", `{"label":"x2"}`, `{"label":"x3"}`)
}

func TestAChangedPathReadsTheNewFilesAndNothingTwice(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.log("a-more", 2)
	reading := func(path string) string {
		return strings.Replace(patient, "{node}.jsonl", path, 1) + standing("q", "hq", "", copyAll)
	}
	o.apply(reading("a.jsonl"))
	o.expect("q.out", copies(1)...)
	o.change(reading("a*.jsonl"))
	o.expect("q.out", copies(1, 2)...)
	o.change(reading("a-*.jsonl"))
	o.awaitChange("q")
	o.log("a", 3)
	o.log("a-more", 4)
	o.expect("q.out", copies(1, 2, 4)...)
	o.expectNoLoss("q")
}

func TestVersionsWithOtherWindowsCutOverAtABoundaryOfBoth(t *testing.T) {
	for _, home := range []string{"hq", "b"} {
		t.Run("to "+home, func(t *testing.T) {
			o := newOverlay(t, "a", "b")
			o.log("a", 1, 12)
			o.log("b", 2, 35)
			o.apply(patient + standing("q", "hq", "", counts))
			o.awaitRead("hq", "q", 4)
			o.change(strings.Replace(standing("q", home, "", strings.Replace(counts, "10 s", "15 s", 1)), ".out", "2.out", 1))
			o.awaitCutOver("q", 60)
			o.restart("hq", nil)
			o.log("a", 36, 59, 60, 74, 75)
			o.log("b", 61, 80)
			o.expect("q.out", window(1, 2), window(12, 1), window(35, 2), window(59, 1))
			o.expect("q2.out", window(60, 3))
			o.await("the change to end", func() bool { return o.query("hq", "q").State == status.Running })
			o.expectNoLoss("q")
		})
	}
}

func TestAChangeAwaitsASiteThatIsCutOffAndCountsAllThatItRead(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 2)
	o.cut("b", emulate.Down)
	o.change(standing("q", "hq", "", filtered(counts, 41)))
	o.change(standing("q", "hq", "", filtered(counts, 42)))
	o.log("a", 11, 21)
	o.log("b", 12, 22, 31)
	o.awaitRead("b", "q", 4)
	o.await("the site to be named", func() bool {
		q := o.query("hq", "q")
		return q.State == status.Changing && slices.Equal(q.WaitingFor, []string{"b"})
	})
	o.cut("b", emulate.Up)
	o.awaitCutOver("q", 40)
	o.awaitChange("q")
	o.log("a", 41, 42, 60)
	o.log("b", 43, 60)
	o.expect("q.out", window(1, 2), window(11, 2), window(21, 2), window(31, 1), window(41, 2))
}

func TestSitesThatWaitForNoOtherEachHaveTheirOwnCutOver(t *testing.T) {
	for _, home := range []string{"hq", "a"} {
		t.Run("to "+home, func(t *testing.T) {
			o := newOverlay(t, "a", "b")
			o.log("a", 101)
			o.log("b", 2)
			o.apply(patient + standing("q", "hq", "", counts+", _node"))
			o.awaitRead("hq", "q", 2)
			o.cut("b", emulate.Down)
			o.change(standing("q", home, "", filtered(counts+", _node", 112)))
			o.awaitCutOver("q", 110)
			o.log("a", 102, 111, 112, 121)
			o.log("b", 3, 12)
			o.expect("q.out", window(101, 2), window(111, 1))
			o.awaitRead("b", "q", 3)
			o.await("the change to end without b", func() bool {
				q := o.query("hq", "q")
				return q.State == status.Running && slices.Equal(q.Draining, []string{"b"})
			})
			o.restart("hq", nil)
			o.cut("b", emulate.Up)
			o.awaitChange("q")
			o.log("b", 13, 21, 112, 131)
			want := []string{window(101, 2), window(111, 1), window(2, 2), window(12, 2), window(21, 1)}
			o.await("b's results", func() bool { return len(o.lines("q.out")) >= len(want) })
			o.awaitDrained("q")
			// One that joins now has no cut-over, and so loses no window to one.
			o.log("c", 5, 15)
			o.add("c", nil)
			o.await("c's result", func() bool { return slices.Contains(o.lines("q.out"), window(5, 1)) })
			// The row that the new filter drops is in a result if the home had not chosen b's cut-over by then.
			got := slices.DeleteFunc(o.lines("q.out"), func(line string) bool { return line == window(112, 1) })
			if want = append(want, window(5, 1)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("it wrote %s", got)
			}
		})
	}
}

func TestAChangedQueryOnAPushSourceLetsGoOfItsOldPlace(t *testing.T) {
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.Spool = 400_000 })
	declaration, send := o.pushed()
	o.apply(declaration + standing("q", "hq", "", byPad))
	o.awaitReading("q")
	open := padded(1, 10)
	send(open)
	o.awaitRead("hq", "q", 10)
	o.change(standing("q", "hq", "", filtered(byPad, -1)))
	// This is more than the inbox holds.
	var want []string
	for second := 11; second < 150; second += 10 {
		want, open = append(want, resultsByPad(open)...), padded(second, 300)
		send(open)
	}
	o.expect("q.out", want...)
}

func TestQueriesThatShareWorkChangeTogether(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	both := func(query string) string {
		return standing("every", "hq", "", query) + standing("large", "hq", "", query+" HAVING count(*) > 1")
	}
	o.apply(patient + both(counts))
	o.awaitRead("hq", "every", 1)
	// A wider path keeps the shared state.
	o.log("a-more", 2)
	o.change(strings.Replace(patient, "{node}.jsonl", "{node}*.jsonl", 1) + both(counts))
	o.awaitRead("hq", "every", 2)
	if q := o.query("hq", "every"); o.task("every", "share").Node != "hq" || q.State == status.Changing {
		t.Fatalf("it is %s, with the tasks %+v", q.State, q.Tasks)
	}
	o.change(both(filtered(counts, 12)))
	o.awaitCutOver("every", 10)
	o.log("a", 3, 11, 12, 30)
	o.log("a-more", 30)
	o.expect("every.out", window(1, 3), window(11, 1))
	o.expect("large.out", window(1, 3))
}

func TestOneOfTheQueriesThatShareWorkChangesAlone(t *testing.T) {
	for _, home := range []string{"hq", "a"} {
		t.Run("to "+home, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.log("a", 1)
			o.apply(patient + standing("stays", "hq", "", counts) + standing("q", "hq", "", counts+" HAVING count(*) > 0"))
			o.awaitRead("hq", "q", 1)
			o.change(standing("q", home, "", filtered(counts, 22)))
			o.awaitChange("q")
			o.log("a", 2, 11)
			o.expect("q.out", window(1, 2))
			o.await("the change to end", func() bool { return o.query("hq", "q").State == status.Running })
			o.restart("hq", nil)
			o.log("a", 12, 21, 22, 31)
			o.expect("q.out", window(1, 2), window(11, 2), window(21, 1))
			o.expect("stays.out", window(1, 2), window(11, 2), window(21, 2))
		})
	}
}

func TestAChangeThatWouldLoseSessionsIsRefusedOrCounted(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "hq", "", visits))
	o.awaitRead("hq", "q", 1)
	script := standing("q", "hq", "", filtered(visits, 0))
	if _, err := o.try(script, apply.Options{Replace: true}); err == nil || !strings.Contains(err.Error(), "--discard-state") {
		t.Fatalf("it gave %v", err)
	}
	_, err := o.try(script, apply.Options{Replace: true, DiscardState: true})
	o.check(err)
	o.awaitChange("q")
	o.log("a", 2, 40, 41, 80)
	o.expect("q.out", window(40, 2))
	if q := o.query("hq", "q"); q.Rows.Lost != nil || !strings.Contains(fmt.Sprint(q.Reasons), "--discard-state") {
		t.Errorf("the loss is not reported: %+v, %q", q.Rows, q.Reasons)
	}
}

func TestAChangedLookupFileHoldsForLaterRowsAndKeepsTheWindow(t *testing.T) {
	o := newOverlay(t, "a")
	prices := func(text string) { o.check(os.WriteFile(filepath.Join(o.files, "prices.csv"), []byte(text), 0o644)) }
	prices("k,price\n1,10\n")
	o.log("a", 1)
	script := patient + standing("q", "hq", "",
		"SELECT sum(price) AS total FROM TUMBLE(t, ts, INTERVAL '10 seconds') JOIN 'prices.csv' p ON p.k = s % 2 GROUP BY window_start")
	o.apply(script)
	o.awaitRead("hq", "q", 1)
	prices("k,price\n1,200\n")
	if got, err := o.try(script, apply.Options{}); got != "t unchanged, q_out unchanged, q updated" {
		t.Fatal(got, err)
	}
	o.awaitChange("q")
	o.log("a", 3, 20)
	o.expect("q.out", `{"total":210}`)
}

// Each change leaves the answers as they were, but for a column that says which version gave them.
func TestChangesAmongCrashesGiveEachResultOnce(t *testing.T) {
	const (
		hops  = "SELECT min(s) AS first, count(*) AS n, %d AS v FROM HOP(t, ts, INTERVAL '5 seconds', INTERVAL '10 seconds') WHERE s > -%d GROUP BY window_start"
		each  = "SELECT min(s) AS first, count(*) AS n, %d AS v FROM TUMBLE(t, ts, INTERVAL '10 seconds') WHERE s > -%d GROUP BY window_start"
		pairs = "SELECT x.s, y.s AS next, %d AS v FROM t x JOIN t y ON x._node = 'a' AND y._node = 'b' AND x.s %% 2 = y.s %% 2 " +
			"AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '3 seconds' WHERE x.s > -%d"
		rows = "SELECT s, %d AS v FROM t WHERE s > -%d"
	)
	script := func(version, state int) (sql string) {
		for name, query := range map[string]string{"hops": hops, "pairs": pairs, "copy": rows, "sites": each + ", _node"} {
			sql += standing(name, "hq", "", fmt.Sprintf(query, version, state))
		}
		return sql + standing("local", "{node}", "", fmt.Sprintf(each, version, state))
	}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o, random := newOverlay(t, "a", "b"), rand.New(rand.NewPCG(seed, 0))
			const seconds = 120
			o.apply(patient + script(0, 1))
			version, state := 0, 1
			for s := range seconds {
				o.log("a", s)
				o.log("b", s)
				switch name := []string{"hq", "a", "b"}[random.IntN(3)]; random.IntN(12) {
				case 0:
					version, state = version+1, state+random.IntN(2)
					o.change(script(version, state))
				case 1:
					o.restart(name, nil)
				case 2:
					o.await("the rows to be copied", func() bool { return len(o.lines("copy.out")) >= 2*s })
				}
			}
			o.log("a", 1000)
			o.log("b", 1001)

			want := map[string][]string{"copy.out": copies(1000, 1001), "pairs.out": nil}
			for s := range seconds {
				want["copy.out"] = append(want["copy.out"], copies(s, s)...)
				for next := s; next <= s+2 && next < seconds; next += 2 {
					want["pairs.out"] = append(want["pairs.out"], fmt.Sprintf(`{"s":%d,"next":%d}`, s, next))
				}
			}
			for start := -5; start < seconds; start += 5 {
				want["hops.out"] = append(want["hops.out"], window(max(0, start), 2*(min(start+10, seconds)-max(0, start))))
				if start%10 == 0 {
					want["sites.out"] = append(want["sites.out"], window(start, 10), window(start, 10))
					want["local-a.out"], want["local-b.out"] = append(want["local-a.out"], window(start, 10)), append(want["local-b.out"], window(start, 10))
				}
			}
			column := regexp.MustCompile(`,"v":\d+`)
			for name, lines := range want {
				o.await(fmt.Sprintf("%d lines in %s", len(lines), name), func() bool { return len(o.lines(name)) >= len(lines) })
				got := strings.Fields(column.ReplaceAllString(strings.Join(o.lines(name), " "), ""))
				if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(lines))) {
					t.Errorf("%s has %s", name, o.lines(name))
				}
			}
		})
	}
}
