package scalar

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

func TestTimeWriterAgreesWithTheTimePackage(t *testing.T) {
	var w TimeWriter
	times, rng := []int64{0, 1, -1, 1e9, -1e9, math.MinInt64, math.MaxInt64}, rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		n := int64(rng.Uint64())
		times = append(times, n, n/1e3*1e3, n/1e6*1e6, n/1e9*1e9)
	}
	for _, n := range times {
		if got, want := string(w.Append(nil, n)), time.Unix(0, n).UTC().Format(time.RFC3339Nano); got != want {
			t.Fatalf("%d is %s, not %s", n, want, got)
		}
	}
}

func TestAppendIntAgreesWithStrconv(t *testing.T) {
	values, rng := []int64{math.MinInt64, math.MaxInt64}, rand.New(rand.NewPCG(1, 0))
	for power := int64(1); power < 1e18; power *= 10 {
		values = append(values, power-1, power, -power, rng.Int64N(power))
	}
	for half := range int64(1e4) {
		values = append(values, half, half*1e4+rng.Int64N(1e4))
	}
	for _, v := range values {
		if got, want := string(AppendInt([]byte("x"), v)), "x"+strconv.FormatInt(v, 10); got != want {
			t.Fatalf("%s is written as %s", want, got)
		}
	}
}
