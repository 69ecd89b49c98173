// Package emulate reads overlay files, and gives each of their nodes an in-memory network with the file's delays,
// bandwidths and faults.
//
// The network keeps no goroutines: a write works out when its bytes arrive, and the reader sleeps until then.
package emulate

import (
	"cmp"
	"time"

	"github.com/weirstream/weir/internal/optimise/latency"
)

// Overlay is a set of nodes, the network between them, and what happens to it.
type Overlay struct {
	Nodes    []Node
	Matrix   *latency.Matrix // may be nil
	Defaults Shape           // for pairs that nothing else covers
	Links    []Event         // in force from the start
	Events   []Event         // in order of time
}

// Node is one site.
type Node struct {
	Name         string
	Site         string // its row of the matrix, if that is not its name
	Labels       map[string]string
	CPU          float64 // cores; 0 for no budget
	Uplink       float64 // bytes a second; 0 for no limit
	OutboundOnly bool
	Edge         bool // otherwise it is a host
}

// Shape is what a link does to traffic.
type Shape struct {
	RTT       time.Duration
	Jitter    time.Duration // the most that is added to a one-way delay
	Bandwidth float64       // bytes a second in each direction; 0 for no limit
	Loss      float64       // the fraction of packets lost
}

// The states of a node or a link.
const (
	Up   = "up"
	Down = "down"
)

// Event changes a node or a link. Fields left zero change nothing.
type Event struct {
	At    time.Duration
	State string // Up or Down

	Node   string
	Uplink float64
	CPU    float64

	Between   [2]string
	OneWay    bool // only from Between[0] to Between[1]
	RTT       *time.Duration
	Jitter    *time.Duration
	Loss      *float64
	Bandwidth float64
}

// Single is an overlay of one node.
func Single(name string) *Overlay { return &Overlay{Nodes: []Node{{Name: name}}} }

// between gives a pair's shape before links and events apply, and whether the matrix lets the pair talk.
func (o *Overlay) between(a, b Node) (Shape, bool) {
	if a.Name == b.Name {
		return Shape{}, true
	}
	shape := o.Defaults
	if o.Matrix == nil {
		return shape, true
	}
	rowA, rowB := cmp.Or(a.Site, a.Name), cmp.Or(b.Site, b.Name)
	_, hasA := o.Matrix.Index(rowA)
	_, hasB := o.Matrix.Index(rowB)
	rtt, measured := o.Matrix.RTT(rowA, rowB)
	if measured {
		shape.RTT = rtt
	}
	return shape, measured || !hasA || !hasB
}

func (s *Shape) apply(e Event) {
	if e.RTT != nil {
		s.RTT = *e.RTT
	}
	if e.Jitter != nil {
		s.Jitter = *e.Jitter
	}
	if e.Loss != nil {
		s.Loss = *e.Loss
	}
	if e.Bandwidth > 0 {
		s.Bandwidth = e.Bandwidth
	}
}
