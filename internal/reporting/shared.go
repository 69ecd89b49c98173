package reporting

import (
	"slices"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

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
