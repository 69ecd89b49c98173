package flow

// Gradient is the algorithm of Xia, Towsley and Zhang, section 5. They use Epsilon 0.2 and
// Eta 0.04; both carry the units of the network.
//
// Their extended graph is folded into the stages. A bandwidth node has one way out, so it only
// adds its link's marginal cost to the edge. A dummy node splits the offered rate between the
// source and a link that costs the utility lost, which is the step that admit takes.
type Gradient struct {
	Epsilon float64 // the weight of the barrier 1/(capacity - load)
	Eta     float64 // the step
}

// barrierGuard is the least spare share of a capacity that the barrier sees. Past capacity the
// true barrier turns negative and flattens, and an overshoot would run away.
const barrierGuard = 0.01

func (Gradient) learn(*resource, float64) {}

func (g Gradient) price(r *resource) float64 {
	spare := max(r.capacity-r.load, barrierGuard*r.capacity)
	return min(g.Epsilon/spare/spare, 1e250)
}

func (Gradient) opening(float64) float64 { return 1 }

func (Gradient) headroom() float64 { return 1 }

// reroute is equations 15 to 17. Blocking, equation 18, only prevents loops, and a DAG has none.
func (g Gradient) reroute(v *vertex, _, _ float64) {
	best := v.cheapest()
	// The paper counts both cost and traffic in the stage's own units.
	traffic := v.demand.flow * v.demand.scale * v.demand.scale
	for _, e := range v.edges {
		if e == best {
			continue
		}
		moved := e.split
		if traffic > 0 {
			moved = clamp(g.Eta*(e.cost-best.cost)/traffic, 0, e.split)
		}
		e.split -= moved
		best.split += moved
	}
}

func (g Gradient) admit(v *vertex, o offer, _ float64) {
	slope := v.utility.Slope(max(v.plan, 1e-3*o.width))
	v.plan = clamp(v.plan+g.Eta*(slope-o.cost), 0, v.demand.offered)
}
