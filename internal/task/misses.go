package task

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
)

// maxMissedSpans bounds what is stored of a source that misses max_wait again and again. The oldest are forgotten.
const maxMissedSpans = 32

// Miss is the account of a source for which a root stopped waiting, under max_wait. It is committed with the root's
// results, so that a rebuilt root counts each late row once.
type Miss struct {
	// Spans are the watermarks (from, to] whose results were emitted without the source.
	Spans [][2]int64 `json:"spans,omitempty"`
	// Late counts the rows that came for them.
	Late int64 `json:"late,omitempty"`
	// Since is when it fell behind, or zero once it has caught up. At is when it last missed a result.
	Since time.Time `json:"since,omitzero"`
	At    time.Time `json:"at"`
	// While it is behind, its frames up to Seq have been counted, and they brought it to Watermark.
	Seq       uint64 `json:"seq,omitempty"`
	Watermark int64  `json:"watermark,omitempty"`
}

// Behind reports whether results are being emitted without the source.
func (m Miss) Behind() bool { return !m.Since.IsZero() }

func (m Miss) equal(other Miss) bool {
	return slices.Equal(m.Spans, other.Spans) && m.Late == other.Late && m.Since.Equal(other.Since) && m.At.Equal(other.At) &&
		m.Seq == other.Seq && m.Watermark == other.Watermark
}

// misses is by task id. Other goroutines read it, so a change makes a new one.
type misses map[string]Miss

func (all misses) with(id string, m Miss) misses {
	changed := misses{}
	maps.Copy(changed, all)
	changed[id] = m
	return changed
}

// passedOver returns the account once the root has gone from one watermark to another without an input.
func (m Miss) passedOver(now time.Time, in position, from, to int64) Miss {
	if !m.Behind() {
		m.Since, m.Seq, m.Watermark = now, in.Seq, max(in.Watermark, from)
	}
	spans := slices.Clone(m.Spans[max(0, len(m.Spans)-maxMissedSpans+1):])
	if n := len(spans); n > 0 && spans[n-1][1] >= m.Watermark {
		spans[n-1][1] = to
	} else {
		spans = append(spans, [2]int64{m.Watermark, to})
	}
	m.Spans, m.At = spans, now
	return m
}

// overdue is a frame from a source that is behind, and how many of its rows came too late.
type overdue struct {
	task      string
	seq       uint64
	watermark int64
	late      int64
}

// emitted is the watermark up to which results have gone out, from this root or an earlier one.
func (r *root) emitted() int64 { return max(r.watermark, r.done.Watermark) }

func (r *root) noteOverdue(in *input, f *frame, parts []operator.Part) {
	m := r.done.Misses[in.task.ID]
	if !m.Behind() || f.seq <= m.Seq {
		return
	}
	o := overdue{task: in.task.ID, seq: f.seq, watermark: f.watermark}
	for _, part := range parts {
		o.late += r.state.Overdue(part, m.Watermark, r.emitted())
	}
	r.overdue = append(r.overdue, o)
}

// countOverdue adds the frames that no other root has counted. A standby keeps them in case it takes over.
func (r *root) countOverdue() {
	r.overdue = slices.DeleteFunc(r.overdue, func(o overdue) bool {
		m := r.done.Misses[o.task]
		return !m.Behind() || o.seq <= m.Seq
	})
	if r.done.Standby {
		return
	}
	for _, o := range r.overdue {
		m := r.done.Misses[o.task]
		m.Late, m.Seq, m.Watermark = m.Late+o.late, o.seq, max(m.Watermark, o.watermark)
		if m.Watermark >= r.emitted() {
			m.Since, m.Seq, m.Watermark = time.Time{}, 0, 0
		}
		r.done.Own.Late += o.late
		r.done.Misses, r.hasMisses = r.done.Misses.with(o.task, m), true
	}
	r.overdue = nil
}

// noteMisses records the sources that the root has left behind since it was at a watermark.
func (r *root) noteMisses(now time.Time, from int64) {
	if r.watermark <= from || r.query.Tuning().MaxWait == 0 {
		return
	}
	for _, in := range r.inputs {
		if in.Watermark < r.watermark && in.task.Kind == KindSource {
			m := r.done.Misses[in.task.ID].passedOver(now.UTC().Truncate(time.Millisecond), in.position, from, r.watermark)
			r.done.Misses, r.hasMisses = r.done.Misses.with(in.task.ID, m), true
		}
	}
}

// passOn returns the part of a release that concerns one input.
func (r release) passOn(id string, hasDeadline bool) release {
	passed := release{Watermark: batch.MinTime, Hold: r.Hold, Standby: r.Standby}
	if seq, ok := r.Through[id]; ok {
		passed.Through = map[string]uint64{id: seq}
	}
	if hasDeadline {
		passed.Watermark = r.Watermark
	}
	if m, missed := r.Misses[id]; missed {
		passed.Misses = misses{id: {Spans: m.Spans}}
		if m.Behind() {
			passed.Hold = min(r.Hold, m.Watermark) // its late rows must outlast the root until they are counted
		}
	}
	return passed
}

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
func (s *Source) Verdict() Verdict {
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

func (s *Source) hearVerdict(root Task, r release) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, ok := s.verdicts[root.Share]; !ok || r.Watermark >= known.Watermark {
		s.verdicts[root.Share] = Verdict{r.Watermark, r.Misses[s.config.ID].Spans}
	}
}
