package place

import (
	"fmt"
	"slices"
	"strings"
)

// reason says why an operator is on its host.
func (d *decision) reason(op int, hosts []int) string {
	switch {
	case d.pins[op] != none:
		return "pinned"
	case slices.Contains(d.spreadOut, op):
		return "the less loaded of two hosts that cost nearly the same"
	case d.Algorithm == Probed:
		return d.measuredReason(op, hosts)
	case d.Algorithm == Optimal:
		return fmt.Sprintf("least usage of all %d hosts", len(d.candidates[op]))
	case d.Algorithm == Random:
		return "chosen at random"
	case d.Algorithm == Relaxation:
		return "the nearest suitable node to where its streams balance"
	case slices.Contains(d.ends(op, d.Algorithm == Consumer), hosts[op]):
		return fmt.Sprintf("runs with its %s", d.Algorithm)
	default:
		return fmt.Sprintf("the nearest suitable node to its %s", d.Algorithm)
	}
}

func (d *decision) measuredReason(op int, hosts []int) string {
	second, choices := d.runnerUp(op, hosts, d.survey.measured)
	if second.node == none {
		return "the only suitable host found"
	}
	how, rival := "measured", d.Overlay.name(second.node)
	if d.Probe == nil {
		how = "estimated"
	}
	cost := d.cost(hosts, d.survey.measured)
	switch {
	case second.cost > cost*1.0005 && cost > 0:
		return fmt.Sprintf("cheapest of %d hosts %s; the next, %s, costs %.1f%% more", choices, how, rival, 100*(second.cost/cost-1))
	case second.cost > cost*1.0005:
		return "no stream has to cross the network"
	case hosts[op] == d.current[op]:
		return fmt.Sprintf("already runs here, and none of %d hosts %s is cheaper", choices, how)
	case slices.Contains(d.ends(op, true), hosts[op]):
		return fmt.Sprintf("runs with its consumer, as none of %d hosts %s is cheaper", choices, how)
	default:
		return fmt.Sprintf("cheapest of %d hosts %s, level with %s", choices, how, rival)
	}
}

// obstacle says why no placement was found.
func (d *decision) obstacle() string {
	if e, cut := d.cutPins(d.rtt); cut {
		return fmt.Sprintf("%s and %s cannot talk; put a free operator between %q and %q to relay the stream",
			d.Overlay.name(d.pins[e.from]), d.Overlay.name(d.pins[e.to]), d.Operators[e.from].Name, d.Operators[e.to].Name)
	}
	for _, op := range d.free {
		operator := &d.Operators[op]
		if !slices.ContainsFunc(d.Overlay.nodes, func(n Node) bool { return operator.permits(&n) }) {
			return fmt.Sprintf("no node is allowed to host %q; check its labels and the nodes that it allows", operator.Name)
		}
		if len(d.everyHost(op)) == 0 {
			return fmt.Sprintf("no node that may host %q has room for its demand of %v", operator.Name, operator.Demand)
		}
	}
	needs := []string{"can talk to their neighbours"}
	if d.demanding {
		needs = append(needs, "have room")
	}
	if d.Bandwidth != nil {
		needs = append(needs, "avoid the links that are too thin")
	}
	if d.MaxDelay > 0 {
		needs = append(needs, fmt.Sprintf("keep the delay within %v", d.MaxDelay))
	}
	return "found no hosts that " + strings.Join(needs, " and ")
}
