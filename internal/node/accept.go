package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// accept serves a consumer that has dialled this node.
func (n *Node) accept(conn *link.Conn) {
	err := n.serveConsumer(conn)
	n.log.Debug("a link has ended", "peer", conn.Peer(), "reason", err)
	conn.Close(fmt.Sprintf("%s: %v", n.name, err))
}

func (n *Node) serveConsumer(conn *link.Conn) error {
	hello, err := n.tasks.ReadHello(n.ctx, conn)
	if err != nil {
		return err
	}
	if hello.Table != nil {
		return n.serveTable(conn, *hello.Table)
	}
	if err := n.members.Verify(hello.Signed.Home, hello.Signed.JSON, hello.Signed.Signature); err != nil {
		return err
	}
	if hello.Help {
		return n.help(conn, hello)
	}
	if hello.Keep || hello.Fetch {
		return n.serveReplica(conn, hello)
	}
	if hello.CopyFor != "" {
		return n.serveCopy(conn, hello)
	}
	in, wanted, err := n.authorise(conn.Peer(), hello)
	if err != nil {
		return err
	}
	consumer, _ := hello.Layout.Find(hello.Consumer)
	defer n.consumers.remove(conn)
	if err := n.consumers.add(conn, func() error { return in.checkTrust(consumer) }); err != nil {
		return err
	}
	return in.serve(func() error {
		if wanted.Kind != protocol.KindSource {
			return in.serveMerge(conn, hello)
		}
		source, err := in.startSource(wanted.Input, startOf(wanted)).await(in.ctx)
		if in.ctx.Err() != nil {
			return in.ctx.Err()
		}
		if err != nil {
			return task.Refuse(in.ctx, conn, fmt.Errorf("%s on %s: %w", wanted.ID, n.name, err))
		}
		return source.Serve(in.ctx, conn, hello)
	})
}

// startOf returns the watermark at which a source joined its query.
func startOf(source protocol.Task) int64 {
	if source.Start == nil {
		return batch.MinTime
	}
	return *source.Start
}

// authorise allows only a link that follows from a signed definition, and from a layout signed by that query's home.
func (n *Node) authorise(peer string, hello protocol.Hello) (*instance, protocol.Task, error) {
	layout, signer := hello.Layout, hello.Signed.Home
	wanted, _ := layout.Find(hello.Task)
	consumer, _ := layout.Find(hello.Consumer)
	if wanted.Node != n.name || consumer.Node != peer || !slices.Contains(consumer.Inputs, wanted.ID) {
		return nil, protocol.Task{}, fmt.Errorf("the layout has no link from %s here to %s", hello.Task, peer)
	}
	in, err := n.instanceFor(layout, signer)
	if err != nil {
		return nil, protocol.Task{}, err
	}
	if !in.isHome(signer) {
		return nil, protocol.Task{}, fmt.Errorf("%s is not the query's home", signer)
	}
	// The home may be any node, so what the definition promises is checked here, where the data is.
	other, _ := n.members.Member(peer)
	if within := in.Plan.Options.Within; !within.Matches(other.Name, other.Labels) {
		return nil, protocol.Task{}, fmt.Errorf("%s is not within '%s'", peer, within)
	}
	if wanted.Kind == protocol.KindSource && !in.mayRead(wanted) {
		return nil, protocol.Task{}, fmt.Errorf("the query does not read %s", wanted.ID)
	}
	return in, wanted, nil
}

func (in *instance) mayRead(source protocol.Task) bool {
	self := in.node.self()
	if source.Input < 0 || source.Input >= len(in.Plan.Inputs) || source.NodeID != self.ID {
		return false
	}
	return in.slot(source.Input) != nil || in.Plan.Inputs[source.Input].Source.Nodes.Matches(source.Node, self.Labels)
}

func (n *Node) instanceFor(layout *protocol.Layout, signer string) (*instance, error) {
	if in, _ := n.instance(layout.Query); in != nil {
		return in, nil
	}
	if layout.AdHoc == nil {
		// The definition is probably on its way already. Asking for it covers the case that it is not.
		ctx, cancel := context.WithTimeout(n.ctx, definitionPatience)
		var syncing sync.WaitGroup
		defer syncing.Wait()
		defer cancel()
		syncing.Go(func() { _ = n.members.Sync(ctx, signer) })
		return n.awaitInstance(ctx, layout.Query)
	}
	if !n.isAdmin(signer) || !strings.HasPrefix(layout.Query, deploy.AdHocPrefix) || signer == n.name {
		return nil, fmt.Errorf("%s may not run the query %s", signer, layout.Query)
	}
	// A signature is good for ever, and a node that once hosted a task has a copy of it.
	ctx, cancel := context.WithTimeout(n.ctx, definitionPatience)
	defer cancel()
	if running, err := call[bool](ctx, n, signer, runningCall, layout.Query); err != nil || !running {
		return nil, cmp.Or(err, fmt.Errorf("the query %s has ended", layout.Query))
	}
	return n.startAdHoc(&deploy.Query{ID: layout.Query, Name: layout.Query, Definition: *layout.AdHoc, Home: signer}, nil)
}
