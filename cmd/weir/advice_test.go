package main

import (
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/status"
)

func TestExplainNamesAnEdgeNodeThatWouldSaveTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		adjust func(q *status.Query, mid *status.Node)
		want   string
	}{
		"near the sources": {func(*status.Query, *status.Node) {}, "save about 95% of its traffic"},
		"a host already":   {func(_ *status.Query, mid *status.Node) { mid.Trust = "host" }, ""},
		"drained":          {func(_ *status.Query, mid *status.Node) { mid.Drained = true }, ""},
		"not within":       {func(q *status.Query, _ *status.Node) { q.Within = "zone=eu" }, ""},
		"pinned":           {func(q *status.Query, _ *status.Node) { q.Tasks[1].Pinned = true }, ""},
		"nothing reduced":  {func(q *status.Query, _ *status.Node) { q.Tasks[1].Bytes = 1000 }, ""},
	} {
		far := costspace.Coordinate{Point: costspace.Point{100}}
		nodes := []status.Node{
			{Name: "mid", State: "alive", Trust: "edge", Coordinate: far},
			{Name: "shop", State: "alive", Trust: "edge", Coordinate: far, OutboundOnly: true},
			{Name: "hq", State: "alive", Trust: "admin"},
		}
		q := status.Query{Home: "hq", Tasks: []status.Task{
			{ID: "source", Node: "shop", Bytes: 1000},
			{ID: "merge-1", Node: "hq", Bytes: 50, Free: true, Inputs: []string{"source"}},
			{ID: "sink", Node: "hq", Inputs: []string{"merge-1"}},
		}}
		c.adjust(&q, &nodes[0])
		got := strings.Join(hostAdvice(q, nodes), "")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) || got != "" && !strings.Contains(got, "weir trust mid host") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
