package prometheus

import (
	"strconv"
	"testing"
	"time"
)

func TestPrometheusHasRoomForEachWindow(t *testing.T) {
	latest, now := newLatestSamples(true, time.Minute), time.Now()
	for window := range int64(2) {
		for i := range maxSeries + 1 {
			if full, _ := latest.put("", strconv.Itoa(i), sample{time: window, timed: true, arrived: now}); full != (i == maxSeries) {
				t.Fatalf("label set %d of window %d: full is %v", i, window, full)
			}
		}
	}
}
