package reader_test

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{
		"now": 0, "2h": 2 * time.Hour, "2H": 2 * time.Hour, "-2h": 2 * time.Hour, "2 hours ago": 2 * time.Hour, "1.5d": 36 * time.Hour,
		"1 day 12h": 36 * time.Hour, "1 week 30 mins": 168*time.Hour + 30*time.Minute, "250ms": 250 * time.Millisecond,
		"2026-01-31 09:00": 3 * time.Hour, "2026-01-31T09:00:00+02:00": 5 * time.Hour, "31 Jan 2026 09:00:00": 3 * time.Hour,
	} {
		if got, err := reader.ParseTime(text, now); err != nil || now.Sub(got) != ago {
			t.Errorf("%s gave %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "10", "1M", "2 months", "h", "2h5", "x2h", "1..5h", "9999999w", "earliest", "09:00:00"} {
		if got, err := reader.ParseTime(text, now); err == nil {
			t.Errorf("%s gave %s", text, got)
		}
	}
}
