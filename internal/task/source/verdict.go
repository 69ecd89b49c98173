package source

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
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
	if known, ok := s.verdicts[root.Share]; !ok || r.Watermark >= known.Watermark {
		s.verdicts[root.Share] = Verdict{r.Watermark, r.Misses[s.config.ID].Spans}
	}
}
