package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// The seed fixes the data, the overlay and the faults, though not how goroutines interleave. Placement follows pings,
// which a very busy machine can time out, so the faults wait for every mechanism only until half of the input is read.
func TestAnswersAreExactThroughRandomFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		random = rand.New(rand.NewPCG(random.Uint64(), 0))
		w, unseen := eventfulWorld(t, random)
		spool := []int64{100_000, node.DefaultSpool}[random.IntN(2)]
		w.useFaultyDisks(func(c *node.Config) { c.LostAfter, c.Spool = 2*time.Second, spool })
		w.follow("tumbled", "large", "hopped", "by_site", "joined")
		w.start(w.script(atRate()))
		defer w.Close()
		var unread int
		w.await("every mechanism to be at work", func(d status.Document) bool {
			q, _ := d.Query("copied")
			unread = (len(w.events) - int(q.Rows.Read)) / len(w.sites)
			return len(unseen) == 0 || unread < eventfulRows/2
		})
		t.Logf("not in play: %q", slices.Sorted(maps.Keys(unseen)))
		w.strike(random, w.faults(), time.Duration(unread)*time.Second/rate)
		w.check(w.finish())
	})
}

func TestRandomFaultsHaveEveryMechanismToStrike(t *testing.T) {
	simulated(t, func(t *testing.T) {
		w, unseen := eventfulWorld(t, rand.New(rand.NewPCG(1, 0)))
		writeEvents(t, w.dir, w.events)
		w.start(w.script(atRate()))
		w.await("every mechanism to be at work", func(status.Document) bool { return len(unseen) == 0 })
	})
}

const eventfulRows = 2000

// eventfulWorld calls for every mechanism, and takes each out of unseen once a status shows it at work.
func eventfulWorld(t *testing.T, random *rand.Rand) (w *world, unseen map[string]mechanism) {
	w, unseen = newWorld(t, random, 3+random.IntN(2), 1+random.IntN(2)), mechanisms()
	w.events = makeEvents(random, w.sites, eventfulRows, 120, 20)
	w.favourTreesAndRelays()
	// They need not be at work all at once: a full spool flattens a merge tree.
	w.observe = func(d status.Document) {
		maps.DeleteFunc(unseen, func(_ string, m mechanism) bool {
			q, _ := d.Query(m.query)
			return q.State != status.Finished && slices.ContainsFunc(q.Tasks, func(t status.Task) bool { return m.is(t) && t.Bytes > 0 })
		})
	}
	return w, unseen
}

// Its spools are too large to need snapshots, since a home and its replica's node that go down together lose those.
func TestLostHomesCostNoRowAmongRandomFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, 2, 3)
		w.only("copied", "tumbled", "hopped", "by_site", "joined", "sessions")
		const rows = 1200
		w.events, w.failsOver = makeEvents(random, w.sites, rows, 120, 20), true
		w.useFaultyDisks(func(c *node.Config) { c.LostAfter = 2 * time.Second })
		w.follow("tumbled", "by_site", "joined")
		w.start(w.script(atRate()))
		w.strike(random, []faultKind{w.loseHome, w.crash, w.crash, w.cutLink, w.isolate, w.moveTasks, w.change}, rows*time.Second/rate)
		w.await("every query to have another home", func(d status.Document) bool {
			return !slices.ContainsFunc(d.Queries, func(q status.Query) bool { return q.Home == "spare0" })
		})
		w.check(w.finish())
	})
}

// loseHome destroys the first home.
func (w *world) loseHome(*rand.Rand, []string) fault {
	return fault{begin: func() {
		w.power["spare0"].Lock()
		defer w.power["spare0"].Unlock()
		w.destroyed.Store("spare0", true)
		w.event(emulate.Event{Node: "spare0", State: emulate.Down})
	}}
}

const rate = 200

func atRate() string { return fmt.Sprint(atSites, ", rate = ", rate) }

// follow writes the events, and has some examples read them as endless input, since only that can reach a cut-over.
func (w *world) follow(names ...string) {
	for i := range w.examples {
		w.examples[i].followed = slices.Contains(names, w.examples[i].name)
	}
	writeEvents(w.t, w.dir, w.events)
	for _, site := range w.sites {
		data, err := os.ReadFile(filepath.Join(w.dir, site+".jsonl"))
		if err != nil {
			w.t.Fatal(err)
		}
		w.log(site, data)
	}
}

func (w *world) log(site string, data []byte) {
	file, err := os.OpenFile(filepath.Join(w.dir, site+".log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err == nil {
		_, err = file.Write(data)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		w.t.Fatal(err)
	}
}

// finish lets time pass, by rows in later windows, until every query and every retirement is through.
func (w *world) finish() status.Document {
	at, wanted := afterEvents, map[string]int{}
	for _, e := range w.examples {
		wanted[e.name] = len(e.answer(w.events))
	}
	return w.await("the last results", func(d status.Document) bool {
		at += 10
		for _, site := range w.sites {
			w.log(site, fmt.Appendf(nil, `{"id":0,"ts":%q,"k":0,"v":-1,"pad":""}`+"\n", stamp(at)))
		}
		unfinished := func(e example) bool {
			q, _ := d.Query(e.name)
			if e.followed {
				return len(w.results(e)) < wanted[e.name]
			}
			return q.State != status.Finished
		}
		retiring := func(n status.Node) bool { return n.Retirement != nil && !n.Retirement.Done }
		return !slices.ContainsFunc(w.examples, unfinished) && !slices.ContainsFunc(d.Nodes, retiring)
	})
}

// fault is something that begins, and ends a few seconds later unless end is nil. One that is slow takes the queries a
// while to get over, so it begins early enough for the other faults to strike that.
type fault struct {
	begin, end func()
	slow       bool
}

// faultKind is given the nodes in a random order, and must draw all that it needs of random before it returns.
type faultKind func(random *rand.Rand, nodes []string) fault

// faults are those of a schedule.
func (w *world) faults() []faultKind {
	return []faultKind{
		w.crash, w.crash, w.crash, w.fillDisk, w.cutLink, w.cutLink, w.isolate, w.loseHalf, w.moveTasks, w.moveTasks, w.change, w.change, w.retire,
	}
}

// strike begins each fault within the time that the input has left.
func (w *world) strike(random *rand.Rand, kinds []faultKind, left time.Duration) {
	var struck sync.WaitGroup
	defer struck.Wait()
	for _, kind := range kinds {
		nodes := slices.Clone(w.nodes)
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		f := kind(random, nodes)
		after, length := time.Duration(random.Float64()*float64(left)), time.Duration(random.IntN(4000))*time.Millisecond
		if f.slow {
			after /= 3
		}
		struck.Go(func() {
			time.Sleep(after)
			if f.begin(); f.end != nil {
				time.Sleep(length)
				f.end()
			}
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

func (w *world) crash(random *rand.Rand, nodes []string) (f fault) {
	f.begin, f.end = w.cutPower(random, nodes[0])
	return f
}

func (w *world) fillDisk(_ *rand.Rand, nodes []string) fault {
	return fault{begin: func() { w.disks[nodes[0]].SetFull(true) }, end: func() { w.disks[nodes[0]].SetFull(false) }}
}

func (w *world) cutLink(random *rand.Rand, nodes []string) (f fault) {
	f.begin, f.end = w.toggle(emulate.Event{Between: [2]string(nodes), OneWay: random.IntN(2) == 0})
	return f
}

func (w *world) isolate(_ *rand.Rand, nodes []string) (f fault) {
	var partition []emulate.Event
	for _, other := range nodes[1:] {
		partition = append(partition, emulate.Event{Between: [2]string{nodes[0], other}})
	}
	f.begin, f.end = w.toggle(partition...)
	return f
}

func (w *world) loseHalf(_ *rand.Rand, nodes []string) fault {
	lose := func(share float64) func() {
		return func() { w.event(emulate.Event{Between: [2]string(nodes), OneWay: true, Loss: &share}) }
	}
	return fault{begin: lose(0.5), end: lose(0)}
}

func (w *world) moveTasks(random *rand.Rand, nodes []string) fault {
	which := random.IntN(1000)
	return fault{begin: func() { w.moveAll(which, nodes[0]) }}
}

// asAdmin waits until the admin is up, and keeps it so while it acts.
func (w *world) asAdmin(act func(admin *node.Node)) fault {
	attempt := func() bool {
		w.power["hq"].Lock()
		defer w.power["hq"].Unlock()
		admin := w.First()
		if admin != nil {
			act(admin)
		}
		return admin != nil
	}
	return fault{slow: true, begin: func() {
		for !attempt() && !w.t.Failed() {
			time.Sleep(20 * time.Millisecond)
		}
	}}
}

// change keeps every answer. All queries change in place, except that some get another filter, which needs a cut-over.
func (w *world) change(random *rand.Rand, _ []string) fault {
	filtered := random.Uint64()
	return w.asAdmin(func(*node.Node) {
		w.changes++
		for i := range w.examples {
			w.examples[i].filters += int(filtered >> i & 1)
		}
		// It goes on without the reports and round trips that do not come in this time.
		ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		if _, err := w.Apply(ctx, w.script(atRate()), apply.Options{OneRun: true, Replace: true}); err != nil {
			w.t.Errorf("a change was refused: %v", err)
		}
	})
}

// retire keeps every answer too, since a site first reads what its files hold.
func (w *world) retire(_ *rand.Rand, nodes []string) fault {
	name := nodes[slices.IndexFunc(nodes, func(name string) bool { return name != "hq" })]
	return w.asAdmin(func(admin *node.Node) {
		if err := admin.Retire(name); err != nil {
			w.t.Errorf("%s was not retired: %v", name, err)
		}
	})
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
