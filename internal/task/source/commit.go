package source

import (
	"cmp"
	"context"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
)

// runAhead is how far a finite source reads beyond what it has sent. Its input will wait.
const runAhead = 4 << 20

// commitIfDue also has a source that is about to shed look for another way, with all that it has read committed.
func (r *reading) commitIfDue(ctx, readCtx context.Context) error {
	pausing := r.samples() && r.gate.MustPause()
	if due := r.commitDue(); !due.IsZero() && (pausing || !time.Now().Before(due)) {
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
	return nil
}

// commit makes frames of what the edge holds, and stores them with the reader's position.
func (r *reading) commit(ctx context.Context) error {
	parts, err := r.settleHelpers(ctx)
	if err != nil {
		return err
	}
	r.noteTrouble(time.Now())
	if r.input != nil {
		r.next.Reader = r.input.Checkpoint()
	}
	if err := r.storeHeld(); err != nil {
		return err
	}
	r.checkNumbering()
	var frames []protocol.Frame
	r.cpu.SetWeight(r.weight())
	stopped := r.cpu.Run(ctx, func() { frames, err = r.frame(parts) })
	if err := cmp.Or(stopped, err); err != nil {
		return err
	}
	if err := r.journal.commit(ctx, r.next, frames); err != nil {
		return err
	}
	if r.input != nil {
		r.input.Committed(r.next.Reader)
	}
	r.countFramed(frames)
	r.publish(&r.next, r.notes)
	r.dirty, r.notes = false, nil
	r.pace.committedAt, r.pace.rows, r.pace.partials = time.Now(), 0, r.journal.combiner.Deadline()
	return r.dropHeld()
}

// frame returns what must be sent of some parts, and of the edge's after them. Partial aggregates stay until they are due.
func (r *reading) frame(parts []operator.Part) ([]protocol.Frame, error) {
	// Combining saves the network, and the merge some work, but neither if the merge is here and keys hardly repeat.
	directly := r.host.Alone || !r.config.Edge.Merging() && r.feedsOnlyThisNode()
	ready, err := r.journal.combine(&r.next, append(parts, r.config.Edge.Flush()...), directly)
	if err != nil || len(ready) == 0 && !r.hasNews() {
		return nil, err
	}
	frames := r.host.FramesOf(ready)
	for i := range frames {
		frames[i].Version = r.query.Version
	}
	r.number(frames, ready)
	frames[len(frames)-1].Notes = r.notes
	watermark := r.query.Round(r.next.Watermark)
	if r.next.Left && r.next.Latest != batch.MinTime {
		watermark = max(watermark, operator.Later(r.next.Latest, 1))
	}
	release.Stamp(time.Now(), &r.next, frames, watermark)
	r.pace.due = batch.MaxTime
	return frames, nil
}

// hasNews reports whether a frame is worth sending though it has no rows.
func (r *reading) hasNews() bool {
	return r.next.Ended || r.next.Left || len(r.notes) > 0 && !r.spool.state().full || r.closesResults()
}

// waitForRoom pauses a source whose spool is full. One that samples goes on, and sheds.
func (r *reading) waitForRoom(ctx context.Context) error {
	endless := r.query.Inputs[r.config.Input].Source.Endless
	for {
		_, reshared := r.host.Sources.Watch()
		r.spool.measure() // the quota may have grown, or shrunk to where a snapshot is needed
		spool := r.spool.state()
		if (!spool.full || r.samples()) && (endless || spool.unsent.Bytes < runAhead) {
			return nil
		}
		select {
		case <-r.spool.moved:
		case <-reshared:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
