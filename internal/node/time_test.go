package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func (o *overlay) logNow(site string, offset time.Duration, s int) {
	o.append(site+".jsonl", fmt.Appendf(nil, `{"ts":%q,"s":%d}`+"\n", time.Now().Add(offset).UTC().Format(time.RFC3339Nano), s))
}

func TestAQuietSourceDoesNotStallWindows(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 12)
	o.log("b")
	o.apply(source(", idle_timeout = '1s'") + standing("q", "hq", "", counts))
	// The second window is the last, and closes only because a has gone quiet too.
	o.expect("q.out", window(1, 1), window(12, 1))
}

func TestAnUnreachableSourceIsWaitedForAndNamed(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b", 2)
	byNode := "SELECT _node, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 seconds') GROUP BY window_start, _node"
	o.apply(patient + standing("q", "hq", "", counts) + standing("each", "hq", "", byNode) + standing("soon", "hq", "max_wait = '1s'", counts))
	o.awaitRead("hq", "soon", 2)
	o.cut("b", emulate.Down)
	o.log("a", 30)
	o.log("b", 3, 31)

	o.expect("each.out", `{"_node":"a","n":1}`)
	o.expect("soon.out", `{"first":1,"n":1,"_coverage":0.5}`)
	o.await("b to be named", func() bool {
		q := o.query("hq", "q")
		return q.State == status.Waiting && slices.Equal(q.WaitingFor, []string{"b"})
	})
	o.expect("q.out")

	o.cut("b", emulate.Up)
	o.expect("q.out", window(1, 3))
	o.expect("each.out", `{"_node":"a","n":1}`, `{"_node":"b","n":2}`)
	o.await("b's rows to count as late", func() bool { return o.query("hq", "soon").Rows.Late == 2 })
	o.expect("soon.out", `{"first":1,"n":1,"_coverage":0.5}`)
}

func TestAStampFromTheFutureIsRejectedAndItsNodeNamed(t *testing.T) {
	o := newOverlay(t, "a")
	o.logNow("a", 0, 1)
	o.logNow("a", 24*time.Hour, 2)
	o.logNow("a", 0, 3)
	o.apply(patient + standing("q", "hq", "", copyAll) + standing("windows", "hq", "", counts))
	o.expect("q.out", copies(1, 3)...)
	o.awaitRead("hq", "windows", 3)
	q := o.query("hq", "windows")
	if q.Rows.Rejected != 1 || q.Rows.Late != 0 || len(q.Problems) == 0 || !strings.HasPrefix(q.Problems[0], "a: ") {
		t.Errorf("got %+v, %q", q.Rows, q.Problems)
	}
}

func TestANodeThatJoinsLaterStartsAtTheQuerysWatermark(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 15)
	o.apply(patient + standing("q", "hq", "", counts) + standing("copy", "hq", "", copyAll))
	o.expect("q.out", window(1, 1))

	o.log("b", 2, 16, 25)
	o.add("b", nil)
	o.awaitRead("hq", "q", 5)
	o.log("a", 26)
	o.expect("q.out", window(1, 1), window(15, 2))
	o.expect("copy.out", copies(1, 15, 2, 16, 25, 26)...)
	if late := o.query("hq", "q").Rows.Late; late != 1 {
		t.Errorf("%d rows were late, want 1", late)
	}
}

func TestRevokingANodeStopsWindowsWaitingForIt(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 15)
	o.log("b", 2)
	o.apply(patient + standing("q", "hq", "", counts))
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.expect("q.out", window(1, 1))
	o.await("the status to say that rows may be lost", func() bool { return o.query("hq", "q").Rows.Lost == nil })
}
