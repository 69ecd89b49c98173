package sink

import (
	"context"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
)

// Amend stores a [release.Follow], a [release.End] or a [release.Counted].
func (s *Task) Amend(ctx context.Context, m release.Message) error {
	var trouble task.Watched[string] // the task's own is the target's, and must outlast this
	return task.Persist(ctx, s.log, &trouble, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		change, _ := s.propose(m)
		if err := storeState(s.host, s.config.LogName, change.State, nil); err != nil {
			return err
		}
		s.step(release.Stored{})
		s.arranged.Fire()
		return nil
	})
}

// Earlier returns what is stored of the version that this one follows, or nil.
func (s *Task) Earlier() *protocol.Handover {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.State().Earlier
}

// Handover returns what the next version must know, and the sites that this one has yet to finish with.
func (s *Task) Handover(retired, counts bool) (h protocol.Handover, draining []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h = s.machine.Handover(retired, counts)
	return h, s.machine.Draining(h, counts)
}

// awaitCleared holds a unit back while the earlier version has results that come before it.
func (s *Task) awaitCleared(ctx context.Context, producer protocol.Task) error {
	return s.until(ctx, func(Report) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.machine.Cleared(producer)
	})
}
