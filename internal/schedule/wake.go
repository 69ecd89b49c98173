package schedule

import "time"

// Wake signals a channel that has room for one signal, and does not wait.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Next returns the first multiple of step after t. Goroutines that sleep until such times wake together.
func Next(t time.Time, step time.Duration) time.Time {
	return t.Add(step - t.Sub(t.Truncate(step))) // Truncate alone would drop the monotonic reading
}
