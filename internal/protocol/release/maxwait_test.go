package release

import (
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

func TestMaxWaitCountsFromWhenTheFirstNodeClosesAWindow(t *testing.T) {
	d := deadlines{forced: batch.MinTime}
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

func TestRowsFromBeforeACutOverAreNotLateAgain(t *testing.T) {
	now, from := time.Unix(0, 0), protocol.NothingReleased()
	from.Watermark = 10
	r := NewRoot(now, []protocol.Task{{ID: "a", Node: "a", Kind: protocol.KindSource}, {ID: "b", Node: "b", Kind: protocol.KindSource}}, from, nil, false)
	arrive := func(input int, watermark int64) []Action {
		f := protocol.NewFrame(protocol.DataFrame)
		f.Watermark = watermark
		r.Step(now, Arrived{Input: input, Frame: &f})
		return r.Step(now, Tick{MaxWait: time.Second})
	}
	arrive(0, 10)
	now = now.Add(time.Second)
	r.Step(now, Tick{MaxWait: time.Second})
	replays := func(action Action) bool {
		a, advances := action.(Advance)
		return advances && a.Replay && a.To == 10
	}
	if actions := arrive(1, 5); !slices.ContainsFunc(actions, replays) {
		t.Errorf("the rows are not taken for a replay: %+v", actions)
	}
}
