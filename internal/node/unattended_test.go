package node_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store/storetest"
)

// A dead node's connections stay open, and with no host to spare no new task tells the sources that the layout has changed.
func TestADeadStandbyOrRootDoesNotHoldTheSpool(t *testing.T) {
	for _, rootOn := range []string{"hq", "b"} {
		t.Run(rootOn, func(t *testing.T) {
			const rows, perWindow = 12_000, 500
			o := newOverlay(t)
			o.add("a", func(c *node.Config) { c.OutboundOnly, c.Spool = true, 300_000 })
			o.add("b", func(c *node.Config) { c.Labels = nil })
			o.log("a")
			o.apply(patient + standing("q", "hq", "recovery = 'standby'", strings.Replace(counts, "count(*)", "count(DISTINCT pad)", 1)))
			o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: rootOn}))
			o.log("a", -1, 0)
			o.expect("q.out", window(-1, 0))
			o.crash("b")

			want := []string{window(-1, 0)}
			for s := 0; s < rows/perWindow*10; s += 10 {
				o.append("a.jsonl", padded(s, perWindow))
				want = append(want, window(s, perWindow))
			}
			o.log("a", rows)
			o.expect("q.out", want...)
		})
	}
}

// padded returns rows at one second, each with a value of its own that does not compress.
func padded(second, rows int) (lines []byte) {
	stamp := time.Unix(int64(1767225600+second), 0).UTC().Format(time.RFC3339)
	for range rows {
		lines = fmt.Appendf(lines, `{"ts":%q,"s":%d,"pad":"%s"}`+"\n", stamp, second, rand.Text()+rand.Text()+rand.Text())
	}
	return lines
}

// stored returns the bytes in a node's logs.
func (o *overlay) stored(name string) (size int64) {
	_ = filepath.WalkDir(o.configs[name].Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".log") {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func TestAQuietSourceWritesNothingToDisk(t *testing.T) {
	o := newOverlay(t, "a")
	o.logNow("a", -time.Minute, 1)
	o.apply(source(", idle_timeout = '500ms'") + standing("q", "hq", "", copyAll))
	o.expect("q.out", copies(1)...)
	o.await("the source to be quiet", func() bool {
		return slices.ContainsFunc(o.query("hq", "q").Tasks, func(t status.Task) bool { return t.Condition == "quiet" })
	})
	o.await("the writes to stop", func() bool {
		before := o.stored("a")
		time.Sleep(3 * time.Second)
		return o.stored("a") == before
	})
}

func TestQueriesThatBeginOnAFullDiskSaySoAndGoOnUnaided(t *testing.T) {
	o := emptyOverlay(t)
	disks := []*storetest.Disk{storetest.NewDisk(), storetest.NewDisk()}
	for i, name := range []string{"hq", "a"} {
		o.add(name, func(c *node.Config) { c.Disk = disks[i] })
		disks[i].SetFull(true)
	}
	o.log("a", 1, 11)
	shared := standing("q", "hq", "", counts) + standing("r", "hq", "", counts+" HAVING count(*) > 0")
	_, err := o.try(patient+standing("copy", "hq", "", copyAll)+shared, apply.Options{})
	o.check(err)
	for _, disk := range disks {
		o.await("the fault to show", func() bool {
			q := o.query("hq", "copy")
			return q.Health != status.OK && strings.Contains(fmt.Sprint(q.Problems), "the disk is full")
		})
		disk.SetFull(false)
	}
	o.expect("copy.out", copies(1, 11)...)
	o.expect("r.out", window(1, 1))
}

func TestAHomeWhoseDiskFillsDuringAChangeStillGivesItsStatus(t *testing.T) {
	o, disk := emptyOverlay(t), storetest.NewDisk()
	o.add("hq", func(c *node.Config) { c.Disk = disk })
	o.add("a", nil)
	o.log("a", 1, 15)
	o.apply(patient + standing("q", "hq", "", counts))
	o.expect("q.out", window(1, 1))
	o.change(standing("q", "hq", "", filtered(counts, 22)))
	o.awaitCutOver("q", 20)
	disk.SetFull(true)
	o.log("a", 21, 22, 31)
	o.await("the fault to show", func() bool { return strings.Contains(fmt.Sprint(o.query("hq", "q").Problems), "the disk is full") })
	disk.SetFull(false)
	o.expect("q.out", window(1, 1), window(15, 1), window(21, 1))
}

func TestASpoolThatShrinksUnderAnOpenWindowAsksForASnapshot(t *testing.T) {
	const rows = 3000
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.Spool = 1_000_000 })
	o.log("a")
	o.apply(patient + standing("q", "hq", "", strings.Replace(counts, "count(*)", "count(DISTINCT pad)", 1)))
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: "merge-1", Node: "hq"}))
	for i := range 3 {
		o.append("a.jsonl", padded(1, rows))
		o.awaitRead("hq", "q", int64(rows*(i+1)))
	}
	o.crash("a")
	config := o.configs["a"]
	config.Spool = 50_000
	o.configs["a"] = config
	o.start("a")
	o.log("a", 2)
	o.awaitRead("hq", "q", 3*rows+1)
	o.log("a", 11)
	o.expect("q.out", window(1, 3*rows))
}

func TestAQueryThatIsAppliedAgainGetsNoEarlierSharedResults(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a")
	again := standing("again", "hq", "", counts+" HAVING count(*) > 0")
	o.apply(live + standing("q", "hq", "", counts) + again)
	o.awaitReading("again")
	o.log("a", 1, 11)
	o.expect("again.out", window(1, 1))
	_, err := o.nodes["hq"].Remove("again")
	o.check(err)
	o.apply(again)
	o.awaitReading("again")
	o.log("a", 21)
	o.expect("again.out", window(1, 1), window(11, 1))
}

func TestAnAdHocQueryFailsRatherThanReadASiteTwice(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a", 1)
	var rows collector
	ended := make(chan error, 1)
	hq := o.nodes["hq"]
	o.background(func(ctx context.Context) {
		_, err := hq.Query(ctx, apply.Script{Text: source(", start = 'earliest'") + copyAll}, &rows)
		ended <- err
	})
	o.await("the row", func() bool { return len(rows.lines()) > 0 })
	// This is what a site is left with when it has given up on the query's home.
	o.crash("a")
	o.check(os.RemoveAll(filepath.Join(o.configs["a"].Dir, "store")))
	o.start("a")
	o.await("the query to end or repeat", func() bool { return len(ended) > 0 || len(rows.lines()) > 1 })
	if got := rows.lines(); len(got) > 1 || !strings.Contains(fmt.Sprint(<-ended), "run it again") {
		t.Errorf("got %q", got)
	}
}

func TestANewNodeWithARevokedHomesNameGetsItsQueriesOnlyByApply(t *testing.T) {
	o := newOverlay(t, "a")
	unlabelled := func(c *node.Config) { c.Labels = nil }
	o.add("b", unlabelled)
	o.log("a", 1, 11)
	script := patient + standing("q", "b", "", counts)
	o.apply(script)
	o.awaitReceipt("a", "q", 1)
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.add("b", unlabelled)
	if q := o.query("hq", "q"); q.State != status.Failed || !strings.Contains(q.Error, "--replace") {
		t.Errorf("got %s, %q", q.State, q.Error)
	}
	_, err := o.try(script, apply.Options{})
	o.refused(err, "its home b was revoked")
	o.apply(script)
	o.log("a", 12, 21, 31)
	o.expect("q.out", window(1, 1), window(11, 2), window(21, 1))
}
