package node_test

import (
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestAQueryThatMatchedNoNodeCanBeReplaced(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 11)
	queries := standing("q", "hq", "", counts) + standing("copy", "hq", "", copyAll)
	o.apply(strings.Replace(patient, "role=pop", "role=typo", 1) + queries)
	o.apply(patient + queries)
	o.expect("q.out", window(1, 1))
	o.expect("copy.out", copies(1, 11)...)
}

func TestASinkThatCannotBeWrittenCanBeReplaced(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.append("old.csv", []byte("other,columns\n"))
	script := patient + standing("q", "hq", "", copyAll)
	_, err := o.try(strings.Replace(script, "'q.out', format = 'json'", "'old.csv', format = 'csv'", 1), apply.Options{})
	o.check(err)
	o.awaitRead("hq", "q", 1)
	o.apply(script)
	o.log("a", 2)
	o.expect("q.out", copies(1, 2)...)
}

func TestAReplacedQueryWithNoRowsLeavesItsSinkAlone(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a")
	asCSV := func(query string) string {
		return patient + strings.Replace(standing("q", "hq", "", query), "'json'", "'csv'", 1)
	}
	o.apply(asCSV("SELECT s AS old FROM t"))
	o.apply(asCSV(copyAll))
	o.awaitChange("q")
	o.log("a", 1)
	o.expect("q.out", "s", "1")
	o.crash("hq")
	o.start("hq")
	o.log("a", 2)
	o.expect("q.out", "s", "1", "2")
}

func TestASiteThatMissesTwoReplacementsRepeatsNothing(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "{node}", "", copyAll))
	o.expect("q-a.out", copies(1)...)
	o.crash("a")
	for _, query := range []string{copyAll + " WHERE s > 0", "SELECT -s AS s FROM t"} {
		_, err := o.try(standing("q", "{node}", "", query), apply.Options{Replace: true})
		o.check(err)
	}
	o.start("a")
	o.awaitChange("q")
	o.log("a", 2)
	o.expect("q-a.out", copies(1, -2)...)
}

func TestACutOverIsBeyondAFileThatIsAheadOfTheOthers(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a-slow", 1)
	o.log("a-fast", 25)
	both := strings.Replace(patient, "{node}.jsonl", "{node}-*.jsonl", 1)
	o.apply(both + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 2)
	o.apply(standing("q", "hq", "", filtered(counts, 0)))
	o.awaitCutOver("q", 30)
	o.log("a-slow", 26, 31, 41)
	o.log("a-fast", 42)
	o.expect("q.out", window(1, 1), window(25, 2), window(31, 1))
}

func TestRevokingTheLastSiteThatAQueryWaitsForEndsIt(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	o.crash("b")
	o.apply(source(", follow = false") + standing("q", "hq", "", copyAll))
	o.expect("q.out", copies(1)...)
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.await("the query to finish", func() bool { return o.query("hq", "q").State == status.Finished })
	o.crash("hq")
	o.start("hq")
	o.await("the loss to be remembered", func() bool {
		q := o.query("hq", "q")
		return q.State == status.Finished && q.Rows.Lost == nil
	})
}

// tune changes the options of q, which counts.
func (o *overlay) tune(options string) {
	o.t.Helper()
	if got, err := o.try(standing("q", "hq", options, counts), apply.Options{}); got != "q_out unchanged, q updated" {
		o.t.Fatal(got, err)
	}
}

func (o *overlay) awaitWeight(weight float64) {
	o.t.Helper()
	for name := range o.nodes {
		o.await("the change to reach "+name, func() bool { return o.query(name, "q").Weight == weight && o.nodes[name].WeightInForce("q") == weight })
	}
}

func TestMaxWaitCanBeSetAndUnsetWhileAQueryRuns(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 11)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.awaitRead("hq", "q", 3)
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "a"}))
	o.cut("b", emulate.Down)
	o.tune("max_wait = '200ms'")
	partial := `{"first":1,"n":1,"_coverage":0.5}`
	o.expect("q.out", partial)

	o.cut("b", emulate.Up)
	o.tune("weight = 2")
	o.awaitWeight(2)
	o.log("a", 21)
	o.log("b", 12, 22)
	o.expect("q.out", partial, window(11, 2))
}
