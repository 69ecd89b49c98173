package network

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weirstream/weir/internal/jsonfile"
	"github.com/weirstream/weir/internal/optimise/flow"
)

const (
	// Numbers other than zero stay in this range, so that their products stay within floating point.
	smallest, largest = 1e-30, 1e30
	// gainTolerance is how far paths may disagree, relatively, by rounding.
	gainTolerance = 5e-7
)

func checkAmount(at jsonfile.Pointer, name string, x float64) error {
	switch {
	case math.IsNaN(x):
		return at.Errorf("%q is missing; give a number, which may be 0", name)
	case x < 0:
		return at.In(name).Errorf("%s is %v; it must not be negative", name, x)
	case x > largest || x > 0 && x < smallest:
		return at.In(name).Errorf("%s is %v; it must be 0, or from %v to %v: change the units", name, x, smallest, largest)
	}
	return nil
}

// declare checks and records the nodes and links.
func (c *compiler) declare(n *Network) error {
	for i, node := range n.Nodes {
		at := jsonfile.Pointer("/nodes").In(i)
		if node.Name == "" || c.has(node.Name, flow.CPU) {
			return at.In("name").Errorf("each node needs a name of its own, and this one has %q", node.Name)
		}
		err := c.addResource(at, "cpu", node.Name, flow.CPU, node.CPU)
		if err == nil && node.Uplink != nil {
			err = c.addResource(at, "uplink", node.Name, flow.Uplink, *node.Uplink)
		}
		if err != nil {
			return fmt.Errorf("node %q: %w", node.Name, err)
		}
	}
	for i, link := range n.Links {
		if err := c.addLink(jsonfile.Pointer("/links").In(i), link); err != nil {
			return fmt.Errorf("link from %q to %q: %w", link.From, link.To, err)
		}
	}
	return nil
}

func (c *compiler) addLink(at jsonfile.Pointer, link Link) error {
	if err := cmp.Or(c.checkNode(at, "from", link.From), c.checkNode(at, "to", link.To)); err != nil {
		return err
	}
	if c.has(link.From, flow.Link(link.To)) {
		return at.Errorf("it is listed twice; keep one, with the summed bandwidth")
	}
	return c.addResource(at, "bandwidth", link.From, flow.Link(link.To), link.Bandwidth)
}

func (c *compiler) addResource(at jsonfile.Pointer, field, node, name string, capacity float64) error {
	r := flow.Resource{Node: node, Name: name}
	c.index[r] = len(c.graph.Resources)
	c.graph.Resources = append(c.graph.Resources, Resource{r, capacity})
	return checkAmount(at, field, capacity)
}

func (c *compiler) has(node, resource string) bool {
	_, ok := c.index[flow.Resource{Node: node, Name: resource}]
	return ok
}

func (c *compiler) checkNode(at jsonfile.Pointer, field, name string) error {
	switch {
	case name == "":
		return at.Errorf("%q is missing; give the name of a node", field)
	case !c.has(name, flow.CPU):
		return at.In(field).Errorf(`unknown node %q; add it to "nodes"`, name)
	}
	return nil
}

func (c *compiler) checkLink(at jsonfile.Pointer, from, to string) error {
	if from != to && !c.has(from, flow.Link(to)) {
		return at.Errorf(`missing link from %q to %q; add it to "links", where each direction is listed apart`, from, to)
	}
	return nil
}

func (c *compiler) checkSegment(s *Segment, at jsonfile.Pointer) error {
	if err := cmp.Or(c.checkNode(at, "source", s.Source), c.checkNode(at, "sink", s.Sink), checkAmount(at, "rate", s.Rate)); err != nil {
		return err
	}
	seen := map[[2]flow.Place]bool{}
	for i := range s.Edges {
		e, here := &s.Edges[i], at.In("edges", i)
		err := c.checkEdge(e, here)
		if ends := [2]flow.Place{e.tail(), e.head()}; seen[ends] {
			err = here.Errorf("it is listed twice; remove one")
		} else {
			seen[ends] = true
		}
		if err != nil {
			return fmt.Errorf("edge from %q to %q: %w", label(e.tail()), label(e.head()), err)
		}
	}
	return nil
}

func (c *compiler) checkEdge(e *Edge, at jsonfile.Pointer) error {
	err := cmp.Or(c.checkNode(at, "from", e.From), c.checkNode(at, "to", e.To), checkAmount(at, "cost", e.Cost), checkAmount(at, "gain", e.Gain))
	if err != nil {
		return err
	}
	if e.Keyed == nil {
		return c.checkLink(at, e.From, e.To)
	}
	at = at.In("keyed")
	err = cmp.Or(checkAmount(at, "cost", e.Keyed.Cost), checkAmount(at, "gain", e.Keyed.Gain))
	sum := 0.0
	for i, s := range e.Keyed.Shares {
		here := at.In("shares", i)
		err = cmp.Or(err, c.checkNode(here, "node", s.Node), checkAmount(here, "share", s.Share), c.checkLink(here, e.From, s.Node), c.checkLink(here, s.Node, e.To))
		if slices.ContainsFunc(e.Keyed.Shares[:i], func(other Share) bool { return other.Node == s.Node }) {
			err = cmp.Or(err, here.Errorf("node %q has two shares; add them up", s.Node))
		}
		sum += s.Share
	}
	if math.Abs(sum-1) > 1e-3 {
		err = cmp.Or(err, at.Errorf("the keyed shares sum to %v; they must sum to 1", sum))
	}
	return err
}

func label(p flow.Place) string {
	if p.Stage == "" {
		return p.Node
	}
	return p.Node + "/" + p.Stage
}
