package operator

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
)

// Combiner merges partial aggregates on their way to the root, and holds them until the root needs them. So a group
// crosses a link once, however many rows, flushes and sources it had.
type Combiner struct {
	graph  *Graph
	groups []*groups // by port; nil for one that carries anything else
}

// NewCombiner returns an empty combiner.
func (g *Graph) NewCombiner() *Combiner {
	c := &Combiner{graph: g, groups: make([]*groups, len(g.ports))}
	for port, in := range g.ports {
		if in.newCombiner != nil {
			c.groups[port] = in.newCombiner(in)
		}
	}
	return c
}

// Takes reports whether a port carries partial aggregates.
func (c *Combiner) Takes(port int) bool {
	return port >= 0 && port < len(c.groups) && c.groups[port] != nil
}

// Add merges a part for a port that it takes.
func (c *Combiner) Add(p Part) error {
	if !c.Takes(p.Port) {
		return fmt.Errorf("port %d carries no partial aggregates", p.Port)
	}
	_, rows, err := c.graph.open(p)
	if err != nil {
		return err
	}
	return c.groups[p.Port].merge(rows)
}

// Drain removes and returns what a root needs in order to advance to the watermark.
func (c *Combiner) Drain(watermark int64) []Part {
	var parts []Part
	for port, g := range c.groups {
		if g != nil {
			_ = g.drain(watermark, g.partial, c.graph.ports[port].collect(&parts))
		}
	}
	return parts
}

// Deadline returns the earliest watermark at which Drain returns anything, or MaxTime.
func (c *Combiner) Deadline() int64 {
	deadline := batch.MaxTime
	for _, g := range c.groups {
		if g != nil {
			deadline = min(deadline, g.deadline())
		}
	}
	return deadline
}

// Peek returns all that it holds, and keeps it.
func (c *Combiner) Peek() []Part {
	var parts []Part
	for port, g := range c.groups {
		if g != nil {
			_ = inPieces(g.live(), g.partial, c.graph.ports[port].collect(&parts))
		}
	}
	return parts
}

// Size returns the bytes held.
func (c *Combiner) Size() int {
	size := 0
	for _, g := range c.groups {
		if g != nil {
			size += g.size()
		}
	}
	return size
}
