package reader

import (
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
	// longestSleep bounds what a step of the wall clock can delay.
	longestSleep = time.Minute
)

// Partition is one path or partition, which has a watermark of its own.
type Partition struct {
	Name      string
	Watermark int64
	hadRow    bool
	// Passed says that its rows have gone beyond the end of the source's range, so that the rest need not be read.
	Passed bool
	// Pending counts its blocks that are cut and not yet handed on.
	Pending int
	// It has had no row and no fault since quietSince, when its watermark was quietFrom. Zero means not quiet.
	quietSince time.Time
	quietFrom  int64
	// quietUntil is when it was last found to have nothing to read.
	quietUntil time.Time
}

// NewPartition returns one that has had no row.
func NewPartition(name string) *Partition { return &Partition{Name: name, Watermark: batch.MinTime} }

// Disturb says that the partition may have rows that cannot be seen now.
func (l *Partition) Disturb() { l.quietSince = time.Time{} }

// StayQuiet says that a partition which is quiet had nothing to read at a later time. Only a look moves its watermark.
func (l *Partition) StayQuiet(until time.Time) {
	if !l.quietSince.IsZero() && l.Pending == 0 {
		l.quietUntil = last(l.quietUntil, until)
	}
}

// Save writes what outlasts a restart.
func (l *Partition) Save(w *wire.Writer) {
	w.Text(l.Name)
	w.Int(l.Watermark)
	w.Bool(l.hadRow)
}

// LoadPartition reverses [Partition.Save].
func LoadPartition(r *wire.Reader) *Partition {
	return &Partition{Name: r.Text(), Watermark: r.Int(), hadRow: r.Bool()}
}

// Clock holds the rules of event time. It is given the wall time, and does no I/O.
type Clock struct {
	// Column is the time column, or -1 when there is no WATERMARK clause.
	Column    int
	allowance int64
	endless   bool
	idle      time.Duration
	maxFuture time.Duration // negative for no limit
	node      string

	// watermark is the source's, as last announced. No partition is behind it.
	watermark int64
	// awaited is the next watermark that matters to the reader's caller.
	awaited int64
	// Front follows the foremost partition, and stands in when there is no partition.
	Front *Partition
	// looked is the last time given to attentive, and settled when a gap before it stops mattering.
	looked, settled time.Time
	// delay is how long a writer has been seen to hold rows back, and delayShown when.
	delay      time.Duration
	delayShown time.Time
}

// judge gives each row the watermark from before it, and rejects rows from the future.
func (c *Clock) judge(b *Block, chunk *batch.Chunk, now time.Time) {
	if c.Column < 0 || chunk.Rows.Len == 0 {
		return
	}
	if c.maxFuture >= 0 {
		c.rejectFuture(b, chunk, now)
	}
	limit := batch.MaxTime - 1
	if c.endless {
		limit = now.UnixNano()
	}
	times, l := &chunk.Rows.Columns[c.Column], b.Partition
	c.noteDelay(l, times, now)
	b.watermarks = slices.Grow(b.watermarks[:0], chunk.Rows.Len)[:chunk.Rows.Len]
	marks, watermark, timed := b.watermarks, max(l.Watermark, c.watermark), false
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
	for _, l := range [...]*Partition{l, c.Front} {
		l.Watermark, l.hadRow = max(l.Watermark, watermark), true
		l.quietSince, l.quietFrom = now, l.Watermark
	}
}

// noteDelay learns from rows that end a quiet spell, and whose times lie within it: their writer has a buffer. Rows that
// were late before the spell began say nothing of that, and nor does the time that rows have waited for the reader.
func (c *Clock) noteDelay(l *Partition, times *batch.Column, now time.Time) {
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

func (c *Clock) knownDelay(now time.Time) time.Duration {
	if now.Sub(c.delayShown) > delayMemory {
		return 0
	}
	return c.delay
}

// patience is how far a watermark that moves by itself stays behind the clock. The next delay may be somewhat longer.
func (c *Clock) patience(now time.Time) time.Duration {
	return max(time.Duration(c.allowance), c.knownDelay(now)*3/2)
}

func (c *Clock) rejectFuture(b *Block, chunk *batch.Chunk, now time.Time) {
	times, limit := chunk.Rows.Columns[c.Column].Ints, plus(now.UnixNano(), c.maxFuture)
	if slices.Max(times) <= limit {
		return
	}
	b.reject(chunk, func(row int) bool { return times[row] > limit }, func(row int) string {
		stamp := time.Unix(0, times[row]).UTC()
		return fmt.Sprintf("clock skew: %s is %s ahead of the clock of node %s, and max_future is %s",
			stamp.Format(time.RFC3339), stamp.Sub(now).Round(time.Second), c.node, c.maxFuture)
	})
}

// Quiet says that a look which began at now found nothing to read in a partition. It reports whether the partition is idle.
func (c *Clock) Quiet(l *Partition, now time.Time) bool {
	if c.Column < 0 || !c.endless || l.Pending > 0 {
		return false
	}
	if l.quietSince.IsZero() {
		l.quietSince, l.quietFrom = now, max(l.Watermark, c.watermark)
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
	l.Watermark = max(l.Watermark, reach)
	c.Front.Watermark = max(c.Front.Watermark, l.Watermark)
	return true
}

// Attentive reports false for a moment after a gap between looks. The process may have been frozen, and then rows wait
// in the system's buffers, where a look does not find them.
func (c *Clock) Attentive(now time.Time) bool {
	if !c.looked.IsZero() && now.Sub(c.looked) > 3*c.Tick() && !c.looked.Before(c.settled) {
		c.settled = now.Add(c.Tick())
	}
	c.looked = now
	return !now.Before(c.settled)
}

// Stale lets an idle partition, whose last row came long before it was read, catch up with the others by up to that long.
// Otherwise yesterday's file would hold today's a day back for ever.
func (c *Clock) Stale(l *Partition, silentSince, now time.Time) {
	reach := min(c.Front.Watermark, now.Add(-c.patience(now)).UnixNano())
	l.Watermark = max(l.Watermark, min(reach, plus(l.quietFrom, max(0, now.Sub(silentSince)))))
}

// Tick is the least time between two looks at an input that is quiet.
func (c *Clock) Tick() time.Duration {
	if c.Column < 0 {
		return time.Second
	}
	return min(max(c.idle/10, 50*time.Millisecond), time.Second)
}

// Due is when to look again at a partition that had nothing to read at the last look. That is when its watermark can
// reach the awaited one, or else when its quiet spell is an eighth longer, so that a writer's delay is known that
// closely. silentSince is as for [Clock.Stale], or zero.
func (c *Clock) Due(l *Partition, silentSince, looked time.Time) time.Time {
	soonest, latest := looked.Add(c.Tick()), looked.Add(longestSleep)
	if c.Column < 0 {
		return latest
	} else if l.quietSince.IsZero() {
		return soonest
	}
	// A delay of under two thirds of the allowance changes nothing.
	spell := max(l.quietUntil.Sub(l.quietSince)/8*9, time.Duration(c.allowance)/3*2, c.Tick())
	due := earliest(l.quietSince.Add(spell), latest)
	if awaited := max(c.awaited, c.watermark+1); l.Watermark < awaited {
		due = earliest(due, c.reaches(l, time.Unix(0, awaited), silentSince, looked))
	}
	return last(due, soonest)
}

// reaches is the first time at which quiet can take a partition's watermark to a point.
func (c *Clock) reaches(l *Partition, point, silentSince, now time.Time) time.Time {
	at := last(l.quietSince.Add(c.idle), point.Add(c.patience(now)))
	if !l.hadRow {
		return at
	}
	since := l.quietSince
	if !silentSince.IsZero() && c.Front.Watermark > l.Watermark {
		since = earliest(since, silentSince)
	}
	return last(at, since.Add(point.Sub(time.Unix(0, l.quietFrom))))
}

// DueAttentive is Due for an input that asks [Clock.Attentive], and so needs a second look after a sleep.
func (c *Clock) DueAttentive(l *Partition, now time.Time) time.Time {
	if c.Column >= 0 && now.Before(c.settled) {
		return c.settled
	}
	return c.Due(l, time.Time{}, now)
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
func last(times ...time.Time) time.Time     { return slices.MaxFunc(times, time.Time.Compare) }

// plus adds a duration that is not negative, without overflow.
func plus(t int64, d time.Duration) int64 { return min(t, batch.MaxTime-int64(d)) + int64(d) }

func (c *Clock) save(w *wire.Writer) {
	w.Int(c.watermark)
	c.Front.Save(w)
}

func (c *Clock) load(r *wire.Reader) {
	// Input that had ended may have been given more, by a change to its source.
	if saved := r.Int(); saved != batch.MaxTime {
		c.watermark = max(c.watermark, saved)
	}
	c.Front = LoadPartition(r)
}

func (c *Clock) saveDelay(w *wire.Writer) {
	w.Int(int64(c.delay))
	SaveTime(w, c.delayShown)
}

func (c *Clock) loadDelay(r *wire.Reader) {
	c.delay, c.delayShown = time.Duration(r.Int()), LoadTime(r)
}
