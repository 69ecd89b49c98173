package place

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

// road has producers a, b and c, whose median is b, and a distant consumer.
func road() (*world, Query) {
	return line(map[string]float64{"a": 0, "b": 10, "spare": 24, "c": 20, "mid": 100, "hq": 200}), star("hq", "a", "b", "c")
}

func TestEachAlgorithmFindsItsHost(t *testing.T) {
	w, q := road()
	for algorithm, want := range map[Algorithm][]string{
		"": {"b"}, Optimal: {"b"}, Relaxation: {"spare"}, Consumer: {"hq"}, Producer: {"a", "b", "c"},
		Random: {"a", "b", "c", "hq", "mid", "spare"},
	} {
		var hosts []string
		placer := w.placer(t, algorithm)
		for placer.Seed = range uint64(40) {
			p := mustPlace(t, placer, q)
			if hosts = append(hosts, p.Hosts["merge"]); p.Hosts["out"] != "hq" || p.Reasons["merge"] == "" {
				t.Fatalf("%s: got %+v", algorithm, p)
			}
		}
		if got := slices.Compact(slices.Sorted(slices.Values(hosts))); !slices.Equal(got, want) {
			t.Errorf("%s chose %v, want %v", algorithm, got, want)
		}
	}
	p := mustPlace(t, w.placer(t, Probed), q)
	if p.Usage != 230 || p.Delay != 100*time.Millisecond ||
		p.Reasons["merge"] != "cheapest of 6 hosts measured; the next, c, costs 4.3% more" {
		t.Errorf("got %+v", p)
	}
}

func TestEveryAlgorithmKeepsEveryConstraint(t *testing.T) {
	others := []string{"a", "b", "c", "hq", "spare"}
	for name, onlyMid := range map[string]func(*world, *Operator){
		"labels": func(w *world, op *Operator) {
			op.Within, w.node("mid").Labels = map[string]string{"eu": ""}, map[string]string{"eu": ""}
		},
		"allowed": func(_ *world, op *Operator) { op.Allowed = []string{"mid", "gone"} },
		"avoid":   func(_ *world, op *Operator) { op.Avoid = others },
		"capacity": func(w *world, op *Operator) {
			op.Demand = 2
			for _, n := range others {
				w.node(n).Capacity, w.node(n).Coordinate.Load = 2, 0.01
			}
		},
	} {
		for _, algorithm := range Algorithms() {
			w, q := road()
			onlyMid(w, &q.Operators[0])
			if got := mustPlace(t, w.placer(t, algorithm), q).Hosts["merge"]; got != "mid" {
				t.Errorf("%s: %s chose %s", name, algorithm, got)
			}
			q.Operators[0].Avoid = append(q.Operators[0].Avoid, "mid")
			if _, err := w.placer(t, algorithm).Place(q); !errors.Is(err, ErrNoPlacement) {
				t.Errorf("%s: %s gave %v with no host left", name, algorithm, err)
			}
		}
	}
}

func TestADelayLimitHoldsAmongManyNodes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	w := scattered(400, random)
	for range 30 {
		q := w.randomStar(4, random)
		q.MaxDelay = mustPlace(t, w.placer(t, Optimal), q).Delay * 95 / 100
		best, err := w.placer(t, Optimal).Place(q)
		if err != nil {
			continue
		}
		if got := mustPlace(t, w.placer(t, Probed), q); got.Delay > q.MaxDelay || got.Usage > 1.25*best.Usage {
			t.Errorf("under %v got %+v; the best is %+v", q.MaxDelay, got, best)
		}
	}
}

func TestTiesPreferTheCurrentHostThenTheConsumer(t *testing.T) {
	w := line(map[string]float64{"a": 0, "m": 10, "z": 20})
	for _, rate := range []float64{0, 2000} {
		q := star("z", "a")
		q.Streams[0].Rate, q.Streams[1].Rate = rate, rate
		for current, want := range map[string]string{"": "z", "lost": "z", "m": "m", "a": "a"} {
			q.Operators[0].Current = current
			if got := mustPlace(t, w.placer(t, Probed), q).Hosts["merge"]; got != want {
				t.Errorf("at rate %v from %q: chose %s, want %s", rate, current, got, want)
			}
		}
	}
}

func TestAYoungOverlayIsMeasuredInOneCall(t *testing.T) {
	for _, n := range []int{150, 3000} {
		w := scattered(n, rand.New(rand.NewPCG(4, 0)))
		q := star("n0", "n1", "n2", "n3", "n4")
		want := mustPlace(t, w.placer(t, Optimal), q)
		placer := w.placer(t, Probed)
		young := slices.Clone(w.nodes)
		for i := range young {
			young[i].Coordinate = costspace.Coordinate{Height: math.NaN()}
		}
		placer.Overlay, _ = NewOverlay(young)
		w.calls = 0
		got := mustPlace(t, placer, q)
		if w.calls != 1 || got.Probes > youngProbes || n == 150 && got.Usage != want.Usage {
			t.Errorf("%d nodes: %d calls gave %+v; the best is %+v", n, w.calls, got, want)
		}
	}
}

func TestTheOnlyReachableHostIsFound(t *testing.T) {
	w := scattered(400, rand.New(rand.NewPCG(5, 0)))
	w.node("n399").Coordinate.Height = 500
	for i := 1; i < 399; i++ {
		w.link("n0", fmt.Sprint("n", i), Unreachable)
	}
	if got := mustPlace(t, w.placer(t, Probed), star("n0", "n1", "n2")).Hosts["merge"]; got != "n399" {
		t.Errorf("chose %s", got)
	}
}

func TestLoadRepelsOthersButNotItsCause(t *testing.T) {
	w, q := road()
	w.node("b").Capacity, w.node("b").Coordinate.Load = 1, 0.9
	q.Operators[0].Demand = 0.05
	if got := mustPlace(t, w.placer(t, Probed), q).Hosts["merge"]; got != "c" {
		t.Errorf("chose %s beside a busy b", got)
	}
	q.Operators[0].Current, q.Operators[0].Demand = "b", 0.9
	if got := mustPlace(t, w.placer(t, Probed), q).Hosts["merge"]; got != "b" {
		t.Errorf("fled its own load to %s", got)
	}
}

func TestTheLessLoadedOfTwoCloseChoicesWins(t *testing.T) {
	w := line(map[string]float64{"a": 0, "twin": 3, "hq": 900})
	w.node("a").Coordinate.Load = 0.06
	if p := mustPlace(t, w.placer(t, Probed), star("hq", "a")); p.Hosts["merge"] != "twin" || !strings.Contains(p.Reasons["merge"], "less loaded") {
		t.Errorf("got %+v", p)
	}
}

func TestSpringsRestAtAnyRate(t *testing.T) {
	w := line(map[string]float64{"0": 0, "30": 30, "45": 45, "60": 60, "90": 90})
	for _, rate := range []float64{0, 1, 1e12} {
		p := mustPlace(t, w.placer(t, Relaxation), Query{
			Operators: []Operator{{Name: "in", Pin: "0"}, {Name: "f"}, {Name: "g"}, {Name: "out", Pin: "90"}},
			Streams:   []Stream{{"in", "f", rate}, {"f", "g", rate}, {"g", "out", rate}},
		})
		if p.Hosts["f"] != "30" || p.Hosts["g"] != "60" || p.Probes != 0 {
			t.Errorf("at rate %v got %+v", rate, p)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for want, spoil := range map[string]func(*world, *Query){
		"there are no operators":              func(_ *world, q *Query) { *q = Query{} },
		`two operators are named "out"`:       func(_ *world, q *Query) { q.Operators[0].Name = "out" },
		`pinned to the unknown node "mars"`:   func(_ *world, q *Query) { q.Operators[1].Pin = "mars" },
		`names the unknown operator "x"`:      func(_ *world, q *Query) { q.Streams[0].To = "x" },
		"has the negative rate -1":            func(_ *world, q *Query) { q.Streams[0].Rate = -1 },
		"has the impossible rate NaN":         func(_ *world, q *Query) { q.Streams[0].Rate = math.NaN() },
		"a cycle, merge -> merge":             func(_ *world, q *Query) { q.Streams[0].To = "merge" },
		"a cycle, merge -> out -> p0 -> merg": func(_ *world, q *Query) { q.Streams = append(q.Streams, Stream{"out", "p0", 1}) },
		"keep the delay within 1ms":           func(_ *world, q *Query) { q.MaxDelay = time.Millisecond },
		"b and hq cannot talk": func(w *world, q *Query) {
			q.Operators[0].Pin = "b"
			w.link("b", "hq", Unreachable)
		},
	} {
		w, q := road()
		spoil(w, &q)
		if _, err := w.placer(t, Probed).Place(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMeasure(t *testing.T) {
	w, q := road()
	w.link("spare", "hq", Unreachable)
	placer := w.placer(t, Probed)
	q.Operators[0].Current = "hq"
	want := []time.Duration{0, 200 * time.Millisecond, 190 * time.Millisecond, 180 * time.Millisecond}
	if rtts, err := placer.Measure(q); err != nil || !slices.Equal(rtts, want) || w.calls != 1 {
		t.Errorf("at the consumer: %v in %d calls, %v", rtts, w.calls, err)
	}
	for _, host := range []string{"spare", "gone"} {
		q.Operators[0].Current = host
		if _, err := placer.Measure(q); !errors.Is(err, ErrNoPlacement) {
			t.Errorf("on %s: %v", host, err)
		}
	}
}
