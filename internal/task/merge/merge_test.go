package merge

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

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

// Reviews, heartbeats and the status all find a task by the id that its host gives it.
func TestAStandbyThatTakesOverGoesByItsRootsID(t *testing.T) {
	layout := &protocol.Layout{Tasks: []protocol.Task{
		{ID: "merge", Node: "lost"},
		{ID: "copy", Node: "here", StandbyOf: "merge"},
		{ID: protocol.SinkID, Inputs: []string{"merge", "copy"}},
	}}
	f, err := New(new(task.Host), &task.Query{Query: new(plan.Query)}, protocol.Hello{Layout: layout, Task: "copy", Release: protocol.Release{Standby: true}})
	if err != nil {
		t.Fatal(err)
	}
	check := func(wantID, wantHost string) {
		t.Helper()
		root, _ := f.Layout().Find("merge")
		if id := f.Report(time.Now()).Task; id != wantID || root.Node != wantHost {
			t.Errorf("it is %s, with the root on %s; want %s and %s", id, root.Node, wantID, wantHost)
		}
	}
	check("copy", "lost")
	f.release(protocol.Release{})
	check("merge", "here")
}
