package source

import (
	"context"
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/wake"
)

// Finality is what a source has heard of its query's results: they are final up to Watermark, and those that were due in
// the spans of Missed were emitted without it.
type Finality struct {
	Watermark int64
	Missed    [][2]int64
}

// Join returns what holds for two queries, or two roots, together.
func (v Finality) Join(other Finality) Finality {
	return Finality{min(v.Watermark, other.Watermark), slices.Concat(v.Missed, other.Missed)}
}

// Finality returns the latest from the source's roots.
func (s *Task) Finality() Finality {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.finalities) == 0 {
		return Finality{Watermark: batch.MinTime}
	}
	all := Finality{Watermark: batch.MaxTime}
	for _, v := range s.finalities {
		all = all.Join(v)
	}
	return all
}

func (s *Task) hearFinality(root protocol.Task, r protocol.Release) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.finalities[root.Share]
	if r.Standby || ok && r.Watermark < known.Watermark {
		return
	}
	s.finalities[root.Share] = Finality{r.Watermark, r.Misses[s.config.ID].Spans}
	if r.Watermark != batch.MinTime {
		s.host.Finalities.Set(struct{}{})
	}
}

// followFinalities wakes a query of late rows whenever another source here has heard one, until ctx ends.
func (s *Task) followFinalities(ctx context.Context) {
	for {
		_, changed := s.host.Finalities.Watch()
		s.alarm.ring()
		if !wake.Wait(ctx, changed, wake.Never) {
			return
		}
	}
}
