package release

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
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
