package costspace

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCheapestAgreesWithAScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	point := func() (p Point) {
		for d := range p {
			p[d] = random.NormFloat64() * 100 / float64(1+d)
		}
		return p
	}
	for _, n := range []int{0, 1, 17, 2000} {
		coordinates := make([]Coordinate, n)
		for i := range coordinates {
			coordinates[i] = Coordinate{Point: point(), Height: 30 * random.Float64()}
		}
		index := NewIndex(coordinates)
		surcharge := func(id int) float64 { return [...]float64{0, 40, math.Inf(1)}[id%3] }
		for trial := range 40 {
			var anchors []Anchor
			for range 1 + trial%5 {
				anchors = append(anchors, Anchor{point(), random.Float64()})
			}
			var want []match
			for id, c := range coordinates {
				cost := surcharge(id)
				for _, a := range anchors {
					cost += a.Weight * (c.Point.Distance(&a.Point) + c.Height)
				}
				if !math.IsInf(cost, 1) {
					want = append(want, match{id, cost})
				}
			}
			slices.SortFunc(want, func(a, b match) int { return cmp.Compare(a.Cost, b.Cost) })
			want = want[:min(len(want), trial)]
			if got := index.Cheapest(anchors, trial, math.Inf(1), surcharge); !slices.EqualFunc(got, want, func(id int, m match) bool { return id == m.ID }) {
				t.Fatalf("%d nodes, trial %d: got %v, want %v", n, trial, got, want)
			}
		}
	}
}

type match struct {
	ID   int
	Cost float64
}
