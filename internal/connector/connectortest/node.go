// Package connectortest has what the connectors' tests share. The contracts that all of them pass are the tests of package
// connectors.
package connectortest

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
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (r *Node) Detect(more ...string) reader.Detection {
	r.Helper()
	source, err := connectors.CheckSource(spec.Source{Name: "s", Options: Options(more...)}, reader.Defaults{})
	r.Must(err)
	found, err := r.Readers.Detect(r.Context(), source)
	r.Must(err)
	return found
}

func (r *Node) WantColumns(found reader.Detection, want string) {
	r.Helper()
	if got := fmt.Sprint(found.Source.Columns); got != want {
		r.Errorf("detected %s, want %s", got, want)
	}
}

// Restart stops the node, does something while it is away, and starts it again.
func (t *Query) Restart(meanwhile func()) {
	t.Helper()
	t.Stop()
	t.Halt()
	meanwhile()
	t.Boot()
	t.Resume()
	t.Connected()
}

func (t *Query) WantLosses(losses ...int64) {
	t.Helper()
	if !slices.Equal(t.Losses, losses) {
		t.Fatalf("lost %v, want %v; said %q", t.Losses, losses, t.Said)
	}
}

// Deliver writes one delivery several times over, and returns the last error and report.
func (r *Node) Deliver(n int, sink []string, values ...string) (last connector.Progress, err error) {
	rows := textRows(values)
	out, err := connectors.OpenSink(r.Host, spec.Sink{Name: "out", Options: Options(sink...)}, batch.Schema{{Name: "v", Type: batch.Text}})
	r.Must(err)
	defer out.Close()
	for i := range n {
		err = out.Write(r.Context(), connector.Delivery{
			ID: "1", Again: i > 0, Report: func(p connector.Progress) { last = p },
			Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) },
		})
	}
	return last, err
}

const (
	// Generous is how long a test waits for what must happen.
	Generous = 3 * time.Minute
	// Brief is a timeout that a test waits out. It still outlasts the pauses of a busy machine.
	Brief = 2500 * time.Millisecond
	// SlowLink is the bytes a second at which 50 kB take that long.
	SlowLink = 20_000
)

// Node is a node with a folder.
type Node struct {
	*testing.T
	Dir     string
	Host    *connector.Host
	Readers *connectors.Readers
	// simulated says that the clock is not the one by which the system stamps files.
	simulated bool
}

func NewFolder(t *testing.T) *Node {
	dir := t.TempDir()
	r := &Node{T: t, Dir: dir, Host: &connector.Host{Node: "shop", Files: connector.AnyFiles(dir)}}
	r.Readers = connectors.NewReaders(r.Host)
	t.Cleanup(func() { r.Readers.Close() })
	return r
}

// InBubble runs a test on a simulated clock, by which the node's files are stamped too. It starts so far ahead that however
// long the machine pauses, no file is born in the future.
func InBubble(t *testing.T, test func(*Node)) {
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now) + Generous)
		r := NewFolder(t)
		r.simulated = true
		r.Readers.Files.Poll()
		test(r)
	})
}

func (r *Node) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *Node) Path(name string) string { return filepath.Join(r.Dir, name) }

func (r *Node) Add(name, text string) {
	r.Helper()
	r.Must(os.MkdirAll(filepath.Dir(r.Path(name)), 0o777))
	file, err := os.OpenFile(r.Path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	r.Must(err)
	_, err = file.WriteString(text)
	r.Must(errors.Join(err, file.Close()))
	r.stamp(name)
}

func (r *Node) stamp(name string) {
	if r.simulated {
		r.Must(os.Chtimes(r.Path(name), time.Time{}, time.Now()))
	}
}

func (r *Node) Content(name string) string {
	data, err := os.ReadFile(r.Path(name))
	r.Must(err)
	return string(data)
}

func (r *Node) Rename(from, to string) { r.Must(os.Rename(r.Path(from), r.Path(to))) }
func (r *Node) Remove(name string)     { r.Must(os.Remove(r.Path(name))) }

func (r *Node) Truncate(name string) {
	r.Must(os.Truncate(r.Path(name), 0))
	r.stamp(name)
}

func (r *Node) CopyTruncate(name, to string) {
	r.Add(to, r.Content(name))
	r.Truncate(name)
}

func (r *Node) Compress(name, to string) {
	r.Add(to, Zipped(r.Content(name)))
	r.Remove(name)
}

func Zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func Options(pairs ...string) spec.Options {
	o := spec.Options{}
	for pair := range slices.Chunk(pairs, 2) {
		o[pair[0]] = pair[1]
	}
	return o
}

// Lines is a source of one text column.
func Lines(path string, more ...string) spec.Source {
	return spec.Source{Name: "s", Options: Options(append([]string{"path", path, "format", "lines"}, more...)...)}
}

func Followed(path string, more ...string) spec.Source {
	return Lines(path, append(more, "follow", "true")...)
}

// Events is a JSON source with a watermark.
func Events(allowance time.Duration, more ...string) spec.Source {
	return spec.Source{
		Name: "s", Columns: batch.Schema{{Name: "v", Type: batch.Text}, {Name: "ts", Type: batch.Timestamp}},
		Watermark: &spec.Watermark{Column: "ts", Allowance: allowance}, Options: Options(append([]string{"format", "json"}, more...)...),
	}
}

func Event(v string, at time.Time) string {
	return fmt.Sprintf(`{"v":%q,"ts":%q}`+"\n", v, at.UTC().Format(time.RFC3339Nano))
}

func Second(n int64) time.Time { return time.Unix(n, 0) }

// Query is a query's view of a source, across restarts.
type Query struct {
	*Node
	*reader.Reader
	cursor string
	Source spec.Source
	// Start is what Resume opens the reader with, but for its position.
	Start reader.Start
	// Values has the first column as text, and marks, times, origins and numbers what came with each.
	Values, Origins []string
	Marks, Numbers  []int64
	Times           []int64
	Rejects         []batch.Reject
	Said            []string
	Losses          []int64
	Repeated        int64
	Watermark       int64
	Over            bool
	Saved           []byte
}

func (r *Node) Open(source spec.Source) *Query {
	r.Helper()
	return r.OpenAs("q", source)
}

func (r *Node) OpenAs(cursor string, source spec.Source) *Query {
	r.Helper()
	source, err := connectors.CheckSource(source, reader.Defaults{})
	r.Must(err)
	t := &Query{Node: r, cursor: cursor, Source: source, Watermark: batch.MinTime}
	t.Resume()
	r.Cleanup(func() { t.Close() })
	return t
}

func (t *Query) Resume() {
	t.Helper()
	var err error
	t.Start.Checkpoint, t.Start.Watermark = t.Saved, batch.MinTime
	t.Reader, err = t.Readers.Open(t.cursor, t.Source, t.Start)
	t.Must(err)
}

func (t *Query) Stop() {
	t.Saved = t.Checkpoint()
	t.Committed(t.Saved)
	t.Close()
}

// Step takes one step, and reports false if ctx or the input has ended.
func (t *Query) Step(ctx context.Context) bool {
	t.Helper()
	step, err := t.Next(ctx)
	if t.Over = errors.Is(err, io.EOF); t.Over || err != nil && ctx.Err() != nil {
		return false
	}
	t.Must(err)
	if step.Watermark < t.Watermark {
		t.Fatalf("the watermark went back from %d to %d", t.Watermark, step.Watermark)
	}
	for i := range step.Chunk.Rows.Len {
		if column := &step.Chunk.Rows.Columns[0]; column.Type.IsBytes() {
			t.Values = append(t.Values, string(column.At(i)))
		} else {
			t.Values = append(t.Values, fmt.Sprint(column.Ints[i]))
		}
		t.Origins = append(t.Origins, step.Chunk.Origin)
	}
	if column := t.Clock.Column; column >= 0 {
		t.Times = append(t.Times, step.Chunk.Rows.Columns[column].Ints...)
	}
	t.Marks, t.Numbers = append(t.Marks, step.Chunk.Watermarks...), append(t.Numbers, step.Chunk.Lines...)
	t.Rejects, t.Said, t.Watermark = append(t.Rejects, step.Chunk.Rejects...), slices.Concat(t.Said, step.Warnings, step.Hints), step.Watermark
	t.Repeated += step.Repeated
	if step.Lost != 0 {
		t.Losses = append(t.Losses, step.Lost)
	}
	return true
}

// For reads for a while, or to the end.
func (t *Query) For(d time.Duration) *Query {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for t.Step(ctx) {
	}
	return t
}

func (t *Query) Until(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Generous); !holds(); t.For(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: has %d rows, %+v, said %q", what, len(t.Values), t.Condition(), t.Said)
		}
	}
}

func (t *Query) Await(rows int) {
	t.Helper()
	t.Until(fmt.Sprint(rows, " rows"), func() bool { return len(t.Values) >= rows })
}

// Want checks all values so far, and that none was rejected or lost.
func (t *Query) Want(values string) {
	t.Helper()
	t.WantValues(values)
	if len(t.Rejects)+len(t.Losses) > 0 {
		t.Fatalf("rejected %v, lost %v, said %q", t.Rejects, t.Losses, t.Said)
	}
}

func (t *Query) WantValues(values string) {
	t.Helper()
	if got := strings.Join(t.Values, " "); got != values {
		same := 0
		for same < min(len(got), len(values)) && got[same] == values[same] {
			same++
		}
		from := max(0, same-60)
		t.Fatalf("of %d rows, from byte %d: read %.200q, want %.200q; said %q", len(t.Values), from, got[from:], values[from:], t.Said)
	}
}

func (t *Query) WantSaid(part string) {
	t.Helper()
	if !strings.Contains(strings.Join(t.Said, "\n"), part) {
		t.Fatalf("said %q, want %q", t.Said, part)
	}
}

// Numbered returns the lines from one number up to another, and how a query shows them.
func Numbered(from, to int) (text, shown string) {
	var all []string
	for i := from; i < to; i++ {
		all = append(all, fmt.Sprintf("row-%07d-%s", i, strings.Repeat("x", i%50)))
	}
	return strings.Join(all, "\n") + "\n", strings.Join(all, " ")
}

func (r *Node) Touch(name string) {
	time.Sleep(time.Millisecond)
	r.Must(os.Chtimes(r.Path(name), time.Time{}, time.Now()))
}

func (t *Query) WantWatermark(from, to time.Time) {
	t.Helper()
	if t.Watermark < from.UnixNano() || t.Watermark > to.UnixNano() {
		t.Fatalf("the watermark is %v, want %v to %v", time.Unix(0, t.Watermark).UTC(), from.UTC(), to.UTC())
	}
}

func (t *Query) WantMarks(marks ...int64) {
	t.Helper()
	if !slices.Equal(t.Marks, marks) {
		t.Fatalf("the rows' watermarks are %v, want %v", t.Marks, marks)
	}
}
