package source

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

const (
	// A source reports the first few bad rows of each kind, then a few more in every notePeriod.
	notesPerPeriod = 5
	notePeriod     = time.Minute
)

// noteBudget limits how many bad rows are described.
type noteBudget struct {
	left  int
	until time.Time
}

func (b *noteBudget) take(now time.Time) bool {
	if now.After(b.until) {
		b.left, b.until = notesPerPeriod, now.Add(notePeriod)
	}
	b.left--
	return b.left >= 0
}

func (r *reading) note(text string) {
	r.log.Warn("input needs attention", "detail", text)
	if !r.host.Alone {
		text = r.host.Node + ": " + text
	}
	r.notes = protocol.AddNotes(r.notes, text)
}

func (r *reading) describe(now time.Time, step *reader.Step, problems []string) {
	for _, warning := range slices.Concat(step.Warnings, step.Hints) {
		r.note(warning)
	}
	for i := 0; i < len(step.Chunk.Rejects) && r.rejects.take(now); i++ {
		reject := step.Chunk.Rejects[i]
		place := cmp.Or(reject.Origin, step.Chunk.Origin)
		if reject.Line > 0 {
			place = fmt.Sprintf("%s:%d", place, reject.Line)
		}
		r.note(fmt.Sprintf("%s: rejected: %s", place, reject.Reason))
	}
	for i := 0; i < len(problems) && r.dropped.take(now); i++ {
		r.note(problems[i])
	}
}

// account records what the reader says besides its rows. The latest warning is taken to explain a loss or a repeat.
func (r *reading) account(now time.Time, step *reader.Step) {
	latest := protocol.Incident{At: now.UTC()}
	if n := len(step.Warnings); n > 0 {
		latest.Text = step.Warnings[n-1]
	}
	counters := &r.next.Counters
	if step.Lost != 0 {
		r.next.Loss = latest
		countUnlessUnknown(step.Lost, &counters.Lost, &counters.Gaps)
	}
	if step.Repeated != 0 {
		r.next.Repeat = latest
		countUnlessUnknown(step.Repeated, &counters.Repeated, &counters.Rereads)
	}
	if latest.Text != "" && step.Lost == 0 && step.Repeated == 0 {
		r.progress.Update(func(p *sourceProgress) { p.warning = latest })
	}
}

// noteTrouble has the next commit remember recent bad rows, so that a restart does not clear them from the health.
func (r *reading) noteTrouble(now time.Time) {
	if before := r.journal.last.Counters; r.next.Counters.Dropped() > before.Dropped() {
		r.next.Troubled = protocol.PastTotals{At: now, Totals: r.progress.Get().history.Note(now, before)[0].Totals}
	} else if now.Sub(r.next.Troubled.At) > task.RecentSpan {
		r.next.Troubled = protocol.PastTotals{}
	}
}

func countUnlessUnknown(rows int64, total, unknown *int64) {
	if rows < 0 {
		*unknown++
	} else {
		*total += rows
	}
}

func (r *reading) lose(now time.Time, rows int64, why string) {
	r.account(now, &reader.Step{Lost: rows, Warnings: []string{why}})
	r.note(why)
}

// noteSkipped is told that the reader begins after rows that were there already, so that the first windows are partial.
// A site that joins later is simply not in the earlier results: leaving them out would drop all other sites' rows.
func (r *reading) noteSkipped() {
	if r.config.Initial && r.query.Inputs[r.config.Input].Source.Watermark != nil {
		r.next.SkippedAt = time.Now().UnixNano()
	}
}

// settleSkipped decides how late the skipped rows can be, before any window closes: no later than when they were
// skipped, nor than the watermark allows of the first row after them.
func (r *reading) settleSkipped(step *reader.Step) {
	if r.next.SkippedAt == 0 {
		return
	}
	source, rows := &r.query.Inputs[r.config.Input].Source, step.Chunk.Rows
	times, missed := &rows.Columns[source.Schema().Index(source.Watermark.Column)], r.next.SkippedAt
	row := 0
	for row < rows.Len && times.IsNull(row) {
		row++
	}
	if row < rows.Len {
		missed = min(missed, min(missed, times.Ints[row])+source.Watermark.Allowance.Nanoseconds())
	} else if step.Watermark <= r.next.Watermark || step.Watermark == batch.MaxTime {
		return
	}
	r.next.Missed, r.next.SkippedAt = max(r.next.Missed, missed), 0
}
