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
func (t *Task) worker() admission.Worker {
	return admission.Worker{Query: t.query.ID, Task: t.self.ID, CPU: t.cpu, Received: func() (bytes int64) {
		now := time.Now()
		for _, in := range t.inputs {
			bytes += in.Received.Flow(now).Bytes
		}
		return bytes
	}}
}

// charge runs work that takes turns of its own on the CPU, and charges the rest of what it costs.
func (t *Task) charge(ctx context.Context, work func()) error {
	return t.cpu.Spend(ctx, func() time.Duration {
		before := t.cpu.Used()
		return max(schedule.Measure(work)-(t.cpu.Used()-before), 0)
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

// spent is a task's time so far: working, waiting for the CPU, and waiting to send.
type spent struct{ working, starved, blocked time.Duration }

func (t *Task) spent(now time.Time) spent {
	return spent{t.cpu.Used(), t.cpu.Waited(), t.out.Waited(now)}
}

// effortMeter turns totals into an Effort. It sees them at each turn and each report. Its zero value is ready to use.
type effortMeter struct {
	last             spent
	working          task.Meter // microseconds
	starved, blocked schedule.Meter
}

func (m *effortMeter) observe(now time.Time, total spent) {
	m.working.Add(now, int((total.working - m.last.working).Microseconds()))
	m.starved.Add(now, (total.starved - m.last.starved).Seconds())
	m.blocked.Add(now, (total.blocked - m.last.blocked).Seconds())
	m.last = total
}

func (m *effortMeter) effort(now time.Time, out link.ConnStats) Effort {
	return Effort{
		Cores:   m.working.Flow(now).Rate / 1e6,
		Starved: m.starved.Rate(now) > heldUp,
		// Output that has arrived and lies unread is the consumer's fault, not the network's.
		Blocked: m.blocked.Rate(now) > heldUp && out.Unacked > out.Unread,
	}
}
