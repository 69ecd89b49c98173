package place

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// puzzle is a small random problem with every kind of constraint.
type puzzle struct {
	*world
	query  Query
	limits map[Pair]float64
}

func randomPuzzle(random *rand.Rand) puzzle {
	p := puzzle{world: scattered(5, random), limits: map[Pair]float64{}}
	pick := func() string { return p.nodes[random.IntN(len(p.nodes))].Name }
	for i := range p.nodes {
		p.nodes[i].Capacity = float64(random.IntN(3))
		p.nodes[i].Labels = map[string]string{"zone": fmt.Sprint(random.IntN(2))}
	}
	for range random.IntN(4) {
		if a, b := pick(), pick(); a != b {
			p.link(a, b, Unreachable)
		}
		p.limits[Pair{pick(), pick()}] = 100 * random.Float64()
	}
	if random.IntN(2) == 0 {
		p.query.MaxDelay = time.Duration(40+random.IntN(150)) * time.Millisecond
	}
	for i := range 7 {
		op := Operator{Name: fmt.Sprint(i), Demand: float64(random.IntN(2))}
		if i < 2 || i == 6 {
			op = Operator{Name: op.Name, Pin: pick()}
		} else if random.IntN(4) == 0 {
			op.Within = map[string]string{"zone": "1"}
		}
		p.query.Operators = append(p.query.Operators, op)
		for range min(i/2, 1) * (1 + random.IntN(3)) {
			from := random.IntN(i)
			if i == 6 {
				from = 2 + random.IntN(4)
			}
			p.query.Streams = append(p.query.Streams, Stream{fmt.Sprint(from), op.Name, float64(10 * random.IntN(8))})
		}
	}
	return p
}

// score is the usage, or +Inf if a constraint is broken. It shares no code with the solver.
func (p puzzle) score(hosts map[string]string) float64 {
	demand, carried, arrival := map[string]float64{}, map[Pair]float64{}, map[string]time.Duration{}
	for _, op := range p.query.Operators {
		node := p.node(hosts[op.Name])
		demand[node.Name] += op.Demand
		if node.Capacity > 0 && demand[node.Name] > node.Capacity || op.Within != nil && node.Labels["zone"] != "1" {
			return math.Inf(1)
		}
	}
	for _, s := range p.query.Streams {
		link := Pair{hosts[s.From], hosts[s.To]}
		carried[link] += s.Rate
		arrival[s.To] = max(arrival[s.To], arrival[s.From]+p.rtt(link.A, link.B)/2)
		limit, limited := p.limits[link]
		if limited && link.A != link.B && carried[link] > limit || p.query.MaxDelay > 0 && arrival[s.To] > p.query.MaxDelay {
			return math.Inf(1)
		}
	}
	return p.usage(p.query, hosts)
}

func (p puzzle) bruteForce(hosts map[string]string, rest []Operator) float64 {
	if len(rest) == 0 {
		return p.score(hosts)
	}
	best := math.Inf(1)
	for _, node := range p.nodes {
		if rest[0].Pin == "" || rest[0].Pin == node.Name {
			hosts[rest[0].Name] = node.Name
			best = min(best, p.bruteForce(hosts, rest[1:]))
		}
	}
	return best
}

func TestSearchAgreesWithBruteForce(t *testing.T) {
	solved, impossible := 0, 0
	for seed := range uint64(300) {
		p := randomPuzzle(rand.New(rand.NewPCG(seed, 0)))
		want := p.bruteForce(map[string]string{}, p.query.Operators)
		for _, algorithm := range []Algorithm{Optimal, Probed} {
			placer := p.placer(t, algorithm)
			placer.Bandwidth = func(from, to string) (float64, bool) {
				limit, known := p.limits[Pair{from, to}]
				return limit, known
			}
			got, err := placer.Place(p.query)
			switch {
			case math.IsInf(want, 1) && errors.Is(err, ErrNoPlacement):
				impossible++
			case err != nil || math.Abs(p.score(got.Hosts)-want) > 1e-6 || math.Abs(got.Usage-want) > 1e-6:
				t.Fatalf("seed %d, %s: got %+v, %v; the optimum is %v", seed, algorithm, got, err, want)
			default:
				solved++
			}
		}
	}
	if min(solved, impossible) < 20 {
		t.Errorf("%d solved and %d impossible: the puzzles do not cover both", solved, impossible)
	}
}

func TestProbedNearsTheOptimumWithinItsBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	w := scattered(300, random)
	for range 4000 {
		if a, b := random.IntN(300), random.IntN(300); a != b {
			w.link(w.nodes[a].Name, w.nodes[b].Name, Unreachable)
		}
	}
	probed, optimal := w.placer(t, Probed), w.placer(t, Optimal)
	var got, best float64
	for range 100 {
		q := w.randomStar(4, random)
		w.calls = 0
		p := mustPlace(t, probed, q)
		if p.Probes > probesPerOperator || w.calls > raceRounds {
			t.Fatalf("%d probes in %d rounds", p.Probes, w.calls)
		}
		got += w.usage(q, p.Hosts)
		best += mustPlace(t, optimal, q).Usage
	}
	if got > 1.01*best {
		t.Errorf("%.1f%% above the optimum", 100*(got/best-1))
	}
}

// holed cuts a share of the pairs, but none of n0's.
func holed(share float64, random *rand.Rand) *world {
	w := scattered(200, random)
	for a := range w.nodes {
		for b := 1; b < a; b++ {
			if random.Float64() < share {
				w.link(w.nodes[a].Name, w.nodes[b].Name, Unreachable)
			}
		}
	}
	return w
}

func TestTheBudgetHoldsAmidHolesIfTheConsumerIsReachable(t *testing.T) {
	for _, share := range []float64{0.3, 0.6, 1} {
		random := rand.New(rand.NewPCG(3, 0))
		w := holed(share, random)
		placer := w.placer(t, Probed)
		for range 60 {
			q := w.randomStar(4, random)
			q.Operators[1].Pin, w.calls = "n0", 0
			if p := mustPlace(t, placer, q); p.Probes > probesPerOperator || w.calls > raceRounds || math.IsInf(w.usage(q, p.Hosts), 1) {
				t.Fatalf("with %v of the pairs cut: %+v", share, p)
			}
		}
	}
}

func TestTheWideSearchDropsAHostAtItsFirstHoles(t *testing.T) {
	w := holed(1, rand.New(rand.NewPCG(4, 0)))
	w.node("n0").Coordinate.Height = 500
	// Only the last host to be tried will do. Measuring the others in full would take 9 probes each.
	p := mustPlace(t, w.placer(t, Probed), star("n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9"))
	if p.Hosts["merge"] != "n0" || p.Probes > probesPerOperator+len(w.nodes) {
		t.Errorf("chose %s after %d probes", p.Hosts["merge"], p.Probes)
	}
}

func TestProbedPlacesLargeGraphs(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	w := scattered(200, random)
	var q Query
	for i := range 40 {
		op := Operator{Name: fmt.Sprint(i)}
		if i < 10 || i >= 37 {
			op.Pin = w.nodes[random.IntN(200)].Name
		}
		q.Operators = append(q.Operators, op)
		for range min(i/10, 1) * 2 {
			q.Streams = append(q.Streams, Stream{fmt.Sprint(i - 1 - random.IntN(10)), op.Name, 4000 / float64(i)})
		}
	}
	usages := []float64{}
	for _, algorithm := range []Algorithm{Probed, Relaxation, Random} {
		usages = append(usages, w.usage(q, mustPlace(t, w.placer(t, algorithm), q).Hosts))
	}
	if !slices.IsSorted(usages) {
		t.Errorf("probed, relaxation and random use %v", usages)
	}
}

func BenchmarkPlace(b *testing.B) {
	for _, n := range []int{1550, 100_000} {
		w := scattered(n, rand.New(rand.NewPCG(1, 0)))
		for _, algorithm := range []Algorithm{Probed, Relaxation} {
			b.Run(fmt.Sprintf("%s/%d", algorithm, n), func(b *testing.B) {
				placer, random := w.placer(b, algorithm), rand.New(rand.NewPCG(2, 0))
				for b.Loop() {
					mustPlace(b, placer, w.randomStar(4, random))
				}
			})
		}
	}
}
