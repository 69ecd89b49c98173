package main

import (
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/status"
)

// worthAHost is the least saving that is worth mentioning. Round trips are estimated from coordinates, so less may be noise.
const worthAHost = 0.2

// hostAdvice names, for each task that placement may move, the edge node where it would cost much less than on any host.
func hostAdvice(q status.Query, nodes []status.Node) (advice []string) {
	byName := map[string]status.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	for _, t := range q.Tasks {
		if !t.Free || t.Pinned || t.StandbyOf != "" {
			continue
		}
		exchanged := exchanges(q, t)
		usage := func(on status.Node) (sum float64) {
			for name, bytes := range exchanged {
				if name != on.Name {
					sum += bytes * on.Coordinate.Estimate(byName[name].Coordinate).Seconds()
				}
			}
			return sum
		}
		now := usage(byName[t.Node])
		onHost, onEdge, edge := now, now, ""
		for _, n := range nodes {
			if n.State != "alive" || n.OutboundOnly || n.Drained || !spec.Selector(q.Within).Matches(n.Name, n.Labels) {
				continue
			}
			if cost := usage(n); n.Trust != string(identity.Edge) || n.Name == q.Home {
				onHost = min(onHost, cost)
			} else if cost < onEdge {
				onEdge, edge = cost, n.Name
			}
		}
		if onEdge < (1-worthAHost)*onHost {
			advice = append(advice, fmt.Sprintf("%[1]s is an edge node. As a host it could run %[2]s, and save about %.0[3]f%% of its traffic (bytes times delay).\n"+
				"If it may read other sites' rows, run weir trust %[1]s host, or join such nodes with weir token --host.", edge, t.ID, 100*(1-onEdge/now)))
		}
	}
	return advice
}

// exchanges returns the bytes that have passed between a task and its neighbours, by their node.
func exchanges(q status.Query, t status.Task) map[string]float64 {
	bytes := map[string]float64{}
	for _, other := range q.Tasks {
		if slices.Contains(t.Inputs, other.ID) {
			bytes[other.Node] += float64(other.Bytes)
		} else if slices.Contains(other.Inputs, t.ID) {
			bytes[other.Node] += float64(t.Bytes)
		}
	}
	return bytes
}
