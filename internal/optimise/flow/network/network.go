// Package network describes a whole flow problem: it reads, checks and generates networks, and
// compiles them to graphs. Running nodes never see one; solvers and experiments do.
package network

import "github.com/weirstream/weir/internal/optimise/flow"

// Network is the file that `weir solve` reads.
type Network struct {
	Description string   `json:"description,omitempty"`
	Nodes       []Node   `json:"nodes"`
	Links       []Link   `json:"links"`
	Streams     []Stream `json:"streams"`
}

// Node is a server.
type Node struct {
	Name   string   `json:"name"`
	CPU    float64  `json:"cpu"`
	Uplink *float64 `json:"uplink,omitzero"` // shared by its outgoing links; unlimited if nil
}

// Link is one direction between two nodes.
type Link struct {
	From      string  `json:"from"`
	To        string  `json:"to"`
	Bandwidth float64 `json:"bandwidth"`
}

// Stream is a source's way to a sink.
type Stream struct {
	Name    string       `json:"name"`
	Utility flow.Utility `json:"utility"` // of the rate admitted at its own source
	Segment
	// Coupled segments are admitted at the same fraction of their rates as the stream's own.
	Coupled []Segment `json:"coupled,omitempty"`
}

// Segment is a DAG of alternative paths.
type Segment struct {
	Source    string  `json:"source"`
	Sink      string  `json:"sink"`
	SinkStage string  `json:"sink_stage,omitempty"`
	Rate      float64 `json:"rate"`
	Edges     []Edge  `json:"edges"`
}

// Edge processes a unit at From for Cost of its CPU, and sends Gain units to To.
// Stages tell apart a stream's several visits to one node.
type Edge struct {
	From      string  `json:"from"`
	FromStage string  `json:"from_stage,omitempty"`
	To        string  `json:"to"`
	ToStage   string  `json:"to_stage,omitempty"`
	Cost      float64 `json:"cost"`
	Gain      float64 `json:"gain"`
	Keyed     *Keyed  `json:"keyed,omitzero"`
}

// Keyed is a stage between an edge's ends whose instances take fixed shares of its input.
type Keyed struct {
	Cost   float64 `json:"cost"`
	Gain   float64 `json:"gain"`
	Shares []Share `json:"shares"`
}

// Share is one instance of a keyed stage.
type Share struct {
	Node  string  `json:"node"`
	Share float64 `json:"share"`
}

// Segments returns the stream's own segment, then those coupled to it.
func (s *Stream) Segments() []Segment { return append([]Segment{s.Segment}, s.Coupled...) }

func (e *Edge) tail() flow.Place { return flow.Place{Node: e.From, Stage: e.FromStage} }
func (e *Edge) head() flow.Place { return flow.Place{Node: e.To, Stage: e.ToStage} }

// overallGain is from one end of the edge to the other.
func (e *Edge) overallGain() float64 {
	if e.Keyed != nil {
		return e.Gain * e.Keyed.Gain
	}
	return e.Gain
}
