package source

import (
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/schedule"
)

// Each commit costs a sync, so they are spaced out.
const (
	// promptCommit is the least time between commits that have something to send.
	promptCommit = 15 * time.Millisecond
	// busyCommit is used while the link or the reader is behind, when larger batches compress better and cost less.
	busyCommit = 200 * time.Millisecond
	// Rows that nobody waits for are committed every quietCommit. Fewer than trickleRows are soon read again after a
	// crash, and wait until the input pauses, or for trickleCommit. Both go by the clock's whole seconds, so that all of a
	// node's sources share one sync.
	quietCommit   = time.Second
	trickleCommit = 30 * time.Second
	trickleRows   = 10_000

	// Commits come early once the edge holds this much: rows, or partial aggregates, which shrink by waiting.
	maxEdgeRows     = 1 << 20
	maxEdgePartials = 16 << 20
)

// pace is what decides when a source next commits.
type pace struct {
	committedAt, readAt time.Time
	// rows have been read since the last commit.
	rows     int
	caughtUp bool
	// due is the watermark from which the rows since the last frame may be in a result, and partials that at which open
	// partial aggregates are.
	due, partials int64
}

// advance takes a step's progress.
func (r *reading) advance(now time.Time, step *reader.Step, rows int) {
	// A quiet reader's watermark creeps on for ever. It is worth a write only when it closes something.
	crept := step.Watermark > r.next.Watermark && rows == 0 && step.Bytes == 0 && step.Lost == 0 && step.Repeated == 0
	r.dirty = r.dirty || !crept || len(r.notes) > 0
	r.pace.rows, r.pace.caughtUp = r.pace.rows+rows, step.CaughtUp
	if rows > 0 {
		r.pace.readAt = now
	}
	if rows > 0 && r.pace.due == batch.MaxTime {
		r.pace.due = operator.Later(r.next.Watermark, r.query.Gap())
	}
	// The end of time is announced together with the end of the input, so that no result comes before the last counters.
	if step.Watermark != batch.MaxTime {
		r.next.Watermark = max(r.next.Watermark, step.Watermark)
	}
}

// awaited returns the next watermark that may close something, here or at a merge.
func (r *reading) awaited() int64 {
	if r.query.Kind == plan.Stateless {
		return batch.MaxTime
	}
	announced := r.next.Announced
	return r.query.RoundUp(max(announced+1, min(r.pace.due, r.pace.partials, r.spool.awaited(announced))))
}

// closesResults reports whether the watermark is worth a frame. A full spool takes none for that.
func (r *reading) closesResults() bool {
	return r.query.Round(r.next.Watermark) > r.next.Announced && r.next.Watermark >= r.awaited() && !r.spool.state().full
}

// commitDue returns when to commit, or zero while there is nothing to commit.
func (r *reading) commitDue() time.Time {
	held, limit, last := r.config.Edge.Size()+r.pool.size(), int64(maxEdgeRows), r.pace.committedAt
	if r.query.Kind == plan.Merge && r.config.Edge.Merging() {
		limit = maxEdgePartials
	}
	urgent := len(r.notes) > 0 || r.query.Kind == plan.Stateless && held > 0 || r.closesResults()
	switch {
	case !r.dirty && !urgent:
		return time.Time{}
	case int64(held) >= min(limit, r.config.Quota()/8):
		return last
	case !urgent:
		return r.pace.unhurried()
	case r.pool != nil:
		return last.Add(helpedCommit)
	case !r.pace.caughtUp || r.admitted < 1 || r.spool.state().unsent.Bytes > 0:
		return last.Add(busyCommit)
	default:
		return last.Add(promptCommit)
	}
}

// unhurried returns when to commit what nobody waits for.
func (p *pace) unhurried() time.Time {
	if p.rows == 0 || p.rows >= trickleRows {
		return schedule.Next(p.committedAt, quietCommit)
	}
	paused, latest := schedule.Next(p.readAt, quietCommit).Add(quietCommit), schedule.Next(p.committedAt, trickleCommit)
	if paused.Before(latest) {
		return paused
	}
	return latest
}
