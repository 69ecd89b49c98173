package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/wake"
)

// A query outlives its home. The sources keep every frame whose results are not written, and a receipt for those that
// are. The one thing that they do not have is a snapshot, so the home keeps a replica of that on another host. A new home
// starts from the newest replica that it can get, which is the old home's own log if that is still there.

const (
	// silentPatience is how long a new home waits for the one whose silence made it take over.
	silentPatience = 2 * time.Second
	// replicaRetry is how long a home waits before it offers a replica again to hosts that did not take it.
	replicaRetry = 10 * time.Second
)

// hostsFor returns the other nodes that may hold the query's state, and are in reach. Those that may take it over come first.
func (in *instance) hostsFor() (hosts []membership.Member) {
	rank := func(m membership.Member) int {
		return slices.Index([]bool{in.Record.MayMoveTo(m.Name, m.Labels), m.Admin, true}, true)
	}
	members := in.node.members.Members()
	slices.SortStableFunc(members, func(a, b membership.Member) int { return cmp.Compare(rank(a), rank(b)) })
	for _, m := range members {
		if m.Host && m.State == membership.Alive && m.Name != in.node.name && in.Plan.Options.Within.Matches(m.Name, m.Labels) {
			hosts = append(hosts, m)
		}
	}
	return hosts
}

// keepsReplica reports whether the query could have another home.
func (in *instance) keepsReplica() bool {
	return !in.Record.Local() && !in.Record.AdHoc() && in.CopyOf == "" && !in.node.config.Throwaway
}

// keepReplica has each snapshot stored on another host, until ctx ends. With none that takes it, the query goes on all the same.
func (in *instance) keepReplica(ctx context.Context, s *sink.Task) {
	var keeper membership.Member // told by its id, since a restored admin has the name and not the replica
	var kept *protocol.SinkState
	var refused []string
	for {
		var members <-chan struct{}
		if s.Written().HasOtherSnapshots(new(protocol.SinkState)) {
			members = in.node.members.Changed()
		}
		hosts := slices.DeleteFunc(in.hostsFor(), func(m membership.Member) bool { return slices.Contains(refused, m.ID) })
		if !slices.ContainsFunc(hosts, func(m membership.Member) bool { return m.ID == keeper.ID }) {
			keeper, kept = membership.Member{}, new(protocol.SinkState)
		}
		switch written := s.Written(); {
		case !written.HasOtherSnapshots(kept):
		case len(hosts) == 0:
			s.Kept(written)
		default:
			if keeper.ID == "" {
				keeper = hosts[0]
			}
			b, err := s.Replica(kept)
			if err == nil {
				err = in.sendReplica(ctx, keeper.Name, b)
			}
			if ctx.Err() != nil {
				return
			} else if err != nil {
				in.node.log.Warn("a snapshot was not copied", "query", in.Record.Name, "to", keeper.Name, "error", err)
				refused = append(refused, keeper.ID)
			} else {
				kept = b.State
				s.Kept(kept)
			}
			continue
		}
		var again <-chan time.Time
		if len(refused) > 0 {
			again = time.After(replicaRetry)
		}
		select {
		case <-again:
		case <-s.Unkept():
		case <-members:
		case <-ctx.Done():
			return
		}
		refused = nil
	}
}

// dialAsHome opens a link for a request about the query's replica. It is closed if the other node is lost or ctx ends.
func (in *instance) dialAsHome(ctx context.Context, to string, hello protocol.Hello) (_ *link.Conn, hangUp func(), err error) {
	n := in.node
	layout, err := json.Marshal(protocol.Layout{Query: in.Record.ID})
	if err != nil {
		return nil, nil, err
	}
	conn := n.tasks.Links.Dial(to, in.query.LinkOptions(1))
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer conn.Close(n.name + " has hung up")
		for ctx.Err() == nil {
			changed := n.members.Changed()
			if m, _ := n.members.Member(to); m.State != membership.Alive {
				return
			}
			wake.Wait(ctx, changed, wake.Never)
		}
	})
	hangUp = func() { cancel(); watching.Wait() }
	hello.Signed = protocol.SignedLayout{Home: n.name, JSON: layout, Signature: n.identity.Sign(layout)}
	if err := n.tasks.SendHello(ctx, conn, hello); err != nil {
		hangUp()
		return nil, nil, err
	}
	return conn, hangUp, nil
}

func (in *instance) sendReplica(ctx context.Context, to string, b sink.Replica) error {
	conn, hangUp, err := in.dialAsHome(ctx, to, protocol.Hello{Keep: true})
	if err != nil {
		return err
	}
	defer hangUp()
	if err := writeReplica(ctx, conn, b); err != nil {
		return err
	}
	_, err = conn.Receive(ctx)
	return err
}

func writeReplica(ctx context.Context, conn *link.Conn, b sink.Replica) error {
	data, err := b.Encode()
	if err != nil {
		return err
	}
	return conn.Send(ctx, data)
}

func readReplica(ctx context.Context, conn *link.Conn) (sink.Replica, error) {
	data, err := conn.Receive(ctx)
	if err != nil {
		return sink.Replica{}, err
	}
	return sink.DecodeReplica(data)
}

// serveReplica stores the replica that a query's home sends, or sends it the one that is here.
func (n *Node) serveReplica(conn *link.Conn, hello protocol.Hello) error {
	if conn.Peer() != hello.Signed.Home || conn.Peer() == n.name {
		return errors.New("only a query's home may ask for that")
	}
	in, err := n.awaitHome(hello.Layout.Query, conn.Peer())
	if err != nil {
		return err
	}
	return in.serve(func() error {
		err := in.answerReplica(conn, hello)
		if err == nil {
			_, err = conn.Receive(in.ctx) // closing the link would drop what is on its way
		}
		return err
	})
}

func (in *instance) answerReplica(conn *link.Conn, hello protocol.Hello) error {
	n, logName := in.node, sinkLog(in.Record.ID)
	if hello.Keep {
		b, err := readReplica(in.ctx, conn)
		if err != nil {
			return err
		}
		in.copying.Lock()
		defer in.copying.Unlock()
		b.State.IsReplica = true
		if err := sink.Import(n.tasks, logName, b); err != nil {
			return err
		}
		return conn.Send(in.ctx, []byte{1})
	}
	// The snapshots follow only if the home asks again, as it does of the node whose replica is the newest.
	for _, whole := range []bool{false, true} {
		in.copying.Lock()
		b, err := in.replica(whole)
		in.copying.Unlock()
		if err == nil {
			err = writeReplica(in.ctx, conn, b)
		}
		if err == nil && !whole {
			_, err = conn.Receive(in.ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replica reads what this node has of the query's sink log, or else of its lost producer's.
func (in *instance) replica(whole bool) (sink.Replica, error) {
	b, err := sink.Export(in.node.tasks, sinkLog(in.Record.ID), whole)
	if producer := in.lostProducer(); producer != nil && err == nil && b.State.Term.Number == 0 {
		b, err = sink.Export(in.node.tasks, sinkLog(producer.Record.ID), whole)
		b.State.Emitted, b.State.Promoted = 0, false
	}
	return b, err
}

// awaitHome waits until a query runs here with a node as its home. Any sink that it had here has then stopped.
func (n *Node) awaitHome(id, home string) (*instance, error) {
	ctx, cancel := context.WithTimeout(n.ctx, definitionPatience)
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer cancel()
	for asked := false; ; asked = true {
		in, changed := n.instance(id)
		if in != nil && in.isHome(home) {
			return in, nil
		}
		if !asked {
			syncing.Go(func() { _ = n.members.Sync(ctx, home) })
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is not the query's home", home)
		}
	}
}

// beginTerm gives the sink's log the state that this home starts from, unless it has had its term before.
func (in *instance) beginTerm() error {
	n, term, logName := in.node, in.Record.HomeTerm(), sinkLog(in.Record.ID)
	if term.Number == 0 {
		return nil
	}
	var trouble task.Watched[string]
	return task.Persist(in.ctx, n.log.With("query", in.Record.Name), &trouble, func() error {
		own, err := in.replica(false)
		if err != nil || own.State.Term == term {
			return err
		}
		b, err := in.newestReplica(own)
		if err != nil {
			return fmt.Errorf("take the query over: %w", err)
		}
		b = b.TakenOver(time.Now(), term)
		// With no layout, nothing says whether a site that has left since had delivered all that it read.
		if b.Layout.Layout.Version == 0 && slices.ContainsFunc(in.Initial, in.mayHaveLost) {
			b.State.Retired.Gaps++
			b.State.Loss = protocol.Incident{At: time.Now().UTC(), Text: "a source's node has left, and the query's last home was lost: any rows that it had not written are lost"}
		}
		n.log.Info("this node is now the query's home", "query", in.Record.Name, "term", term.Number)
		return sink.Import(n.tasks, logName, b)
	})
}

// arrival says how the query came to this home.
func (in *instance) arrival() home.Arrival {
	a := home.Arrival{Term: in.Record.HomeTerm(), From: in.Record.Former, Reason: "it was applied with its sink here"}
	if in.Record.Claimed {
		a.Reason = a.From + " was lost as its home"
	}
	return a
}

// mayHaveLost reports whether a site has left, and not with all its rows written.
func (in *instance) mayHaveLost(site home.SourceNode) bool {
	m, known := in.node.members.Member(site.Node)
	return known && (m.State == membership.Left || m.ID != site.NodeID) && (in.Plan.Kind != plan.Stateless || !in.node.wasRetired(site.NodeID))
}

// newestReplica asks the last home and the hosts what they have, and fetches the newest, unless that is this node's own.
func (in *instance) newestReplica(own sink.Replica) (sink.Replica, error) {
	n, record := in.node, in.Record
	var holders []string
	for _, m := range in.hostsFor() {
		holders = append(holders, m.Name)
	}
	if m, _ := n.members.Member(record.Former); m.State == membership.Alive && m.Name != n.name && !slices.Contains(holders, m.Name) {
		holders = append(holders, m.Name)
	}
	conns, offers, faults := make([]*link.Conn, len(holders)), make([]sink.Replica, len(holders)), make([]error, len(holders))
	var asks sync.WaitGroup
	for i, name := range holders {
		conn, hangUp, err := in.dialAsHome(in.ctx, name, protocol.Hello{Fetch: true})
		if faults[i] = err; err != nil {
			continue
		}
		defer hangUp()
		asks.Go(func() {
			ctx, cancel := in.patienceFor(name)
			defer cancel()
			conns[i] = conn
			offers[i], faults[i] = readReplica(ctx, conn)
		})
	}
	asks.Wait()
	var best *link.Conn
	for i, name := range holders {
		if m, _ := n.members.Member(name); faults[i] != nil && name == record.Former && !record.Claimed && m.State == membership.Alive {
			return own, faults[i]
		}
		if faults[i] == nil && offers[i].Newer(own) {
			own, best = offers[i], conns[i]
		}
	}
	if best == nil {
		b, err := in.replica(true)
		return b, cmp.Or(in.ctx.Err(), err)
	}
	if err := best.Send(in.ctx, []byte{1}); err != nil {
		return own, err
	}
	return readReplica(in.ctx, best)
}

// patienceFor bounds the wait for a node's offer. A home that an admin has relieved is waited for while it is in reach.
func (in *instance) patienceFor(name string) (context.Context, context.CancelFunc) {
	switch {
	case name != in.Record.Former:
		return context.WithTimeout(in.ctx, definitionPatience)
	case in.Record.Claimed:
		return context.WithTimeout(in.ctx, silentPatience)
	}
	return context.WithCancel(in.ctx)
}

// receiptRequest has the last receipts for a node's sources, by input.
type receiptRequest struct {
	Query    string         `json:"query"`
	Receipts map[int][]byte `json:"receipts"`
}

// sendReceipts tells each site that a finished query has written all its results. The links that would say so have ended.
func (in *instance) sendReceipts(s *sink.Task) {
	layout, _ := s.Layout()
	byNode := map[string]map[int][]byte{}
	for _, t := range layout.Sources() {
		if byNode[t.Node] == nil {
			byNode[t.Node] = map[int][]byte{}
		}
		byNode[t.Node][t.Input] = s.LastReceipt(t).Encode()
	}
	for node, receipts := range byNode {
		// It fails only when the instance stops, and is done again when that starts.
		in.spawn(func() {
			_ = insist(in.ctx, in.node, node, receiptCall, receiptRequest{in.Record.ID, receipts}, new(struct{}))
		})
	}
}

func (n *Node) takeReceipts(ctx context.Context, from string, request receiptRequest) (struct{}, error) {
	in, err := n.awaitHome(request.Query, from)
	if err != nil {
		return struct{}{}, err
	}
	for input, encoded := range request.Receipts {
		var receipt protocol.Receipt
		if slot := in.slot(input); slot != nil && receipt.Decode(encoded) == nil {
			reading, err := slot.await(ctx)
			if err != nil {
				return struct{}{}, err
			}
			reading.TakeReceipt(receipt)
		}
	}
	return struct{}{}, nil
}
