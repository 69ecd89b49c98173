package keys

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
)

// awkward returns rows with many ties, NULLs, long shared prefixes and the odd values of each type.
func awkward(rng *rand.Rand, n int) []batch.Column {
	columns := []batch.Column{{Type: batch.BigInt}, {Type: batch.Double}, {Type: batch.Text}, {Type: batch.HugeInt}}
	for range n {
		columns[0].AppendInt([]int64{math.MinInt64, -1, 0, 1, 256, math.MaxInt64, rng.Int64()}[rng.IntN(7)])
		columns[1].AppendFloat([]float64{math.Inf(-1), -1.5, math.Copysign(0, -1), 0, 2, math.Inf(1), math.NaN(), -math.NaN()}[rng.IntN(8)])
		columns[2].AppendString(strings.Repeat("a", rng.IntN(17)) + []string{"", "\x00", "b", "\xff"}[rng.IntN(4)])
		columns[3].AppendWide(batch.Int128{Hi: rng.Int64N(3) - 1, Lo: rng.Uint64N(3) << 62})
		if c := &columns[rng.IntN(len(columns))]; rng.IntN(3) == 0 {
			c.Truncate(c.Len() - 1)
			c.AppendNull()
		}
	}
	return columns
}

func TestSortAgreesWithComparing(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{0, 1, 8, 9, 100, 3000} {
		for range 12 {
			columns, order := awkward(rng, n), Ascending(rng.Perm(4)...)
			for i := range order {
				order[i].Descending, order[i].NullsFirst = rng.IntN(2) == 0, rng.IntN(2) == 0
			}
			rows := Sequence[int32](n)
			Sort(rows, columns, order)
			if !slices.IsSortedFunc(rows, func(i, j int32) int { return CompareRows(columns, order, i, j) }) {
				t.Fatalf("%d rows are not in the order %v", n, order)
			}
			if slices.Sort(rows); !slices.Equal(rows, Sequence[int32](n)) {
				t.Fatalf("sorting %d rows lost some", n)
			}
		}
	}
}

func TestFloatsOrderAsInSQL(t *testing.T) {
	var bits []uint64
	for _, v := range []float64{math.Inf(-1), -2, -1e-300, 0, 1e-300, 2, math.Inf(1), math.NaN()} {
		bits = append(bits, FloatBits(v))
	}
	if !slices.IsSorted(bits) || len(slices.Compact(bits)) != 8 || FloatBits(math.Copysign(0, -1)) != FloatBits(0) {
		t.Errorf("got %x", bits)
	}
}

func TestTableNumbersEachKeyOnce(t *testing.T) {
	rng, want := rand.New(rand.NewPCG(2, 2)), map[string]int32{}
	table := NewTable([]batch.Type{batch.BigInt, batch.Double, batch.Text, batch.HugeInt})
	table.Index()
	for range 50 {
		c := awkward(rng, 1000)
		before, known := table.Find(nil, c, 1000), int32(table.Len())
		for row, id := range table.Add(nil, c, 1000) {
			key := fmt.Sprintf("%v %v %q %v", c[0].Ints[row], c[1].Floats[row]+0, c[2].At(row), c[3].Wides[row])
			for i := range c {
				key += fmt.Sprint(c[i].IsNull(row))
			}
			if _, ok := want[key]; !ok {
				want[key] = int32(len(want))
			}
			if id != want[key] || id < known && before[row] != id || id >= known && before[row] != -1 {
				t.Fatalf("%s was found as %d and added as %d, want %d", key, before[row], id, want[key])
			}
		}
	}
}

func TestTableFindsKeysThatCameInOrder(t *testing.T) {
	table := NewTable([]batch.Type{batch.BigInt})
	for i, c := range []struct {
		keys []int64
		want []int32
	}{{[]int64{1, 4}, []int32{0, 1}}, {[]int64{5, 9}, []int32{2, 3}}, {[]int64{9, 10}, []int32{3, 4}}, {[]int64{4, 2}, []int32{1, 5}}} {
		got := table.Add(nil, []batch.Column{{Type: batch.BigInt, Ints: c.keys}}, 2)
		if !slices.Equal(got, c.want) || table.Ascending() != (i < 2) {
			t.Errorf("%v got %v, and the keys ascend: %v", c.keys, got, table.Ascending())
		}
	}
}

func TestHashesDoNotChange(t *testing.T) {
	columns := []batch.Column{{Type: batch.BigInt, Ints: []int64{7}}, {Type: batch.Text}}
	columns[1].AppendString("weir")
	if got := Hash(nil, columns, 1)[0]; got != 0x3be8200be1021390 {
		t.Errorf("got %#x", got)
	}
}
