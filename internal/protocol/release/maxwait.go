package release

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
)

// deadlineSteps bounds the deadlines that are kept: they are at least this fraction of max_wait apart.
const deadlineSteps = 100

// deadlines applies max_wait: a window waits that long for the other nodes once the first has closed it.
type deadlines struct {
	// leads has when the foremost node reached each watermark that is still waiting.
	leads []lead
	// forced is the latest watermark whose wait is over, and next when another will be, or zero.
	forced int64
	next   time.Time
}

type lead struct {
	watermark int64
	at        time.Time
}

// target returns how far to advance, given the nodes' watermarks in rising order and when any was last heard.
func (d *deadlines) target(now time.Time, maxWait time.Duration, nodes []int64, heard time.Time) int64 {
	d.next = time.Time{}
	if len(nodes) == 0 {
		return batch.MinTime
	}
	if maxWait == 0 {
		return nodes[0]
	}
	// A node whose input has ended would close every window. It does so only once the others have fallen silent.
	foremost := batch.MinTime
	for _, w := range nodes {
		switch {
		case w != batch.MaxTime:
			foremost = w
		case now.Sub(heard) >= maxWait:
			return w
		default:
			d.next = heard.Add(maxWait)
		}
	}
	switch n := len(d.leads); {
	case foremost <= d.forced || n > 0 && foremost <= d.leads[n-1].watermark:
	case n > 0 && now.Sub(d.leads[n-1].at) < maxWait/deadlineSteps:
		d.leads[n-1].watermark = foremost
	default:
		d.leads = append(d.leads, lead{foremost, now})
	}
	for len(d.leads) > 0 && now.Sub(d.leads[0].at) >= maxWait {
		d.forced, d.leads = d.leads[0].watermark, d.leads[1:]
	}
	if len(d.leads) > 0 {
		d.next = earliest(d.next, d.leads[0].at.Add(maxWait))
	}
	return max(nodes[0], d.forced)
}

// overdue is a frame whose rows may have come too late. It took its source from one watermark to another.
type overdue struct {
	task     string
	seq      uint64
	from, to int64
	late     func(from, to int64) int64
}

// emitted is the watermark up to which results have gone out, from this root or an earlier one.
func (r *Root) emitted() int64 { return max(r.watermark, r.done.Watermark) }

// noteOverdue keeps a frame from a source that is behind. A standby hears of that only later, so it keeps any.
func (r *Root) noteOverdue(a Arrived) {
	in := r.inputs[a.Input]
	if r.done.Misses[in.task.ID].Behind() || r.done.Standby && r.maxWait > 0 {
		to := a.Frame.Watermark
		if a.Frame.Left {
			to = batch.MaxTime
		}
		r.overdue = append(r.overdue, overdue{in.task.ID, a.Frame.Seq, in.Watermark, to, a.Late})
	}
}

// countOverdue adds the frames that no other root has counted. A standby keeps those that its root may not have had.
func (r *Root) countOverdue() {
	r.overdue = slices.DeleteFunc(r.overdue, func(o overdue) bool {
		if m := r.done.Misses[o.task]; m.Behind() {
			return o.seq <= m.Seq
		}
		return o.from < r.done.Watermark
	})
	if r.done.Standby {
		return
	}
	for _, o := range r.overdue {
		m := r.done.Misses[o.task]
		if !m.Behind() {
			continue
		}
		late := o.late(m.Watermark, r.emitted())
		m.Late, m.Seq, m.Watermark = m.Late+late, o.seq, max(m.Watermark, o.to)
		if m.Watermark >= r.emitted() {
			m.Since, m.Seq, m.Watermark = time.Time{}, 0, 0
		}
		r.done.Own.Late += late
		r.done.Misses, r.hasMisses = r.done.Misses.With(o.task, m), true
	}
	r.overdue = nil
}

// noteMisses records the sources that the root has left behind since it was at a watermark.
func (r *Root) noteMisses(now time.Time, from int64) {
	if r.watermark <= from || r.maxWait == 0 {
		return
	}
	for _, in := range r.staying() {
		if in.Watermark < r.watermark && in.task.Kind == protocol.KindSource {
			m := r.done.Misses[in.task.ID].PassedOver(now.UTC().Truncate(time.Millisecond), in.Position, from, r.watermark)
			r.done.Misses, r.hasMisses = r.done.Misses.With(in.task.ID, m), true
		}
	}
}
