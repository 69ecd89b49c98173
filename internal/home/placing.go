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
	tree, found := d.placement(findHost{task: root, graph: d.graph(root, allowed), combiners: combiners}, allowed)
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
	if tree, found := d.placement(findHost{task: id, graph: d.reachableGraph(id, allowed)}, allowed); found {
		return tree.Hosts[id]
	}
	if slices.Contains(allowed, d.query.home) {
		return d.query.home
	}
	return allowed[0]
}

// graph describes the query for the placer, with one task free and the rest where they are.
func (d *decision) graph(free string, allowed []string) place.Query {
	var q place.Query
	for _, t := range d.next.tasks(d.query.Query, d.query.home) {
		if t.StandbyOf != "" && t.ID != free {
			continue
		}
		operator := place.Operator{Name: t.ID, Pin: t.Node}
		if t.ID == free {
			operator = place.Operator{Name: t.ID, Allowed: allowed}
		}
		q.Operators = append(q.Operators, operator)
		for _, input := range t.Inputs {
			if d.next.Free[input].Role != standbyRole || input == free {
				q.Streams = append(q.Streams, place.Stream{From: input, To: t.ID, Rate: d.rate(input, t.ID)})
			}
		}
	}
	return q
}

// reachableGraph keeps only a task's own streams, to neighbours that are up: no host could reach the others.
func (d *decision) reachableGraph(id string, allowed []string) place.Query {
	whole := d.graph(id, allowed)
	var q place.Query
	kept := map[string]bool{}
	for _, operator := range whole.Operators {
		n, _ := d.member(operator.Pin)
		linked := slices.ContainsFunc(whole.Streams, func(s place.Stream) bool {
			return s.From == id && s.To == operator.Name || s.To == id && s.From == operator.Name
		})
		if operator.Name == id || d.reachable(n) && linked {
			kept[operator.Name] = true
			q.Operators = append(q.Operators, operator)
		}
	}
	for _, s := range whole.Streams {
		if kept[s.From] && kept[s.To] && (s.From == id || s.To == id) {
			q.Streams = append(q.Streams, s)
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
