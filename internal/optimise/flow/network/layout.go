package network

import (
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/flow"
)

// stage is a vertex of a segment, while it is being put in order.
type stage struct {
	place          flow.Place
	out            []int // in Segment.Edges
	open, done     bool  // in the search for cycles
	useful         bool  // it reaches the sink
	via            *stage
	scale, largest float64 // the least and greatest product of gains from the source
}

// layOut returns the stages on the paths from source to sink in topological order, with their scales.
func layOut(s *Segment, at jsonfile.Pointer) ([]*stage, error) {
	source, sink := flow.Place{Node: s.Source}, flow.Place{Node: s.Sink, Stage: s.SinkStage}
	w := walk{segment: s, at: at, stages: map[flow.Place]*stage{}}
	for i := range s.Edges {
		from := w.stage(s.Edges[i].tail())
		from.out = append(from.out, i)
	}
	w.stage(sink).useful = true
	if err := w.visit(w.stage(source)); err != nil {
		return nil, err
	}
	order := slices.DeleteFunc(slices.Clone(w.finished), func(s *stage) bool { return !s.useful })
	for i := range s.Edges {
		if err := w.visit(w.stage(s.Edges[i].tail())); err != nil {
			return nil, err
		}
	}
	if len(order) == 0 {
		return nil, at.In("sink").Errorf("unreachable sink: no path of edges leads from %q to %q", s.Source, label(sink))
	}
	slices.Reverse(order)
	return order, w.scale(order)
}

type walk struct {
	segment        *Segment
	at             jsonfile.Pointer
	stages         map[flow.Place]*stage
	path, finished []*stage
}

func (w *walk) stage(p flow.Place) *stage {
	if w.stages[p] == nil {
		w.stages[p] = &stage{place: p}
	}
	return w.stages[p]
}

// visit searches depth first, and drops the edges that do not lead to the sink.
func (w *walk) visit(s *stage) error {
	if s.done {
		return nil
	}
	s.open, w.path = true, append(w.path, s)
	var useful []int
	for _, i := range s.out {
		next := w.stage(w.segment.Edges[i].head())
		if next.open {
			cycle := append(w.path[slices.Index(w.path, next):], next)
			return w.at.In("edges", i).Errorf("its edges form a cycle: %s; remove one, or name stages if the stream visits a node twice", route(cycle))
		}
		if err := w.visit(next); err != nil {
			return err
		}
		if next.useful {
			s.useful, useful = true, append(useful, i)
		}
	}
	s.open, s.done, s.out = false, true, useful
	w.path, w.finished = w.path[:len(w.path)-1], append(w.finished, s)
	return nil
}

func (w *walk) scale(order []*stage) error {
	order[0].scale, order[0].largest = 1, 1
	for _, s := range order {
		for _, i := range s.out {
			e, at := &w.segment.Edges[i], w.at.In("edges", i, "gain")
			next, low, high := w.stage(e.head()), s.scale*e.overallGain(), s.largest*e.overallGain()
			if high > largest || low > 0 && low < smallest {
				return at.Errorf("the gains up to %q multiply to %v; change the units", label(next.place), high)
			}
			if next.via == nil {
				next.via, next.scale, next.largest = s, low, high
			}
			if max(high, next.largest) > min(low, next.scale)*(1+gainTolerance) {
				return at.Errorf("gains differ by path: they multiply to %.9g along %s, but to %.9g along %s; every path must give the same",
					next.scale, route(next.trail()), low, route(append(s.trail(), next)))
			}
			next.scale, next.largest = min(low, next.scale), max(high, next.largest)
		}
	}
	return nil
}

// trail is a path from the source to s.
func (s *stage) trail() []*stage {
	if s.via == nil {
		return []*stage{s}
	}
	return append(s.via.trail(), s)
}

func route(path []*stage) string {
	labels := make([]string, len(path))
	for i, s := range path {
		labels[i] = strconv.Quote(label(s.place))
	}
	return strings.Join(labels, " → ")
}
