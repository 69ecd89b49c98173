package flow

import (
	"math"
	"testing"
)

func TestUtilities(t *testing.T) {
	corners := []Point{{2, 4}, {6, 6}}
	for _, c := range []struct {
		Utility
		atFour float64
	}{
		{Utility{Kind: Linear, Weight: 3}, 12},
		{Utility{Kind: Log, Weight: 3}, 3 * math.Log(5)},
		{Utility{Kind: Proportional, Weight: 3}, 3 * math.Log(4)},
		{Utility{Kind: AlphaFair, Weight: 3, Alpha: 1}, 3 * math.Log(4)},
		{Utility{Kind: AlphaFair, Weight: 3, Alpha: 2}, -0.75},
		{Utility{Kind: AlphaFair, Weight: 3, Alpha: 0.5}, 12},
		{Utility{Kind: Piecewise, Weight: 3, Points: corners}, 15},
		{Utility{Kind: Piecewise, Weight: 3, Points: append([]Point{{}}, corners...)}, 15},
	} {
		if err := c.Validate(); err != nil || math.Abs(c.Value(4)-c.atFour) > 1e-12 {
			t.Errorf("%+v: value %v, error %v", c, c.Value(4), err)
		}
		for _, a := range []float64{0.5, 4, 9} {
			if want := (c.Value(a+1e-6) - c.Value(a-1e-6)) / 2e-6; math.Abs(c.Slope(a)-want) > 1e-5 {
				t.Errorf("%+v: slope at %v is %v, want %v", c, a, c.Slope(a), want)
			}
		}
		for _, price := range []float64{0, 0.2, 1, 2, 7} {
			best := c.Demand(price, 10)
			for a := 0.0; a <= 10; a += 0.125 {
				if c.Value(a)-a*price > c.Value(best)-best*price+1e-12 {
					t.Errorf("%+v: at price %v, %v gains more than the demand of %v", c, price, a, best)
				}
			}
		}
	}
}
