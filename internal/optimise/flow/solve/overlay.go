package solve

import (
	"math"
	"slices"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// overlay drives flow.Nodes, the state machines that running nodes use.
type overlay struct {
	graph   *network.Graph
	config  flow.Config
	channel *channel
	byName  map[string]*flow.Node // the nodes that are up
	nodes   []*flow.Node

	sent, replies []flow.Message
	splits        []flow.Split
}

func newOverlay(g *network.Graph, config flow.Config, faults Faults) *overlay {
	config.Pace = 1
	if faults.any() {
		// A round must be long enough for a wave to wait out its deadlines.
		config.Pace = 16 + 4*depth(g)*(1+faults.MaxDelay)
	}
	o := &overlay{graph: &network.Graph{}, config: config, channel: newChannel(faults), byName: map[string]*flow.Node{}}
	o.update(g)
	return o
}

// depth is the most arcs on any path.
func depth(g *network.Graph) int {
	deepest := 0
	for _, dag := range g.Streams {
		hops := make([]int, len(dag.Vertices))
		for i, v := range dag.Vertices {
			for _, a := range v.Out {
				hops[dag.Arcs[a].To] = max(hops[dag.Arcs[a].To], hops[i]+1)
			}
		}
		deepest = max(deepest, hops[len(hops)-1])
	}
	return deepest
}

func (o *overlay) node(name string) *flow.Node {
	if o.byName[name] == nil {
		o.byName[name] = flow.NewNode(name, o.config)
		o.nodes = append(o.nodes, o.byName[name])
	}
	return o.byName[name]
}

func (o *overlay) crash(name string) {
	o.nodes = slices.DeleteFunc(o.nodes, func(n *flow.Node) bool { return n == o.byName[name] })
	delete(o.byName, name)
}

// update hands each node its own part of g, and takes away what g no longer has.
func (o *overlay) update(g *network.Graph) {
	type stage struct {
		stream string
		place  flow.Place
	}
	kept := map[stage]bool{}
	for i := range g.Streams {
		dag := &g.Streams[i]
		for j, s := range g.Stages(dag) {
			kept[stage{dag.Name, dag.Vertices[j].Place}] = true
			must(o.node(dag.Vertices[j].Place.Node).SetStage(s))
		}
	}
	for _, dag := range o.graph.Streams {
		for _, v := range dag.Vertices {
			if n := o.byName[v.Place.Node]; n != nil && !kept[stage{dag.Name, v.Place}] {
				n.RemoveStage(dag.Name, v.Place.Stage)
			}
		}
	}
	sizes := slices.Clone(o.graph.Resources)
	for i := range sizes {
		sizes[i].Capacity = math.Inf(1)
	}
	for _, r := range append(sizes, g.Resources...) {
		if n := o.byName[r.Node]; n != nil {
			must(n.SetCapacity(r.Name, r.Capacity))
		}
	}
	o.graph = g
}

// must takes a node's answer to a part of a graph, which has been checked already.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// cohortMessages is about how many messages start out together. Real nodes do not tick in step either,
// and a wave that is followed to its end finds its stages still in the processor's cache on the way back.
const cohortMessages = 64

func (o *overlay) round() (messages, hops int) {
	for range o.config.Pace {
		late, longest := o.channel.tick(), 0
		for rest := o.nodes; len(rest) > 0; late = nil {
			for o.sent = o.sent[:0]; len(rest) > 0 && len(o.sent) < cohortMessages; rest = rest[1:] {
				o.sent = rest[0].Tick(o.sent)
			}
			o.sent = o.deliver(late, o.sent)
			sent, chain := o.relay()
			messages, longest = messages+sent, max(longest, chain)
		}
		hops += longest
	}
	return messages, hops
}

// relay delivers what has been sent, and the replies, until all is quiet.
func (o *overlay) relay() (messages, hops int) {
	for ; len(o.sent) > 0; hops++ {
		messages += len(o.sent)
		o.replies = o.deliver(o.channel.carry(o.sent), o.replies[:0])
		o.sent, o.replies = o.replies, o.sent
	}
	return messages, hops
}

func (o *overlay) deliver(messages, replies []flow.Message) []flow.Message {
	for i := range messages {
		if n := o.byName[messages[i].To.Node]; n != nil {
			replies = n.Receive(messages[i], replies)
		}
	}
	return replies
}

func (o *overlay) decide(stream int, fractions, grants []float64) (admitted float64) {
	clear(fractions)
	clear(grants)
	dag := &o.graph.Streams[stream]
	for i := range dag.Vertices {
		v := &dag.Vertices[i]
		n := o.byName[v.Place.Node]
		if n == nil {
			continue
		}
		if i == 0 {
			admitted = n.Admission(dag.Name, v.Place.Stage).Rate
		}
		o.splits = n.Splits(dag.Name, v.Place.Stage, o.splits[:0])
		for j, a := range v.Out {
			// After a gain of zero nothing is left to carry, so no grant is needed.
			if fractions[a], grants[a] = o.splits[j].Fraction, dag.Rate; v.Scale > 0 {
				grants[a] = o.splits[j].Grant / v.Scale
			}
		}
	}
	if o.byName[dag.Vertices[len(dag.Vertices)-1].Place.Node] == nil {
		return 0
	}
	return admitted
}

func (o *overlay) prices(byResource []float64) {
	for i := range o.graph.Resources {
		r := &o.graph.Resources[i]
		if byResource[i] = 0; o.byName[r.Node] != nil {
			byResource[i] = o.byName[r.Node].Price(r.Name)
		}
	}
}
