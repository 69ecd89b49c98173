package reporting

import (
	"slices"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// asOneQuery describes a consumer and its producer as the one query that the user wrote.
func asOneQuery(consumer, producer status.Query, private bool) status.Query {
	const shareID, tapID = "share", "tap"
	q := producer
	q.Name, q.Home, q.Term, q.Weight, q.Tasks = consumer.Name, consumer.Home, consumer.Term, consumer.Weight, nil
	for _, t := range producer.Tasks {
		if t.Kind == protocol.KindSink {
			t.Rows = nil
			t.ID, t.Kind, t.Steps, t.Reason = shareID, shareID, []string{"keep results for each query that shares them"}, "the first query's sink is here"
			if private {
				t.Steps, t.Reason = []string{"keep results for this query alone"}, "it held up the queries that it shared with, and has a private copy of their work"
			}
		}
		q.Tasks = append(q.Tasks, t)
	}
	for _, t := range consumer.Tasks {
		switch t.Kind {
		case protocol.KindSource:
			t.Rows = nil
			t.ID, t.Kind, t.Inputs, t.Steps, t.Reason = tapID, tapID, []string{shareID}, []string{"apply this query's own filter and select list"}, "the shared results are here"
		case protocol.KindSink:
			t.Inputs = []string{tapID}
		}
		q.Tasks = append(q.Tasks, t)
	}
	q.Rows.Emitted, q.Rows.Errors, q.Rows.Queued = consumer.Rows.Emitted, q.Rows.Errors+consumer.Rows.Errors, q.Rows.Queued+consumer.Rows.Queued
	q.Rows.Lost, q.Rows.Repeated = plusKnown(q.Rows.Lost, consumer.Rows.Lost), plusKnown(q.Rows.Repeated, consumer.Rows.Repeated)
	q.LagMS, q.NetworkBytes = max(q.LagMS, consumer.LagMS), q.NetworkBytes+consumer.NetworkBytes
	q.Health, q.Problems, q.Reasons = worse(q.Health, consumer.Health), firstOfEach(consumer.Problems, producer.Problems), firstOfEach(producer.Reasons, consumer.Reasons)
	if consumer.Health == status.Failing {
		q.Reasons = firstOfEach(consumer.Reasons, producer.Reasons)
	}
	if consumer.State != status.Running || producer.State == status.Finished {
		q.State, q.Error = consumer.State, consumer.Error
	}
	q.WaitingFor = slices.Compact(slices.Sorted(slices.Values(slices.Concat(q.WaitingFor, consumer.WaitingFor))))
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
