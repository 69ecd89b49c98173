package aggregate

import (
	"math"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// moments describe pairs by their means, and their sums of products of differences from the means. Like a [spread],
// they merge without cancellation.
type moments struct{ n, y, x, yy, xx, xy float64 }

func (m *moments) fields() [6]*float64 { return [6]*float64{&m.n, &m.y, &m.x, &m.yy, &m.xx, &m.xy} }

func (m *moments) include(other moments) {
	switch {
	case other.n <= 0:
	case m.n == 0:
		*m = other
	default:
		dy, dx, share := other.y-m.y, other.x-m.x, other.n/(m.n+other.n)
		m.yy += other.yy + dy*dy*m.n*share
		m.xx += other.xx + dx*dx*m.n*share
		m.xy += other.xy + dx*dy*m.n*share
		m.n, m.y, m.x = m.n+other.n, m.y+dy*share, m.x+dx*share
	}
}

func (m moments) correlation() float64 {
	return max(-1, min(m.xy/(math.Sqrt(m.xx)*math.Sqrt(m.yy)), 1))
}
func (m moments) slope() float64 { return m.xy / m.xx }

// regression is a function of the pairs (y, x) that have no NULL.
type regression struct {
	groups []moments
	result func(moments) float64
}

func bindRegression(result func(moments) float64) func([]batch.Type, float64) (Function, error) {
	return func(args []batch.Type, _ float64) (Function, error) {
		for _, t := range args {
			if t != batch.BigInt && t != batch.HugeInt && t != batch.Double {
				return Function{}, notNumeric(t)
			}
		}
		return Function{
			Args: []batch.Type{batch.Double, batch.Double}, Result: batch.Double,
			New: func() State { return &regression{result: result} },
		}, nil
	}
}

func (s *regression) Grow(groups int) { s.groups = keys.Extend(s.groups, groups) }
func (s *regression) Size() int       { return 48 * len(s.groups) }

func (s *regression) Add(groups []int32, args []batch.Column, weights []int64) {
	for row, group := range groups {
		if args[0].IsNull(row) || args[1].IsNull(row) {
			continue
		}
		pair := moments{n: float64(weight(weights, row)), y: args[0].Floats[row], x: args[1].Floats[row]}
		pair.xy = 0*pair.x + 0*pair.y // NaN if either is not finite, wherever the row comes
		s.groups[group].include(pair)
	}
}

func (s *regression) Merge(groups []int32, partial []batch.Column) error {
	for row, group := range groups {
		var other moments
		for i, field := range other.fields() {
			*field = partial[i].Floats[row]
		}
		s.groups[group].include(other)
	}
	return nil
}

func (s *regression) Partial(groups []int32) []batch.Column {
	out := make([]batch.Column, len(new(moments).fields()))
	for i := range out {
		out[i] = batch.Column{Type: batch.Double, Floats: make([]float64, len(groups))}
		for row, group := range groups {
			out[i].Floats[row] = *s.groups[group].fields()[i]
		}
	}
	return out
}

func (s *regression) Final(groups []int32) batch.Column {
	out := batch.Column{Type: batch.Double}
	for _, group := range groups {
		if m := s.groups[group]; m.n == 0 {
			out.AppendNull()
		} else {
			out.AppendFloat(s.result(m) + 0)
		}
	}
	return out
}
