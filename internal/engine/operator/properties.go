package operator

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/keys"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Key is the same for graphs that compute the same from the same inputs.
func (g *Graph) Key() string { return g.key }

// SameState reports whether two graphs take the same parts into the same state, whatever they make of its results.
func (g *Graph) SameState(other *Graph) bool {
	return slices.Equal(g.IDs(), other.IDs())
}

// Stateless reports whether the parts from edges are the query's results.
func (g *Graph) Stateless() bool { return len(g.stages) == 0 }

// KeepsOrder reports whether an edge gives an input's results in an order that only the rows decide, however they are cut into chunks.
func (g *Graph) KeepsOrder(input int) bool {
	feeds := g.feedsOf(input)
	return g.Stateless() && len(feeds) == 1 && g.LateRule(input) == nil && len(g.EdgeNeeds(input)) == 0
}

// Joins reports whether any stage is a join.
func (g *Graph) Joins() bool {
	return slices.ContainsFunc(g.stages, func(s *stage) bool { return len(s.inlets) > 1 })
}

// Combinable reports whether every port carries partial aggregates.
func (g *Graph) Combinable() bool {
	return xslices.All(g.ports, func(in *inlet) bool { return in.combines != nil })
}

// NeedsSnapshots reports whether some state outlives every watermark, so that its input is never released otherwise.
func (g *Graph) NeedsSnapshots() bool {
	return slices.ContainsFunc(g.stages, func(s *stage) bool { return s.traits.cumulative })
}

// Reads returns which of an input's columns the graph reads.
func (g *Graph) Reads(input, width int) []bool {
	reads := make([]bool, width)
	for _, f := range g.feeds {
		if f.scan.Input != input || f.scan.Kind == RejectedRows {
			continue
		}
		for i := range reads {
			reads[i] = reads[i] || f.needed[i] || i == f.scan.Time && len(f.scan.Rules) > 0
		}
	}
	return reads
}

// LateRule returns what makes a row of an input late, if the graph reads only such rows of it, and otherwise nil.
func (g *Graph) LateRule(input int) (rule func(t, watermark int64) bool) {
	for _, f := range g.feeds {
		switch {
		case f.scan.Input != input, f.scan.Kind == RejectedRows:
		case f.scan.Kind != LateRows || rule != nil:
			return nil
		default:
			rule = f.scan.late
		}
	}
	return rule
}

// Round returns the watermark, lowered to the last time at which anything can fall due.
func (g *Graph) Round(watermark int64) int64 {
	switch granularity := g.granularity(); {
	case watermark == batch.MaxTime:
		return watermark
	case granularity == 0:
		return batch.MinTime
	default:
		return floor(watermark, granularity)
	}
}

// RoundUp returns the watermark, raised to the next time at which anything can fall due.
func (g *Graph) RoundUp(watermark int64) int64 {
	granularity := g.granularity()
	if granularity == 0 {
		return batch.MaxTime
	}
	if rounded := floor(watermark, granularity); rounded < watermark {
		return Later(rounded, granularity)
	}
	return watermark
}

// granularity divides every due time. It is 0 if nothing falls due before the end.
func (g *Graph) granularity() (granularity int64) {
	for _, s := range g.stages {
		for _, in := range s.inlets {
			if in.clock.Lag != Never {
				granularity = GCD(granularity, in.clock.Step, in.clock.Lag, s.traits.granularity)
			}
		}
	}
	return granularity
}

// Gap returns how far the watermark must at least move before a new row can be in a result.
func (g *Graph) Gap() int64 {
	gap := batch.MaxTime
	for _, in := range g.ports {
		gap = min(gap, in.gap)
	}
	return gap
}

// Splittable reports whether several roots can each own a share of the keys.
func (g *Graph) Splittable() bool {
	return len(g.stages) == 1 && len(g.stages[0].inlets[0].keys) > 0
}

// Partition returns the rows of a part whose keys belong to one of several roots. A part of the wrong shape comes back
// whole, for the root to refuse.
func (g *Graph) Partition(p Part, index, of int) Part {
	in, rows, err := g.open(p)
	if err != nil || of <= 1 || !g.Splittable() {
		return p
	}
	columns := pick(rows, in.keys)
	if !g.SplitsByBytes {
		columns = keys.Canonical(columns)
	}
	var chosen []int32
	for row, hash := range keys.Hash(nil, columns, rows.Len) {
		// A table of groups picks its slots by the high bits, so those must stay evenly spread.
		if int(uint32(hash)%uint32(of)) == index {
			chosen = append(chosen, int32(row))
		}
	}
	p.Rows = p.Rows.Take(chosen)
	return p
}

// EdgeSteps describes what an input's edge does.
func (g *Graph) EdgeSteps(input int) []string {
	var lines []string
	for _, f := range g.feedsOf(input) {
		switch {
		case f.scan.Kind == RejectedRows:
			lines = append(lines, "keep rejected input")
		case f.scan.Kind == LateRows:
			lines = append(lines, "keep late rows")
		case f.scan.Sampled && !f.scan.ByKey:
			lines = append(lines, "sample when overloaded")
		}
		lines = append(lines, describeSteps(f.steps)...)
		if f.to.edgeVerb != "" {
			lines = append(lines, f.to.edgeVerb+" "+f.to.stage.text)
		}
	}
	return lines
}

// RootSteps describes what the root does.
func (g *Graph) RootSteps() []string {
	var lines []string
	for _, s := range g.stages {
		lines = append(lines, s.text)
		for _, out := range s.outlets {
			lines = append(lines, describeSteps(out.steps)...)
		}
	}
	return lines
}

func describeSteps(steps []Step) []string {
	return slices.DeleteFunc(xslices.Map(steps, Step.text), func(text string) bool { return text == "" })
}

// Reads returns which of its input's columns a chain of steps reads to make all of its output's.
func Reads(steps []Step, outputs int) []bool {
	_, reads := pruneSteps(steps, all(outputs))
	return reads
}
