package solve

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
	"pgregory.net/rapid"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// smallNetwork draws streams that cross a few nodes in any order, with zeros among the numbers.
func smallNetwork(t *rapid.T, kinds ...flow.UtilityKind) *network.Network {
	amount := func(label string) float64 {
		if tenths := rapid.IntRange(0, 30).Draw(t, label); tenths < 30 {
			return math.Pow(10, float64(tenths-10)/10)
		}
		return 0
	}
	n := new(network.Network)
	names := []string{"a", "b", "c", "d", "e"}
	for _, name := range names {
		node := network.Node{Name: name, CPU: amount("cpu")}
		if rapid.Bool().Draw(t, "has uplink") {
			node.Uplink = new(amount("uplink"))
		}
		n.Nodes = append(n.Nodes, node)
		for _, to := range names {
			n.Links = append(n.Links, network.Link{From: name, To: to, Bandwidth: amount("bandwidth")})
		}
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "streams") {
		order := rapid.Permutation(names).Draw(t, "order")[:rapid.IntRange(2, 5).Draw(t, "length")]
		s := network.Stream{Name: fmt.Sprint(i), Segment: network.Segment{Source: order[0], Sink: order[len(order)-1], Rate: amount("rate")}}
		s.Utility = flow.Utility{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Weight: amount("weight")}
		switch s.Utility.Kind {
		case flow.AlphaFair:
			s.Utility.Alpha = 2
		case flow.Piecewise:
			s.Utility.Points = []flow.Point{{Rate: 1, Value: 2}, {Rate: 3, Value: 3}}
		}
		var sizes []float64
		for to := range order {
			sizes = append(sizes, rapid.Float64Range(0.5, 4).Draw(t, "size"))
			for from := range to {
				if from == to-1 || rapid.Bool().Draw(t, "shortcut") {
					s.Edges = append(s.Edges, network.Edge{From: order[from], To: order[to], Cost: amount("cost") / 10, Gain: sizes[to] / sizes[from]})
				}
			}
		}
		n.Streams = append(n.Streams, s)
	}
	return n
}

func anyNetwork(t *rapid.T) *network.Network {
	return smallNetwork(t, flow.Linear, flow.Log, flow.Proportional, flow.AlphaFair, flow.Piecewise)
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func compile(t failer, n *network.Network) *network.Graph {
	t.Helper()
	g, err := network.Compile(n)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return g
}

func start(t failer, n *network.Network, o Options) *Run {
	t.Helper()
	return Start(compile(t, n), o)
}

// capacities and uses restate the model from the file alone, to check the compiled one against.
func capacities(n *network.Network) map[string]float64 {
	all := map[string]float64{}
	for _, node := range n.Nodes {
		all["cpu "+node.Name], all["uplink "+node.Name] = node.CPU, 1e9
		if node.Uplink != nil {
			all["uplink "+node.Name] = *node.Uplink
		}
	}
	for _, link := range n.Links {
		all[link.From+link.To] = link.Bandwidth
	}
	return all
}

func uses(e network.Edge) map[string]float64 {
	return map[string]float64{"cpu " + e.From: e.Cost, "uplink " + e.From: e.Gain, e.From + e.To: e.Gain}
}

func checkFits(t failer, n *network.Network, run *Run) *Allocation {
	t.Helper()
	a, spare := run.Allocation(), capacities(n)
	for name := range spare {
		spare[name] *= 1 + 1e-8
	}
	for i, s := range n.Streams {
		answer := streamAnswer(&s, &run.graph.Streams[i], a.Admitted[i], a.Flows[i])
		balance := map[string]float64{s.Source: answer.Admitted}
		for j, e := range s.Edges {
			x := answer.Edges[j].Flow
			balance[e.From] -= x
			balance[e.To] += x * e.Gain
			for name, amount := range uses(e) {
				if spare[name] -= x * amount; !(spare[name] >= 0 && x >= 0) {
					t.Fatalf("round %d: a flow of %v leaves %v of %s", run.Rounds, x, spare[name], name)
				}
			}
		}
		for node, left := range balance {
			if node != s.Sink && !(math.Abs(left) <= 1e-9*s.Rate) || a.Admitted[i] > s.Rate {
				t.Fatalf("round %d: stream %s admits %v, and leaves %v at %s", run.Rounds, s.Name, a.Admitted[i], left, node)
			}
		}
	}
	return a
}

func TestAppliedRatesFitInEveryRound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := anyNetwork(t)
		o := Defaults(rapid.SampledFrom([]Algorithm{Auto, Auto, Gradient, Backpressure}).Draw(t, "algorithm"))
		if rapid.Bool().Draw(t, "faulty") {
			o.Faults = Faults{Loss: 0.2, Repeat: 0.2, Delay: 0.2, MaxDelay: 5, Seed: rapid.Uint64().Draw(t, "seed")}
		}
		run := start(t, n, o)
		for round := range 60 {
			if round == 30 && o.Algorithm != Backpressure {
				// Everything changes under the nodes at once: capacities, streams and edges.
				n = anyNetwork(t)
				run.Update(compile(t, n))
			}
			run.Round()
			checkFits(t, n, run)
		}
	})
}

// With every message on time, what the sources admit fits without any help from the grants.
func TestNothingAdmittedIsShed(t *testing.T) {
	for _, family := range network.Families()[:7] {
		n := family.Generate(1)
		run := start(t, n, Defaults(Auto))
		for range 50 {
			run.Round()
			if a := checkFits(t, n, run); a.Shed > 1e-8 {
				t.Fatalf("%s, round %d: %v of a stream is shed", family.Name, run.Rounds, a.Shed)
			}
		}
	}
}

// optimum solves a network of linear utilities as an LP with one variable for each path.
func optimum(t *rapid.T, n *network.Network) float64 {
	limits := capacities(n)
	var paths []map[string]float64
	var objective []float64
	for _, s := range n.Streams {
		limits["rate "+s.Name] = s.Rate
		var walk func(node string, size float64, route []network.Edge)
		walk = func(node string, size float64, route []network.Edge) {
			for _, e := range s.Edges {
				if e.From == node {
					scaled := e
					scaled.Cost, scaled.Gain = e.Cost*size, e.Gain*size
					walk(e.To, scaled.Gain, append(slices.Clone(route), scaled))
				}
			}
			if node == s.Sink {
				path := map[string]float64{"rate " + s.Name: 1}
				for _, e := range route {
					maps.Copy(path, uses(e))
				}
				paths, objective = append(paths, path), append(objective, -s.Utility.Weight)
			}
		}
		walk(s.Source, 1, nil)
	}
	names := slices.Sorted(maps.Keys(limits))
	a := mat.NewDense(len(names), len(paths)+len(names), nil)
	var b []float64
	var slack []int
	for i, name := range names {
		for j, path := range paths {
			a.Set(i, j, path[name])
		}
		a.Set(i, len(paths)+i, 1)
		// Distinct specks keep the simplex from stalling on ties.
		b, slack, objective = append(b, limits[name]+1e-11*float64(i+1)), append(slack, len(paths)+i), append(objective, 0)
	}
	least, _, err := lp.Simplex(objective, a, b, 1e-10, slack)
	if err != nil {
		t.Skipf("the reference failed: %v", err)
	}
	return -least
}

func TestBoundAndAnswerEncloseTheOptimumOfAnLP(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := smallNetwork(t, flow.Linear)
		want := optimum(t, n)
		slack := 1e-7*want + 1e-4
		run, best := start(t, n, Defaults(Auto)), 0.0
		for run.Rounds < 5000 && (run.Rounds < 50 || best < 0.99*want-slack) {
			run.Round()
			best = max(best, run.Allocation().Utility)
			if bound := run.Bound(); !(best <= want+slack && bound >= want-slack) {
				t.Fatalf("round %d: utility %v and bound %v, but the optimum is %v", run.Rounds, best, bound, want)
			}
		}
		if best < 0.99*want-slack {
			t.Fatalf("it reached %v of %v", best, want)
		}
	})
}

func TestBoundHoldsForCurvedUtilities(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		run, best, bound := start(t, anyNetwork(t), Defaults(Auto)), math.Inf(-1), math.Inf(1)
		for range 200 {
			run.Round()
			best, bound = max(best, run.Allocation().Utility), min(bound, run.Bound())
		}
		if !(best <= bound+1e-8*(1+math.Abs(bound))) {
			t.Fatalf("utility %v is above the bound %v", best, bound)
		}
	})
}

// Powers of two change no digit of a float, so the runs must agree closely in every round.
func TestUnitsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := smallNetwork(t, flow.Linear, flow.Proportional)
		for i := range n.Streams {
			n.Streams[i].Utility.Weight += 0.125
		}
		unit := func(label string) float64 { return math.Ldexp(1, rapid.IntRange(-20, 20).Draw(t, label)) }
		cpu, data, money := unit("cpu unit"), unit("data unit"), unit("utility unit")
		plain := start(t, n, Defaults(Auto))
		for i := range n.Nodes {
			if n.Nodes[i].CPU *= cpu; n.Nodes[i].Uplink != nil {
				*n.Nodes[i].Uplink *= data
			}
		}
		for i := range n.Links {
			n.Links[i].Bandwidth *= data
		}
		for i := range n.Streams {
			s := &n.Streams[i]
			s.Rate, s.Utility.Weight = s.Rate*data, s.Utility.Weight*money
			if s.Utility.Kind == flow.Linear {
				s.Utility.Weight /= data
			}
			for j := range s.Edges {
				s.Edges[j].Cost *= cpu / data
			}
		}
		scaled := start(t, n, Defaults(Auto))
		for range 100 {
			plain.Round()
			scaled.Round()
			for i, want := range plain.Allocation().Admitted {
				if got := scaled.Allocation().Admitted[i] / data; math.Abs(got-want) > 1e-9*want {
					t.Fatalf("round %d: stream %d admits %v, but %v in other units", plain.Rounds, i, want, got)
				}
			}
		}
	})
}

func TestEnoughCapacityAdmitsEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := anyNetwork(t)
		for i := range n.Nodes {
			n.Nodes[i].CPU, n.Nodes[i].Uplink = n.Nodes[i].CPU+1e5, nil
		}
		for i := range n.Links {
			n.Links[i].Bandwidth += 1e5
		}
		run := start(t, n, Defaults(Auto))
		for run.Round(); run.Rounds < 20; {
			run.Round()
			for i, admitted := range run.Allocation().Admitted {
				if rate := n.Streams[i].Rate; math.Abs(admitted-rate) > 1e-12*rate {
					t.Fatalf("round %d: stream %d admits %v of %v", run.Rounds, i, admitted, rate)
				}
			}
		}
	})
}
