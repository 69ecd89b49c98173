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
	waiting timeHeap
	indexed int
}

func newQueue(in *inlet) queue { return queue{in: in, rows: in.empty()} }

func (q *queue) size() int { return q.rows.Size() + 16*q.rows.Len }

func (q *queue) next() int64 {
	if q.in.clock.Lag == Never {
		return batch.MaxTime
	}
	for ; q.indexed < q.rows.Len; q.indexed++ {
		q.waiting.push(timed{q.in.clock.at(q.rows, q.indexed), int32(q.indexed)})
	}
	if len(q.waiting) == 0 {
		return batch.MaxTime
	}
	return q.in.clock.due(q.waiting[0].time)
}

// release takes out the rows that are due. They can be read until the next tidy.
func (q *queue) release(watermark int64) []int32 {
	clock := q.in.clock
	if clock.Lag == Never && watermark < batch.MaxTime {
		return nil
	}
	var due []int32
	for len(q.waiting) > 0 && clock.due(q.waiting[0].time) <= watermark {
		due = append(due, q.waiting.pop().id)
	}
	for ; q.indexed < q.rows.Len; q.indexed++ {
		if t := clock.at(q.rows, q.indexed); clock.due(t) <= watermark {
			due = append(keys.Room(due, 1), int32(q.indexed))
		} else {
			q.waiting.push(timed{t, int32(q.indexed)})
		}
	}
	return due
}

func (q *queue) live() []int32 {
	ids := make([]int32, 0, len(q.waiting)+q.rows.Len-q.indexed)
	for _, entry := range q.waiting {
		ids = append(ids, entry.id)
	}
	for id := q.indexed; id < q.rows.Len; id++ {
		ids = append(ids, int32(id))
	}
	return ids
}

func (q *queue) tidy() {
	if 2*(q.indexed-len(q.waiting)) > q.rows.Len {
		q.keep(q.live())
	}
}

func (q *queue) keep(ids []int32) { *q = queue{in: q.in, rows: q.rows.Take(ids)} }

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
