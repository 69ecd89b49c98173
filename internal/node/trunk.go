package node

import (
	"errors"
	"slices"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

var errTrunkNotReady = errors.New("the log of its shared part cannot be opened yet")

// becomeTap makes the instance a query with no state, whose one source is its trunk's results.
func (in *instance) becomeTap(trunk *queryRecord) error {
	whole := in.query.Query
	_, tail, _, ok := whole.Share()
	if !ok {
		return errors.New("it has nothing to share")
	}
	tap := *whole
	tap.Kind, tap.PerNode = plan.Stateless, false
	tap.Inputs = []plan.Input{{Source: spec.Source{
		Name: trunk.Name, Nodes: spec.Selector("name=" + trunk.Home),
		Endless: slices.ContainsFunc(whole.Inputs, func(i plan.Input) bool { return i.Source.Endless }),
	}}}
	in.query.Query, in.tail = &tap, tail
	return nil
}

// becomeTrunk makes the instance write to a log that its taps read.
func (in *instance) becomeTrunk(w *wanted) (err error) {
	n := in.node
	if in.formerName = w.record.Formerly; in.home != n.name {
		return nil
	}
	config := share.Config{Quota: n.spoolShare, Open: func(id string) (*store.Log, error) { return n.tasks.Store.Log(logPrefix + id + "/shared") }}
	if !slices.ContainsFunc(in.query.Inputs, func(i plan.Input) bool { return n.readers.IsPipe(i.Source) }) {
		config.Copy = in.copyTrunk
	}
	if in.formerName != "" {
		heirLog := ""
		if w.heir != nil {
			heirLog = sinkLog(w.heir.ID)
		}
		err = sink.Promote(n.tasks, in.query.ID, sinkLog(in.query.ID), heirLog)
	}
	if err == nil {
		in.shared, err = share.Open(in.query.ID, config)
	}
	if err != nil {
		n.log.Warn("trying again", "query", in.query.Name, "error", err)
		return errTrunkNotReady
	}
	return nil
}

// awaitResultLog makes a trunk's log its output, and returns it. A private trunk waits here until its tap needs it.
func (in *instance) awaitResultLog() (log *share.Log, err error) {
	if log = in.shared; in.original != nil {
		log, err = in.original.shared.AwaitPrivate(in.ctx, in.query.ID)
	}
	if log != nil {
		in.output = log
	}
	return log, err
}

// forgetFormerCursor lets go of the place that a trunk held under its former name, once it holds its own.
func (in *instance) forgetFormerCursor(input int) {
	if in.formerName == "" {
		return
	}
	// The name may have passed to a query that reads for itself.
	if namesake, _ := in.node.definitions().query(in.formerName); namesake == nil || namesake.Trunk != nil {
		in.node.readers.Forget(in.cursorAs(in.formerName, input))
	}
}

func (in *instance) openTap(start reader.Start) (source.Reader, error) {
	if in.trunk == nil || in.trunk.shared == nil {
		return nil, errors.New("its shared part is not running")
	}
	tap := in.trunk.shared.Tap(in.private.query.ID, start.Checkpoint)
	if in.attachesLate && start.Checkpoint == nil {
		return tap, tap.SkipToEnd()
	}
	return tap, nil
}

// withTrunk describes a tap and its trunk as the one query that the user wrote.
func withTrunk(tap, trunk status.Query, private bool) status.Query {
	const shareID, tapID = "share", "tap"
	q := trunk
	q.Name, q.Home, q.Weight, q.Tasks = tap.Name, tap.Home, tap.Weight, nil
	for _, t := range trunk.Tasks {
		if t.Kind == protocol.KindSink {
			t.Rows = nil
			t.ID, t.Kind, t.Steps, t.Reason = shareID, shareID, []string{"keep results for each query that shares them"}, "the first query's sink is here"
			if private {
				t.Steps, t.Reason = []string{"keep results for this query alone"}, "it held up the queries that it shared with, and has a private copy of their work"
			}
		}
		q.Tasks = append(q.Tasks, t)
	}
	for _, t := range tap.Tasks {
		switch t.Kind {
		case protocol.KindSource:
			t.Rows = nil
			t.ID, t.Kind, t.Inputs, t.Steps, t.Reason = tapID, tapID, []string{shareID}, []string{"apply this query's own filter and select list"}, "the shared results are here"
		case protocol.KindSink:
			t.Inputs = []string{tapID}
		}
		q.Tasks = append(q.Tasks, t)
	}
	q.Rows.Emitted, q.Rows.Errors, q.Rows.Queued = tap.Rows.Emitted, q.Rows.Errors+tap.Rows.Errors, q.Rows.Queued+tap.Rows.Queued
	q.Rows.Lost, q.Rows.Repeated = plusKnown(q.Rows.Lost, tap.Rows.Lost), plusKnown(q.Rows.Repeated, tap.Rows.Repeated)
	q.LagMS, q.NetworkBytes = max(q.LagMS, tap.LagMS), q.NetworkBytes+tap.NetworkBytes
	q.Health, q.Problems, q.Reasons = worse(q.Health, tap.Health), firstOfEach(tap.Problems, trunk.Problems), firstOfEach(trunk.Reasons, tap.Reasons)
	if tap.Health == status.Failing {
		q.Reasons = firstOfEach(tap.Reasons, trunk.Reasons)
	}
	if tap.State != status.Running || trunk.State == status.Finished {
		q.State, q.Error = tap.State, tap.Error
	}
	q.WaitingFor = slices.Compact(slices.Sorted(slices.Values(slices.Concat(q.WaitingFor, tap.WaitingFor))))
	if q.WaitingFor == nil {
		q.WaitingFor = []string{}
	}
	return q
}

// plusKnown adds two counts, either of which is nil if it is unknown.
func plusKnown(a, b *int64) *int64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
