package node_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// withEdges starts hq, and sites that join with a plain token.
func withEdges(t *testing.T, sites ...string) *overlay {
	o := newOverlay(t)
	for _, site := range sites {
		o.log(site)
		o.add(site, func(c *node.Config) {
			var err error
			c.Join, err = o.nodes["hq"].Token(time.Hour, identity.Edge, nil)
			o.check(err)
		})
	}
	return o
}

func (o *overlay) awaitMergeOn(query, host string) {
	o.t.Helper()
	o.await("the merge to be on "+host, func() bool {
		return slices.ContainsFunc(o.query("hq", query).Tasks, func(t status.Task) bool { return t.ID == "merge-1" && t.Node == host })
	})
}

func TestAnEdgeNodeHasAMergeOnlyWhileItIsPinnedThere(t *testing.T) {
	o := withEdges(t, "a", "b")
	hq := o.nodes["hq"]
	o.check(hq.Drain(t.Context(), "hq"))
	o.apply(patient + standing("q", "hq", "", counts))
	var want []string
	closeWindowOn := func(host string) {
		t.Helper()
		o.awaitMergeOn("q", host)
		first := 10*len(want) + 1
		for _, site := range []string{"a", "b"} {
			o.log(site, first, first+10)
		}
		want = append(want, window(first, min(4, 2+2*len(want))))
		o.expect("q.out", want...)
	}
	closeWindowOn("hq") // drained, but there is no host

	o.check(hq.SetTrust("a", identity.Host))
	closeWindowOn("a")
	o.check(hq.SetTrust("a", identity.Edge))
	closeWindowOn("hq")

	o.check(hq.SetTrust("b", identity.Host))
	o.check(hq.Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "b"}))
	o.check(hq.SetTrust("b", identity.Edge))
	closeWindowOn("b")
	o.check(hq.Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "a"}))
	closeWindowOn("a")
	o.check(hq.Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Unpin: true}))
	closeWindowOn("hq")
}

func TestTrustThatEndsWhileTheHomeIsCutOffLosesNoRow(t *testing.T) {
	o := withEdges(t, "a")
	hq := o.nodes["hq"]
	o.add("b", func(c *node.Config) { c.Labels = nil })
	o.add("c", func(c *node.Config) { c.Labels = nil })
	o.check(errors.Join(hq.Drain(t.Context(), "hq"), hq.Drain(t.Context(), "c")))
	o.apply(patient + standing("q", "c", "", counts))
	o.log("a", 1, 11)
	o.expect("q.out", window(1, 1))
	o.awaitMergeOn("q", "b")

	o.check(hq.SetTrust("c", identity.Edge)) // a sink's node needs no trust
	o.cut("c", "down")
	o.check(hq.SetTrust("b", identity.Edge))
	o.await("the source to hear", func() bool {
		return slices.ContainsFunc(o.nodes["a"].Members(), func(m membership.Member) bool { return m.Name == "b" && !m.Host })
	})
	o.log("a", 21)
	o.cut("c", "up")
	o.expect("q.out", window(1, 1), window(11, 1))
	o.awaitMergeOn("q", "c")
}

func TestAnEdgeNodeHoldsNoSharedResultForAnother(t *testing.T) {
	o := withEdges(t, "a", "b")
	o.apply(live + standing("first", "a", "", counts) + standing("second", "hq", "", counts+" HAVING count(*) > 1"))
	o.awaitReading("second")
	for _, task := range o.query("hq", "second").Tasks {
		if task.Kind != "source" && task.Node != "hq" {
			t.Errorf("%s is on %s", task.ID, task.Node)
		}
	}
}

func TestSharedWorkLeavesANodeThatBecomesAnEdgeNode(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a")
	o.log("b")
	o.apply(live + standing("first", "a", "", counts) + standing("second", "hq", "", counts+" HAVING count(*) > 1"))
	o.awaitReading("first")
	o.awaitReading("second")
	if on := o.task("second", "share").Node; on != "a" {
		t.Skipf("the round trips, as measured on this busy machine, put the shared work on %q", on)
	}
	var want []string
	closeWindow := func() {
		first := 10*len(want) + 1
		for _, site := range []string{"a", "b"} {
			o.log(site, first, first+10)
		}
		want = append(want, window(first, min(4, 2+2*len(want))))
		o.expect("first.out", want...)
		o.expect("second.out", want...)
	}
	closeWindow()
	o.check(o.nodes["hq"].SetTrust("a", identity.Edge))
	o.await("the work to leave", func() bool {
		closeWindow()
		q := o.query("hq", "second")
		return q.State == status.Running && !slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return t.Kind != "source" && t.Node == "a" })
	})
	closeWindow()
}

func TestOnlyAnAdminSetsTrustAndStatusShowsIt(t *testing.T) {
	o := withEdges(t, "a")
	o.add("b", nil)
	if err := o.nodes["a"].SetTrust("a", identity.Host); !errors.Is(err, node.ErrNotAdmin) {
		t.Errorf("an edge node made itself a host: %v", err)
	}
	for name, trust := range map[string]identity.Trust{"hq": identity.Edge, "a": identity.Admin, "nobody": identity.Host} {
		if err := o.nodes["hq"].SetTrust(name, trust); !errors.As(err, new(*node.InputError)) {
			t.Errorf("making %s %s: %v", name, trust, err)
		}
	}
	var got []string
	for _, n := range o.status("hq").Nodes {
		got = append(got, n.Name+" "+n.Trust)
	}
	if want := []string{"a edge", "b host", "hq admin"}; !slices.Equal(got, want) {
		t.Errorf("the nodes are %q, want %q", got, want)
	}
}

func TestTheRecoveryKeyMovesTheAuthorityWhileAQueryRuns(t *testing.T) {
	o := withEdges(t, "a", "b")
	key, err := o.nodes["hq"].NewRecoveryKey()
	o.check(err)
	o.apply(patient + standing("q", "a", "", counts))
	o.log("a", 1, 11)
	o.log("b", 2, 12)
	o.expect("q.out", window(1, 2))
	notHeard := func(want ...string) {
		t.Helper()
		o.await("the others to hear", func() bool { return slices.Equal(o.status("a").Authority.NotHeard, want) })
	}

	o.crash("b")
	o.crash("hq")
	o.check(o.nodes["a"].ReplaceAuthority(key + "\r\n"))
	notHeard("b", "hq")
	o.crash("a")
	o.start("a")
	o.start("b")
	notHeard("hq")
	o.start("hq")
	notHeard()
	if _, err := o.nodes["hq"].Token(time.Hour, identity.Admin, nil); !errors.Is(err, node.ErrNotAdmin) {
		t.Errorf("the former admin made a token: %v", err)
	}
	o.check(o.nodes["a"].Revoke(t.Context(), "hq"))
	o.log("a", 21)
	o.log("b", 22)
	o.expect("q.out", window(1, 2), window(11, 2))

	token, err := o.nodes["a"].Token(time.Hour, identity.Admin, nil)
	o.check(err)
	o.configs["c"] = node.Config{Dir: t.TempDir(), Name: "c", Listen: o.net.Address("c"), Join: token, Files: connector.AnyFiles(o.files), Log: o.configs["a"].Log}
	o.start("c")
	o.crash("c")
	o.start("c")
	o.check(o.nodes["c"].SetTrust("b", identity.Host))
	o.await("a new admin's word to spread", func() bool {
		return slices.ContainsFunc(o.nodes["b"].Members(), func(m membership.Member) bool { return m.Name == "b" && m.Host })
	})
}

func TestASourceServesAnEdgeNodeOnlyIfItIsNamed(t *testing.T) {
	o := withEdges(t, "a", "b", "c")
	o.apply(patient + standing("q", "c", "", counts))
	o.log("a", 1)
	o.awaitRead("hq", "q", 1)
	serves := func(name string) bool { return o.nodes["a"].CheckTrust("q", protocol.Task{Node: name}) == nil }
	for name, want := range map[string]bool{"hq": true, "a": true, "c": true, "b": false, "unknown": false} {
		if serves(name) != want {
			t.Errorf("that a would send its rows to %s is %t", name, !want)
		}
	}
	pin := func() {
		o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "b"}))
		o.await("a to serve b", func() bool { return serves("b") })
	}

	// Whatever layout b has kept, the source knows that the pin has ended.
	pin()
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Unpin: true}))
	o.await("a to refuse b", func() bool { return !serves("b") })

	// A thief may have made the pin.
	pin()
	key, err := o.nodes["hq"].NewRecoveryKey()
	o.check(err)
	o.check(o.nodes["hq"].ReplaceAuthority(key))
	o.await("a to refuse b", func() bool { return !serves("b") })
	for _, site := range []string{"a", "b", "c"} {
		o.log(site, 11)
	}
	o.expect("q.out", window(1, 1))
}
