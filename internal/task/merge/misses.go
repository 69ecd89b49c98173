package merge

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/protocol"
)

// overdue is a frame from a source that is behind, and how many of its rows came too late.
type overdue struct {
	task      string
	seq       uint64
	watermark int64
	late      int64
}

// emitted is the watermark up to which results have gone out, from this root or an earlier one.
func (r *root) emitted() int64 { return max(r.watermark, r.done.Watermark) }

func (r *root) noteOverdue(in *input, f *protocol.Frame, parts []operator.Part) {
	m := r.done.Misses[in.task.ID]
	if !m.Behind() || f.Seq <= m.Seq {
		return
	}
	o := overdue{task: in.task.ID, seq: f.Seq, watermark: f.Watermark}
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
		r.done.Misses, r.hasMisses = r.done.Misses.With(o.task, m), true
	}
	r.overdue = nil
}

// noteMisses records the sources that the root has left behind since it was at a watermark.
func (r *root) noteMisses(now time.Time, from int64) {
	if r.watermark <= from || r.query.Tuning().MaxWait == 0 {
		return
	}
	for _, in := range r.inputs {
		if in.Watermark < r.watermark && in.task.Kind == protocol.KindSource {
			m := r.done.Misses[in.task.ID].PassedOver(now.UTC().Truncate(time.Millisecond), in.Position, from, r.watermark)
			r.done.Misses, r.hasMisses = r.done.Misses.With(in.task.ID, m), true
		}
	}
}
