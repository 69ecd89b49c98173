package stdio_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/connector/stdio"
	"github.com/weirstream/weir/internal/engine/spec"
)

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
	s, err := connectors.OpenSink(&connector.Host{Stdout: &out}, connectortest.SinkOf("connector", "stdout", "format", "csv"), connectortest.TextSchema())
	connectortest.Must(t, err)
	for _, d := range []connector.Delivery{connectortest.DeliveryOf("1", "aaaa bbbb", "cccc"), connectortest.DeliveryOf("2", "dddd")} {
		for s.Write(t.Context(), d) != nil {
			d.Again = true
		}
	}
	if want := "v\naaaa\nbbbb\ncccc\ndddd\n"; out.String() != want {
		t.Errorf("wrote %q", out.String())
	}
}

// cramped takes only so many bytes.
type cramped struct {
	strings.Builder
	room int
}

func (c *cramped) Write(text []byte) (int, error) {
	n, _ := c.Builder.Write(text[:min(len(text), c.room-c.Len())])
	if n < len(text) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func TestStreamCountsWholeRows(t *testing.T) {
	out := &cramped{room: len("v\naa\nbb\ncc\nd")}
	open := func() connector.Sink {
		return connectortest.OpenSink(t, &connector.Host{Stdout: out}, "connector", "stdout", "format", "csv")
	}
	s, tr := open(), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", "aa bb", "cc dd ee"))
	_ = tr.Try(s, false, 3, 0)
	out.room = 100
	_ = tr.Try(s, true, 5, 0)
	if out.String() != "v\naa\nbb\ncc\ndd\nee\n" {
		t.Errorf("wrote %q", out.String())
	}
	_ = tr.Try(open(), true, 5, 5)
}

func TestWhatComesLateInFiniteInputCounts(t *testing.T) {
	const want = "[{a DOUBLE} {b TEXT} {pad TEXT} {c BOOLEAN}]"
	r := connectortest.NewFolder(t)
	row := `{"a":1,"b":2,"pad":"` + strings.Repeat("x", 1000) + "\"}\n"
	text := strings.Repeat(row, 2*stdio.PipeSize/len(row)) + `{"a":0.5,"b":"007","c":true}`
	r.Host.Stdin = strings.NewReader(text)
	r.WantColumns(r.Detect("path", "-"), want)
	r.Add("large.jsonl", text[len(row)*(stdio.PipeSize/len(row)):])
	r.WantColumns(r.Detect("path", "large.jsonl"), want)
	for i := range 100 {
		r.Add(fmt.Sprintf("%03d.csv", i), map[int]string{1: "a,b\n", 2: "a\n\"\"\n", 50: "a,c\n0.5,x\n", 51: "a\n1\n"}[i])
	}
	r.WantColumns(r.Detect("path", "*.csv"), "[{a DOUBLE} {b TEXT} {c TEXT}]")
}

func TestDetectionDoesNotWaitForAPipeThatHasNoEnd(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		in, out := io.Pipe()
		r.Host.Stdin = in
		go func() {
			defer out.Close()
			_, _ = io.WriteString(out, "{\"n\":1}\n")
			time.Sleep(500 * time.Millisecond)
			_, _ = io.WriteString(out, "{\"n\":2,\"soon\":1}\n")
			time.Sleep(time.Hour)
			_, _ = io.WriteString(out, "{\"n\":3,\"late\":1}\n")
		}()
		found := r.Detect("path", "-")
		r.WantColumns(found, "[{n BIGINT} {soon BIGINT}]")
		s := r.Open(found.Source).For(2 * time.Hour)
		s.Want("1 2 3")
		s.WantSaid("new key, late,")
	})
}

func TestTheLastEventOfAQuietPipeComesOut(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		in, out := io.Pipe()
		defer out.Close()
		r.Host.Stdin = in
		s := r.Open(connectortest.Lines("-", "multiline", "true"))
		_, _ = io.WriteString(out, "a\n b\n")
		s.For(900 * time.Millisecond).Want("")
		s.For(200 * time.Millisecond).Want("a\n b")
	})
}

func TestStdinIsDetectedAndShared(t *testing.T) {
	r := connectortest.NewFolder(t)
	padding, rows := strings.Repeat("x", 1000), 2*stdio.PipeSize/1000
	var text strings.Builder
	text.WriteString("n,padding\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,%s\n", i, padding)
	}
	r.Host.Stdin = iotest.HalfReader(strings.NewReader(connectortest.Zipped(text.String())))
	source, err := connectors.CheckSource(spec.Source{Options: connectortest.Options("path", "-")}, reader.Defaults{Follow: true})
	r.Must(err)
	found, err := r.Readers.Detect(t.Context(), source)
	r.Must(err)
	source = found.Source
	queries := []*connectortest.Query{r.Open(source), r.Open(source)}
	var readers sync.WaitGroup
	for _, s := range queries {
		readers.Go(func() { s.For(connectortest.Generous) })
	}
	readers.Wait()
	for _, s := range queries {
		if !s.Over || len(s.Values) != rows || s.Values[rows-1] != fmt.Sprint(rows-1) {
			t.Errorf("read %d of %d rows", len(s.Values), rows)
		}
	}
}

func TestStdinCanBeReadOnlyOnce(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Host.Stdin = strings.NewReader(strings.Repeat(strings.Repeat("x", 1000)+"\n", 2*stdio.PipeSize/1000))
	r.Open(connectortest.Lines("-")).For(connectortest.Generous)
	if _, err := r.Open(connectortest.Lines("-")).Next(t.Context()); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("a query that comes too late: %v", err)
	}
}

func TestSlowStdinGivesRowsAsTheyCome(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		in, out := io.Pipe()
		r.Host.Stdin = in
		s := r.Open(spec.Source{Options: connectortest.Options("connector", "stdin", "format", "lines")})
		_, _ = io.WriteString(out, "a\nb")
		s.For(time.Millisecond).Want("a")
		out.Close()
		if s.For(time.Millisecond).Want("a b"); !s.Over {
			r.Error("it has not ended")
		}
	})
}
