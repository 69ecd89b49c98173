package home

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

func newUrgentRig(t *testing.T) *shortRig {
	r := newShortRig(t, func([]place.Node) {})
	r.urgent = true
	return r
}

func TestAPausedSourceHasATaskMovedAtTheFirstReview(t *testing.T) {
	r := newUrgentRig(t)
	r.run(reviewInterval, anyHost(), r.on("near", "link to near on a"))
	r.want(t, "next: the link from a to near was too thin")
}

func TestAHeavyStateMovesOnlyOnceTheShortageHasLasted(t *testing.T) {
	r := newUrgentRig(t)
	r.state = lightState + 100_000 // half a minute of its traffic
	r.run(reviewInterval, anyHost(), r.on("near", "link to near on a"))
	r.urgent = false
	r.run(20*time.Second, anyHost(), r.on("near", "link to near on a"))
	r.want(t)
	r.run(10*time.Second, anyHost(), r.on("near", "link to near on a"))
	r.want(t, "next: the link from a to near was too thin")
}

func TestAPausedSourceThatNoHostCouldHelpIsRefusedWithoutProbes(t *testing.T) {
	for name, c := range map[string]struct {
		bottleneck string
		arrange    func(*shortRig)
	}{
		"a relay has shown a second link to be thin": {"link to near on a", func(r *shortRig) { r.thinTo = []string{"b"} }},
		"the other source has a small uplink":        {"uplink on a", func(r *shortRig) { r.shortages.setBudget("b", 1500) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newUrgentRig(t)
			c.arrange(r)
			r.run(reviewInterval, anyHost(), r.on("near", c.bottleneck))
			if r.want(t); r.probes > 0 {
				t.Errorf("it measured %d pairs", r.probes)
			}
		})
	}
}

func TestATaskDoesNotMoveBehindAnUplinkThatItsOutputWouldFill(t *testing.T) {
	report := merge.Report{Sent: task.Flow{Rate: 600}, Yield: 0.6, Received: map[string]task.Flow{"a": {Rate: 1000}}}
	layout := &protocol.Layout{Tasks: []protocol.Task{{ID: "a", Node: "a"}, {ID: "join", Node: "near", Inputs: []string{"a"}}, {ID: "sink", Node: "hq", Inputs: []string{"join"}}}}
	for share, want := range map[float64]string{0.8: "a", 0.4: ""} {
		r := newUrgentRig(t)
		r.shortages.add(r.now, source.Shortfall{Task: "a", Shortfall: admit.Shortfall{Share: share, Delivered: 1000, Bottleneck: bottleneckOf("uplink on a")}})
		request := ReviewRequest{Task: "join", Allowed: anyHost(), Urgent: true, Shortage: r.shortages.assess(r.now, layout, nil)}
		if got := r.reviewer.Propose(r.placer, layout, report, request, r.now).Hosts["join"]; got != want {
			t.Errorf("with %v of its input, it moved to %q, want %q", share, got, want)
		}
	}
}

func TestAShortfallIsOutdatedByAMoveButNotByANewStandby(t *testing.T) {
	layout := &protocol.Layout{Tasks: []protocol.Task{
		{ID: "a", Kind: protocol.KindSource, Epoch: 1}, {ID: "merge", Kind: protocol.KindMerge, Epoch: 3},
		{ID: "standby", Kind: protocol.KindMerge, StandbyOf: "merge", Epoch: 4}, {ID: "sink", Kind: protocol.KindSink, Epoch: 4},
	}}
	for version, want := range map[uint64]bool{0: false, 2: true, 3: false} {
		if got := predates(source.Shortfall{Shortfall: admit.Shortfall{Layout: version}}, layout); got != want {
			t.Errorf("a shortfall of version %d: %v, want %v", version, got, want)
		}
	}
}

// urgentReviewOn has a merge of a and b on a host, whose sources each offer 2000 bytes a second and of which a's uplink is 1000.
func urgentReviewOn(t *testing.T, host string, report merge.Report, shortfall source.Shortfall) Proposal {
	layout := &protocol.Layout{Tasks: []protocol.Task{
		{ID: "a", Node: "a"}, {ID: "b", Node: "b"}, {ID: "merge", Node: host, Inputs: []string{"a", "b"}}, {ID: "sink", Node: "hq", Inputs: []string{"merge"}},
	}}
	r := newUrgentRig(t)
	report.Received = map[string]task.Flow{"a": {Rate: 2000}, "b": {Rate: 2000}}
	r.shortages.add(r.now, shortfall)
	r.shortages.setBudget("a", 1000)
	shortage := r.shortages.assess(r.now, layout, map[string]merge.Report{"merge": report})
	return r.reviewer.Propose(r.placer, layout, report, ReviewRequest{Task: "merge", Allowed: anyHost(), Urgent: true, Shortage: shortage}, r.now)
}

func TestAMergeThatWaitsForItsWindowsIsNotTakenToSendNothing(t *testing.T) {
	// The share is that of a throttle which has just met a burst.
	shortfall := source.Shortfall{Task: "a", Shortfall: admit.Shortfall{Share: 0.001, Delivered: 1000, Offered: 2000, Bottleneck: bottleneckOf("uplink on a")}}
	for yield, want := range map[float64]string{0: "", 0.9: "", 0.1: "a"} {
		if got := urgentReviewOn(t, "near", merge.Report{Sent: task.Flow{Rate: 20}, Yield: yield}, shortfall).Hosts["merge"]; got != want {
			t.Errorf("with a yield of %v, it moved to %q, want %q", yield, got, want)
		}
	}
}

func TestABlockedTaskMovesWhereMuchLessIsShedThoughNotNothing(t *testing.T) {
	shortfall := source.Shortfall{Task: "b", Shortfall: admit.Shortfall{Share: 0.25, Delivered: 500, Offered: 2000, Bottleneck: bottleneckOf("merge on a")}}
	// Anywhere else, a's uplink is overloaded twofold.
	for yield, want := range map[float64]bool{1: true, 0.55: false} {
		report := merge.Report{Sent: task.Flow{Rate: 1500}, Yield: yield, Effort: merge.Effort{Blocked: true}}
		if got := urgentReviewOn(t, "a", report, shortfall); got.Relief != want {
			t.Errorf("with a yield of %v: %+v", yield, got)
		}
	}
}

func TestOnlyASourceThatIsHeldBackIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		lasting   bool
		delivered float64
		want      bool
	}{"held back": {true, 1000, true}, "between bursts": {false, 1000, false}, "replaying": {true, 9000, false}, "cut off": {true, 0, false}} {
		s := admit.Shortfall{Share: 0.1, Bottleneck: bottleneckOf("link to hq on a"), Offered: 2000, Lasting: c.lasting, Delivered: c.delivered}
		if got := (LoadReport{Shortfalls: []source.Shortfall{{Shortfall: s}}}).HeldBack(); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestATaskMayReturnToANodeWhoseBudgetHasBeenRaised(t *testing.T) {
	for budget, want := range map[float64]int{1000: 1, 1e6: 2, 0: 2} {
		r := newUrgentRig(t)
		r.shortages.setBudget("a", 1000)
		r.run(reviewInterval, anyHost(), r.on("near", "uplink on a"))
		r.shortages.setBudget("a", budget)
		r.effort = merge.Effort{Cores: 0.1, Starved: true}
		if r.run(reviewInterval, anyHost(), r.on("a", "cpu on a")); len(r.moves) != want {
			t.Errorf("with a budget of %v, it moved to %q", budget, r.moves)
		}
	}
}

func TestAStandbyDoesNotLeaveAShortUplinkThatItSendsNothingOver(t *testing.T) {
	layout := &protocol.Layout{Tasks: []protocol.Task{
		{ID: "a", Node: "a"}, {ID: "merge", Node: "near", Inputs: []string{"a"}}, {ID: "copy", Node: "a", Inputs: []string{"a"}, StandbyOf: "merge"},
		{ID: "sink", Node: "hq", Inputs: []string{"merge", "copy"}},
	}}
	r := newUrgentRig(t)
	r.shortages.add(r.now, source.Shortfall{Task: "a", Shortfall: admit.Shortfall{Share: 0.5, Delivered: 1000, Offered: 2000, Bottleneck: bottleneckOf("uplink on a")}})
	request := ReviewRequest{Task: "copy", Allowed: []string{"a", "next", "hq"}, Urgent: true, Shortage: r.shortages.assess(r.now, layout, nil)}
	report := merge.Report{Received: map[string]task.Flow{"a": {Rate: 9000}}}
	if got := r.reviewer.Propose(r.placer, layout, report, request, r.now); got.Hosts != nil {
		t.Errorf("%+v", got)
	}
}
