package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/store/storetest"
	"github.com/weirstream/weir/internal/testbed/cluster"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

// The tests here run queries over made-up events, and compare the sinks' files with what the plain loops below compute.

const (
	epoch     = 1767225600
	allowance = 2
	patience  = 4 * time.Minute
	// afterEvents is a second by which the windows of followed events have closed.
	afterEvents = 200
	// firstKey is where neighbouring keys would become one, if they ever passed through a float.
	firstKey = 1 << 53
)

type event struct {
	site         string
	id, at, k, v int
	pad          string
	// watermark is the site's, as it stood before the event.
	watermark int
}

// makeEvents gives each site rows over the given seconds of event time. A few are far enough out of order to be late.
func makeEvents(random *rand.Rand, sites []string, rows, seconds, keys int) []event {
	var events []event
	for _, site := range sites {
		watermark := -1 << 40
		for i := range rows {
			e := event{site: site, id: len(events), at: 20 + i*seconds/rows - random.IntN(allowance+1), k: firstKey + random.IntN(keys), v: random.IntN(1000), watermark: watermark}
			if random.IntN(100) == 0 {
				e.at -= random.IntN(15)
			}
			e.pad = fmt.Sprintf("%x", random.Uint64())
			events, watermark = append(events, e), max(watermark, e.at-allowance)
		}
	}
	return events
}

func stamp(at int) string { return time.Unix(int64(epoch+at), 0).UTC().Format(time.RFC3339) }

func writeEvents(t *testing.T, dir string, events []event) {
	files := map[string][]byte{}
	for _, e := range events {
		files[e.site] = fmt.Appendf(files[e.site], `{"id":%d,"ts":%q,"k":%d,"v":%d,"pad":%q}`+"\n", e.id, stamp(e.at), e.k, e.v, e.pad)
	}
	for site, lines := range files {
		if err := os.WriteFile(filepath.Join(dir, site+".jsonl"), lines, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

type example struct {
	name, options, sql string
	answer             func([]event) []string
	// followed is set if it reads the endless source, and filters counts the changes that have each needed a cut-over.
	followed bool
	filters  int
}

// changed returns its SQL after some changes, none of which alters its answer. Rows with v = -1 only let time pass.
func (e example) changed(changes int) string {
	sql := strings.NewReplacer("(t, ts", "(endless, ts", "t a JOIN t b", "endless a JOIN endless b").Replace(e.sql)
	grouping := strings.Contains(sql, "GROUP BY")
	switch {
	case e.followed && grouping:
		return strings.Replace(sql, "GROUP BY", fmt.Sprintf("WHERE id >= -%d GROUP BY", e.filters), 1)
	case e.followed:
		return fmt.Sprintf("%s WHERE a.v >= 0 AND a.id >= -%d", sql, e.filters)
	case changes == 0:
		return e.sql
	case grouping:
		return fmt.Sprintf("%s HAVING count(*) > -%d", e.sql, changes)
	}
	return fmt.Sprintf("%s AND id >= -%d", e.sql, changes)
}

type group struct {
	n, sum   int
	distinct map[int]bool
}

// grouped gives a row for each key, with the figures that the queries here ask for.
func grouped(events []event, keys func(event) []string, keep func(group) bool) []string {
	groups := map[string]group{}
	for _, e := range events {
		for _, key := range keys(e) {
			g := groups[key]
			if g.distinct == nil {
				g.distinct = map[int]bool{}
			}
			g.n, g.sum, g.distinct[e.v%10] = g.n+1, g.sum+e.v, true
			groups[key] = g
		}
	}
	var rows []string
	for key, g := range groups {
		if keep == nil || keep(g) {
			rows = append(rows, fmt.Sprintf("%s,%d,%d,%d", key, g.n, g.sum, len(g.distinct)))
		}
	}
	return rows
}

func windows(slide, size int, key func(event) string) func(event) []string {
	return func(e event) []string {
		var keys []string
		last := e.at / slide * slide
		for start := last - size + slide; start <= last && last+slide > e.watermark; start += slide {
			keys = append(keys, stamp(start)+","+key(e))
		}
		return keys
	}
}

func byKey(e event) string { return fmt.Sprint(e.k) }

func onTime(events []event) []event {
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.at < e.watermark })
}

const figures = "count(*) AS n, sum(v) AS total, count(DISTINCT v % 10) AS kinds"

func examples() []example {
	const tumble = "SELECT window_start, k, " + figures + " FROM TUMBLE(t, ts, INTERVAL '5 seconds') GROUP BY window_start, k"
	tumbled := func(keep func(group) bool) func([]event) []string {
		return func(events []event) []string { return grouped(events, windows(5, 5, byKey), keep) }
	}
	return []example{
		{name: "copied", sql: "SELECT id, pad FROM t WHERE v % 3 > 0", answer: func(events []event) (rows []string) {
			for _, e := range events {
				if e.v%3 > 0 {
					rows = append(rows, fmt.Sprintf("%d,%s", e.id, e.pad))
				}
			}
			return rows
		}},
		{name: "tumbled", sql: tumble, answer: tumbled(nil)},
		{name: "large", sql: tumble + " HAVING sum(v) > 2000", answer: tumbled(func(g group) bool { return g.sum > 2000 })},
		{name: "hopped", options: "recovery = 'standby'",
			sql:    "SELECT window_start, k, " + figures + " FROM HOP(t, ts, INTERVAL '2 seconds', INTERVAL '6 seconds') GROUP BY window_start, k",
			answer: func(events []event) []string { return grouped(events, windows(2, 6, byKey), nil) }},
		{name: "by_site", sql: "SELECT window_start, _node, " + figures + " FROM TUMBLE(t, ts, INTERVAL '5 seconds') GROUP BY window_start, _node",
			answer: func(events []event) []string {
				return grouped(events, windows(5, 5, func(e event) string { return e.site }), nil)
			}},
		{name: "overall", sql: "SELECT pad, " + figures + " FROM t GROUP BY pad", answer: func(events []event) []string {
			return grouped(events, func(e event) []string { return []string{e.pad} }, nil)
		}},
		{name: "joined", answer: joined, sql: `SELECT a.id AS first, b.id AS second, b.pad FROM t a JOIN t b
			ON a.k = b.k AND a.v = b.v AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '30 seconds'`},
		{name: "sessions", answer: sessions,
			sql: "SELECT window_start, k, " + figures + " FROM SESSION(t, ts, INTERVAL '1500 milliseconds') GROUP BY window_start, k"},
	}
}

func joined(events []event) (rows []string) {
	alike := map[[2]int][]event{}
	for _, e := range onTime(events) {
		alike[[2]int{e.k, e.v}] = append(alike[[2]int{e.k, e.v}], e)
	}
	for _, candidates := range alike {
		for _, a := range candidates {
			for _, b := range candidates {
				if b.at >= a.at && b.at <= a.at+30 {
					rows = append(rows, fmt.Sprintf("%d,%d,%s", a.id, b.id, b.pad))
				}
			}
		}
	}
	return rows
}

func sessions(events []event) []string {
	events = onTime(events)
	busy := map[[2]int]bool{}
	for _, e := range events {
		busy[[2]int{e.k, e.at}] = true
	}
	return grouped(events, func(e event) []string {
		start := e.at
		for busy[[2]int{e.k, start - 1}] {
			start--
		}
		return []string{stamp(start) + "," + byKey(e)}
	}, nil)
}

// world is an overlay of hq, some sites with events, and some spare nodes.
type world struct {
	t        *testing.T
	dir      string
	sites    []string
	nodes    []string
	events   []event
	examples []example
	config   cluster.Config
	// observe, if set, sees each status that is taken while waiting.
	observe func(status.Document)
	*cluster.Cluster

	// disks, and the data folders on them, are set by useFaultyDisks. A node's power is held while it stops or starts.
	disks   map[string]*storetest.Disk
	folders map[string]string
	power   map[string]*sync.Mutex
	// destroyed has the nodes that never start again.
	destroyed sync.Map
	// changes counts those that faults have made. The admin's power guards it, and the examples.
	changes int
	// failsOver puts the sinks on the spare nodes, each with a file of its own. Rows may then be repeated.
	failsOver bool
}

// simulated runs a test on a simulated clock, on which a busy machine holds nothing up. That is for tests of when and why a
// task moves. They run one at a time, and the pools are emptied around each, since Pebble's hold channels of their clock.
func simulated(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // or the events would be from the future
		test(t)
	})
}

func newWorld(t *testing.T, random *rand.Rand, sites, spares int) *world {
	w := &world{t: t, dir: t.TempDir(), nodes: []string{"hq"}, examples: examples()}
	for i := range sites {
		w.sites = append(w.sites, fmt.Sprintf("site%d", i))
	}
	w.nodes = append(w.nodes, w.sites...)
	for i := range spares {
		w.nodes = append(w.nodes, fmt.Sprintf("spare%d", i))
	}
	// Nodes fall into three regions, so that merge trees pay.
	region, text := map[string]int{"hq": 2}, "nodes:\n"
	for _, name := range w.nodes {
		if name != "hq" {
			region[name] = random.IntN(2)
		}
		text += fmt.Sprintf("  - {name: %s, labels: {site: '%t', spare: '%t'}}\n", name, slices.Contains(w.sites, name), strings.HasPrefix(name, "spare"))
	}
	text += "links:\n"
	for i, a := range w.nodes {
		for _, b := range w.nodes[:i] {
			rtt := 1 + random.IntN(3)
			if region[a] != region[b] {
				rtt += 40
			}
			text += fmt.Sprintf("  - {between: [%s, %s], rtt: %dms}\n", a, b, rtt)
		}
	}
	overlay, err := emulate.ParseOverlay("overlay.yaml", []byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	w.config = cluster.Config{Overlay: overlay, BaseDir: w.dir, Seed: random.Uint64()}
	w.config.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
	return w
}

func (w *world) only(names ...string) {
	w.examples = slices.DeleteFunc(w.examples, func(e example) bool { return !slices.Contains(names, e.name) })
}

func (w *world) script(sourceOptions string) apply.Script {
	const source = `CREATE SOURCE %s (id BIGINT, ts TIMESTAMP, k BIGINT, v BIGINT, pad TEXT, WATERMARK FOR ts AS ts - INTERVAL '%d seconds')
		WITH (connector = 'file', format = 'json', %s);`
	text := fmt.Sprintf(source, "t", allowance, sourceOptions)
	if slices.ContainsFunc(w.examples, func(e example) bool { return e.followed }) {
		options := fmt.Sprintf("%s, follow = true, idle_timeout = '%dh'", strings.Replace(sourceOptions, ".jsonl", ".log", 1), 1+w.changes)
		text += fmt.Sprintf(source, "endless", allowance, options)
	}
	for _, e := range w.examples {
		with := ""
		if e.options != "" {
			with = "WITH (" + e.options + ")"
		}
		place := ".csv'"
		if w.failsOver {
			place = ".{node}.csv', nodes = 'spare=true'"
		}
		text += fmt.Sprintf("\nCREATE SINK %[1]s_out WITH (connector = 'file', path = '%[1]s%s, format = 'csv');\nCREATE QUERY %[1]s INTO %[1]s_out %[3]s AS %s;", e.name, place, with, e.changed(w.changes))
	}
	return apply.Script{Text: text}
}

const atSites = "path = '{node}.jsonl', nodes = 'site=true'"

// start starts the nodes, and applies a script that is to run once.
func (w *world) start(script apply.Script) {
	w.t.Helper()
	var err error
	if w.Cluster, err = cluster.Start(w.config); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(w.Close)
	if _, err := w.Apply(w.t.Context(), script, apply.Options{OneRun: true}); err != nil {
		w.t.Fatal(err)
	}
}

// run runs the examples to their end, with meddle beside them, and checks the answers.
func (w *world) run(sourceOptions string, meddle func()) status.Document {
	w.t.Helper()
	writeEvents(w.t, w.dir, w.events)
	var err error
	if w.Cluster, err = cluster.Start(w.config); err != nil {
		w.t.Fatal(err)
	}
	defer w.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var document status.Document
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		document, err = w.Run(ctx, w.script(sourceOptions), cluster.RunOptions{})
	}()
	defer func() { cancel(); <-finished }()
	if meddle != nil {
		w.await("the queries to start", func(d status.Document) bool {
			return len(d.Queries) > 0 && !slices.ContainsFunc(d.Queries, func(q status.Query) bool { return q.State == status.Starting })
		})
		meddle()
	}
	<-finished
	if err != nil || ctx.Err() != nil {
		w.t.Fatalf("the run ended with %v, %v\n%s", err, ctx.Err(), describe(document))
	}
	w.check(document)
	return document
}

func (w *world) await(what string, holds func(status.Document) bool) status.Document {
	w.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		document := w.Status()
		if w.observe != nil {
			w.observe(document)
		}
		if holds(document) {
			return document
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting for %s\n%s", what, describe(document))
		}
	}
}

func describe(document status.Document) string {
	var text strings.Builder
	for _, n := range document.Nodes {
		if n.Retirement != nil {
			fmt.Fprintf(&text, "%s: %+v\n", n.Name, *n.Retirement)
		}
	}
	for _, q := range document.Queries {
		fmt.Fprintf(&text, "%s: %s %v %+v %s %v\n", q.Name, q.State, q.WaitingFor, q.Rows, q.Error, q.Moves)
		for _, t := range q.Tasks {
			fmt.Fprintf(&text, "  %s on %s %s, sent %d\n", t.ID, t.Node, t.Condition, t.Bytes)
		}
	}
	return text.String()
}

// results leaves out the windows of the rows that only let time pass, and what a new home has repeated.
func (w *world) results(e example) (rows []string) {
	files, _ := filepath.Glob(filepath.Join(w.dir, e.name+".*csv"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			w.t.Fatal(err)
		}
		data = data[:bytes.LastIndexByte(data, '\n')+1] // a sink that runs on may be in the middle of a line
		rows = append(rows, strings.Split(string(bytes.TrimSpace(data)), "\n")[1:]...)
	}
	if w.failsOver {
		rows = slices.Compact(slices.Sorted(slices.Values(rows)))
	}
	return slices.DeleteFunc(rows, func(row string) bool {
		first, _, _ := strings.Cut(row, ",")
		start, err := time.Parse(time.RFC3339, first)
		return e.followed && err == nil && start.Unix() >= epoch+afterEvents
	})
}

func (w *world) check(document status.Document) {
	w.t.Helper()
	for _, e := range w.examples {
		lines := w.results(e)
		surplus := map[string]int{}
		for _, line := range lines {
			surplus[strings.TrimSpace(line)]++
		}
		for _, row := range e.answer(w.events) {
			surplus[row]--
		}
		maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
		for i, row := range slices.Sorted(maps.Keys(surplus)) {
			if i < 4 {
				w.t.Errorf("%s: %+d of the row %s (%d rows differ)", e.name, surplus[row], row, len(surplus))
			}
		}
		q, _ := document.Query(e.name)
		// The counters start again at a cut-over, and a lost home takes the count of its last results with it.
		counted := e.followed || q.Rows.Read == int64(len(w.events)) && (q.Rows.Emitted == int64(len(lines)) || w.failsOver && q.Rows.Repeated == nil)
		if !counted || q.Rows.Lost == nil || *q.Rows.Lost != 0 {
			w.t.Errorf("%s: %d rows in and %d out, but the status says %+v %v", e.name, len(w.events), len(lines), q.Rows, q.Problems)
		}
	}
}

func (w *world) event(e emulate.Event) {
	if err := w.Event(e); err != nil {
		w.t.Error(err)
	}
}

func freeTasks(document status.Document, query string) []status.Task {
	q, _ := document.Query(query)
	return slices.DeleteFunc(slices.Clone(q.Tasks), func(t status.Task) bool { return !t.Free })
}
