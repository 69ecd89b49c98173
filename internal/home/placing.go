package home

import (
	"slices"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
)

// guessedRate stands for every source's bytes a second until they are measured.
const guessedRate = 1000

// placement returns the placer's answer, unless there is none yet. Measuring takes a while, so an answer that names a
// node which is no longer allowed is asked for again.
func (d *decision) placement(request findHost, allowed []string) (place.MergeTree, bool) {
	known, answered := d.placings[request.task]
	hosts := []string{known.tree.Hosts[request.task]}
	for _, group := range known.tree.Groups {
		hosts = append(hosts, known.tree.Hosts[group.Operator])
	}
	usable := answered && (known.err != nil || !slices.ContainsFunc(hosts, func(node string) bool { return !slices.Contains(allowed, node) }))
	if !usable && d.missing == nil {
		d.missing = &request
	}
	return known.tree, usable && known.err == nil
}

func (d *decision) placeFirst() {
	a, q := &d.next, d.query
	root, allowed := freeID(q.Query, 1), d.candidates()
	a.Free[root] = freeTask{Role: rootRole, Node: q.home, Reason: "it stays with the sink: no other node can take it"}
	if len(allowed) == 0 || len(a.Sources) == 0 || len(allowed) == 1 && allowed[0] == q.home {
		return
	}
	combiners := q.Tree && !d.view.maxWait && !q.hasStandby()
	tree, found := d.placement(findHost{task: root, graph: d.graph(root, allowed, nil), combiners: combiners}, allowed)
	if !found {
		a.Free[root] = freeTask{Role: rootRole, Node: q.home, Reason: "it stays with the sink: no node reaches all of its sources directly"}
		return
	}
	a.Free[root] = freeTask{Role: rootRole, Node: tree.Hosts[root], Reason: tree.Reasons[root]}
	for i, group := range tree.Groups {
		id := freeID(q.Query, i+2)
		a.Free[id] = freeTask{Role: combinerRole, Node: tree.Hosts[group.Operator], Reason: tree.Reasons[group.Operator]}
		for _, source := range group.Inputs {
			a.Combiners[source] = id
		}
	}
}

// best returns the host for one task among those allowed, of which there must be some.
func (d *decision) best(id string, allowed []string) string {
	down := func(node string) bool { // no host could reach such a neighbour
		n, _ := d.member(node)
		return !d.reachable(n)
	}
	if tree, found := d.placement(findHost{task: id, graph: d.graph(id, allowed, down)}, allowed); found {
		return tree.Hosts[id]
	}
	if slices.Contains(allowed, d.query.home) {
		return d.query.home
	}
	return allowed[0]
}

// graph describes a task and its streams for the placer. Its neighbours are where they are, unless their nodes are left out.
func (d *decision) graph(id string, allowed []string, leftOut func(node string) bool) (q place.Query) {
	layout := protocol.Layout{Tasks: d.next.tasks(d.query.Query, d.query.home)}
	free, _ := layout.Find(id)
	add := func(neighbour protocol.Task, from, to string) {
		q.Operators = append(q.Operators, place.Operator{Name: neighbour.ID, Pin: neighbour.Node})
		q.Streams = append(q.Streams, place.Stream{From: from, To: to, Rate: d.rate(from, to)})
	}
	for _, t := range layout.Tasks {
		switch {
		case t.ID == id:
			q.Operators = append(q.Operators, place.Operator{Name: id, Allowed: allowed})
		case t.StandbyOf != "" || leftOut != nil && leftOut(t.Node):
		case slices.Contains(free.Inputs, t.ID):
			add(t, t.ID, id)
		case slices.Contains(t.Inputs, id):
			add(t, id, t.ID)
		}
	}
	return q
}

// rate is a stream's bytes a second as measured, or else a guess: partial aggregates from different sites mostly share
// their keys, and a join passes on half of what it is given.
func (d *decision) rate(from, to string) float64 {
	if flow := d.reports[to].Received[from]; flow.Rate > 0 {
		return flow.Rate
	}
	if report := d.reports[from]; report.Sent.Rate > 0 && received(report) > 0 {
		return report.Sent.Rate
	}
	if to == protocol.SinkID && d.query.Kind == plan.Join {
		return guessedRate * max(1, float64(len(d.next.Sources))/2)
	}
	return guessedRate
}
