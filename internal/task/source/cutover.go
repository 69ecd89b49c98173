package source

import (
	"context"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
)

// ReadUpTo returns the event time up to which a source that began where this one stands would lack rows.
func (s *Task) ReadUpTo() int64 {
	at := s.Position()
	return max(at.Missed, at.Latest, s.latestTime(at.Watermark))
}

// AwaitWatermark waits until the source has committed a watermark or ended, and reports false if its spool fills first.
func (s *Task) AwaitWatermark(ctx context.Context, watermark int64) (reached bool, err error) {
	for {
		progress, changed := s.progress.Watch()
		if reached = progress.position.Watermark >= watermark || progress.ended; reached || s.spool.state().full {
			return reached, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// Overdue counts the rows that fall due after one watermark and up to another, among those that the source has not put
// in frames up to a number. It must be done.
func (s *Task) Overdue(after uint64, from, to int64) (rows int64, err error) {
	root := s.query.NewRoot()
	count := func(parts []operator.Part) {
		for _, part := range parts {
			rows += root.Overdue(part, from, to)
		}
	}
	s.counting.Lock()
	defer s.counting.Unlock()
	count(s.journal.combiner.Peek())
	err = s.spool.log.Each(protocol.BundleRecord, 0, func(entry store.Entry) error {
		b, err := protocol.DecodeBundle(entry.Data)
		for i := 0; i < len(b.Frames) && err == nil; i++ {
			if f := b.Frames[i]; f.Seq > after && len(f.Body) > 0 {
				var parts []operator.Part
				parts, err = s.host.UnpackParts(f.Body)
				count(parts)
			}
		}
		return err
	})
	return rows, err
}

// Late returns how many rows the source has found to be late.
func (s *Task) Late() int64 { return s.progress.Get().counters.Late }

// Beyond returns where the next version goes on from a source that is done, and has read beyond their cut-over. The rows
// that it read for later results are late, so those results are not withheld for the lack of them.
func (s *Task) Beyond(cutOver int64) (Position, error) {
	at := s.Position()
	late, err := s.Overdue(0, cutOver, batch.MaxTime)
	at.Watermark, at.Late = max(at.Watermark, cutOver), &late
	return at, err
}
