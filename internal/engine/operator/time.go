package operator

import (
	"math"

	"github.com/weirstream/weir/internal/engine/batch"
)

// Never is the lag of a clock whose rows are complete only when the input ends.
const Never = math.MaxInt64

// Clock ties a column of an operator's input to the watermark. A row with time t in that column has arrived once the
// watermark is t+Lag. If it comes from another operator, it does not arrive before the watermark is t+Early.
type Clock struct {
	Column     int // -1 if there is none; Lag is then Never
	Lag, Early int64
	// Step divides every time in the column.
	Step int64
	// Offset is the most by which the column is later than the event time of a row that an edge read.
	Offset int64
}

// NoClock is the clock of an input that is complete only at its end.
func NoClock() Clock { return Clock{Column: -1, Lag: Never} }

// due returns the watermark at which all rows with time t have arrived.
func (c Clock) due(t int64) int64 { return Later(t, c.Lag) }

func (c Clock) at(rows *batch.Batch, row int) int64 {
	if c.Column < 0 {
		return 0
	}
	return rows.Columns[c.Column].Ints[row]
}

// Later returns t+d, held within the ends of time. It is Never if either is.
func Later(t, d int64) int64 {
	sum := t + d
	switch {
	case t == Never || d == Never || d > 0 && sum < t:
		return batch.MaxTime
	case d < 0 && sum > t:
		return batch.MinTime
	}
	return sum
}

// floor rounds t down to a multiple of step.
func floor(t, step int64) int64 {
	rest := t % step
	if rest < 0 {
		rest += step
	}
	return Later(t, -rest)
}

// GCD returns the greatest number that divides them all, or 0 if all are 0.
func GCD(values ...int64) int64 {
	var a int64
	for _, b := range values {
		for b != 0 {
			a, b = b, a%b
		}
	}
	return max(a, -a)
}

// Windows are the spans of time of one size that start at each multiple of Slide.
type Windows struct{ Slide, Size int64 }

// first returns the start of the earliest window that ends after t.
func (w Windows) first(t int64) int64 { return Later(floor(Later(t, -w.Size), w.Slide), w.Slide) }
