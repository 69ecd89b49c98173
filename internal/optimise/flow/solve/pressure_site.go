package solve

import "github.com/weirstream/weir/internal/optimise/flow"

// note is a message between the two ends of an arc. Downstream it gives the total ever sent, so
// that losing or repeating one does no harm. Upstream it gives the height of the queue.
type note struct {
	to    *port
	round int
	value float64
}

// port is one end of an arc. It holds the newest note from the other.
type port struct {
	peer   *port
	inlet  bool   // the receiving end
	remote bool   // the other end is on another node
	queue  *queue // the receiving queue, or at the sending end a stand-in for it
	round  int
	value  float64
}

// site is one node's state machine. It touches only its own queues, and hears of others by notes.
type site struct {
	queues          []*queue
	sources         []source
	servers         []*server
	inlets, outlets []*port
}

// queue holds data in the units of its stream's source.
type queue struct {
	amount, height float64
	degree         float64 // the steps that touch it
	sink           bool
}

type source struct {
	queue   *queue
	rate    float64
	utility flow.Utility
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

func (s *site) addQueue() *queue {
	s.queues = append(s.queues, &queue{})
	return s.queues[len(s.queues)-1]
}

func (p *port) arrive(n note) {
	if p.inlet {
		p.queue.amount += n.value - p.value
	}
	p.round, p.value = n.round, n.value
}

// report admits new data, and tells upstream how high the queues stand.
func (s *site) report(round int, buffer float64, out []note) []note {
	for _, source := range s.sources {
		source.queue.amount += source.admit(buffer)
	}
	for _, q := range s.queues {
		if q.sink {
			q.amount = 0
		} else {
			q.height = q.amount / q.degree
		}
	}
	for _, in := range s.inlets {
		out = append(out, note{in.peer, round, in.queue.height})
	}
	return out
}

// admit fills the source's queue to a height of buffer × the marginal utility of what it adds.
func (s source) admit(buffer float64) float64 {
	spare := func(a float64) float64 { return buffer*s.utility.Slope(a)*s.queue.degree - s.queue.amount }
	if s.utility.Kind == flow.Linear {
		return max(0, min(spare(0), s.rate))
	}
	low, high := 0.0, s.rate
	for range 30 {
		if a := (low + high) / 2; spare(a) > a {
			low = a
		} else {
			high = a
		}
	}
	return low
}

// move runs each resource once, and hands downstream what has left.
func (s *site) move(round int, restart bool, out []note) []note {
	for _, outlet := range s.outlets {
		outlet.queue.height = outlet.value
	}
	for _, server := range s.servers {
		server.serve(restart)
	}
	for _, outlet := range s.outlets {
		out = append(out, note{outlet.peer, round, outlet.queue.amount})
	}
	return out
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
