package chart

import (
	"math"
	"slices"
	"strconv"
)

// Axis describes one side of a chart.
type Axis struct {
	Label string
	// Min and Max fix the range. When they are equal, it fits the data.
	Min, Max float64
	Log      bool
	// Percent prints 0.15 as 15%.
	Percent bool
}

// scale is an axis with its range settled, laid between two pixels.
type scale struct {
	Axis
	from, to float64
	ticks    []float64
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func (a Axis) usable(v float64) bool { return finite(v) && (v > 0 || !a.Log) }

// fit settles the range and the ticks. With widen, a range taken from the data grows to end on ticks.
func (a Axis) fit(values []float64, from, to float64, widen bool) scale {
	s := scale{Axis: a, from: from, to: to}
	if a.Min < a.Max && a.usable(a.Min) {
		widen = false
	} else {
		values = slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !a.usable(v) })
		s.Min, s.Max = 1, 1
		if len(values) > 0 {
			s.Min, s.Max = slices.Min(values), slices.Max(values)
		}
		if s.Max-s.Min <= 1e-9*math.Abs(s.Max) {
			s.Max += max(1, math.Abs(s.Max))
		}
	}
	low, high := s.stretch(s.Min), s.stretch(s.Max)
	step := roundStep((high - low) / 8)
	if a.Log {
		step = math.Ceil(step)
	}
	const slack = 1e-9 // against rounding at the ends
	first, last := math.Ceil(low/step-slack), math.Floor(high/step+slack)
	if widen {
		first, last = math.Floor(low/step+slack), math.Ceil(high/step-slack)
	}
	for i := range int(last-first) + 1 {
		tick := (first + float64(i)) * step
		if a.Log {
			tick = math.Pow(10, tick)
		}
		s.ticks = append(s.ticks, tick)
	}
	if widen && len(s.ticks) > 1 {
		s.Min, s.Max = min(s.Min, s.ticks[0]), max(s.Max, s.ticks[len(s.ticks)-1])
	}
	return s
}

// roundStep rounds up to 1, 2 or 5 times a power of ten.
func roundStep(step float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(step)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}

func (s scale) stretch(v float64) float64 {
	if s.Log {
		return math.Log10(v)
	}
	return v
}

func (s scale) shows(v float64) bool { return v >= s.Min && v <= s.Max }

func (s scale) pixel(v float64) float64 {
	share := (s.stretch(v) - s.stretch(s.Min)) / (s.stretch(s.Max) - s.stretch(s.Min))
	return s.from + max(0, min(1, share))*(s.to-s.from)
}

func (s scale) format(v float64) string {
	if s.Percent {
		return strconv.FormatFloat(100*v, 'g', 7, 64) + "%"
	}
	return strconv.FormatFloat(v, 'g', 7, 64)
}
