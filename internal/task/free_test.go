package task

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
)

// Reviews, heartbeats and the status all find a task by the id that its host gives it.
func TestAStandbyThatTakesOverGoesByItsRootsID(t *testing.T) {
	layout := &Layout{Tasks: []Task{
		{ID: "merge", Node: "lost"},
		{ID: "copy", Node: "here", StandbyOf: "merge"},
		{ID: SinkID, Inputs: []string{"merge", "copy"}},
	}}
	f, err := new(Host).NewFree(&Query{Query: new(plan.Query)}, Hello{Layout: layout, Task: "copy", Release: release{Standby: true}})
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
	f.release(release{})
	check("merge", "here")
}
