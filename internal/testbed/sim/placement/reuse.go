package placement

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/place"
)

const (
	// overlap queries, with consumers of their own, compute each of at most sharedAggregates aggregates.
	overlap          = 5
	sharedAggregates = 40
)

// ReuseScore is what searching one radius for running operators gives.
type ReuseScore struct {
	RadiusMillis int `json:"radius_ms"`
	// Saving is the share of the usage saved, against every query running its own aggregator.
	Saving float64 `json:"usage_saving"`
	// Reused is the share of queries that tap another's aggregator.
	Reused float64 `json:"reused"`
	// Asked is the mean number of nodes that a query searches.
	Asked float64 `json:"nodes_asked"`
}

func (e *experiment) reuse(ctx context.Context, random *rand.Rand) ([]ReuseScore, error) {
	placer, err := newPlacer(e.matrix, e.nodes, place.Probed)
	if err != nil {
		return nil, err
	}
	queries := e.overlapping(random)
	alone, _, err := e.placeReusing(ctx, placer, queries, nil)
	if err != nil {
		return nil, err
	}
	var scores []ReuseScore
	for _, radius := range []int{0, 10, 20, 40, 80, 160} {
		usage, score, err := e.placeReusing(ctx, placer, queries, &place.Search{Radius: time.Duration(radius) * time.Millisecond})
		if err != nil {
			return nil, err
		}
		score.RadiusMillis, score.Saving = radius, ratio(alone-usage, alone)
		scores = append(scores, score)
	}
	return scores, nil
}

// overlapping repeats some of the queries for other consumers.
func (e *experiment) overlapping(random *rand.Rand) []place.Query {
	var queries []place.Query
	for i, original := range e.queries[:min(len(e.queries), sharedAggregates)] {
		for range overlap {
			q := original
			q.Operators = slices.Clone(q.Operators)
			q.Operators[0].Signature, q.Operators[1].Pin = fmt.Sprint(i), e.nodes[random.IntN(len(e.nodes))].Name
			if math.IsInf(directDelay(e.matrix, q), 1) {
				q.Operators[1] = original.Operators[1]
			}
			queries = append(queries, q)
		}
	}
	return queries
}

// placeReusing places queries in turn, and returns their usage. With no search, none is reused.
func (e *experiment) placeReusing(ctx context.Context, placer place.Placer, queries []place.Query, search *place.Search) (float64, ReuseScore, error) {
	running := map[string][]place.Running{}
	bounds := cmp.Or(search, &place.Search{})
	bounds.Ask = func(nodes []string) (found []place.Running) {
		for _, node := range nodes {
			found = append(found, running[node]...)
		}
		return found
	}
	var usage, reused, asked float64
	for i, q := range queries {
		r, err := placer.PlaceWithReuse(q, *bounds)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return 0, ReuseScore{}, err
		}
		used, _ := trueUsage(e.matrix, r.Query, r.Hosts)
		usage, asked, reused = usage+used, asked+float64(r.Asked), reused+float64(len(r.Taps))
		if host := r.Hosts[aggregator]; len(r.Taps) == 0 && search != nil {
			running[host] = append(running[host], place.Running{ID: fmt.Sprint(i), Signature: q.Operators[0].Signature, Node: host})
		}
	}
	return usage, ReuseScore{Reused: reused / float64(len(queries)), Asked: asked / float64(len(queries))}, nil
}
