package node

import (
	"context"
	"slices"
	"sync"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task/sink"
)

func sinkLog(queryID string) string { return logPrefix + queryID + "/sink" }

// markStore gives the store a log of the node's own, so that one with no log at the next start is known to be lost.
func (n *Node) markStore() {
	if !n.tasks.Store.Doubtful() || n.config.Throwaway {
		return
	}
	log, err := n.tasks.Store.Log("node")
	if err == nil {
		_, err = log.Append(store.Record{Kind: 1})
	}
	if err != nil {
		n.log.Warn("the store was not written", "error", err)
	}
}

// mayHaveLostLogs reports whether a query that starts now may have had logs that are gone.
func (n *Node) mayHaveLostLogs() bool {
	select {
	case <-n.ready: // the query has come since the node started
		return false
	default:
		return n.restarted && !n.config.Throwaway && n.tasks.Store.Doubtful()
	}
}

// doubtLog keeps a log that is lost from being taken for one that is new.
func (in *instance) doubtLog(name string) {
	if !in.doubted {
		return
	}
	if log, err := in.node.tasks.Store.Log(name); err == nil {
		log.MarkDamaged()
	}
}

// startHome starts the query's sink, and the home that lays out its tasks.
func (in *instance) startHome() {
	n := in.node
	in.doubtLog(sinkLog(in.Record.ID))
	in.spawn(func() {
		err := in.runHome()
		if err != nil && in.ctx.Err() == nil {
			n.log.Error("the query cannot start", "query", in.Record.Name, "error", err)
			in.homeFailure.Store(new(err.Error()))
		}
		close(in.homeDone)
		n.announce()
	})
}

func (in *instance) runHome() error {
	n, record := in.node, in.Record
	result, err := in.awaitResult()
	if err != nil {
		return err
	} else if result != nil {
		in.output = result
	}
	if err := in.beginTerm(); err != nil {
		return err
	}
	replaced := in.Retired || in.Successor != nil || len(in.Successors) > 0
	closed := record.Closed || record.Local() || in.Retired
	sink, err := sink.Open(n.tasks, in.query, sink.Config{
		LogName: sinkLog(record.ID), Target: in.target, Sign: n.identity.Sign, HandedOver: n.wasRetired, Observe: in.recent.add,
		Impatient: in.impatient(), Closed: closed || replaced, Retired: replaced && !in.serves(), Term: record.HomeTerm(), Keeps: in.keepsReplica(),
		Turns: in.turns, Contested: in.contested(),
	})
	if err == nil {
		err = in.succeed(sink)
	}
	if err != nil {
		return err
	}
	config := home.Config{
		Node: n.name, Query: in.query, Sink: sink, Overlay: overlayView{n, record.Local(), &in.givenUp, in.pinnedOn}, Log: n.log.With("query", record.Name),
		Initial: in.firstSources(), Closed: closed,
		StateLimit: int(n.config.StateLimit), LostAfter: n.config.LostAfter, Arrival: in.arrival(),
	}
	if record.AdHoc() {
		config.AdHoc = &record.Definition
	}
	running, err := home.New(config)
	if err != nil {
		return err
	}
	in.home.Store(running)
	n.announce()
	ctx, cancel := context.WithCancel(in.ctx)
	var keeping sync.WaitGroup
	if in.keepsReplica() {
		keeping.Go(func() { in.keepReplica(ctx, sink) })
	}
	if len(in.Successors) > 0 {
		in.spawn(func() { in.handOver(sink) })
	}
	running.Run(ctx)
	cancel()
	keeping.Wait()
	report, _ := sink.Report()
	if report.Finished && in.keepsReplica() {
		in.sendReceipts(sink)
	}
	if result != nil && (report.Finished || report.Failure != "") {
		result.End(report.Failure)
	}
	return nil
}

// firstSources returns the sites of the query's first layout. After a change of home, those that joined meanwhile are
// among them, even if they are out of reach just then.
func (in *instance) firstSources() []home.SourceNode {
	sites := slices.Clone(in.Initial)
	if r := in.Record; r.Term == 0 || r.Closed || r.Local() {
		return sites
	}
	for _, m := range in.node.members.Members() {
		for i, input := range in.Plan.Inputs {
			if site := (home.SourceNode{Input: i, Node: m.Name, NodeID: m.ID}); input.Source.Endless && deploy.ReadsOn(in.Plan, i, m) && !slices.Contains(sites, site) {
				sites = append(sites, site)
			}
		}
	}
	return sites
}

// serves reports whether the sink is scraped, and so must stay open up to a cut-over, with or without rows.
func (in *instance) serves() bool {
	return in.Sink != nil && in.Sink.Options["connector"] == "prometheus" && !in.Retired
}

// impatient reports whether a sink's error should fail the query, because somebody is waiting and it will not pass.
func (in *instance) impatient() bool {
	if in.Sink == nil {
		return !in.Record.Produces()
	}
	return in.node.config.Throwaway && slices.Contains([]string{"file", "stdout"}, in.Sink.Options["connector"])
}

func (in *instance) target(version int, begun bool) sink.Target {
	t := in.Target(version, begun)
	return sink.Target{Version: t.Version, Columns: t.Columns, Open: func() (connector.Sink, error) {
		switch {
		case t.Sink != nil:
			return connectors.OpenSink(in.node.outside, *t.Sink, t.Columns)
		case in.output != nil:
			return in.output, nil
		default:
			return &RowSink{Take: func(*batch.Batch) error { return nil }}, nil
		}
	}}
}

// gathers reports whether the query's results wait for every source: it has state across nodes, or must see them all end.
func (in *instance) gathers() bool {
	finite := !slices.ContainsFunc(in.Plan.Inputs, func(i plan.Input) bool { return i.Source.Endless })
	return finite || home.HasFreeRoot(in.Plan)
}
