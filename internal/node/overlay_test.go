package node_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

const patience = 3 * time.Minute

// overlay is nodes that join by token, as real ones do, over an emulated network. They share one folder of files.
type overlay struct {
	t       *testing.T
	net     *emulate.Net
	files   string
	nodes   map[string]*node.Node
	configs map[string]node.Config
	isCut   map[string]bool
}

// newOverlay starts hq, and the given sites with the label role=pop.
func newOverlay(t *testing.T, sites ...string) *overlay {
	o := emptyOverlay(t)
	o.add("hq", nil)
	for _, site := range sites {
		o.add(site, nil)
	}
	return o
}

func emptyOverlay(t *testing.T) *overlay {
	t.Parallel()
	described, err := emulate.ParseOverlay("overlay.yaml", []byte("defaults: {rtt: 2ms}\nnodes: [{name: hq}, {name: a}, {name: b}, {name: c}]"), nil)
	if err != nil {
		t.Fatal(err)
	}
	o := &overlay{t: t, net: emulate.New(described, 1), files: t.TempDir(), nodes: map[string]*node.Node{}, configs: map[string]node.Config{}, isCut: map[string]bool{}}
	t.TempDir() // its removal is registered before the nodes' end, and so comes after it
	t.Cleanup(func() {
		for _, n := range o.nodes {
			n.Crash()
		}
		o.net.Close()
	})
	return o
}

func (o *overlay) add(name string, adjust func(*node.Config)) {
	o.t.Helper()
	files, err := connector.AllowedFiles([]string{o.files})
	o.check(err)
	config := node.Config{
		Dir: o.t.TempDir(), Name: name, Network: o.net.Node(name), Listen: o.net.Address(name), Files: files,
		Seed: uint64(len(o.configs)), Log: slog.New(slog.DiscardHandler),
	}
	if name != "hq" {
		config.Labels = map[string]string{"role": "pop"}
		config.Join, err = o.nodes["hq"].Token(time.Hour, identity.Host, nil)
		o.check(err)
	}
	if adjust != nil {
		adjust(&config)
	}
	o.configs[name] = config
	o.start(name)
}

func (o *overlay) start(name string) {
	o.t.Helper()
	o.net.Apply(emulate.Event{Node: name, State: emulate.Up})
	config := o.configs[name]
	config.Network = o.net.Node(name)
	n, err := node.Start(o.t.Context(), config)
	o.check(err)
	o.nodes[name] = n
}

func (o *overlay) crash(name string) {
	o.net.Apply(emulate.Event{Node: name, State: emulate.Down})
	o.nodes[name].Crash()
	delete(o.nodes, name)
}

// cut takes a node off the network, or puts it back.
func (o *overlay) cut(name, state string) {
	o.isCut[name] = state == emulate.Down
	for other := range o.configs {
		if other != name {
			o.net.Apply(emulate.Event{Between: [2]string{name, other}, State: state})
		}
	}
}

func (o *overlay) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *overlay) try(sql string, options apply.Options) (string, error) {
	applied, err := o.nodes["hq"].Apply(o.t.Context(), apply.Script{File: "s.sql", Text: sql}, options)
	var changes []string
	for _, change := range applied.Changes {
		changes = append(changes, change.Name+" "+change.Action)
	}
	return strings.Join(changes, ", "), err
}

// apply declares a script, and waits for its queries to run on the nodes that are up.
func (o *overlay) apply(sql string) {
	o.t.Helper()
	_, err := o.try(sql, apply.Options{Replace: true})
	o.check(err)
	o.await("the queries to run", func() bool {
		return !slices.ContainsFunc(o.status("hq").Queries, func(q status.Query) bool {
			return q.State == status.Starting || slices.ContainsFunc(q.Outdated, func(name string) bool { return o.nodes[name] != nil })
		})
	})
}

// status asks again if the time for reports ran out on a node that is in reach, as it does when the machine pauses.
func (o *overlay) status(at string) status.Document {
	for tries := 1; ; tries++ {
		began := time.Now()
		fresh, missed := o.nodes[at].Gather(o.t.Context()), false
		for name := range o.nodes {
			_, answered := fresh[name]
			missed = missed || !answered && !o.isCut[name] && !o.isCut[at]
		}
		if !missed || time.Since(began) < node.ReportPatience || tries == 3 {
			return o.nodes[at].StatusFrom(fresh)
		}
	}
}

func (o *overlay) query(at, name string) status.Query {
	document := o.status(at)
	q, _ := document.Query(name)
	return q
}

func (o *overlay) await(what string, holds func() bool) {
	o.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			for name := range o.nodes {
				queries, _ := json.Marshal(o.status(name).Queries)
				o.t.Logf("%s sees %s", name, queries)
			}
			o.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (o *overlay) awaitRead(at, query string, rows int64) {
	o.t.Helper()
	o.await(fmt.Sprintf("%s to read %d rows", query, rows), func() bool { return o.query(at, query).Rows.Read >= rows })
}

// log appends a row to a site's file for each of the given seconds of a day long past.
func (o *overlay) log(site string, seconds ...int) {
	var lines []byte
	for _, s := range seconds {
		lines = fmt.Appendf(lines, `{"ts":%q,"s":%d}`+"\n", time.Unix(int64(1767225600+s), 0).UTC().Format(time.RFC3339), s)
	}
	o.append(site+".jsonl", lines)
}

func (o *overlay) append(name string, data []byte) {
	file, err := os.OpenFile(filepath.Join(o.files, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	o.check(err)
	defer file.Close()
	_, err = file.Write(data)
	o.check(err)
}

func (o *overlay) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(o.files, name))
	lines := strings.Split(string(data), "\n")
	return slices.Sorted(slices.Values(lines[:len(lines)-1]))
}

// expect waits until a file has as many lines as are wanted, and then requires exactly those, in any order.
func (o *overlay) expect(name string, want ...string) {
	o.t.Helper()
	o.await(fmt.Sprintf("%d lines in %s", len(want), name), func() bool { return len(o.lines(name)) >= len(want) })
	if got := o.lines(name); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		o.t.Fatalf("%s has %d lines, %.500s; want %d, %.500s", name, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func source(options string) string {
	return `CREATE SOURCE t (ts TIMESTAMP, s BIGINT, pad TEXT, WATERMARK FOR ts AS ts - INTERVAL '0 seconds')
		WITH (connector = 'file', path = '{node}.jsonl', format = 'json', nodes = 'role=pop'` + options + ");\n"
}

// patient is a source that is never taken for idle.
var patient = source(", idle_timeout = '1h'")

// standing declares a query that writes NAME.out on a node.
func standing(name, at, options, query string) string {
	if options != "" {
		options = "WITH (" + options + ")"
	}
	path := name
	if at == "{node}" {
		path += "-{node}"
	}
	return fmt.Sprintf("CREATE SINK %[1]s_out WITH (connector = 'file', path = '%s.out', format = 'json', node = '%s');\nCREATE QUERY %[1]s INTO %[1]s_out %[4]s AS %s;\n",
		name, path, at, options, query)
}

const (
	copyAll = "SELECT s FROM t"
	counts  = "SELECT min(s) AS first, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '10 seconds') GROUP BY window_start"
)

func copies(seconds ...int) []string {
	var rows []string
	for _, s := range seconds {
		rows = append(rows, fmt.Sprintf(`{"s":%d}`, s))
	}
	return rows
}

func window(first, n int) string { return fmt.Sprintf(`{"first":%d,"n":%d}`, first, n) }

// collector gathers a query's output as JSON lines.
type collector struct {
	mu      sync.Mutex
	encoder format.Encoder
	rows    []byte
	notes   []string
}

func (c *collector) Columns(schema batch.Schema) error {
	c.encoder = format.NewEncoder("json", schema)
	return nil
}

func (c *collector) Rows(rows *batch.Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows = c.encoder.Append(c.rows, rows)
	return nil
}

func (c *collector) Note(text string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notes = append(c.notes, text)
	return nil
}

func (c *collector) noted() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.notes)
}

func (c *collector) lines() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(strings.Fields(string(c.rows))))
}

// background runs work until the test ends.
func (o *overlay) background(work func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { work(o.t.Context()) })
	o.t.Cleanup(running.Wait)
}
