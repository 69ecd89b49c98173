package merge

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/admission"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
	"github.com/weirstream/weir/internal/task"
)

// worker describes the task to its node's admission control.
func (f *Task) worker() admission.Worker {
	return admission.Worker{Query: f.query.ID, Task: f.self.ID, CPU: f.cpu, Received: func() (bytes int64) {
		now := time.Now()
		for _, in := range f.inputs {
			bytes += in.received.Flow(now).Bytes
		}
		return bytes
	}}
}

// charge runs work that takes turns of its own on the CPU, and charges the rest of what it costs.
func (f *Task) charge(ctx context.Context, work func()) error {
	return f.cpu.Spend(ctx, func() time.Duration {
		before := f.cpu.Used()
		return max(schedule.Measure(work)-(f.cpu.Used()-before), 0)
	})
}

// heldUp is the part of its time that a task must spend waiting for a resource to be short of it.
const heldUp = 0.3

// Effort is what a merge uses, and what it is short of.
type Effort struct {
	Cores float64 `json:"cores,omitempty"`
	// Starved says that it waits for its node's CPU budget, and Blocked for the network to take its output.
	Starved bool `json:"starved,omitempty"`
	Blocked bool `json:"blocked,omitempty"`
}

// watchEffort runs beside the task, which could not say that it is held up while it is.
func (f *Task) watchEffort(ctx context.Context) {
	tick := time.NewTicker(freeTick)
	defer tick.Stop()
	for m := new(effortMeter); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		effort := m.observe(now, spent{f.cpu.Used(), f.cpu.Waited(), f.out.Waited.Total(now)}, f.out.Conn.Stats())
		f.report.Update(func(r *Report) { r.Effort = effort })
	}
}

// spent is a task's time so far: working, waiting for the CPU, and waiting to send.
type spent struct{ working, starved, blocked time.Duration }

// effortMeter turns totals into an Effort. Its zero value is ready to use.
type effortMeter struct {
	last             spent
	working          task.Meter // microseconds
	starved, blocked schedule.Meter
}

func (m *effortMeter) observe(now time.Time, total spent, out link.ConnStats) Effort {
	m.working.Add(now, int((total.working - m.last.working).Microseconds()))
	m.starved.Add(now, (total.starved - m.last.starved).Seconds())
	m.blocked.Add(now, (total.blocked - m.last.blocked).Seconds())
	m.last = total
	return Effort{
		Cores:   m.working.Flow(now).Rate / 1e6,
		Starved: m.starved.Rate(now) > heldUp,
		// Output that has arrived and lies unread is the consumer's fault, not the network's.
		Blocked: m.blocked.Rate(now) > heldUp && out.Unacked > out.Unread,
	}
}
