package link

import "time"

// fullFor is how long a hop counts as full, beyond its round trips, after it last was.
const fullFor = 300 * time.Millisecond

// FlowID names a Conn's data on its way out of this node.
type FlowID struct {
	From string // the sender: this node, or one that it relays for
	Next string // the neighbour that it goes to
	Conn uint32
}

// Load is what an endpoint is sending, in bytes a second over about the last second.
type Load struct {
	Budget float64 // the part of the uplink that is for data; 0 for no limit
	Spent  bool    // none of it has lately gone unused
	Total  float64
	Flows  map[FlowID]float64
	Full   map[string]bool // the neighbours whose links take no more
}

// Load measures the endpoint's flows.
func (e *Endpoint) Load() Load {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, c := time.Now(), &e.core
	load := Load{Budget: c.uplink.Rate(), Total: c.pace.Rate(now), Flows: map[FlowID]float64{}, Full: map[string]bool{}}
	load.Spent = load.Budget > 0 && now.Sub(c.spareAt) > fullFor
	for _, s := range c.streams {
		for _, p := range s.paths {
			if rate := p.pace.Rate(now); rate >= 1 {
				load.Flows[FlowID{c.self, p.hop.name, uint32(s.id)}] = rate
			}
		}
	}
	for _, q := range c.relays {
		load.Flows[q.FlowID] = q.pace.Rate(now)
	}
	carried, all := map[string]float64{}, 0.0
	for id, rate := range load.Flows {
		carried[id.Next], all = carried[id.Next]+rate, all+rate
	}
	for name, hop := range c.hops {
		if now.Sub(c.spareAt) > fullFor && carried[name] > 0.9*all {
			continue // it takes the whole uplink, which is then the limit
		}
		if w := &hop.window; now.Sub(w.idleAt) > thinAfter && now.Sub(hop.pacedAt) > fullFor && w.inFlight > 0 && now.Sub(w.fullAt) < fullFor+3*w.rtt {
			load.Full[name] = true
		}
	}
	return load
}

// Uplink is the Budget of Load, alone.
func (e *Endpoint) Uplink() float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.core.uplink.Rate()
}

// Weigh sets weights that stand in for these flows' own, until the next call. It keeps the map.
func (e *Endpoint) Weigh(weights map[FlowID]float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.core.weights = weights
}
