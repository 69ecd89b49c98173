// Package operator runs queries over batches of rows. It does no I/O and reads no clock.
//
// A query is a graph of stateless steps and stateful stages. An [Edge] runs at each source: it takes rows through the
// steps before the first stages, and does what it can of those stages' work. What it hands on are parts, each for one
// port, which is an input of a stage. A [Combiner] merges parts on their way. The [Root] holds every stage, and is driven
// by one watermark.
//
// Every result has a due time, which follows from its values alone. It is emitted when the watermark reaches that time,
// and ties are broken by value. So results do not depend on batching, on the order of parts, or on the steps by which
// the watermark moved.
//
// A Graph is read-only. An Edge, a Combiner or a Root is for one goroutine at a time.
package operator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Branch is a chain of steps that starts at either a Scan or a Stage. Several branches side by side are a union.
type Branch struct {
	Scan  *Scan
	Stage *Stage
	Steps []Step
}

// Stage is an operator that keeps state, with its inputs.
type Stage struct {
	Operator Operator
	Inputs   []Input
	Output   []batch.Type
	// Visible is how many of the first columns of the output are made even if nothing reads them.
	Visible int
	Text    string
}

// Input is what a stage takes in.
type Input struct {
	Branches []Branch
	Types    []batch.Type
	Clock    Clock
}

// Graph is a query that is ready to run. Columns that nothing reads are pruned, and equal stages are run once.
type Graph struct {
	stages         []*stage // each after those that feed it
	feeds          []*feed
	ports          []*inlet
	output         *inlet
	key, resultsID string
	// interleaves is set if the output is a union.
	interleaves bool
	// missed is the event time up to which some input is not read.
	missed int64
	// Coverage makes a root append the share of nodes that it heard from.
	Coverage bool
	// SplitsByBytes shares out JSON keys as they are written, for roots whose stored state was shared out that way.
	SplitsByBytes bool
	// FormerKey is the Key of another graph with the same state, whose snapshots of version 1 this one also opens.
	FormerKey string
}

type stage struct {
	Operator
	traits  traits
	id      string
	index   int
	visible int
	text    string
	key     string
	inlets  []*inlet
	outlets []outlet
	// delay is how long after its due time a row of the output can still affect the query's results. warmUp is
	// the same for a query that starts in mid-stream, and whose cumulative state starts afresh with it.
	delay, warmUp int64
	// whole has the due times of the results that rest only on what the inputs cover.
	whole Bounds
}

// inlet is an input of a stage, or with no stage the query's output.
type inlet struct {
	layout
	inputTraits
	stage *stage
	side  int
	clock Clock
	port  int    // -1 if no edge feeds it
	parts layout // of what edges send
}

type outlet struct {
	steps []Step
	to    *inlet
}

type feed struct {
	outlet
	scan   *Scan
	needed []bool
}

// Build makes the graph whose output is the union of the branches. They start either all at scans or all at stages.
func Build(branches []Branch, output []batch.Type) *Graph {
	g := &Graph{output: &inlet{layout: fullLayout(output), clock: NoClock(), port: -1}, interleaves: len(branches) > 1, missed: batch.MinTime}
	key, connect := g.prepare(branches, g.output)
	connect()
	for _, s := range slices.Backward(g.stages) {
		for _, out := range s.outlets {
			if to := out.to; to.stage != nil {
				s.delay = max(s.delay, Later(to.reach(), -to.clock.Early))
				s.warmUp = max(s.warmUp, Later(to.warmUp(), -to.clock.Early))
			}
		}
	}
	for _, s := range g.stages {
		key += "\n" + s.key
	}
	g.key = key
	g.identify()
	return g
}

// prepare prunes the branches that lead to an inlet. It returns their key, and a function that adds them to the graph.
func (g *Graph) prepare(branches []Branch, to *inlet) (key string, connect func()) {
	var feeds []*feed
	var from []*stage
	var outlets []outlet
	var text strings.Builder
	for _, branch := range branches {
		steps, needed := pruneSteps(branch.Steps, to.needed)
		if scan := branch.Scan; scan != nil {
			feeds = append(feeds, &feed{outlet{steps, to}, scan, needed})
			text.WriteString("(scan " + scanKey(scan))
		} else {
			s := g.stage(branch.Stage, needed)
			from, outlets = append(from, s), append(outlets, outlet{steps, to})
			fmt.Fprintf(&text, "(stage %d", s.index)
		}
		for _, step := range steps {
			text.WriteString("; " + step.key())
		}
		text.WriteString(")")
	}
	return text.String(), func() {
		for i, s := range from {
			s.outlets = append(s.outlets, outlets[i])
		}
		if len(feeds) > 0 {
			to.port, to.parts = len(g.ports), to.newCollector().layout()
			g.ports, g.feeds = append(g.ports, to), append(g.feeds, feeds...)
		}
	}
}

func (g *Graph) stage(planned *Stage, needed []bool) *stage {
	operator, reads := planned.Operator.prune(needed, planned.Inputs)
	clocks := xslices.Map(planned.Inputs, func(input Input) Clock { return input.Clock })
	s := &stage{Operator: operator, traits: operator.traits(clocks), visible: planned.Visible, text: planned.Text, key: operator.key(), whole: unbounded()}
	var connects []func()
	for side, input := range planned.Inputs {
		in := &inlet{
			layout: layout{input.Types, with(reads[side], input.Clock.Column)}, inputTraits: s.traits.inputs[side],
			stage: s, side: side, clock: input.Clock, port: -1,
		}
		key, connect := g.prepare(input.Branches, in)
		s.inlets, connects = append(s.inlets, in), append(connects, connect)
		s.key += " <- " + inletKey(in) + key
	}
	if same, ok := xslices.Find(g.stages, func(other *stage) bool { return other.key == s.key }); ok {
		// Equal stages may differ in whether a column is idle, and the one that shows more serves both.
		if s.visible > same.visible {
			same.Operator, same.visible = s.Operator, s.visible
		}
		return same
	}
	for _, connect := range connects {
		connect()
	}
	s.index, g.stages = len(g.stages), append(g.stages, s)
	return s
}

func (g *Graph) feedsOf(input int) []*feed {
	return xslices.Without(g.feeds, func(f *feed) bool { return f.scan.Input != input })
}

func (s *stage) feedsStage() bool {
	return slices.ContainsFunc(s.outlets, func(out outlet) bool { return out.to.stage != nil })
}

// reach returns how long after its time a row can still affect the query's results.
func (in *inlet) reach() int64 {
	if in.stage.traits.cumulative {
		return Never
	}
	return Later(in.retention, in.stage.delay)
}

// warmUp is reach for a query that starts in mid-stream.
func (in *inlet) warmUp() int64 { return Later(in.retention, in.stage.warmUp) }

func (in *inlet) newCollector() collector {
	if in.stage == nil {
		return &rowCollector{shape: in.layout}
	}
	return in.stage.newCollector(in)
}
