package placement

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

const (
	// A node is fully loaded by fullNode operators, or by twice its fair share if that is more.
	fullNode = 100
	// gossipLag queries are placed between updates of the loads, so decisions see them late.
	gossipLag = 10
	// errorSamples pairs are drawn to score the coordinates.
	errorSamples = 2000
)

// Options set up an experiment.
type Options struct {
	Seed uint64
	// Queries is the number of queries, or of pairs of them when migrating.
	Queries int
	// Matrices, in time order, replace the generated topology.
	Matrices []*latency.Matrix
}

// Result compares the algorithms.
type Result struct {
	Nodes   int `json:"nodes"`
	Queries int `json:"queries"`
	// Algorithms ignore load, as in the paper's main experiment. WithLoad adds it to the cost space.
	Algorithms map[place.Algorithm]Score `json:"algorithms"`
	WithLoad   map[place.Algorithm]Score `json:"with_load"`
	// Paper has the published figures.
	Paper       map[place.Algorithm]Penalties `json:"paper"`
	Coordinates []Accuracy                    `json:"coordinates"`
	Reuse       []ReuseScore                  `json:"reuse"`

	nodes     []place.Node
	generated bool
}

// Penalties are fractions: total usage above the optimum, and the mean of the longest path above the direct one.
type Penalties struct {
	Usage float64 `json:"usage_penalty"`
	Delay float64 `json:"delay_penalty"`
}

// Score is how one algorithm did.
type Score struct {
	Penalties
	// Busiest is the most operators on a node, and Hosts the number of nodes with any.
	Busiest int `json:"busiest_node_operators"`
	Hosts   int `json:"hosts"`
	// Probes is the mean for a query.
	Probes float64 `json:"probes"`
	// Unusable queries were placed across a pair that cannot talk. The penalties leave them out.
	Unusable int `json:"unusable"`

	usages, delays []float64 // by usable query
	operators      map[string]int
}

// Accuracy is the relative error of the coordinates' estimates after some samples a node.
type Accuracy struct {
	Samples int     `json:"samples"`
	Median  float64 `json:"median_error"`
	P90     float64 `json:"p90_error"`
}

func loadAware() []place.Algorithm { return []place.Algorithm{place.Probed, place.Relaxation} }

func paperPenalties() map[place.Algorithm]Penalties {
	return map[place.Algorithm]Penalties{
		place.Optimal: {0, 0.13}, place.Relaxation: {0.15, 0.24}, place.Producer: {0.43, 0.75},
		place.Consumer: {0.60, 0}, place.Random: {0.81, 0.76},
	}
}

// experiment is a network with settled coordinates, and the queries to place on it.
type experiment struct {
	matrix  *latency.Matrix
	nodes   []place.Node
	queries []place.Query
	seed    uint64
	optima  []float64 // by query
}

// Compare places the same queries by every algorithm. Given several matrices, the nodes learn their
// coordinates on each in turn, and the queries run on the last.
func Compare(ctx context.Context, options Options) (*Result, error) {
	series := options.Matrices
	if len(series) == 0 {
		series = []*latency.Matrix{TransitStub(options.Seed)}
	}
	series, err := aligned(series)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(options.Seed, 4))
	e := &experiment{matrix: series[len(series)-1], seed: options.Seed}
	if e.queries, err = drawQueries(e.matrix, options.Queries, random); err != nil {
		return nil, err
	}
	r := &Result{
		Nodes: e.matrix.Len(), Queries: options.Queries, Paper: paperPenalties(), generated: len(options.Matrices) == 0,
		Algorithms: map[place.Algorithm]Score{}, WithLoad: map[place.Algorithm]Score{},
	}
	e.nodes, r.Coordinates = learn(series, options.Seed, random)
	r.nodes = e.nodes
	for _, algorithm := range place.Algorithms() {
		if r.Algorithms[algorithm], err = e.score(ctx, algorithm, false); err != nil {
			return nil, err
		}
	}
	for _, algorithm := range loadAware() {
		if r.WithLoad[algorithm], err = e.score(ctx, algorithm, true); err != nil {
			return nil, err
		}
	}
	r.Reuse, err = e.reuse(ctx, random)
	return r, err
}

// aligned puts every matrix's nodes in the order of the first's.
func aligned(series []*latency.Matrix) ([]*latency.Matrix, error) {
	names, series := series[0].Names(), slices.Clone(series)
	for i, m := range series {
		if slices.Equal(m.Names(), names) {
			continue
		}
		if !slices.Equal(slices.Sorted(slices.Values(m.Names())), slices.Sorted(slices.Values(names))) {
			return nil, fmt.Errorf("%w: matrix %d does not name the same nodes as the first", ErrUnsuitable, i+1)
		}
		series[i] = latency.New(names, func(a, b int) float64 { return millisBetween(m, names[a], names[b]) })
	}
	return series, nil
}

// learn spreads the nodes' samples over a series, and scores the coordinates as they settle.
func learn(series []*latency.Matrix, seed uint64, random *rand.Rand) ([]place.Node, []Accuracy) {
	n := newNetwork(series[0], seed)
	var progress []Accuracy
	for samples := 1; samples <= learningSamples; samples++ {
		n.matrix = series[(samples*len(series)-1)/learningSamples]
		if n.run(1); samples%10 == 0 || samples == 5 {
			progress = append(progress, n.accuracy(samples, random))
		}
	}
	return n.nodes(), progress
}

func (n *network) accuracy(samples int, random *rand.Rand) Accuracy {
	var misses []float64
	for range errorSamples {
		i, j := random.IntN(len(n.names)), random.IntN(len(n.names))
		if rtt := n.matrix.Millis(i, j); rtt > 0 && !math.IsInf(rtt, 1) {
			a, b := n.trackers[i].Coordinate(), n.trackers[j].Coordinate()
			misses = append(misses, math.Abs(a.Millis(&b)/rtt-1))
		}
	}
	if len(misses) == 0 {
		return Accuracy{Samples: samples}
	}
	slices.Sort(misses)
	return Accuracy{samples, misses[len(misses)/2], misses[len(misses)*9/10]}
}

// newPlacer shows the matrix to Optimal alone. The other algorithms see coordinates and probes.
func newPlacer(m *latency.Matrix, nodes []place.Node, algorithm place.Algorithm) (place.Placer, error) {
	overlay, err := place.NewOverlay(nodes)
	placer := place.Placer{Overlay: overlay, Algorithm: algorithm, Probe: probe(m)}
	if algorithm == place.Optimal {
		placer.Matrix = m
	}
	return placer, err
}

// score places the queries as they arrive, one after another. Optimal must be scored first.
func (e *experiment) score(ctx context.Context, algorithm place.Algorithm, withLoad bool) (Score, error) {
	placer, err := newPlacer(e.matrix, e.nodes, algorithm)
	if err != nil {
		return Score{}, err
	}
	s, seeds := Score{operators: map[string]int{}}, rand.New(rand.NewPCG(e.seed, 5))
	full := max(fullNode, 2*float64(len(e.queries))/float64(len(e.nodes)))
	var usage, optimum, delay, probes float64
	for i, q := range e.queries {
		if withLoad && i%gossipLag == 0 {
			for node, count := range s.operators {
				placer.Overlay.SetLoad(node, float64(count)/full)
			}
		}
		placer.Seed = seeds.Uint64()
		p, err := placer.Place(q)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return Score{}, err
		}
		s.operators[p.Hosts[aggregator]]++
		probes += float64(p.Probes)
		used, usable := trueUsage(e.matrix, q, p.Hosts)
		if algorithm == place.Optimal {
			e.optima = append(e.optima, used)
		}
		if !usable {
			s.Unusable++
			continue
		}
		penalty := trueDelay(e.matrix, q, p.Hosts)/directDelay(e.matrix, q) - 1
		s.usages, s.delays = append(s.usages, used), append(s.delays, penalty)
		usage, optimum, delay = usage+used, optimum+e.optima[i], delay+penalty
	}
	s.Penalties = Penalties{ratio(usage-optimum, optimum), ratio(delay, float64(len(s.delays)))}
	s.Probes, s.Hosts = probes/float64(len(e.queries)), len(s.operators)
	s.Busiest = slices.Max(slices.Collect(maps.Values(s.operators)))
	return s, nil
}
