package cluster_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// The seed fixes the data, the overlay and the faults, though not how goroutines interleave. Placement follows pings,
// which a very busy machine can time out, so a run that lacked a mechanism does not count, and is made again.
func TestAnswersAreExactThroughRandomFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		const attempts = 5
		seed := random.Uint64()
		for range attempts {
			missing := runThroughFaults(t, rand.New(rand.NewPCG(seed, 0)))
			if len(missing) == 0 {
				return
			}
			t.Logf("not in play: %q", missing)
		}
		t.Errorf("none of %d runs had every mechanism in play", attempts)
	})
}

// runThroughFaults begins its faults once every mechanism is at work. Otherwise it names those that never were.
func runThroughFaults(t *testing.T, random *rand.Rand) (missing []string) {
	w := newWorld(t, random, 3+random.IntN(2), 1+random.IntN(2))
	const rows, rate = 2000, 200
	w.events = makeEvents(random, w.sites, rows, 120, 20)
	spool := []int64{100_000, node.DefaultSpool}[random.IntN(2)]
	w.useFaultyDisks(func(c *node.Config) { c.LostAfter, c.Spool = 2*time.Second, spool })
	w.favourTreesAndRelays()
	// They need not be at work all at once: a full spool flattens a merge tree.
	unseen := mechanisms()
	w.observe = func(d status.Document) {
		maps.DeleteFunc(unseen, func(_ string, m mechanism) bool {
			q, _ := d.Query(m.query)
			return q.State != status.Finished && slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return m.is(t) && t.Bytes > 0 })
		})
	}
	w.run(fmt.Sprint(atSites, ", rate = ", rate), func() {
		document := w.await("every mechanism to be at work", func(d status.Document) bool {
			return len(unseen) == 0 || !slices.ContainsFunc(d.Queries, func(q status.Query) bool { return q.State != status.Finished })
		})
		if len(unseen) == 0 {
			q, _ := document.Query("copied")
			unread := rows - int(q.Rows.Read)/len(w.sites)
			w.strike(random, time.Duration(unread)*time.Second/rate)
		}
	})
	return slices.Sorted(maps.Keys(unseen))
}

// strike begins a dozen faults within the time that the input has left.
func (w *world) strike(random *rand.Rand, left time.Duration) {
	var faults sync.WaitGroup
	defer faults.Wait()
	for range 12 {
		begin, end := w.randomFault(random)
		after, length := time.Duration(random.Float64()*float64(left)), time.Duration(random.IntN(4000))*time.Millisecond
		faults.Go(func() {
			time.Sleep(after)
			begin()
			time.Sleep(length)
			end()
		})
	}
}

// favourTreesAndRelays puts two sites side by side and far from the rest, so that a hub for them pays by more than a
// busy machine adds to a round trip. One of them starts out cut off from hq.
func (w *world) favourTreesAndRelays() {
	links := &w.config.Overlay.Links
	far := func(name string) bool { return name == "site0" || name == "site1" }
	for i := range *links {
		l := &(*links)[i]
		if l.RTT = new(2 * time.Millisecond); far(l.Between[0]) != far(l.Between[1]) {
			l.RTT = new(200 * time.Millisecond)
		}
	}
	*links = append(*links, emulate.Event{Between: [2]string{"site1", "hq"}, State: emulate.Down})
}

// mechanism is something that the faults are meant to strike. It is at work once its task in a query has sent bytes.
type mechanism struct {
	query string
	is    func(status.Task) bool
}

func mechanisms() map[string]mechanism {
	kind := func(kind string) func(status.Task) bool { return func(t status.Task) bool { return t.Kind == kind } }
	return map[string]mechanism{
		"a merge tree":       {"tumbled", func(t status.Task) bool { return slices.Contains(t.Steps, "combine partial aggregates") }},
		"a join":             {"joined", kind("join")},
		"a shared operator":  {"tumbled", kind("tap")},
		"a second tap on it": {"large", kind("tap")},
		"a relay":            {"copied", kind("relay")},
		"a standby":          {"hopped", func(t status.Task) bool { return t.StandbyOf != "" }},
	}
}

func (w *world) randomFault(random *rand.Rand) (begin, end func()) {
	order := random.Perm(len(w.nodes))
	a, b := w.nodes[order[0]], w.nodes[order[1]]
	pair := [2]string{a, b}
	switch random.IntN(7) {
	case 0, 1:
		return w.cutPower(random, a)
	case 6:
		return func() { w.disks[a].SetFull(true) }, func() { w.disks[a].SetFull(false) }
	case 2:
		return w.toggle(emulate.Event{Between: pair, OneWay: random.IntN(2) == 0})
	case 3:
		var partition []emulate.Event
		for _, other := range order[1:] {
			partition = append(partition, emulate.Event{Between: [2]string{a, w.nodes[other]}})
		}
		return w.toggle(partition...)
	case 4:
		lose := func(share float64) func() {
			return func() { w.event(emulate.Event{Between: pair, OneWay: true, Loss: &share}) }
		}
		return lose(0.5), lose(0)
	default:
		which := random.IntN(1000)
		return func() { w.moveAll(which, a) }, func() {}
	}
}

func (w *world) toggle(events ...emulate.Event) (down, up func()) {
	set := func(state string) func() {
		return func() {
			for _, e := range events {
				e.State = state
				w.event(e)
			}
		}
	}
	return set(emulate.Down), set(emulate.Up)
}

// moveAll asks for one free task of each query to move. Amid other faults that may be refused, or be left half done.
func (w *world) moveAll(which int, to string) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	document := w.Status()
	for _, q := range document.Queries {
		if tasks, admin := freeTasks(document, q.Name), w.First(); len(tasks) > 0 && admin != nil {
			_ = admin.Move(ctx, node.MoveRequest{Query: q.Name, Task: tasks[which%len(tasks)].ID, Node: to})
		}
	}
}
