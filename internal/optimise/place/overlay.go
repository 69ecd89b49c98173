package place

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

// Node is what gossip says about one member of the overlay.
type Node struct {
	Name   string
	Labels map[string]string
	// Coordinate includes the node's load.
	Coordinate costspace.Coordinate
	// Capacity is in the unit of Operator.Demand, normally cores. Zero means no limit.
	Capacity float64
}

// Overlay is a snapshot of the nodes, indexed for search. Goroutines may share it while none calls SetLoad.
type Overlay struct {
	nodes []Node // by name, so that no choice depends on the order given
	ids   map[string]int
	index *costspace.Index
	young bool
}

// NewOverlay indexes nodes with distinct names. A node with an invalid coordinate counts as having measured nothing.
func NewOverlay(nodes []Node) (*Overlay, error) {
	o := &Overlay{nodes: slices.Clone(nodes), ids: make(map[string]int, len(nodes))}
	slices.SortFunc(o.nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	coordinates := make([]costspace.Coordinate, len(nodes))
	unsettled := 0
	for id := range o.nodes {
		node := &o.nodes[id]
		if _, taken := o.ids[node.Name]; taken || node.Name == "" {
			return nil, fmt.Errorf("the node name %q is empty or used twice", node.Name)
		}
		if !isAmount(node.Capacity) {
			return nil, fmt.Errorf("node %q has a capacity of %v", node.Name, node.Capacity)
		}
		if node.Coordinate.Validate() != nil {
			node.Coordinate = costspace.Coordinate{}
		}
		if !node.Coordinate.Settled() {
			unsettled++
		}
		o.ids[node.Name], coordinates[id] = id, node.Coordinate
	}
	o.index = costspace.NewIndex(coordinates)
	o.young = 4*unsettled > len(nodes)
	return o, nil
}

// SetLoad changes a node's load without indexing again. It ignores an unknown name.
func (o *Overlay) SetLoad(name string, load float64) {
	if id, known := o.ids[name]; known {
		o.nodes[id].Coordinate = o.at(id).WithLoad(load)
	}
}

func (o *Overlay) at(id int) *costspace.Coordinate { return &o.nodes[id].Coordinate }

func (o *Overlay) name(id int) string { return o.nodes[id].Name }

// estimate predicts a round trip in milliseconds.
func (o *Overlay) estimate(a, b int) float64 {
	if a == b {
		return 0
	}
	return o.at(a).Millis(o.at(b))
}

func isAmount(v float64) bool { return v >= 0 && !math.IsInf(v, 1) }
