package sink

import (
	"context"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// AwaitLayout waits until there is a layout.
func (s *Task) AwaitLayout(ctx context.Context) error {
	return s.until(ctx, func() bool { return s.machine.Layout().Version > 0 })
}

// until waits until something holds of the machine.
func (s *Task) until(ctx context.Context, holds func() bool) error {
	for {
		_, changed := s.Report()
		s.mu.Lock()
		held := holds()
		s.mu.Unlock()
		if held || !wake.Wait(ctx, changed, wake.Never) {
			return ctx.Err()
		}
	}
}

// End has the query end at a cut-over, which at chooses given the watermark that has been committed.
func (s *Task) End(ctx context.Context, at func(watermark int64) int64) error {
	var trouble task.Watched[string] // the task's own is the target's, and must outlast this
	return task.Persist(ctx, s.log, &trouble, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		change, _ := s.propose(release.End{At: at})
		if err := storeState(s.host, s.config.LogName, change.State, nil); err != nil {
			return err
		}
		s.step(release.Stored{})
		s.arranged.Fire()
		return nil
	})
}

// EndOncePast has the query end wherever its roots stand, once each has been committed as far as least says.
func (s *Task) EndOncePast(ctx context.Context, least func(root protocol.Task) int64) error {
	err := s.until(ctx, func() bool {
		return xslices.All(s.machine.Producers(), func(t protocol.Task) bool {
			c := s.machine.State().Cut(t.ID)
			return c.Left || c.Watermark >= least(t)
		})
	})
	if err != nil {
		return err
	}
	return s.End(ctx, nil)
}

// Successor returns the state from which the next version goes on, or nil if the query has no cut-over.
func (s *Task) Successor() *protocol.SinkState {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.machine.State()
	if state.Until == nil {
		return nil
	}
	next := &protocol.SinkState{From: state.Until, Cuts: map[string]protocol.Cut{}}
	for _, t := range s.machine.Producers() {
		if watermark := state.Cut(t.ID).Watermark; t.Fixed && watermark < *state.Until {
			next.Cuts[t.ID] = protocol.Cut{Watermark: watermark, Hold: batch.MinTime}
		}
	}
	return next
}

// CutOver returns a watermark up to which the next version need emit nothing, once the query's end is settled.
func (s *Task) CutOver() (watermark int64, settled bool) {
	next := s.Successor()
	if next == nil {
		report, _ := s.Report()
		return batch.MinTime, report.Finished
	}
	watermark = *next.From
	for _, c := range next.Cuts {
		watermark = min(watermark, c.Watermark)
	}
	return watermark, true
}

// Begin gives a log that has no state yet the one that first returns.
func Begin(h *task.Host, logName string, first func() (protocol.SinkState, error)) error {
	log, err := h.Store.Log(logName)
	if err != nil {
		return err
	}
	if _, found, err := log.Last(protocol.CommitRecord); found || err != nil {
		return err
	}
	state, err := first()
	if err != nil {
		return err
	}
	return storeState(h, logName, &state, nil)
}
