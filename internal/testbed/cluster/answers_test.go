package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the seeded tests")
	seeds     = flag.Uint64("seeds", 3, "how many seeds they try")
)

func eachSeed(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	name := t.Name()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			defer func() {
				if t.Failed() {
					t.Logf("replay with: go test ./internal/testbed/cluster -run %s -seed %d -seeds 1", name, seed)
				}
			}()
			test(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func TestPlacementAndBatchingNeverChangeAnAnswer(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, 1+random.IntN(5), random.IntN(3))
		rows := 1 + random.IntN(3000)
		w.events = makeEvents(random, w.sites, rows, 1+random.IntN(200), 1+random.IntN(100))
		w.config.Placement = []place.Algorithm{place.Probed, place.Relaxation, place.Producer, place.Consumer, place.Random}[random.IntN(5)]
		// The rate decides how the rows fall into batches.
		w.run(fmt.Sprintf("%s, rate = %d", atSites, rows<<random.IntN(8)), nil)

		alone := newWorld(t, random, 0, 0)
		alone.events, alone.config.Overlay = w.events, emulate.Single("hq")
		alone.examples = slices.DeleteFunc(alone.examples, func(e example) bool { return e.name == "by_site" })
		alone.run("path = '*.jsonl'", nil)
	})
}

// slowWorld has events that take eight seconds to read.
func slowWorld(t *testing.T, names ...string) (*world, string) {
	random := rand.New(rand.NewPCG(1, 0))
	w := newWorld(t, random, 2, 2)
	w.only(names...)
	w.events = makeEvents(random, w.sites, 4000, 60, 50)
	w.config.Adjust = func(c *node.Config) { c.LostAfter = 2 * time.Second }
	return w, atSites + ", rate = 500"
}

func (w *world) move(query, task, to string) {
	w.t.Helper()
	if err := w.First().Move(context.Background(), node.MoveRequest{Query: query, Task: task, Node: to}); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) awaitRows(query string) {
	w.await("the first rows of "+query, func(d status.Document) bool {
		q, _ := d.Query(query)
		return q.Rows.Emitted > 0
	})
}

// holdBack keeps a query from ending, however slow the machine is, by stopping a site until the returned function is called.
func (w *world) holdBack() func() {
	w.event(emulate.Event{Node: "site1", State: emulate.Down})
	return func() { w.event(emulate.Event{Node: "site1", State: emulate.Up}) }
}

func TestDestroyingAMergeInTheMiddleOfAWindowChangesNoAnswer(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, source := slowWorld(t, "tumbled", "joined")
		document := w.run(source, func() {
			w.awaitRows("tumbled")
			defer w.holdBack()()
			w.move("tumbled", "merge-1", "spare0")
			w.move("joined", "join-1", "spare0")
			w.event(emulate.Event{Node: "spare0", State: emulate.Down})
		})
		for _, q := range document.Queries {
			if !slices.ContainsFunc(q.Moves, func(m status.Move) bool { return m.Reason == "spare0 was lost" }) {
				t.Errorf("%s moved %v", q.Name, q.Moves)
			}
		}
	})
}

func TestAStandbyTakesOver(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, source := slowWorld(t, "hopped")
		document := w.run(source, func() {
			w.awaitRows("hopped")
			defer w.holdBack()()
			w.move("hopped", "merge-1", "spare0")
			w.event(emulate.Event{Node: "spare0", State: emulate.Down})
		})
		if moves := document.Queries[0].Moves; !slices.ContainsFunc(moves, func(m status.Move) bool { return strings.Contains(m.Reason, "standby took over") }) {
			t.Errorf("it moved %v", moves)
		}
	})
}

func TestStateThatOutlastsTheSpoolIsRebuiltFromASnapshot(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, source := slowWorld(t, "overall", "joined")
		// Each query's input is several times its share of this, and nothing that it sends is released by time for long.
		w.config.Adjust = func(c *node.Config) { c.Spool = 30_000 }
		w.run(source, func() {
			w.await("half of the input", func(d status.Document) bool { return d.Queries[1].Rows.Read > 3000 })
			defer w.holdBack()()
			for _, to := range []string{"spare0", "hq"} {
				w.move("overall", "merge-1", to)
				w.move("joined", "join-1", to)
			}
		})
	})
}

func TestAMergeTooBigForOneNodeIsSplitByKey(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, source := slowWorld(t, "overall")
		w.events = makeEvents(rand.New(rand.NewPCG(2, 0)), w.sites, 8000, 60, 50)
		w.config.Adjust = func(c *node.Config) { c.StateLimit = 1_500_000 }
		if tasks := freeTasks(w.run(source, nil), "overall"); len(tasks) < 2 {
			t.Errorf("the merge is %v", tasks)
		}
	})
}
