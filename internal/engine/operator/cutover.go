package operator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
)

// longestStep bounds how far apart the boundaries that two versions' windows have in common may be.
const longestStep = int64(10 * 366 * 24 * time.Hour)

// CutOver says where one version of a query can stop, and others go on with state of their own. The old one emits the
// results that are due up to the cut-over, and the new ones those that are due after it.
type CutOver struct {
	// step is the distance between boundaries of all their windows.
	step int64
	// starting are the graphs that must have all the rows of the results after it.
	starting []*Graph
}

// NewCutOver says why there is none, if the same result would not be whole in one of the versions, and due in only one.
func NewCutOver(old *Graph, successors ...*Graph) (CutOver, error) {
	c := CutOver{step: 1}
	for _, g := range append(successors, old) {
		if err := g.checkBounded(); err != nil {
			return c, err
		}
		alike := slices.Equal(g.timing(), old.timing())
		if !g.Stateless() && !alike && (!g.windowed() || !old.windowed()) {
			return c, errors.New("the bounds of its join, or the windows after it, are not the same")
		}
		for _, in := range g.inlets() {
			step := max(1, in.clock.Step)
			factor := step / GCD(c.step, step)
			if factor > longestStep/c.step {
				return c, errors.New("its old and new windows have no boundary in common")
			}
			c.step *= factor
		}
	}
	for _, g := range successors {
		if g.Stateless() {
			g = old // which must emit all that the rows before the change belong to
		}
		c.starting = append(c.starting, g)
	}
	return c, nil
}

// At returns the cut-over, given the event time up to which only the old version has read, and its watermark.
func (c CutOver) At(missed, watermark int64) int64 {
	for _, g := range c.starting {
		watermark = max(watermark, g.LastPartial(missed))
	}
	if watermark == batch.MinTime || watermark == floor(watermark, c.step) {
		return watermark
	}
	return Later(floor(watermark, c.step), c.step)
}

// LastPartial returns when the last result falls due that may lack rows, if those up to an event time were missed.
func (g *Graph) LastPartial(missed int64) int64 { return g.Round(g.partialUpTo(missed)) }

// partialUpTo returns the watermark up to which results may lack rows, if those up to an event time were missed.
func (g *Graph) partialUpTo(missed int64) int64 {
	watermark := batch.MinTime
	for _, in := range g.ports {
		// A result with no window is of whatever was read.
		if in.warmUp() != Never && missed != batch.MinTime {
			watermark = max(watermark, Later(Later(missed, in.clock.Offset), in.warmUp()))
		}
	}
	return watermark
}

func (g *Graph) inlets() (all []*inlet) {
	for _, s := range g.stages {
		all = append(all, s.inlets...)
	}
	return all
}

// checkBounded requires that each result rests on the rows of a bounded span of time.
func (g *Graph) checkBounded() error {
	for _, in := range g.inlets() {
		if s := in.stage; s.traits.withholds || in.reach() == Never {
			return fmt.Errorf("the state of %q has no end in time that is the same for all keys", s.text)
		}
	}
	return nil
}

// timing is equal for graphs in which the same result falls due at the same watermark.
func (g *Graph) timing() (lags [][4]int64) {
	for _, in := range g.inlets() {
		lags = append(lags, [4]int64{in.clock.Step, in.clock.Lag, in.clock.Early, in.retention})
	}
	return lags
}

// windowed reports whether every result falls due at the end of a window.
func (g *Graph) windowed() bool {
	return !slices.ContainsFunc(g.inlets(), func(in *inlet) bool { return in.clock.Step <= 1 || in.clock.Lag%in.clock.Step != 0 })
}
