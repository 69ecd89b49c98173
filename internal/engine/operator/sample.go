package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// sample keeps each row whose random bits fall under its rate. A row that is kept stands for 1/rate rows, rounded up
// or down at random. Whole weights keep counts and sums in integers, where rounding a small group's total would bias it.
func sample(p *pass, in flow, rows []int32, draw func(row int32) (bits uint64, rate float64)) (kept []int32, weights []int64) {
	for _, row := range rows {
		bits, rate := draw(row)
		if fraction(bits) >= rate {
			p.drop(in, int(row), shed)
			continue
		}
		kept, weights = append(kept, row), append(weights, int64(1/rate+fraction(keys.Mix(bits))))
	}
	return kept, weights
}

// fraction turns random bits into a number from 0 up to 1. It has few enough digits that 1 plus it is below 2.
func fraction(bits uint64) float64 { return float64(bits>>16) / (1 << 48) }

// SampleKeys admits rows by a hash of their key, so that a key which one side of a join keeps at some rate is kept by
// the other at any higher rate. The side with the lower rate also gets the greater weight, which is thus the pair's.
type SampleKeys struct {
	Keys         []int
	Rate, Weight int
	needed       []bool
}

func (s SampleKeys) define(in meaning) meaning {
	out := in.after("sample by %q at %q", in.of(s.Keys...), in.of(s.Rate))
	out.columns[s.Weight] = out.rows + ".weight"
	return out
}

func (s SampleKeys) text() string { return "sample by join key when overloaded" }

func (s SampleKeys) prune(needed []bool) (Step, []bool) {
	s.needed = needed
	return s, with(with(needed, s.Keys...), s.Rate)
}

func (s SampleKeys) apply(p *pass, in flow, next func(flow) error) error {
	rates := in.Columns[s.Rate].Floats
	if slices.Min(rates) >= 1 {
		return next(in)
	}
	hashes := keys.Hash(nil, keys.Canonical(pick(in.Batch, s.Keys)), in.Len)
	rows, weights := sample(p, in, keys.Sequence[int32](in.Len), func(row int32) (uint64, float64) {
		return keys.Mix(hashes[row] ^ p.salt), rates[row]
	})
	out := in.take(rows, s.needed)
	out.Columns[s.Weight] = batch.Column{Type: batch.BigInt, Ints: weights}
	return next(out)
}
