package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

const (
	// sliceLength is the time that each matrix stands for.
	sliceLength = 5 * time.Minute
	// stateBytes is the size of an aggregator's state.
	stateBytes = 64_000
	// noticeable is the change in a query's usage that counts as better or worse.
	noticeable = 0.02
)

// Migration compares queries that may move with twins that may not. All but the counts are fractions.
type Migration struct {
	Nodes  int `json:"nodes"`
	Pairs  int `json:"pairs"`
	Slices int `json:"slices"`
	Moves  int `json:"moves"`
	MigrationFigures
	// Worse, like Better, is the share of pairs that differ by more than 2%.
	Worse float64 `json:"worse"`
	// Unscored is the share of the pairs' slices in which a twin used a pair of nodes with no measurement.
	Unscored float64          `json:"unscored"`
	Paper    MigrationFigures `json:"paper"`

	savings       []float64 // by pair
	fixed, moving []float64 // mean usage, by scored slice
}

// MigrationFigures are those that the paper reports too.
type MigrationFigures struct {
	Saving      float64 `json:"usage_saving"`
	DelayChange float64 `json:"delay_change"`
	Better      float64 `json:"better"`
}

// twins are one query placed once, of which one copy is free to move.
type twins struct {
	query         place.Query
	fixed, moving twin
	watch         place.Watch
}

type twin struct {
	hosts        map[string]string
	usage, delay float64 // summed over the scored slices
}

// Migrate places pairs of queries on the first matrix. On each later one it scores where they are, and
// only then lets the free ones decide, so that no decision sees the matrix that it is scored on.
func Migrate(ctx context.Context, options Options) (*Migration, error) {
	series := options.Matrices
	if len(series) == 0 {
		series = Drift(options.Seed)
	}
	if len(series) < 2 {
		return nil, fmt.Errorf("%w: migration needs a series; give two or more, in time order", ErrUnsuitable)
	}
	series, err := aligned(series)
	if err != nil {
		return nil, err
	}
	queries, err := drawQueries(series[0], options.Queries, rand.New(rand.NewPCG(options.Seed, 4)))
	if err != nil {
		return nil, err
	}
	m := &Migration{Nodes: series[0].Len(), Pairs: len(queries), Slices: len(series), Paper: MigrationFigures{0.17, -0.11, 0.75}}
	pairs := make([]twins, len(queries))
	n := newNetwork(series[0], options.Seed)
	n.run(learningSamples)
	for slice, matrix := range series {
		if slice > 0 {
			m.score(matrix, pairs)
			n.matrix = matrix
			n.run(int(sliceLength / sampleInterval))
		}
		if slice == len(series)-1 {
			break
		}
		placer, err := newPlacer(matrix, n.nodes(), place.Probed)
		for i := 0; i < len(pairs) && err == nil; i++ {
			if slice == 0 {
				err = pairs[i].start(placer, queries[i])
			} else {
				err = m.review(placer, &pairs[i], time.Time{}.Add(time.Duration(slice)*sliceLength))
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	m.sum(pairs)
	return m, nil
}

func (t *twins) start(placer place.Placer, q place.Query) error {
	p, err := placer.Place(q)
	t.query, t.fixed.hosts, t.moving.hosts = q, p.Hosts, maps.Clone(p.Hosts)
	return err
}

func (m *Migration) review(placer place.Placer, t *twins, now time.Time) error {
	t.query.Operators[0].Current = t.moving.hosts[aggregator]
	verdict, watch, err := placer.Review(t.query, map[string]int64{aggregator: stateBytes}, place.DefaultPolicy(), now, t.watch)
	if t.watch = watch; verdict.Move {
		maps.Copy(t.moving.hosts, verdict.Hosts)
		m.Moves++
	}
	if errors.Is(err, place.ErrNoPlacement) {
		return nil // an end is cut off in this slice
	}
	return err
}

func (m *Migration) score(matrix *latency.Matrix, pairs []twins) {
	var fixedSum, movingSum, scored float64
	for i := range pairs {
		t := &pairs[i]
		fixed, fixedUsable := trueUsage(matrix, t.query, t.fixed.hosts)
		moving, movingUsable := trueUsage(matrix, t.query, t.moving.hosts)
		if !fixedUsable || !movingUsable {
			m.Unscored += 1 / float64(m.Pairs*(m.Slices-1))
			continue
		}
		t.fixed.usage, t.fixed.delay = t.fixed.usage+fixed, t.fixed.delay+trueDelay(matrix, t.query, t.fixed.hosts)
		t.moving.usage, t.moving.delay = t.moving.usage+moving, t.moving.delay+trueDelay(matrix, t.query, t.moving.hosts)
		fixedSum, movingSum, scored = fixedSum+fixed, movingSum+moving, scored+1
	}
	m.fixed, m.moving = append(m.fixed, fixedSum/scored), append(m.moving, movingSum/scored)
}

func (m *Migration) sum(pairs []twins) {
	var fixed, moving twin
	var better, worse float64
	for _, t := range pairs {
		fixed.usage, fixed.delay = fixed.usage+t.fixed.usage, fixed.delay+t.fixed.delay
		moving.usage, moving.delay = moving.usage+t.moving.usage, moving.delay+t.moving.delay
		saving := ratio(t.fixed.usage-t.moving.usage, t.fixed.usage)
		if m.savings = append(m.savings, saving); saving > noticeable {
			better++
		} else if saving < -noticeable {
			worse++
		}
	}
	m.Saving, m.DelayChange = ratio(fixed.usage-moving.usage, fixed.usage), ratio(moving.delay-fixed.delay, fixed.delay)
	m.Better, m.Worse = better/float64(len(pairs)), worse/float64(len(pairs))
}
