package home

import (
	"maps"
	"slices"
	"time"
)

// suspectAfter is how long a host may be silent before it is given no new task, and a standby takes over from it.
const suspectAfter = 3 * time.Second

// watchHosts keeps the hosts watched. One that a task has left for its silence stays so until it is heard again or
// known to be unreachable, or it would be chosen again.
func (m *machine) watchHosts() {
	nodes := slices.DeleteFunc(m.current.hosts(), func(node string) bool { return node == m.query.home })
	for node := range m.silences {
		if n, _ := m.member(node); n.Alive && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	if !slices.Equal(nodes, m.watched) {
		m.watched = nodes
		maps.DeleteFunc(m.silences, func(node string, _ time.Duration) bool { return !slices.Contains(nodes, node) })
		m.do(watch{nodes})
	}
}

func (m *machine) takeSilence(in silent) {
	delete(m.silences, in.node)
	if in.span > 0 && slices.Contains(m.watched, in.node) {
		m.silences[in.node] = in.span
	}
}

func (m *machine) member(name string) (Member, bool) {
	i := slices.IndexFunc(m.view.members, func(member Member) bool { return member.Name == name })
	if i < 0 {
		return Member{}, false
	}
	return m.view.members[i], true
}

func (m *machine) reachable(n Member) bool { return n.Alive && m.silences[n.Name] <= suspectAfter }

func (q query) hasStandby() bool { return q.Options.Recovery == "standby" }

// lacking names an extension that the query's free tasks call and a node does not have, if there is one.
func (q query) lacking(n Member) string {
	if need, lacks := n.Offers.Lacks(q.RootNeeds()); lacks {
		return need.String()
	}
	return ""
}

// distrusts reports whether a node may have only the tasks that an admin pins on it. The home was named as the sink's node.
func (q query) distrusts(n Member) bool { return n.Edge && n.Name != q.home }

// mustLeave says why a task can no longer stay on its node, if it cannot.
func (m *machine) mustLeave(t freeTask) string {
	q, node, limit := m.query, t.Node, m.query.lostAfter
	if q.hasStandby() {
		limit = min(limit, suspectAfter)
	}
	switch n, known := m.member(node); {
	case n.Left || m.silences[node] > limit:
		return node + " was lost"
	case n.Drained:
		return node + " was drained"
	case q.distrusts(n) && (!t.Pinned || n.Unnamed):
		return node + " is an edge node"
	case known && !q.Options.Within.Matches(n.Name, n.Labels):
		return node + " is no longer within " + string(q.Options.Within)
	case known && q.lacking(n) != "":
		return node + " has no " + q.lacking(n)
	}
	return ""
}

// refusal says why a node may not be given one of the query's tasks, if it may not.
func (m *machine) refusal(n Member) string {
	switch q := m.query; {
	case !m.reachable(n):
		return "it cannot be reached"
	case n.OutboundOnly && n.Name != q.home:
		return "it is outbound-only"
	case n.Drained:
		return "it is drained; run weir uncordon " + n.Name
	case !q.Options.Within.Matches(n.Name, n.Labels):
		return "it is not within " + string(q.Options.Within)
	case q.lacking(n) != "":
		return "it has no " + q.lacking(n)
	}
	return ""
}

// candidates returns the nodes that placement may choose, other than those given.
func (m *machine) candidates(except ...string) []string {
	names := []string{}
	for _, n := range m.view.members {
		if m.refusal(n) == "" && !m.query.distrusts(n) && !slices.Contains(except, n.Name) {
			names = append(names, n.Name)
		}
	}
	return names
}
