package home

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/protocol"
)

// This is a layout with a combiner and a pinned root, as format 1 stores it.
const storedByFormat1 = `{"layout":{"query":"q","version":3,"tasks":[
	{"id":"source-a","kind":"source","node":"a","epoch":1,"node_id":"a1"},{"id":"source-b","kind":"source","node":"b","epoch":1,"node_id":"b1"},
	{"id":"merge-2","kind":"merge","node":"a","inputs":["source-a"],"epoch":1},
	{"id":"merge-1","kind":"merge","node":"b","inputs":["source-b","merge-2"],"epoch":3},{"id":"sink","kind":"sink","node":"hq","inputs":["merge-1"],"epoch":3}]},
"memo":{"feeders":[{"input":0,"node":"a","node_id":"a1"},{"input":0,"node":"b","node_id":"b1"}],
	"free":{"merge-1":{"role":"root","node":"b","reason":"moved by hand","pinned":true},"merge-2":{"role":"hub","node":"a","reason":"near"}},
	"hubs":{"source-a":"merge-2"},"moves":[{"task":"merge-1","from":"hq","to":"b","reason":"moved by hand","at":"2026-01-02T03:04:05Z"}]}}`

func TestALayoutOfFormat1IsKeptAsItIs(t *testing.T) {
	var kept protocol.StoredLayout
	if err := json.Unmarshal([]byte(storedByFormat1), &kept); err != nil {
		t.Fatal(err)
	}
	now, q := time.Unix(2e9, 0), query{Query: compile(t, "weight = 1", counts), id: "q", home: "hq", lostAfter: lostAfter}
	m, err := newMachine(q, kept, now)
	if err != nil {
		t.Fatal(err)
	}
	actions := m.Step(now, view{members: []Member{{Name: "a", ID: "a1", Alive: true}, {Name: "b", ID: "b1", Alive: true}, {Name: "hq", Alive: true}}})
	if want := []action{watch{[]string{"a", "b"}}}; !reflect.DeepEqual(actions, want) || !m.Deadline().IsZero() {
		t.Errorf("it did %+v, with the deadline %v", actions, m.Deadline())
	}
	next := &protocol.Layout{Tasks: m.current.tasks(q.Query, "hq")}
	if next.Succeed(kept.Layout, nil) || !m.current.Free["merge-1"].Pinned || len(m.current.Moves) != 1 {
		t.Errorf("it recovered %+v", m.current)
	}
}
