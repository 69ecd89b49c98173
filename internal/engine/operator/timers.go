package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
)

// timer is an event time, and the number of the row, session or key that waits for it.
type timer struct {
	time int64
	id   int32
}

// timers fire in order of time, each once the watermark says that all rows with its time have arrived. They follow from
// an operator's state, and so are not stored.
type timers struct {
	clock Clock
	// current, if set, returns an id's time as it is now, or false if it has none. So an operator postpones or cancels a
	// timer just by changing its state, at no cost for each row.
	current func(id int32) (int64, bool)
	// heap is a binary heap with the earliest time first. container/heap would allocate for each entry.
	heap []timer
}

func (t *timers) set(id int32, time int64) {
	heap := append(keys.Room(t.heap, 1), timer{})
	i := len(heap) - 1
	for ; i > 0 && heap[(i-1)/2].time > time; i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i], t.heap = timer{time, id}, heap
}

// earliest returns the time of the first timer, or MaxTime.
func (t *timers) earliest() int64 {
	for len(t.heap) > 0 {
		first := t.heap[0]
		if t.current == nil {
			return first.time
		}
		time, live := t.current(first.id)
		if live && time == first.time {
			return time
		}
		t.pop()
		if live {
			t.set(first.id, time)
		}
	}
	return batch.MaxTime
}

// deadline returns the watermark at which the first timer fires, or MaxTime.
func (t *timers) deadline() int64 { return t.clock.due(t.earliest()) }

// fire removes the timers that are due, and returns their ids in order of time.
func (t *timers) fire(watermark int64) []int32 {
	var ids []int32
	for t.deadline() <= watermark && len(t.heap) > 0 {
		ids = append(ids, t.heap[0].id)
		t.pop()
	}
	return ids
}

func (t *timers) pop() {
	heap, n := t.heap, len(t.heap)-1
	last, i := heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && heap[child+1].time < heap[child].time {
			child++
		}
		if last.time <= heap[child].time {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i], t.heap = last, heap[:n]
}
