package share

import (
	"context"
	"io"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/wire"
)

// Tap reads a log for one query, in place of a source's reader.
type Tap struct {
	shared *Log
	// private is set once it has left the shared log.
	private *Log
	id      string

	// The places of the next record in each log.
	nextShared, nextPrivate uint64
	// attaching is set while it passes over the rest of the delivery during which it came.
	attaching bool
}

// Tap resumes from a checkpoint, or starts at the oldest results that are kept.
func (l *Log) Tap(id string, checkpoint []byte) *Tap {
	r := wire.Reader{Data: checkpoint}
	return &Tap{shared: l, id: id, nextShared: r.Uint(), nextPrivate: r.Uint(), attaching: r.Bool()}
}

// SkipToEnd passes over the deliveries that have begun, but not the mark that there will be no more.
func (t *Tap) SkipToEnd() error {
	last, found, err := t.shared.last()
	if t.nextShared, t.attaching = last.seq, true; found && !last.isEnd() {
		t.nextShared++
	}
	return err
}

// Next waits for the trunk's next results.
func (t *Tap) Next(ctx context.Context) (reader.Step, error) {
	for {
		log, next := t.shared, &t.nextShared
		if t.private != nil {
			log, next = t.private, &t.nextPrivate
		}
		changed, failure := log.watch()
		r, found, err := log.next(*next)
		switch {
		case err != nil:
			return reader.Step{}, err
		// This is asked after reading, because what the shared log has gained or dropped since is not for this tap.
		case t.private == nil && t.shared.Left(t.id):
			if t.private, err = t.shared.privateLog(t.id); err != nil {
				return reader.Step{}, err
			}
		case found && r.isEnd():
			return reader.Step{}, io.EOF
		case found:
			*next = r.seq + 1
			if r.origin > 0 && r.origin < t.nextShared {
				continue
			}
			if t.attaching = t.attaching && r.number > 1; t.attaching {
				r.rows = r.rows.Slice(0, 0)
			}
			return reader.Step{Chunk: batch.Chunk{Rows: r.rows}, Watermark: batch.MinTime, CaughtUp: true}, nil
		case failure != nil:
			return reader.Step{}, failure
		default:
			select {
			case <-changed:
			case <-ctx.Done():
				return reader.Step{}, ctx.Err()
			}
		}
	}
}

// Checkpoint returns the tap's place.
func (t *Tap) Checkpoint() []byte {
	var w wire.Writer
	w.Uint(t.nextShared)
	w.Uint(t.nextPrivate)
	w.Bool(t.attaching)
	return w.Data
}

// Committed lets the log drop what is before the checkpoint.
func (t *Tap) Committed(checkpoint []byte) {
	if at := t.shared.Tap(t.id, checkpoint); t.private != nil {
		t.private.commit(t.id, at.nextPrivate)
	} else {
		t.shared.commit(t.id, at.nextShared)
	}
}

// Condition is always the same: the trunk's own sources say how reading goes.
func (t *Tap) Condition() reader.Condition { return reader.Condition{State: "reading"} }

// Close has nothing to release.
func (t *Tap) Close() error { return nil }

// Edge applies a query's tail to what its tap reads.
type Edge struct {
	Tail  *plan.Tail
	parts []operator.Part
	size  int
}

// Push takes the trunk's results.
func (e *Edge) Push(chunk *batch.Chunk, _ float64) (operator.Tally, error) {
	rows, tally := e.Tail.Apply(chunk.Rows)
	if rows.Len > 0 {
		e.parts, e.size = append(e.parts, operator.Part{Rows: rows, Horizon: batch.MinTime}), e.size+rows.Size()
	}
	return tally, nil
}

// Flush returns the query's results since the last call.
func (e *Edge) Flush() []operator.Part {
	parts := e.parts
	e.parts, e.size = nil, 0
	return parts
}

// Size returns the bytes that wait to be flushed.
func (e *Edge) Size() int { return e.size }

// Merging is false: it holds whole results.
func (e *Edge) Merging() bool { return false }
