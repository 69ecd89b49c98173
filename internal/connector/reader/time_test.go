package reader

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

func (t *tap) wantWatermark(from, to time.Time) {
	t.Helper()
	if t.watermark < from.UnixNano() || t.watermark > to.UnixNano() {
		t.Fatalf("the watermark is %v, want %v to %v", time.Unix(0, t.watermark).UTC(), from.UTC(), to.UTC())
	}
}

func (t *tap) wantMarks(marks ...int64) {
	t.Helper()
	if !slices.Equal(t.marks, marks) {
		t.Fatalf("the rows' watermarks are %v, want %v", t.marks, marks)
	}
}

func TestEachRowHasItsFilesWatermarkFromBeforeIt(t *testing.T) {
	r := newRig(t)
	r.add("a.jsonl", event("1", second(1))+event("15", second(15))+`{"v":"null"}`+"\n"+event("2", second(2)))
	r.add("b.jsonl", event("3", second(3))+event("4", second(4)))
	s := r.open(events(time.Second, "path", "*.jsonl")).run(generous)
	s.want("1 15 null 2 3 4")
	if s.wantMarks(batch.MinTime, 0, 14e9, 14e9, batch.MinTime, 2e9); s.watermark != batch.MaxTime {
		t.Errorf("the last watermark is %d", s.watermark)
	}
}

func TestQuietFileAdvancesByTheTimeSpentQuiet(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", event("1", second(1000)))
		s := r.open(events(4*time.Second, "path", "a.jsonl", "follow", "true", "idle_timeout", "10s"))
		s.run(9900*time.Millisecond).wantWatermark(second(996), second(996))
		s.run(5100*time.Millisecond).wantWatermark(second(1010), second(1011))
		// A row starts the wait again.
		r.add("a.jsonl", event("2", second(1020)))
		s.run(9*time.Second).wantWatermark(second(1016), second(1016))
		if state := s.Condition().State; state != Quiet {
			r.Errorf("it is %s", state)
		}
	})
}

func TestSilentFileDoesNotStallTheOthers(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", event("1", second(1))+event("12", second(12)))
		r.add("b.jsonl", "")
		s := r.open(events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s"))
		if s.run(1900 * time.Millisecond); s.watermark != batch.MinTime {
			r.Fatal("the silent file was not waited for")
		}
		s.run(200*time.Millisecond).wantWatermark(second(12), second(15))
	})
}

func TestWithNoRowTheWatermarkFollowsTheClock(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.open(events(time.Minute, "path", "absent.jsonl", "follow", "true", "idle_timeout", "2s")).run(3 * time.Second)
		s.wantWatermark(time.Now().Add(-61*time.Second), time.Now().Add(-time.Minute))
		// A file that appears then starts at the source's watermark.
		joined := s.watermark
		r.add("absent.jsonl", event("old", second(1)))
		if s.run(time.Second).want("old"); s.marks[0] < joined {
			r.Errorf("the row was judged by %d, before %d", s.marks[0], joined)
		}
	})
}

func TestLastWindowCloses(t *testing.T) {
	inBubble(t, func(r *rig) {
		at := time.Now()
		r.add("a.jsonl", event("only", at))
		s := r.open(events(4*time.Second, "path", "a.jsonl", "follow", "true", "idle_timeout", "2s")).run(8 * time.Second)
		s.wantWatermark(at.Add(3*time.Second), at.Add(4*time.Second))
	})
}

func TestYesterdaysFileDoesNotHoldBackTodays(t *testing.T) {
	inBubble(t, func(r *rig) {
		yesterday := time.Now().Add(-24 * time.Hour)
		r.add("1.jsonl", event("old", yesterday))
		r.must(os.Chtimes(r.path("1.jsonl"), time.Time{}, yesterday))
		r.add("2.jsonl", event("new", time.Now()))
		s := r.open(events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s")).run(3 * time.Second)
		s.wantWatermark(time.Now().Add(-time.Second), time.Now())
	})
}

func TestHeldBackReaderIsNotQuiet(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("b.jsonl", event("1", second(1)))
		s := r.open(events(0, "path", "b.jsonl", "follow", "true", "idle_timeout", "2s")).run(time.Second)
		r.add("b.jsonl", event("3", second(3)))
		time.Sleep(20 * time.Second)
		s.run(time.Second).wantMarks(batch.MinTime, 1e9)
	})
}

// buffered logs a row every second, and writes them all at the end.
func (t *tap) buffered(name string, spell time.Duration, meanwhile func()) {
	var held string
	for range spell / time.Second {
		held += event("held", time.Now())
		meanwhile()
		t.run(time.Second)
	}
	t.add(name, held)
	t.touch(name)
	t.run(100 * time.Millisecond)
}

// late counts the rows from a place on that were behind their watermark.
func (t *tap) late(from int) (n int) {
	for i := from; i < len(t.marks); i++ {
		if t.times[i] < t.marks[i] {
			n++
		}
	}
	return n
}

func TestQuietReaderAllowsForTheDelayThatRowsHaveShown(t *testing.T) {
	for _, other := range []string{"", "busy.jsonl"} {
		inBubble(t, func(r *rig) {
			meanwhile := func() {
				if other != "" {
					r.add(other, event("busy", time.Now()))
				}
			}
			meanwhile()
			r.add("a.jsonl", event("first", time.Now()))
			s := r.open(events(0, "path", "*.jsonl", "follow", "true", "idle_timeout", "2s"))
			if s.buffered("a.jsonl", 6*time.Second, meanwhile); s.late(0) == 0 {
				r.Fatal("the first delay was foreseen")
			}
			learnt := len(s.marks)
			s.buffered("a.jsonl", 8*time.Second, meanwhile)
			s.stop()
			s.start()
			if s.buffered("a.jsonl", 7*time.Second, meanwhile); s.late(learnt) > 0 {
				r.Errorf("%d more rows were late", s.late(learnt))
			}
			// The last window still closes.
			s.run(14*time.Second).wantWatermark(time.Now().Add(-13*time.Second), time.Now().Add(-11*time.Second))
			if detail := s.Condition().Detail; !strings.Contains(detail, "up to 8s after") {
				r.Errorf("status says %q", detail)
			}
			s.stop()
			time.Sleep(delayMemory)
			s.start()
			r.add("a.jsonl", event("next day", time.Now()))
			meanwhile()
			s.run(5*time.Second).wantWatermark(time.Now().Add(-time.Second), time.Now())
		})
	}
}

func TestBacklogAndStragglersShowNoDelay(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", event("first", time.Now()))
		s := r.open(events(0, "path", "a.jsonl", "follow", "true", "idle_timeout", "10s")).run(time.Minute)
		r.add("a.jsonl", event("straggler", time.Now().Add(-time.Hour))+event("fresh", time.Now()))
		s.run(5 * time.Second)
		r.add("a.jsonl", event("unread", time.Now()))
		time.Sleep(10 * time.Minute)
		r.add("a.jsonl", event("last", time.Now()))
		s.run(30*time.Second).wantWatermark(time.Now().Add(-2*time.Second), time.Now())
	})
}

func TestPacedReaderIsNotQuiet(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("b.jsonl", event("1", second(1))+event("3", second(3)))
		s := r.open(events(0, "path", "b.jsonl", "follow", "true", "idle_timeout", "2s", "rate", "0.05")).run(19 * time.Second)
		if s.want("1"); s.Condition().State != Throttled {
			r.Errorf("it is %+v", s.Condition())
		}
		s.run(2*time.Second).wantMarks(batch.MinTime, 1e9)
	})
}

func TestUnreadableFileIsNotQuiet(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.must(os.Mkdir(r.path("a.jsonl"), 0o777))
		s := r.open(events(0, "path", "a.jsonl", "follow", "true", "idle_timeout", "1s")).run(5 * time.Second)
		if c := s.Condition(); s.watermark != batch.MinTime || c.State != Unreadable || len(s.said) != 1 {
			r.Fatalf("watermark %d, %+v, said %q", s.watermark, c, s.said)
		}
		r.remove("a.jsonl")
		r.add("a.jsonl", event("1", second(1)))
		s.run(500 * time.Millisecond).wantMarks(batch.MinTime)
	})
}

func TestRowFromTheFuture(t *testing.T) {
	inBubble(t, func(r *rig) {
		now := time.Now()
		tomorrow := event("tomorrow", now.Add(24*time.Hour))
		r.add("a.jsonl", event("a", now.Add(-2*time.Second))+tomorrow+event("b", now.Add(-time.Second))+event("soon", now.Add(time.Minute)))
		s := r.open(events(time.Second, "path", "a.jsonl", "follow", "true")).run(time.Second)
		s.wantValues("a b soon")
		s.wantMarks(batch.MinTime, now.Add(-3*time.Second).UnixNano(), now.Add(-2*time.Second).UnixNano())
		s.wantWatermark(now.Add(-time.Second), now.Add(-time.Second))
		if len(s.rejects) != 1 || s.rejects[0].Line != 2 || s.rejects[0].Text+"\n" != tomorrow || !slices.Equal(s.numbers, []int64{1, 3, 4}) ||
			!strings.Contains(s.rejects[0].Reason, "clock skew") || !strings.Contains(s.rejects[0].Reason, "node shop") {
			r.Errorf("rejected %+v, kept lines %v", s.rejects, s.numbers)
		}
		// Finite input has nothing to do with the clock.
		r.open(events(0, "path", "a.jsonl")).run(time.Second).want("a tomorrow b soon")
	})
}

func TestWatermarksOutlastRotationAndRestart(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", event("15", second(15)))
		r.add("b.jsonl", event("1", second(1)))
		s := r.open(events(0, "path", "*.jsonl", "follow", "true")).run(time.Second)
		s.stop()
		r.rename("a.jsonl", "a.jsonl.1")
		r.add("a.jsonl", event("2", second(2)))
		s.start()
		s.run(time.Second).wantMarks(batch.MinTime, batch.MinTime, 15e9)
	})
}

func TestFinishedSourceCanBeFollowedOn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.jsonl", event("1", second(1)))
		s := r.open(events(0, "path", "a.jsonl")).run(time.Second)
		s.stop()
		r.add("a.jsonl", event("2", second(2)))
		s.source.Options["follow"], s.watermark = "true", batch.MinTime
		s.start()
		s.run(time.Second).want("1 2")
		s.wantWatermark(second(2), second(2))
	})
}

func TestReaderJoinsAtTheQuerysWatermark(t *testing.T) {
	r := newRig(t)
	r.add("a.jsonl", event("1", second(1))+event("9", second(9))+event("8", second(8)))
	s := r.open(events(0, "path", "a.jsonl"))
	s.Close()
	var err error
	s.Reader, err = r.hub.Open("q", s.source, Start{Watermark: 5e9, Needed: []bool{true, false}})
	r.must(err)
	s.run(generous).wantMarks(5e9, 5e9, 9e9)
}

func TestRate(t *testing.T) {
	inBubble(t, func(r *rig) {
		text, shown := numbered(0, 6000)
		r.add("a.log", text)
		s, began, largest := r.open(lines("a.log", "rate", "1500")), time.Now(), 0
		for before := 0; len(s.values) < 1500 && s.next(r.Context()); before = len(s.values) {
			largest = max(largest, len(s.values)-before)
			if due := int(time.Since(began).Seconds()*1500) + 1; len(s.values) > due || len(s.values) < due-40 {
				r.Fatalf("%d rows are read when %d are due", len(s.values), due)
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
		s.stop()
		s.start()
		s.run(generous).want(shown)
		if took := time.Since(began); took < 3990*time.Millisecond || took > 4060*time.Millisecond {
			r.Errorf("it took %v", took)
		}
	})
}

func TestRateSavesNothingUpWhileThereIsNoInput(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.open(followed("a.log", "rate", "100")).run(5 * time.Second)
		text, _ := numbered(0, 1000)
		r.add("a.log", text)
		if s.run(time.Second); len(s.values) < 90 || len(s.values) > 101 {
			r.Errorf("%d rows came in a second", len(s.values))
		}
	})
}

func TestFollowedFileKeepsStepsSmallAndShowsItsBacklog(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a.log", "first\n")
		s := r.open(followed("a.log"))
		s.most = func() int { return 10 }
		s.await(1)
		r.add("a.log", strings.Repeat("later\n", 1000))
		for len(s.values) == 1 && s.next(r.Context()) {
		}
		r.add("a.log", strings.Repeat("later\n", 1000))
		s.next(r.Context())
		if read, behind := len(s.values), s.Condition().BacklogRows; read != 21 || behind != 1980 {
			r.Errorf("two steps of 10 rows have read %d in all, and left %d", read, behind)
		}
	})
}
