package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
)

// copyFolder stops a node for a copy of its data folder, and returns what starts it from that copy once it has crashed.
func (o *overlay) copyFolder(name string) (restore func()) {
	o.crash(name)
	copied := o.t.TempDir()
	o.check(os.CopyFS(copied, os.DirFS(o.configs[name].Dir)))
	o.start(name)
	return func() {
		config := o.configs[name]
		config.Dir = copied
		o.configs[name] = config
		o.start(name)
	}
}

// applyOnHQ keeps the merge of q off the site, so that it outlives a restore.
func (o *overlay) applyOnHQ(sql string) {
	o.apply(sql)
	o.check(o.nodes["hq"].Move(o.t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "hq"}))
}

func TestARestoredSiteRepeatsNothingThatItCanReadAgain(t *testing.T) {
	const hops = "SELECT min(s) AS first, count(*) AS n FROM HOP(t, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY window_start"
	o := newOverlay(t, "a")
	o.log("a", 1, 11)
	o.applyOnHQ(patient + standing("q", "hq", "", hops) + standing("copy", "hq", "", copyAll))
	o.expect("copy.out", copies(1, 11)...)
	o.expect("q.out", window(1, 1))
	restore := o.copyFolder("a")
	o.log("a", 12, 21)
	o.expect("copy.out", copies(1, 11, 12, 21)...)
	o.expect("q.out", window(1, 1), window(1, 3))

	// It makes new frames before anybody can tell it.
	o.crash("a")
	o.cut("a", "down")
	o.log("a", 22)
	restore()
	o.awaitRead("a", "copy", 5)
	o.cut("a", "up")
	o.log("a", 100)
	o.expect("copy.out", copies(1, 11, 12, 21, 22, 100)...)
	o.expect("q.out", window(1, 1), window(1, 3), window(11, 4), window(21, 2))
	for _, q := range o.status("hq").Queries {
		if o.expectNoLoss(q.Name); q.Rows.Repeated == nil || *q.Rows.Repeated != 0 {
			t.Errorf("%s counts repeats: %q", q.Name, q.Reasons)
		}
	}
}

func TestASiteThatIsRestoredWithItsLogSaysSoAndLeavesOutItsOpenWindows(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	o.applyOnHQ(patient + standing("q", "hq", "", counts) + standing("copy", "hq", "", copyAll))
	o.expect("copy.out", copies(1)...)
	restore := o.copyFolder("a")
	log := filepath.Join(o.files, "a.jsonl")
	before, err := os.Stat(log)
	o.check(err)
	o.log("a", 2, 3, 11)
	o.expect("copy.out", copies(1, 2, 3, 11)...)
	o.expect("q.out", window(1, 3))

	o.crash("a")
	o.check(os.Truncate(log, before.Size()))
	o.log("a", 12)
	restore()
	for _, name := range []string{"copy", "q"} {
		if q := o.awaitHealth(name, status.Warning, "restored from a copy"); q.Rows.Lost != nil {
			t.Errorf("%s is sure of its rows: %+v", name, q.Rows)
		}
	}
	o.log("a", 21, 22, 100)
	o.expect("copy.out", copies(1, 2, 3, 11, 12, 21, 22, 100)...)
	o.expect("q.out", window(1, 3), window(21, 2))
}
