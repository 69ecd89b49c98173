package aggregate

import (
	"errors"
	"math"
	"math/big"
	"math/bits"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// count counts rows, or with an argument those where it is not NULL.
type count struct{ totals []int64 }

func bindCount(args []batch.Type, _ float64) (Function, error) {
	return Function{Args: args, Result: batch.BigInt, New: func() State { return &count{} }}, nil
}

func bindCountIf([]batch.Type, float64) (Function, error) {
	return Function{Args: []batch.Type{batch.Boolean}, Result: batch.HugeInt, New: func() State { return &intSum{} }}, nil
}

func (s *count) Grow(groups int) { s.totals = keys.Extend(s.totals, groups) }
func (s *count) Size() int       { return 8 * len(s.totals) }

func (s *count) Add(groups []int32, args []batch.Column, weights []int64) {
	var nulls []bool
	if len(args) > 0 {
		nulls = args[0].Nulls
	}
	for row, group := range groups {
		if len(nulls) == 0 || !nulls[row] {
			s.totals[group] += weight(weights, row)
		}
	}
}

func (s *count) Merge(groups []int32, partial []batch.Column) error {
	s.Add(groups, nil, partial[0].Ints)
	return nil
}

func (s *count) Partial(groups []int32) []batch.Column { return []batch.Column{s.Final(groups)} }

func (s *count) Final(groups []int32) batch.Column {
	return batch.Column{Type: batch.BigInt, Ints: xslices.Gather(s.totals, groups)}
}

func bindSum(args []batch.Type, _ float64) (Function, error) {
	switch args[0] {
	case batch.Boolean, batch.BigInt, batch.HugeInt:
		return Function{Args: args, Result: batch.HugeInt, New: func() State { return &intSum{} }}, nil
	case batch.Interval:
		return Function{}, errors.New("needs a number, not INTERVAL; add up seconds with sum(epoch(...))")
	case batch.Double:
		return Function{Args: args, Result: batch.Double, New: func() State { return &floatSum{} }}, nil
	}
	return Function{}, notNumeric(args[0])
}

// intSum adds integers in 128 bits.
type intSum struct {
	totals []batch.Int128
	seen   []bool
}

func (s *intSum) Grow(groups int) {
	s.totals, s.seen = keys.Extend(s.totals, groups), keys.Extend(s.seen, groups)
}
func (s *intSum) Size() int { return 17 * len(s.totals) }

func (s *intSum) Add(groups []int32, args []batch.Column, weights []int64) {
	c := &args[0]
	for row, group := range groups {
		if c.IsNull(row) {
			continue
		}
		var v batch.Int128
		if c.Type == batch.HugeInt {
			v = c.Wides[row]
		} else {
			v = batch.Widen(c.Ints[row])
		}
		if weights != nil {
			carry, low := bits.Mul64(v.Lo, uint64(weights[row]))
			v = batch.Int128{Hi: v.Hi*weights[row] + int64(carry), Lo: low}
		}
		s.totals[group], s.seen[group] = s.totals[group].Add(v), true
	}
}

func (s *intSum) Merge(groups []int32, partial []batch.Column) error {
	s.Add(groups, partial, nil)
	return nil
}

func (s *intSum) Partial(groups []int32) []batch.Column { return []batch.Column{s.Final(groups)} }

func (s *intSum) Final(groups []int32) batch.Column {
	return batch.Column{Type: batch.HugeInt, Wides: xslices.Gather(s.totals, groups), Nulls: absent(s.seen, groups)}
}

type floatSum struct {
	totals []float64
	seen   []bool
}

func (s *floatSum) Grow(groups int) {
	s.totals, s.seen = keys.Extend(s.totals, groups), keys.Extend(s.seen, groups)
}

func (s *floatSum) Size() int { return 9 * len(s.totals) }

func (s *floatSum) Add(groups []int32, args []batch.Column, weights []int64) {
	c := &args[0]
	for row, group := range groups {
		if !c.IsNull(row) {
			s.totals[group] += c.Floats[row] * float64(weight(weights, row))
			s.seen[group] = true
		}
	}
}

func (s *floatSum) Merge(groups []int32, partial []batch.Column) error {
	s.Add(groups, partial, nil)
	return nil
}

func (s *floatSum) Partial(groups []int32) []batch.Column { return []batch.Column{s.Final(groups)} }

func (s *floatSum) Final(groups []int32) batch.Column {
	return batch.Column{Type: batch.Double, Floats: xslices.Gather(s.totals, groups), Nulls: absent(s.seen, groups)}
}

// average travels as a sum and a count.
type average struct {
	sum    State
	count  count
	result batch.Type
}

func bindAverage(args []batch.Type, _ float64) (Function, error) {
	f := Function{Args: args, Result: batch.Double}
	switch args[0] {
	case batch.Double:
		f.New = func() State { return &average{sum: &floatSum{}, result: batch.Double} }
		return f, nil
	case batch.Timestamp, batch.Interval:
		f.Result = args[0]
	case batch.Boolean, batch.BigInt, batch.HugeInt:
	default:
		return f, notNumeric(args[0])
	}
	f.New = func() State { return &average{sum: &intSum{}, result: f.Result} }
	return f, nil
}

func (s *average) Size() int { return s.sum.Size() + s.count.Size() }

func (s *average) Grow(groups int) {
	s.sum.Grow(groups)
	s.count.Grow(groups)
}

func (s *average) Add(groups []int32, args []batch.Column, weights []int64) {
	s.sum.Add(groups, args, weights)
	s.count.Add(groups, args, weights)
}

func (s *average) Merge(groups []int32, partial []batch.Column) error {
	s.sum.Add(groups, partial, nil)
	return s.count.Merge(groups, partial[1:])
}

func (s *average) Partial(groups []int32) []batch.Column {
	sums := s.sum.Final(groups)
	sums.Nulls = nil // the count says it already
	return []batch.Column{sums, s.count.Final(groups)}
}

func (s *average) Final(groups []int32) batch.Column {
	sums, out := s.sum.Final(groups), batch.Column{Type: s.result}
	for i, group := range groups {
		switch n := s.count.totals[group]; {
		case n == 0:
			out.AppendNull()
		case sums.Type == batch.Double:
			out.AppendFloat(sums.Floats[i] / float64(n))
		case s.result == batch.Double:
			out.AppendFloat(sums.Wides[i].Float64() / float64(n))
		default:
			total := sums.Wides[i].Big()
			out.AppendInt(total.Div(total, big.NewInt(n)).Int64())
		}
	}
	return out
}

// spread is a variance or a standard deviation. It keeps the count, the mean and the sum of squared differences from
// the mean, which merge without the cancellation that a sum of squares suffers.
type spread struct {
	counts         []int64
	means, squares []float64
	lost           int64 // degrees of freedom
	root           bool
}

func bindSpread(lost int64, root bool) func([]batch.Type, float64) (Function, error) {
	return func(args []batch.Type, _ float64) (Function, error) {
		if args[0] != batch.BigInt && args[0] != batch.HugeInt && args[0] != batch.Double {
			return Function{}, notNumeric(args[0])
		}
		return Function{
			Args: []batch.Type{batch.Double}, Result: batch.Double,
			New: func() State { return &spread{lost: lost, root: root} },
		}, nil
	}
}

func (s *spread) Size() int { return 24 * len(s.counts) }

func (s *spread) Grow(groups int) {
	s.counts, s.means, s.squares = keys.Extend(s.counts, groups), keys.Extend(s.means, groups), keys.Extend(s.squares, groups)
}

func (s *spread) include(group int32, n int64, mean, squares float64) {
	before := s.counts[group]
	if math.IsInf(mean, 0) || math.IsNaN(mean) {
		squares = math.NaN()
	}
	switch {
	case n <= 0:
		return
	case before == 0:
		s.means[group], s.squares[group] = mean, squares
	default:
		delta, share := mean-s.means[group], float64(n)/float64(before+n)
		s.means[group] += delta * share
		s.squares[group] += squares + delta*delta*float64(before)*share
	}
	s.counts[group] += n
}

func (s *spread) Add(groups []int32, args []batch.Column, weights []int64) {
	for row, group := range groups {
		if !args[0].IsNull(row) {
			s.include(group, weight(weights, row), args[0].Floats[row], 0)
		}
	}
}

func (s *spread) Merge(groups []int32, partial []batch.Column) error {
	for row, group := range groups {
		s.include(group, partial[0].Ints[row], partial[1].Floats[row], partial[2].Floats[row])
	}
	return nil
}

func (s *spread) Partial(groups []int32) []batch.Column {
	return []batch.Column{
		{Type: batch.BigInt, Ints: xslices.Gather(s.counts, groups)},
		{Type: batch.Double, Floats: xslices.Gather(s.means, groups)},
		{Type: batch.Double, Floats: xslices.Gather(s.squares, groups)},
	}
}

func (s *spread) Final(groups []int32) batch.Column {
	out := batch.Column{Type: batch.Double}
	for _, group := range groups {
		switch n := float64(s.counts[group] - s.lost); {
		case n <= 0:
			out.AppendNull()
		case s.root:
			out.AppendFloat(math.Sqrt(s.squares[group] / n))
		default:
			out.AppendFloat(s.squares[group] / n)
		}
	}
	return out
}
