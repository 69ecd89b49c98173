package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store/storetest"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// useFaultyDisks makes the nodes durable, each with its store on a disk of its own.
func (w *world) useFaultyDisks(adjust func(*node.Config)) {
	w.disks = map[string]*storetest.Disk{}
	w.config.Adjust = func(c *node.Config) {
		w.disks[c.Name] = storetest.NewDisk()
		c.Disk, c.Throwaway = w.disks[c.Name], false
		adjust(c)
	}
}

// cutPower crashes a node, whose disk keeps what was synced, and perhaps some of the rest.
func (w *world) cutPower(random *rand.Rand, name string) (down, up func()) {
	luck, percent := rand.New(rand.NewPCG(random.Uint64(), 0)), 50*random.IntN(2)
	down = func() {
		w.power.Lock()
		defer w.power.Unlock()
		w.disks[name].PowerOff()
		w.event(emulate.Event{Node: name, State: emulate.Down})
		w.disks[name].PowerOn(luck, percent)
	}
	up = func() {
		w.power.Lock()
		defer w.power.Unlock()
		w.event(emulate.Event{Node: name, State: emulate.Up})
	}
	return down, up
}

func TestAnswersAreExactThroughPowerCutsAndFullDisks(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, 2, 0)
		w.only("copied", "tumbled", "large", "sessions")
		const rows, rate = 1200, 200
		w.events = makeEvents(random, w.sites, rows, 120, 20)
		w.useFaultyDisks(func(*node.Config) {})
		w.run(fmt.Sprint(atSites, ", rate = ", rate), func() {
			for i, name := range append(w.nodes, w.nodes...) {
				w.await("more rows", func(d status.Document) bool {
					q, _ := d.Query("copied")
					return q.Rows.Emitted >= int64(i+1)*rows/8
				})
				w.disks[name].SetFull(random.IntN(2) == 0)
				time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
				down, up := w.cutPower(random, name)
				down()
				up()
				w.disks[name].SetFull(false)
			}
		})
	})
}
