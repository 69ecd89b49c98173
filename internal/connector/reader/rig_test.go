package reader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// generous is how long a test waits for what must happen.
const generous = time.Minute

// rig is a node with a folder.
type rig struct {
	*testing.T
	dir  string
	host *connector.Host
	hub  *Hub
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	r := &rig{T: t, dir: dir, host: &connector.Host{Node: "shop", Files: connector.AnyFiles(dir)}}
	r.hub = NewHub(r.host)
	t.Cleanup(func() { r.hub.Close() })
	return r
}

// inBubble runs a test on a simulated clock, which starts at the real time so that it agrees with files' times.
func inBubble(t *testing.T, test func(*rig)) {
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		r := newRig(t)
		r.hub.watcher.disabled = true
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) add(name, text string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
	file, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	r.must(err)
	_, err = file.WriteString(text)
	r.must(errors.Join(err, file.Close()))
}

func (r *rig) content(name string) string {
	data, err := os.ReadFile(r.path(name))
	r.must(err)
	return string(data)
}

func (r *rig) rename(from, to string) { r.must(os.Rename(r.path(from), r.path(to))) }
func (r *rig) remove(name string)     { r.must(os.Remove(r.path(name))) }
func (r *rig) truncate(name string)   { r.must(os.Truncate(r.path(name), 0)) }

func (r *rig) copyTruncate(name, to string) {
	r.add(to, r.content(name))
	r.truncate(name)
}

func (r *rig) compress(name, to string) {
	r.add(to, zipped(r.content(name)))
	r.remove(name)
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func options(pairs ...string) spec.Options {
	o := spec.Options{}
	for pair := range slices.Chunk(pairs, 2) {
		o[pair[0]] = pair[1]
	}
	return o
}

// lines is a source of one text column.
func lines(path string, more ...string) spec.Source {
	return spec.Source{Name: "s", Options: options(append([]string{"path", path, "format", "lines"}, more...)...)}
}

func followed(path string, more ...string) spec.Source {
	return lines(path, append(more, "follow", "true")...)
}

// events is a JSON source with a watermark.
func events(allowance time.Duration, more ...string) spec.Source {
	return spec.Source{
		Name: "s", Columns: batch.Schema{{Name: "v", Type: batch.Text}, {Name: "ts", Type: batch.Timestamp}},
		Watermark: &spec.Watermark{Column: "ts", Allowance: allowance}, Options: options(append([]string{"format", "json"}, more...)...),
	}
}

func event(v string, at time.Time) string {
	return fmt.Sprintf(`{"v":%q,"ts":%q}`+"\n", v, at.UTC().Format(time.RFC3339Nano))
}

func second(n int64) time.Time { return time.Unix(n, 0) }

// tap is a query's view of a source, across restarts.
type tap struct {
	*rig
	*Reader
	cursor string
	source spec.Source
	// values has the first column as text, and marks, times, origins and numbers what came with each.
	values, origins []string
	marks, numbers  []int64
	times           []int64
	rejects         []batch.Reject
	said            []string
	losses          []int64
	repeated        int64
	watermark       int64
	over            bool
	saved           []byte
}

func (r *rig) open(source spec.Source) *tap {
	r.Helper()
	return r.openAs("q", source)
}

func (r *rig) openAs(cursor string, source spec.Source) *tap {
	r.Helper()
	source, err := Check(source, Defaults{})
	r.must(err)
	t := &tap{rig: r, cursor: cursor, source: source, watermark: batch.MinTime}
	t.start()
	r.Cleanup(func() { t.Close() })
	return t
}

func (t *tap) start() {
	t.Helper()
	var err error
	t.Reader, err = t.hub.Open(t.cursor, t.source, Start{Checkpoint: t.saved, Watermark: batch.MinTime})
	t.must(err)
}

func (t *tap) stop() {
	t.saved = t.Checkpoint()
	t.Committed(t.saved)
	t.Close()
}

// next takes one step, and reports false if ctx or the input has ended.
func (t *tap) next(ctx context.Context) bool {
	t.Helper()
	step, err := t.Next(ctx)
	if t.over = errors.Is(err, io.EOF); t.over || err != nil && ctx.Err() != nil {
		return false
	}
	t.must(err)
	if step.Watermark < t.watermark {
		t.Fatalf("the watermark went back from %d to %d", t.watermark, step.Watermark)
	}
	for i := range step.Chunk.Rows.Len {
		if column := &step.Chunk.Rows.Columns[0]; column.Type.IsBytes() {
			t.values = append(t.values, string(column.At(i)))
		} else {
			t.values = append(t.values, fmt.Sprint(column.Ints[i]))
		}
		t.origins = append(t.origins, step.Chunk.Origin)
	}
	if column := t.clock.column; column >= 0 {
		t.times = append(t.times, step.Chunk.Rows.Columns[column].Ints...)
	}
	t.marks, t.numbers = append(t.marks, step.Chunk.Watermarks...), append(t.numbers, step.Chunk.Lines...)
	t.rejects, t.said, t.watermark = append(t.rejects, step.Chunk.Rejects...), slices.Concat(t.said, step.Warnings, step.Hints), step.Watermark
	t.repeated += step.Repeated
	if step.Lost != 0 {
		t.losses = append(t.losses, step.Lost)
	}
	return true
}

// run reads for a while, or to the end.
func (t *tap) run(d time.Duration) *tap {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for t.next(ctx) {
	}
	return t
}

func (t *tap) until(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(generous); !holds(); t.run(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: has %d rows, %+v, said %q", what, len(t.values), t.Condition(), t.said)
		}
	}
}

func (t *tap) await(rows int) {
	t.Helper()
	t.until(fmt.Sprint(rows, " rows"), func() bool { return len(t.values) >= rows })
}

// want checks all values so far, and that none was rejected or lost.
func (t *tap) want(values string) {
	t.Helper()
	t.wantValues(values)
	if len(t.rejects)+len(t.losses) > 0 {
		t.Fatalf("rejected %v, lost %v, said %q", t.rejects, t.losses, t.said)
	}
}

func (t *tap) wantValues(values string) {
	t.Helper()
	if got := strings.Join(t.values, " "); got != values {
		same := 0
		for same < min(len(got), len(values)) && got[same] == values[same] {
			same++
		}
		from := max(0, same-60)
		t.Fatalf("of %d rows, from byte %d: read %.200q, want %.200q; said %q", len(t.values), from, got[from:], values[from:], t.said)
	}
}

func (t *tap) wantSaid(part string) {
	t.Helper()
	if !strings.Contains(strings.Join(t.said, "\n"), part) {
		t.Fatalf("said %q, want %q", t.said, part)
	}
}

// numbered returns the lines from one number up to another, and how a tap shows them.
func numbered(from, to int) (text, shown string) {
	var all []string
	for i := from; i < to; i++ {
		all = append(all, fmt.Sprintf("row-%07d-%s", i, strings.Repeat("x", i%50)))
	}
	return strings.Join(all, "\n") + "\n", strings.Join(all, " ")
}
