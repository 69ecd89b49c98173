package cluster_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/emulate"
	"github.com/weirstream/weir/internal/node"
)

// The queries include joins, sessions, a shared aggregate and a standby, and the regions give rise to merge trees.
// The seed fixes the data, the overlay and the faults, though not how goroutines interleave.
func TestAnswersAreExactThroughRandomFaults(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, 2+random.IntN(3), 1+random.IntN(2))
		w.events = makeEvents(random, w.sites, 1500, 90, 20)
		spool := []int64{100_000, node.DefaultSpool}[random.IntN(2)]
		w.config.Adjust = func(c *node.Config) { c.LostAfter, c.Spool = 2*time.Second, spool }
		if random.IntN(2) == 0 {
			// This site starts out behind relays.
			w.config.Overlay.Links = append(w.config.Overlay.Links, emulate.Event{Between: [2]string{"site0", "hq"}, State: emulate.Down})
		}
		w.run(atSites+", rate = 200", func() {
			var faults sync.WaitGroup
			defer faults.Wait()
			for range 12 {
				begin, end := w.randomFault(random)
				after, length := time.Duration(random.IntN(7000))*time.Millisecond, time.Duration(random.IntN(4000))*time.Millisecond
				faults.Go(func() {
					time.Sleep(after)
					begin()
					time.Sleep(length)
					end()
				})
			}
		})
	})
}

func (w *world) randomFault(random *rand.Rand) (begin, end func()) {
	order := random.Perm(len(w.nodes))
	a, b := w.nodes[order[0]], w.nodes[order[1]]
	pair := [2]string{a, b}
	switch random.IntN(6) {
	case 0, 1:
		return w.toggle(emulate.Event{Node: a})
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
