package task

import (
	"context"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

// heldUp is the part of its time that a task must spend waiting for a resource to be short of it.
const heldUp = 0.3

// Effort is what a free task uses, and what it is short of.
type Effort struct {
	Cores float64 `json:"cores,omitempty"`
	// Starved says that it waits for its node's CPU budget, and Blocked for the network to take its output.
	Starved bool `json:"starved,omitempty"`
	Blocked bool `json:"blocked,omitempty"`
}

// watchEffort runs beside the task, which could not say that it is held up while it is.
func (f *Free) watchEffort(ctx context.Context) {
	tick := time.NewTicker(freeTick)
	defer tick.Stop()
	for m := new(effortMeter); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		effort := m.observe(now, spent{f.cpu.Used(), f.cpu.Waited(), f.out.waited.total(now)}, f.out.conn.Stats())
		f.report.update(func(r *FreeReport) { r.Effort = effort })
	}
}

// stopwatch sums waits, and counts one that is still going on. Its zero value is ready to use.
type stopwatch struct {
	mu    sync.Mutex
	past  time.Duration
	since time.Time
}

func (w *stopwatch) start(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = now
}

func (w *stopwatch) stop(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.past, w.since = w.past+now.Sub(w.since), time.Time{}
}

func (w *stopwatch) total(now time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since.IsZero() {
		return w.past
	}
	return w.past + max(now.Sub(w.since), 0)
}

// spent is a task's time so far: working, waiting for the CPU, and waiting to send.
type spent struct{ working, starved, blocked time.Duration }

// effortMeter turns totals into an Effort. Its zero value is ready to use.
type effortMeter struct {
	last             spent
	working          meter // microseconds
	starved, blocked schedule.Meter
}

func (m *effortMeter) observe(now time.Time, total spent, out link.ConnStats) Effort {
	m.working.add(now, int((total.working - m.last.working).Microseconds()))
	m.starved.Add(now, (total.starved - m.last.starved).Seconds())
	m.blocked.Add(now, (total.blocked - m.last.blocked).Seconds())
	m.last = total
	return Effort{
		Cores:   m.working.flow(now).Rate / 1e6,
		Starved: m.starved.Rate(now) > heldUp,
		// Output that has arrived and lies unread is the consumer's fault, not the network's.
		Blocked: m.blocked.Rate(now) > heldUp && out.Unacked > out.Unread,
	}
}
