package emulate

import (
	"math"
	"time"
)

// route is one direction between two nodes. All its traffic waits in one queue, as in a router.
type route struct {
	Shape
	from, to *host
	hole     bool // the matrix has no measurement
	down     bool
	freeAt   time.Time // when all that is queued has been sent
}

func (r *route) apply(e Event) {
	r.Shape.apply(e)
	if e.RTT != nil || e.State == Up {
		r.hole = false
	}
	if e.State != "" {
		r.down = e.State == Down
	}
}

func (r *route) open() bool { return !r.hole && !r.down && r.Loss < 1 && !r.from.down && !r.to.down }

// rate is the lesser of the link's bandwidth and the sender's uplink.
func (r *route) rate() float64 {
	rate := math.Inf(1)
	if r.Bandwidth > 0 {
		rate = r.Bandwidth
	}
	if r.usesUplink() {
		rate = min(rate, r.from.Uplink)
	}
	return rate
}

func (r *route) usesUplink() bool { return r.from.Uplink > 0 && r.from != r.to }

// backlog is how long a byte sent now would queue.
func (r *route) backlog(now time.Time) time.Duration {
	free := later(now, r.freeAt)
	if r.usesUplink() {
		free = later(free, r.from.freeAt)
	}
	return free.Sub(now)
}

// carry queues size bytes, and returns when they arrive.
func (r *route) carry(now time.Time, size int) time.Time {
	start, sent := now, now
	if r.usesUplink() {
		start = later(now, r.from.freeAt)
		sent = start.Add(timeToSend(size, r.from.Uplink))
		r.from.freeAt = sent
	}
	if r.Bandwidth > 0 {
		sent = later(sent, later(start, r.freeAt).Add(timeToSend(size, r.Bandwidth)))
		r.freeAt = sent
	}
	delay := r.RTT / 2
	if r.Jitter > 0 {
		delay += time.Duration(r.from.net.random.Int64N(int64(r.Jitter)))
	}
	return sent.Add(delay)
}

func (r *route) loses() bool { return r.Loss > 0 && r.from.net.random.Float64() < r.Loss }

func timeToSend(size int, rate float64) time.Duration {
	return time.Duration(float64(size) / rate * float64(time.Second))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
