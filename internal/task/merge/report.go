package merge

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// Report is a merge's part of the status, and of its host's reports to the home.
type Report struct {
	Task  string    `json:"task"`
	Epoch uint64    `json:"epoch"`
	State int       `json:"state"`
	Sent  task.Flow `json:"sent"`
	// Yield is the bytes that it sends for each that it receives, or 0 until that is known. Only its host needs it.
	Yield float64 `json:"-"`
	Effort
	// Received is by input task.
	Received map[string]task.Flow `json:"received"`
	// WaitingFor names the nodes that have been holding up windows.
	WaitingFor []string `json:"waiting_for,omitempty"`
	// Waited is how long they have. Queued is the results that it has sent, and that the sink has not committed.
	Waited time.Duration `json:"waited,omitempty"`
	Queued int64         `json:"queued,omitempty"`
	// Stopped marks the last figures of a task that no longer runs here.
	Stopped bool `json:"stopped,omitempty"`
}

// patience is how long an input may hold up results before the status names it.
const patience = 5 * time.Second

// gauges is what the task's loop leaves for reports.
type gauges struct {
	state      int
	unreleased []sentRows
	effort     effortMeter
	yield      yieldMeter
}

// sentRows is a frame of results, which the sink has committed once it releases the watermark.
type sentRows struct{ watermark, rows int64 }

// Report says how the task is doing.
func (t *Task) Report(now time.Time) Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	report := Report{
		Task: t.id(), Epoch: t.self.Epoch, State: t.gauges.state, Sent: t.sent.Flow(now), Yield: t.gauges.yield.peak,
		Received: map[string]task.Flow{},
	}
	for _, in := range t.inputs {
		report.Received[in.task.ID] = in.Received.Flow(now)
	}
	if t.machine == nil {
		return report
	}
	t.gauges.effort.observe(now, t.spent(now))
	report.Effort = t.gauges.effort.effort(now, t.out.Conn.Stats())
	if nodes, since := t.machine.HeldUpBy(now.Add(-patience)); len(nodes) > 0 {
		report.WaitingFor, report.Waited = nodes, now.Sub(since)
	}
	for _, sent := range t.unreleased() {
		report.Queued += sent.rows
	}
	return report
}

// id is the task's own, or that of its root once a standby has taken over. The caller holds mu.
func (t *Task) id() string {
	if t.self.StandbyOf != "" && t.machine != nil && !t.machine.Released().Standby {
		return t.self.StandbyOf
	}
	return t.self.ID
}

// Layout returns the layout under which the task started, with the root here if it has taken over since.
func (t *Task) Layout() *protocol.Layout {
	t.mu.Lock()
	defer t.mu.Unlock()
	layout := *t.hello.Layout
	layout.Tasks = slices.Clone(layout.Tasks)
	for i := range layout.Tasks {
		if layout.Tasks[i].ID == t.id() {
			layout.Tasks[i].Node = t.self.Node
		}
	}
	return &layout
}

// unreleased returns the results that the sink has not committed. The caller holds mu.
func (t *Task) unreleased() []sentRows {
	sent, committed := t.gauges.unreleased, t.machine.Released().Watermark
	for len(sent) > 0 && sent[0].watermark <= committed {
		sent = sent[1:]
	}
	return sent
}

func (t *Task) countSent(sent sentRows) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gauges.unreleased = append(t.unreleased(), sent)
}

func (t *Task) measure(now time.Time, state int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gauges.state = state
	t.gauges.effort.observe(now, t.spent(now))
}

func (t *Task) measureYield(now time.Time) {
	report := t.Report(now)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gauges.yield.observe(now, report)
}
