package operator

import "github.com/weirstream/weir/internal/engine/batch"

// Bounds is the event time that an input covers: after Missed, and before Until.
type Bounds struct{ Missed, Until int64 }

// Bound says what each input covers. Roots then leave out the windows that reach beyond it. Call it before any is made.
func (g *Graph) Bound(inputs []Bounds) {
	for _, s := range g.stages {
		s.whole = unbounded()
	}
	g.missed = batch.MinTime
	for _, f := range g.feeds {
		g.missed = max(g.missed, inputs[f.scan.Input].Missed)
		f.to.bound(inputs[f.scan.Input], f.to.clock.Offset)
	}
	for _, s := range g.stages {
		for _, out := range s.outlets {
			out.to.bound(s.whole, -out.to.clock.Early)
		}
	}
}

func unbounded() Bounds { return Bounds{batch.MinTime, batch.MaxTime} }

// bound narrows the due times of a stage's whole results, given the bounds of what comes in and how much later its clock is.
func (in *inlet) bound(b Bounds, offset int64) {
	s := in.stage
	if s == nil || in.retention == Never { // a result with no window is of whatever was read
		return
	}
	s.whole.Until = min(s.whole.Until, b.Until)
	if b.Missed != batch.MinTime {
		s.whole.Missed = max(s.whole.Missed, Later(Later(b.Missed, offset), in.retention))
	}
}

// cuts reports whether the results that fall due just after a watermark are windows that the bounds cut.
func (s *stage) cuts(watermark int64) bool {
	return s.traits.summarises && (watermark < s.whole.Missed || watermark >= s.whole.Until)
}

// nextBound returns the first watermark after one at which cuts may change.
func (s *stage) nextBound(watermark int64) int64 {
	switch {
	case watermark < s.whole.Missed:
		return s.whole.Missed
	case watermark < s.whole.Until:
		return s.whole.Until
	}
	return batch.MaxTime
}
