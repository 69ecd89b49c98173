package reader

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
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestCoresAndRestartsChangeNoResult(t *testing.T) {
	r := newRig(t)
	var text strings.Builder
	for i := range int64(30_000) {
		if text.WriteString(event(fmt.Sprint(i), second(i+i%7))); i%1000 == 0 {
			text.WriteString("{broken\n\n")
		}
	}
	r.add("a.jsonl", text.String())
	r.add("a.jsonl.gz", zipped(text.String()))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want := r.open(events(time.Second, "path", "a.jsonl")).run(generous)
	if len(want.values) != 30_000 || len(want.rejects) != 30 || want.rejects[29].Line != 29_060 || want.numbers[29_999] != 30_060 {
		t.Fatalf("%d rows, and the rejects %v", len(want.values), want.rejects)
	}
	runtime.GOMAXPROCS(4)
	for _, path := range []string{"a.jsonl", "a.jsonl.gz"} {
		got := r.open(events(time.Second, "path", path))
		for steps := 1; got.next(t.Context()); steps++ {
			if steps%2 == 0 && got.watermark < batch.MaxTime {
				got.stop()
				got.start()
			}
		}
		if !slices.Equal(got.values, want.values) || !slices.Equal(got.marks, want.marks) ||
			!slices.Equal(got.numbers, want.numbers) || !slices.Equal(got.rejects, want.rejects) {
			t.Errorf("%s reads otherwise on four cores", path)
		}
	}
}

func TestCancelledNextLosesNothing(t *testing.T) {
	r := newRig(t)
	text, shown := numbered(0, 50_000)
	r.add("a.log", text)
	s := r.open(lines("a.log"))
	s.Close()
	var mu sync.Mutex
	calls, cancel := 0, func() {}
	var err error
	s.Reader, err = r.hub.Open("q", s.source, Start{Watermark: batch.MinTime, Run: func(ctx context.Context, work func()) error {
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
	r.must(err)
	for !s.over {
		ctx, stop := context.WithCancel(t.Context())
		mu.Lock()
		cancel = stop
		mu.Unlock()
		s.next(ctx)
		stop()
	}
	if s.want(shown); calls == 0 {
		t.Error("decoding did not go through Run")
	}
}

func TestManyFilesAdvanceTogetherWithFewOpen(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t)
	const files, rows = maxOpen + 4, 100
	var text strings.Builder
	for i := range int64(rows) {
		text.WriteString(event(strings.Repeat("x", 10_000), second(i)))
	}
	for i := range files {
		r.add(fmt.Sprint(i, ".jsonl"), text.String())
	}
	s, total := r.open(events(0, "path", "*.jsonl")), 0
	for s.next(t.Context()) {
		if open := len(s.input.(*fileInput).open); open > maxOpen {
			t.Fatalf("%d files are open", open)
		}
		if total, s.values = total+len(s.values), nil; total > files*rows*3/4 && s.watermark < rows/2*1e9 {
			t.Fatalf("after %d rows the watermark is at %d", total, s.watermark)
		}
	}
	if total != files*rows {
		t.Errorf("read %d rows", total)
	}
}

func TestLongLines(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("y", 3*blockSize)
	r.add("a.log", "a\n"+long+"\n"+strings.Repeat("x", format.MaxBuffer+blockSize+1)+"\nb")
	s := r.open(lines("a.log"))
	for s.next(t.Context()) && s.watermark < batch.MaxTime {
		s.stop()
		s.start()
	}
	if s.wantValues("a " + long + " b"); len(s.rejects) != 1 || s.rejects[0].Line != 3 || s.numbers[2] != 4 {
		t.Errorf("%d rejects; lines %v", len(s.rejects), s.numbers)
	}
}

func TestObjectsInsideALongElementAreNotRows(t *testing.T) {
	const nested = `{"v":"nested","s":"\"}}"},`
	for _, size := range []int{format.MaxRecord, format.MaxBuffer + 2*blockSize} {
		r := newRig(t)
		r.add("a.json", "[{\"v\":\"a\"},\n{\"all\":["+strings.Repeat(nested, size/len(nested)+99)+`{}]},{"v":"b"}]`)
		s := r.open(spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: options("path", "a.json", "format", "json")})
		for s.next(t.Context()) && s.watermark < batch.MaxTime {
			s.stop()
			s.start()
		}
		if s.wantValues("a b"); len(s.rejects) != 1 || s.rejects[0].Line != 2 {
			t.Errorf("an element of %d bytes: %d rejects, on lines from %v", size, len(s.rejects), s.rejects[:min(1, len(s.rejects))])
		}
	}
}

func TestLayoutOutlastsARestart(t *testing.T) {
	inBubble(t, func(r *rig) {
		wide := func(text string) (out string) {
			for _, unit := range utf16.Encode([]rune(text)) {
				out += string([]byte{byte(unit), byte(unit >> 8)})
			}
			return out
		}
		r.add("t.csv", wide("\ufeffn;v\r\n1;\"é\r\n"))
		source := spec.Source{Columns: batch.Schema{{Name: "v", Type: batch.Text}}, Options: options("path", "t.csv", "format", "csv", "follow", "true")}
		s := r.open(source)
		for _, part := range []string{"a\"\r\n", "2;b\r\n"} {
			s.run(time.Second).stop()
			r.add("t.csv", wide(part))
			s.start()
		}
		s.run(time.Second).want("é\r\na b")
	})
}

func TestCutShortGzipFails(t *testing.T) {
	r := newRig(t)
	text, _ := numbered(0, 20_000)
	r.add("a.log.gz", zipped(text)[:20_000])
	s := r.open(lines("a.log.gz"))
	for {
		step, err := s.Next(t.Context())
		if err != nil {
			if !strings.Contains(err.Error(), "a.log.gz: the gzip data is damaged or cut short") {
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
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", `{"v":"a","time":1}`+"\n")
		for _, follow := range []string{"false", "true"} {
			s := r.open(events(0, "path", "a.jsonl", "follow", follow)).run(2 * patience)
			if s.wantSaid("the column ts of s"); len(s.said) != 1 {
				r.Errorf("said %q", s.said)
			}
		}
	})
}

func TestPathsAreConfined(t *testing.T) {
	r := newRig(t)
	r.add("private.log", "hidden\n")
	r.add("open/ok.log", "shown\n")
	r.add("open/data/key.log", "hidden\n")
	r.must(os.Symlink(r.path("private.log"), r.path("open/out.log")))
	r.must(os.Symlink("..", r.path("open/up")))
	r.must(os.Symlink(r.path("open/ok.log"), r.path("open/in.log")))
	var err error
	r.host.Files, err = connector.AllowedFiles([]string{r.path("open")})
	r.must(err)
	defer r.host.Files.Close()
	r.host.Files.Deny(r.path("open/data"))
	for _, path := range []string{"../private.log", r.path("private.log"), "out.log", "up/private.log", "../*.log", "o*.log", "../absent", "data/key.log"} {
		for _, follow := range []string{"false", "true"} {
			source, err := Check(lines(path, "follow", follow), Defaults{})
			r.must(err)
			if _, err := r.hub.Detect(t.Context(), source); !errors.Is(err, connector.ErrNotAllowed) {
				t.Errorf("detecting %s: %v", path, err)
			}
		}
	}
	r.open(lines("in.log")).run(generous).want("shown")
	s := r.open(followed("o*.log"))
	s.await(1)
	if s.want("shown"); s.Condition().State != Unreadable {
		t.Errorf("with a link that leads out, it is %+v", s.Condition())
	}
}

func TestDetect(t *testing.T) {
	r := newRig(t)
	r.add("1.jsonl", "")
	r.add("2.jsonl", `{"a":1}`+"\n")
	r.add("3.jsonl.gz", zipped(`{"a":1.5,"b":"x"}`+"\n"))
	detect := func(more ...string) (Detection, error) {
		source, err := Check(spec.Source{Name: "s", Options: options(more...)}, Defaults{})
		r.must(err)
		return r.hub.Detect(t.Context(), source)
	}
	got, err := detect("path", "*.jsonl*")
	r.must(err)
	if want := (batch.Schema{{Name: "a", Type: batch.Double}, {Name: "b", Type: batch.Text}}); !slices.Equal(got.Source.Columns, want) || got.Source.Options["format"] != "json" {
		t.Errorf("detected %+v", got)
	}
	if _, err := detect("path", "absent.csv"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "absent.csv") {
		t.Errorf("a missing file: %v", err)
	}
	nothing, err := detect("path", "absent.csv", "follow", "true")
	r.must(err)
	for _, pair := range [][2]Detection{{nothing, got}, {got, nothing}} {
		if wide, err := Widen(pair[0], pair[1]); err != nil || !reflect.DeepEqual(wide, got) {
			t.Errorf("widened to %+v, %v", wide, err)
		}
	}
}

func TestCheck(t *testing.T) {
	got, err := Check(spec.Source{Options: options("path", "a.log", "format", "combined")}, Defaults{Follow: true, Latest: true})
	if err != nil || !got.Endless || got.Options["start"] != "latest" || got.Columns.Index("status") < 0 {
		t.Errorf("checked as %+v, %v", got, err)
	}
	if again, err := Check(got, Defaults{}); err != nil || !reflect.DeepEqual(again, got) {
		t.Errorf("the defaults were not frozen: %+v, %v", again, err)
	}
	for _, c := range []struct {
		key, message string
		options      spec.Options
	}{
		{"folow", "did you mean follow?", options("path", "a", "folow", "true")},
		{"connector", "did you mean kafka?", options("connector", "kafak", "topic", "t")},
		{"path", "missing", options()},
		{"path", "unclosed", options("path", "a[.log")},
		{"rate", "above zero", options("path", "a", "rate", "0")},
		{"mode", "missing", options("connector", "socket", "address", "127.0.0.1:5514")},
		{"address", "token_secret", options("connector", "http", "address", ":8080")},
		{"topic", "stands alone", options("connector", "mqtt", "url", "tcp://localhost", "topic", "a/#/b")},
		{"password", "password_secret", options("connector", "mqtt", "url", "tcp://localhost", "topic", "t", "password", "hunter2")},
		{"url", "password_secret", options("connector", "mqtt", "url", "tcp://me:hunter2@localhost", "topic", "t")},
		{"servers", "password_secret", options("connector", "nats", "servers", "localhost:1,hunter2@localhost:2", "subject", "t")},
	} {
		_, err := Check(spec.Source{Options: c.options}, Defaults{})
		if fault, ok := errors.AsType[*spec.OptionError](err); !ok || fault.Key != c.key || !strings.Contains(fault.Message, c.message) || strings.Contains(fault.Message, "hunter2") {
			t.Errorf("%v: %#v", c.options, err)
		}
	}
}

func TestDamagedCheckpointIsRefused(t *testing.T) {
	r := newRig(t)
	r.add("a.log", "a\n")
	s := r.open(followed("a.log"))
	s.await(1)
	checkpoint := s.Checkpoint()
	for n := range checkpoint {
		if _, err := r.hub.Open("q", s.source, Start{Checkpoint: checkpoint[:n]}); err == nil {
			t.Fatalf("%d of %d bytes were accepted", n, len(checkpoint))
		}
	}
}

func TestReadTable(t *testing.T) {
	r := newRig(t)
	r.add("t.csv", "id,name\n1,a\n2,b")
	source := spec.Source{Name: "t", Options: options("path", "t.csv", "follow", "true")}
	if table, err := r.hub.ReadTable(t.Context(), source); err != nil || table.Len != 2 || string(table.Columns[1].At(1)) != "b" {
		t.Errorf("read %+v, %v", table, err)
	}
	r.add("t.csv", "\nx,c\n")
	source.Columns = batch.Schema{{Name: "id", Type: batch.BigInt}}
	if _, err := r.hub.ReadTable(t.Context(), source); err == nil || !strings.Contains(err.Error(), "t.csv:4") {
		t.Errorf("a bad row: %v", err)
	}
}

func TestStdinIsDetectedAndShared(t *testing.T) {
	r := newRig(t)
	padding, rows := strings.Repeat("x", 1000), 2*pipeSize/1000
	var text strings.Builder
	text.WriteString("n,padding\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,%s\n", i, padding)
	}
	r.host.Stdin = iotest.HalfReader(strings.NewReader(zipped(text.String())))
	source, err := Check(spec.Source{Options: options("path", "-")}, Defaults{Follow: true})
	r.must(err)
	found, err := r.hub.Detect(t.Context(), source)
	r.must(err)
	source = found.Source
	taps := []*tap{r.open(source), r.open(source)}
	var readers sync.WaitGroup
	for _, s := range taps {
		readers.Go(func() { s.run(generous) })
	}
	readers.Wait()
	for _, s := range taps {
		if !s.over || len(s.values) != rows || s.values[rows-1] != fmt.Sprint(rows-1) {
			t.Errorf("read %d of %d rows", len(s.values), rows)
		}
	}
}

func TestStdinCanBeReadOnlyOnce(t *testing.T) {
	r := newRig(t)
	r.host.Stdin = strings.NewReader(strings.Repeat(strings.Repeat("x", 1000)+"\n", 2*pipeSize/1000))
	r.open(lines("-")).run(generous)
	if _, err := r.open(lines("-")).Next(t.Context()); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("a query that comes too late: %v", err)
	}
}

func TestSlowStdinGivesRowsAsTheyCome(t *testing.T) {
	inBubble(t, func(r *rig) {
		in, out := io.Pipe()
		r.host.Stdin = in
		s := r.open(spec.Source{Options: options("connector", "stdin", "format", "lines")})
		_, _ = io.WriteString(out, "a\nb")
		s.run(time.Millisecond).want("a")
		out.Close()
		if s.run(time.Millisecond).want("a b"); !s.over {
			r.Error("it has not ended")
		}
	})
}

func TestGenerator(t *testing.T) {
	inBubble(t, func(r *rig) {
		finite := events(0, "connector", "generator", "message_count", "10000", "cardinality", "5")
		want, got := r.open(finite).run(generous), r.open(finite)
		got.next(r.Context())
		got.stop()
		got.start()
		got.run(generous).want(strings.Join(want.values, " "))
		if keys := slices.Compact(slices.Sorted(slices.Values(want.values))); len(want.values) != 10_000 || strings.Join(keys, " ") != "v-0 v-1 v-2 v-3 v-4" {
			r.Errorf("%d rows with the keys %v", len(want.values), keys)
		}
		live := r.open(spec.Source{Watermark: &spec.Watermark{Column: "time"}, Options: options("connector", "generator", "rate", "2")})
		live.run(2100 * time.Millisecond).want("0 1 2 3 4")
		live.wantWatermark(time.Now().Add(-time.Second), time.Now())
	})
}

func BenchmarkReadJSON(b *testing.B) {
	dir := b.TempDir()
	var text strings.Builder
	for i := range int64(200_000) {
		text.WriteString(event(strings.Repeat("x", 150), second(i)))
	}
	if err := os.WriteFile(dir+"/a.jsonl", []byte(text.String()), 0o666); err != nil {
		b.Fatal(err)
	}
	hub := NewHub(&connector.Host{Files: connector.AnyFiles(dir)})
	b.SetBytes(int64(text.Len()))
	b.ReportAllocs()
	for b.Loop() {
		r, err := hub.Open("q", events(0, "path", "a.jsonl"), Start{Watermark: batch.MinTime})
		for err == nil {
			_, err = r.Next(b.Context())
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
		r.Close()
	}
}
