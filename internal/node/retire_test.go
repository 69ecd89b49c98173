package node_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
)

func (o *overlay) retirement(name string) status.Retirement {
	for _, n := range o.status("hq").Nodes {
		if n.Name == name && n.Retirement != nil {
			return *n.Retirement
		}
	}
	return status.Retirement{}
}

// retire asks a node to leave, and stops it once it has heard that it may.
func (o *overlay) retire(name string) {
	o.t.Helper()
	o.check(o.nodes["hq"].Retire(name))
	o.await(name+" to be retired", func() bool {
		select {
		case <-o.nodes[name].Retired():
			return o.retirement(name).Done
		default:
			return false
		}
	})
	o.nodes[name].Close()
	delete(o.nodes, name)
}

func (o *overlay) awaitRetirementWaiting(name, what string) {
	o.t.Helper()
	o.await(name+" to wait for "+what, func() bool { return mentions(o.retirement(name).WaitingFor, what) })
}

func TestARetiredSitesRowsCountInEveryKindOfQuery(t *testing.T) {
	const (
		sessions = "SELECT min(s) AS first, count(*) AS n FROM SESSION(t, ts, INTERVAL '3 seconds') GROUP BY window_start"
		pairs    = "SELECT y.s FROM t x JOIN t y ON x._node = 'a' AND y._node = 'b' AND x.s % 2 = y.s % 2 AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '2 seconds'"
	)
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 2)
	o.log("b", 3)
	o.apply(patient + standing("copy", "hq", "", copyAll) + standing("q", "hq", "", counts) + standing("large", "hq", "", counts+" HAVING count(*) > 2") +
		standing("standby", "hq", "recovery = 'standby'", counts) + standing("sessions", "hq", "", sessions) + standing("pairs", "hq", "", pairs) +
		standing("sites", "hq", "", counts+", _node") + standing("local", "{node}", "", counts))
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "a"}))
	o.refused(o.nodes["hq"].Retire("hq"), "only admin")

	// It is asked while it is down, with rows that it has not read, and the home restarts before it has gone.
	o.crash("a")
	o.log("a", 14, 25)
	o.check(o.nodes["hq"].Retire("a"))
	o.awaitRetirementWaiting("a", "a to")
	o.refused(o.nodes["hq"].Uncordon("a"), "being retired")
	o.restart("hq", nil)
	o.start("a")
	o.retire("a")
	o.expect("copy.out", copies(1, 2, 3, 14, 25)...)
	o.expect("local-a.out", window(1, 2), window(14, 1), window(25, 1))
	o.expect("sites.out", window(1, 2), window(14, 1), window(25, 1))

	o.restart("hq", nil)
	o.log("b", 15, 16)
	o.expect("q.out", window(1, 3))
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "b"}))
	o.log("b", 27, 100)
	for _, name := range []string{"q", "standby", "sessions"} {
		o.expect(name+".out", window(1, 3), window(14, 3), window(25, 2))
		o.await(name+" to count each row once", func() bool { return o.query("hq", name).Rows.Read == 9 })
	}
	o.expect("large.out", window(1, 3), window(14, 3))
	o.expect("pairs.out", copies(3, 16, 27)...)
	for _, q := range o.status("hq").Queries {
		o.expectNoLoss(q.Name)
	}

	o.check(o.nodes["hq"].Retire("a"))
	if _, err := node.Start(t.Context(), o.configs["a"]); !errors.Is(err, node.ErrRetired) {
		t.Errorf("starting it again gave %v", err)
	}
}

func TestTheLastSiteDeliversItsInboxAndItsOpenWindowsAndAnotherCanJoin(t *testing.T) {
	o := newOverlay(t, "a")
	declaration, send := o.pushed()
	o.apply(declaration + standing("q", "hq", "", counts) + standing("copy", "hq", "", copyAll))
	rows := func(seconds ...int) (lines []byte) {
		for _, s := range seconds {
			lines = fmt.Appendf(lines, `{"ts":"2026-01-01T00:00:%02dZ","s":%d}`+"\n", s, s)
		}
		return lines
	}
	send(rows(1, 2, 11))
	o.retire("a")
	o.expect("q.out", window(1, 2), window(11, 1))
	o.expect("copy.out", copies(1, 2, 11)...)
	o.add("b", nil)
	send(rows(21, 31))
	o.expect("q.out", window(1, 2), window(11, 1), window(21, 1))
	for _, q := range o.status("hq").Queries {
		o.expectNoLoss(q.Name)
	}
}

func TestChangesAroundARetirementKeepEveryWindowWhole(t *testing.T) {
	o := newOverlay(t, "a", "b", "c")
	script := func(version int, at string) string {
		query := strings.Replace(counts, "GROUP BY", fmt.Sprintf("WHERE s > -%d GROUP BY", version), 1)
		return patient + standing("q", at, "", query) + standing("sites", "hq", "", query+", _node") + standing("local", "{node}", "", query)
	}
	o.log("a", 1)
	o.log("b", 2)
	o.log("c", 3)
	o.apply(script(1, "c"))
	o.refused(o.nodes["hq"].Retire("c"), "the home of q")
	o.awaitRead("hq", "q", 3)

	// Its sink moves away, and the old version has yet to reach the cut-over.
	o.change(script(2, "hq"))
	o.await("the cut-over to be chosen", func() bool { return !o.query("hq", "q").CutOver.IsZero() })
	const far = 10_000
	o.log("c", 13, far+3)
	o.check(o.nodes["hq"].Retire("c"))
	o.awaitRetirementWaiting("c", "q to reach its cut-over")
	all, each := []string{window(1, 3), window(far+1, 3)}, []string{window(3, 1), window(13, 1), window(far+3, 1)}
	o.expect("local-c.out", each...)
	each = append(each, window(1, 1), window(2, 1), window(far+1, 1), window(far+2, 1))
	for s := 10; s < far && !o.retirement("c").Done; s += 10 {
		o.log("a", s+1)
		o.log("b", s+2)
		all, each = append(all, window(s+1, 2)), append(each, window(s+1, 1), window(s+2, 1))
		time.Sleep(100 * time.Millisecond)
	}
	all[2] = window(11, 3)
	o.retire("c")

	// Only the version that runs now has its last row.
	o.change(script(3, "hq"))
	o.await("the cut-over to be chosen", func() bool { return !o.query("hq", "q").CutOver.IsZero() })
	o.log("a", far+1, 2*far)
	o.log("b", far+2, 2*far)
	o.expect("q.out", all...)
	o.expect("sites.out", each...)
	for _, q := range o.status("hq").Queries {
		o.expectNoLoss(q.Name)
	}
}

func TestAFormerHomeIsRetiredThoughItKeptSharedWork(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	script := func(at string) string {
		return patient + standing("every", at, "", counts) + standing("large", at, "", counts+" HAVING count(*) > 1")
	}
	o.log("a", 1, 2, 11)
	o.apply(script("b"))
	o.expect("every.out", window(1, 2))
	o.expect("large.out", window(1, 2))
	o.apply(script("hq"))
	o.check(o.nodes["hq"].Retire("b"))
	o.awaitCutOver("every", 20)
	o.awaitCutOver("large", 20)
	o.log("a", 12, 21)
	o.retire("b")
	o.log("a", 31)
	o.expect("every.out", window(1, 2), window(11, 2), window(21, 1))
	o.expect("large.out", window(1, 2), window(11, 2))
	o.expectNoLoss("every")
	o.expectNoLoss("large")
}
