package home

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// maxMoves is how many of a query's latest moves are remembered.
const maxMoves = 100

// SourceNode is a node that reads one of a query's inputs.
type SourceNode struct {
	Input  int    `json:"input"`
	Node   string `json:"node"`
	NodeID string `json:"node_id"`
}

// SourceID returns the id of its task.
func (f SourceNode) SourceID(q *plan.Query) string {
	if len(q.Inputs) == 1 {
		return "source-" + f.Node
	}
	return fmt.Sprintf("source%d-%s", f.Input+1, f.Node)
}

// assignment is the home's decisions about a query, from which its layout follows. It is stored with the layout, so its
// names in JSON are fixed.
type assignment struct {
	Sources []SourceNode `json:"feeders"`
	// Free has the tasks that can move, by id.
	Free map[string]freeTask `json:"free,omitempty"`
	// Combiners names the combiner of each source task that has one.
	Combiners map[string]string `json:"hubs,omitempty"`
	Moves     []status.Move     `json:"moves,omitempty"`
	// Term is that of the home which made it.
	Term protocol.Term `json:"term,omitzero"`
}

type role string

const (
	rootRole     role = "root"
	combinerRole role = "hub"
	standbyRole  role = "standby"
)

type freeTask struct {
	Role   role   `json:"role"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
	Pinned bool   `json:"pinned,omitempty"`
}

func (a *assignment) clone() assignment {
	next := assignment{Term: a.Term, Sources: slices.Clone(a.Sources), Moves: slices.Clone(a.Moves), Free: map[string]freeTask{}, Combiners: map[string]string{}}
	maps.Copy(next.Free, a.Free)
	maps.Copy(next.Combiners, a.Combiners)
	return next
}

// equal leaves out the moves, since none is made without another change.
func (a *assignment) equal(other assignment) bool {
	return a.Term == other.Term && slices.Equal(a.Sources, other.Sources) && maps.Equal(a.Free, other.Free) && maps.Equal(a.Combiners, other.Combiners)
}

// checkOn says why a task is not pinned to a node, if it is not.
func (a *assignment) checkOn(id, node string) error {
	switch t, exists := a.Free[id]; {
	case !exists:
		return fmt.Errorf("%s is no longer needed", id)
	case t.Node != node || !t.Pinned:
		return fmt.Errorf("%s is on %s instead: %s", id, t.Node, t.Reason)
	}
	return nil
}

// with returns the ids of the free tasks in a role, in order.
func (a *assignment) with(r role) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Free)), func(id string) bool { return a.Free[id].Role != r })
}

// hosts returns the nodes of the free tasks, in order.
func (a *assignment) hosts() (nodes []string) {
	for _, t := range a.Free {
		nodes = append(nodes, t.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (a *assignment) move(id, to, reason string, now time.Time) {
	t := a.Free[id]
	if t.Node != to {
		a.record(status.Move{Task: id, From: t.Node, To: to, Reason: reason, At: now.UTC()})
	}
	a.Free[id] = freeTask{Role: t.Role, Node: to, Reason: reason}
}

func (a *assignment) record(move status.Move) {
	a.Moves = append(a.Moves, move)
	a.Moves = a.Moves[max(0, len(a.Moves)-maxMoves):]
}

func freeID(q *plan.Query, number int) string { return fmt.Sprintf("%s-%d", q.Kind, number) }

func standbyID(root string) string { return root + "-standby" }

// HasFreeRoot reports whether the query's state is gathered from several nodes, and so can be placed.
func HasFreeRoot(q *plan.Query) bool { return q.Kind != plan.Stateless && !q.PerNode }

// tasks returns those of the layout, with the sink on home.
func (a *assignment) tasks(q *plan.Query, home string) []protocol.Task {
	var tasks []protocol.Task
	byNode, byCombiner := map[string][]string{}, map[string][]string{}
	for _, site := range a.Sources {
		id := site.SourceID(q)
		tasks = append(tasks, protocol.Task{ID: id, Kind: protocol.KindSource, Node: site.Node, NodeID: site.NodeID, Input: site.Input})
		byNode[site.Node] = append(byNode[site.Node], id)
		byCombiner[a.Combiners[id]] = append(byCombiner[a.Combiners[id]], id)
	}
	sink, upstream := protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink, Node: home}, byCombiner[""]
	add := func(t protocol.Task) string {
		t.Kind = q.Kind.String()
		tasks = append(tasks, t)
		return t.ID
	}
	switch {
	case q.Kind == plan.Stateless:
		sink.Inputs = upstream
	case q.PerNode:
		for _, node := range slices.Sorted(maps.Keys(byNode)) {
			sink.Inputs = append(sink.Inputs, add(protocol.Task{ID: q.Kind.String() + "-at-" + node, Node: node, Inputs: byNode[node], Fixed: true}))
		}
	default:
		for _, id := range a.with(combinerRole) {
			upstream = append(upstream, add(protocol.Task{ID: id, Node: a.Free[id].Node, Inputs: byCombiner[id]}))
		}
		roots := a.with(rootRole)
		for i, id := range roots {
			root := protocol.Task{ID: id, Node: a.Free[id].Node, Inputs: upstream}
			if len(roots) > 1 {
				root.Share, root.Shares = i, len(roots)
			}
			sink.Inputs = append(sink.Inputs, add(root))
			if standby, ok := a.Free[standbyID(id)]; ok {
				root.ID, root.Node, root.StandbyOf = standbyID(id), standby.Node, id
				sink.Inputs = append(sink.Inputs, add(root))
			}
		}
	}
	return append(tasks, sink)
}

// dropEmptyCombiners removes the combiners whose sources have all gone.
func (a *assignment) dropEmptyCombiners(q *plan.Query) {
	maps.DeleteFunc(a.Combiners, func(source, _ string) bool {
		return !slices.ContainsFunc(a.Sources, func(f SourceNode) bool { return f.SourceID(q) == source })
	})
	used := slices.Collect(maps.Values(a.Combiners))
	maps.DeleteFunc(a.Free, func(id string, t freeTask) bool { return t.Role == combinerRole && !slices.Contains(used, id) })
}
