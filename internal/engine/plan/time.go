package plan

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/expr"
	"github.com/weirstream/weir/internal/engine/operator"
)

// maxSpan bounds windows, gaps and intervals, so that sums of a few of them cannot overflow.
const maxSpan = int64(10 * 366 * 24 * time.Hour)

// timeline ties a time in each row to the watermark, as an operator.Clock does. Columns a fixed distance apart, such as
// a window's start and end, share one.
type timeline struct {
	lag, early, step int64
	// scans is set for a source's own time column. It keeps to its lag only if those scans drop their late rows, which
	// they are told to do by the window or the join that needs it.
	scans []*operator.Scan
	// For the starts of windows, rows is the time that put a row in them, and span the most by which that is later.
	rows eventTime
	span int64
}

// windowStarts returns the timeline of the starts of windows that hold a time, which is at most span after them.
func windowStarts(t eventTime, span, slide int64) *timeline {
	clock := t.clock(0)
	return &timeline{lag: operator.Later(clock.Lag, span), early: clock.Early, step: slide, rows: t, span: span}
}

// eventTime says that a column is a timeline's time plus an offset. Its zero value says nothing.
type eventTime struct {
	*timeline
	offset int64
}

// settled reports whether the column is never NULL and keeps to its lag, if it has one, without more being done.
func (t eventTime) settled() bool { return t.timeline != nil && t.scans == nil }

func (t eventTime) bounded() bool { return t.timeline != nil && t.lag != operator.Never }

func (t eventTime) shifted(by int64) eventTime {
	if !t.settled() || max(t.offset+by, -t.offset-by) > maxSpan {
		return eventTime{}
	}
	return eventTime{t.timeline, t.offset + by}
}

// clock returns the clock of the column, which is at the given place.
func (t eventTime) clock(column int) operator.Clock {
	if t.timeline == nil {
		return operator.Clock{Column: column, Lag: operator.Never}
	}
	return operator.Clock{
		Column: column, Lag: operator.Later(t.lag, -t.offset), Early: t.early - t.offset,
		Step: operator.GCD(t.step, t.offset), Offset: t.offset,
	}
}

// enforce makes the column's scans, if any, drop the rows that are late by a rule.
func (t eventTime) enforce(rule operator.Windows) {
	if t.timeline == nil {
		return
	}
	for _, scan := range t.scans {
		if !slices.Contains(scan.Rules, rule) {
			scan.Rules = append(scan.Rules, rule)
		}
	}
}

// bestClock returns the clock of the settled column, among those given, that closes soonest.
func (r *relation) bestClock(columns []int) operator.Clock {
	best := operator.NoClock()
	for _, i := range columns {
		if t := r.columns[i].time; t.settled() && (best.Column < 0 || t.bounded() && t.lag < r.columns[best.Column].time.lag) {
			best = t.clock(i)
		}
	}
	return best
}

// heldUntil returns the columns as they are after a stage that emits a row no sooner than its clock's lag after its
// time, and no later than latest. Other timelines keep their offsets but lose their ties to the watermark.
func heldUntil(columns []column, clock operator.Clock, latest int64) []column {
	successors := map[*timeline]*timeline{}
	if clock.Lag != operator.Never && columns[clock.Column].time.timeline != nil {
		t := columns[clock.Column].time
		successors[t.timeline] = &timeline{lag: latest + t.offset, early: clock.Lag + t.offset, step: t.step}
	}
	columns = slices.Clone(columns)
	for i, col := range columns {
		if col.time.settled() && successors[col.time.timeline] == nil {
			successors[col.time.timeline] = &timeline{lag: operator.Never, step: col.time.step}
		}
		columns[i].time.timeline = successors[col.time.timeline]
	}
	return columns
}

// rebindWindows ties windows to the watermark again after a stage, if the time that they hold is still tied to it.
func rebindWindows(before, after []column) {
	successors := map[*timeline]*timeline{}
	for i, col := range before {
		successors[col.time.timeline] = after[i].time.timeline
	}
	for i, col := range before {
		old, next := col.time.timeline, after[i].time.timeline
		if old == nil || old.rows.timeline == nil || next == nil || next.lag != operator.Never {
			continue
		}
		if rows := (eventTime{successors[old.rows.timeline], old.rows.offset}); rows.bounded() {
			*next = *windowStarts(rows, old.span, old.step)
		}
	}
}

// unionTimes returns what is known of the times in each column of a union.
func unionTimes(left, right []column) []eventTime {
	type pair struct {
		left, right *timeline
		shift       int64
	}
	merged, times := map[pair]*timeline{}, make([]eventTime, len(left))
	for i := range left {
		a, b := left[i].time, right[i].time
		key := pair{a.timeline, b.timeline, a.offset - b.offset}
		if alike := a.bounded() && b.bounded() || a.settled() && b.settled(); !alike {
			continue
		}
		if merged[key] == nil {
			merged[key] = &timeline{
				lag: max(a.lag, operator.Later(b.lag, key.shift)), early: min(a.early, b.early+key.shift),
				step: operator.GCD(a.step, b.step, key.shift), scans: slices.Concat(a.scans, b.scans),
			}
		}
		times[i] = eventTime{merged[key], a.offset}
	}
	for key, starts := range merged {
		a, b := key.left.rows, key.right.rows
		if rows := merged[pair{a.timeline, b.timeline, a.offset - b.offset}]; rows != nil && key.shift == 0 {
			starts.rows, starts.span = eventTime{rows, a.offset}, max(key.left.span, key.right.span)
		}
	}
	return times
}

// linear is a sum of timestamp columns, less others, plus a constant number of nanoseconds.
type linear struct {
	added, subtracted []int
	constant          int64
}

func (a linear) minus(b linear) linear {
	return linear{slices.Concat(a.added, b.subtracted), slices.Concat(a.subtracted, b.added), a.constant - b.constant}
}

func linearOf(e *expr.Expr) (linear, bool) {
	if i, ok := e.Column(); ok {
		return linear{added: []int{i}}, e.Type == batch.Timestamp
	}
	if span, ok := integerValue(e, batch.Interval); ok {
		return linear{constant: span}, -maxSpan <= span && span <= maxSpan
	}
	if op := e.Op(); (op != "+" && op != "-") || len(e.Args()) != 2 {
		return linear{}, false
	}
	a, aOK := linearOf(e.Args()[0])
	b, bOK := linearOf(e.Args()[1])
	if e.Op() == "+" {
		b = linear{}.minus(b)
	}
	sum := a.minus(b)
	return sum, aOK && bOK && -maxSpan <= sum.constant && sum.constant <= maxSpan
}

// spanText writes a length of time briefly, as 1m or 1h30m.
func spanText(span int64) string {
	text := time.Duration(span).String()
	if span != 0 && span%int64(time.Minute) == 0 {
		text = text[:len(text)-len("0s")]
	}
	if span != 0 && span%int64(time.Hour) == 0 {
		text = text[:len(text)-len("0m")]
	}
	return text
}
