package operator

import (
	"fmt"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
)

// Combiner merges partial aggregates on their way to the root, and holds them until the root needs them. So a group
// crosses a link once, however many rows, flushes and sources it had.
type Combiner struct {
	graph  *Graph
	groups []*groups // for each port that it takes
}

// NewCombiner returns an empty combiner.
func (g *Graph) NewCombiner() *Combiner {
	c := &Combiner{graph: g}
	for _, in := range g.ports {
		if in.combines != nil {
			c.groups = append(c.groups, newGroups(in.combines, in))
		}
	}
	return c
}

// Takes reports whether a port carries partial aggregates.
func (c *Combiner) Takes(port int) bool { return c.groupsOf(port) != nil }

func (c *Combiner) groupsOf(port int) *groups {
	g, _ := xslices.Find(c.groups, func(g *groups) bool { return g.in.port == port })
	return g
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
	return c.groupsOf(p.Port).merge(rows)
}

// Drain removes and returns what a root needs in order to advance to the watermark.
func (c *Combiner) Drain(watermark int64) (parts []Part) {
	for _, g := range c.groups {
		_ = g.drain(watermark, g.partial, g.in.collect(&parts))
	}
	return parts
}

// Deadline returns the earliest watermark at which Drain returns anything, or MaxTime.
func (c *Combiner) Deadline() int64 {
	deadline := batch.MaxTime
	for _, g := range c.groups {
		deadline = min(deadline, g.deadline())
	}
	return deadline
}

// Peek returns all that it holds, and keeps it.
func (c *Combiner) Peek() (parts []Part) {
	for _, g := range c.groups {
		_ = inPieces(g.live(), g.partial, g.in.collect(&parts))
	}
	return parts
}

// Size returns the bytes held.
func (c *Combiner) Size() int { return xslices.Sum(c.groups, (*groups).size) }
