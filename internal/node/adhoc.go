package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/apply"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/sink"
)

// endPatience is how long the end of an ad-hoc query waits for other nodes to hear of it. The rest drop it on their own.
const endPatience = time.Second

// Output takes a query's results as they come. Its methods are never called at the same time.
type Output interface {
	Columns(batch.Schema) error
	Rows(*batch.Batch) error
	// Note takes a warning, or a description of a bad row.
	Note(text string) error
}

// RowSink hands a query's rows to a function, each delivery once.
type RowSink struct {
	Take func(*batch.Batch) error

	delivery string
	taken    int
}

// Mark has nothing to record.
func (s *RowSink) Mark() ([]byte, error) { return nil, nil }

// Write passes on the batches that an earlier attempt has not.
func (s *RowSink) Write(_ context.Context, d connector.Delivery) error {
	if d.ID != s.delivery {
		s.delivery, s.taken = d.ID, 0
	}
	seen := 0
	for rows, err := range d.Batches {
		if seen++; err == nil && seen > s.taken {
			s.taken, err = seen, s.Take(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close has nothing to release.
func (s *RowSink) Close() error { return nil }

// Question is an ad-hoc query.
type Question struct {
	apply.Script
	apply.Range
	// Wait is how long a node that has input may be absent, or empty for no limit. The query then fails, unless Partial is set.
	Wait    string `json:"wait,omitempty"`
	Partial bool   `json:"partial,omitempty"`
}

// Query is [Node.Ask] with no range, and waits for every node.
func (n *Node) Query(ctx context.Context, script apply.Script, output Output) (status.Query, error) {
	return n.Ask(ctx, Question{Script: script}, output)
}

// Ask runs a script's one SELECT until it ends or ctx does, and returns its last status. Sources that the script
// declares last as long as the query.
func (n *Node) Ask(ctx context.Context, question Question, output Output) (status.Query, error) {
	wait, err := spec.ParseDuration(question.Wait)
	if question.Wait != "" && (err != nil || wait == 0) {
		return status.Query{}, &InputError{fmt.Errorf("wait must be a duration above zero, such as 10s, not '%s'", question.Wait)}
	}
	var writing sync.Mutex
	note := func(text string) error {
		writing.Lock()
		defer writing.Unlock()
		return output.Note(text)
	}
	view := &waitingView{applyView: applyView{n}, wait: wait, note: note, absent: map[string]time.Time{}}
	compiled, err := n.compileAdHoc(ctx, view, question.Script, true, question.Range)
	if overdue := view.overdue(); overdue != nil && !question.Partial {
		return status.Query{}, fmt.Errorf("%w: %s", overdue, waitAdvice)
	} else if overdue != nil && err != nil {
		return status.Query{}, fmt.Errorf("%w, and from the other nodes: %s", overdue, err.Error())
	} else if err != nil {
		return status.Query{}, err
	}
	if len(compiled.Queries) != 1 || !compiled.Queries[0].Bare || len(compiled.Sinks) > 0 {
		return status.Query{}, &InputError{errors.New("an ad-hoc query is one SELECT, after any CREATE SOURCE: use weir apply for sinks and standing queries")}
	}
	if err := output.Columns(compiled.Queries[0].Output); err != nil {
		return status.Query{}, err
	}
	in, err := n.startAdHoc(compiled.Records[0], func(rows *batch.Batch) error {
		writing.Lock()
		defer writing.Unlock()
		return output.Rows(rows)
	})
	if err != nil {
		return status.Query{}, err
	}
	defer n.endAdHoc(in)
	sites := &attendance{instance: in, wait: wait, partial: question.Partial, absent: view.absent}
	err = sites.followNotes(ctx, compiled.Warnings, note)
	document := reporting.Assembler{Now: time.Now(), Reports: map[string]reporting.Report{n.name: n.Report(true)}}.Document(nil)
	q, _ := document.Query(in.Record.Name)
	if err == nil && q.Error != "" {
		err = errors.New(q.Error)
	}
	return q, err
}

func (n *Node) compileAdHoc(ctx context.Context, view apply.Overlay, script apply.Script, latest bool, within apply.Range) (apply.AdHoc, error) {
	if err := n.requireAdmin(); err != nil {
		return apply.AdHoc{}, err
	}
	compiled, err := apply.Compile(ctx, view, n.definitions(), script, latest, within)
	if err != nil {
		return compiled, &InputError{err}
	}
	err = n.tables.Put(compiled.Tables())
	compiled.Script = &plan.Script{Sinks: compiled.Sinks, Queries: compiled.Queries} // without the rows, which may be large
	return compiled, err
}

// startAdHoc runs this node's part of a query. Its rows go to take, if this is its home.
func (n *Node) startAdHoc(record *deploy.Query, take func(*batch.Batch) error) (*instance, error) {
	in, err := n.newInstance(&deploy.Assignment{Record: record})
	if err != nil {
		return nil, err
	}
	in.output = &RowSink{Take: take}
	return n.add(in)
}

func (n *Node) endAdHoc(in *instance) {
	n.discard(in)
	running := in.home.Load()
	if running == nil {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, endPatience)
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	told := map[string]bool{n.name: true}
	for _, t := range running.Report().Tasks {
		if !told[t.Node] {
			told[t.Node] = true
			calls.Go(func() { _, _ = call[struct{}](ctx, n, t.Node, endCall, in.Record.ID) })
		}
	}
}

// followNotes passes on the query's notes until its sink stops, it has waited too long for a node, or ctx ends.
func (a *attendance) followNotes(ctx context.Context, warnings []string, note func(string) error) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.callRoll(ctx, &calls)
	tick := time.NewTicker(slowAnswer / 2)
	defer tick.Stop()
	// Those that were absent from the start have been named.
	var passed, named []string
	for name := range a.absent {
		named = append(named, name+" has not answered"+waitsForIt)
	}
	for last := false; ; {
		_, arranged := a.node.instance("")
		var reported <-chan struct{}
		var overdue error
		notes := warnings
		if running := a.home.Load(); running != nil {
			var report sink.Report
			var absent []string
			if report, reported = running.Sink.Report(); !last {
				absent, overdue = a.review(running, time.Now())
			}
			notes = slices.Concat(warnings, report.Notes, absent)
		}
		for _, text := range notes {
			if slices.Contains(passed, text) || slices.Contains(named, text) || a.misnames(text) {
				continue
			}
			if err := note(text); err != nil {
				return err
			}
		}
		passed = notes
		if last || overdue != nil {
			return cmp.Or(overdue, a.ctx.Err())
		}
		select {
		case <-arranged:
		case <-reported:
		case <-tick.C:
		case <-a.homeDone:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Trial runs a script's queries for a while with their results dropped, and returns what was measured. It declares nothing.
func (n *Node) Trial(ctx context.Context, script apply.Script, length time.Duration) (status.Document, error) {
	compiled, err := n.compileAdHoc(ctx, applyView{n}, script, false, apply.Range{})
	if err != nil {
		return status.Document{}, err
	}
	names := map[string]string{}
	var instances []*instance
	for i, q := range compiled.Queries {
		in, err := n.startAdHoc(compiled.Records[i], func(*batch.Batch) error { return nil })
		if err != nil {
			return status.Document{}, err
		}
		defer n.endAdHoc(in)
		names[in.Record.Name], instances = q.Name, append(instances, in)
	}
	trial, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	for _, in := range instances {
		select {
		case <-in.homeDone:
		case <-trial.Done():
		}
	}
	document := n.Status(ctx)
	all := document.Queries
	document.Queries = nil
	for _, q := range all {
		if q.Name = names[q.Name]; q.Name != "" {
			document.Queries = append(document.Queries, q)
		}
	}
	return document, ctx.Err()
}
