package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	// A node helps others' sources only while it uses less than this part of its own CPU.
	helperLoad = 0.5
	// helperReach is the longest round trip at which a node is a neighbour.
	helperReach = 250 * time.Millisecond
)

// mayHelp is true of the nodes that could also host the query's free tasks.
func (in *instance) mayHelp(m membership.Member) bool {
	_, lacks := extension.Offers(m.Offers).Lacks(in.Plan.Needs())
	return !lacks && in.trusts(m.Name) && !m.OutboundOnly && !in.node.drained(m.Name) && in.Plan.Options.Within.Matches(m.Name, m.Labels)
}

// neighbours returns the nodes that could take some of a source's work, nearest in the cost space first.
func (in *instance) neighbours() []string {
	n := in.node
	self := n.self()
	distance := map[string]float64{}
	var names []string
	for _, m := range n.members.Members() {
		rtt, measured := n.members.RTT(m.Name)
		if !measured {
			rtt = self.Coordinate.Estimate(m.Coordinate)
		}
		if m.Name != n.name && m.State == membership.Alive && m.Coordinate.Load < helperLoad && rtt < helperReach && in.mayHelp(m) {
			names, distance[m.Name] = append(names, m.Name), 1000*rtt.Seconds()+m.Coordinate.LoadMillis()
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(distance[a], distance[b]) })
	return names
}

// help works for a source that a layout signed by its query's home puts on the peer.
func (n *Node) help(conn *link.Conn, hello protocol.Hello) error {
	layout, signer := hello.Layout, hello.Signed.Home
	helped, _ := layout.Find(hello.Task)
	if helped.Kind != protocol.KindSource || helped.Node != conn.Peer() {
		return fmt.Errorf("the layout has no source %s on %s", hello.Task, conn.Peer())
	}
	if n.tasks.CPU.Load() >= helperLoad {
		return errors.New("it is busy")
	}
	in, err := n.instanceFor(layout, signer)
	if err != nil {
		return err
	}
	if in.Home != signer || hello.Version != in.Record.Version || !in.mayHelp(n.self()) || helped.Input < 0 || helped.Input >= len(in.Plan.Inputs) {
		return errors.New("it may not work for this query")
	}
	waiting, cancel := context.WithTimeout(in.ctx, tablePatience)
	defer cancel()
	tables := in.Plan.EdgeTables(helped.Input)
	if len(tables) > 0 && !n.self().Host || in.borrow(tables, helper).await(waiting) != nil {
		return errors.New("it does not have the lookup table")
	}
	return in.serve(func() error {
		return source.Help(in.ctx, n.tasks, conn, in.query, hello, in.newEdge(helped.Input, helped.Node))
	})
}
