package flow_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
	"github.com/weirstream/weir/internal/optimise/flow/solve"
)

// shared is two streams of weights 1 and 3, which meet on the link from hub to hq.
func shared(t *testing.T, longest time.Duration, bandwidth float64) *world {
	w := newWorld(t, longest)
	w.chain("light", 1000, 1, "a", "hub", "hq")
	w.chain("heavy", 1000, 3, "b", "hub", "hq")
	w.must(w.node("hub").SetCapacity(flow.Link("hq"), bandwidth))
	return w
}

func TestBottleneckIsSharedByWeight(t *testing.T) {
	for longest, settle := range map[time.Duration]time.Duration{
		time.Millisecond: 3 * time.Second, 80 * time.Millisecond: 6 * time.Second, 2 * time.Second: 4 * time.Minute,
	} {
		t.Run(fmt.Sprint(longest), func(t *testing.T) {
			w := shared(t, longest, 400)
			w.run(settle)
			for range 20 {
				w.admits("a", "light", 100, 0.03)
				w.admits("b", "heavy", 300, 0.03)
				w.run(settle / 4)
			}
			if got, want := w.node("a").Admission("light", "").Bottleneck, (flow.Resource{Node: "hub", Name: flow.Link("hq")}); got != want {
				t.Errorf("bottleneck is %v, want %v", got, want)
			}
			if price := w.node("hub").Price(flow.Link("hq")); math.Abs(price-0.01) > 5e-4 {
				t.Errorf("the price is %v, want 0.01", price)
			}
			if !w.settled() {
				t.Error("it has not settled")
			}
		})
	}
}

func TestTrafficDiesDownAndAChangeWakesIt(t *testing.T) {
	w := shared(t, 30*time.Millisecond, 1e4)
	w.run(3 * time.Second)
	before := w.sent
	for range 600 {
		// Measurements wobble, but nothing is short.
		rate := 1000 * (1 + w.random.Float64())
		w.chain("light", rate, 1, "a", "hub", "hq")
		w.must(w.node("hub").SetCapacity(flow.Link("hq"), 1e4*(1+w.random.Float64())))
		w.admits("a", "light", rate, 0)
		w.run(100 * time.Millisecond)
	}
	// Two streams send a wave of four messages every five seconds.
	if sent := w.sent - before; sent > 2*4*13 || !w.settled() {
		t.Errorf("%d messages in a quiet minute; settled: %v", sent, w.settled())
	}
	for _, bandwidth := range []float64{400, 800, 100} {
		w.must(w.node("hub").SetCapacity(flow.Link("hq"), bandwidth))
		w.run(4 * time.Second)
		w.admits("a", "light", bandwidth/4, 0.05)
		w.admits("b", "heavy", 3*bandwidth/4, 0.05)
		w.run(10 * time.Second)
	}
	w.chain("light", 1000, 3, "a", "hub", "hq")
	w.run(4 * time.Second)
	w.admits("a", "light", 50, 0.05)

	w.run(10 * time.Second)
	w.must(w.node("hub").SetCapacity(flow.Link("hq"), 1e4))
	w.run(time.Second)
	w.admits("a", "light", 1000, 0)
	w.admits("b", "heavy", 1000, 0)
}

func TestStreamsComeAndGo(t *testing.T) {
	w := shared(t, 30*time.Millisecond, 400)
	w.run(10 * time.Second)
	w.chain("new", 1000, 4, "c", "hub", "hq")
	w.run(4 * time.Second)
	w.admits("c", "new", 200, 0.05)

	w.run(10 * time.Second)
	for _, s := range w.sites {
		s.RemoveStage("new", "")
	}
	w.run(4 * time.Second)
	w.admits("b", "heavy", 300, 0.05)

	w.node("b").down = true
	w.run(30 * time.Second)
	w.admits("a", "light", 400, 0.01)
}

func TestSourceThatPausesIsHeardAgain(t *testing.T) {
	w := shared(t, 30*time.Millisecond, 400)
	w.chain("heavy", 0, 3, "b", "hub", "hq")
	for range 2 {
		w.run(11 * time.Second)
		w.admits("a", "light", 400, 0.01)
		w.chain("heavy", 1000, 3, "b", "hub", "hq")
		w.run(4 * time.Second)
		w.admits("b", "heavy", 300, 0.05)
		w.chain("heavy", 0, 3, "b", "hub", "hq")
	}
}

func TestRestartedSourceIsHeard(t *testing.T) {
	for epoch, wait := range map[uint64]time.Duration{1e6: 4 * time.Second, 0: time.Minute} {
		w := shared(t, 30*time.Millisecond, 400)
		w.run(10 * time.Second)
		w.node("b").Node = w.boot("b", epoch)
		w.chain("heavy", 1000, 1, "b", "hub", "hq")
		w.run(wait)
		w.admits("b", "heavy", 200, 0.05)
	}
}

// detour is a stream from a to hq: 100 directly, and 200 more through a relay.
func detour(t *testing.T) *world {
	w := newWorld(t, 50*time.Millisecond)
	w.must(w.node("a").SetStage(flow.Stage{
		Stream: "s", Source: true, Rate: 1000, Utility: flow.Utility{Kind: flow.Proportional, Weight: 1},
		Edges: []flow.Edge{flow.Send(at("hq"), 0, 1), flow.Send(at("relay"), 0, 1)},
	}))
	w.must(w.node("relay").SetStage(flow.Stage{Stream: "s", Inputs: []flow.Place{at("a")}, Edges: []flow.Edge{flow.Send(at("hq"), 0, 1)}}))
	w.must(w.node("hq").SetStage(flow.Stage{Stream: "s", Inputs: []flow.Place{at("a"), at("relay")}, Sink: true}))
	w.must(w.node("a").SetCapacity(flow.Link("hq"), 100))
	w.must(w.node("relay").SetCapacity(flow.Link("hq"), 200))
	return w
}

func TestSilentRelayIsRoutedAround(t *testing.T) {
	w := detour(t)
	w.run(2 * time.Second)
	w.admits("a", "s", 300, 0.02)
	if splits := w.node("a").Splits("s", "", nil); math.Abs(splits[1].Fraction-2.0/3) > 0.02 {
		t.Errorf("splits are %+v, want two thirds to the relay", splits)
	}
	w.run(10 * time.Second)
	w.node("relay").down = true
	w.run(15 * time.Second)
	w.admits("a", "s", 100, 0.02)

	w.node("relay").down = false
	w.run(10 * time.Second)
	w.admits("a", "s", 300, 0.02)

	w.node("hq").down = true
	w.run(30 * time.Second)
	if a := w.node("a").Admission("s", ""); !a.Limited || a.Rate != 0 || a.Bottleneck != (flow.Resource{Node: "hq", Name: flow.Silent}) {
		t.Errorf("with the sink down, admission is %+v", a)
	}
}

func TestUplinkIsSharedByAllLinks(t *testing.T) {
	w := detour(t)
	w.must(w.node("a").SetCapacity(flow.Uplink, 250))
	w.run(5 * time.Second)
	w.admits("a", "s", 250, 0.01)
	if got := w.node("a").Admission("s", "").Bottleneck.Name; got != flow.Uplink {
		t.Errorf("bottleneck is %q", got)
	}
}

func TestStagesOnOneNodeNeedNoMessages(t *testing.T) {
	w := newWorld(t, time.Millisecond)
	parse, out := flow.Place{Node: "a", Stage: "parse"}, flow.Place{Node: "a", Stage: "out"}
	for _, s := range []flow.Stage{
		{Source: true, Rate: 100, Utility: flow.Utility{Kind: flow.Linear, Weight: 1}, Edges: []flow.Edge{flow.Hand(parse, 1, 0.5)}},
		{Name: "parse", Inputs: []flow.Place{at("a")}, Edges: []flow.Edge{flow.Hand(out, 6, 1)}},
		{Name: "out", Inputs: []flow.Place{parse}, Sink: true},
	} {
		w.must(w.node("a").SetStage(s))
	}
	w.must(w.node("a").SetCapacity(flow.CPU, 40))
	w.run(time.Second)
	if w.admits("a", "", 10, 1e-9); w.sent > 0 {
		t.Errorf("%d messages left the node", w.sent)
	}
}

func TestCoupledSourceAdmitsTheSameFraction(t *testing.T) {
	w := newWorld(t, 20*time.Millisecond)
	w.chain("join", 100, 1, "left", "right", "hq")
	w.must(w.node("right").SetStage(flow.Stage{
		Stream: "join", Source: true, Rate: 800, Inputs: []flow.Place{at("left")}, Edges: []flow.Edge{flow.Send(at("hq"), 1, 1)},
	}))
	w.must(w.node("right").SetCapacity(flow.CPU, 200))
	w.run(2 * time.Second)
	w.admits("left", "join", 25, 1e-6)
	if grant := w.node("right").Splits("join", "", nil)[0].Grant; math.Abs(grant-200) > 200e-6 {
		t.Errorf("right is granted %v, want 200", grant)
	}
}

func TestGeneratedNetworksConvergeOnUnequalClocksAndLinks(t *testing.T) {
	family := network.Paper()
	family.Utility, family.Weighted, family.Shortcuts = flow.Proportional, true, true
	for seed := range uint64(4) {
		g, err := network.Compile(family.Generate(seed))
		w := newWorld(t, 100*time.Millisecond)
		w.must(err)
		w.loss = 0.05 * float64(seed%2)
		for i, dag := range g.Streams {
			for j, s := range g.Stages(&g.Streams[i]) {
				w.must(w.node(dag.Vertices[j].Place.Node).SetStage(s))
			}
		}
		for _, r := range g.Resources {
			w.must(w.node(r.Node).SetCapacity(r.Name, r.Capacity))
		}
		best := solve.Solve(t.Context(), g, solve.Defaults(solve.Auto), 5000, 1e-3)
		w.run(2 * time.Minute)
		utility := 0.0
		for _, dag := range g.Streams {
			source := dag.Vertices[0].Place
			utility += dag.Utility.Value(w.node(source.Node).Admission(dag.Name, source.Stage).Rate)
		}
		if score := best.Score(utility); math.Abs(score-1) > 0.03 {
			t.Errorf("seed %d: score %v", seed, score)
		}
	}
}

func TestBadUpdatesAreRefused(t *testing.T) {
	n := flow.NewNode("a", flow.Config{})
	edge := flow.Send(at("b"), 1, 1)
	stages := map[string]flow.Stage{
		"NaN rate":       {Rate: math.NaN()},
		"no utility":     {Source: true},
		"negative cost":  {Edges: []flow.Edge{flow.Send(at("b"), -1, 1)}},
		"infinite gain":  {Edges: []flow.Edge{flow.Hand(at("b"), 1, math.Inf(1))}},
		"repeated edge":  {Edges: []flow.Edge{edge, edge}},
		"repeated input": {Inputs: []flow.Place{at("b"), at("b")}},
		"edge from sink": {Sink: true, Edges: []flow.Edge{edge}},
	}
	for name, s := range stages {
		if n.SetStage(s) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if n.SetCapacity(flow.CPU, -1) == nil || n.SetCapacity(flow.CPU, math.NaN()) == nil {
		t.Error("a bad capacity was accepted")
	}
}
