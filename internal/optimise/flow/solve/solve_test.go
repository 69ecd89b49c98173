package solve

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/optimise/flow/network"
)

func answer(t *testing.T, text string, algorithm Algorithm, rounds int) *Answer {
	t.Helper()
	g, err := network.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Solve(t.Context(), g, Defaults(algorithm), rounds, 1e-4).Answer(g)
}

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../../examples/flow/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*math.Abs(want)) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func pair(cpu, bandwidth float64, kind string) string {
	return fmt.Sprintf(`{"nodes": [{"name": "a", "cpu": %v}, {"name": "b", "cpu": 0}], "links": [{"from": "a", "to": "b", "bandwidth": %v}],
		"streams": [{"name": "s", "source": "a", "sink": "b", "rate": 100, "utility": {"kind": %q},
		"edges": [{"from": "a", "to": "b", "cost": 2, "gain": 0.5}]}]}`, cpu, bandwidth, kind)
}

func TestOneEdge(t *testing.T) {
	for _, c := range []struct {
		cpu, bandwidth, admitted, worth float64
		bottleneck                      string
	}{
		{42, 17, 21, 0.5, "a: cpu"},
		{420, 17, 34, 2, "a: link to b"},
		{0, 17, 0, 0.5, "a: cpu"},
	} {
		a := answer(t, pair(c.cpu, c.bandwidth, "linear"), Auto, 5000)
		near(t, "admitted", a.Streams[0].Admitted, c.admitted, 1e-9)
		near(t, "bound", float64(*a.Bound), c.admitted, 1e-4)
		if len(a.Bottlenecks) != 1 || a.Streams[0].heldBy != c.bottleneck || a.Rounds > 20 {
			t.Fatalf("%+v: got %+v", c, a)
		}
		near(t, "worth", a.Bottlenecks[0].Worth, c.worth, 1e-3)
	}
}

func TestStarvedStreamIsStillJSON(t *testing.T) {
	for want, a := range map[string]*Answer{
		`"utility":"-Infinity"`: answer(t, pair(42, 17, "proportional"), Auto, 1),
		`"utility":0,"bound":0`: answer(t, pair(0, 17, "proportional"), Auto, 100),
	} {
		if text, err := json.Marshal(a); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("got %s, %v; want %s", text, err, want)
		}
	}
}

// S2 is worth more for each unit of server3's CPU, so it takes its whole rate. S1 then has
// 20 through server2, and the 10 that server3 has left.
func TestPaperExample(t *testing.T) {
	for algorithm, tolerance := range map[Algorithm]float64{Auto: 1e-3, Gradient: 0.05, Backpressure: 0.01} {
		a := answer(t, example(t, "paper.json"), algorithm, 10_000)
		near(t, string(algorithm), float64(a.Utility), 30+2*20, tolerance)
	}
	var out strings.Builder
	a := answer(t, example(t, "paper.json"), Auto, 5000)
	if a.Print(&out); !strings.Contains(out.String(), "server3: cpu") || len(a.Bottlenecks) != 2 {
		t.Fatalf("got:\n%s", &out)
	}
	for _, b := range a.Bottlenecks {
		near(t, b.Node, b.Worth, 0.5, 0.02)
	}
}

// At a fraction f, the clicks' keyed stage takes 0.75 × 1000f × 0.02 of east's 6, so f is 0.4.
func TestJoinExample(t *testing.T) {
	a := answer(t, example(t, "join.json"), Auto, 5000)
	s := a.Streams[0]
	near(t, "orders", s.Admitted, 40, 1e-6)
	near(t, "clicks", s.Coupled[0].Admitted, 400, 1e-6)
	near(t, "flow of clicks", s.Coupled[0].Edges[0].Flow, 400, 1e-6)
	if s.heldBy != "east: cpu" {
		t.Errorf("held back by %q", s.heldBy)
	}
}

// A unit takes 1 + 0.5 × 4 of a's CPU over two visits. After a gain of zero, nothing costs anything.
func TestStreamThatVisitsANodeTwice(t *testing.T) {
	const text = `{"nodes": [{"name": "a", "cpu": 30}, {"name": "b", "cpu": 0}],
		"links": [{"from": "a", "to": "b", "bandwidth": 0}, {"from": "b", "to": "a", "bandwidth": 0}],
		"streams": [{"name": "s", "source": "a", "sink": "a", "sink_stage": "out", "rate": 100, "utility": {"kind": "linear"}, "edges": [
			{"from": "a", "to": "a", "to_stage": "filter", "cost": 1, "gain": 0.5},
			{"from": "a", "from_stage": "filter", "to": "b", "cost": 4, "gain": 0},
			{"from": "b", "to": "a", "to_stage": "out", "cost": 1, "gain": 1}]}]}`
	for _, algorithm := range []Algorithm{Auto, Gradient, Backpressure} {
		near(t, string(algorithm), answer(t, text, algorithm, 5000).Streams[0].Admitted, 10, 0.05)
	}
}

// Steps that suit a short path add up on a long one, and would make it swing.
func TestDeepNetworkHoldsStill(t *testing.T) {
	g := compile(t, network.Family{Nodes: 170, Streams: 4, Layers: 30, Weighted: true}.Generate(1))
	run := Start(g, Defaults(Auto))
	bound := math.Inf(1)
	for run.Rounds < 600 {
		run.Round()
		a := run.Allocation()
		if bound = min(bound, run.Bound()); run.Rounds > 500 && a.Gap(bound) > 0.03 {
			t.Fatalf("round %d: utility %v against a bound of %v", run.Rounds, a.Utility, bound)
		}
	}
}

// The worth of a resource is a slope of the optimum, so it lies between those on either side.
func TestWorthPredictsTheGain(t *testing.T) {
	solve := func(g *network.Graph) *Result { return Solve(t.Context(), g, Defaults(Auto), 5000, 1e-4) }
	for seed := range uint64(3) {
		g := compile(t, network.Paper().Generate(seed))
		base, dearest := solve(g), 0
		for i, r := range g.Resources {
			if base.Worth[i]*r.Capacity > base.Worth[dearest]*g.Resources[dearest].Capacity {
				dearest = i
			}
		}
		capacity := g.Resources[dearest].Capacity
		for _, change := range []float64{-0.2 * capacity, 0.2 * capacity} {
			g.Resources[dearest].Capacity = capacity + change
			if got, most := solve(g).Utility, base.Bound+change*base.Worth[dearest]; got > most*(1+1e-9) {
				t.Errorf("seed %d: a change of %v gives %v, but its worth allows only %v", seed, change, got, most)
			}
		}
	}
}

// BenchmarkRound times a round of auto. The work for each edge is the same at every size; the
// time for each edge grows only as the nodes, all in one process here, outgrow the cache.
// timesPaper is the paper's network with so many times the nodes and streams.
func timesPaper(times int) network.Family {
	family := network.Paper()
	family.Nodes, family.Streams = family.Nodes*times, family.Streams*times
	return family
}

func (r *Run) edges() (edges int) {
	for _, dag := range r.graph.Streams {
		edges += len(dag.Arcs)
	}
	return edges
}

func TestRoundIsOneWaveOfEveryStreamAtAnySize(t *testing.T) {
	for _, times := range []int{1, 30} {
		run := start(t, timesPaper(times).Generate(1), Defaults(Auto))
		for range 3 {
			run.Round()
		}
		if hops := 3 * 2 * depth(run.graph); run.Messages != 3*2*run.edges() || run.Hops != hops {
			t.Errorf("%d edges: 3 rounds took %d messages and %d delays, want 2 an edge a round and %d", run.edges(), run.Messages, run.Hops, hops)
		}
	}
}

// BenchmarkRound pairs each network with a control: as many nodes, in separate networks of 40. The
// control's work is linear by construction, so what it loses with size is lost to the processor's cache.
func BenchmarkRound(b *testing.B) {
	for _, size := range []struct{ networks, times int }{{1, 1}, {1, 10}, {10, 1}, {1, 30}, {30, 1}, {1, 100}, {100, 1}} {
		family := timesPaper(size.times)
		b.Run(fmt.Sprintf("nodes=%d/networks=%d", size.networks*family.Nodes, size.networks), func(b *testing.B) {
			var runs []*Run
			edges := 0
			for seed := range uint64(size.networks) {
				run := start(b, family.Generate(1+seed), Defaults(Auto))
				for range 20 {
					run.Round()
				}
				runs, edges = append(runs, run), edges+run.edges()
			}
			for b.Loop() {
				for _, run := range runs {
					run.Round()
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*edges), "ns/edge")
		})
	}
}
