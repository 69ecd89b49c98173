package wire

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIntsAreWrittenAndReadAsEachAloneIs(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		values, least := make([]int64, rng.IntN(40)), rng.IntN(64)
		var each, all Writer
		for i := range values {
			values[i] = int64(rng.Uint64()) >> (least + rng.IntN(64-least))
			each.Int(values[i])
		}
		if all.Ints(values); !bytes.Equal(all.Data, each.Data) {
			t.Fatalf("%d are written as %x, not %x", values, all.Data, each.Data)
		}
		rest, got := make([]byte, rng.IntN(10)), make([]int64, len(values))
		r := Reader{Data: append(all.Data, rest...)}
		if r.Ints(got); !slices.Equal(got, values) || len(r.Data) != len(rest) || r.Err() != nil {
			t.Fatalf("%d are read as %d, with %d bytes left: %v", values, got, len(r.Data), r.Err())
		}
		if len(values) > 0 {
			short := Reader{Data: each.Data[:len(each.Data)-1]}
			if short.Ints(got); short.Err() == nil {
				t.Fatalf("%d were read with a byte missing", values)
			}
		}
	}
}
