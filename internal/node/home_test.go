package node_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const (
	hopping     = "SELECT min(s) AS first, count(*) AS n FROM HOP(t, ts, INTERVAL '10 seconds', INTERVAL '20 seconds') GROUP BY window_start"
	perSession  = "SELECT min(s) AS first, count(*) AS n FROM SESSION(t, ts, INTERVAL '10 seconds') GROUP BY window_start"
	largeWindow = "SELECT min(s) AS first, count(DISTINCT pad) AS n FROM TUMBLE(t, ts, INTERVAL '10 seconds') GROUP BY window_start"
)

func central(c *node.Config) {
	c.Labels, c.LostAfter = map[string]string{"role": "central"}, 3*time.Second
}

func smallSpool(c *node.Config) { c.Spool = 300_000 }

// awaitReceipt waits until a site has heard that so many of a query's rows are written, after which none can be repeated.
func (o *overlay) awaitReceipt(site, query string, rows int64) {
	o.t.Helper()
	o.await("the receipt to reach "+site, func() bool { return o.nodes[site].Receipt(query).Rows >= rows })
}

// awaitSnapshot floods a site's window with more than its spool holds, and waits until a snapshot has released some of it.
func (o *overlay) awaitSnapshot(site, query string, rows int) {
	o.t.Helper()
	before, read := o.nodes[site].Receipt(query).Through, o.query("hq", query).Rows.Read
	o.flood(site, rows)
	o.awaitRead("hq", query, read+int64(rows))
	o.await("a snapshot", func() bool { return o.nodes[site].Receipt(query).Through > before })
}

func (o *overlay) awaitHome(query, home string) {
	o.t.Helper()
	o.await(query+" to run at "+home, func() bool {
		q := o.query("hq", query)
		return q.Home == home && q.State == status.Running
	})
}

func TestANewHomeDeliversWhatTheLostOneHadNotWritten(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	stalled := o.stalledHook("stalled")
	script := patient + standing("rows", "b", "", copyAll) + standing("hops", "b", "", hopping) + standing("edited", "b", "", counts) +
		strings.Replace(stalled.standing("stalled", "SELECT s FROM t WHERE s < 20"), "'hq'", "'b'", 1)
	o.log("a", 1, 2, 11)
	o.apply(script)
	o.awaitReceipt("a", "rows", 3)
	o.awaitReceipt("a", "hops", 1)
	o.awaitReceipt("a", "edited", 1)
	o.awaitReason("stalled", "the sink is failing")
	o.crash("b")
	o.log("a", 12)
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))

	stalled.resume()
	script = strings.Replace(strings.ReplaceAll(script, "'b'", "'hq'"), counts, counts+" HAVING count(*) > 1", 1)
	_, err := o.try(script, apply.Options{})
	o.refused(err, "--replace")
	o.apply(script)
	o.log("a", 21, 31)
	o.expect("rows.out", copies(1, 2, 11, 12, 21, 31)...)
	o.expect("stalled.out", copies(1, 2, 11, 12)...)
	o.expect("hops.out", window(1, 2), window(1, 4), window(11, 3))
	o.expect("edited.out", window(1, 2), window(11, 2))
	o.await("the count of rows to go on", func() bool { return o.query("hq", "rows").Rows.Emitted == 6 })
	q := o.awaitHealth("hops", status.Warning, "last home was lost")
	if q.Rows.Lost == nil || *q.Rows.Lost != 0 || q.Rows.Repeated != nil || !slices.ContainsFunc(q.Moves, func(m status.Move) bool { return m.Task == "sink" && m.From == "b" }) {
		t.Errorf("it counts %+v, after %+v", q.Rows, q.Moves)
	}
}

func TestASnapshotOutlivesItsHome(t *testing.T) {
	o := newOverlay(t)
	o.add("a", smallSpool)
	o.add("b", central)
	o.log("a")
	o.apply(patient + standing("q", "b", "", largeWindow))
	o.awaitSnapshot("a", "q", 6000)
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.add("c", central)
	o.apply(patient + standing("q", "c", "", largeWindow))
	o.log("a", 11)
	o.expect("q.out", window(0, 6000))
	o.expectNoLoss("q")
}

func TestARestoredAdminIsSentTheReplicaAgain(t *testing.T) {
	o := newOverlay(t)
	o.add("a", func(c *node.Config) {
		var err error
		c.Join, err = o.nodes["hq"].Token(time.Hour, identity.Edge, nil)
		o.check(err)
		smallSpool(c)
	})
	o.add("b", central)
	o.log("a")
	o.apply(patient + standing("q", "b", "", largeWindow))
	o.awaitSnapshot("a", "q", 6000)
	o.await("a replica", func() bool { return o.nodes["hq"].HasReplica("q") })
	file, err := o.nodes["hq"].Backup(t.Context())
	o.check(err)
	o.crash("hq")

	config := o.configs["hq"]
	config.Dir, config.Restore = t.TempDir(), filepath.Join(o.files, "backup")
	o.check(os.WriteFile(config.Restore, file, 0o600))
	o.configs["hq"] = config
	o.start("hq")
	o.await("another replica", func() bool { return o.nodes["hq"].HasReplica("q") })
}

func TestASinkMovesToAnotherNodeWithItsOpenSessions(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	o.log("a", 1, 2, 20, 25)
	o.apply(patient + standing("q", "b", "", perSession))
	o.expect("q.out", window(1, 2))
	o.apply(patient + strings.Replace(standing("q", "hq", "", perSession), "q.out", "moved.out", 1))
	o.log("a", 30, 50)
	o.expect("moved.out", window(20, 3))
	if q := o.awaitHealth("q", status.OK, ""); q.Rows.Repeated == nil || *q.Rows.Repeated != 0 {
		t.Errorf("it counts %+v", q.Rows)
	}
}

func TestASinkWithSeveralNodesFailsOver(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	o.add("c", central)
	script := patient + strings.Replace(standing("q", "b", "", counts), "node = 'b'", "nodes = 'role=central'", 1)
	script = strings.Replace(script, "q.out", "q-{node}.out", 1)
	o.log("a", 1, 11)
	o.apply(script)
	// A busy machine may make either seem lost at any time, so only what they write together is certain.
	written := func(want ...string) (home string) {
		o.await("the windows", func() bool {
			q := o.query("hq", "q")
			home = q.Home
			return o.nodes[home] != nil && q.State == status.Running && slices.Contains(slices.Concat(o.lines("q-b.out"), o.lines("q-c.out")), want[len(want)-1])
		})
		slices.Sort(want)
		if got := slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.lines("q-b.out"), o.lines("q-c.out"))))); !slices.Equal(got, want) {
			t.Fatalf("they wrote %s, want %s", got, want)
		}
		return home
	}
	first := written(window(1, 1))
	o.crash(first)
	o.log("a", 12, 21)
	second := written(window(1, 1), window(11, 2))
	if changes, err := o.try(script, apply.Options{}); err != nil || !strings.Contains(changes, "q unchanged") {
		t.Errorf("applying it again gives %s, %v", changes, err)
	}

	// The first comes back with its old log, and takes over from one that is made an edge node.
	o.start(first)
	o.check(o.nodes["hq"].SetTrust(second, identity.Edge))
	o.awaitHome("q", first)
	o.log("a", 22, 31)
	written(window(1, 1), window(11, 2), window(21, 2))

	o.cut(first, emulate.Down)
	o.check(o.nodes["hq"].Revoke(t.Context(), first))
	o.awaitReason("q", "no host or admin that matches")
}

func TestARestoredHomeTellsLossFromRepeats(t *testing.T) {
	for name, withOutput := range map[string]bool{"folder": false, "folder and output": true} {
		t.Run(name, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.log("a", 1, 11)
			o.apply(patient + standing("hops", "hq", "", hopping) + standing("rows", "hq", "", copyAll))
			o.awaitReceipt("a", "hops", 1)
			o.awaitReceipt("a", "rows", 2)
			o.crash("hq")
			folder, output := t.TempDir(), t.TempDir()
			o.check(os.CopyFS(folder, os.DirFS(o.configs["hq"].Dir)))
			o.check(os.CopyFS(output, os.DirFS(o.files)))
			o.start("hq")
			o.log("a", 21, 31)
			o.awaitReceipt("a", "hops", 3)
			o.awaitReceipt("a", "rows", 4)
			o.crash("hq")
			hops, rows := []string{window(1, 1), window(21, 2)}, []int{1, 11, 41}
			for _, file := range []string{"hops.out", "rows.out"} {
				if withOutput {
					o.check(os.Rename(filepath.Join(output, file), filepath.Join(o.files, file)))
				}
			}
			if !withOutput {
				hops, rows = append(hops, window(1, 2), window(11, 2)), append(rows, 21, 31)
			}
			config := o.configs["hq"]
			config.Dir = folder
			o.configs["hq"] = config
			o.start("hq")
			o.log("a", 41)
			o.expect("hops.out", hops...)
			o.expect("rows.out", copies(rows...)...)
			for _, query := range []string{"hops", "rows"} {
				if q := o.awaitHealth(query, status.Warning, "restored from a copy"); (q.Rows.Lost == nil) != withOutput || q.Rows.Repeated != nil {
					t.Errorf("%s counts %+v", query, q.Rows)
				}
			}
		})
	}
}

func TestAHomeThatIsRestoredToAnOlderSnapshotLeavesTheWindowOut(t *testing.T) {
	o := newOverlay(t)
	o.add("a", smallSpool)
	o.log("a")
	o.apply(patient + standing("q", "hq", "", largeWindow))
	o.awaitSnapshot("a", "q", 3000)
	o.crash("hq")
	folder := t.TempDir()
	o.check(os.CopyFS(folder, os.DirFS(o.configs["hq"].Dir)))
	o.start("hq")
	o.awaitSnapshot("a", "q", 9000)
	o.restart("hq", func(c *node.Config) { c.Dir = folder })
	o.awaitHealth("q", status.Warning, "rows may be missing")
	o.log("a", 11, 21)
	o.expect("q.out", window(11, 0))
}

func TestAHomeThatIsLostAfterAChangeRepeatsNothingOfTheOldVersion(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	o.log("a", 1, 11)
	o.apply(patient + standing("q", "b", "", counts))
	o.expect("q.out", window(1, 1))
	o.awaitRead("hq", "q", 2)
	o.change(patient + standing("q", "b", "", filtered(counts, 22)))
	o.awaitCutOver("q", 20)
	o.log("a", 12, 21, 22, 31)
	o.awaitReceipt("a", "q", 1)
	o.await("the old version's last receipt", func() bool { return o.nodes["a"].EarlierReceipt("q").Final })
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.apply(patient + standing("q", "hq", "", filtered(counts, 22)))
	o.log("a", 32, 41)
	o.expect("q.out", window(1, 1), window(11, 2), window(21, 1), window(31, 2))
	o.expectNoLoss("q")
}

func TestAHomeThatIsLostDuringAChangeLosesNoWindow(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	o.log("a", 1, 11)
	o.apply(patient + standing("q", "b", "", counts))
	o.awaitReceipt("a", "q", 1)
	o.change(patient + standing("q", "b", "", filtered(counts, 22)))
	o.awaitCutOver("q", 20)
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.change(patient + standing("q", "hq", "", filtered(counts, 22)))
	o.awaitCutOver("q", 20) // which is chosen anew, and would be later if the rows came first
	o.log("a", 12, 21, 22, 31)
	o.expect("q.out", window(1, 1), window(11, 2), window(21, 1))
	o.expectNoLoss("q")
}

func TestAHomeThatIsLostWhileAChangeLeavesItLosesNoWindow(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", central)
	o.log("a", 1, 11)
	o.apply(patient + standing("q", "b", "", counts))
	o.awaitReceipt("a", "q", 1)
	o.change(patient + standing("q", "hq", "", filtered(counts, 22)))
	o.awaitCutOver("q", 20)
	o.crash("b")
	o.check(o.nodes["hq"].Revoke(t.Context(), "b"))
	o.log("a", 12, 21, 22, 31)
	o.expect("q.out", window(1, 1), window(11, 2), window(21, 1))
	o.awaitDrained("q")
	o.expectNoLoss("q")
	o.awaitHealth("q", status.Warning, "last home was lost")
}
