package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/wire"
)

// queue holds an input's rows until they are due.
type queue struct {
	in   *inlet
	rows *batch.Batch
	// waiting has those of the first indexed rows that have not been released.
	waiting timers
	indexed int
}

func newQueue(in *inlet) queue {
	return queue{in: in, rows: batch.Empty(in.types), waiting: timers{clock: in.clock}}
}

func (q *queue) size() int               { return q.rows.Size() + 16*q.rows.Len }
func (q *queue) replayAfter(int64) int64 { return batch.MaxTime }

func (q *queue) deadline(int64) int64 {
	if q.in.clock.Lag == Never {
		return batch.MaxTime
	}
	for ; q.indexed < q.rows.Len; q.indexed++ {
		q.waiting.set(int32(q.indexed), q.in.clock.at(q.rows, q.indexed))
	}
	return q.waiting.deadline()
}

// release takes out the rows that are due. They can be read until the next compact.
func (q *queue) release(watermark int64) []int32 {
	clock := q.in.clock
	if clock.Lag == Never && watermark < batch.MaxTime {
		return nil
	}
	due := q.waiting.fire(watermark)
	for ; q.indexed < q.rows.Len; q.indexed++ {
		if t := clock.at(q.rows, q.indexed); clock.due(t) <= watermark {
			due = append(keys.Room(due, 1), int32(q.indexed))
		} else {
			q.waiting.set(int32(q.indexed), t)
		}
	}
	return due
}

func (q *queue) live() []int32 {
	ids := make([]int32, 0, len(q.waiting.heap)+q.rows.Len-q.indexed)
	for _, entry := range q.waiting.heap {
		ids = append(ids, entry.id)
	}
	for id := q.indexed; id < q.rows.Len; id++ {
		ids = append(ids, int32(id))
	}
	return ids
}

func (q *queue) compact() {
	if 2*(q.indexed-len(q.waiting.heap)) > q.rows.Len {
		q.keep(q.live())
	}
}

func (q *queue) keep(ids []int32) { q.rows, q.waiting.heap, q.indexed = q.rows.Take(ids), nil, 0 }

// sort orders rows by time, then as given, then by every value.
func (q *queue) sort(ids []int32, given ...keys.Order) []int32 {
	return q.sortBy(q.rows.Columns, ids, given)
}

// sortBy is sort for columns that have more after the queue's own.
func (q *queue) sortBy(columns []batch.Column, ids []int32, given []keys.Order) []int32 {
	var order []keys.Order
	if q.in.clock.Column >= 0 {
		order = keys.Ascending(q.in.clock.Column)
	}
	order = append(append(order, given...), keys.Ascending(keys.Sequence[int](len(q.rows.Columns))...)...)
	keys.Sort(ids, columns, order)
	return ids
}

func (q *queue) save(w *wire.Writer) { q.in.save(w, q.live(), q.rows.Take) }

func (q *queue) load(r *wire.Reader) error {
	return q.in.load(r, func(rows *batch.Batch) error {
		q.rows.Append(rows)
		return nil
	})
}
