package reader_test

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
)

func TestQuietReaderSleepsUntilTheAwaitedWatermark(t *testing.T) {
	for name, place := range map[string][]string{"file": {"path", "a.jsonl"}, "stdin": {"connector", "stdin"}} {
		t.Run(name, func(t *testing.T) {
			connectortest.InBubble(t, func(r *connectortest.Node) {
				const allowance, window, tick = 5 * time.Second, time.Minute, 500 * time.Millisecond
				first := connectortest.Event("a", time.Now())
				r.Add("a.jsonl", first)
				out, in := io.Pipe()
				defer in.Close()
				r.Host.Stdin = io.MultiReader(strings.NewReader(first), out)
				s := r.Open(connectortest.Events(allowance, append(place, "follow", "true", "idle_timeout", "5s")...))
				s.Close()
				awaited, sleeps := time.Now().Add(window), 0
				s.Start.Awaited = func() int64 { sleeps++; return awaited.UnixNano() }
				s.Resume()
				for range 5 {
					for sleeps = 0; s.Watermark < awaited.UnixNano(); {
						s.Step(r.Context())
					}
					if late := time.Since(awaited) - allowance; late > 2*tick {
						r.Errorf("the window closes %s late", late)
					}
					awaited = awaited.Add(window)
				}
				if sleeps > 6 {
					r.Errorf("it has woken %d times in the last minute", sleeps)
				}
			})
		})
	}
}

func TestTrickleGathersUnlessEachRowIsAwaited(t *testing.T) {
	const rows, every = 1000, 10 * time.Millisecond
	for name, windowed := range map[string]bool{"windowed": true, "passed on": false} {
		t.Run(name, func(t *testing.T) {
			connectortest.InBubble(t, func(r *connectortest.Node) {
				r.Add("a.jsonl", "")
				s := r.Open(connectortest.Events(0, "path", "a.jsonl", "follow", "true"))
				s.Close()
				end := time.Now().Add(rows*every - every)
				s.Start.Awaited = func() int64 { return map[bool]int64{true: end.UnixNano(), false: batch.MaxTime}[windowed] }
				s.Resume()
				var writer sync.WaitGroup
				defer writer.Wait()
				writer.Go(func() {
					for range rows {
						r.Add("a.jsonl", connectortest.Event("a", time.Now()))
						time.Sleep(every)
					}
				})
				steps := 0
				for ; len(s.Values) < rows; steps++ {
					s.Step(r.Context())
				}
				if late := time.Since(end); late > 3*every {
					r.Errorf("the last row is %s late", late)
				}
				if gathered := steps < rows/10; gathered != windowed {
					r.Errorf("%d rows took %d steps", rows, steps)
				}
			})
		})
	}
}

func TestSleepingReaderStillLearnsAWritersDelay(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		began := time.Now()
		r.Add("a.jsonl", connectortest.Event("a", began))
		s := r.Open(connectortest.Events(0, "path", "a.jsonl", "follow", "true", "idle_timeout", "5s"))
		s.Close()
		s.Start.Awaited = func() int64 { return batch.MaxTime }
		s.Resume()
		s.For(50 * time.Second)
		r.Add("a.jsonl", connectortest.Event("held", began))
		s.For(time.Second)
		if said := s.Condition().Detail; !strings.Contains(said, "up to 50s after") {
			r.Errorf("status says %q", said)
		}
	})
}

func TestSleepingReaderHasMissedNothing(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "old\n")
		s := r.Open(connectortest.Followed("a.log")).For(30 * time.Second)
		r.Truncate("a.log")
		r.Add("a.log", "newer\n")
		s.For(time.Second).Want("old newer")
	})
}

func TestWriteThatIsNotAnnouncedIsFound(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("watched/a.log", "a\n")
	r.Must(os.Link(r.Path("watched/a.log"), r.Path("elsewhere.log")))
	s := r.Open(connectortest.Followed("watched/a.log")).For(100 * time.Millisecond)
	r.Add("elsewhere.log", "b\n")
	// This is less than the time after which the reader looks for itself.
	ctx, cancel := context.WithTimeout(r.Context(), 45*time.Second)
	defer cancel()
	for len(s.Values) < 2 && s.Step(ctx) {
	}
	s.Want("a b")
}

func TestWaitingReaderHoldsNoBuffer(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		text, shown := connectortest.Numbered(0, 30_000)
		r.Add("a.log", text)
		s := r.Open(connectortest.Followed("a.log")).For(time.Second)
		if s.Want(shown); reader.Blocks(s.Reader) > 0 {
			r.Errorf("it holds %d blocks", reader.Blocks(s.Reader))
		}
	})
}

// A node's sources all wait for their commits at once, each with its last block.
func TestSmallBlockHoldsNoBuffer(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", strings.Repeat("row\n", reader.LeastShared))
		s := r.Open(connectortest.Followed("a.log"))
		if nextRows(s); reader.Buffered(s.Reader) >= reader.BlockSize {
			r.Errorf("it holds %d bytes", reader.Buffered(s.Reader))
		}
	})
}

func TestReadersOfAnInboxShareEachBlock(t *testing.T) {
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	source := connectortest.Pushed("connector", "http", "address", address)
	a, b := r.OpenAs("a", source).Connected(), r.OpenAs("b", source).Connected()
	for _, v := range []string{"x", "y"} {
		r.Send(connectortest.Options("connector", "webhook", "endpoint", "http://"+address), v, v)
		if rows := nextRows(a); rows != nextRows(b) || string(rows.Columns[0].At(0)) != v {
			r.Fatalf("%s was not shared, or is wrong: %+v", v, rows)
		}
	}
	if held, _ := reader.Held(a.Reader); held > 0 {
		r.Errorf("%d blocks are still held", held)
	}
}
