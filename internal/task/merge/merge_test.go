package merge

import (
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
)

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
		if id := f.id(); id != wantID || root.Node != wantHost {
			t.Errorf("it is %s, with the root on %s; want %s and %s", id, root.Node, wantID, wantHost)
		}
	}
	f.machine = release.NewRoot(time.Now(), nil, f.hello.Release, nil, false)
	check("copy", "lost")
	f.release(protocol.Release{})
	check("merge", "here")
}
