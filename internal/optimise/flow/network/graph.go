package network

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/flow"
)

// Graph is a checked network in the optimiser's terms. Segments and keyed stages are chained
// into one DAG a stream, and edges that lie on no path from source to sink are gone.
type Graph struct {
	Network   *Network // that it was compiled from
	Resources []Resource
	Streams   []DAG
}

// Resource is a capacity.
type Resource struct {
	flow.Resource
	Capacity float64
}

// DAG is a stream. Its vertices are in topological order, from its source to its sink.
type DAG struct {
	Name     string
	Rate     float64
	Utility  flow.Utility
	Vertices []Vertex
	Arcs     []Arc
}

// Vertex is a stage.
type Vertex struct {
	Place  flow.Place
	Scale  float64 // its units for each unit at the stream's source
	Source bool
	Rate   float64 // offered, at a source
	Out    []int   // in DAG.Arcs
}

// Arc is an edge between vertices.
type Arc struct {
	From, To int
	Gain     float64
	Uses     []Use
	// Segment and Edge index the network's edge that it starts. Edge is -1 if there is none.
	Segment, Edge int
}

// Use is how much of a resource an arc takes.
type Use struct {
	Resource int     // in Graph.Resources
	Amount   float64 // for each unit that enters the arc
	Unit     float64 // for each unit at the stream's source
}

// Compile checks a network and returns its graph.
func Compile(n *Network) (*Graph, error) {
	c := compiler{graph: &Graph{Network: n}, index: map[flow.Resource]int{}}
	if err := c.declare(n); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for i := range n.Streams {
		s, at := &n.Streams[i], jsonfile.Pointer("/streams").In(i)
		if s.Name == "" || names[s.Name] {
			return nil, at.In("name").Errorf("each stream needs a name of its own, and this one has %q", s.Name)
		}
		names[s.Name] = true
		if err := c.addStream(s, at); err != nil {
			return nil, fmt.Errorf("stream %q: %w", s.Name, err)
		}
	}
	return c.graph, nil
}

type compiler struct {
	graph *Graph
	index map[flow.Resource]int
}

func (c *compiler) addStream(s *Stream, at jsonfile.Pointer) error {
	if err := s.Utility.Validate(); err != nil {
		return at.In("utility").Errorf("%v", err)
	}
	if s.Utility.Weight > largest {
		return checkAmount(at.In("utility"), "weight", s.Utility.Weight)
	}
	dag := DAG{Name: s.Name, Rate: s.Rate, Utility: s.Utility}
	for i, segment := range s.Segments() {
		here, scale := at, 1.0
		if i > 0 {
			if here, scale = at.In("coupled", i-1), 0; s.Rate > 0 {
				scale = segment.Rate / s.Rate
			}
		}
		if err := c.checkSegment(&segment, here); err != nil {
			return err
		}
		stages, err := layOut(&segment, here)
		if err != nil {
			return err
		}
		c.addSegment(&dag, i, &segment, stages, scale)
	}
	c.graph.Streams = append(c.graph.Streams, dag)
	return nil
}

// addSegment appends a segment's stages to dag, after the sink of the segment before.
func (c *compiler) addSegment(dag *DAG, number int, segment *Segment, stages []*stage, scale float64) {
	first := len(dag.Vertices)
	vertexOf := map[flow.Place]int{}
	for _, s := range stages {
		vertexOf[s.place] = len(dag.Vertices)
		dag.Vertices = append(dag.Vertices, Vertex{
			Place: flow.Place{Node: s.place.Node, Stage: fmt.Sprintf("%d:%s", number, s.place.Stage)},
			Scale: scale * s.scale,
		})
		for _, i := range s.out {
			if e := &segment.Edges[i]; e.Keyed != nil {
				for _, share := range e.Keyed.Shares {
					dag.Vertices = append(dag.Vertices, Vertex{
						Place: flow.Place{Node: share.Node, Stage: fmt.Sprintf("%d/%d", number, i)},
						Scale: scale * s.scale * e.Gain,
					})
				}
			}
		}
	}
	dag.Vertices[first].Source, dag.Vertices[first].Rate = true, segment.Rate
	if first > 0 {
		c.addArc(dag, Arc{From: first - 1, To: first, Gain: 1, Edge: -1}, 0)
	}
	for _, s := range stages {
		from := vertexOf[s.place]
		instance := from + 1
		for _, i := range s.out {
			e := &segment.Edges[i]
			arc := Arc{From: from, To: vertexOf[e.head()], Gain: e.Gain, Segment: number, Edge: i}
			if e.Keyed == nil {
				c.addArc(dag, arc, e.Cost, Share{e.To, e.Gain})
				continue
			}
			c.addKeyed(dag, arc, e, instance)
			instance += len(e.Keyed.Shares)
		}
	}
}

// addKeyed leads an arc through each instance in turn, since every unit costs each its share.
func (c *compiler) addKeyed(dag *DAG, arc Arc, e *Edge, instance int) {
	end, sends := arc.To, slices.Clone(e.Keyed.Shares)
	for i := range sends {
		sends[i].Share *= e.Gain
	}
	arc.To = instance
	c.addArc(dag, arc, e.Cost, sends...)
	for i, share := range e.Keyed.Shares {
		next := Arc{From: instance + i, To: instance + i + 1, Gain: 1, Edge: -1}
		if i == len(sends)-1 {
			next.To, next.Gain = end, e.Keyed.Gain
		}
		c.addArc(dag, next, e.Keyed.Cost*share.Share, Share{e.To, e.Keyed.Gain * share.Share})
	}
}

// addArc adds an arc on which a unit takes cost of the CPU, and sends some amount to each peer.
func (c *compiler) addArc(dag *DAG, arc Arc, cost float64, sends ...Share) {
	from := &dag.Vertices[arc.From]
	use := func(name string, amount float64) {
		if r, ok := c.index[flow.Resource{Node: from.Place.Node, Name: name}]; ok && amount > 0 {
			arc.Uses = append(arc.Uses, Use{r, amount, amount * from.Scale})
		}
	}
	use(flow.CPU, cost)
	sent := 0.0
	for _, send := range sends {
		if send.Node != from.Place.Node {
			use(flow.Link(send.Node), send.Share)
			sent += send.Share
		}
	}
	use(flow.Uplink, sent)
	from.Out = append(from.Out, len(dag.Arcs))
	dag.Arcs = append(dag.Arcs, arc)
}

// Stages returns what each node is told of the stream, in the order of its vertices.
func (g *Graph) Stages(dag *DAG) []flow.Stage {
	stages := make([]flow.Stage, len(dag.Vertices))
	for i, v := range dag.Vertices {
		s := &stages[i]
		s.Stream, s.Name, s.Source, s.Rate, s.Sink = dag.Name, v.Place.Stage, v.Source, v.Rate, i == len(stages)-1
		for _, a := range v.Out {
			arc := dag.Arcs[a]
			edge := flow.Edge{To: dag.Vertices[arc.To].Place, Gain: arc.Gain}
			for _, use := range arc.Uses {
				edge.Uses = append(edge.Uses, flow.Use{Resource: g.Resources[use.Resource].Name, Amount: use.Amount})
			}
			s.Edges = append(s.Edges, edge)
			stages[arc.To].Inputs = append(stages[arc.To].Inputs, v.Place)
		}
	}
	stages[0].Utility = dag.Utility
	return stages
}
