package admit

import (
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/schedule"
)

const (
	routeLife = 8 * time.Second // without a word from its source
	maxRoutes = 4096
	// leastLeft is the part of a budget that the optimiser may plan with, whatever else is using it.
	leastLeft = 0.1
	// A link's capacity is known only while it is full. The estimate is then held, doubles each second, and lapses.
	capacityHeld, capacityLife = 1500 * time.Millisecond, 4 * time.Second
	// The optimiser's messages are held to this part of a short link, by making it tick more slowly.
	chatterShare = 0.02
	leastChatter = 250 // bytes a second
	// Unless something has changed in the last hurryFor, only one tick in calmTicks runs.
	hurryFor, calmTicks = 3 * time.Second, 4
	letterOverhead      = 80
)

// planner is one node's part of the optimiser. It does no I/O, and takes the time as an argument.
type planner struct {
	self      string
	node      *flow.Node
	routes    map[string]*route // by stream
	links     map[string]*estimate
	uplink    steady
	cpu       steady
	chatter   schedule.Bucket
	ticks     int
	stirredAt time.Time
	letters   map[string][]byte // by node
}

// estimate is what a link has carried for the streams in the optimiser.
type estimate struct {
	capacity steady
	rate     float64
	fullAt   time.Time
}

func newPlanner(self string, now time.Time) *planner {
	config := flow.Config{Pace: 2, IdlePace: 20, Grace: 6, Epoch: uint64(now.UnixMilli())}
	return &planner{self: self, node: flow.NewNode(self, config), routes: map[string]*route{}, links: map[string]*estimate{}}
}

func (p *planner) add(now time.Time, key routeKey) *route {
	r := &route{course: course{routeKey: key}, name: key.stream(), since: now, heardAt: now}
	if key.from == p.self {
		r.source = new(origin)
	}
	p.routes[r.name], p.stirredAt = r, now
	return r
}

func (p *planner) remove(r *route) {
	delete(p.routes, r.name)
	for _, stage := range []string{readStage, helpStage, sendStage, relayStage, takeStage, endStage} {
		p.node.RemoveStage(r.name, stage)
	}
}

func (p *planner) declare(r *route) {
	if r.dismissed {
		p.node.RemoveStage(r.name, helpStage)
	}
	for _, stage := range r.stages(p.self) {
		// Only a peer's bad course can be refused, and its stream then runs on its own weight.
		if stage.Stream = r.name; p.node.SetStage(stage) != nil {
			r.claim = 0
		}
	}
}

func (p *planner) admission(r *route) flow.Admission { return p.node.Admission(r.name, readStage) }

func (p *planner) tick(now time.Time) {
	p.ticks++
	if due := p.ticks%calmTicks == 0 || now.Sub(p.stirredAt) < hurryFor; due && len(p.routes) > 0 && p.chatter.Wait(now) == 0 {
		p.post(now, p.node.Tick(nil))
	}
}

func (p *planner) receive(now time.Time, from string, letter []byte) {
	for _, n := range readLetter(letter) {
		if n.message.From.Node != from || n.message.To.Node != p.self {
			continue
		}
		if c := n.course; c != nil && c.from != p.self && (from == c.from || slices.Contains(c.paths, from)) {
			p.learn(now, c)
		}
		p.post(now, p.node.Receive(n.message, nil))
	}
}

func (p *planner) learn(now time.Time, c *course) {
	r := p.routes[c.stream()]
	if r == nil {
		if len(p.routes) >= maxRoutes {
			return
		}
		r = p.add(now, c.routeKey)
	}
	before, _ := r.helperOn(p.self)
	after, _ := c.helperOn(p.self)
	moved := r.consumer != c.consumer || !slices.Equal(r.paths, c.paths)
	if before.conn != after.conn {
		moved, r.dismissed = true, after.node == ""
	}
	if r.course, r.heardAt = *c, now; moved {
		p.declare(r)
	}
}

func (p *planner) post(now time.Time, messages []flow.Message) {
	for _, m := range messages {
		n, to := note{message: m}, m.To.Node
		if r := p.routes[m.Stream]; r != nil && (m.From.Stage == readStage || m.From.Stage == sendStage && m.To.Stage == relayStage || m.To.Stage == takeStage) {
			if n.course = new(r.course); r.source != nil {
				n.course.split = r.source.splits[to]
			}
		}
		if p.letters == nil {
			p.letters = map[string][]byte{}
		}
		before := len(p.letters[to])
		if p.letters[to] = n.appendTo(p.letters[to]); before == 0 {
			before = -letterOverhead
		}
		p.chatter.Spend(now, float64(len(p.letters[to])-before))
	}
}

func (p *planner) takeLetters() map[string][]byte {
	letters := p.letters
	p.letters = nil
	return letters
}

// update gives the optimiser the latest costs, and the capacities that the traffic outside it leaves.
func (p *planner) update(now time.Time, workers map[uint32]*worker, load link.Load, cores, coresUsed float64) {
	planned, byLink := 0.0, map[string]float64{}
	for _, r := range p.routes {
		if now.Sub(r.heardAt) > routeLife {
			p.remove(r)
			continue
		}
		if w := workers[r.worker]; w != nil && r.consumer == p.self {
			coresUsed -= r.rate * r.cpuPerByte.follow(w.cost.value())
		}
		if h, helps := r.helperOn(p.self); helps {
			r.helping = workers[helperKey(r.from, h.conn)]
			if r.dismissed = r.helping == nil; !r.dismissed {
				r.helpPerRow.follow(r.helping.cost.value())
				coresUsed -= r.helping.cores
			}
		}
		p.declare(r)
		if s := r.source; s != nil {
			coresUsed, s.splits = coresUsed-s.usedCPU, map[string]float64{}
			for _, split := range p.node.Splits(r.name, sendStage, nil) {
				s.splits[split.To.Node] = split.Fraction
			}
		}
		for _, l := range r.legs(p.self) {
			planned, byLink[l.Next] = planned+load.Flows[l.FlowID], byLink[l.Next]+load.Flows[l.FlowID]
		}
	}
	p.setCapacity(flow.CPU, p.cpu.follow(left(cores, coresUsed)))
	p.setCapacity(flow.Uplink, p.uplink.follow(left(load.Budget, load.Total-planned)))
	thinnest := min(p.updateLinks(now, byLink, load.Full), float64(p.uplink))
	if math.IsInf(thinnest, 1) {
		p.chatter.SetRate(now, 0, 0)
	} else {
		p.chatter.SetRate(now, max(chatterShare*thinnest, leastChatter), time.Second)
	}
}

// left is what remains of a budget, where 0 is none at all.
func left(budget, taken float64) float64 {
	if budget == 0 {
		return math.Inf(1)
	}
	return max(budget-max(taken, 0), leastLeft*budget)
}

// updateLinks returns the capacity of all full links together, or +Inf if there are none.
func (p *planner) updateLinks(now time.Time, rates map[string]float64, full map[string]bool) float64 {
	for next, rate := range rates {
		if full[next] && rate > 0 {
			if p.links[next] == nil {
				p.links[next] = new(estimate)
			}
			p.links[next].rate, p.links[next].fullAt = rate, now
		}
	}
	total := 0.0
	for next, e := range p.links {
		age := now.Sub(e.fullAt)
		if age > capacityLife {
			delete(p.links, next)
			p.setCapacity(flow.Link(next), math.Inf(1))
			continue
		}
		p.setCapacity(flow.Link(next), e.capacity.follow(max(e.rate, rates[next])*math.Exp2(max(age-capacityHeld, 0).Seconds())))
		total += e.rate
	}
	if total == 0 {
		return math.Inf(1)
	}
	return total
}

func (p *planner) setCapacity(resource string, capacity float64) {
	_ = p.node.SetCapacity(resource, max(capacity, 0)) // only a negative one is refused
}
