package flow

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// UtilityKind names the shape of a utility.
type UtilityKind string

// The utilities of an admitted rate a, each multiplied by its weight.
const (
	Linear       UtilityKind = "linear"       // a
	Log          UtilityKind = "log"          // ln(1 + a)
	Proportional UtilityKind = "proportional" // ln a
	AlphaFair    UtilityKind = "alpha-fair"   // a^(1-alpha) / (1-alpha)
	Piecewise    UtilityKind = "piecewise"    // straight lines from the origin through Points, then flat
)

// Utility is what an admitted rate is worth: a concave function that never falls.
type Utility struct {
	Kind   UtilityKind `json:"kind"`
	Weight float64     `json:"weight"`
	Alpha  float64     `json:"alpha,omitzero"`
	Points []Point     `json:"points,omitempty"`
}

// Point is a corner of a piecewise utility.
type Point struct {
	Rate  float64 `json:"rate"`
	Value float64 `json:"value"`
}

// Validate says why u is not a utility, if it is not.
func (u Utility) Validate() error {
	switch {
	case !isAmount(u.Weight):
		return fmt.Errorf("weight is %v; it must be finite and not negative", u.Weight)
	case u.Kind != AlphaFair && u.Alpha != 0:
		return fmt.Errorf("alpha applies only to kind %q", AlphaFair)
	case u.Kind != Piecewise && len(u.Points) > 0:
		return fmt.Errorf("points apply only to kind %q", Piecewise)
	}
	switch u.Kind {
	case Linear, Log, Proportional:
		return nil
	case AlphaFair:
		if !(u.Alpha > 0 && u.Alpha <= maxAlpha) {
			return fmt.Errorf("alpha is %v; it must be above 0 and at most %d", u.Alpha, maxAlpha)
		}
		return nil
	case Piecewise:
		return validatePoints(u.Points)
	}
	return fmt.Errorf("unknown utility kind %q; use linear, log, proportional, alpha-fair or piecewise", u.Kind)
}

// maxAlpha keeps a^-alpha within floating point for any realistic rate.
const maxAlpha = 10

func validatePoints(points []Point) error {
	if len(points) > 0 && points[0] == (Point{}) {
		points = points[1:]
	}
	if len(points) == 0 {
		return errors.New(`a piecewise utility needs points, such as [{"rate": 10, "value": 5}]`)
	}
	last, lastSlope := Point{}, math.Inf(1)
	for _, p := range points {
		if !isAmount(p.Rate) || !isAmount(p.Value) || p.Rate <= last.Rate || p.Value < last.Value {
			return fmt.Errorf("point (%v, %v): rates must rise from 0, and values must not fall", p.Rate, p.Value)
		}
		slope := (p.Value - last.Value) / (p.Rate - last.Rate)
		if slope > lastSlope*(1+1e-9) {
			return fmt.Errorf("point (%v, %v): the slope rises, but a utility must be concave", p.Rate, p.Value)
		}
		last, lastSlope = p, slope
	}
	return nil
}

// Logarithmic reports whether u is weight × ln a, whose zero depends on the units.
func (u Utility) Logarithmic() bool {
	return u.Kind == Proportional || u.Kind == AlphaFair && u.Alpha == 1
}

// Value is the worth of admitting rate a. It is -Inf at zero for the kinds that forbid starving.
func (u Utility) Value(a float64) float64 {
	switch {
	case u.Weight == 0:
		return 0
	case u.Logarithmic():
		return u.Weight * math.Log(a)
	case u.Kind == Log:
		return u.Weight * math.Log1p(a)
	case u.Kind == AlphaFair:
		return u.Weight * math.Pow(a, 1-u.Alpha) / (1 - u.Alpha)
	case u.Kind == Piecewise:
		from, slope := u.piece(a)
		return u.Weight * (from.Value + slope*(a-from.Rate))
	}
	return u.Weight * a
}

// Slope is the worth of one more unit at rate a.
func (u Utility) Slope(a float64) float64 {
	switch {
	case u.Weight == 0:
		return 0
	case u.Logarithmic():
		return u.Weight / a
	case u.Kind == Log:
		return u.Weight / (1 + a)
	case u.Kind == AlphaFair:
		return u.Weight * math.Pow(a, -u.Alpha)
	case u.Kind == Piecewise:
		_, slope := u.piece(a)
		return u.Weight * slope
	}
	return u.Weight
}

// piece returns the start and slope of the line that runs on from rate a.
func (u Utility) piece(a float64) (from Point, slope float64) {
	for _, p := range u.Points {
		if a < p.Rate {
			return from, (p.Value - from.Value) / (p.Rate - from.Rate)
		}
		from = p
	}
	return from, 0
}

// Demand is the rate in [0, limit] that gains most when each unit costs price.
func (u Utility) Demand(price, limit float64) float64 {
	if u.Slope(limit) >= price {
		return limit
	}
	a := 0.0
	switch {
	case u.Logarithmic():
		a = u.Weight / price
	case u.Kind == Log:
		a = u.Weight/price - 1
	case u.Kind == AlphaFair:
		a = math.Pow(u.Weight/price, 1/u.Alpha)
	case u.Kind == Piecewise:
		for _, p := range u.Points {
			if u.Slope(a) > price {
				a = p.Rate
			}
		}
	}
	return clamp(a, 0, limit)
}

// appetite is Slope kept positive and finite. A worthless stream then still takes idle capacity.
func (u Utility) appetite(a float64) float64 {
	if slope := u.Slope(a); slope > 0 {
		return min(slope, 1e200)
	}
	if u.Kind == Piecewise && u.Slope(0) > 0 {
		return 1e-6 * u.Slope(0)
	}
	return 1e-12
}

func isAmount(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }

func clamp(x, low, high float64) float64 { return max(low, min(x, high)) }

func (u Utility) equal(other Utility) bool {
	return u.Kind == other.Kind && u.Weight == other.Weight && u.Alpha == other.Alpha && slices.Equal(u.Points, other.Points)
}

func (u Utility) clone() Utility {
	u.Points = slices.Clone(u.Points)
	return u
}
