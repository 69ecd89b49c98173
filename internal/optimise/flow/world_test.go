package flow_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/wire"
)

const tick = 20 * time.Millisecond

// world runs nodes as a live overlay would: each on a clock of its own, with messages in their
// binary form on links of unequal, jittering delay.
type world struct {
	*testing.T
	random  *rand.Rand
	now     time.Duration
	sites   []*site
	byName  map[string]*site
	flying  map[time.Duration][][]byte // by the millisecond of arrival
	delays  map[[2]string]time.Duration
	longest time.Duration // one way
	loss    float64
	sent    int
}

type site struct {
	*flow.Node
	next, period time.Duration
	down         bool
}

func newWorld(t *testing.T, longest time.Duration) *world {
	return &world{
		T: t, random: rand.New(rand.NewPCG(1, 2)), longest: longest,
		byName: map[string]*site{}, flying: map[time.Duration][][]byte{}, delays: map[[2]string]time.Duration{},
	}
}

func (w *world) boot(name string, epoch uint64) *flow.Node {
	return flow.NewNode(name, flow.Config{Pace: 5, IdlePace: 250, Grace: 10, Epoch: epoch})
}

func (w *world) node(name string) *site {
	if w.byName[name] == nil {
		drift := time.Duration(w.random.Int64N(int64(tick / 20)))
		w.byName[name] = &site{Node: w.boot(name, 1000), next: w.now + 20*drift, period: tick + drift}
		w.sites = append(w.sites, w.byName[name])
	}
	return w.byName[name]
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.now < end; w.now += time.Millisecond {
		for _, s := range w.sites {
			if s.next <= w.now {
				if s.next += s.period; !s.down {
					w.send(s.Tick(nil))
				}
			}
		}
		for _, packet := range w.flying[w.now] {
			r := wire.Reader{Data: packet}
			m := flow.Decode(&r)
			w.must(r.Err())
			if s := w.byName[m.To.Node]; s != nil && !s.down {
				w.send(s.Receive(m, nil))
			}
		}
		delete(w.flying, w.now)
	}
}

func (w *world) send(messages []flow.Message) {
	for _, m := range messages {
		pair := [2]string{min(m.From.Node, m.To.Node), max(m.From.Node, m.To.Node)}
		if w.delays[pair] == 0 {
			w.delays[pair] = time.Millisecond + time.Duration(w.random.Int64N(int64(w.longest)))
		}
		var packet wire.Writer
		m.Encode(&packet)
		if w.sent++; w.random.Float64() >= w.loss {
			at := w.now + (w.delays[pair] + time.Duration(w.random.Int64N(int64(w.delays[pair]/4)))).Truncate(time.Millisecond)
			w.flying[at] = append(w.flying[at], packet.Data)
		}
	}
}

func at(node string) flow.Place { return flow.Place{Node: node} }

// chain declares a stream through the given nodes, in which a unit costs 1 of everything.
func (w *world) chain(stream string, rate, weight float64, nodes ...string) {
	for i, name := range nodes {
		s := flow.Stage{Stream: stream, Source: i == 0, Sink: i == len(nodes)-1}
		if s.Source {
			s.Rate, s.Utility = rate, flow.Utility{Kind: flow.Proportional, Weight: weight}
		} else {
			s.Inputs = []flow.Place{at(nodes[i-1])}
		}
		if !s.Sink {
			s.Edges = []flow.Edge{flow.Send(at(nodes[i+1]), 1, 1)}
		}
		w.must(w.node(name).SetStage(s))
	}
}

func (w *world) admits(node, stream string, want, tolerance float64) {
	w.Helper()
	if a := w.node(node).Admission(stream, ""); !a.Known || math.Abs(a.Rate-want) > tolerance*want {
		w.Errorf("at %v, %s admits %+v, want %v", w.now, stream, a, want)
	}
}

func (w *world) settled() bool {
	return !slices.ContainsFunc(w.sites, func(s *site) bool { return !s.down && !s.Settled() })
}
