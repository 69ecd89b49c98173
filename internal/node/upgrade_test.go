package node_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/node"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
)

const foldersV1 = "../../testdata/folders/v1"

// The first release was killed in the middle of its work. This one takes up its folders, and owes the exact answers.
func TestFoldersOfFormat1AreFinishedExactly(t *testing.T) {
	var mu sync.Mutex
	var posted []string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		posted = append(posted, strings.Fields(string(body))...)
	}))
	t.Cleanup(hook.Close)

	o := emptyOverlay(t)
	o.check(os.CopyFS(o.files, os.DirFS(foldersV1+"/files")))
	for _, name := range []string{"hq", "a", "b"} {
		files, err := connector.AllowedFiles([]string{o.files})
		o.check(err)
		config := node.Config{
			Dir: t.TempDir(), Listen: o.net.Address(name), Files: files, Log: slog.New(slog.DiscardHandler),
			Secret: func(string) (string, error) { return hook.URL, nil },
		}
		if name != "hq" {
			config.Labels = map[string]string{"role": "pop"}
		}
		o.check(os.CopyFS(config.Dir, os.DirFS(filepath.Join(foldersV1, name))))
		o.configs[name] = config
		o.start(name)
	}
	stored := func(folder string, visit func(name string, data []byte)) {
		entries, err := os.ReadDir(filepath.Join(foldersV1, folder))
		o.check(err)
		for _, entry := range entries {
			data, err := os.ReadFile(filepath.Join(foldersV1, folder, entry.Name()))
			o.check(err)
			visit(entry.Name(), data)
		}
	}
	stored("later", o.append)
	stored("expected", func(name string, data []byte) {
		o.expect(name, strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")...)
	})
	for _, site := range []string{"a", "b"} {
		o.expect("local-"+site+".out", `{"window_start":"2026-01-01T00:00:00Z","n":1400}`)
	}
	o.expect("edited.out", `{"id":1}`, `{"id":2}`, `{"id":3}`)
	o.await("the delivery that was pending, and the row behind it", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Equal(posted, []string{`{"id":1}`, `{"id":2}`, `{"id":3}`})
	})
	o.apply(standing("waited", "hq", "", "SELECT id FROM unread"))
	o.expect("waited.out", `{"id":7}`, `{"id":8}`)

	document := o.status("hq")
	var nodes []string
	for _, n := range document.Nodes {
		if nodes = append(nodes, n.Name+" "+n.State); (n.Trust == "edge") == (n.Name == "hq") || n.Drained != (n.Name == "b") {
			t.Errorf("%s is %s, and drained: %t", n.Name, n.Trust, n.Drained)
		}
	}
	if want := []string{"a alive", "b alive", "gone left", "hq alive"}; !slices.Equal(nodes, want) {
		t.Errorf("the nodes are %q, want %q", nodes, want)
	}
	for _, q := range document.Queries {
		if q.Rows.Lost == nil || *q.Rows.Lost+q.Rows.Late+q.Rows.Rejected != 0 {
			t.Errorf("%s has rows %+v and problems %q", q.Name, q.Rows, q.Problems)
		}
	}

	// The same script is still the same: nothing starts afresh.
	script, err := os.ReadFile(foldersV1 + "/script.sql")
	o.check(err)
	changes, err := o.try(string(script), apply.Options{})
	if o.check(err); strings.Count(changes, apply.Unchanged) != strings.Count(changes, ",")+1 {
		t.Errorf("applying the script again gave: %s", changes)
	}
}

// rewrite changes a definition behind the back of hq, as an admin of another release would, and returns what it was.
func (o *overlay) rewrite(name string, change func(string) string) (was string) {
	o.crash("hq")
	id, err := identity.Load(o.configs["hq"].Dir)
	o.check(err)
	records, err := catalog.Open(o.configs["hq"].Dir, id)
	o.check(err)
	record, _ := records.Get("definition", name)
	o.check(records.Put(catalog.Change{Kind: "definition", Name: name, Value: []byte(change(string(record.Value)))}))
	o.start("hq")
	return string(record.Value)
}

func (o *overlay) awaitProblem(at, query, text string) {
	o.t.Helper()
	o.await("a problem with "+text, func() bool { return strings.Contains(strings.Join(o.query(at, query).Problems, "\n"), text) })
}

func TestADefinitionThatCannotBeReadKeepsItsData(t *testing.T) {
	for name, c := range map[string]struct{ old, new, reason string }{
		"a newer record": {`{"version":1,"name":"q","query"`, `{"version":99,"name":"q","query"`, "newer release"},
		"newer SQL":      {"SELECT min(s)", "SELECT newer(s)", "newer"},
		"another plan":   {"SELECT min(s)", "SELECT max(s)", "planned by another release"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverlay(t, "a")
			o.log("a", 1, 2)
			o.apply(patient + standing("q", "hq", "", counts))
			o.awaitRead("hq", "q", 2)
			o.check(os.Remove(filepath.Join(o.files, "a.jsonl"))) // only the spool has them now
			was := o.rewrite("q", func(text string) string { return strings.Replace(text, c.old, c.new, 1) })
			o.awaitProblem("hq", "q", c.reason)
			o.awaitProblem("a", "q", "data")
			o.crash("a")
			o.start("a")
			o.rewrite("q", func(string) string { return was })
			o.log("a", 3, 10)
			o.expect("q.out", window(1, 3))
		})
	}
}

func TestASourceThatCannotBeReadKeepsItsInbox(t *testing.T) {
	o := newOverlay(t)
	address := connectortest.FreeAddress(t)
	o.apply("CREATE SOURCE t (s BIGINT) WITH (connector = 'http', address = '" + address + "', nodes = 'name=hq');")
	o.await("the source to take a row", func() bool {
		response, err := http.Post("http://"+address, "application/json", strings.NewReader(`{"s":1}`))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	was := o.rewrite("t", func(text string) string { return strings.Replace(text, `"version":1`, `"version":99`, 1) })
	o.rewrite("t", func(string) string { return strings.ReplaceAll(was, `"address"`, `"newer":"1","address"`) })
	o.rewrite("t", func(string) string { return was })
	o.apply(standing("q", "hq", "", copyAll))
	o.expect("q.out", copies(1)...)
}
