package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

// copyPatience is how long a producer's home waits for its sources to be copied, before it looks at its layout again.
const copyPatience = 10 * time.Second

var errNoResult = errors.New("the log of its shared part cannot be opened yet")

// openResult opens the log to which a producer writes, if this node is its home.
func (in *instance) openResult() (err error) {
	n := in.node
	if !in.Record.Produces() || in.CopyOf != "" || in.Home != n.name {
		return nil
	}
	config := share.Config{Quota: n.spoolShare, Open: func(id string) (*store.Log, error) {
		log, err := n.tasks.Store.Log(logPrefix + id + "/shared")
		if err == nil {
			log.UseReserve() // it is a sink's target
		}
		return log, err
	}}
	if !slices.ContainsFunc(in.Plan.Inputs, func(i plan.Input) bool { return n.readers.IsPipe(i.Source) }) {
		config.Copy = func(ctx context.Context, id string) error {
			ctx, cancel := context.WithTimeout(ctx, copyPatience)
			defer cancel()
			return in.home.Load().Sink.Copy(ctx, id, sinkLog(id))
		}
	}
	if in.Record.Formerly != "" {
		consumerLog := ""
		if in.FirstConsumer != "" {
			consumerLog = sinkLog(in.FirstConsumer)
		}
		err = sink.Promote(n.tasks, in.Record.ID, sinkLog(in.Record.ID), consumerLog)
	}
	if err == nil {
		in.result, err = share.Open(in.Record.ID, config)
	}
	if err != nil {
		n.log.Warn("trying again", "query", in.Record.Name, "error", err)
		return errNoResult
	}
	return nil
}

// awaitResult returns the log that is the query's sink, or nil. A private copy waits here until its consumer needs it.
func (in *instance) awaitResult() (*share.Log, error) {
	if in.CopyOf == "" {
		return in.result, nil
	}
	return in.producer.result.AwaitPrivate(in.ctx, in.Record.ID)
}

// readResult opens a consumer's source.
func (in *instance) readResult(start reader.Start) (source.Reader, error) {
	if in.producer.result == nil {
		return nil, errors.New("its shared part is not running")
	}
	opened := in.producer.result.Reader(in.Record.Cursor, start.Checkpoint)
	if in.Record.Late && start.Checkpoint == nil {
		return opened, opened.SkipToEnd()
	}
	return opened, nil
}

// dormant reports whether the query is a private copy that is not in use on this node.
func (in *instance) dormant() bool {
	switch {
	case in.CopyOf == "":
		return false
	case in.producer.result != nil:
		return !in.producer.result.Left(in.Record.ID)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.sources) == 0
}

// stateful returns the query that holds this one's state: itself, its producer, or its private copy of that.
func (in *instance) stateful() *instance {
	if in == nil || in.Record.Producer == nil {
		return in
	}
	if private, _ := in.node.instance(in.Record.Cursor); private != nil && !private.dormant() {
		return private
	}
	return in.producer
}

// serveCopy copies one of a producer's sources here into a private copy, if the producer's home asks.
func (n *Node) serveCopy(conn *link.Conn, hello protocol.Hello) error {
	private, err := n.awaitInstance(n.ctx, hello.CopyFor)
	if err != nil {
		return err
	}
	producer := n.instanceOf(hello.Layout.Query, conn.Peer())
	wanted, _ := hello.Layout.Find(hello.Task)
	if producer == nil || hello.Signed.Home != conn.Peer() || private.CopyOf != producer.Record.ID || wanted.Kind != protocol.KindSource || !producer.mayRead(wanted) {
		return fmt.Errorf("%s may not have %s copied", conn.Peer(), hello.Task)
	}
	return private.serve(func() error {
		if err := private.copySource(producer, wanted); err != nil {
			return err
		}
		return task.Confirm(private.ctx, conn)
	})
}

// copySource starts a source from a copy of the producer's log, unless it has started already.
func (in *instance) copySource(producer *instance, wanted protocol.Task) error {
	in.copying.Lock()
	defer in.copying.Unlock()
	if in.slot(wanted.Input) != nil {
		return nil
	}
	if err := in.copyLog(wanted.Input, producer.startSource(wanted.Input, startOf(wanted))); err != nil {
		return err
	}
	in.startSource(wanted.Input, startOf(wanted))
	return nil
}

// lostProducer returns the producer whose logs the query goes on from, or nil.
func (in *instance) lostProducer() *instance {
	if !in.Record.Inherits || in.previous == nil {
		return nil
	}
	return in.previous.producer
}

// inheritSource gives a source that has not begun a copy of its lost producer's log.
func (in *instance) inheritSource(input int) error {
	producer := in.lostProducer()
	if producer == nil || producer.slot(input) == nil || source.Begun(in.node.tasks, in.sourceLog(input)) {
		return nil
	}
	return in.copyLog(input, producer.slot(input))
}

// copyLog gives an input a copy of another source's log, and that one's place in any inbox.
func (in *instance) copyLog(input int, from *sourceSlot) error {
	original, err := from.await(in.ctx)
	if err != nil {
		return err
	}
	if err := in.holdPlace(input, original); err != nil {
		return err
	}
	return original.CopyLog(in.sourceLog(input))
}
