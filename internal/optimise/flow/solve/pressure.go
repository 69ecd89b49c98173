package solve

import "github.com/weirstream/weir/internal/optimise/flow/network"

// pressureWindow is the rounds over which back-pressure's movements are averaged into rates.
const pressureWindow = 100

// pressure drives back-pressure, the paper's baseline. The paper only sketches it, so this is a
// reconstruction: each resource moves data from higher queues to lower ones, as far as it can.
type pressure struct {
	post    *post[note]
	sites   []*site
	servers []*server   // by resource
	steps   [][][]*step // by stream and arc
	graph   *network.Graph
	buffer  float64
	rounds  int
	notes   []note
}

func newPressure(g *network.Graph, o Options) *pressure {
	p := &pressure{post: newPost[note](o.Faults), graph: g, buffer: o.Buffer, servers: make([]*server, len(g.Resources))}
	byName := map[string]*site{}
	for i := range g.Streams {
		dag := &g.Streams[i]
		sites, queues := make([]*site, len(dag.Vertices)), make([]*queue, len(dag.Vertices))
		for j, v := range dag.Vertices {
			if byName[v.Place.Node] == nil {
				byName[v.Place.Node] = &site{}
				p.sites = append(p.sites, byName[v.Place.Node])
			}
			sites[j] = byName[v.Place.Node]
			queues[j] = sites[j].addQueue()
		}
		queues[len(queues)-1].sink = true
		sites[0].sources = append(sites[0].sources, source{queues[0], dag.Rate, dag.Utility})
		steps := make([][]*step, len(dag.Arcs))
		for j, arc := range dag.Arcs {
			from, to := sites[arc.From], sites[arc.To]
			outlet, inlet := &port{queue: &queue{}, remote: from != to}, &port{queue: queues[arc.To], inlet: true, remote: from != to}
			outlet.peer, inlet.peer = inlet, outlet
			from.outlets, to.inlets = append(from.outlets, outlet), append(to.inlets, inlet)
			inlet.queue.degree++
			steps[j] = p.addSteps(from, queues[arc.From], outlet.queue, arc.Uses)
		}
		p.steps = append(p.steps, steps)
	}
	return p
}

func (p *pressure) addSteps(s *site, tail, end *queue, uses []network.Use) (steps []*step) {
	for i := range max(len(uses), 1) {
		next := &step{tail: tail, head: end}
		if i < len(uses)-1 {
			next.head = s.addQueue()
		}
		if len(uses) == 0 {
			s.servers = append(s.servers, &server{steps: []*step{next}})
		} else {
			r := uses[i].Resource
			if p.servers[r] == nil {
				p.servers[r] = &server{capacity: p.graph.Resources[r].Capacity}
				s.servers = append(s.servers, p.servers[r])
			}
			next.unit, p.servers[r].steps = uses[i].Unit, append(p.servers[r].steps, next)
		}
		next.tail.degree++
		next.head.degree++
		tail, steps = next.head, append(steps, next)
	}
	return steps
}

// round counts as one message delay, for the heights. The data would be moving in any case.
func (p *pressure) round() (messages, hops int) {
	restart := p.rounds%pressureWindow == 0
	p.rounds++
	p.notes = p.notes[:0]
	for _, s := range p.sites {
		p.notes = s.report(p.rounds, p.buffer, p.notes)
	}
	for _, n := range p.notes {
		if n.to.remote {
			messages++
		}
	}
	deliver(p.post.tick())
	deliver(p.post.carry(p.notes))
	p.notes = p.notes[:0]
	for _, s := range p.sites {
		p.notes = s.move(p.rounds, restart, p.notes)
	}
	deliver(p.post.carry(p.notes))
	return messages, 1
}

func deliver(notes []note) {
	for _, n := range notes {
		if n.round > n.to.round {
			n.to.arrive(n)
		}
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
	for i, s := range p.servers {
		if byResource[i] = 0; s != nil {
			byResource[i] = s.tolls / p.elapsed() / p.buffer
		}
	}
}
