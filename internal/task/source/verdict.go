package source

import (
	"context"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/wake"
)

// Verdict is what a source has heard of its query's results: they are final up to Watermark, and those that were due in
// the spans of Missed were emitted without it.
type Verdict struct {
	Watermark int64
	Missed    [][2]int64
}

// Join returns what holds for two queries, or two roots, together.
func (v Verdict) Join(other Verdict) Verdict {
	return Verdict{min(v.Watermark, other.Watermark), slices.Concat(v.Missed, other.Missed)}
}

// Verdict returns the latest from the source's roots.
func (s *Task) Verdict() Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.verdicts) == 0 {
		return Verdict{Watermark: batch.MinTime}
	}
	all := Verdict{Watermark: batch.MaxTime}
	for _, v := range s.verdicts {
		all = all.Join(v)
	}
	return all
}

func (s *Task) hearVerdict(root protocol.Task, r protocol.Release) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.verdicts[root.Share]
	if r.Standby || ok && r.Watermark < known.Watermark {
		return
	}
	s.verdicts[root.Share] = Verdict{r.Watermark, r.Misses[s.config.ID].Spans}
	if r.Watermark != batch.MinTime {
		s.host.Verdicts.Set(struct{}{})
	}
}

// followVerdicts wakes a query of late rows whenever another source here has heard one, until ctx ends.
func (s *Task) followVerdicts(ctx context.Context) {
	for {
		_, changed := s.host.Verdicts.Watch()
		s.alarm.ring()
		if !wake.Wait(ctx, changed, wake.Never) {
			return
		}
	}
}
