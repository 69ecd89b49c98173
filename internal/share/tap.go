package share

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/operator"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/reader"
)

// Tap reads a log for one query, in place of a source's reader.
type Tap struct {
	log  *Log
	name string
	next uint64
}

// Tap resumes from a checkpoint, or starts at the oldest results that are kept.
func (l *Log) Tap(name string, checkpoint []byte) *Tap {
	next, _ := binary.Uvarint(checkpoint)
	return &Tap{log: l, name: name, next: next}
}

// SkipToEnd passes over the results so far, but not the mark that there will be no more.
func (t *Tap) SkipToEnd() error {
	entry, found, err := t.log.log.Last(recordKind)
	if !found {
		return err
	}
	last, err := decode(entry.Data)
	if t.next = entry.Seq; last.delivery != "" {
		t.next++
	}
	return err
}

// Next waits for the trunk's next results.
func (t *Tap) Next(ctx context.Context) (reader.Step, error) {
	for {
		changed, failure := t.log.watch()
		entry, found, err := t.log.log.Next(recordKind, t.next)
		switch {
		case err != nil:
			return reader.Step{}, err
		case found:
			r, err := decode(entry.Data)
			if err == nil && r.delivery == "" {
				err = io.EOF
			} else if err == nil {
				t.next = entry.Seq + 1
			}
			return reader.Step{Chunk: batch.Chunk{Rows: r.rows}, Watermark: batch.MinTime, CaughtUp: true}, err
		case failure != nil:
			return reader.Step{}, failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return reader.Step{}, ctx.Err()
		}
	}
}

// Checkpoint returns the tap's place.
func (t *Tap) Checkpoint() []byte { return binary.AppendUvarint(nil, t.next) }

// Committed lets the log drop what is before the checkpoint.
func (t *Tap) Committed(checkpoint []byte) {
	t.log.update(func() {
		if _, wanted := t.log.taps[t.name]; wanted {
			t.log.taps[t.name], _ = binary.Uvarint(checkpoint)
		}
	})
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
