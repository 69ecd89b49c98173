package home

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

// shortRig has a merge of a and b that starts on near, its best host by round trips, and takes every move proposed.
type shortRig struct {
	*reviewRig
	host      string
	effort    merge.Effort
	urgent    bool
	state     int
	thinTo    []string
	shortages shortages
	moves     []string
}

func newShortRig(t *testing.T, change func(nodes []place.Node)) *shortRig {
	r := &shortRig{reviewRig: newReviewRig(t), host: "near"}
	nodes := []place.Node{{Name: "near", Capacity: 1}, {Name: "next", Capacity: 1}, {Name: "a"}, {Name: "b"}, {Name: "hq"}}
	change(nodes)
	var err error
	if r.placer.Overlay, err = place.NewOverlay(nodes); err != nil {
		t.Fatal(err)
	}
	return r
}

// run asks held, before each review, what holds a back to half of its rate.
func (r *shortRig) run(length time.Duration, allowed []string, held func() string) {
	for end := r.now.Add(length); r.now.Before(end); r.now = r.now.Add(reviewInterval) {
		layout := &protocol.Layout{Tasks: []protocol.Task{
			{ID: "a", Node: "a"}, {ID: "b", Node: "b"}, {ID: "merge", Node: r.host, Inputs: []string{"a", "b"}}, {ID: "sink", Node: "hq", Inputs: []string{"merge"}},
		}}
		fromA := task.Flow{Rate: 2000}
		if bottleneck := held(); bottleneck != "" {
			fromA.Rate = 1000
			r.shortages.add(r.now, source.Shortfall{Task: "a", Shortfall: admit.Shortfall{Share: 0.5, Delivered: fromA.Rate, Bottleneck: bottleneckOf(bottleneck)}, ThinTo: r.thinTo})
		}
		report := merge.Report{State: r.state, Sent: task.Flow{Rate: fromA.Rate / 10}, Received: map[string]task.Flow{"a": fromA, "b": {Rate: 2000}}, Yield: 0.03, Effort: r.effort}
		request := ReviewRequest{
			Task: "merge", Allowed: allowed, Urgent: r.urgent, Cores: map[string]float64{"merge": r.effort.Cores},
			Shortage: r.shortages.assess(r.now, layout, map[string]merge.Report{"merge": report}),
		}
		if proposal := r.reviewer.Propose(r.placer, layout, report, request, r.now); proposal.Hosts != nil {
			r.host, r.reviewer, r.moves = proposal.Hosts["merge"], new(Reviewer), append(r.moves, proposal.Hosts["merge"]+": "+proposal.Reason)
			clear(r.shortages.bySource)
			if proposal.Relief {
				r.shortages.remember(r.now, request.Shortage)
			}
		}
	}
}

func (r *shortRig) on(host, bottleneck string) func() string {
	return func() string { return map[string]string{host: bottleneck}[r.host] }
}

func (r *shortRig) want(t *testing.T, moves ...string) {
	t.Helper()
	if !slices.Equal(r.moves, moves) {
		t.Errorf("it moved to %q, want %q", r.moves, moves)
	}
}

// bottleneckOf reads a bottleneck as status shows it.
func bottleneckOf(text string) admit.Bottleneck {
	name, node, _ := strings.Cut(text, " on ")
	resources := map[string]admit.Resource{"cpu": admit.CPU, "uplink": admit.Uplink, "link": admit.OneLink, "merge": admit.Consumer}
	return admit.Bottleneck{Resource: resources[strings.Fields(name)[0]], Node: node, Name: name}
}

func anyHost() []string { return []string{"a", "b", "near", "next", "hq"} }

func TestATaskLeavesAThinLinkAtOnceAndStaysAway(t *testing.T) {
	for bottleneck, want := range map[string]string{"link to near on a": "next", "uplink on a": "a"} {
		r := newShortRig(t, func([]place.Node) {})
		r.run(2*reviewInterval, anyHost(), r.on("near", bottleneck))
		r.want(t, want+": the link from a to near was too thin")
		r.run(limitLife/2, anyHost(), r.on("near", bottleneck))
		r.want(t, want+": the link from a to near was too thin")
	}
}

func TestATaskLeavesAThinUplinkThatWasFirstTakenForAThinLink(t *testing.T) {
	r := newShortRig(t, func([]place.Node) {})
	r.run(reviewInterval, []string{"near"}, r.on("near", "link to near on a"))
	r.run(time.Minute, anyHost(), r.on("near", "uplink on a"))
	r.want(t, "a: the link from a to near was too thin")
}

func TestAPassingShortageRulesOutNoHost(t *testing.T) {
	r := newShortRig(t, func([]place.Node) {})
	r.host = "next"
	r.shortages.add(r.now.Add(-shortfallLife), source.Shortfall{Task: "a", Shortfall: admit.Shortfall{Share: 0.5, Delivered: 1000, Bottleneck: bottleneckOf("uplink on a")}})
	r.run(time.Minute, anyHost(), r.on("", ""))
	r.want(t, "near: usage down 50%")
}

func TestATaskStopsLookingAfterTwoThinLinksFromOneNode(t *testing.T) {
	r := newShortRig(t, func([]place.Node) {})
	r.run(10*time.Minute, []string{"b", "near", "next", "hq"}, func() string { return "link to " + r.host + " on a" })
	r.want(t, "next: the link from a to near was too thin")
}

func TestATaskLeavesALinkThatIsTooThinForItsOutput(t *testing.T) {
	r := newShortRig(t, func([]place.Node) {})
	r.effort.Blocked = true
	r.run(time.Minute, anyHost(), r.on("near", "merge on near"))
	r.want(t, "next: the link from near to hq was too thin")
}

func TestAStarvedTaskMovesOnlyWhereItGetsMore(t *testing.T) {
	for cores, want := range map[float64][]string{0.12: nil, 1: {"next: near was short of CPU"}} {
		r := newShortRig(t, func(nodes []place.Node) {
			nodes[0].Capacity, nodes[0].Coordinate.Load, nodes[1].Capacity = 0.1, 1, cores
		})
		r.effort = merge.Effort{Cores: 0.1, Starved: true}
		r.run(2*reviewInterval, []string{"near", "next"}, r.on("near", "cpu on near"))
		r.want(t, want...)
	}
}

func TestATaskDoesNotFleeItsOwnLoad(t *testing.T) {
	for cores, want := range map[float64]int{0.9: 0, 0.01: 1} {
		r := newShortRig(t, func(nodes []place.Node) { nodes[0].Coordinate.Load = 0.9 })
		r.effort.Cores = cores
		if r.run(time.Minute, anyHost(), r.on("", "")); len(r.moves) != want {
			t.Errorf("using %v of its host's 0.9 cores, it moved to %q", cores, r.moves)
		}
	}
}
