package aggregate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

func ints(values ...int64) batch.Column { return batch.Column{Type: batch.BigInt, Ints: values} }

func floats(values ...float64) batch.Column { return batch.Column{Type: batch.Double, Floats: values} }

// merged applies a function to one group whose rows are spread over sites, each with a column for each argument.
func merged(t *testing.T, name string, parameter float64, sites ...[]batch.Column) batch.Column {
	t.Helper()
	var types []batch.Type
	for _, c := range sites[0] {
		types = append(types, c.Type)
	}
	f, err := Bind(name, types, parameter, false)
	if err != nil {
		t.Fatal(err)
	}
	group, root := []int32{0}, f.New()
	root.Grow(1)
	for _, args := range sites {
		site := f.New()
		site.Grow(1)
		site.Add(make([]int32, args[0].Len()), args, nil)
		if err := root.Merge(group, site.Partial(group)); err != nil {
			t.Fatal(err)
		}
	}
	return root.Final(group)
}

func TestAPercentileIsOfAllRowsNotOfEachSite(t *testing.T) {
	fast, slow := floats(slices.Repeat([]float64{10}, 9900)...), floats(slices.Repeat([]float64{1000}, 50)...)
	if got := merged(t, "approx_quantile", 0.99, []batch.Column{fast}, []batch.Column{slow}).Floats[0]; got != 10 {
		t.Errorf("p99 is %v, want 10", got)
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	values := make([]float64, 5001)
	for i := range values {
		values[i] = math.Exp(4*rng.NormFloat64()) * float64(rng.IntN(5)-1)
	}
	inOrder := slices.Sorted(slices.Values(values))
	for _, fraction := range []float64{0, 0.01, 0.3, 0.5, 0.9, 0.999, 1} {
		got := merged(t, "approx_quantile", fraction, []batch.Column{floats(values[:100]...)}, []batch.Column{floats(values[100:]...)},
			[]batch.Column{floats(math.NaN(), math.Inf(1))}).Floats[0]
		if want := inOrder[int(fraction*5000)]; math.Abs(got-want) > 0.01*math.Abs(want) {
			t.Errorf("quantile %v is %v, want %v", fraction, got, want)
		}
	}
}

func TestDistinctCountsOfOverlappingSitesAreWithinThreeStandardErrors(t *testing.T) {
	for _, n := range []int{0, 10, 1000, 200_000} {
		values := make([]int64, n)
		for i := range values {
			values[i] = int64(i) * 1000
		}
		got := merged(t, "approx_count_distinct", 0, []batch.Column{ints(values[:n*2/3]...)}, []batch.Column{ints(values[n/3:]...)}).Ints[0]
		if math.Abs(float64(got)-float64(n)) > 3*0.0081*float64(n) {
			t.Errorf("counted %d of %d", got, n)
		}
	}
}

func TestFrequentValuesSurviveAFloodOfRareOnes(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	sites := make([][]batch.Column, 3)
	for i := range sites {
		c := ints()
		for range 30_000 {
			c.AppendInt(rng.Int64())
			for value := range int64(3) {
				if rng.Int64N(200) <= 2*value {
					c.AppendInt(value)
				}
			}
		}
		sites[i] = []batch.Column{c}
	}
	if got := merged(t, "approx_top_k", 3, sites...); string(got.At(0)) != "[2,1,0]" {
		t.Errorf("got %s", got.At(0))
	}
}

func TestVarianceSurvivesALargeMean(t *testing.T) {
	got := merged(t, "variance", 0, []batch.Column{floats(1e12+1, 1e12+2)}, []batch.Column{floats()}, []batch.Column{floats(1e12 + 3)})
	if got.Floats[0] != 1 {
		t.Errorf("got %v, want 1", got.Floats[0])
	}
}

func TestTiesAreBrokenByValue(t *testing.T) {
	a, b := []batch.Column{ints(5, 9), ints(1, 0)}, []batch.Column{ints(3), ints(1)}
	if first, second := merged(t, "arg_max", 0, a, b), merged(t, "arg_max", 0, b, a); first.Ints[0] != 3 || second.Ints[0] != 3 {
		t.Errorf("got %v and %v, want 3", first.Ints, second.Ints)
	}
	if zero := merged(t, "min", 0, []batch.Column{floats(math.Copysign(0, -1), 0)}); math.Signbit(zero.Floats[0]) {
		t.Error("the sign of zero depends on the order of rows")
	}
}

func TestWeightedSumsAreExactBeyond64Bits(t *testing.T) {
	var s intSum
	s.Grow(1)
	s.Add([]int32{0, 0}, []batch.Column{ints(math.MinInt64, -3)}, []int64{10, 2})
	if got := string(s.Final([]int32{0}).Wides[0].AppendDigits(nil)); got != "-92233720368547758086" {
		t.Errorf("got %s", got)
	}
}

func TestAQuantileShowsTheTailOfASmallGroup(t *testing.T) {
	for n := 1; n < 100; n++ {
		usual := floats(slices.Repeat([]float64{0.01}, n-1)...)
		if got := merged(t, "approx_quantile", 0.99, []batch.Column{usual}, []batch.Column{floats(30)}).Floats[0]; got != 30 {
			t.Errorf("p99 of %d values is %v, want 30", n, got)
		}
		if got := merged(t, "approx_quantile", 0.01, []batch.Column{usual}, []batch.Column{floats(-30)}).Floats[0]; got != -30 {
			t.Errorf("p1 of %d values is %v, want -30", n, got)
		}
	}
}

func TestSketchesTakeEqualJSONAsOneValue(t *testing.T) {
	sites := make([][]batch.Column, 2)
	for i, values := range [][]string{{`[1, 2]`, `[3]`, `[3]`}, {`[1,2]`, `[1.0,2]`}} {
		sites[i] = []batch.Column{{Type: batch.JSON}}
		for _, value := range values {
			sites[i][0].AppendBytes([]byte(value))
		}
	}
	if got := merged(t, "approx_count_distinct", 0, sites...).Ints[0]; got != 2 {
		t.Errorf("counted %d values, want 2", got)
	}
	if got := merged(t, "approx_top_k", 1, sites...); string(got.At(0)) != "[[1.0,2]]" {
		t.Errorf("the most frequent is %s", got.At(0))
	}
}

func TestAQuantileOfTimesPointsToEpoch(t *testing.T) {
	if _, err := Bind("approx_quantile", []batch.Type{batch.Timestamp}, 0.5, false); !strings.Contains(fmt.Sprint(err), "epoch(") {
		t.Error(err)
	}
}
