package reader

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// mostDelay is the longest delay that a quiet source allows for, and delayMemory how long it does so unless rows
	// show it again.
	mostDelay   = time.Hour
	delayMemory = 24 * time.Hour
)

// lane is one path or partition, which has a watermark of its own.
type lane struct {
	name      string
	watermark int64
	hadRow    bool
	// pending counts its blocks that are cut and not yet handed on.
	pending int
	// It has had no row and no fault since quietSince, when its watermark was quietFrom. Zero means not quiet.
	quietSince time.Time
	quietFrom  int64
	// quietUntil is when it was last found to have nothing to read.
	quietUntil time.Time
}

func newLane(name string) *lane { return &lane{name: name, watermark: batch.MinTime} }

// disturb says that the lane may have rows that cannot be seen now.
func (l *lane) disturb() { l.quietSince = time.Time{} }

func (l *lane) save(w *wire.Writer) {
	w.Text(l.name)
	w.Int(l.watermark)
	w.Bool(l.hadRow)
}

func loadLane(r *wire.Reader) *lane {
	return &lane{name: r.Text(), watermark: r.Int(), hadRow: r.Bool()}
}

// clock holds the rules of event time. It is given the wall time, and does no I/O.
type clock struct {
	// column is the time column, or -1 when there is no WATERMARK clause.
	column    int
	allowance int64
	endless   bool
	idle      time.Duration
	maxFuture time.Duration // negative for no limit
	node      string

	// watermark is the source's, as last announced. No lane is behind it.
	watermark int64
	// front follows the foremost lane, and stands in when there is no lane.
	front *lane
	// looked is the last time given to attentive, and settled when a gap before it stops mattering.
	looked, settled time.Time
	// delay is how long a writer has been seen to hold rows back, and delayShown when.
	delay      time.Duration
	delayShown time.Time
}

// judge gives each row the watermark from before it, and rejects rows from the future.
func (c *clock) judge(b *block, chunk *batch.Chunk, now time.Time) {
	if c.column < 0 || chunk.Rows.Len == 0 {
		return
	}
	if c.maxFuture >= 0 {
		c.rejectFuture(b, chunk, now)
	}
	limit := batch.MaxTime - 1
	if c.endless {
		limit = now.UnixNano()
	}
	times, l := &chunk.Rows.Columns[c.column], b.lane
	c.noteDelay(l, times, now)
	b.watermarks = slices.Grow(b.watermarks[:0], chunk.Rows.Len)[:chunk.Rows.Len]
	marks, watermark, timed := b.watermarks, max(l.watermark, c.watermark), false
	for i, t := range times.Ints {
		marks[i] = watermark
		if !times.IsNull(i) {
			watermark = max(watermark, max(min(t, limit), batch.MinTime+c.allowance)-c.allowance)
			timed = true
		}
	}
	if chunk.Watermarks = marks; !timed {
		return
	}
	for _, l := range [...]*lane{l, c.front} {
		l.watermark, l.hadRow = max(l.watermark, watermark), true
		l.quietSince, l.quietFrom = now, l.watermark
	}
}

// noteDelay learns from rows that end a quiet spell, and whose times lie within it: their writer has a buffer. Rows that
// were late before the spell began say nothing of that, and nor does the time that rows have waited for the reader.
func (c *clock) noteDelay(l *lane, times *batch.Column, now time.Time) {
	if l.quietSince.IsZero() || !l.quietUntil.After(l.quietSince) {
		return
	}
	oldest := l.quietUntil.UnixNano()
	for i, t := range times.Ints {
		if !times.IsNull(i) && t >= l.quietFrom {
			oldest = min(oldest, t)
		}
	}
	shown := min(mostDelay, time.Duration(l.quietUntil.UnixNano()-max(oldest, l.quietSince.UnixNano())))
	if shown > c.knownDelay(now) {
		c.delay, c.delayShown = shown, now
	} else if shown > c.delay*3/4 {
		c.delayShown = now
	}
}

func (c *clock) knownDelay(now time.Time) time.Duration {
	if now.Sub(c.delayShown) > delayMemory {
		return 0
	}
	return c.delay
}

// patience is how far a watermark that moves by itself stays behind the clock. The next delay may be somewhat longer.
func (c *clock) patience(now time.Time) time.Duration {
	return max(time.Duration(c.allowance), c.knownDelay(now)*3/2)
}

func (c *clock) rejectFuture(b *block, chunk *batch.Chunk, now time.Time) {
	times, limit := chunk.Rows.Columns[c.column].Ints, plus(now.UnixNano(), c.maxFuture)
	if slices.Max(times) <= limit {
		return
	}
	var kept []int32
	var lines []int64
	rejects, rejectRow := slices.Clone(chunk.Rejects), b.rejecter()
	for i, t := range times {
		if t <= limit {
			if kept = append(kept, int32(i)); len(chunk.Lines) > 0 {
				lines = append(lines, chunk.Lines[i])
			}
			continue
		}
		stamp := time.Unix(0, t).UTC()
		reject := rejectRow(i, fmt.Sprintf("clock skew: %s is %s ahead of the clock of node %s, and max_future is %s",
			stamp.Format(time.RFC3339), stamp.Sub(now).Round(time.Second), c.node, c.maxFuture))
		if len(chunk.Lines) > 0 {
			reject.Line = chunk.Lines[i]
		}
		rejects = append(rejects, reject)
	}
	slices.SortStableFunc(rejects, func(a, b batch.Reject) int { return cmp.Compare(a.Line, b.Line) })
	chunk.Rows, chunk.Lines, chunk.Rejects = chunk.Rows.Take(kept), lines, rejects
}

// quiet says that a look which began at now found nothing to read in a lane. It reports whether the lane is idle.
func (c *clock) quiet(l *lane, now time.Time) bool {
	if c.column < 0 || !c.endless || l.pending > 0 {
		return false
	}
	if l.quietSince.IsZero() {
		l.quietSince, l.quietFrom = now, max(l.watermark, c.watermark)
	}
	l.quietUntil = now
	spent := now.Sub(l.quietSince)
	if spent < c.idle {
		return false
	}
	reach := now.Add(-c.patience(now)).UnixNano()
	if l.hadRow {
		reach = min(reach, plus(l.quietFrom, spent))
	}
	l.watermark = max(l.watermark, reach)
	c.front.watermark = max(c.front.watermark, l.watermark)
	return true
}

// attentive reports false for a moment after a gap between looks. The process may have been frozen, and then rows wait
// in the system's buffers, where a look does not find them.
func (c *clock) attentive(now time.Time) bool {
	if !c.looked.IsZero() && now.Sub(c.looked) > 3*c.tick() && !c.looked.Before(c.settled) {
		c.settled = now.Add(c.tick())
	}
	c.looked = now
	return !now.Before(c.settled)
}

// stale lets an idle lane, whose last row came long before it was read, catch up with the others by up to that long.
// Otherwise yesterday's file would hold today's a day back for ever.
func (c *clock) stale(l *lane, silentSince, now time.Time) {
	reach := min(c.front.watermark, now.Add(-c.patience(now)).UnixNano())
	l.watermark = max(l.watermark, min(reach, plus(l.quietFrom, max(0, now.Sub(silentSince)))))
}

// tick is how often an input looks again, so that idle lanes advance smoothly.
func (c *clock) tick() time.Duration {
	if c.column < 0 {
		return time.Second
	}
	return min(max(c.idle/10, 50*time.Millisecond), time.Second)
}

// plus adds a duration that is not negative, without overflow.
func plus(t int64, d time.Duration) int64 { return min(t, batch.MaxTime-int64(d)) + int64(d) }

func (c *clock) save(w *wire.Writer) {
	w.Int(c.watermark)
	c.front.save(w)
}

func (c *clock) load(r *wire.Reader) {
	// Input that had ended may have been given more, by a change to its source.
	if saved := r.Int(); saved != batch.MaxTime {
		c.watermark = max(c.watermark, saved)
	}
	c.front = loadLane(r)
}

func (c *clock) saveDelay(w *wire.Writer) {
	w.Int(int64(c.delay))
	saveTime(w, c.delayShown)
}

func (c *clock) loadDelay(r *wire.Reader) {
	c.delay, c.delayShown = time.Duration(r.Int()), loadTime(r)
}
