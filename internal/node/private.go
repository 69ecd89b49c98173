package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
)

// copyPatience is how long a trunk's home waits for its sources to be copied, before it looks at its layout again.
const copyPatience = 10 * time.Second

// dormant reports whether a private trunk is not in use on this node.
func (in *instance) dormant() bool {
	switch {
	case in.original == nil:
		return false
	case in.original.shared != nil:
		return !in.original.shared.Left(in.query.ID)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.sources) == 0
}

// trunkInUse returns the trunk that works for a tap on this node: the shared one, or its private copy.
func (in *instance) trunkInUse() *instance {
	if in.private.dormant() {
		return in.trunk
	}
	return in.private
}

// copyTrunk makes the private trunk with an id go on from where this one stands.
func (in *instance) copyTrunk(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, copyPatience)
	defer cancel()
	return in.head.Load().Sink.Copy(ctx, id, sinkLog(id))
}

// serveCopy copies one of a trunk's sources here into a private trunk, if the trunk's home asks.
func (n *Node) serveCopy(conn *link.Conn, hello protocol.Hello) error {
	if err := n.members.Verify(conn.Peer(), hello.Signed.JSON, hello.Signed.Signature); err != nil {
		return err
	}
	private, err := n.awaitInstance(n.ctx, hello.CopyFor)
	if err != nil {
		return err
	}
	trunk := n.instanceOf(hello.Layout.Query, conn.Peer())
	source, _ := hello.Layout.Find(hello.Task)
	self, _ := n.members.Member(n.name)
	if trunk == nil || private.original == nil || private.original.query.ID != trunk.query.ID ||
		source.Kind != protocol.KindSource || !trunk.mayRead(source, self.ID, self.Labels) {
		return fmt.Errorf("%s may not have %s copied", conn.Peer(), hello.Task)
	}
	if !private.enter() {
		return errors.New("the query has stopped")
	}
	defer private.workers.Done()
	if err := private.copySource(trunk, source); err != nil {
		return err
	}
	return task.Confirm(private.ctx, conn)
}

// copySource starts a private trunk's source from a copy of the shared one's log, unless it has started already.
func (in *instance) copySource(trunk *instance, source protocol.Task) error {
	in.copying.Lock()
	defer in.copying.Unlock()
	in.mu.Lock()
	started := in.sources[source.Input] != nil
	in.mu.Unlock()
	if started {
		return nil
	}
	original, err := trunk.startSource(source.Input, startOf(source)).await(in.ctx)
	if err != nil {
		return err
	}
	// The shared source reads on meanwhile, so an inbox must first be told to keep what the copy will need.
	if at := original.Position(); at.Reader != nil {
		held, err := in.node.readers.Open(in.cursor(source.Input), in.query.Inputs[source.Input].Source, reader.Start{Checkpoint: at.Reader, Watermark: at.Watermark})
		if err != nil {
			return err
		}
		_ = held.Close()
	}
	if err := original.CopyLog(in.sourceLog(source.Input)); err != nil {
		return err
	}
	in.startSource(source.Input, startOf(source))
	return nil
}
