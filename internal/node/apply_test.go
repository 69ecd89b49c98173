package node_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func (o *overlay) refused(err error, want string) {
	o.t.Helper()
	if !errors.As(err, new(*node.InputError)) || !strings.Contains(err.Error(), want) {
		o.t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestApplySaysWhatChanges(t *testing.T) {
	o := newOverlay(t, "a")
	script := patient + standing("q", "hq", "", counts)
	for _, step := range []struct {
		sql     string
		options apply.Options
		want    string
	}{
		{script, apply.Options{DryRun: true}, "t created, q_out created, q created"},
		{script, apply.Options{}, "t created, q_out created, q created"},
		{strings.ReplaceAll(script, " AS ", "\n  as "), apply.Options{}, "t unchanged, q_out unchanged, q unchanged"},
		{standing("q", "hq", "weight = 5", counts), apply.Options{}, "q_out unchanged, q updated"},
		{standing("q", "hq", "", copyAll), apply.Options{Replace: true, DryRun: true}, "q_out unchanged, q replaced"},
	} {
		if got, err := o.try(step.sql, step.options); got != step.want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, step.want)
		}
	}
	o.await("the new weight", func() bool { return o.query("hq", "q").Weight == 5 })

	for sql, want := range map[string]string{
		standing("q", "hq", "", copyAll):                            "s.sql:2:14: query q exists and differs: add --replace",
		standing("t", "hq", "", copyAll):                            "t is already the name of a source",
		standing("r", "hg", "", copyAll):                            "there is no node hg; did you mean hq?",
		standing("r", "hq", "within = 'role=pop'", copyAll):         "its sink is on hq, which is not within 'role=pop'",
		"CREATE QUERY r INTO q_out AS " + copyAll:                   "a sink has one writer",
		"CREATE SINK s WITH (connector = 'file', path = 's.jsonl')": "say where it is written",
		copyAll: "a bare SELECT cannot be applied",
		"CREATE SOURCE u (v BIGINT) WITH (connector = 'file', path = 'u.csv')":                 "say where it is read",
		"CREATE SOURCE u (v BIGINT) WITH (connector = 'file', path = '../u.csv', nodes = '*')": "--allow-path",
		"CREATE SINK s WITH (connector = 'file', path = '../s.jsonl', node = 'a')":             "--allow-path",
	} {
		_, err := o.try(sql, apply.Options{})
		o.refused(err, want)
	}
	_, err := o.try(source(""), apply.Options{Replace: true})
	o.refused(err, "query q uses it, and must be replaced too")
	_, err = o.nodes["hq"].Remove("t")
	o.refused(err, "first run weir rm q")
}

func TestReplaceKeepsReadPositionsAndOpenWindows(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 11)
	o.log("b", 2, 12)
	o.apply(patient + standing("q", "hq", "", counts) + standing("copy", "hq", "", copyAll))
	o.expect("q.out", window(1, 2))
	o.expect("copy.out", copies(1, 2, 11, 12)...)

	o.apply(patient + standing("q", "hq", "", strings.Replace(counts, "min(s)", "max(s)", 1)) + standing("copy", "hq", "", "SELECT -s AS s FROM t"))
	o.awaitChange("copy")
	o.awaitChange("q")
	o.crash("a")
	o.start("a")
	o.log("a", 13, 21, 31)
	o.log("b", 22, 32)
	o.expect("copy.out", copies(1, 2, 11, 12, -13, -21, -31, -22, -32)...)
	// The old version finishes the window that it had begun.
	o.expect("q.out", window(1, 2), window(11, 3), window(22, 2))
}

func TestSharingQueriesComeAndGoOnTheirOwn(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a")
	o.log("b")
	o.apply(live + standing("first", "hq", "", counts) + standing("busy", "hq", "", counts+" HAVING count(*) > 2"))
	o.awaitReading("first")
	o.log("a", 1, 11)
	o.log("b", 2, 12)
	o.expect("first.out", window(1, 2))

	// It attaches in the middle of the second window, and still gets the whole of it.
	o.apply(standing("late", "hq", "", counts+" HAVING min(s) > 10"))
	o.awaitReading("late")
	_, err := o.nodes["hq"].Remove("first")
	o.check(err)
	o.apply(standing("busy", "hq", "", counts+" HAVING count(*) > 1"))
	o.check(o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "late", Task: "merge-1", Node: "b"}))
	o.crash("hq")
	o.start("hq")
	o.log("a", 13, 21)
	o.log("b", 22)
	o.expect("late.out", window(11, 3))
	o.await("the replaced filter's row", func() bool { return slices.Contains(o.lines("busy.out"), window(11, 3)) })
	o.expect("first.out", window(1, 2))
	o.await("the queries to share their merge", func() bool {
		return slices.ContainsFunc(o.query("hq", "busy").Tasks, func(t status.Task) bool { return t.ID == "merge-1" && t.Node == "b" && t.Pinned })
	})
	o.await("the shared part's traffic to be each query's", func() bool {
		return slices.ContainsFunc(o.status("hq").Links, func(l status.Link) bool { return l.From == "a" && l.Queries["busy"] > 0 && l.Queries["late"] > 0 })
	})
}

func TestRemoveWorksWhileTheHomeIsDown(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1)
	o.log("b")
	o.apply(patient + standing("q", "b", "", copyAll))
	o.expect("q.out", copies(1)...)
	o.crash("b")
	if removed, err := o.nodes["hq"].Remove("q"); !removed || err != nil {
		t.Fatal(removed, err)
	}
	// A node that hears of it before the query has started leaves the logs to its sweep.
	o.cut("b", emulate.Down)
	o.start("b")
	o.cut("b", emulate.Up)
	for _, name := range []string{"a", "b"} {
		o.await("the query and its tasks to go", func() bool { return len(o.status(name).Queries)+len(o.nodes[name].Report(true).Queries) == 0 })
		o.crash(name)
		logs, err := store.Open(store.Config{Dir: filepath.Join(o.configs[name].Dir, "store")})
		o.check(err)
		if names := logs.Names(); !slices.Equal(names, []string{"node"}) {
			t.Errorf("%s still has the logs %q", name, names)
		}
		logs.Close()
	}
}

func TestAdHocQueriesAndTail(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a", 1, 2)
	o.log("b", 3)
	o.append("b.jsonl", []byte("not json\n"))
	o.apply(patient + standing("q", "a", "", copyAll))
	hq := o.nodes["hq"]

	var finite collector
	result, err := hq.Query(t.Context(), apply.Script{Text: `CREATE SOURCE f (s BIGINT)
		WITH (connector = 'file', path = '{node}.jsonl', follow = false); SELECT sum(s) AS s FROM f`}, &finite)
	notes := slices.DeleteFunc(finite.noted(), func(note string) bool { return strings.Contains(note, "has not answered") }) // within half a second
	if err != nil || !slices.Equal(finite.lines(), copies(6)) || result.Rows.Rejected != 1 || len(notes) != 1 {
		t.Errorf("got %q, %q, %+v, %v", finite.lines(), finite.notes, result.Rows, err)
	}

	o.expect("q.out", copies(1, 2, 3)...)
	var tailed, live collector
	o.background(func(ctx context.Context) { _ = hq.Tail(ctx, "Q", 10, true, &tailed) })
	o.await("tail to begin", func() bool { return len(tailed.lines()) == 3 })
	ended := make(chan error, 1)
	o.background(func(ctx context.Context) {
		_, err := hq.Query(ctx, apply.Script{Text: copyAll + " LIMIT 1"}, &live)
		ended <- err
	})
	// An applied source is read from its latest row, so rows are offered until the query has started.
	o.await("the ad-hoc query to end", func() bool { o.log("a", 4); return len(ended) > 0 })
	if err := <-ended; err != nil || !slices.Equal(live.lines(), copies(4)) {
		t.Errorf("got %q, %v", live.lines(), err)
	}
	o.await("tail to show every row", func() bool { return len(tailed.lines()) > 3 && slices.Equal(tailed.lines(), o.lines("q.out")) })
	o.await("no ad-hoc query to be left", func() bool { return len(o.status("hq").Queries) == 1 })
}

func TestAnEdgeNodeServesStatusAndNothingElse(t *testing.T) {
	o := newOverlay(t, "a", "b")
	o.log("a")
	o.append("b.jsonl", []byte(`{"s":"confidential"}`+"\n"))
	o.apply(patient + standing("q", "hq", "", copyAll))
	edge, ctx := o.nodes["a"], t.Context()
	_, applyErr := edge.Apply(ctx, apply.Script{Text: patient}, apply.Options{})
	_, queryErr := edge.Query(ctx, apply.Script{Text: copyAll}, new(collector))
	_, removeErr := edge.Remove("q")
	_, tokenErr := edge.Token(1, identity.Admin, nil)
	for i, err := range []error{
		applyErr, queryErr, removeErr, tokenErr, edge.Tail(ctx, "q", 1, false, new(collector)), edge.Revoke(t.Context(), "b"),
		edge.Drain(ctx, "b"), edge.Move(ctx, node.MoveRequest{Query: "q"}),
	} {
		if !errors.Is(err, node.ErrNotAdmin) {
			t.Errorf("request %d: %v", i, err)
		}
	}
	o.await("the bad row to be counted", func() bool { return o.query("a", "q").Rows.Rejected == 1 && o.query("hq", "q").Rows.Rejected == 1 })
	if mine, admins := o.query("a", "q").Problems, o.query("hq", "q").Problems; len(mine) != 1 || !strings.HasPrefix(mine[0], "bad rows and warnings are not shown here") || len(admins) == 0 {
		t.Errorf("the edge sees %q, and the admin %q", mine, admins)
	}
}

func TestDrainOutlastsARestartAndMovesAreChecked(t *testing.T) {
	o := newOverlay(t, "a")
	o.add("b", func(c *node.Config) { c.OutboundOnly = true })
	o.log("a")
	o.log("b")
	o.apply(patient + standing("q", "hq", "", counts))
	move := func(task, to string) error {
		return o.nodes["hq"].Move(t.Context(), node.MoveRequest{Query: "q", Task: task, Node: to})
	}
	o.refused(move("merge-1", "b"), "it is outbound-only")
	o.refused(move("source-a", "hq"), "source-a stays on a")
	o.refused(move("merge", "a"), "did you mean merge-1?")
	o.check(move("merge-1", "a"))
	o.check(o.nodes["hq"].Drain(t.Context(), "a"))
	o.crash("hq")
	o.start("hq")
	o.await("the query to run", func() bool { return o.query("hq", "q").State == status.Running })
	o.refused(move("merge-1", "a"), "it is drained")
	o.check(o.nodes["hq"].Uncordon("a"))
	o.check(move("merge-1", "a"))
}

func TestACarelessGroupByFailsOnlyItsOwnQuery(t *testing.T) {
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.StateLimit, c.Spool = 100_000, 1_000_000 })
	seconds := o.flood("a", 5000)
	careless := "SELECT pad, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1 day') GROUP BY window_start, pad"
	o.apply(patient + standing("careless", "{node}", "", careless) + standing("q", "hq", "", copyAll))
	o.await("the query to fail", func() bool { return strings.Contains(o.query("hq", "careless").Error, "passed the limit") })
	o.expect("q.out", copies(seconds...)...)
}

func TestADataFolderHasOneNodeAndAVersion(t *testing.T) {
	o := newOverlay(t)
	config := o.configs["hq"]
	if _, err := node.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), "in use by another weir node") {
		t.Errorf("a second node on the folder: %v", err)
	}
	o.crash("hq")
	config.Name = "other"
	_, err := node.Start(t.Context(), config)
	o.refused(err, "belongs to the node hq")
	o.check(os.WriteFile(filepath.Join(config.Dir, "VERSION"), []byte("3\n"), 0o600))
	_, err = node.Start(t.Context(), config)
	o.refused(err, "written by a newer Weir")
}
