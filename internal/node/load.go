package node

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/task/source"
)

// loadTopic carries a node's reports for all the queries of one home.
const loadTopic = "node.load"

// tendHomes tells the homes here of changes, and the homes of the tasks here of their load. It sleeps while they have no work.
func (n *Node) tendHomes() {
	_, changed := n.instance("")
	worked := n.tasks.CPU.Worked()
	var due <-chan time.Time
	for {
		select {
		case <-changed:
			_, changed = n.instance("")
			for _, in := range n.running() {
				if running := in.home.Load(); running != nil {
					running.Refresh()
				}
			}
		case <-worked:
			worked, due = nil, time.After(home.ReportInterval)
		case now := <-due:
			worked, due = n.tasks.CPU.Worked(), nil
			if n.sendLoads(now) {
				worked, due = nil, time.After(home.ReportInterval)
			}
		case <-n.ctx.Done():
			return
		}
	}
}

// sendLoads sends the reports that are due, and reports whether more may be without new work.
func (n *Node) sendLoads(now time.Time) (busy bool) {
	byHome := map[string][]home.LoadReport{}
	for _, in := range n.running() {
		if !home.HasFreeRoot(in.Plan) {
			continue
		}
		report := in.load(now)
		busy = busy || report.Busy()
		if in.reviewDue(now) || report.HeldBack() {
			byHome[in.Home] = append(byHome[in.Home], report)
		}
	}
	for to, reports := range byHome {
		if payload, err := pack(n, reports); err == nil {
			n.transport.Notify(to, loadTopic, payload)
		}
	}
	return busy
}

func (in *instance) load(now time.Time) home.LoadReport {
	report := home.LoadReport{Query: in.Record.ID, Free: in.mergeReports(now), Uplink: in.node.tasks.Links.Uplink()}
	for _, source := range in.openSources() {
		if shortfall, short := source.Shortfall(); short {
			report.Shortfalls = append(report.Shortfalls, shortfall)
		}
	}
	return report
}

func (in *instance) reviewDue(now time.Time) (due bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for task, reviewer := range in.merges {
		due = reviewer.Due(task.Report(now), in.node.tasks.StateLimit, now) || due
	}
	return due
}

func (n *Node) hearLoads(from string, payload []byte) {
	var reports []home.LoadReport
	if unpack(n, payload, &reports) != nil {
		return
	}
	for _, report := range reports {
		report.Paused = nil // nothing here could answer it
		_, _ = n.takeLoad(n.ctx, from, report)
	}
}

func (n *Node) takeLoad(ctx context.Context, from string, report home.LoadReport) (moved bool, err error) {
	if in := n.instanceOf(report.Query, n.name); in != nil && in.home.Load() != nil {
		moved = in.home.Load().TakeReport(ctx, from, report)
	}
	return moved, nil
}

// askForMove reports at once for a source that is about to shed. No answer is a refusal: the rows must go one way or the other.
func (in *instance) askForMove(ctx context.Context, shortfall source.Shortfall) bool {
	began := time.Now()
	report := in.load(began)
	report.Paused = &shortfall
	moved, err := call[bool](ctx, in.node, in.Home, takeLoadCall, report)
	in.node.log.Debug("asked for a move before shedding", "query", in.Record.Name, "task", shortfall.Task, "bottleneck", shortfall.Bottleneck,
		"share", shortfall.Share, "moved", moved, "took", time.Since(began), "error", err)
	return moved && err == nil
}
