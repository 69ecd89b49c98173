package reader

import (
	"fmt"
	"math"
	"time"
)

// The states of a [Condition].
const (
	Reading      = "reading"
	Quiet        = "quiet"
	Throttled    = "throttled"
	Disconnected = "disconnected"
	Unreadable   = "unreadable"
	Missing      = "missing"
)

// Condition is how a reader is doing. The backlog is an estimate of what waits to be read.
type Condition struct {
	State        string
	Detail       string
	BacklogBytes int64
	BacklogRows  int64
	// IdleTimeout is how long it is quiet before its watermark moves by itself.
	IdleTimeout time.Duration
}

// snapshot is what Condition works from.
type snapshot struct {
	Condition
	pace     pace
	rowBytes float64
	lastRow  time.Time
}

func (r *Reader) show() {
	shown := snapshot{Condition: r.Input.Condition(), pace: r.pace, lastRow: r.lastRow}
	shown.IdleTimeout = r.idle
	if wait := r.Clock.patience(time.Now()); shown.State == "" && shown.Detail == "" && wait > max(r.idle, time.Duration(r.Clock.allowance)) {
		shown.Detail = fmt.Sprintf("rows have come up to %s after their time, so windows wait %s while it is quiet",
			r.Clock.delay.Round(time.Second), wait.Round(time.Second))
	}
	for _, b := range r.queue.waiting {
		if shown.BacklogBytes += int64(len(b.Data)); shown.BacklogRows > 0 {
			shown.BacklogRows += int64(len(b.Messages))
		}
	}
	if r.rows > 0 {
		shown.rowBytes = float64(r.bytes) / float64(r.rows)
	}
	r.shown.Store(&shown)
}

// Condition returns how the reader was doing when it last looked at its input.
func (r *Reader) Condition() Condition {
	s := r.shown.Load()
	c, now := s.Condition, time.Now()
	if c.BacklogRows == 0 && s.rowBytes > 0 {
		c.BacklogRows = int64(math.Round(float64(c.BacklogBytes) / s.rowBytes))
	}
	state := Quiet
	if c.BacklogBytes > 0 || c.BacklogRows > 0 || now.Sub(s.lastRow) < time.Second {
		state = Reading
	}
	if owed := s.pace.owed(now); s.pace.rate > 0 && c.BacklogRows > owed {
		state, c.BacklogRows = Throttled, owed
		c.BacklogBytes = 0
	}
	if c.BacklogBytes == 0 {
		c.BacklogBytes = int64(float64(c.BacklogRows) * s.rowBytes)
	}
	if c.State == "" {
		c.State = state
	}
	return c
}
