package main

import (
	"math"
	"testing"
	"time"
)

// In the east, tokyo's uplink holds orders back and debug gets the rest. In the west, paris splits its CPU 5:1, and the
// other two split the rest of the link 4:1.
func TestOptimumMatchesTheAnswerByHand(t *testing.T) {
	got := eightNodes(time.Second, shape{1}).optimum(costs{bytes: 200, seconds: cores / 600}, 0)
	for i, want := range []float64{500, 100, 720, 180, 500, 250} {
		if math.Abs(got[i]/want-1) > 0.001 {
			t.Errorf("%s gets %.1f rows a second, want %.0f", queries()[i].name, got[i], want)
		}
	}
}
