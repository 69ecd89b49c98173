package source

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// reading is the state of a source's loop.
type reading struct {
	*Task
	input Reader
	// next is the checkpoint under way, and dirty says that it is worth a commit.
	next  protocol.Checkpoint
	dirty bool
	pace  pace
	// admitted is the share of rows that is not shed.
	admitted float64

	// pool is nil unless neighbours help, and held unless rows are kept for LATE().
	pool   *helperPool
	demand demand
	held   *holding

	notes            []string
	rejects, dropped noteBudget
}

// run opens the reader at the last commit, and reads to the end.
func (s *Task) run(ctx context.Context) error {
	r := &reading{Task: s, next: s.journal.last, admitted: 1, pace: pace{due: batch.MaxTime, partials: s.journal.combiner.Deadline()}}
	defer r.dropHelpers("the source has stopped")
	if s.journal.damage != "" {
		r.note(s.journal.damage)
		s.journal.damage = ""
	}
	if s.stopping.Err() != nil {
		return r.end(ctx)
	}
	if from := s.config.From; from != nil && from.Left {
		return r.leave(ctx) // rows that only this version read would be in neither's results
	}
	readCtx, cancel := context.WithCancel(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	if s.config.Finality != nil {
		follower.Go(func() { s.followFinalities(readCtx) })
	}
	input, err := s.config.Open(reader.Start{
		Checkpoint: r.next.Reader, Watermark: r.next.Watermark, Needed: s.query.Inputs[s.config.Input].Needed, Run: s.decode,
		Most: s.gate.Most, Skipped: r.noteSkipped, Awaited: r.awaited, Leaving: s.leaving.Load,
	})
	if err != nil {
		return err
	}
	defer input.Close()
	r.input = input
	s.trouble.Set("")
	s.progress.Update(func(p *sourceProgress) { p.reader = input })
	defer s.progress.Update(func(p *sourceProgress) { p.reader = nil })
	// Where reading starts is a decision, such as the end of a file for start = 'latest': record it.
	if err := r.commit(ctx); err != nil {
		return err
	}
	if err := r.loop(ctx, readCtx); errors.Is(err, reader.ErrLeft) {
		return r.leave(ctx)
	} else if err != nil && (ctx.Err() != nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	return r.end(ctx)
}

// loop reads, operates and commits, and returns nil at the end of the input. Only waiting is cut short by readCtx, never
// the work on a step.
func (r *reading) loop(ctx, readCtx context.Context) error {
	for readCtx.Err() == nil {
		step, found, err := r.read(ctx, readCtx)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if found {
			if err := r.operate(ctx, &step); err != nil {
				return err
			}
		}
		if err := r.commitIfDue(ctx, readCtx); err != nil {
			return err
		}
	}
	return readCtx.Err()
}

// read waits for the reader's next step, which is decoded. It finds none if a commit falls due or the alarm rings first.
func (r *reading) read(ctx, readCtx context.Context) (step reader.Step, found bool, err error) {
	if more, err := r.giveMissed(ctx); more || err != nil {
		return step, false, err
	}
	waiting, done := r.alarm.wait(readCtx, r.commitDue())
	defer done()
	step, err = r.input.Next(waiting)
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) && waiting.Err() != nil {
		return step, false, nil
	}
	return step, err == nil, err
}

func (r *reading) end(ctx context.Context) error {
	stopped := context.Cause(r.stopping)
	if counters := &r.next.Counters; counters.Read > counters.Rejected {
		counters.Useful = 1 << r.config.Input
	} else if counters.Read > 0 && stopped == nil {
		counters.Useless = 1 << r.config.Input
	}
	r.next.Ended, r.next.Left = true, false
	if !errors.Is(stopped, errRetire) {
		r.next.Watermark = batch.MaxTime
	}
	return r.commit(ctx)
}

// leave commits the last frames of an endless source, with its open partial aggregates.
func (r *reading) leave(ctx context.Context) error {
	r.next.Left = true
	return r.commit(ctx)
}
