package aggregate

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
)

func holisticState(t *testing.T, name string, call Holistic) State {
	t.Helper()
	f, err := BindHolistic(name, call)
	if err != nil {
		t.Fatal(err)
	}
	state := f.New()
	state.Grow(1)
	return state
}

func jsons(values ...string) batch.Column {
	c := batch.Column{Type: batch.JSON}
	for _, value := range values {
		c.AppendString(value)
	}
	return c
}

func TestHolisticResultsDoNotShowArrival(t *testing.T) {
	group, minusZero := []int32{0}, math.Copysign(0, -1)
	for _, c := range []struct {
		name     string
		distinct bool
		values   batch.Column
		want     string
	}{
		{"list", false, jsons(`{}`, `1.0`, `{"a":null}`, `1`, `1`), `[1,1,1.0,{"a":null},{}]`},
		{"list", true, jsons(`10`, `1.0`, `9`, `1`), `[1.0,9,10]`},
		{"histogram", false, floats(0, minusZero, math.NaN(), -math.NaN(), math.Inf(-1)), `{"-inf":1,"0.0":2,"nan":2}`},
		{"list", false, ints(math.MaxInt64, math.MinInt64), `[-9223372036854775808,9223372036854775807]`},
		{"median", false, floats(1, math.Inf(1)), `"Infinity"`},
		{"median", true, floats(1, 1, 1, 2), `1.5`},
		{"median", false, batch.Column{Type: batch.Timestamp, Ints: []int64{-9e18, 9e18}}, `"1970-01-01 00:00:00"`},
	} {
		for seed := range uint64(20) {
			rng, call := rand.New(rand.NewPCG(seed, 0)), Holistic{Args: []batch.Type{c.values.Type}, Distinct: c.distinct}
			sites := []State{holisticState(t, c.name, call), holisticState(t, c.name, call), holisticState(t, c.name, call)}
			for _, row := range rng.Perm(c.values.Len()) {
				sites[rng.IntN(3)].Add(group, []batch.Column{c.values.Take([]int32{int32(row)})}, nil)
			}
			for i := range 2 {
				if err := sites[i+1].Merge(group, sites[i].Partial(group)); err != nil {
					t.Fatal(err)
				}
			}
			result := sites[2].Final(group)
			if got := string(expr.AppendJSON(nil, &result, 0)); got != c.want {
				t.Fatalf("%s, seed %d: got %s, want %s", c.name, seed, got, c.want)
			}
		}
	}
}

func TestManyValuesTravelAndAreCountedInTheState(t *testing.T) {
	const n = 3*mergeStride + 1
	group, call, values := []int32{0}, Holistic{Args: []batch.Type{batch.Double}}, floats()
	for i := range n {
		values.AppendFloat(float64(i))
	}
	site, root := holisticState(t, "median", call), holisticState(t, "median", call)
	site.Add(make([]int32, n), []batch.Column{values}, nil)
	partial := site.Partial(group)
	if err := root.Merge(group, partial); err != nil || root.Final(group).Floats[0] != n/2 || root.Size() < 8*n {
		t.Errorf("median %v in %d bytes: %v", root.Final(group).Floats, root.Size(), err)
	}
	partial[0].Ends[0]--
	if root.Merge(group, partial) == nil {
		t.Error("a partial row that was cut short was merged")
	}
	list := holisticState(t, "list", call)
	if list.Add(make([]int32, n), []batch.Column{floats(make([]float64, n)...)}, nil); list.Size() < n {
		t.Errorf("a list of %d equal values counts as %d bytes", n, list.Size())
	}
}

func TestSampledRowsWeighInCountsButAreListedOnce(t *testing.T) {
	for name, want := range map[string]string{"histogram": `{"1.0":1,"2.0":5}`, "median": "2.0", "list": "[1.0,2.0]"} {
		state := holisticState(t, name, Holistic{Args: []batch.Type{batch.Double}})
		state.Add([]int32{0, 0}, []batch.Column{floats(1, 2)}, []int64{1, 5})
		result := state.Final([]int32{0})
		if got := string(expr.AppendJSON(nil, &result, 0)); got != want {
			t.Errorf("%s = %s, want %s", name, got, want)
		}
	}
}

func TestASlopeOverEpochSecondsKeepsItsDigits(t *testing.T) {
	const now = 1.8e9
	first, second := []batch.Column{floats(1, 3), floats(now, now+1)}, []batch.Column{floats(5, 7), floats(now+2, now+3)}
	if got := merged(t, "regr_slope", 0, first, second).Floats[0]; math.Abs(got-2) > 1e-9 {
		t.Errorf("slope = %v, want 2", got)
	}
	if got := merged(t, "corr", 0, first, []batch.Column{floats(math.Inf(1)), floats(1)}).Floats[0]; !math.IsNaN(got) {
		t.Errorf("correlation with an infinite value = %v, want NaN", got)
	}
}
