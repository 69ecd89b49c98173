package aggregate

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/keys"
)

// Holistic is a call of a function that needs all of a group's values.
type Holistic struct {
	// Args has the type of the values, and then those of any other columns that they are ordered by.
	Args []batch.Type
	// Order is followed by the order of the values themselves, so that arrival never shows.
	Order    []keys.Order
	Distinct bool
	// Separator is for string_agg.
	Separator string
	// Fractions are for quantiles, which come as a list if Listed is set.
	Fractions []float64
	Listed    bool
}

type holistic struct {
	Holistic
	result     batch.Type
	keepsNulls bool
	// repeats is set if the result has a value as often as it came.
	repeats bool
	// finish appends the result for a group that is not empty.
	finish func(out *batch.Column, group sorted)
}

// BindHolistic is [Bind] for a function whose signature says that it is holistic.
func BindHolistic(name string, call Holistic) (Function, error) {
	call.Args, call.Order = slices.Clone(call.Args), slices.Concat(call.Order, keys.Ascending(0))
	h, value := &holistic{Holistic: call, result: batch.JSON}, call.Args[0]
	var err error
	switch Canonical(name) {
	case "list":
		h.keepsNulls, h.repeats, h.finish = true, true, appendList
	case "string_agg":
		h.result, h.repeats, h.finish = batch.Text, true, h.appendJoined
	case "histogram":
		h.finish = appendHistogram
	case "median":
		h.Fractions = []float64{0.5}
		err = h.bindQuantiles(value != batch.Text && value != batch.Boolean && value != batch.Interval)
	default:
		err = h.bindQuantiles(Canonical(name) == "quantile_cont")
	}
	if err != nil {
		return Function{}, fmt.Errorf("%s %w", name, err)
	}
	return h.function(Canonical(name)), nil
}

func (h *holistic) function(name string) Function {
	key := fmt.Sprintf("%s%v %t %q %v %t", name, h.Args, h.Distinct, h.Separator, h.Fractions, h.Listed)
	for _, by := range h.Order {
		key += fmt.Sprintf(" by %d %t %t", by.Column, by.Descending, by.NullsFirst)
	}
	return Function{Key: key, Args: h.Args, Result: h.result, Biased: h.repeats || h.Distinct, New: func() State { return newMultiset(h) }}
}

// overDistinctRows applies a function of several arguments to a group's distinct rows.
func overDistinctRows(name string, inner Function) Function {
	h := &holistic{result: inner.Result, Holistic: Holistic{
		Args: inner.Args, Order: keys.Ascending(keys.Sequence[int](len(inner.Args))...), Distinct: true,
	}}
	h.finish = func(out *batch.Column, group sorted) {
		state, rows := inner.New(), (&batch.Batch{Len: len(group.counts), Columns: group.columns}).Take(group.rows)
		state.Grow(1)
		state.Add(make([]int32, rows.Len), rows.Columns, nil)
		result := state.Final([]int32{0})
		out.AppendRow(&result, 0)
	}
	return h.function(name)
}

func appendList(out *batch.Column, group sorted) {
	separator := byte('[')
	for _, row := range group.rows {
		for range group.counts[row] {
			out.Bytes, separator = expr.AppendJSON(append(out.Bytes, separator), &group.columns[0], int(row)), ','
		}
	}
	out.AppendString("]")
}

func (h *holistic) appendJoined(out *batch.Column, group sorted) {
	separator := ""
	for _, row := range group.rows {
		for range group.counts[row] {
			out.Bytes, separator = append(append(out.Bytes, separator...), group.columns[0].At(int(row))...), h.Separator
		}
	}
	out.AppendString("")
}

// appendHistogram writes an object, whose keys are the values as text.
func appendHistogram(out *batch.Column, group sorted) {
	separator := byte('{')
	for _, row := range group.rows {
		out.Bytes = expr.AppendKey(append(out.Bytes, separator), &group.columns[0], int(row))
		out.Bytes, separator = strconv.AppendInt(append(out.Bytes, ':'), group.counts[row], 10), ','
	}
	out.AppendString("}")
}

func (h *holistic) bindQuantiles(continuous bool) error {
	if len(h.Fractions) == 0 || slices.ContainsFunc(h.Fractions, func(f float64) bool { return !(f >= 0 && f <= 1) }) {
		return errors.New("needs a fraction from 0 to 1, such as 0.99")
	}
	quantile := appendDiscrete
	if continuous {
		switch quantile = appendContinuous; h.Args[0] {
		case batch.BigInt, batch.HugeInt:
			h.Args[0] = batch.Double
		case batch.Double, batch.Timestamp:
		default:
			return notNumeric(h.Args[0])
		}
	}
	if !h.Listed {
		h.result, h.finish = h.Args[0], func(out *batch.Column, group sorted) { quantile(out, group, h.Fractions[0]) }
		return nil
	}
	h.finish = func(out *batch.Column, group sorted) {
		values, separator := batch.Column{Type: h.Args[0]}, byte('[')
		for i, fraction := range h.Fractions {
			quantile(&values, group, fraction)
			out.Bytes, separator = expr.AppendJSON(append(out.Bytes, separator), &values, i), ','
		}
		out.AppendString("]")
	}
	return nil
}

// total counts the values, with repeats.
func (g sorted) total() (n float64) {
	for _, row := range g.rows {
		n += float64(g.counts[row])
	}
	return n
}

// at returns the row of the value that has this many before it.
func (g sorted) at(place float64) int {
	for _, row := range g.rows {
		if place -= float64(g.counts[row]); place < 0 {
			return int(row)
		}
	}
	return int(g.rows[len(g.rows)-1])
}

// discreteRank returns the place, from 1, of the least value that at least the fraction of all values do not exceed.
func discreteRank(fraction, count float64) float64 {
	const slack = 1 - 1e-15 // 0.07 * 100 is just above 7
	return math.Ceil(fraction * count * slack)
}

func appendDiscrete(out *batch.Column, group sorted, fraction float64) {
	out.AppendRow(&group.columns[0], group.at(discreteRank(fraction, group.total())-1))
}

// appendContinuous interpolates between two values. The conversions keep processors from fusing operations, which
// would change the last digit.
func appendContinuous(out *batch.Column, group sorted, fraction float64) {
	values, place := &group.columns[0], float64(fraction*(group.total()-1))
	low, high, share := group.at(math.Floor(place)), group.at(math.Ceil(place)), place-math.Floor(place)
	switch {
	case low == high:
		out.AppendRow(values, low)
	case values.Type == batch.Double:
		out.AppendFloat(float64(values.Floats[low]*(1-share)) + float64(values.Floats[high]*share))
	default:
		span := uint64(values.Ints[high] - values.Ints[low]) // it may not fit 63 bits
		out.AppendInt(values.Ints[low] + int64(min(span, uint64(math.Round(float64(span)*share)))))
	}
}
