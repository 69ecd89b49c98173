package protocol

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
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

// Misses is by task id. Other goroutines read it, so a change makes a new one.
type Misses map[string]Miss

func (all Misses) With(id string, m Miss) Misses {
	changed := Misses{}
	maps.Copy(changed, all)
	changed[id] = m
	return changed
}

// PassedOver returns the account once the root has gone from one watermark to another without an input.
func (m Miss) PassedOver(now time.Time, in Position, from, to int64) Miss {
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

// PassOn returns the part of a release that concerns one input.
func (r Release) PassOn(id string, hasDeadline bool) Release {
	passed := Release{Watermark: batch.MinTime, Hold: r.Hold, Written: r.Written, Standby: r.Standby}
	if seq, ok := r.Through[id]; ok {
		passed.Through = map[string]uint64{id: seq}
	}
	if hasDeadline {
		passed.Watermark = r.Watermark
	}
	if m, missed := r.Misses[id]; missed {
		passed.Misses = Misses{id: {Spans: m.Spans}}
		if m.Behind() {
			passed.Hold = min(r.Hold, m.Watermark) // its late rows must outlast the root until they are counted
		}
	}
	return passed
}

// Release is how far the sink has come. It is a fact, so it is safe to act on however late it comes.
type Release struct {
	// Watermark is what it has committed, and CommittedHold the hold there, which only a hello carries.
	Watermark     int64 `json:"w"`
	CommittedHold int64 `json:"c"`
	// Written is what its target has.
	Written Receipt `json:"d"`
	// Frames with a horizon up to Hold, and those of each source up to its entry in Through, are no longer needed.
	Hold    int64             `json:"h"`
	Through map[string]uint64 `json:"t,omitempty"`
	// Own counts what the root itself had dropped.
	Own    Counters `json:"o,omitzero"`
	Misses Misses   `json:"m,omitempty"`
	// Standby tells a root to follow the committed watermark and send nothing.
	Standby bool `json:"s,omitempty"`
	// Awaited is the one part that is a request: a merge asks its input to say when it reaches this watermark.
	Awaited int64 `json:"a"`
}

// EveryWatermark, as what is awaited, asks for each one that closes anything.
const EveryWatermark = batch.MinTime

// code is brief, since a quiet site sends little else.
func (r *Release) code(c codec) {
	c.times(&r.Watermark, &r.Hold, &r.Awaited)
	c.bools(&r.Standby)
	c.through(&r.Through)
	r.Written.codeWritten(c)
	if c.has(r.Own != Counters{}) {
		r.Own.code(c)
	}
	if c.has(len(r.Misses) > 0) {
		c.json(&r.Misses)
	}
}

// Encode returns the release as a link carries it.
func (r Release) Encode() []byte { return encode(r.code) }

// Decode undoes Encode, on a release that is empty.
func (r *Release) Decode(data []byte) error { return decode(data, r.code) }

// NothingReleased is the release before the first commit.
func NothingReleased() Release {
	return Release{Watermark: batch.MinTime, CommittedHold: batch.MinTime, Written: Receipt{Watermark: batch.MinTime}, Hold: batch.MinTime, Awaited: batch.MaxTime}
}

// Equal takes no notice of what has been written.
func (r Release) Equal(other Release) bool {
	return r.Watermark == other.Watermark && r.Hold == other.Hold && r.Own == other.Own && r.Standby == other.Standby &&
		r.Awaited == other.Awaited && maps.Equal(r.Through, other.Through) && maps.EqualFunc(r.Misses, other.Misses, Miss.equal)
}
