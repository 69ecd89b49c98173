package node_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestASiteThatJoinsDuringAChangeCountsInBothVersions(t *testing.T) {
	for name, query := range map[string]string{"together": counts, "apart": counts + ", _node"} {
		t.Run(name, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.log("a", 1)
			o.apply(patient + standing("q", "hq", "", query))
			o.awaitRead("hq", "q", 1)
			o.change(standing("q", "hq", "", filtered(query, 12)))
			o.awaitChange("q")
			if query == counts {
				o.awaitCutOver("q", 10)
			}
			o.log("b", 2, 11, 21)
			o.add("b", nil)
			if query == counts {
				o.awaitRead("hq", "q", 4)
			}
			o.log("a", 13, 31)
			o.log("b", 32)
			if query == counts {
				o.expect("q.out", window(1, 2), window(11, 2), window(21, 1))
			} else {
				o.expect("q.out", window(1, 1), window(2, 1), window(11, 1), window(13, 1), window(21, 1))
			}
		})
	}
}

func TestASecondChangeKeepsTheVersionWhoseHomeIsDown(t *testing.T) {
	o := newOverlay(t, "a", "b")
	pop := strings.Replace(patient, "role=pop", "name=a", 1)
	o.log("a", 1)
	o.apply(pop + standing("q", "b", "", counts))
	o.awaitRead("hq", "q", 1)
	o.change(standing("q", "hq", "", filtered(counts, 12)))
	o.awaitCutOver("q", 10)
	o.crash("b")
	o.restart("hq", nil)
	o.awaitChange("q", "b")
	if q := o.query("hq", "q"); q.State != status.Changing {
		t.Errorf("it is %s, waiting for %s", q.State, q.WaitingFor)
	}
	o.change(standing("q", "hq", "", filtered(counts, 12)+" HAVING count(*) > 0"))
	o.start("b")
	o.log("a", 2, 11, 12, 21)
	o.expect("q.out", window(1, 2), window(11, 1))
}

func TestAChangeLeavesOutTheWindowThatTheFirstVersionBeganIn(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(live + standing("q", "hq", "", counts))
	o.awaitReading("q")
	o.change(standing("q", "hq", "", filtered(counts, 0)))
	o.await("the new version to have its place", func() bool {
		q := o.query("hq", "q")
		return q.State == status.Running || !q.CutOver.IsZero()
	})
	o.log("a", 2, 11, 21)
	o.expect("q.out", window(11, 1))
}

func TestAChangeThatMendsTheSinkDoesNotWaitForTheBrokenOne(t *testing.T) {
	broken := strings.NewReplacer("'q.out', format = 'json'", "'old.csv', format = 'csv'")
	for _, steps := range []string{"one", "two"} {
		t.Run(steps, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.log("a", 1, 11)
			o.append("old.csv", []byte("other,columns\n"))
			o.change(patient + broken.Replace(standing("q", "hq", "", counts)))
			failing := func() bool { return len(o.task("q", "sink").Problems) > 0 }
			o.await("the sink to fail", failing)
			o.awaitRead("hq", "q", 2)
			if steps == "two" {
				o.change(broken.Replace(standing("q", "hq", "", filtered(counts, 22))))
				o.awaitChange("q")
				o.await("the sink to fail again", failing)
			}
			o.change(standing("q", "hq", "", filtered(counts, 22)))
			o.awaitCutOver("q", 20)
			o.log("a", 12, 21, 22, 31)
			o.expect("q.out", window(1, 1), window(11, 2), window(21, 1))
		})
	}
}

func TestApplyingAChangeAgainFreesItFromASinkThatHasBrokenSince(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + strings.Replace(standing("q", "hq", "", counts), "'q.out', format = 'json'", "'old.csv', format = 'csv'", 1))
	o.awaitRead("hq", "q", 1)
	script := standing("q", "hq", "", filtered(counts, 12))
	o.change(script)
	o.awaitCutOver("q", 10)
	o.append("old.csv", []byte("other,columns\n"))
	o.log("a", 11, 12, 21)
	o.await("the sink to fail", func() bool { return len(o.task("q", "sink").Problems) > 0 })
	o.change(script)
	o.expect("q.out", window(1, 1), window(11, 1))
}

func TestAStandbyComesAndGoesWithAChange(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 2)
	for _, recovery := range []string{"standby", "replay"} {
		o.change(standing("q", "hq", "recovery = '"+recovery+"'", counts))
		o.await("recovery by "+recovery, func() bool {
			q := o.query("hq", "q")
			return q.State == status.Running && slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return t.StandbyOf != "" }) == (recovery == "standby")
		})
	}
	o.log("a", 11)
	o.log("b", 11)
	o.expect("q.out", window(1, 2))
}

func TestAPathThatIsTakenBackReadsNothingTwice(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.log("other", 2)
	reading := func(path string) string {
		return strings.Replace(patient, "{node}.jsonl", path, 1) + standing("q", "hq", "", copyAll)
	}
	o.apply(reading("a.jsonl"))
	o.expect("q.out", copies(1)...)
	o.change(reading("other.jsonl"))
	o.expect("q.out", copies(1, 2)...)
	o.log("a", 3)
	o.restart("a", nil)
	o.change(reading("a.jsonl"))
	o.expect("q.out", copies(1, 2, 3)...)
}

func TestASiteThatAChangeLeavesOutFinishesItsOpenWindow(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts) + standing("l", "{node}", "", counts))
	o.awaitRead("hq", "q", 2)
	o.awaitRead("hq", "l", 2)
	o.change(strings.Replace(patient, "role=pop", "name=a", 1) + standing("q", "hq", "", counts) + standing("l", "{node}", "", counts))
	o.awaitCutOver("q", 10)
	o.awaitChange("l")
	o.log("a", 11, 21)
	o.log("b", 12)
	o.expect("q.out", window(1, 2), window(11, 1))
	o.expect("l-a.out", window(1, 1), window(11, 1))
	o.expect("l-b.out", window(2, 1))
}

func TestANewVersionDoesNotStopASenderBeforeAFarCutOver(t *testing.T) {
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.Spool = 400_000 })
	declaration, send := o.pushed()
	o.apply(declaration + standing("q", "hq", "", strings.Replace(counts, "10 s", "200 s", 1)))
	o.awaitReading("q")
	send(padded(1, 10))
	o.awaitRead("hq", "q", 10)
	o.change(standing("q", "hq", "", byPad))
	o.awaitCutOver("q", 200)
	// This is more than the spool and the inbox hold.
	for second := 11; second < 200; second += 20 {
		send(padded(second, 600))
	}
	o.restart("a", nil)
	after := padded(201, 10)
	send(after)
	send(padded(211, 1))
	o.expect("q.out", append(resultsByPad(after), window(1, 10+10*600))...)
}

func TestUnderMaxWaitAChangePassesOverASiteAndCountsItsRowsAsLate(t *testing.T) {
	const options = "max_wait = '100ms'"
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", options, counts))
	o.awaitRead("hq", "q", 2)
	o.cut("b", emulate.Down)
	o.log("b", 3, 12, 13, 22)
	o.awaitRead("b", "q", 5)
	o.change(standing("q", "hq", options, filtered(counts, 12)))
	o.awaitCutOver("q", 10)
	o.log("a", 11, 12, 21)
	o.await("a result of the new version", func() bool {
		return slices.Contains(o.lines("q.out"), `{"first":11,"n":1,"_coverage":0.5}`)
	})
	o.restart("hq", nil)
	o.cut("b", emulate.Up)
	o.awaitDrained("q")
	// The row of second 2 is in the first result if it was sent before the link went down.
	late := int64(5)
	if slices.Contains(o.lines("q.out"), `{"first":1,"n":2,"_coverage":0.5}`) {
		late--
	}
	o.await("the rows to be counted", func() bool {
		rows := o.query("hq", "q").Rows
		return rows.Late == late && rows.Lost != nil
	})
	o.log("b", 23, 31)
	o.log("a", 31)
	o.await("the window that was open", func() bool { return len(o.lines("q.out")) == 3 })
	if last := o.lines("q.out")[2]; !strings.HasSuffix(last, `"_coverage":0.5}`) {
		t.Errorf("a window that lacks the row of second 22 is %s", last)
	}
}

func TestAChangeWithNoStateWaitsForNoSite(t *testing.T) {
	script := func(home, query string) string { return patient + standing("q", home, "", query) }
	for name, changed := range map[string]string{
		"fewer nodes":              strings.Replace(script("hq", copyAll), "role=pop", "name=a", 1),
		"a moved sink and a limit": script("a", copyAll+" LIMIT 100"),
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverlay(t, "a", "b")
			o.log("a", 1)
			o.log("b")
			o.apply(script("hq", copyAll))
			o.expect("q.out", copies(1)...)
			o.awaitReading("q")
			o.cut("b", emulate.Down)
			o.log("b", 2)
			o.awaitRead("b", "q", 1)
			o.change(changed)
			o.await("only b to be left", func() bool { return slices.Equal(o.query("hq", "q").Draining, []string{"b"}) })
			o.log("a", 3)
			o.expect("q.out", copies(1, 3)...)
			// The first version must outlast another change.
			o.change(strings.Replace(changed, "SELECT s", "SELECT s + 0 AS s", 1))
			o.log("a", 4)
			o.expect("q.out", copies(1, 3, 4)...)
			o.cut("b", emulate.Up)
			o.expect("q.out", copies(1, 2, 3, 4)...)
			o.awaitDrained("q")
			o.expectNoLoss("q")
		})
	}
}

func TestDiscardingStateDuringAChangeRepeatsNoWindow(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 2)
	// The old version goes on while the new one's home is down.
	o.add("c", func(c *node.Config) { c.Labels = nil })
	o.crash("c")
	o.change(standing("q", "c", "", filtered(counts, 0)))
	o.awaitChange("q")
	o.log("a", 11, 21)
	o.log("b", 12, 22)
	o.expect("q.out", window(1, 2), window(11, 2))
	_, err := o.try(standing("q", "hq", "", visits), apply.Options{Replace: true, DiscardState: true})
	o.check(err)
	o.await("the loss to be counted", func() bool { return o.query("hq", "q").Rows.Lost == nil })
	o.awaitDrained("q")
	o.expect("q.out", window(1, 2), window(11, 2))
}

func TestGaugesAreServedThroughAChange(t *testing.T) {
	o, address := newOverlay(t, "a"), connectortest.FreeAddress(t)
	script := func(query string) string {
		return patient + "CREATE SINK web WITH (connector = 'prometheus', address = '" + address + "', node = 'hq'); CREATE QUERY q INTO web AS " + query
	}
	awaitGauge := func(line string) {
		t.Helper()
		o.await(line, func() bool {
			response, err := http.Get("http://" + address + "/metrics")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return strings.Contains(string(body), line+"\n")
		})
	}
	o.log("a", 1, 11)
	o.apply(script(counts))
	awaitGauge("web_first 1")
	o.change(script(filtered(counts, 21)))
	o.awaitCutOver("q", 20)
	awaitGauge("web_first 1")
	o.log("a", 21, 22)
	o.awaitDrained("q")
	awaitGauge("web_first 11")
	o.log("a", 31)
	awaitGauge("web_first 22")
}
