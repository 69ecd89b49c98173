package connector

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/weirstream/weir/internal/engine/extension"
)

// tries writes one delivery as a sink's task does, and keeps the last report.
type tries struct {
	*testing.T
	Delivery
	last Progress
}

func triesAt(t *testing.T, d Delivery) *tries {
	tr := &tries{T: t, Delivery: d}
	tr.Report = func(p Progress) { tr.last = p }
	return tr
}

func (tr *tries) try(s Sink, succeeds bool, taken, repeated int64) error {
	tr.Helper()
	err := s.Write(tr.Context(), tr.Delivery)
	tr.Again = true
	if (err == nil) != succeeds || tr.last.Taken != taken || tr.last.Repeated != repeated {
		tr.Fatalf("got %+v and the error %v, want %d taken and %d repeated", tr.last, err, taken, repeated)
	}
	return err
}

func openSink(t *testing.T, host *Host, pairs ...string) Sink {
	t.Helper()
	s, err := OpenSink(host, sinkOf(pairs...), textSchema())
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// hangUp stands for a status where a server reads a request and does not answer.
const hangUp = 0

// scripted starts a server that answers with each status in turn, and then with 200. It returns a way to open sinks to it.
func scripted(t *testing.T, statuses ...int) func() Sink {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mu.Lock()
		defer mu.Unlock()
		if len(statuses) == 0 {
			return
		}
		status := statuses[0]
		statuses = statuses[1:]
		if status == hangUp {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return func() Sink {
		return openSink(t, &Host{}, "connector", "webhook", "endpoint", server.URL, "batch_max_events", "2")
	}
}

func TestWebhookCountsWhatWasTakenAndRepeated(t *testing.T) {
	five := deliveryOf("1", "a b c", "d e")
	t.Run("connection refused", func(t *testing.T) {
		s, tr := openSink(t, &Host{}, "connector", "webhook", "endpoint", "http://"+freeAddress(t)), triesAt(t, five)
		for range 3 {
			_ = tr.try(s, false, 0, 0)
		}
		if tr.last.Sent != 0 {
			t.Errorf("%+v", tr.last)
		}
	})
	t.Run("error statuses", func(t *testing.T) {
		s, tr := scripted(t, 500, 200, 503)(), triesAt(t, five)
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, false, 2, 0)
		_ = tr.try(s, true, 5, 0)
	})
	t.Run("no answer", func(t *testing.T) {
		s, tr := scripted(t, hangUp, 503, 504)(), triesAt(t, five)
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, false, 0, 2)
		_ = tr.try(s, true, 5, 2)
	})
	t.Run("the client tries again by itself", func(t *testing.T) {
		_ = triesAt(t, five).try(scripted(t, 200, hangUp)(), true, 5, 2)
	})
	t.Run("a crash", func(t *testing.T) {
		open, tr := scripted(t, 200, 503, 503), triesAt(t, five)
		_ = tr.try(open(), false, 2, 0)
		s := open()
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, true, 5, 5)
	})
	t.Run("a clean stop", func(t *testing.T) {
		open, tr := scripted(t, 200, 503, 200, 200, 500), triesAt(t, five)
		_ = tr.try(open(), false, 2, 0)
		tr.Before = new(tr.last)
		_ = tr.try(open(), true, 5, 0)
	})
	t.Run("a clean stop with no answer", func(t *testing.T) {
		open, tr := scripted(t, hangUp), triesAt(t, five)
		_ = tr.try(open(), false, 0, 0)
		tr.Before = new(tr.last)
		_ = tr.try(open(), true, 5, 2)
	})
}

func TestRegisteredSinkRepeatsOnlyAfterAPanic(t *testing.T) {
	calls := 0
	host := &Host{Sinks: map[string]extension.Sink{"f": func(context.Context, extension.Delivery) error {
		switch calls++; calls {
		case 1:
			return errors.New("no")
		case 3:
			panic("perhaps")
		}
		return nil
	}}}
	s := openSink(t, host, "connector", "go", "name", "f")
	for repeated, id := range []string{"error", "panic"} {
		tr := triesAt(t, deliveryOf(id, "a"))
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, true, 1, int64(repeated))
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
	open := func() Sink { return openSink(t, &Host{Stdout: out}, "connector", "stdout", "format", "csv") }
	s, tr := open(), triesAt(t, deliveryOf("1", "aa bb", "cc dd ee"))
	_ = tr.try(s, false, 3, 0)
	out.room = 100
	_ = tr.try(s, true, 5, 0)
	if out.String() != "v\naa\nbb\ncc\ndd\nee\n" {
		t.Errorf("wrote %q", out.String())
	}
	_ = tr.try(open(), true, 5, 5)
}

func TestFileRepeatsOnlyWhenTheOldFileIsGone(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.write("out.csv", "v\nold\n")
	s := f.open()
	tr := triesAt(t, f.deliver(s, "aa bb", "cc"))
	tr.Again = true
	s.Close()
	s = f.open()
	_ = tr.try(s, true, 3, 0)
	s.Close()
	must(t, os.Remove(f.path("out.csv")))
	_ = tr.try(f.open(), true, 3, 3)
}
