package operator

import (
	"github.com/weirstream/weir/internal/engine/batch"
)

// Window appends the start and the end of each window that holds a row's time, repeating the row if there are several.
type Window struct {
	Windows
	Time int
	// Panes makes it append instead, once, the longest span that no window's edge cuts. An Aggregate then puts windows
	// together from panes.
	Panes  bool
	Text   string
	needed []bool
}

func (s *Window) define(in meaning) meaning {
	return in.after("window %q slide %d size %d panes %t", in.of(s.Time), s.Slide, s.Size, s.Panes).adding("start", "end")
}

func (s *Window) text() string { return s.Text }

func (s *Window) prune(needed []bool) (Step, []bool) {
	pruned := *s
	pruned.needed = needed
	return &pruned, with(needed[:len(needed)-2], s.Time)
}

func (s *Window) apply(p *pass, in flow, next func(flow) error) error {
	in = keepPlaceable(p, in, s.Time, s.Size)
	times := in.Columns[s.Time].Ints
	in.Batch = only(in.Batch, s.needed[:len(in.Columns)])
	if s.Slide == s.Size || s.Panes {
		size := GCD(s.Slide, s.Size)
		return next(s.bounded(in, tumble(times, size), size))
	}
	var rows []int32
	var starts []int64
	limit := repeatLimit(in.Batch)
	flush := func() error {
		out := s.bounded(flow{in.Take(rows), in.originsOf(rows)}, starts, s.Size)
		rows, starts = rows[:0], make([]int64, 0, len(starts))
		return next(out)
	}
	for row, t := range times {
		for start := s.first(t); start <= t; start += s.Slide {
			rows, starts = append(rows, int32(row)), append(starts, start)
			if len(rows) == limit {
				if err := flush(); err != nil {
					return err
				}
			}
		}
	}
	return flush()
}

func tumble(times []int64, size int64) []int64 {
	starts := make([]int64, len(times))
	var start, end int64
	for row, t := range times {
		if t < start || t >= end {
			start = floor(t, size)
			end = start + size
		}
		starts[row] = start
	}
	return starts
}

func (s *Window) bounded(in flow, starts []int64, size int64) flow {
	ends := batch.Column{Type: batch.Timestamp}
	if s.needed[len(s.needed)-1] {
		ends.Ints = make([]int64, len(starts))
		for row, start := range starts {
			ends.Ints[row] = start + size
		}
	}
	return in.extended(batch.Column{Type: batch.Timestamp, Ints: starts}, ends)
}

// keepPlaceable drops the rows whose time is NULL, or within reach of an end of time.
func keepPlaceable(p *pass, in flow, column int, reach int64) flow {
	c := &in.Columns[column]
	lowest, highest := batch.MinTime+2*reach, batch.MaxTime-2*reach
	fine := len(c.Nulls) == 0
	for _, t := range c.Ints {
		if t <= lowest || t >= highest {
			fine = false
		}
	}
	if fine {
		return in
	}
	rows := make([]int32, 0, in.Len)
	for row, t := range c.Ints {
		switch {
		case c.IsNull(row):
			p.fail(in, row, nullTime)
		case t <= lowest || t >= highest:
			p.fail(in, row, "its window reaches outside the years 1678 to 2261")
		default:
			rows = append(rows, int32(row))
		}
	}
	return in.take(rows, all(len(in.Columns)))
}

const nullTime = "its time is NULL, so it has no place in a window or an interval"

// Placeable drops the rows that no session can hold.
type Placeable struct {
	Time int
	Gap  int64
}

func (s Placeable) define(in meaning) meaning {
	return in.after("placeable %q %d", in.of(s.Time), s.Gap)
}
func (s Placeable) text() string                       { return "" }
func (s Placeable) prune(needed []bool) (Step, []bool) { return s, with(needed, s.Time) }

func (s Placeable) apply(p *pass, in flow, next func(flow) error) error {
	return next(keepPlaceable(p, in, s.Time, s.Gap))
}
