package file_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
)

// folder is a node that writes out.csv.
type folder struct {
	*testing.T
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) tryOpen(path string) (connector.Sink, error) {
	return connectors.OpenSink(&connector.Host{Node: "shop", Files: connector.AnyFiles(f.dir)}, connectortest.SinkOf("path", path), connectortest.TextSchema())
}

func (f folder) open() connector.Sink {
	f.Helper()
	s, err := f.tryOpen("out.csv")
	connectortest.Must(f.T, err)
	f.Cleanup(func() { s.Close() })
	return s
}

func (f folder) deliver(s connector.Sink, batches ...string) connector.Delivery {
	f.Helper()
	d := connectortest.DeliveryOf("id", batches...)
	var err error
	d.Mark, err = s.Mark()
	connectortest.Must(f.T, errors.Join(err, s.Write(f.Context(), d)))
	return d
}

// again completes a delivery after a restart.
func (f folder) again(d connector.Delivery) {
	f.Helper()
	s := f.open()
	d.Again = true
	connectortest.Must(f.T, errors.Join(s.Write(f.Context(), d), s.Close()))
}

func (f folder) write(name, text string) {
	connectortest.Must(f.T, os.WriteFile(f.path(name), []byte(text), 0o666))
}

func (f folder) want(name, text string) {
	f.Helper()
	if got, err := os.ReadFile(f.path(name)); err != nil || string(got) != text {
		f.Fatalf("%s holds %q, want %q (%v)", name, got, text, err)
	}
}

func TestFileSinkCompletesATailTornAnywhere(t *testing.T) {
	for _, c := range []struct{ before, after string }{
		{"", "v\naa\nbb\ncc\n"},
		{"v\nold\n", "v\nold\naa\nbb\ncc\n"},
		{"v\nunended", "v\nunended\naa\nbb\ncc\n"},
	} {
		f := folder{t, t.TempDir()}
		f.write("out.csv", c.before)
		s := f.open()
		d := f.deliver(s, "aa bb", "cc")
		s.Close()
		for size := len(c.before); size <= len(c.after); size++ {
			f.want("out.csv", c.after)
			connectortest.Must(t, os.Truncate(f.path("out.csv"), int64(size)))
			f.again(d)
		}
		f.want("out.csv", c.after)
	}
}

func TestFileSinkNeverTruncates(t *testing.T) {
	f := folder{t, t.TempDir()}
	s := f.open()
	d := f.deliver(s, "aa bb cc")
	s.Close()
	f.write("out.csv", "v\naa\nb\x00\x00")
	f.again(d)
	f.want("out.csv", "v\naa\nb\x00\x00\nbb\ncc\n")
}

func TestFileSinkFollowsRotation(t *testing.T) {
	f := folder{t, t.TempDir()}
	s := f.open()
	f.deliver(s, "a")
	f.deliver(s, "b")
	connectortest.Must(t, os.Rename(f.path("out.csv"), f.path("out.csv.1")))
	f.deliver(s, "c")
	f.want("out.csv.1", "v\na\nb\n")
	f.want("out.csv", "v\nc\n")
	f.write("out.csv", "")
	f.deliver(s, "d")
	f.want("out.csv", "v\nd\n")
}

func TestFileRotatedAfterACrash(t *testing.T) {
	for _, c := range []struct{ name, torn, old, current string }{
		{"part written", "v\nold\naa\nb", "v\nold\naa\nbb\n", ""},
		{"all written", "v\nold\naa\nbb\n", "v\nold\naa\nbb\n", ""},
		{"nothing written", "v\nold\n", "v\nold\n", "v\naa\nbb\n"},
	} {
		for _, how := range []string{"rename", "copy"} {
			t.Run(c.name+"/"+how, func(t *testing.T) {
				f := folder{t, t.TempDir()}
				s := f.open()
				f.deliver(s, "old")
				d := f.deliver(s, "aa bb")
				s.Close()
				if f.write("out.csv", c.torn); how == "rename" {
					connectortest.Must(t, os.Rename(f.path("out.csv"), f.path("out.csv.1")))
				} else {
					f.write("out.csv.1", c.torn)
					f.write("out.csv", "")
				}
				f.again(d)
				f.again(d)
				f.want("out.csv.1", c.old)
				f.want("out.csv", c.current)
			})
		}
	}
}

func TestFileSinkRefusals(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.open()
	f.write("other.csv", "v,w\n1,2\n")
	for path, want := range map[string]string{"out.csv": "another query", "other.csv": "header", "out.csv.gz": "plain text"} {
		if _, err := f.tryOpen(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestFileSinkRefusesWhatOtherToolsExpand(t *testing.T) {
	f := folder{t, t.TempDir()}
	for path, want := range map[string]string{
		"out-%Y.jsonl": "%Y is not filled in", "%Y%m%d/out.csv": "%Y is not", "out_%F_a.csv": "%F is not", "%{+yyyy}.csv": "%{+yyyy} is not",
		"{{ host }}.csv": "{{ host }} is not", "${HOME}/out.csv": "${HOME} is not", "~/out.csv": "'/home/me/out.csv'",
		"s3://b/k": "not to s3://", "file:///tmp/out.csv": "path = '/tmp/out.csv'", "https://example.com/in": "'webhook'",
	} {
		if _, err := f.tryOpen(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if made, _ := os.ReadDir(f.dir); len(made) > 0 {
		t.Errorf("%v was made", made)
	}
	for _, path := range []string{"100%done.csv", "a%20b.csv", "{node}/out.csv", "~out.csv"} {
		s, err := f.tryOpen(path)
		connectortest.Must(t, err)
		s.Close()
	}
}

func TestFileSinkIsConfined(t *testing.T) {
	f := folder{t, t.TempDir()}
	connectortest.Must(t, os.Mkdir(f.path("open"), 0o777))
	connectortest.Must(t, os.Symlink(f.path("outside.jsonl"), f.path("open/dangling.jsonl")))
	files, err := connector.AllowedFiles([]string{f.path("open")})
	connectortest.Must(t, err)
	defer files.Close()
	host := &connector.Host{Node: "shop", Files: files}
	for _, path := range []string{"../outside.jsonl", f.path("new/outside.jsonl"), "dangling.jsonl", "/dev/stdout"} {
		if _, err := connectors.OpenSink(host, connectortest.SinkOf("path", path), connectortest.TextSchema()); err == nil {
			t.Errorf("%s was opened", path)
		}
	}
	if entries, _ := os.ReadDir(f.dir); len(entries) != 1 {
		t.Errorf("something was made outside: %v", entries)
	}
	s, err := connectors.OpenSink(host, connectortest.SinkOf("path", "new/{node}.jsonl"), connectortest.TextSchema())
	connectortest.Must(t, err)
	defer s.Close()
	f.deliver(s, "a")
	f.want("open/new/shop.jsonl", `{"v":"a"}`+"\n")
}

func TestFileRepeatsOnlyWhenTheOldFileIsGone(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.write("out.csv", "v\nold\n")
	s := f.open()
	tr := connectortest.AttemptsAt(t, f.deliver(s, "aa bb", "cc"))
	tr.Again = true
	s.Close()
	s = f.open()
	_ = tr.Try(s, true, 3, 0)
	s.Close()
	connectortest.Must(t, os.Remove(f.path("out.csv")))
	_ = tr.Try(f.open(), true, 3, 3)
}
