package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store/storetest"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// useFaultyDisks makes the nodes durable, each with its store on a disk of its own.
func (w *world) useFaultyDisks(adjust func(*node.Config)) {
	w.disks, w.folders, w.power = map[string]*storetest.Disk{}, map[string]string{}, map[string]*sync.Mutex{}
	w.config.Adjust = func(c *node.Config) {
		w.disks[c.Name], w.folders[c.Name], w.power[c.Name] = storetest.NewDisk(), c.Dir, new(sync.Mutex)
		c.Disk, c.Throwaway = w.disks[c.Name], false
		adjust(c)
	}
}

// cutPower crashes a node, whose disk keeps what was synced, and perhaps some of the rest.
func (w *world) cutPower(random *rand.Rand, name string) (down, up func()) {
	luck, percent := rand.New(rand.NewPCG(random.Uint64(), 0)), 50*random.IntN(2)
	down = func() {
		w.power[name].Lock()
		defer w.power[name].Unlock()
		w.disks[name].PowerOff()
		w.event(emulate.Event{Node: name, State: emulate.Down})
		w.disks[name].PowerOn(luck, percent)
	}
	up = func() {
		w.power[name].Lock()
		defer w.power[name].Unlock()
		if _, gone := w.destroyed.Load(name); !gone {
			w.event(emulate.Event{Node: name, State: emulate.Up})
		}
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

// flipBit inverts one of all the bits in the database of a node that is down.
func (w *world) flipBit(random *rand.Rand, name string) {
	disk, bits := w.disks[name], 0
	files := disk.Files(filepath.Join(w.folders[name], "store", "db"))
	for _, file := range files {
		bits += 8 * len(disk.Read(file))
	}
	bit := random.IntN(bits)
	for ; bit >= 8*len(disk.Read(files[0])); files = files[1:] {
		bit -= 8 * len(disk.Read(files[0]))
	}
	w.t.Logf("flipping bit %d of %d in %s on %s", bit, 8*len(disk.Read(files[0])), filepath.Base(files[0]), name)
	if err := disk.Flip(files[0], bit); err != nil {
		w.t.Fatal(err)
	}
}

func TestAnswersAreExactThroughAFlippedBitOrTheStatusSaysSo(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, random, 2, 0)
		w.only("copied", "tumbled", "large", "sessions")
		const rows, rate = 1200, 400
		w.events = makeEvents(random, w.sites, rows, 120, 20)
		w.useFaultyDisks(func(*node.Config) {})
		writeEvents(t, w.dir, w.events)
		w.start(w.script(fmt.Sprint(atSites, ", rate = ", rate)))
		victim := w.nodes[random.IntN(len(w.nodes))]
		down, up := w.cutPower(random, victim)
		// A restart turns the write-ahead log into a table, so the bit may be in either.
		for restarts, emitted := random.IntN(2), int64(0); restarts >= 0; restarts-- {
			emitted += 1 + random.Int64N(rows/2)
			w.await("more rows", func(d status.Document) bool {
				q, _ := d.Query("copied")
				return q.Rows.Emitted >= emitted
			})
			if down(); restarts == 0 {
				w.flipBit(random, victim)
			}
			up()
		}

		damaged := func(q status.Query) bool {
			return q.Health != status.OK && (q.Rows.Lost == nil || strings.Contains(fmt.Sprint(q.Error, q.Reasons, q.Problems), "damaged"))
		}
		document := w.await("each query to finish, or to report the damage", func(d status.Document) bool {
			return !slices.ContainsFunc(d.Queries, func(q status.Query) bool { return q.State != status.Finished && !damaged(q) })
		})
		w.examples = slices.DeleteFunc(w.examples, func(e example) bool {
			q, _ := document.Query(e.name)
			return damaged(q)
		})
		t.Logf("%d queries report no damage", len(w.examples))
		w.check(document)
	})
}
