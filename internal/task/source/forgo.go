package source

import (
	"context"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// AwaitFull waits until the spool has stopped the source, and reports false if ctx ends first.
func (s *Task) AwaitFull(ctx context.Context) bool { return wake.Wait(ctx, s.spool.filled, wake.Never) }

// Forgo drops the frames that only results up to a cut-over rest on, now and as they come. Its frames say so from then on,
// so that the root withholds those results even if the earlier version is lost before it has emitted them.
func (s *Task) Forgo(cutOver int64) error {
	hold, missed, err := s.query.Forgoing(cutOver)
	if err == nil {
		err = s.spool.storeMissed(missed)
	}
	if err == nil {
		s.spool.step(release.Forgone{Hold: hold})
	}
	return err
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
