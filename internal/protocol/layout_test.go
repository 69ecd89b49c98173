package protocol

import (
	"reflect"
	"testing"
)

func TestAnEpochChangesOnlyDownstreamOfAChange(t *testing.T) {
	layout := func(combiner string, sources ...string) *Layout {
		l := &Layout{}
		for _, id := range sources {
			l.Tasks = append(l.Tasks, Task{ID: id, Kind: KindSource, Node: id})
		}
		l.Tasks = append(l.Tasks, Task{ID: "combiner", Kind: KindMerge, Node: combiner, Inputs: sources[:1]},
			Task{ID: "root", Kind: KindMerge, Node: "hq", Inputs: append([]string{"combiner"}, sources[1:]...)})
		return l
	}
	epochs := func(l *Layout) (epochs []uint64) {
		for _, t := range l.Tasks {
			epochs = append(epochs, t.Epoch)
		}
		return epochs
	}
	first, moved, joined := layout("x", "a"), layout("y", "a"), layout("y", "a", "b")
	first.Succeed(new(Layout), nil)
	moved.Succeed(first, new(int64(5)))
	joined.Succeed(moved, new(int64(9)))
	if !reflect.DeepEqual(epochs(moved), []uint64{1, 2, 2}) || !reflect.DeepEqual(epochs(joined), []uint64{1, 3, 2, 3}) {
		t.Errorf("epochs %v, then %v", epochs(moved), epochs(joined))
	}
	if joined.Tasks[0].Start != nil || *joined.Tasks[1].Start != 9 {
		t.Errorf("the sources start at %v and %v", joined.Tasks[0].Start, joined.Tasks[1].Start)
	}
	if layout("y", "a", "b").Succeed(joined, nil) {
		t.Error("the same layout counts as a change")
	}
}
