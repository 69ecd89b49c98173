package webhook

import (
	"testing"
	"time"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"": 0, "soon": 0, "7": 7 * time.Second, "999999": longestRetryAfter, "Thu, 01 Jan 2026 00:00:30 GMT": 30 * time.Second,
	} {
		if got := retryTime(header, now).Sub(now); got != want {
			t.Errorf("%q waits %v", header, got)
		}
	}
}
