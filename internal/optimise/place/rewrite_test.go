package place

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

func twoRegions() (*world, Query) {
	w := line(map[string]float64{"e1": -200, "e2": -210, "e3": -220, "hq": 0, "local": 1, "w1": 300, "w2": 310, "w3": 320})
	return w, star("hq", "e1", "w1", "e2", "w2", "e3", "w3", "local")
}

func TestEachRegionMergesFirst(t *testing.T) {
	w, q := twoRegions()
	q.Operators[0].Avoid = []string{"w1"}
	settled, young := w.placer(t, Probed), w.placer(t, Probed)
	nodes := slices.Clone(w.nodes)
	for i := range nodes {
		nodes[i].Coordinate = costspace.Coordinate{}
	}
	young.Overlay, _ = NewOverlay(nodes)
	for _, placer := range []Placer{settled, young} {
		w.calls = 0
		tree, err := placer.PlaceMergeTree(q, "merge")
		if got := fmt.Sprint(tree.Groups); err != nil || got != "[{merge/1 [p0 p2 p4]} {merge/2 [p1 p3 p5]}]" {
			t.Fatalf("got %s, %v", got, err)
		}
		if tree.Hosts["merge/2"] != "w2" || tree.Usage != w.usage(tree.Query, tree.Hosts) || tree.Saving < 0.6 || w.calls > 2 {
			t.Errorf("%d calls gave %+v", w.calls, tree)
		}
	}
	if q.Streams[1].To != "merge" {
		t.Error("the caller's query changed")
	}
}

func TestNoTreeForOneRegion(t *testing.T) {
	w, q := road()
	tree, err := w.placer(t, Probed).PlaceMergeTree(q, "merge")
	if err != nil || len(tree.Groups) != 0 || len(tree.Hosts) != len(q.Operators) || tree.Saving != 0 {
		t.Errorf("got %+v, %v", tree, err)
	}
}

func TestATreeFitsWhereNoHostReachesEveryInput(t *testing.T) {
	w, q := twoRegions()
	for _, n := range w.nodes {
		if n.Name[0] != 'e' {
			w.link("e3", n.Name, Unreachable)
		}
		if n.Name[0] != 'w' {
			w.link("w3", n.Name, Unreachable)
		}
	}
	tree, err := w.placer(t, Probed).PlaceMergeTree(q, "merge")
	if err != nil || math.IsInf(w.usage(tree.Query, tree.Hosts), 1) {
		t.Errorf("got %+v, %v", tree, err)
	}
}

func TestAMergeOfHundredsOfInputs(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	w := scattered(500, random)
	tree, err := w.placer(t, Probed).PlaceMergeTree(w.randomStar(300, random), "merge")
	if err != nil || len(tree.Groups) > maxGroups || tree.Saving < treeGain {
		t.Errorf("%d groups save %.2f, %v", len(tree.Groups), tree.Saving, err)
	}
}

func TestReuse(t *testing.T) {
	w, q := road()
	q.Operators[0].Signature = "totals"
	w.link("a", "hq", 900*time.Millisecond)
	for _, c := range []struct {
		name     string
		running  Running
		radius   time.Duration
		maxNodes int
		avoid    []string
		usage    float64
	}{
		{"within reach", Running{"q7", "totals", "mid"}, 100 * time.Millisecond, 0, nil, 100},
		{"on the same host", Running{"q7", "totals", "b"}, 0, 0, nil, 190},
		{"beyond the radius", Running{"q7", "totals", "mid"}, 80 * time.Millisecond, 0, nil, 230},
		{"beyond the nearest nodes", Running{"q7", "totals", "mid"}, time.Second, 4, nil, 230},
		{"another output", Running{"q7", "maxima", "mid"}, time.Second, 0, nil, 230},
		{"a forbidden node", Running{"q7", "totals", "mid"}, time.Second, 0, []string{"mid"}, 230},
		{"dearer than a copy", Running{"q7", "totals", "a"}, time.Second, 0, nil, 230},
	} {
		q.Operators[0].Avoid = c.avoid
		got, err := w.placer(t, Probed).PlaceWithReuse(q, Search{c.radius, c.maxNodes, func(nodes []string) []Running {
			return slices.DeleteFunc([]Running{c.running}, func(r Running) bool { return !slices.Contains(nodes, r.Node) })
		}})
		tapped := c.usage < 230
		if err != nil || got.Usage != c.usage || (got.Taps["merge"] == c.running) != tapped || (len(got.Hosts) == 2) != tapped {
			t.Errorf("%s: got %+v, %v", c.name, got, err)
		}
	}
}

func TestATapKeepsWhatOthersStillNeed(t *testing.T) {
	w, q := road()
	q.Operators[0].Signature = "totals"
	q.Streams = append(q.Streams, Stream{"p0", "out", 10})
	got, err := w.placer(t, Probed).PlaceWithReuse(q, Search{Radius: time.Second, Ask: func([]string) []Running {
		return []Running{{"far", "totals", "c"}, {"near", "totals", "mid"}, {"lost", "totals", "gone"}}
	}})
	if want := map[string]string{"merge": "mid", "out": "hq", "p0": "a"}; err != nil || !maps.Equal(got.Hosts, want) || got.Reasons["merge"] != "reuses near" {
		t.Errorf("got %+v, %v", got, err)
	}
}
