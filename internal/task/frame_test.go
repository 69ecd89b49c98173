package task

import (
	"reflect"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

func fullFrame() frame {
	return frame{
		seq: 1 << 50, previous: 7, watermark: -3e9, horizon: batch.MaxTime, missed: batch.MinTime, hold: 12345, admitted: 0.25, rows: 9,
		counters: Counters{Read: 1, Rejected: 2, Errors: 3, Late: 4, Shed: 5, Lost: 6, Gaps: 7, RawBytes: 8, Useless: 1, Useful: 2},
		own:      Counters{Late: 1}, notes: []string{"a", "b"}, ended: true, more: true,
		body: []byte("body"), snapshot: []byte("state"), through: map[string]uint64{"source-a": 3},
	}
}

func TestAFrameSurvivesEncoding(t *testing.T) {
	want := fullFrame()
	if got, err := decodeFrame(want.encode()); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func FuzzDecodeFrame(f *testing.F) {
	seed := fullFrame()
	f.Add(seed.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := decodeFrame(data)
		if err != nil {
			return
		}
		if again, err := decodeFrame(decoded.encode()); err != nil || again.seq != decoded.seq || again.counters != decoded.counters {
			t.Fatalf("%+v came back as %+v, %v", decoded, again, err)
		}
	})
}

func TestMaxWaitCountsFromWhenTheFirstNodeClosesAWindow(t *testing.T) {
	var d deadlines
	start := time.Unix(0, 0)
	for _, step := range []struct {
		second, heard int
		nodes         []int64
		want          int64
	}{
		{0, 0, []int64{0, 10}, 0},
		{3, 3, []int64{0, 20}, 0},
		{5, 3, []int64{0, 20}, 10},
		{8, 3, []int64{0, 20}, 20},
		{9, 9, []int64{30, 30}, 30},
		// A node whose input has ended closes nothing while the other is still heard from.
		{20, 19, []int64{40, batch.MaxTime}, 40},
		{24, 19, []int64{40, batch.MaxTime}, batch.MaxTime},
	} {
		at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
		if got := d.target(at(step.second), 5*time.Second, step.nodes, at(step.heard)); got != step.want {
			t.Errorf("at %d s the target is %d, want %d", step.second, got, step.want)
		}
	}
}

func TestAnEpochChangesOnlyDownstreamOfAChange(t *testing.T) {
	layout := func(hub string, sources ...string) *Layout {
		l := &Layout{}
		for _, id := range sources {
			l.Tasks = append(l.Tasks, Task{ID: id, Kind: KindSource, Node: id})
		}
		l.Tasks = append(l.Tasks, Task{ID: "hub", Kind: KindMerge, Node: hub, Inputs: sources[:1]},
			Task{ID: "root", Kind: KindMerge, Node: "hq", Inputs: append([]string{"hub"}, sources[1:]...)})
		return l
	}
	epochs := func(l *Layout) (epochs []uint64) {
		for _, t := range l.Tasks {
			epochs = append(epochs, t.Epoch)
		}
		return epochs
	}
	first, moved, joined := layout("x", "a"), layout("y", "a"), layout("y", "a", "b")
	first.succeed(new(Layout), nil)
	moved.succeed(first, new(int64(5)))
	joined.succeed(moved, new(int64(9)))
	if !reflect.DeepEqual(epochs(moved), []uint64{1, 2, 2}) || !reflect.DeepEqual(epochs(joined), []uint64{1, 3, 2, 3}) {
		t.Errorf("epochs %v, then %v", epochs(moved), epochs(joined))
	}
	if joined.Tasks[0].Start != nil || *joined.Tasks[1].Start != 9 {
		t.Errorf("the sources start at %v and %v", joined.Tasks[0].Start, joined.Tasks[1].Start)
	}
	if layout("y", "a", "b").succeed(joined, nil) {
		t.Error("the same layout counts as a change")
	}
}
