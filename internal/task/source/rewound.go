package source

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// A source has gone back if a consumer has had a frame that it never made: its folder was restored, or its disk has lost
// commits. If it reads those rows again, a merge is rebuilt from its new frames, and a sink passes over the rows by their
// numbering. Otherwise the results that they were part of are withheld.

// quietLooks is how often a reader that has given no rows must be seen with no backlog, to count as caught up.
const quietLooks = 300

// opening is how the source stood when it opened.
type opening struct {
	born, seq uint64
	watermark int64
	// backlog is its count of rows read, up to where it first caught up. dialled is set once a consumer has come.
	backlog           atomic.Int64
	caughtUp, dialled atomic.Bool
}

func (o *opening) note(c *protocol.Checkpoint) {
	o.born, o.seq, o.watermark = c.Born, c.Seq, max(c.Watermark, c.Announced)
	if c.Number == 0 || c.Ended || c.Left {
		o.watermark = batch.MaxTime // results do not wait for it
	}
	o.backlog.Store(c.Counters.Read)
}

func (r *reading) noteBacklog(step *reader.Step) {
	if !r.opened.caughtUp.Load() {
		r.opened.backlog.Store(r.next.Counters.Read)
		r.opened.caughtUp.Store(step.CaughtUp && !hasBacklog(r.input))
	}
}

func hasBacklog(input Reader) bool {
	c := input.Condition()
	return c.BacklogBytes > 0 || c.BacklogRows > 0 || c.State == reader.Throttled || c.State == reader.Disconnected
}

// checkRewound returns the frame that tells a consumer that the source has gone back, if it has. It then changes the hello
// to ask for all that has been made since.
func (s *Task) checkRewound(ctx context.Context, hello *protocol.Hello) (*protocol.Frame, error) {
	overtaken := !s.opened.dialled.Swap(true) && s.overtaken(hello)
	known := s.spool.made(hello.After)
	if known && (!overtaken || s.config.Rereadable) {
		return nil, nil
	}
	f := protocol.NewFrame(protocol.RewoundFrame)
	rereads := !known && s.config.Rereadable && hello.After >= s.opened.born && s.awaitReread(ctx, hello.Had.Counters)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !known {
		hello.After = min(hello.After, s.opened.seq) // its clock may have gone back too
	}
	f.Seq, f.Numbering = hello.After, s.progress.Get().numbering
	s.log.Warn("the spool has gone back, as when a data folder is restored from a copy", "repaired", rereads && !hello.Stored)
	if rereads && !hello.Stored {
		return &f, nil
	}
	f.Own.Gaps = 1
	f.Notes = []string{s.host.Node + ": its spool was damaged or restored from a copy, so rows may be missing or repeated, and their windows are left out"}
	return &f, s.withhold(max(hello.Had.Watermark, hello.Release.Hold, hello.Release.Written.Watermark), hello.Had.Horizon)
}

// overtaken reports whether results that wait for the source have passed where it opened. That is all that a rebuilt
// root can show, as it has had no frame.
func (s *Task) overtaken(hello *protocol.Hello) bool {
	self, _ := hello.Layout.Find(s.config.ID)
	_, passedOver := hello.Release.Misses[s.config.ID]
	joinedSince := self.Start != nil && *self.Start > s.opened.watermark
	return hello.Release.Hold > s.opened.watermark && !passedOver && !joinedSince && s.query.Tuning().MaxWait == 0
}

// awaitReread reports whether the rows that were there when the source opened reach as far as a consumer has counted.
func (s *Task) awaitReread(ctx context.Context, had protocol.Counters) bool {
	for quiet := 0; quiet < quietLooks && wake.Wait(ctx, nil, 10*time.Millisecond); {
		progress, spool, caughtUp := s.progress.Get(), s.spool.state(), s.opened.caughtUp.Load()
		switch c := progress.counters; {
		case c.Gaps > had.Gaps || c.Lost > had.Lost:
			return false
		case s.opened.backlog.Load() >= had.Read:
			return true
		case caughtUp || progress.ended || progress.failure != nil:
			return false
		case spool.full || spool.unsent.Bytes >= runAhead:
			return true // it has a long way to go, and must be served to get there
		case progress.reader != nil && !hasBacklog(progress.reader):
			quiet++
		}
	}
	return false
}

// withhold has roots leave out the results that may lack rows or have them twice. Those rows were in frames up to a
// horizon, or had been read when the next watermark after one was yet to be announced.
func (s *Task) withhold(watermark, horizon int64) error {
	if s.query.RoundUp(0) == batch.MaxTime {
		return nil // nothing falls due by event time
	}
	missed := batch.MinTime
	if watermark != batch.MinTime && watermark != batch.MaxTime {
		missed = s.latestTime(s.query.RoundUp(watermark + 1))
	}
	if horizon != batch.MaxTime {
		missed = max(missed, horizon)
	}
	if missed == batch.MinTime {
		return nil
	}
	return s.spool.storeMissed(missed - 1)
}

func (s *spool) storeMissed(missed int64) error {
	s.mu.Lock()
	s.missed = max(s.missed, missed)
	var w wire.Writer
	w.Int(s.missed)
	s.mu.Unlock()
	return s.log.Replace(store.Record{Kind: protocol.MissedRecord, Data: w.Data})
}

func (s *spool) recallMissed() error {
	entry, found, err := s.log.Last(protocol.MissedRecord)
	if !found {
		return err
	}
	r := wire.Reader{Data: entry.Data}
	s.missed = r.Int()
	return r.Err()
}

// checkNumbering gives it a new origin after anything that reading the input again would not repeat.
func (r *reading) checkNumbering() {
	if !r.config.Ordered {
		r.next.Numbering = protocol.Numbering{}
		return
	}
	since := r.next.Counters.Minus(r.journal.last.Counters)
	irregular := since.Shed+since.Lost+since.Gaps+since.Repeated+since.Rereads > 0 || r.pool != nil
	if version := uint64(r.query.Version); irregular || r.next.Numbering.Origin == 0 || r.next.Version != version {
		r.next.Numbering, r.next.Version = protocol.Numbering{Origin: 1 + rand.Uint64N(1<<21-1)}, version
	}
}

// number gives frames the numbering of their rows, which are those of the parts.
func (r *reading) number(frames []protocol.Frame, parts []operator.Part) {
	n := &r.next.Numbering
	for i := 0; i < len(frames) && n.Origin != 0; i++ {
		end := 0
		for rows := 0; rows < frames[i].Rows; end++ {
			rows += parts[end].Rows.Len
		}
		if end > 0 {
			n.Rows, n.Last, parts = n.Rows+uint64(frames[i].Rows), task.HashLastRow(parts[:end]), parts[end:]
		}
		frames[i].Numbering = *n
	}
}
