package solve

import (
	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/optimise/flow/network"
)

// pressureWindow is the rounds over which back-pressure's movements are averaged into rates.
const pressureWindow = 100

// pressure is back-pressure, the paper's baseline. The paper only sketches it, so this is a reconstruction: each resource
// moves data from higher queues to lower ones, as far as it can. All that a node needs of another is a queue's height.
type pressure struct {
	graph   *network.Graph
	buffer  float64
	queues  []*queue
	sources []*queue    // by stream
	servers []server    // by resource, and last an unlimited one for the arcs that use none
	steps   [][][]*step // by stream and arc
	remote  int         // arcs between two nodes, each of which takes a message a round
	rounds  int
}

// queue holds data in the units of its stream's source.
type queue struct {
	amount, height float64
	degree         float64 // the steps that touch it
	sink           bool
}

// server is a resource, with the steps that compete for it.
type server struct {
	capacity float64
	steps    []*step
	tolls    float64 // summed over the window
}

// step moves data between two queues, using one resource. An arc is a chain of them.
type step struct {
	tail, head *queue
	unit       float64
	moved      float64 // in the window
}

func newPressure(g *network.Graph, buffer float64) *pressure {
	p := &pressure{graph: g, buffer: buffer, servers: make([]server, len(g.Resources)+1)}
	for i, r := range g.Resources {
		p.servers[i].capacity = r.Capacity
	}
	for _, dag := range g.Streams {
		queues := make([]*queue, len(dag.Vertices))
		for i := range queues {
			queues[i] = p.addQueue()
		}
		queues[len(queues)-1].sink = true
		steps := make([][]*step, len(dag.Arcs))
		for i, arc := range dag.Arcs {
			steps[i] = p.addSteps(queues[arc.From], queues[arc.To], arc.Uses)
			if dag.Vertices[arc.From].Place.Node != dag.Vertices[arc.To].Place.Node {
				p.remote++
			}
		}
		p.sources, p.steps = append(p.sources, queues[0]), append(p.steps, steps)
	}
	return p
}

func (p *pressure) addQueue() *queue {
	p.queues = append(p.queues, new(queue))
	return p.queues[len(p.queues)-1]
}

func (p *pressure) addSteps(tail, end *queue, uses []network.Use) (steps []*step) {
	if len(uses) == 0 {
		uses = []network.Use{{Resource: len(p.servers) - 1}}
	}
	for i, use := range uses {
		next, server := &step{tail: tail, head: end, unit: use.Unit}, &p.servers[use.Resource]
		if i < len(uses)-1 {
			next.head = p.addQueue()
		}
		next.tail.degree++
		next.head.degree++
		server.steps = append(server.steps, next)
		tail, steps = next.head, append(steps, next)
	}
	return steps
}

// round counts as one message delay, for the heights. The data would be moving in any case.
func (p *pressure) round() (messages, hops int) {
	for i, source := range p.sources {
		source.amount += p.admit(source, &p.graph.Streams[i])
	}
	for _, q := range p.queues {
		if !q.sink {
			q.height = q.amount / q.degree
		}
	}
	for i := range p.servers {
		p.servers[i].serve(p.rounds%pressureWindow == 0)
	}
	p.rounds++
	return p.remote, 1
}

// admit fills the source's queue to a height of buffer × the marginal utility of what it adds.
func (p *pressure) admit(source *queue, dag *network.DAG) float64 {
	spare := func(a float64) float64 { return p.buffer*dag.Utility.Slope(a)*source.degree - source.amount }
	if dag.Utility.Kind == flow.Linear {
		return max(0, min(spare(0), dag.Rate))
	}
	low, high := 0.0, dag.Rate
	for range 30 {
		if a := (low + high) / 2; spare(a) > a {
			low = a
		} else {
			high = a
		}
	}
	return low
}

func (s *step) wanted(toll float64) float64 {
	return max(0, (s.tail.height-s.head.height-toll*s.unit)/2)
}

// serve finds the least toll at which the steps' wants fit, and moves them. Use is convex in the
// toll and piecewise linear, so Newton's method lands on it in at most one try for each step.
func (s *server) serve(restart bool) {
	var toll, used float64
	for try := 0; ; try++ {
		slope := 0.0
		used = 0
		for _, step := range s.steps {
			if wanted := step.wanted(toll); wanted > 0 {
				used, slope = used+wanted*step.unit, slope+step.unit*step.unit/2
			}
		}
		if used <= s.capacity*(1+1e-9) || try == len(s.steps) {
			break
		}
		toll += (used - s.capacity) / slope
	}
	if restart {
		s.tolls = 0
	}
	s.tolls += toll
	for _, step := range s.steps {
		moved := step.wanted(toll)
		if used > s.capacity && step.unit > 0 {
			moved *= s.capacity / used
		}
		if restart {
			step.moved = 0
		}
		step.tail.amount -= moved
		step.head.amount += moved
		step.moved += moved
	}
}

// elapsed is the rounds in the present window.
func (p *pressure) elapsed() float64 { return float64(max(p.rounds-1, 0)%pressureWindow + 1) }

func (p *pressure) decide(stream int, fractions, grants []float64) float64 {
	dag := &p.graph.Streams[stream]
	for a, steps := range p.steps[stream] {
		grants[a] = dag.Rate
		for _, step := range steps {
			grants[a] = min(grants[a], step.moved/p.elapsed())
		}
	}
	admitted := dag.Rate
	for i, v := range dag.Vertices {
		sum := 0.0
		for _, a := range v.Out {
			sum += grants[a]
		}
		for _, a := range v.Out {
			if fractions[a] = 0; sum > 0 {
				fractions[a] = grants[a] / sum
			}
		}
		if i == 0 && len(v.Out) > 0 {
			admitted = min(admitted, sum)
		}
	}
	return admitted
}

func (p *pressure) prices(byResource []float64) {
	for i := range byResource {
		byResource[i] = p.servers[i].tolls / p.elapsed() / p.buffer
	}
}
