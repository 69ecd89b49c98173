package share

import (
	"context"
	"io"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// Reader is one consumer's source.
type Reader struct {
	shared *Log
	// private is set once it has left the shared log.
	private *Log
	id      string

	// The places of the next record in each log.
	nextShared, nextPrivate uint64
	// attaching is set while it passes over the rest of the delivery during which it came.
	attaching bool
}

// Reader resumes from a checkpoint, or starts at the oldest results that are kept.
func (l *Log) Reader(id string, checkpoint []byte) *Reader {
	r := wire.Reader{Data: checkpoint}
	return &Reader{shared: l, id: id, nextShared: r.Uint(), nextPrivate: r.Uint(), attaching: r.Bool()}
}

// SkipToEnd passes over the deliveries that have begun, but not the mark that there will be no more.
func (r *Reader) SkipToEnd() error {
	last, found, err := r.shared.last()
	if r.nextShared, r.attaching = last.seq, true; found && !last.isEnd() {
		r.nextShared++
	}
	return err
}

// Next waits for the producer's next results.
func (r *Reader) Next(ctx context.Context) (reader.Step, error) {
	for {
		log, next := r.shared, &r.nextShared
		if r.private != nil {
			log, next = r.private, &r.nextPrivate
		}
		changed, failure := log.watch()
		result, found, err := log.next(*next)
		switch {
		case err != nil:
			return reader.Step{}, err
		// This is asked after reading, because what the shared log has gained or dropped since is not for this consumer.
		case r.private == nil && r.shared.Left(r.id):
			if r.private, err = r.shared.privateLog(r.id); err != nil {
				return reader.Step{}, err
			}
		case found && result.isEnd():
			return reader.Step{}, io.EOF
		case found:
			*next = result.seq + 1
			if result.origin > 0 && result.origin < r.nextShared {
				continue
			}
			if r.attaching = r.attaching && result.number > 1; r.attaching {
				result.rows = result.rows.Slice(0, 0)
			}
			return reader.Step{Chunk: batch.Chunk{Rows: result.rows, Origin: "the shared result"}, Watermark: batch.MinTime, CaughtUp: true}, nil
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

// Checkpoint returns the consumer's place.
func (r *Reader) Checkpoint() []byte {
	var w wire.Writer
	w.Uint(r.nextShared)
	w.Uint(r.nextPrivate)
	w.Bool(r.attaching)
	return w.Data
}

// Committed lets the log drop what is before the checkpoint.
func (r *Reader) Committed(checkpoint []byte) {
	if at := r.shared.Reader(r.id, checkpoint); r.private != nil {
		r.private.commit(r.id, at.nextPrivate)
	} else {
		r.shared.commit(r.id, at.nextShared)
	}
}

// Condition is always the same: the producer's own sources say how reading goes.
func (r *Reader) Condition() reader.Condition { return reader.Condition{State: "reading"} }

// Close has nothing to release.
func (r *Reader) Close() error { return nil }
