package reader_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
)

func TestEachRowHasItsFilesWatermarkFromBeforeIt(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1))+connectortest.Event("15", connectortest.Second(15))+`{"v":"null"}`+"\n"+connectortest.Event("2", connectortest.Second(2)))
	r.Add("b.jsonl", connectortest.Event("3", connectortest.Second(3))+connectortest.Event("4", connectortest.Second(4)))
	s := r.Open(connectortest.Events(time.Second, "path", "*.jsonl")).For(connectortest.Generous)
	s.Want("1 15 null 2 3 4")
	if s.WantMarks(batch.MinTime, 0, 14e9, 14e9, batch.MinTime, 2e9); s.Watermark != batch.MaxTime {
		t.Errorf("the last watermark is %d", s.Watermark)
	}
}

func TestQuietFileAdvancesByTheTimeSpentQuiet(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1000)))
		s := r.Open(connectortest.Events(4*time.Second, "path", "a.jsonl", "follow", "true", "idle_timeout", "10s"))
		s.For(9900*time.Millisecond).WantWatermark(connectortest.Second(996), connectortest.Second(996))
		s.For(5100*time.Millisecond).WantWatermark(connectortest.Second(1010), connectortest.Second(1011))
		// A row starts the wait again.
		r.Add("a.jsonl", connectortest.Event("2", connectortest.Second(1020)))
		s.For(9*time.Second).WantWatermark(connectortest.Second(1016), connectortest.Second(1016))
		if state := s.Condition().State; state != reader.Quiet {
			r.Errorf("it is %s", state)
		}
	})
}

func TestSilentFileDoesNotStallTheOthers(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1))+connectortest.Event("12", connectortest.Second(12)))
		r.Add("b.jsonl", "")
		s := r.Open(connectortest.Events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s"))
		if s.For(1900 * time.Millisecond); s.Watermark != batch.MinTime {
			r.Fatal("the silent file was not waited for")
		}
		s.For(200*time.Millisecond).WantWatermark(connectortest.Second(12), connectortest.Second(15))
	})
}

func TestWithNoRowTheWatermarkFollowsTheClock(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		s := r.Open(connectortest.Events(time.Minute, "path", "absent.jsonl", "follow", "true", "idle_timeout", "2s")).For(3 * time.Second)
		s.WantWatermark(time.Now().Add(-61*time.Second), time.Now().Add(-time.Minute))
		// A file that appears then starts at the source's watermark.
		joined := s.Watermark
		r.Add("absent.jsonl", connectortest.Event("old", connectortest.Second(1)))
		if s.For(time.Second).Want("old"); s.Marks[0] < joined {
			r.Errorf("the row was judged by %d, before %d", s.Marks[0], joined)
		}
	})
}

func TestLastWindowCloses(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		at := time.Now()
		r.Add("a.jsonl", connectortest.Event("only", at))
		s := r.Open(connectortest.Events(4*time.Second, "path", "a.jsonl", "follow", "true", "idle_timeout", "2s")).For(8 * time.Second)
		s.WantWatermark(at.Add(3*time.Second), at.Add(4*time.Second))
	})
}

func TestYesterdaysFileDoesNotHoldBackTodays(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		yesterday := time.Now().Add(-24 * time.Hour)
		r.Add("1.jsonl", connectortest.Event("old", yesterday))
		r.Must(os.Chtimes(r.Path("1.jsonl"), time.Time{}, yesterday))
		r.Add("2.jsonl", connectortest.Event("new", time.Now()))
		s := r.Open(connectortest.Events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s")).For(3 * time.Second)
		s.WantWatermark(time.Now().Add(-time.Second), time.Now())
	})
}

func TestHeldBackReaderIsNotQuiet(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("b.jsonl", connectortest.Event("1", connectortest.Second(1)))
		s := r.Open(connectortest.Events(0, "path", "b.jsonl", "follow", "true", "idle_timeout", "2s")).For(time.Second)
		r.Add("b.jsonl", connectortest.Event("3", connectortest.Second(3)))
		time.Sleep(20 * time.Second)
		s.For(time.Second).WantMarks(batch.MinTime, 1e9)
	})
}

// buffered logs a row every second, and writes them all at the end.
func buffered(t *connectortest.Query, name string, spell time.Duration, meanwhile func()) {
	var held string
	for range spell / time.Second {
		held += connectortest.Event("held", time.Now())
		meanwhile()
		t.For(time.Second)
	}
	t.Add(name, held)
	t.Touch(name)
	t.For(100 * time.Millisecond)
}

// late counts the rows from a place on that were behind their watermark.
func late(t *connectortest.Query, from int) (n int) {
	for i := from; i < len(t.Marks); i++ {
		if t.Times[i] < t.Marks[i] {
			n++
		}
	}
	return n
}

func TestQuietReaderAllowsForTheDelayThatRowsHaveShown(t *testing.T) {
	for _, other := range []string{"", "busy.jsonl"} {
		connectortest.InBubble(t, func(r *connectortest.Node) {
			meanwhile := func() {
				if other != "" {
					r.Add(other, connectortest.Event("busy", time.Now()))
				}
			}
			meanwhile()
			r.Add("a.jsonl", connectortest.Event("first", time.Now()))
			s := r.Open(connectortest.Events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s"))
			if buffered(s, "a.jsonl", 6*time.Second, meanwhile); late(s, 0) == 0 {
				r.Fatal("the first delay was foreseen")
			}
			learnt := len(s.Marks)
			buffered(s, "a.jsonl", 8*time.Second, meanwhile)
			s.Stop()
			s.Resume()
			if buffered(s, "a.jsonl", 7*time.Second, meanwhile); late(s, learnt) > 0 {
				r.Errorf("%d more rows were late", late(s, learnt))
			}
			// The last window still closes.
			s.For(14*time.Second).WantWatermark(time.Now().Add(-13*time.Second), time.Now().Add(-11*time.Second))
			if detail := s.Condition().Detail; !strings.Contains(detail, "up to 8s after") {
				r.Errorf("status says %q", detail)
			}
			s.Stop()
			time.Sleep(reader.DelayMemory)
			s.Resume()
			r.Add("a.jsonl", connectortest.Event("next day", time.Now()))
			meanwhile()
			s.For(5*time.Second).WantWatermark(time.Now().Add(-time.Second), time.Now())
		})
	}
}

func TestBacklogAndStragglersShowNoDelay(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", connectortest.Event("first", time.Now()))
		s := r.Open(connectortest.Events(0, "path", "a.jsonl", "follow", "true", "idle_timeout", "10s")).For(time.Minute)
		r.Add("a.jsonl", connectortest.Event("straggler", time.Now().Add(-time.Hour))+connectortest.Event("fresh", time.Now()))
		s.For(5 * time.Second)
		r.Add("a.jsonl", connectortest.Event("unread", time.Now()))
		time.Sleep(10 * time.Minute)
		r.Add("a.jsonl", connectortest.Event("last", time.Now()))
		s.For(30*time.Second).WantWatermark(time.Now().Add(-2*time.Second), time.Now())
	})
}

func TestPacedReaderIsNotQuiet(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("b.jsonl", connectortest.Event("1", connectortest.Second(1))+connectortest.Event("3", connectortest.Second(3)))
		s := r.Open(connectortest.Events(0, "path", "b.jsonl", "follow", "true", "idle_timeout", "2s", "rate", "0.05")).For(19 * time.Second)
		if s.Want("1"); s.Condition().State != reader.Throttled {
			r.Errorf("it is %+v", s.Condition())
		}
		s.For(2*time.Second).WantMarks(batch.MinTime, 1e9)
	})
}

func TestUnreadableFileIsNotQuiet(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Must(os.Mkdir(r.Path("a.jsonl"), 0o777))
		s := r.Open(connectortest.Events(0, "path", "a.jsonl", "follow", "true", "idle_timeout", "1s")).For(5 * time.Second)
		if c := s.Condition(); s.Watermark != batch.MinTime || c.State != reader.Unreadable || len(s.Said) != 1 {
			r.Fatalf("watermark %d, %+v, said %q", s.Watermark, c, s.Said)
		}
		r.Remove("a.jsonl")
		r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1)))
		s.For(500 * time.Millisecond).WantMarks(batch.MinTime)
	})
}

func TestRowFromTheFuture(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		now := time.Now()
		tomorrow := connectortest.Event("tomorrow", now.Add(24*time.Hour))
		r.Add("a.jsonl", connectortest.Event("a", now.Add(-2*time.Second))+tomorrow+connectortest.Event("b", now.Add(-time.Second))+connectortest.Event("soon", now.Add(time.Minute)))
		s := r.Open(connectortest.Events(time.Second, "path", "a.jsonl", "follow", "true")).For(time.Second)
		s.WantValues("a b soon")
		s.WantMarks(batch.MinTime, now.Add(-3*time.Second).UnixNano(), now.Add(-2*time.Second).UnixNano())
		s.WantWatermark(now.Add(-time.Second), now.Add(-time.Second))
		if len(s.Rejects) != 1 || s.Rejects[0].Line != 2 || s.Rejects[0].Text+"\n" != tomorrow || !slices.Equal(s.Numbers, []int64{1, 3, 4}) ||
			!strings.Contains(s.Rejects[0].Reason, "clock skew") || !strings.Contains(s.Rejects[0].Reason, "node shop") {
			r.Errorf("rejected %+v, kept lines %v", s.Rejects, s.Numbers)
		}
		// Finite input has nothing to do with the clock.
		r.Open(connectortest.Events(0, "path", "a.jsonl")).For(time.Second).Want("a tomorrow b soon")
	})
}

func TestWatermarksOutlastRotationAndRestart(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", connectortest.Event("15", connectortest.Second(15)))
		r.Add("b.jsonl", connectortest.Event("1", connectortest.Second(1)))
		s := r.Open(connectortest.Events(0, "path", "*.jsonl", "follow", "true")).For(time.Second)
		s.Stop()
		r.Rename("a.jsonl", "a.jsonl.1")
		r.Add("a.jsonl", connectortest.Event("2", connectortest.Second(2)))
		s.Resume()
		s.For(time.Second).WantMarks(batch.MinTime, batch.MinTime, 15e9)
	})
}

func TestFinishedSourceCanBeFollowedOn(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1)))
		s := r.Open(connectortest.Events(0, "path", "a.jsonl")).For(time.Second)
		s.Stop()
		r.Add("a.jsonl", connectortest.Event("2", connectortest.Second(2)))
		s.Source.Options["follow"], s.Watermark = "true", batch.MinTime
		s.Resume()
		s.For(time.Second).Want("1 2")
		s.WantWatermark(connectortest.Second(2), connectortest.Second(2))
	})
}

func TestReaderJoinsAtTheQuerysWatermark(t *testing.T) {
	r := connectortest.NewFolder(t)
	r.Add("a.jsonl", connectortest.Event("1", connectortest.Second(1))+connectortest.Event("9", connectortest.Second(9))+connectortest.Event("8", connectortest.Second(8)))
	s := r.Open(connectortest.Events(0, "path", "a.jsonl"))
	s.Close()
	var err error
	s.Reader, err = r.Readers.Open("q", s.Source, reader.Start{Watermark: 5e9, Needed: []bool{true, false}})
	r.Must(err)
	s.For(connectortest.Generous).WantMarks(5e9, 5e9, 9e9)
}

func TestRate(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		text, shown := connectortest.Numbered(0, 6000)
		r.Add("a.log", text)
		s, began, largest := r.Open(connectortest.Lines("a.log", "rate", "1500")), time.Now(), 0
		for before := 0; len(s.Values) < 1500 && s.Step(r.Context()); before = len(s.Values) {
			largest = max(largest, len(s.Values)-before)
			if due := int(time.Since(began).Seconds()*1500) + 1; len(s.Values) > due || len(s.Values) < due-40 {
				r.Fatalf("%d rows are read when %d are due", len(s.Values), due)
			}
		}
		if largest > 40 {
			r.Errorf("a step had %d rows", largest)
		}
		// Rows fall due while nobody reads, even across a restart.
		time.Sleep(time.Second)
		if c := s.Condition(); c.BacklogRows < 1490 || c.BacklogRows > 1510 {
			r.Errorf("after a second's pause: %+v", c)
		}
		s.Stop()
		s.Resume()
		s.For(connectortest.Generous).Want(shown)
		if took := time.Since(began); took < 3990*time.Millisecond || took > 4060*time.Millisecond {
			r.Errorf("it took %v", took)
		}
	})
}

func TestRateSavesNothingUpWhileThereIsNoInput(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		s := r.Open(connectortest.Followed("a.log", "rate", "100")).For(5 * time.Second)
		text, _ := connectortest.Numbered(0, 1000)
		r.Add("a.log", text)
		if s.For(time.Second); len(s.Values) < 90 || len(s.Values) > 101 {
			r.Errorf("%d rows came in a second", len(s.Values))
		}
	})
}

func TestFollowedFileKeepsStepsSmallAndShowsItsBacklog(t *testing.T) {
	connectortest.InBubble(t, func(r *connectortest.Node) {
		r.Add("a.log", "first\n")
		s := r.Open(connectortest.Followed("a.log"))
		s.Close()
		s.Start.Most = func() int { return 10 }
		s.Resume()
		s.Await(1)
		r.Add("a.log", strings.Repeat("later\n", 1000))
		for len(s.Values) == 1 && s.Step(r.Context()) {
		}
		r.Add("a.log", strings.Repeat("later\n", 1000))
		s.Step(r.Context())
		if read, behind := len(s.Values), s.Condition().BacklogRows; read != 21 || behind != 1980 {
			r.Errorf("two steps of 10 rows have read %d in all, and left %d", read, behind)
		}
	})
}
