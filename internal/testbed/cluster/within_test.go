package cluster_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestWithinHoldsThroughMovesRelaysAndFailover(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, source := slowWorld(t, "tumbled", "copied")
		for i := range w.examples {
			w.examples[i].options = "within = 'zone=eu'"
		}
		for _, n := range w.config.Overlay.Nodes {
			if n.Name != "spare1" {
				n.Labels["zone"] = "eu"
			}
		}
		// site0 needs a relay, and the node outside the zone would be the best, as it would be the best host.
		links := &w.config.Overlay.Links
		for _, name := range w.nodes[:len(w.nodes)-1] {
			*links = append(*links, emulate.Event{Between: [2]string{name, "spare1"}, RTT: new(time.Duration(0))})
		}
		*links = append(*links, emulate.Event{Between: [2]string{"site0", "hq"}, State: emulate.Down})
		document := w.run(source, func() {
			defer w.holdBack()()
			err := w.First().Move(context.Background(), node.MoveRequest{Query: "tumbled", Task: "merge-1", Node: "spare1"})
			if err == nil || !strings.Contains(err.Error(), "not within") {
				t.Errorf("a move out of the zone: %v", err)
			}
			w.move("tumbled", "merge-1", "spare0")
			w.event(emulate.Event{Node: "spare0", State: emulate.Down})
		})
		if i := slices.IndexFunc(document.Links, func(l status.Link) bool { return l.From == "spare1" || l.To == "spare1" }); i >= 0 {
			t.Errorf("data left the zone: %+v", document.Links[i])
		}
		if q, _ := document.Query("copied"); !slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return t.Kind == "relay" }) {
			t.Errorf("no relay was used: %+v", q.Tasks)
		}
	})
}
