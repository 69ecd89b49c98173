package source

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/schedule"
)

// operate gives a step's rows to the edge, and counts what became of them.
func (r *reading) operate(ctx context.Context, step *reader.Step) error {
	rows := step.Chunk.Rows.Len + len(step.Chunk.Rejects)
	// The status need not wait for a late commit. The last rows do, so a count that has come to rest is on the disk.
	if rows > 0 && time.Since(r.pace.committedAt) >= quietCommit {
		r.publish(&r.next, nil)
	}
	r.admitted = r.shareToKeep()
	r.noteLatest(step.Chunk.Rows)
	r.settleSkipped(step)
	if err := r.hold(&step.Chunk); err != nil {
		return err
	}
	r.countRead(rows, r.admitted)
	tally, err := r.push(ctx, &step.Chunk, r.admitted)
	if err != nil {
		return err
	}
	now, counters := time.Now(), &r.next.Counters
	counters.Count(tally)
	counters.Read += int64(rows)
	counters.Rejected += int64(len(step.Chunk.Rejects))
	counters.RawBytes += step.Bytes
	r.raw.Add(now, int(step.Bytes))
	if r.config.Remote {
		r.shipped.add(step.Bytes, r.admitted, step.Text)
	}
	r.account(now, step)
	r.describe(now, step, tally.Problems)
	r.advance(now, step, rows)
	r.noteBacklog(step)
	return nil
}

// push runs the edge on a chunk: here, unless neighbours help.
func (r *reading) push(ctx context.Context, chunk *batch.Chunk, admit float64) (operator.Tally, error) {
	if err := r.reviewHelpers(ctx, time.Now()); err != nil || chunk.Rows.Len+len(chunk.Rejects) == 0 {
		return operator.Tally{}, err
	}
	job := protocol.Job{Chunk: chunk, Admit: admit}
	if r.pool != nil {
		err := r.pool.deal(ctx, job)
		return r.pool.takeTally(), err
	}
	o, err := r.pushHere(ctx, job)
	r.demand.work += o.Cost
	return o.Tally, err
}

// pushHere leaves the rows in the edge.
func (s *Task) pushHere(ctx context.Context, job protocol.Job) (o outcome, err error) {
	stopped := s.cpu.Spend(ctx, func() time.Duration {
		o.Cost = schedule.Measure(func() { o.Tally, err = s.config.Edge.Push(job.Chunk, job.Admit) })
		return o.Cost
	})
	return o, cmp.Or(stopped, err)
}

func (r *reading) samples() bool { return r.query.Options.Overload == "sample" }

// shareToKeep returns the share of the next rows to keep.
func (r *reading) shareToKeep() float64 {
	if !r.samples() {
		return 1
	}
	fraction := r.gate.Fraction()
	if r.spool.state().full {
		return 0
	}
	return fraction
}

func (r *reading) noteLatest(rows *batch.Batch) {
	source := &r.query.Inputs[r.config.Input].Source
	if source.Watermark == nil || rows.Len == 0 {
		return
	}
	i := slices.IndexFunc(source.Schema(), func(f batch.Field) bool { return strings.EqualFold(f.Name, source.Watermark.Column) })
	if i >= 0 && len(rows.Columns[i].Ints) > 0 {
		r.next.Latest = max(r.next.Latest, slices.Max(rows.Columns[i].Ints))
	}
}
