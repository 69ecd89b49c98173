package node_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/testbed/emulate"
)

func TestASiteBootsAndCollectsWithNoNetwork(t *testing.T) {
	o := newOverlay(t, "a")
	o.log("a")
	o.apply(patient + standing("q", "hq", "", copyAll) + standing("alarm", "{node}", "", "SELECT s FROM t WHERE s > 2"))
	o.crash("a")
	o.cut("a", emulate.Down)
	o.start("a")
	o.log("a", 1, 2, 3)
	o.expect("alarm-a.out", copies(3)...)
	o.awaitRead("a", "q", 3)

	// Only the spool has the rows now.
	o.crash("a")
	o.check(os.Remove(filepath.Join(o.files, "a.jsonl")))
	o.start("a")
	o.cut("a", emulate.Up)
	o.expect("q.out", copies(1, 2, 3)...)
	o.expect("alarm-a.out", copies(3)...)
}

// flood logs rows that do not compress, about 100 bytes each once packed.
func (o *overlay) flood(site string, rows int) (seconds []int) {
	var lines []byte
	for s := range rows {
		lines = fmt.Appendf(lines, `{"s":%d,"ts":"2026-01-01T00:00:00Z","pad":"%s"}`+"\n", s, strings.Join([]string{
			rand.Text(), rand.Text(), rand.Text(), rand.Text(), rand.Text(), rand.Text(),
		}, ""))
		seconds = append(seconds, s)
	}
	o.append(site+".jsonl", lines)
	return seconds
}

func TestAFullSpoolPausesOrShedsAsTheQuerySays(t *testing.T) {
	const spool, rows = 2_000_000, 50_000
	o := newOverlay(t)
	o.add("a", func(c *node.Config) { c.Spool = spool })
	o.log("a")
	o.apply(patient + standing("delayed", "hq", "", "SELECT s, pad FROM t") + standing("sampled", "hq", "overload = 'sample'", "SELECT s, pad FROM t"))
	o.crash("hq")
	o.flood("a", rows)
	paused := func() bool {
		return slices.ContainsFunc(o.query("a", "delayed").Tasks, func(t status.Task) bool { return t.Condition == "throttled" })
	}
	for range 2 {
		o.awaitRead("a", "sampled", rows)
		o.await("the source to pause", paused)
		document := o.status("a")
		// Each source may pass its share by the one commit that fills it.
		if backlog := document.Nodes[0].BacklogBytes; backlog > spool*5/4 || o.query("a", "delayed").Rows.Read > rows/2 {
			t.Fatalf("the spool holds %d bytes: %+v", backlog, document.Queries)
		}
		o.crash("a")
		o.start("a")
	}
	o.start("hq")
	o.await("every row to be accounted for", func() bool {
		shed := o.query("hq", "sampled").Rows.Shed
		return len(o.lines("delayed.out")) >= rows && shed > 0 && int64(len(o.lines("sampled.out")))+shed == rows
	})
	if got := o.lines("delayed.out"); len(got) != rows || len(slices.Compact(got)) != rows {
		t.Errorf("%d rows were delivered, want each of %d once", len(got), rows)
	}
}

// blocks returns the files in which a node's store keeps records that contain some text.
func (o *overlay) blocks(name, text string) (paths []string) {
	o.check(filepath.WalkDir(o.configs[name].Dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.HasSuffix(path, ".log") && bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	if len(paths) != 1 {
		o.t.Fatalf("%q is in %d blocks", text, len(paths))
	}
	return paths
}

// spoolMarked leaves a's spool holding one commit for each of the given marks, with hq and a both down.
func (o *overlay) spoolMarked(marks ...string) (want []string) {
	o.log("a")
	o.apply(patient + standing("q", "hq", "", "SELECT pad FROM t"))
	for i, mark := range marks {
		o.append("a.jsonl", fmt.Appendf(nil, `{"ts":"2026-01-01T00:00:00Z","pad":%q}`+"\n", mark))
		want = append(want, fmt.Sprintf(`{"pad":%q}`, mark))
		if o.awaitRead("a", "q", int64(i+1)); i == 0 {
			o.expect("q.out", want...)
			o.crash("hq")
		}
	}
	o.crash("a")
	return want
}

func TestATornCommitIsReadAgain(t *testing.T) {
	o := newOverlay(t, "a")
	want := o.spoolMarked("first", "second", "torn-here")
	block := o.blocks("a", "torn-here")[0]
	data, err := os.ReadFile(block)
	o.check(err)
	o.check(os.Truncate(block, int64(bytes.Index(data, []byte("torn-here")))))

	o.start("a")
	o.start("hq")
	o.expect("q.out", want...)
}

func TestAFlippedBitInTheSpoolIsNeverSilent(t *testing.T) {
	o := newOverlay(t, "a")
	want := o.spoolMarked("first", "second", "flip-here", "last")
	block := o.blocks("a", "flip-here")[0]
	data, err := os.ReadFile(block)
	o.check(err)
	data[bytes.Index(data, []byte("flip-here"))] ^= 1
	o.check(os.WriteFile(block, data, 0o600))

	o.start("a")
	o.start("hq")
	o.await("the last row", func() bool { return slices.Contains(o.lines("q.out"), `{"pad":"last"}`) })
	got := o.lines("q.out")
	if slices.Sort(want); !slices.Equal(got, want) {
		o.await("the loss to be reported", func() bool { return o.query("hq", "q").Rows.Lost == nil })
		o.expect("q.out", `{"pad":"first"}`, `{"pad":"second"}`, `{"pad":"last"}`)
	}
}

func TestOneDeadSinkDoesNotStopTheOthers(t *testing.T) {
	var healthy atomic.Bool
	var accepted atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		accepted.Add(1)
	}))
	t.Cleanup(hook.Close)
	o := newOverlay(t, "a")
	o.log("a", 1, 11)
	// The two windowed queries share their aggregate, and all three their source.
	o.apply(patient + standing("copy", "hq", "", copyAll) + standing("q", "hq", "", counts) + fmt.Sprintf(`
		CREATE SINK hook WITH (connector = 'webhook', endpoint = '%s', node = 'hq');
		CREATE QUERY hooked INTO hook AS %s HAVING count(*) > 0;`, hook.URL, counts))
	o.await("the webhook's trouble to show", func() bool { return strings.Contains(fmt.Sprint(o.query("hq", "hooked").Problems), "503") })
	o.log("a", 21, 31)
	o.expect("copy.out", copies(1, 11, 21, 31)...)
	o.expect("q.out", window(1, 1), window(11, 1), window(21, 1))
	healthy.Store(true)
	o.await("the webhook to catch up", func() bool { return accepted.Load() > 0 && o.query("hq", "hooked").Rows.Emitted == 3 })
}

func TestASourceThatCannotOpenAtOneSiteIsTriedAgain(t *testing.T) {
	o := newOverlay(t, "a")
	address := connectortest.FreeAddress(t)
	taken, err := net.Listen("tcp", address)
	o.check(err)
	defer taken.Close()
	o.apply(fmt.Sprintf("CREATE SOURCE t (s BIGINT) WITH (connector = 'http', address = '%s', format = 'json', nodes = 'name=a');", address) +
		standing("q", "hq", "", copyAll))
	o.await("the fault to show", func() bool { return strings.Contains(fmt.Sprint(o.query("hq", "q").Problems), "in use") })
	taken.Close()
	o.await("the source to listen", func() bool {
		response, err := http.Post("http://"+address, "application/json", strings.NewReader(`{"s":1}`))
		return err == nil && response.Body.Close() == nil && response.StatusCode < 300
	})
	o.expect("q.out", copies(1)...)
}
