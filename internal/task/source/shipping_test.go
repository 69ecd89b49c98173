package source

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/task"
)

func TestShippingIsEstimatedCompressedAndWithoutWhatWasShed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, lines := range []int{100, 100_000} {
		whole, half := shipping{deflater: new(task.Deflater)}, shipping{deflater: new(task.Deflater)}
		var all []byte
		for range lines / 100 {
			start := len(all)
			for range 100 {
				all = fmt.Appendf(all, "GET /products/%d HTTP/1.1 200 %d\n", random.IntN(500), random.IntN(9000))
			}
			text := func() []byte { return all[start:] }
			whole.add(int64(len(all)-start), 1, text)
			half.add(int64(len(all)-start), 0.5, text)
		}
		want := float64(new(task.Deflater).Size(all))
		if a, b := float64(whole.cost())/want, float64(half.cost())/want; a < 0.9 || a > 1.1 || b < 0.45 || b > 0.55 {
			t.Errorf("%d lines are estimated at %.2f of their gzip, and half of them at %.2f", lines, a, b)
		}
	}
}

func TestASlowSourceHoldsASmallSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shipping{deflater: new(task.Deflater)}
		line := bytes.Repeat([]byte("x"), 1000)
		for range 200 {
			s.add(int64(len(line)), 1, func() []byte { return line })
			if len(s.sample) >= gzipWindow {
				t.Fatalf("it holds %d bytes", len(s.sample))
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}
