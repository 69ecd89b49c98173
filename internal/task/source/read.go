package source

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
)

const (
	// promptCommit is the least time between commits that have something to send: each costs a sync.
	promptCommit = 15 * time.Millisecond
	// busyCommit is used while the link or the reader is behind, when larger batches compress better and cost less.
	busyCommit = 200 * time.Millisecond
	// quietCommit is used when nothing would be sent but counters.
	quietCommit = time.Second

	// Commits come early once the edge holds this much: rows, or partial aggregates, which shrink by waiting.
	maxEdgeRows     = 1 << 20
	maxEdgePartials = 16 << 20
	// runAhead is how far a finite source reads beyond what it has sent. Its input will wait.
	runAhead = 4 << 20
)

// reading is the state of a source's read-process-commit loop.
type reading struct {
	*Task
	input Reader
	pool  helperPool
	next  protocol.Checkpoint
	held  *holding

	dirty, caughtUp bool
	admitted        float64
	committedAt     time.Time

	notes            []string
	rejects, dropped noteBudget
}

func (s *Task) read(ctx context.Context) error {
	r := &reading{Task: s, pool: helperPool{Task: s}, next: s.journal.last, admitted: 1}
	defer r.pool.dismissAll("the source has stopped")
	if s.journal.damage != "" {
		r.note(s.journal.damage)
		s.journal.damage = ""
	}
	readCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	if s.stopping.Err() == nil {
		var err error
		r.input, err = s.config.Open(reader.Start{
			Checkpoint: r.next.Reader, Watermark: r.next.Watermark, Needed: s.query.Inputs[s.config.Input].Needed, Run: s.decode,
			Most: s.gate.Most, Skipped: r.noteSkipped,
		})
		if err != nil {
			return err
		}
		defer r.input.Close()
		s.trouble.Set("")
		s.progress.Update(func(p *sourceProgress) { p.reader = r.input })
		defer s.progress.Update(func(p *sourceProgress) { p.reader = nil })
		// Where reading starts is a decision, such as the end of a file for start = 'latest': record it.
		if err := r.commit(ctx); err != nil {
			return err
		}
		if err := r.loop(ctx, readCtx); err != nil && (ctx.Err() != nil || !errors.Is(err, context.Canceled)) {
			return err
		}
	}
	return r.end(ctx)
}

// loop returns nil at the end of the input. Only waiting is cut short by readCtx, never the work on a step.
func (r *reading) loop(ctx, readCtx context.Context) error {
	for readCtx.Err() == nil {
		pausing := r.samples() && r.gate.MustPause()
		if r.dirty && (pausing || !time.Now().Before(r.commitDue())) {
			if err := r.commit(ctx); err != nil {
				return err
			}
			if err := r.waitForRoom(readCtx); err != nil {
				return err
			}
		}
		if pausing {
			r.pause(ctx, readCtx)
		}
		if more, err := r.giveMissed(ctx); err != nil {
			return err
		} else if more {
			continue
		}
		step, err := r.nextStep(readCtx)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, context.DeadlineExceeded):
		case err != nil:
			return err
		default:
			if err := r.process(ctx, &step); err != nil {
				return err
			}
		}
	}
	return readCtx.Err()
}

func (r *reading) nextStep(ctx context.Context) (reader.Step, error) {
	var until time.Time
	if r.dirty {
		until = r.commitDue()
	} else if r.held != nil && len(r.held.index) > 0 {
		until = time.Now().Add(verdictPoll)
	}
	if !until.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	return r.input.Next(ctx)
}

func (r *reading) commitDue() time.Time {
	limit, urgent := int64(maxEdgeRows), r.pool.held() > 0
	if r.query.Kind == plan.Merge && r.config.Edge.Merging() {
		limit = maxEdgePartials
	}
	if r.query.Kind != plan.Stateless {
		urgent = r.closesResults()
	}
	switch {
	case int64(r.pool.held()) >= min(limit, r.config.Quota()/8):
		return r.committedAt
	case !urgent && len(r.notes) == 0:
		return r.committedAt.Add(quietCommit)
	case len(r.pool.helpers) > 0:
		return r.committedAt.Add(helpedCommit)
	case !r.caughtUp || r.admitted < 1 || r.journal.spool.backlog().bytes > 0:
		return r.committedAt.Add(busyCommit)
	default:
		return r.committedAt.Add(promptCommit)
	}
}

func (r *reading) samples() bool { return r.query.Options.Overload == "sample" }

// waitForRoom pauses a source whose spool is full. One that samples goes on, and sheds.
func (r *reading) waitForRoom(ctx context.Context) error {
	spool, endless := r.journal.spool, r.query.Inputs[r.config.Input].Source.Endless
	for {
		_, moved := spool.moved.Watch()
		full := spool.full() && !r.samples()
		if !full && (endless || spool.backlog().bytes < runAhead) {
			return nil
		}
		select {
		case <-moved:
		case <-time.After(time.Second):
			spool.moved.Set(struct{}{}) // the quota may have grown, or shrunk to where a snapshot is needed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reading) process(ctx context.Context, step *reader.Step) error {
	if r.admitted = 1; r.samples() {
		if r.admitted = r.gate.Fraction(); r.journal.spool.full() {
			r.admitted = 0
		}
	}
	r.noteLatest(step.Chunk.Rows)
	r.settleSkipped(step)
	if err := r.hold(&step.Chunk); err != nil {
		return err
	}
	r.countRead(step.Chunk.Rows.Len+len(step.Chunk.Rejects), r.admitted)
	tally, err := r.pool.push(ctx, &step.Chunk, r.admitted)
	if err != nil {
		return err
	}
	now, counters := time.Now(), &r.next.Counters
	counters.Count(tally)
	counters.Read += int64(step.Chunk.Rows.Len + len(step.Chunk.Rejects))
	counters.Rejected += int64(len(step.Chunk.Rejects))
	counters.RawBytes += step.Bytes
	r.raw.Add(now, int(step.Bytes))
	if !r.host.Alone {
		r.shipped.add(step.Bytes, r.admitted, step.Text)
	}
	r.account(now, step)
	r.describe(now, step, tally.Problems)
	// A quiet reader's watermark creeps on for ever. It is worth a write only when it closes something.
	crept := step.Watermark > r.next.Watermark && step.Chunk.Rows.Len+len(step.Chunk.Rejects) == 0 && step.Bytes == 0 && step.Lost == 0 && step.Repeated == 0
	// The end of time is announced together with the end of the input, so that no result comes before the last counters.
	if step.Watermark != batch.MaxTime {
		r.next.Watermark = max(r.next.Watermark, step.Watermark)
	}
	r.dirty, r.caughtUp = r.dirty || !crept || len(r.notes) > 0 || r.closesResults(), step.CaughtUp
	return nil
}

func (r *reading) closesResults() bool {
	return r.query.Kind != plan.Stateless && r.query.Round(r.next.Watermark) > r.next.Announced
}

func (r *reading) noteLatest(rows *batch.Batch) {
	source := &r.query.Inputs[r.config.Input].Source
	if source.Watermark == nil || rows.Len == 0 {
		return
	}
	i := slices.IndexFunc(source.Columns, func(f batch.Field) bool { return strings.EqualFold(f.Name, source.Watermark.Column) })
	if i >= 0 && len(rows.Columns[i].Ints) > 0 {
		r.next.Latest = max(r.next.Latest, slices.Max(rows.Columns[i].Ints))
	}
}

func (r *reading) commit(ctx context.Context) error {
	if err := r.pool.settle(ctx); err != nil {
		return err
	}
	tally := r.pool.takeTally()
	r.next.Counters.Count(tally)
	r.describe(time.Now(), new(reader.Step), tally.Problems)
	r.noteTrouble(time.Now())
	if r.input != nil {
		r.next.Reader = r.input.Checkpoint()
	}
	if err := r.storeHeld(); err != nil {
		return err
	}
	var frames []protocol.Frame
	var combineErr error
	// Combining saves the network, and the merge some work, but neither if the merge is here and keys hardly repeat.
	directly := r.host.Alone || !r.config.Edge.Merging() && r.feedsOnlyThisNode()
	r.cpu.SetWeight(r.weight())
	err := r.cpu.Run(ctx, func() {
		var ready []operator.Part
		if ready, combineErr = r.journal.combine(&r.next, r.pool.flush(), directly); len(ready) > 0 || r.hasNews() {
			frames = r.host.FramesOf(ready)
			r.journal.stamp(&r.next, frames, r.admitted, r.notes)
		}
	})
	if err == nil {
		err = combineErr
	}
	if err == nil {
		err = r.journal.commit(ctx, r.next, frames)
	}
	if err != nil {
		return err
	}
	if r.input != nil {
		r.input.Committed(r.next.Reader)
	}
	r.countFramed(frames)
	r.publish(&r.next, r.notes)
	r.dirty, r.notes, r.committedAt = false, nil, time.Now()
	return r.dropHeld()
}

// hasNews reports whether a frame is worth sending though it has no rows.
func (r *reading) hasNews() bool {
	if r.next.Ended || r.journal.spool.full() {
		return r.next.Ended
	}
	return len(r.notes) > 0 || r.closesResults()
}

func (r *reading) end(ctx context.Context) error {
	stopped := context.Cause(r.stopping)
	if counters := &r.next.Counters; counters.Read > counters.Rejected {
		counters.Useful = 1 << r.config.Input
	} else if counters.Read > 0 && stopped == nil {
		counters.Useless = 1 << r.config.Input
	}
	if r.next.Ended = true; !errors.Is(stopped, errRetire) {
		r.next.Watermark = batch.MaxTime
	}
	return r.commit(ctx)
}
