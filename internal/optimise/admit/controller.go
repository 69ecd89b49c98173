package admit

import (
	"math"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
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
	messageShare = 0.02
	leastBudget  = 250 // bytes a second
	// Unless something has changed in the last hurryFor, only one tick in calmTicks runs.
	hurryFor, calmTicks = 3 * time.Second, 4
	messageOverhead     = 80
)

// Controller is one node's part of the optimiser.
type Controller struct {
	self        string
	node        *flow.Node
	routes      map[string]*route // by stream
	links       map[string]*estimate
	uplink      steady
	cpu         steady
	budget      schedule.Bucket
	ticks       int
	weighsLinks bool
	changedAt   time.Time
	weighted    map[*share]float64
	outbox      map[string][]byte // by node
}

// estimate is what a link has carried for the streams in the optimiser.
type estimate struct {
	capacity steady
	rate     float64
	fullAt   time.Time
}

// New returns the controller of a node.
func New(self string, now time.Time) *Controller {
	config := flow.Config{Pace: 2, IdlePace: 20, Grace: 6, Epoch: uint64(now.UnixMilli())}
	return &Controller{self: self, node: flow.NewNode(self, config), routes: map[string]*route{}, links: map[string]*estimate{}}
}

func (c *Controller) add(now time.Time, key routeKey) *route {
	r := &route{header: header{routeKey: key}, name: key.stream(), since: now, heardAt: now}
	if key.from == c.self {
		r.source = new(origin)
	}
	c.routes[r.name], c.changedAt = r, now
	return r
}

func (c *Controller) remove(r *route) {
	delete(c.routes, r.name)
	for _, stage := range []string{readStage, helpStage, sendStage, relayStage, takeStage, endStage} {
		c.node.RemoveStage(r.name, stage)
	}
}

func (c *Controller) declare(r *route) {
	if r.dismissed {
		c.node.RemoveStage(r.name, helpStage)
	}
	for _, stage := range r.stages(c.self) {
		// Only a peer's bad header can be refused, and its stream then runs on its own weight.
		if stage.Stream = r.name; c.node.SetStage(stage) != nil {
			r.claim = 0
		}
	}
}

func (c *Controller) admission(r *route) flow.Admission { return c.node.Admission(r.name, readStage) }

// Planning reports whether any stream is in the optimiser. While none is, Tick and Plan have nothing to do.
func (c *Controller) Planning() bool {
	return len(c.routes) > 0 || len(c.weighted) > 0 || c.weighsLinks
}

// Tick runs a step of the optimiser.
func (c *Controller) Tick(now time.Time) {
	c.ticks++
	if due := c.ticks%calmTicks == 0 || now.Sub(c.changedAt) < hurryFor; due && len(c.routes) > 0 && c.budget.Wait(now) == 0 {
		c.post(now, c.node.Tick(nil))
	}
}

// Receive takes another node's message.
func (c *Controller) Receive(now time.Time, from string, data []byte) {
	for _, n := range readMessage(data) {
		if n.message.From.Node != from || n.message.To.Node != c.self {
			continue
		}
		if h := n.header; h != nil && h.from != c.self && (from == h.from || slices.Contains(h.paths, from)) {
			c.learn(now, h)
		}
		c.post(now, c.node.Receive(n.message, nil))
	}
}

func (c *Controller) learn(now time.Time, h *header) {
	r := c.routes[h.stream()]
	if r == nil {
		if len(c.routes) >= maxRoutes {
			return
		}
		r = c.add(now, h.routeKey)
	}
	before, _ := r.helperOn(c.self)
	after, _ := h.helperOn(c.self)
	moved := r.consumer != h.consumer || !slices.Equal(r.paths, h.paths)
	if before.conn != after.conn {
		moved, r.dismissed = true, after.node == ""
	}
	r.header, r.heardAt = *h, now
	if moved {
		c.declare(r)
	}
}

func (c *Controller) post(now time.Time, messages []flow.Message) {
	for _, m := range messages {
		n, to := entry{message: m}, m.To.Node
		if r := c.routes[m.Stream]; r != nil && (m.From.Stage == readStage || m.From.Stage == sendStage && m.To.Stage == relayStage || m.To.Stage == takeStage) {
			n.header = new(r.header)
			if r.source != nil {
				n.header.split = r.source.splits[to]
			}
		}
		if c.outbox == nil {
			c.outbox = map[string][]byte{}
		}
		before := len(c.outbox[to])
		c.outbox[to] = n.appendTo(c.outbox[to])
		if before == 0 {
			before = -messageOverhead
		}
		c.budget.Spend(now, float64(len(c.outbox[to])-before))
	}
}

// TakeMessages returns what is to be sent, by node.
func (c *Controller) TakeMessages() map[string][]byte {
	outbox := c.outbox
	c.outbox = nil
	return outbox
}

// Plan returns the weights that are to stand in for those of flows, and sets the CPU weights of gates and workers.
func (c *Controller) Plan(now time.Time, workers map[uint32]*Worker, load Load) map[FlowID]float64 {
	c.update(now, workers, load)
	for s := range c.weighted {
		s.weight = 0
	}
	c.weighted = c.cpuWeights(workers, load.Cores)
	for s, weight := range c.weighted {
		s.weight = weight
	}
	weights := c.linkWeights()
	c.weighsLinks = len(weights) > 0
	return weights
}

// update gives the optimiser the latest costs, and the capacities that the traffic outside it leaves.
func (c *Controller) update(now time.Time, workers map[uint32]*Worker, load Load) {
	coresUsed, planned, byLink := load.CoresUsed, 0.0, map[string]float64{}
	for _, r := range c.routes {
		if now.Sub(r.heardAt) > routeLife {
			c.remove(r)
			continue
		}
		if w := workers[r.worker]; w != nil && r.consumer == c.self {
			coresUsed -= r.rate * r.cpuPerByte.follow(w.cost.value())
		}
		if h, helps := r.helperOn(c.self); helps {
			r.helping = workers[HelperKey(r.from, h.conn)]
			r.dismissed = r.helping == nil
			if !r.dismissed {
				r.helpPerRow.follow(r.helping.cost.value())
				coresUsed -= r.helping.cores
			}
		}
		c.declare(r)
		if s := r.source; s != nil {
			coresUsed, s.splits = coresUsed-s.usedCPU, map[string]float64{}
			for _, split := range c.node.Splits(r.name, sendStage, nil) {
				s.splits[split.To.Node] = split.Fraction
			}
		}
		for _, l := range r.legs(c.self) {
			planned, byLink[l.Next] = planned+load.Flows[l.FlowID], byLink[l.Next]+load.Flows[l.FlowID]
		}
	}
	c.setCapacity(flow.CPU, c.cpu.follow(left(load.Cores, coresUsed)))
	c.setCapacity(flow.Uplink, c.uplink.follow(left(load.Uplink, load.Sending-planned)))
	thinnest := min(c.updateLinks(now, byLink, load.Full), float64(c.uplink))
	if math.IsInf(thinnest, 1) {
		c.budget.SetRate(now, 0, 0)
	} else {
		c.budget.SetRate(now, max(messageShare*thinnest, leastBudget), time.Second)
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
func (c *Controller) updateLinks(now time.Time, rates map[string]float64, full map[string]bool) float64 {
	for next, rate := range rates {
		if full[next] && rate > 0 {
			if c.links[next] == nil {
				c.links[next] = new(estimate)
			}
			c.links[next].rate, c.links[next].fullAt = rate, now
		}
	}
	total := 0.0
	for next, e := range c.links {
		age := now.Sub(e.fullAt)
		if age > capacityLife {
			delete(c.links, next)
			c.setCapacity(flow.Link(next), math.Inf(1))
			continue
		}
		c.setCapacity(flow.Link(next), e.capacity.follow(max(e.rate, rates[next])*math.Exp2(max(age-capacityHeld, 0).Seconds())))
		total += e.rate
	}
	if total == 0 {
		return math.Inf(1)
	}
	return total
}

func (c *Controller) setCapacity(resource string, capacity float64) {
	_ = c.node.SetCapacity(resource, max(capacity, 0)) // only a negative one is refused
}
