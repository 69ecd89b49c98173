package node_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store/storetest"
)

func TestAHomeThatHasLostItsSinkLogGoesOnFromItsSourcesAndSaysSo(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 11)
	o.apply(patient + standing("q", "hq", "", counts))
	o.expect("q.out", window(1, 1))
	o.awaitReceipt("a", "q", 1)
	o.crash("hq")
	o.check(os.RemoveAll(filepath.Join(o.configs["hq"].Dir, "store")))
	o.start("hq")
	o.log("a", 12, 21)
	o.expect("q.out", window(1, 1), window(11, 2))
	o.awaitHealth("q", status.Warning, "damaged")
}

// A salvage can lose a whole log, which then looks new. Only the consumer can tell.
func TestASiteThatHasLostItsSpoolIsNotTakenForExact(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1, 11)
	o.apply(patient + standing("copy", "hq", "", copyAll) + standing("q", "hq", "", counts))
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "hq"}))
	o.log("a", 21)
	o.expect("copy.out", copies(1, 11, 21)...)
	o.expect("q.out", window(1, 1), window(11, 1))
	o.crash("a")
	o.check(os.RemoveAll(filepath.Join(o.configs["a"].Dir, "store")))
	o.start("a")
	o.log("a", 31)
	for _, name := range []string{"copy", "q"} {
		if q := o.awaitHealth(name, status.Warning, "spool was damaged"); q.Rows.Lost != nil || q.Rows.Repeated != nil {
			t.Errorf("%s is sure of its rows: %+v", name, q.Rows)
		}
	}
}

// A merge that is rebuilt has seen no earlier frame, so only the site can tell.
func TestASiteThatHasLostItsStoreSaysSoToARebuiltMerge(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.apply(patient + standing("q", "hq", "", counts))
	o.log("b", 2)
	o.add("b", nil)
	o.awaitRead("hq", "q", 2)
	for _, name := range []string{"hq", "a", "b"} {
		o.crash(name)
	}
	o.start("hq")
	for _, name := range []string{"a", "b"} {
		o.check(os.RemoveAll(filepath.Join(o.configs[name].Dir, "store")))
		o.start(name)
	}
	for _, name := range []string{"a", "b"} {
		if q := o.awaitHealth("q", status.Warning, name+": rows were lost"); q.Rows.Lost != nil || q.Rows.Repeated != nil {
			t.Errorf("it is sure of its rows: %+v", q.Rows)
		}
	}
}

func TestAFlippedBitGivesExactRowsOrIsReported(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			o, random := emptyOverlay(t), rand.New(rand.NewPCG(seed, 0))
			victim, disk := []string{"hq", "a"}[seed%2], storetest.NewDisk()
			for _, name := range []string{"hq", "a"} {
				o.add(name, func(c *node.Config) {
					if name == victim {
						c.Disk = disk
					}
				})
			}
			o.log("a", 1, 2, 11)
			o.apply(patient + standing("q", "hq", "", counts))
			o.expect("q.out", window(1, 2))
			o.log("a", 12)
			o.awaitRead("a", "q", 4)
			disk.PowerOff()
			o.crash(victim)
			disk.PowerOn(nil, 0)
			files := disk.Files(filepath.Join(o.configs[victim].Dir, "store/db"))
			log := files[slices.IndexFunc(files, func(path string) bool { return strings.HasSuffix(path, ".log") })]
			o.check(disk.Flip(log, random.IntN(8*len(disk.Read(log)))))

			o.start(victim)
			o.log("a", 13, 21)
			o.await("exact rows, or word of the damage", func() bool {
				q := o.query("hq", "q")
				reported := q.Health != status.OK && strings.Contains(fmt.Sprint(q.Error, q.Problems), "damaged")
				return reported || slices.Equal(o.lines("q.out"), []string{window(1, 2), window(11, 3)})
			})
		})
	}
}

func TestAHomeThatHadStoredNothingIsNotTakenForOneThatLostItsLog(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", func(c *node.Config) { c.Labels = nil })
	o.crash("b")
	o.log("a", 1)
	o.change(patient + standing("q", "b", "", copyAll))
	// As if it had been killed between hearing of the query and starting it.
	catalog, err := os.ReadFile(filepath.Join(o.configs["hq"].Dir, "catalog.log"))
	o.check(err)
	o.check(os.WriteFile(filepath.Join(o.configs["b"].Dir, "catalog.log"), catalog, 0o600))
	o.start("b")
	o.expect("q.out", copies(1)...)
}
