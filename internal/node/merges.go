package node

import (
	"context"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
)

func (in *instance) serveMerge(conn *link.Conn, hello protocol.Hello) error {
	if err := in.checkHost(); err != nil {
		return err
	}
	if hello.Layout.IsRoot(hello.Task) {
		if err := in.borrow(in.Plan.RootTables(), in.rootBorrower()).await(in.ctx); err != nil {
			return err
		}
	}
	task, err := merge.New(in.node.tasks, in.query, hello)
	if err != nil {
		return err
	}
	in.mu.Lock()
	in.merges[task] = new(home.Reviewer)
	in.mu.Unlock()
	defer func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.merges, task)
		last := task.Report(time.Now())
		in.stopped[last.Task] = merge.Report{Task: last.Task, Epoch: last.Epoch, Sent: last.Sent, Stopped: true}
	}()
	return task.Serve(in.ctx, conn)
}

func (in *instance) mergeReports(now time.Time) []merge.Report {
	in.mu.Lock()
	defer in.mu.Unlock()
	var reports []merge.Report
	for task := range in.merges {
		reports = append(reports, task.Report(now))
	}
	for id, last := range in.stopped {
		if !slices.ContainsFunc(reports, func(r merge.Report) bool { return r.Task == id }) {
			reports = append(reports, last)
		}
	}
	return reports
}

// propose reconsiders where one of the tasks here runs.
func (in *instance) propose(ctx context.Context, request home.ReviewRequest) (home.Proposal, error) {
	var layout *protocol.Layout
	var report merge.Report
	var reviewer *home.Reviewer
	now := time.Now()
	in.mu.Lock()
	for task, s := range in.merges {
		if r := task.Report(now); r.Task == request.Task && r.Epoch >= report.Epoch {
			layout, report, reviewer = task.Layout(), r, s
		}
	}
	in.mu.Unlock()
	if reviewer == nil {
		return home.Proposal{}, nil
	}
	placer, err := overlayView{node: in.node}.Placer(ctx)
	if err != nil {
		return home.Proposal{}, err
	}
	return reviewer.Propose(placer, layout, report, request, now), nil
}
