package connector

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sinkOf(pairs ...string) spec.Sink {
	sink := spec.Sink{Name: "out", Options: spec.Options{}}
	for pair := range slices.Chunk(pairs, 2) {
		sink.Options[pair[0]] = pair[1]
	}
	return sink
}

func textSchema() batch.Schema { return batch.Schema{{Name: "v", Type: batch.Text}} }

// deliveryOf has a batch for each list of words.
func deliveryOf(id string, batches ...string) Delivery {
	return Delivery{ID: id, Batches: func(yield func(*batch.Batch, error) bool) {
		for _, words := range batches {
			rows := batch.New(textSchema())
			for word := range strings.FieldsSeq(words) {
				rows.Columns[0].AppendString(word)
				rows.Len++
			}
			if !yield(rows, nil) {
				return
			}
		}
	}}
}

// folder is a node that writes out.csv.
type folder struct {
	*testing.T
	dir string
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) tryOpen(path string) (Sink, error) {
	return OpenSink(&Host{Node: "shop", Files: AnyFiles(f.dir)}, sinkOf("path", path), textSchema())
}

func (f folder) open() Sink {
	f.Helper()
	s, err := f.tryOpen("out.csv")
	must(f.T, err)
	f.Cleanup(func() { s.Close() })
	return s
}

func (f folder) deliver(s Sink, batches ...string) Delivery {
	f.Helper()
	d := deliveryOf("id", batches...)
	var err error
	d.Mark, err = s.Mark()
	must(f.T, errors.Join(err, s.Write(f.Context(), d)))
	return d
}

// again completes a delivery after a restart.
func (f folder) again(d Delivery) {
	f.Helper()
	s := f.open()
	d.Again = true
	must(f.T, errors.Join(s.Write(f.Context(), d), s.Close()))
}

func (f folder) write(name, text string) { must(f.T, os.WriteFile(f.path(name), []byte(text), 0o666)) }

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
			must(t, os.Truncate(f.path("out.csv"), int64(size)))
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
	must(t, os.Rename(f.path("out.csv"), f.path("out.csv.1")))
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
					must(t, os.Rename(f.path("out.csv"), f.path("out.csv.1")))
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
		must(t, err)
		s.Close()
	}
}

func TestEveryFolderAboveANewFileIsSynced(t *testing.T) {
	files, err := AllowedFiles([]string{t.TempDir()})
	must(t, err)
	defer files.Close()
	must(t, files.makeFolder("a/b"))
	var synced []string
	files.syncFolders("a/b", func(folder *os.File) error {
		synced = append(synced, filepath.Clean(folder.Name()))
		return nil
	})
	if want := []string{files.Real("a/b"), files.Real("a"), files.Real(".")}; !slices.Equal(synced, want) {
		t.Errorf("synced %v, want %v", synced, want)
	}
}

func TestFileSinkIsConfined(t *testing.T) {
	f := folder{t, t.TempDir()}
	must(t, os.Mkdir(f.path("open"), 0o777))
	must(t, os.Symlink(f.path("outside.jsonl"), f.path("open/dangling.jsonl")))
	files, err := AllowedFiles([]string{f.path("open")})
	must(t, err)
	defer files.Close()
	host := &Host{Node: "shop", Files: files}
	for _, path := range []string{"../outside.jsonl", f.path("new/outside.jsonl"), "dangling.jsonl", "/dev/stdout"} {
		if _, err := OpenSink(host, sinkOf("path", path), textSchema()); err == nil {
			t.Errorf("%s was opened", path)
		}
	}
	if entries, _ := os.ReadDir(f.dir); len(entries) != 1 {
		t.Errorf("something was made outside: %v", entries)
	}
	s, err := OpenSink(host, sinkOf("path", "new/{node}.jsonl"), textSchema())
	must(t, err)
	defer s.Close()
	f.deliver(s, "a")
	f.want("open/new/shop.jsonl", `{"v":"a"}`+"\n")
}

// faltering takes a few bytes at each write.
type faltering struct{ strings.Builder }

func (w *faltering) Write(p []byte) (int, error) {
	n, _ := w.Builder.Write(p[:min(len(p), 3)])
	if n < len(p) {
		return n, errors.New("not now")
	}
	return n, nil
}

func TestStdoutRepeatsNothing(t *testing.T) {
	var out faltering
	s, err := OpenSink(&Host{Stdout: &out}, sinkOf("connector", "stdout", "format", "csv"), textSchema())
	must(t, err)
	for _, d := range []Delivery{deliveryOf("1", "aaaa bbbb", "cccc"), deliveryOf("2", "dddd")} {
		for s.Write(t.Context(), d) != nil {
			d.Again = true
		}
	}
	if want := "v\naaaa\nbbbb\ncccc\ndddd\n"; out.String() != want {
		t.Errorf("wrote %q", out.String())
	}
}
