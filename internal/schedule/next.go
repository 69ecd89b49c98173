package schedule

import "time"

// Next returns the first multiple of step after t. Goroutines that sleep until such times wake together.
func Next(t time.Time, step time.Duration) time.Time {
	return t.Add(step - t.Sub(t.Truncate(step))) // Truncate alone would drop the monotonic reading
}
