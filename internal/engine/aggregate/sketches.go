package aggregate

import (
	"errors"
	"fmt"
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
	"github.com/axiomhq/hyperloglog"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// quantileError is the sketch's relative error. Snapping an answer to a bound can double it.
	quantileError = 0.005
	// The libraries do not tell their sizes, so a sketch is charged a base and some bytes a value, up to its usual most.
	sketchBaseBytes  = 300
	sketchValueBytes = 8
	sketchFullBytes  = 1 << 14
)

// footprint estimates the memory of a sketch for each group.
type footprint struct {
	charged []int32
	bytes   int
}

func (f *footprint) Size() int { return f.bytes + 32*len(f.charged) }

func (f *footprint) charge(group int32, bytes int) {
	bytes = min(bytes, sketchFullBytes-int(f.charged[group]))
	f.charged[group] += int32(bytes)
	f.bytes += bytes
}

// cardinality is a HyperLogLog of 2^14 registers for each group, which has a standard error of 0.81%.
type cardinality struct {
	footprint
	sketches []*hyperloglog.Sketch
	hashes   []uint64
	json     bool
}

func bindCardinality(args []batch.Type, _ float64) (Function, error) {
	return Function{Args: args, Result: batch.BigInt, Biased: true, New: func() State { return &cardinality{json: args[0] == batch.JSON} }}, nil
}

func (s *cardinality) Grow(groups int) {
	s.sketches, s.charged = keys.Extend(s.sketches, groups), keys.Extend(s.charged, groups)
}

func (s *cardinality) sketch(group int32) *hyperloglog.Sketch {
	if s.sketches[group] == nil {
		s.sketches[group] = hyperloglog.New14()
		s.bytes += sketchBaseBytes
	}
	return s.sketches[group]
}

func (s *cardinality) Add(groups []int32, args []batch.Column, _ []int64) {
	if s.json {
		args = keys.Canonical(args)
	}
	s.hashes = keys.Hash(s.hashes, args, len(groups))
	for row, group := range groups {
		if !args[0].IsNull(row) {
			s.sketch(group).InsertHash(s.hashes[row])
			s.charge(group, sketchValueBytes)
		}
	}
}

func (s *cardinality) Merge(groups []int32, partial []batch.Column) error {
	for row, group := range groups {
		data := partial[0].At(row)
		if len(data) == 0 {
			continue
		}
		var other hyperloglog.Sketch
		if err := other.UnmarshalBinary(data); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
		}
		if err := s.sketch(group).Merge(&other); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
		}
		s.charge(group, 2*len(data))
	}
	return nil
}

func (s *cardinality) Partial(groups []int32) []batch.Column {
	out := batch.Column{Type: batch.Blob}
	for _, group := range groups {
		if sketch := s.sketches[group]; sketch != nil {
			out.Bytes, _ = sketch.AppendBinary(out.Bytes) // fails only for a sketch that New did not make
		}
		out.EndValue()
	}
	return []batch.Column{out}
}

func (s *cardinality) Final(groups []int32) batch.Column {
	out := batch.Column{Type: batch.BigInt, Ints: make([]int64, len(groups))}
	for i, group := range groups {
		if sketch := s.sketches[group]; sketch != nil {
			out.Ints[i] = int64(sketch.Estimate())
		}
	}
	return out
}

// quantile is a DDSketch for each group, with the exact least and greatest values to bound its answers.
type quantile struct {
	footprint
	sketches  []*ddsketch.DDSketch
	low, high []float64
	mapping   mapping.IndexMapping
	fraction  float64
	result    batch.Type
}

func bindQuantile(args []batch.Type, fraction float64) (Function, error) {
	if !(fraction >= 0 && fraction <= 1) {
		return Function{}, errors.New("needs a fraction from 0 to 1, such as 0.99")
	}
	if args[0] == batch.HugeInt {
		args[0] = batch.Double
	}
	if args[0] != batch.BigInt && args[0] != batch.Double && args[0] != batch.Interval {
		return Function{}, notNumeric(args[0])
	}
	logarithmic, err := mapping.NewLogarithmicMapping(quantileError)
	return Function{Args: args, Result: args[0], New: func() State {
		return &quantile{mapping: logarithmic, fraction: fraction, result: args[0]}
	}}, err
}

func (s *quantile) Grow(groups int) {
	s.sketches, s.charged = keys.Extend(s.sketches, groups), keys.Extend(s.charged, groups)
	s.low, s.high = keys.Extend(s.low, groups), keys.Extend(s.high, groups)
}

// cover returns a group's sketch, having widened its bounds.
func (s *quantile) cover(group int32, low, high float64) *ddsketch.DDSketch {
	if s.sketches[group] == nil {
		s.sketches[group] = ddsketch.NewDDSketchFromStoreProvider(s.mapping, store.BufferedPaginatedStoreConstructor)
		s.low[group], s.high[group] = low, high
		s.bytes += sketchBaseBytes
	}
	s.low[group], s.high[group] = min(s.low[group], low), max(s.high[group], high)
	return s.sketches[group]
}

func (s *quantile) Add(groups []int32, args []batch.Column, weights []int64) {
	c, most := &args[0], s.mapping.MaxIndexableValue()
	for row, group := range groups {
		var v float64
		if c.Type == batch.Double {
			v = c.Floats[row]
		} else {
			v = float64(c.Ints[row])
		}
		if c.IsNull(row) || math.IsNaN(v) || math.IsInf(v, 0) {
			continue
		}
		_ = s.cover(group, v, v).AddWithCount(max(-most, min(v, most)), float64(weight(weights, row))) // in range, so it cannot fail
		s.charge(group, sketchValueBytes)
	}
}

// A sketch travels as its count of zeros, then its negative and its positive bins. The library's own decoder is not
// used, because it trusts the indexes that it reads and allocates for them.
func (s *quantile) Partial(groups []int32) []batch.Column {
	out := batch.Column{Type: batch.Blob}
	for _, group := range groups {
		if sketch := s.sketches[group]; sketch != nil {
			w := wire.Writer{Data: out.Bytes}
			w.Uint(uint64(sketch.GetZeroCount()))
			writeBins(&w, sketch.GetNegativeValueStore())
			writeBins(&w, sketch.GetPositiveValueStore())
			out.Bytes = w.Data
		}
		out.EndValue()
	}
	return []batch.Column{
		out, {Type: batch.Double, Floats: xslices.Gather(s.low, groups)}, {Type: batch.Double, Floats: xslices.Gather(s.high, groups)},
	}
}

// writeBins writes each bin as its count and the step to its index, and ends with a count of 0.
func writeBins(w *wire.Writer, bins store.Store) {
	before := 0
	bins.ForEach(func(index int, count float64) bool {
		w.Uint(uint64(count))
		w.Int(int64(index - before))
		before = index
		return false
	})
	w.Uint(0)
}

func (s *quantile) Merge(groups []int32, partial []batch.Column) error {
	lowest, highest := s.mapping.Index(s.mapping.MinIndexableValue()), s.mapping.Index(s.mapping.MaxIndexableValue())
	for row, group := range groups {
		r := wire.Reader{Data: partial[0].At(row)}
		if len(r.Data) == 0 {
			continue
		}
		sketch := s.cover(group, partial[1].Floats[row], partial[2].Floats[row])
		s.charge(group, sketchValueBytes*len(r.Data))
		_ = sketch.AddWithCount(0, float64(r.Uint())) // cannot fail
		for _, bins := range [2]store.Store{sketch.GetNegativeValueStore(), sketch.GetPositiveValueStore()} {
			for index, count := 0, r.Uint(); count > 0; count = r.Uint() {
				index += int(r.Int())
				if index < lowest || index > highest {
					return wire.ErrCorrupt
				}
				bins.AddWithCount(index, float64(count))
			}
		}
		if err := r.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (s *quantile) Final(groups []int32) batch.Column {
	out := batch.Column{Type: s.result}
	for _, group := range groups {
		switch v, ok := s.estimate(group); {
		case !ok:
			out.AppendNull()
		case s.result == batch.Double:
			out.AppendFloat(v)
		case v >= math.MaxInt64:
			out.AppendInt(math.MaxInt64)
		default:
			out.AppendInt(int64(math.Round(v)))
		}
	}
	return out
}

// estimate gives the least value that at least the fraction of all values do not exceed. The library's own rank rounds
// down, so that it never reaches the greatest value.
func (s *quantile) estimate(group int32) (float64, bool) {
	sketch := s.sketches[group]
	if sketch == nil || sketch.IsEmpty() {
		return 0, false
	}
	count, low, high := sketch.GetCount(), s.low[group], s.high[group]
	rank := discreteRank(s.fraction, count)
	switch {
	case rank <= 1:
		return low, true
	case rank >= count:
		return high, true
	}
	v := s.valueAt(sketch, rank)
	// An answer from the first or last bin is as well served by the exact bound, which is a value that was seen.
	switch {
	case v-low <= quantileError*math.Abs(low):
		return low, true
	case high-v <= quantileError*math.Abs(high):
		return high, true
	}
	return v, true
}

// valueAt counts ranks from 1.
func (s *quantile) valueAt(sketch *ddsketch.DDSketch, rank float64) float64 {
	negatives, zeros := sketch.GetNegativeValueStore().TotalCount(), sketch.GetZeroCount()
	switch {
	case rank <= negatives:
		return -s.mapping.Value(sketch.GetNegativeValueStore().KeyAtRank(negatives - rank))
	case rank <= negatives+zeros:
		return 0
	}
	return s.mapping.Value(sketch.GetPositiveValueStore().KeyAtRank(rank - negatives - zeros - 1))
}
