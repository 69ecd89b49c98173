package home

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
)

const (
	// guessedRate stands for every source's bytes a second until they are measured.
	guessedRate = 1000
	// maxShares is how many roots may share a query's keys.
	maxShares = 4
)

// updateFree places the free tasks of a new query, and replaces those that cannot stay where they are.
func (h *Home) updateFree(ctx context.Context, a *arrangement, members []Member) {
	if len(a.Free) == 0 {
		h.placeFirst(ctx, a, members)
	}
	if report, _ := h.Sink.Report(); report.Pressed || h.Query.Tuning().MaxWait > 0 {
		// Snapshots and coverage both need the root to hear from each source itself.
		clear(a.Hubs)
		a.dropEmptyHubs(h.Query.Query)
	}
	for _, id := range slices.Sorted(maps.Keys(a.Free)) {
		if t, ok := a.Free[id]; ok {
			if reason := h.mustLeave(t.Node, members); reason != "" {
				h.replace(ctx, a, id, reason, members)
			}
		}
	}
	h.addStandby(ctx, a, members)
}

// mustLeave says why a node can no longer host the query's tasks, if it cannot.
func (h *Home) mustLeave(node string, members []Member) string {
	limit := h.LostAfter
	if h.Query.Options.Recovery == "standby" {
		limit = min(limit, suspectAfter)
	}
	switch m, known := find(members, node); {
	case m.Left || h.silent(node, limit):
		return node + " was lost"
	case m.Drained:
		return node + " was drained"
	case known && !h.Query.Options.Within.Matches(m.Name, m.Labels):
		return node + " is no longer within " + string(h.Query.Options.Within)
	case known && h.lacking(m) != "":
		return node + " has no " + h.lacking(m)
	}
	return ""
}

// lacking names an extension that the query's free tasks call and a node does not have, if there is one.
func (h *Home) lacking(m Member) string {
	if need, lacks := m.Offers.Lacks(h.Query.RootNeeds()); lacks {
		return need.String()
	}
	return ""
}

// refusal says why a node may not be given one of the query's tasks, if it may not.
func (h *Home) refusal(m Member) string {
	switch {
	case !m.Alive || h.silent(m.Name, suspectAfter):
		return "it cannot be reached"
	case m.OutboundOnly && m.Name != h.Node:
		return "it is outbound-only"
	case m.Drained:
		return "it is drained; run weir uncordon " + m.Name
	case !h.Query.Options.Within.Matches(m.Name, m.Labels):
		return "it is not within " + string(h.Query.Options.Within)
	case h.lacking(m) != "":
		return "it has no " + h.lacking(m)
	}
	return ""
}

// candidates returns the nodes that may host a task, other than those given.
func (h *Home) candidates(members []Member, except ...string) []string {
	names := []string{}
	for _, m := range members {
		if h.refusal(m) == "" && !slices.Contains(except, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// graph describes the query for the placer, with one task free and the rest where they are.
func (h *Home) graph(a *arrangement, free string, allowed []string) place.Query {
	var q place.Query
	tasks := a.layout(h.Query.Query, h.Node)
	for _, t := range tasks {
		if t.StandbyOf != "" && t.ID != free {
			continue
		}
		operator := place.Operator{Name: t.ID, Pin: t.Node}
		if t.ID == free {
			operator = place.Operator{Name: t.ID, Allowed: allowed}
		}
		q.Operators = append(q.Operators, operator)
		for _, input := range t.Inputs {
			if a.Free[input].Role != standbyRole || input == free {
				q.Streams = append(q.Streams, place.Stream{From: input, To: t.ID, Rate: h.rate(a, input, t.ID)})
			}
		}
	}
	return q
}

// rate is a stream's bytes a second as measured, or else a guess: partial aggregates from different sites mostly share
// their keys, and a join passes on half of what it is given.
func (h *Home) rate(a *arrangement, from, to string) float64 {
	if flow := h.lastReport(to).Received[from]; flow.Rate > 0 {
		return flow.Rate
	}
	if report := h.lastReport(from); report.Sent.Rate > 0 && h.measured(report) {
		return report.Sent.Rate
	}
	if to == protocol.SinkID && h.Query.Kind == plan.Join {
		return guessedRate * max(1, float64(len(a.Feeders))/2)
	}
	return guessedRate
}

func (h *Home) measured(report merge.Report) bool {
	for _, flow := range report.Received {
		if flow.Rate > 0 {
			return true
		}
	}
	return false
}

func (h *Home) placeFirst(ctx context.Context, a *arrangement, members []Member) {
	root, allowed := freeID(h.Query.Query, 1), h.candidates(members)
	a.Free[root] = freeTask{Role: rootRole, Node: h.Node, Reason: "it stays with the sink: no other node can take it"}
	if len(allowed) == 0 || len(a.Feeders) == 0 || len(allowed) == 1 && allowed[0] == h.Node {
		return
	}
	placer, err := h.Overlay.Placer(ctx)
	var tree place.MergeTree
	if graph := h.graph(a, root, allowed); err == nil && h.mayHaveHubs(placer) {
		tree, err = placer.PlaceMergeTree(graph, root, nil)
	} else if err == nil {
		tree.Placement, err = placer.Place(graph)
	}
	if err != nil {
		a.Free[root] = freeTask{Role: rootRole, Node: h.Node, Reason: "it stays with the sink: no node reaches all of its sources directly"}
		h.Log.Debug("no placement", "error", err)
		return
	}
	a.Free[root] = freeTask{Role: rootRole, Node: tree.Hosts[root], Reason: tree.Reasons[root]}
	for i, group := range tree.Groups {
		id := freeID(h.Query.Query, i+2)
		a.Free[id] = freeTask{Role: hubRole, Node: tree.Hosts[group.Operator], Reason: tree.Reasons[group.Operator]}
		for _, source := range group.Inputs {
			a.Hubs[source] = id
		}
	}
}

// The other algorithms are yardsticks, so they place one merge and leave it there.
func optimises(placer place.Placer) bool {
	return placer.Algorithm == "" || placer.Algorithm == place.Probed
}

func (h *Home) mayHaveHubs(placer place.Placer) bool {
	options := h.Query.Tuning()
	return optimises(placer) && h.Query.Tree && options.MaxWait == 0 && options.Recovery != "standby"
}

// best returns the host for one task among those allowed, of which there must be some.
func (h *Home) best(ctx context.Context, a *arrangement, id string, allowed []string) (node, reason string) {
	placer, err := h.Overlay.Placer(ctx)
	if err == nil {
		var placement place.Placement
		if placement, err = placer.Place(h.reachableGraph(a, id, allowed)); err == nil {
			return placement.Hosts[id], placement.Reasons[id]
		}
	}
	h.Log.Debug("no placement", "task", id, "error", err)
	if slices.Contains(allowed, h.Node) {
		return h.Node, "it stays with the sink: no node reaches all of its sources directly"
	}
	return allowed[0], "no node reaches all of its sources directly"
}

// reachableGraph keeps only a task's own streams, to neighbours that are up: no host could reach the others.
func (h *Home) reachableGraph(a *arrangement, id string, allowed []string) place.Query {
	whole, members := h.graph(a, id, allowed), h.Overlay.Members()
	var q place.Query
	kept := map[string]bool{}
	for _, operator := range whole.Operators {
		m, _ := find(members, operator.Pin)
		up := m.Alive && !h.silent(m.Name, suspectAfter)
		linked := slices.ContainsFunc(whole.Streams, func(s place.Stream) bool {
			return s.From == id && s.To == operator.Name || s.To == id && s.From == operator.Name
		})
		if kept[operator.Name] = operator.Name == id || up && linked; kept[operator.Name] {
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

// replace finds a task another host. A root's standby takes over if it can; a standby is dropped, to be added again.
func (h *Home) replace(ctx context.Context, a *arrangement, id, reason string, members []Member) {
	t := a.Free[id]
	standby, hasStandby := a.Free[standbyID(id)]
	delete(a.Free, standbyID(id))
	allowed := h.candidates(members, t.Node)
	switch {
	case t.Role == standbyRole:
		delete(a.Free, id)
	case hasStandby && h.mustLeave(standby.Node, members) == "":
		a.move(id, standby.Node, reason+", and its standby took over", time.Now())
	case len(allowed) > 0:
		node, _ := h.best(ctx, a, id, allowed)
		a.move(id, node, reason, time.Now())
	case t.Node != h.Node:
		a.move(id, h.Node, reason, time.Now())
	}
}

func (h *Home) addStandby(ctx context.Context, a *arrangement, members []Member) {
	if h.Query.Options.Recovery != "standby" {
		return
	}
	for _, root := range a.with(rootRole) {
		id, allowed := standbyID(root), h.candidates(members, a.Free[root].Node)
		if standby, ok := a.Free[id]; ok && standby.Node != a.Free[root].Node {
			continue
		}
		if delete(a.Free, id); len(allowed) > 0 {
			a.Free[id] = freeTask{Role: standbyRole}
			node, _ := h.best(ctx, a, id, allowed)
			a.Free[id] = freeTask{Role: standbyRole, Node: node, Reason: fmt.Sprintf("the next best host after %s", a.Free[root].Node)}
		}
	}
}

// watchState splits a root whose state grows too large for one node. If that cannot be done, the query fails at the limit.
func (h *Home) watchState(ctx context.Context, a *arrangement, members []Member) {
	report, _ := h.Sink.Report()
	roots := a.with(rootRole)
	large := report.Oversize != "" || len(roots) == 1 && h.lastReport(roots[0]).State > h.StateLimit/2
	if large && !h.split(ctx, a, members) && report.Oversize != "" {
		h.Sink.Fail(ctx, report.Oversize)
	}
}

func (h *Home) split(ctx context.Context, a *arrangement, members []Member) bool {
	roots := a.with(rootRole)
	if len(roots) != 1 || len(a.with(standbyRole)) > 0 || !h.Query.Splittable {
		return false
	}
	taken := []string{a.Free[roots[0]].Node}
	if len(h.candidates(members, taken...)) == 0 || !h.Sink.CanSplit(roots[0]) {
		return false
	}
	clear(a.Hubs)
	a.dropEmptyHubs(h.Query.Query)
	for len(taken) < maxShares && len(h.candidates(members, taken...)) > 0 {
		id := freeID(h.Query.Query, len(taken)+1)
		a.Free[id] = freeTask{Role: rootRole}
		node, _ := h.best(ctx, a, id, h.candidates(members, taken...))
		a.Free[id] = freeTask{Role: rootRole, Node: node, Reason: "it owns a share of the keys, whose state is too large for one node"}
		taken = append(taken, node)
	}
	return true
}
