package flow

import (
	"fmt"
	"math"
	"slices"
)

// Config sets a node's pace, in ticks. All nodes of an overlay should have the same paces.
type Config struct {
	// Pace is the least time between a stream's waves. A wave also waits for the last to return.
	Pace int
	// IdlePace is the time between the waves of a settled stream. Zero keeps to Pace.
	IdlePace int
	// Grace is the least time that a stage allows a neighbour to be late by.
	Grace int
	// Epoch numbers the first wave. Pass a clock in milliseconds, and a restarted source is
	// heard at once; otherwise it is heard when its neighbours have forgotten it.
	Epoch uint64
	// Gradient, if set, runs the paper's algorithm in place of ours.
	Gradient *Gradient
}

// Node is one machine's state machine.
type Node struct {
	name      string
	config    Config
	rule      rule
	resources map[string]*resource
	byName    map[stageKey]*vertex
	vertices  []*vertex // in the order declared, so that runs repeat exactly
	ticks     uint64
	loss      float64   // a running share of the messages that missed their wave
	out       []Message // the caller's slice, during Tick and Receive
	local     []Message // between this node's own stages
}

type stageKey struct{ stream, name string }

// rule is the part of an algorithm that steps the plan. Waves and feasibility are common to all.
type rule interface {
	// learn moves a resource's lasting price, by a step in (0, 1].
	learn(r *resource, step float64)
	price(r *resource) float64
	// opening is the split that an edge gets when it comes alive, before normalising.
	opening(shareOfWidth float64) float64
	reroute(v *vertex, cost, damping float64)
	admit(v *vertex, o offer, damping float64)
	// headroom is the most that the applied rate may be, as a multiple of the plan.
	headroom() float64
}

// NewNode returns a node with no stages and no limits.
func NewNode(name string, config Config) *Node {
	config.Pace = max(config.Pace, 1)
	config.IdlePace = max(config.IdlePace, config.Pace)
	n := &Node{name: name, config: config, rule: auto{}, resources: map[string]*resource{}, byName: map[stageKey]*vertex{}}
	if config.Gradient != nil {
		n.rule = *config.Gradient
	}
	return n
}

// SetCapacity sizes a resource. Zero is valid, and +Inf lifts the limit.
func (n *Node) SetCapacity(name string, capacity float64) error {
	if !(capacity >= 0) {
		return fmt.Errorf("capacity of %s on %s is %v", name, n.name, capacity)
	}
	r := n.resource(name)
	r.capacity, r.stale = capacity, true
	n.dropIfUnused(r)
	return nil
}

func (n *Node) resource(name string) *resource {
	r := n.resources[name]
	if r == nil {
		r = &resource{name: name, capacity: math.Inf(1)}
		n.resources[name] = r
	}
	return r
}

func (n *Node) dropIfUnused(r *resource) {
	if len(r.claims) == 0 && math.IsInf(r.capacity, 1) {
		delete(n.resources, r.name)
	}
}

// SetStage adds a stage, or updates it and keeps what it has learned. On error nothing changes.
func (n *Node) SetStage(s Stage) error {
	if err := s.validate(); err != nil {
		return fmt.Errorf("stage %q of stream %q on %s: %w", s.Name, s.Stream, n.name, err)
	}
	key := stageKey{s.Stream, s.Name}
	v := n.byName[key]
	if v == nil {
		v = &vertex{stream: s.Stream, place: Place{n.name, s.Name}, schedule: schedule{quiet: n.config.IdlePace}}
		n.byName[key], n.vertices = v, append(n.vertices, v)
	}
	if s.leads() {
		// A wave takes at least a tick, so this outnumbers the waves of a stage since removed.
		if !v.leads {
			v.wave = max(v.wave, n.config.Epoch+n.ticks)
		}
		v.setOffer(s.Rate, s.Utility)
	}
	v.leads, v.source, v.sink, v.rate = s.leads(), s.Source, s.Sink, s.Rate
	v.setInputs(s.Inputs)
	n.setEdges(v, s.Edges)
	return nil
}

// RemoveStage drops a stage, if it is there, and frees what it used.
func (n *Node) RemoveStage(stream, name string) {
	key := stageKey{stream, name}
	if v := n.byName[key]; v != nil {
		n.setEdges(v, nil)
		delete(n.byName, key)
		n.vertices = slices.DeleteFunc(n.vertices, func(other *vertex) bool { return other == v })
	}
}

func (n *Node) setEdges(v *vertex, edges []Edge) {
	old := v.edges
	v.edges = make([]*edge, len(edges))
	for i, given := range edges {
		e := &edge{neighbour: neighbour{place: given.To}, from: v}
		if at := slices.IndexFunc(old, func(e *edge) bool { return e.place == given.To }); at >= 0 {
			e = old[at]
			old = slices.Delete(old, at, at+1)
		} else {
			v.disturbed = true
		}
		e.gain, v.edges[i] = given.Gain, e
		n.setClaims(e, given.Uses)
	}
	for _, e := range old {
		n.setClaims(e, nil)
	}
	if len(old) > 0 {
		v.disturbed = true
		v.normalise()
	}
}

func (n *Node) setClaims(e *edge, uses []Use) {
	old := e.claims
	e.claims = make([]*claim, len(uses))
	for i, use := range uses {
		r := n.resource(use.Resource)
		if at := slices.IndexFunc(old, func(c *claim) bool { return c.resource == r }); at >= 0 {
			e.claims[i] = old[at]
			old = slices.Delete(old, at, at+1)
		} else {
			e.claims[i] = &claim{edge: e, resource: r}
			r.claims = append(r.claims, e.claims[i])
		}
		e.claims[i].amount = use.Amount
		e.claims[i].refresh()
	}
	for _, c := range old {
		r := c.resource
		r.claims, r.stale = slices.DeleteFunc(r.claims, func(other *claim) bool { return other == c }), true
		n.dropIfUnused(r)
	}
}

// Tick advances the node's time, and appends the messages to send to out.
func (n *Node) Tick(out []Message) []Message {
	n.out = out
	n.ticks++
	for _, v := range n.vertices {
		n.tick(v)
	}
	return n.flush()
}

// Receive takes a neighbour's message, and appends the messages to send to out.
// It ignores a message for a stage or an edge that it does not have.
func (n *Node) Receive(m Message, out []Message) []Message {
	n.out = out
	n.receive(&m)
	return n.flush()
}

// flush delivers the messages between this node's own stages, and hands back the rest.
func (n *Node) flush() []Message {
	for i := 0; i < len(n.local); i++ {
		n.receive(&n.local[i])
	}
	out := n.out
	n.out, n.local = nil, n.local[:0]
	return out
}

// post queues a message from v, for the caller to fill in at once.
func (n *Node) post(v *vertex, to Place, kind messageKind, due int) *Message {
	box := &n.out
	if to.Node == n.name {
		box = &n.local
	}
	*box = append(*box, Message{})
	m := &(*box)[len(*box)-1]
	m.Stream, m.From, m.To, m.kind, m.wave = v.stream, v.place, to, kind, v.wave
	m.age, m.due = uint16(min(v.age, math.MaxUint16)), uint16(min(due, math.MaxUint16))
	return m
}
