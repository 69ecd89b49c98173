package placement

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

func checkOutputs(t *testing.T, result interface {
	Print(io.Writer)
	Plot(dir string) error
}, figures int,
) {
	t.Helper()
	dir := t.TempDir()
	if err := result.Plot(dir); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(dir); len(files) != figures {
		t.Errorf("drew %v", files)
	}
	var text strings.Builder
	result.Print(&text)
	if _, err := json.Marshal(result); err != nil || !strings.Contains(text.String(), "PAPER") {
		t.Errorf("%v\n%s", err, &text)
	}
}

func TestThePapersExperiment(t *testing.T) {
	r, err := Compare(t.Context(), Options{Seed: 1, Queries: 400})
	if err != nil {
		t.Fatal(err)
	}
	var usages []float64
	for _, algorithm := range place.Algorithms() {
		usages = append(usages, r.Algorithms[algorithm].Usage)
	}
	if r.Nodes != 1550 || !slices.IsSorted(usages) || usages[0] != 0 || usages[1] > 0.01 || usages[2] > 0.15 {
		t.Errorf("the ranking fails:\n%+v", r)
	}
	for algorithm, loaded := range r.WithLoad {
		if 2*loaded.Busiest > r.Algorithms[place.Optimal].Busiest || loaded.Usage > r.Algorithms[algorithm].Usage+0.05 {
			t.Errorf("%s does not spread the load cheaply:\n%+v", algorithm, r)
		}
	}
	near, far := r.Reuse[0], r.Reuse[len(r.Reuse)-1]
	if near.Saving <= 0 || far.Saving <= near.Saving || near.Asked != 1 || far.Asked <= near.Asked {
		t.Errorf("a wider search does not find more:\n%+v", r)
	}
	checkOutputs(t, r, 6)
}

func nodeNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("n", i))
	}
	return names
}

// hub has nodes that are far from each other, and near to one of them.
func hub(node int) *latency.Matrix {
	return latency.New(nodeNames(12), func(i, j int) float64 {
		if i == node || j == node {
			return 10
		}
		return 100
	})
}

func TestNoDecisionIsScoredOnWhatItSaw(t *testing.T) {
	// The hub changes at slice 1. The gain has lasted by slice 2, so the move first counts in slice 3.
	series := []*latency.Matrix{hub(0), hub(1), hub(1), hub(1)}
	early, err := Migrate(t.Context(), Options{Seed: 1, Queries: 10, Matrices: series[:3]})
	if err != nil || early.Saving != 0 {
		t.Errorf("%v, %v", early, err)
	}
	late, err := Migrate(t.Context(), Options{Seed: 1, Queries: 10, Matrices: series})
	if err != nil || late.Moves != 10 || late.Better != 1 || late.Saving < 0.25 || late.Saving > 1.0/3 || late.DelayChange >= 0 {
		t.Errorf("%v, %v", late, err)
	}
	again, _ := Migrate(t.Context(), Options{Seed: 1, Queries: 10, Matrices: series})
	if !reflect.DeepEqual(late, again) {
		t.Errorf("one seed gave\n%+v\nand\n%+v", late, again)
	}
}

func TestMigrationPaysUnderDrift(t *testing.T) {
	m, err := Migrate(t.Context(), Options{Seed: 1, Queries: 24})
	if err != nil || m.Saving < 0.03 || m.Worse > 0.05 {
		t.Fatalf("%v, %v", m, err)
	}
	checkOutputs(t, m, 2)
}

func TestAMatrixWithHoles(t *testing.T) {
	holes := latency.New(nodeNames(20), func(i, j int) float64 {
		if (i+j)%7 == 0 {
			return math.Inf(1)
		}
		return float64(j - i)
	})
	r, err := Compare(t.Context(), Options{Seed: 1, Queries: 30, Matrices: []*latency.Matrix{holes}})
	if err != nil || r.Algorithms[place.Probed].Unusable != 0 || r.Algorithms[place.Random].Unusable == 0 {
		t.Fatalf("%v, %v", r, err)
	}
	checkOutputs(t, r, 6)
}

func TestUnsuitableSeries(t *testing.T) {
	flat := func(n int, millis float64) *latency.Matrix {
		return latency.New(nodeNames(n), func(int, int) float64 { return millis })
	}
	for want, series := range map[string][]*latency.Matrix{
		"two or more":   {flat(9, 1)},
		"same nodes":    {flat(9, 1), flat(8, 1)},
		"a query needs": {flat(4, 1), flat(4, 1)},
		"too few":       {flat(9, math.Inf(1)), flat(9, 1)},
	} {
		_, err := Migrate(t.Context(), Options{Queries: 1, Matrices: series})
		if !errors.Is(err, ErrUnsuitable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnInterruptStopsAnExperiment(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	options := Options{Queries: 5, Matrices: []*latency.Matrix{hub(0), hub(1)}}
	_, compareErr := Compare(ctx, options)
	_, migrateErr := Migrate(ctx, options)
	if !errors.Is(compareErr, context.Canceled) || !errors.Is(migrateErr, context.Canceled) {
		t.Errorf("got %v and %v", compareErr, migrateErr)
	}
}
