package node_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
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
		if err == nil && strings.HasSuffix(path, ".blk") {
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
