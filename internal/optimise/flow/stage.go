package flow

import (
	"errors"
	"fmt"
	"slices"
)

// The resources that [Send] and [Hand] use.
const (
	CPU    = "cpu"
	Uplink = "uplink" // shared by all outgoing links
)

// Link names the resource that is the bandwidth to a peer.
func Link(peer string) string { return "link to " + peer }

// Place is where a stage of a stream runs.
type Place struct{ Node, Stage string }

// Resource is a resource of some node.
type Resource struct{ Node, Name string }

// Stage is one vertex of a stream's DAG, as the node that runs it knows it.
type Stage struct {
	Stream, Name string
	Inputs       []Place // the stages that have an edge to this one
	Edges        []Edge  // alternatives, over which the stage's input is split
	Sink         bool

	Source  bool
	Rate    float64 // offered at a source
	Utility Utility // of the stream's first source, the one without Inputs
}

// Edge is one way on from a stage.
type Edge struct {
	To   Place
	Gain float64 // units that arrive for each unit that takes the edge
	Uses []Use
}

// Use is how much of one of the node's own resources a unit takes.
type Use struct {
	Resource string
	Amount   float64
}

// Send is an edge to another node. A unit takes cost of the CPU, and gain of the link and uplink.
func Send(to Place, cost, gain float64) Edge {
	return Edge{To: to, Gain: gain, Uses: []Use{{CPU, cost}, {Link(to.Node), gain}, {Uplink, gain}}}
}

// Hand is an edge to a stage on the same node, which needs no bandwidth.
func Hand(to Place, cost, gain float64) Edge {
	return Edge{To: to, Gain: gain, Uses: []Use{{CPU, cost}}}
}

// leads reports whether s is the source that starts its stream's waves and chooses its rate.
func (s *Stage) leads() bool { return s.Source && len(s.Inputs) == 0 }

func (s *Stage) validate() error {
	if !isAmount(s.Rate) {
		return fmt.Errorf("rate is %v", s.Rate)
	}
	if s.Sink && len(s.Edges) > 0 {
		return errors.New("a sink has no edges")
	}
	for i, from := range s.Inputs {
		if slices.Contains(s.Inputs[:i], from) {
			return fmt.Errorf("input %v is listed twice", from)
		}
	}
	for i, e := range s.Edges {
		if slices.ContainsFunc(s.Edges[:i], func(other Edge) bool { return other.To == e.To }) {
			return fmt.Errorf("two edges lead to %v", e.To)
		}
		if err := e.validate(); err != nil {
			return fmt.Errorf("edge to %v: %w", e.To, err)
		}
	}
	if s.leads() {
		return s.Utility.Validate()
	}
	return nil
}

func (e Edge) validate() error {
	if !isAmount(e.Gain) {
		return fmt.Errorf("gain is %v", e.Gain)
	}
	for i, u := range e.Uses {
		if !isAmount(u.Amount) {
			return fmt.Errorf("use of %s is %v", u.Resource, u.Amount)
		}
		if slices.ContainsFunc(e.Uses[:i], func(other Use) bool { return other.Resource == u.Resource }) {
			return fmt.Errorf("%s is listed twice", u.Resource)
		}
	}
	return nil
}
