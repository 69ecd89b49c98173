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

// Feeder is a node that reads one of a query's inputs.
type Feeder struct {
	Input  int    `json:"input"`
	Node   string `json:"node"`
	NodeID string `json:"node_id"`
}

// SourceID returns the id of the feeder's task.
func (f Feeder) SourceID(q *plan.Query) string {
	if len(q.Inputs) == 1 {
		return "source-" + f.Node
	}
	return fmt.Sprintf("source%d-%s", f.Input+1, f.Node)
}

// arrangement is the home's decisions about a query, from which its layout follows. It is stored with the layout.
type arrangement struct {
	Feeders []Feeder `json:"feeders"`
	// Free has the tasks that can move, by id.
	Free map[string]freeTask `json:"free,omitempty"`
	// Hubs names the hub of each source task that has one.
	Hubs  map[string]string `json:"hubs,omitempty"`
	Moves []status.Move     `json:"moves,omitempty"`
}

type role string

const (
	rootRole    role = "root"
	hubRole     role = "hub"
	standbyRole role = "standby"
)

type freeTask struct {
	Role   role   `json:"role"`
	Node   string `json:"node"`
	Reason string `json:"reason"`
	Pinned bool   `json:"pinned,omitempty"`
}

func (a arrangement) clone() arrangement {
	next := arrangement{Feeders: slices.Clone(a.Feeders), Moves: slices.Clone(a.Moves), Free: map[string]freeTask{}, Hubs: map[string]string{}}
	maps.Copy(next.Free, a.Free)
	maps.Copy(next.Hubs, a.Hubs)
	return next
}

// with returns the ids of the free tasks in a role, in order.
func (a *arrangement) with(r role) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Free)), func(id string) bool { return a.Free[id].Role != r })
}

func (a *arrangement) move(id, to, reason string, now time.Time) {
	t := a.Free[id]
	if t.Node != to {
		a.Moves = append(a.Moves, status.Move{Task: id, From: t.Node, To: to, Reason: reason, At: now.UTC()})
		a.Moves = a.Moves[max(0, len(a.Moves)-maxMoves):]
	}
	a.Free[id] = freeTask{Role: t.Role, Node: to, Reason: reason}
}

func freeID(q *plan.Query, number int) string { return fmt.Sprintf("%s-%d", q.Kind, number) }

func standbyID(root string) string { return root + "-standby" }

// HasFreeRoot reports whether the query's state is gathered from several nodes, and so can be placed.
func HasFreeRoot(q *plan.Query) bool { return q.Kind != plan.Stateless && !q.PerNode }

// layout returns the tasks, with the sink on home.
func (a *arrangement) layout(q *plan.Query, home string) []protocol.Task {
	var tasks []protocol.Task
	byNode, byHub := map[string][]string{}, map[string][]string{}
	for _, feeder := range a.Feeders {
		id := feeder.SourceID(q)
		tasks = append(tasks, protocol.Task{ID: id, Kind: protocol.KindSource, Node: feeder.Node, NodeID: feeder.NodeID, Input: feeder.Input})
		byNode[feeder.Node] = append(byNode[feeder.Node], id)
		byHub[a.Hubs[id]] = append(byHub[a.Hubs[id]], id)
	}
	sink, upstream := protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink, Node: home}, byHub[""]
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
		for _, id := range a.with(hubRole) {
			upstream = append(upstream, add(protocol.Task{ID: id, Node: a.Free[id].Node, Inputs: byHub[id]}))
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

// dropEmptyHubs removes the hubs whose sources have all gone.
func (a *arrangement) dropEmptyHubs(q *plan.Query) {
	maps.DeleteFunc(a.Hubs, func(source, _ string) bool {
		return !slices.ContainsFunc(a.Feeders, func(f Feeder) bool { return f.SourceID(q) == source })
	})
	used := slices.Collect(maps.Values(a.Hubs))
	maps.DeleteFunc(a.Free, func(id string, t freeTask) bool { return t.Role == hubRole && !slices.Contains(used, id) })
}
