package file_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/file"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestCoresAndRestartsChangeNoResult(t *testing.T) {
	r := connectortest.NewFolder(t)
	var text strings.Builder
	for i := range int64(30_000) {
		if text.WriteString(connectortest.Event(fmt.Sprint(i), connectortest.Second(i+i%7))); i%1000 == 0 {
			text.WriteString("{broken\n\n")
		}
	}
	r.Add("a.jsonl", text.String())
	r.Add("a.jsonl.gz", connectortest.Zipped(text.String()))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := r.Open(connectortest.Events(time.Second, "path", "a.jsonl")).For(connectortest.Generous)
	if len(want.Values) != 30_000 || len(want.Rejects) != 30 || want.Rejects[29].Line != 29_060 || want.Numbers[29_999] != 30_060 {
		t.Fatalf("%d rows, and the rejects %v", len(want.Values), want.Rejects)
	}
	runtime.GOMAXPROCS(4)
	for _, path := range []string{"a.jsonl", "a.jsonl.gz"} {
		got := r.Open(connectortest.Events(time.Second, "path", path))
		for steps := 1; got.Step(t.Context()); steps++ {
			if steps%2 == 0 && got.Watermark < batch.MaxTime {
				got.Stop()
				got.Resume()
			}
		}
		if !slices.Equal(got.Values, want.Values) || !slices.Equal(got.Marks, want.Marks) ||
			!slices.Equal(got.Numbers, want.Numbers) || !slices.Equal(got.Rejects, want.Rejects) {
			t.Errorf("%s reads otherwise on four cores", path)
		}
	}
}

func TestCancelledNextLosesNothing(t *testing.T) {
	r := connectortest.NewFolder(t)
	text, shown := connectortest.Numbered(0, 50_000)
	r.Add("a.log", text)
	s := r.Open(connectortest.Lines("a.log"))
	s.Close()
	var mu sync.Mutex
	calls, cancel := 0, func() {}
	var err error
	s.Reader, err = r.Readers.Open("q", s.Source, reader.Start{Watermark: batch.MinTime, Run: func(ctx context.Context, work func()) error {
		mu.Lock()
		if calls++; calls%2 == 1 {
			cancel()
		}
		mu.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		work()
		return nil
	}})
	r.Must(err)
	for !s.Over {
		ctx, stop := context.WithCancel(t.Context())
		mu.Lock()
		cancel = stop
		mu.Unlock()
		s.Step(ctx)
		stop()
	}
	if s.Want(shown); calls == 0 {
		t.Error("decoding did not go through Run")
	}
}

func TestManyFilesAdvanceTogetherWithFewOpen(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := connectortest.NewFolder(t)
	const files, rows = file.MaxOpen + 4, 100
	var text strings.Builder
	for i := range int64(rows) {
		text.WriteString(connectortest.Event(strings.Repeat("x", 10_000), connectortest.Second(i)))
	}
	for i := range files {
		r.Add(fmt.Sprint(i, ".jsonl"), text.String())
	}
	s, total := r.Open(connectortest.Events(0, "path", "*.jsonl")), 0
	for s.Step(t.Context()) {
		if _, open := file.Counts(s.Reader); open > file.MaxOpen {
			t.Fatalf("%d files are open", open)
		}
		if total, s.Values = total+len(s.Values), nil; total > files*rows*3/4 && s.Watermark < rows/2*1e9 {
			t.Fatalf("after %d rows the watermark is at %d", total, s.Watermark)
		}
	}
	if total != files*rows {
		t.Errorf("read %d rows", total)
	}
}

func TestLongLines(t *testing.T) {
	r := connectortest.NewFolder(t)
	long := strings.Repeat("y", 3*reader.BlockSize)
	r.Add("a.log", "a\n"+long+"\n"+strings.Repeat("x", format.MaxBuffer+reader.BlockSize+1)+"\nb")
	s := r.Open(connectortest.Lines("a.log"))
	for s.Step(t.Context()) && s.Watermark < batch.MaxTime {
		s.Stop()
		s.Resume()
	}
	if s.WantValues("a " + long + " b"); len(s.Rejects) != 1 || s.Rejects[0].Line != 3 || s.Numbers[2] != 4 {
		t.Errorf("%d rejects; lines %v", len(s.Rejects), s.Numbers)
	}
}

func TestObjectsInsideALongElementAreNotRows(t *testing.T) {
	const nested = `{"v":"nested","s":"\"}}"},`
	for _, size := range []int{format.MaxRecord, format.MaxBuffer + 2*reader.BlockSize} {
		r := connectortest.NewFolder(t)
		r.Add("a.json", "[{\"v\":\"a\"},\n{\"all\":["+strings.Repeat(nested, size/len(nested)+99)+`{}]},{"v":"b"}]`)
		s := r.Open(spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: connectortest.Options("path", "a.json", "format", "json")})
		for s.Step(t.Context()) && s.Watermark < batch.MaxTime {
			s.Stop()
			s.Resume()
		}
		if s.WantValues("a b"); len(s.Rejects) != 1 || s.Rejects[0].Line != 2 {
			t.Errorf("an element of %d bytes: %d rejects, on lines from %v", size, len(s.Rejects), s.Rejects[:min(1, len(s.Rejects))])
		}
	}
}

func TestLayoutOutlastsARestart(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		wide := func(text string) (out string) {
			for _, unit := range utf16.Encode([]rune(text)) {
				out += string([]byte{byte(unit), byte(unit >> 8)})
			}
			return out
		}
		r.Add("t.csv", wide("\ufeffn;v\r\n1;\"é\r\n"))
		source := spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: connectortest.Options("path", "t.csv", "format", "csv", "follow", "true")}
		s := r.Open(source)
		for _, part := range []string{"a\"\r\n", "2;b\r\n"} {
			s.For(time.Second).Stop()
			r.Add("t.csv", wide(part))
			s.Resume()
		}
		s.For(time.Second).Want("é\r\na b")
	})
}

func TestCutShortGzipFails(t *testing.T) {
	r := connectortest.NewFolder(t)
	text, _ := connectortest.Numbered(0, 20_000)
	r.Add("a.log.gz", connectortest.Zipped(text)[:20_000])
	s := r.Open(connectortest.Lines("a.log.gz"))
	for {
		step, err := s.Next(t.Context())
		if err != nil {
			if !strings.Contains(err.Error(), "a.log.gz: the compressed data is damaged or cut short") {
				t.Fatal(err)
			}
			return
		}
		if rows := step.Chunk.Rows; !strings.Contains(text, string(rows.Columns[0].At(rows.Len-1))+"\n") {
			t.Fatal("a part of a line became a row")
		}
	}
}

func TestColumnThatNeverAppears(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", `{"v":"a","time":1}`+"\n")
		for _, follow := range []string{"false", "true"} {
			s := r.Open(connectortest.Events(0, "path", "a.jsonl", "follow", follow)).For(20 * time.Second)
			if s.WantSaid("the column ts of s"); len(s.Said) != 1 {
				r.Errorf("said %q", s.Said)
			}
		}
	})
}

func TestPathsAreConfined(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("private.log", "hidden\n")
	r.Add("open/ok.log", "shown\n")
	r.Add("open/data/key.log", "hidden\n")
	r.Must(os.Symlink(r.Path("private.log"), r.Path("open/out.log")))
	r.Must(os.Symlink("..", r.Path("open/up")))
	r.Must(os.Symlink(r.Path("open/ok.log"), r.Path("open/in.log")))
	var err error
	r.Host.Files, err = connector.AllowedFiles([]string{r.Path("open")})
	r.Must(err)
	defer r.Host.Files.Close()
	r.Host.Files.Deny(r.Path("open/data"))
	for _, path := range []string{"../private.log", r.Path("private.log"), "out.log", "up/private.log", "../*.log", "o*.log", "../absent", "data/key.log"} {
		for _, follow := range []string{"false", "true"} {
			source, err := connectors.CheckSource(connectortest.Lines(path, "follow", follow), reader.Defaults{})
			r.Must(err)
			if _, err := r.Readers.Detect(t.Context(), source); !errors.Is(err, connector.ErrNotAllowed) {
				t.Errorf("detecting %s: %v", path, err)
			}
		}
	}
	r.Open(connectortest.Lines("in.log")).For(connectortest.Generous).Want("shown")
	s := r.Open(connectortest.Followed("o*.log"))
	s.Await(1)
	if s.Want("shown"); s.Condition().State != reader.Unreadable {
		t.Errorf("with a link that leads out, it is %+v", s.Condition())
	}
}

func TestDetect(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("1.jsonl", "")
	r.Add("2.jsonl", `{"a":1}`+"\n")
	r.Add("3.jsonl.gz", connectortest.Zipped(`{"a":1.5,"b":"x"}`+"\n"))
	detect := func(more ...string) (reader.Detection, error) {
		source, err := connectors.CheckSource(spec.Source{Name: "s", Options: connectortest.Options(more...)}, reader.Defaults{})
		r.Must(err)
		return r.Readers.Detect(t.Context(), source)
	}
	got, err := detect("path", "*.jsonl*")
	r.Must(err)
	if want := (batch.Schema{{Name: "a", Type: batch.Double}, {Name: "b", Type: batch.Text}}); !slices.Equal(got.Source.Columns, want) || got.Source.Options["format"] != "json" {
		t.Errorf("detected %+v", got)
	}
	if _, err := detect("path", "absent.csv"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.csv") {
		t.Errorf("a missing file: %v", err)
	}
	nothing, err := detect("path", "absent.csv", "follow", "true")
	r.Must(err)
	for _, pair := range [][2]reader.Detection{{nothing, got}, {got, nothing}} {
		if wide, err := reader.Widen(pair[0], pair[1]); err != nil || !reflect.DeepEqual(wide, got) {
			t.Errorf("widened to %+v, %v", wide, err)
		}
	}
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("a.log", "a\n")
	s := r.Open(connectortest.Followed("a.log"))
	s.Await(1)
	checkpoint := s.Checkpoint()
	for n := range checkpoint {
		if _, err := r.Readers.Open("q", s.Source, reader.Start{Checkpoint: checkpoint[:n]}); err == nil {
			t.Fatalf("%d of %d bytes were accepted", n, len(checkpoint))
		}
	}
}

func BenchmarkReadJSON(b *testing.B) {
	dir := b.TempDir()
	var text strings.Builder
	for i := range int64(200_000) {
		text.WriteString(connectortest.Event(strings.Repeat("x", 150), connectortest.Second(i)))
	}
	if err := os.WriteFile(dir+"/a.jsonl", []byte(text.String()), 0o666); err != nil {
		b.Fatal(err)
	}
	readers := connectors.NewReaders(&connector.Host{Files: connector.AnyFiles(dir)})
	b.SetBytes(int64(text.Len()))
	b.ReportAllocs()
	for b.Loop() {
		r, err := readers.Open("q", connectortest.Events(0, "path", "a.jsonl"), reader.Start{Watermark: batch.MinTime})
		for err == nil {
			_, err = r.Next(b.Context())
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
		r.Close()
	}
}
