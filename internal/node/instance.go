package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectors"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

// logPrefix starts the name of every query's logs. The query's id follows.
const logPrefix = "query/"

func sinkLog(queryID string) string { return logPrefix + queryID + "/sink" }

// instance is one query as it runs on this node: any of its sources, free tasks and sink that belong here.
type instance struct {
	node     *Node
	query    *task.Query
	home     string
	founders []home.SourceNode
	closed   bool
	// local is set for a query that runs separately on each node.
	local bool
	// adHoc is set for a query that is not in the catalog, and wantedAt is when its home last used it.
	adHoc    bool
	wantedAt time.Time
	// retired is set for a query that has been replaced, and previous for the one that replaced it.
	retired  bool
	previous *instance

	// A trunk writes to shared, on its home. A tap reads its trunk's, and applies its tail.
	isTrunk bool
	shared  *share.Log
	trunk   *instance
	tail    *plan.Tail
	// private is a tap's own copy of its trunk, for when it lags. That one has the trunk as its original.
	private, original *instance
	// copying lets one request at a time copy a source into a private trunk.
	copying sync.Mutex
	// formerName is that of the query that a trunk began as.
	formerName string
	// attachesLate is set for a tap whose trunk was running before it.
	attachesLate bool

	sink    *spec.Sink
	output  connector.Sink // takes the rows when there is no sink
	results *feed

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	serving atomic.Int64
	head    atomic.Pointer[home.Home]
	// headDone closes when the sink has stopped, and headFailure is set if it could not start.
	headDone    chan struct{}
	headFailure atomic.Pointer[string]
	// stall is set while an extension is missing or broken here.
	stall atomic.Pointer[stall]

	mu      sync.Mutex
	sources map[int]*sourceSlot
	frees   map[*merge.Task]*home.Reviewer
	// stopped has what free tasks had sent when they last stopped, for the status of a query that has ended.
	stopped map[string]merge.Report
}

func (n *Node) newInstance(record *deploy.Query) (*instance, error) {
	compiled, err := plan.Load(record.Definition)
	if err != nil {
		return nil, err
	}
	compiled.Name = record.Name
	in := &instance{
		node: n, query: &task.Query{Query: compiled, ID: record.ID}, home: record.Home, founders: record.Founders, closed: record.Closed,
		sink: compiled.Sink, results: newFeed(), wantedAt: time.Now(), headDone: make(chan struct{}),
		sources: map[int]*sourceSlot{}, frees: map[*merge.Task]*home.Reviewer{}, stopped: map[string]merge.Report{},
	}
	in.ctx, in.cancel = context.WithCancel(n.ctx)
	in.attachExtensions()
	in.query.MayRelay = func(name string) bool {
		m, known := n.members.Member(name)
		return known && compiled.Options.Within.Matches(m.Name, m.Labels)
	}
	if record.Trunk != nil {
		in.attachesLate = record.Late
		if err := in.becomeTap(record.Trunk); err != nil {
			return nil, err
		}
	}
	if record.Home == spec.EachNode {
		self, _ := n.members.Member(n.name)
		in.local, in.founders = true, record.LocalInputs(compiled, self)
		if len(in.founders) > 0 {
			in.home = n.name
		}
	} else if record.Home == n.name && n.orphaned(record) {
		in.home = ""
	}
	if record.Discard {
		in.sink = nil
	} else if n.config.Print != nil && in.sink == nil && in.home == n.name && !record.Definition.Trunk {
		in.output = n.config.Print(record.Name, compiled.Output)
	}
	in.isTrunk = record.Definition.Trunk
	return in, nil
}

// adoptSink sends what a replaced query has read to its successor's sink, where that is on the same node and takes the
// same rows, so that replacing a sink that is broken does not wait for it.
func (in *instance) adoptSink(successor *deploy.Query) {
	if next, err := plan.Load(successor.Definition); err == nil && in.sink != nil && next.Sink != nil &&
		next.Sink.Node == in.sink.Node && slices.Equal(next.Output, in.query.Output) {
		in.sink = next.Sink
	}
}

func (in *instance) start() {
	logs := in.node.tasks.Store.Names()
	for i := range in.query.Inputs {
		// A private trunk's source may have been copied only in part.
		begun := slices.Contains(logs, in.sourceLog(i)) && (in.original == nil || source.Begun(in.node.tasks, in.sourceLog(i)))
		if !in.adHoc && (in.isFounder(i) || begun) {
			in.startSource(i, batch.MinTime)
		}
	}
	if in.home != in.node.name {
		close(in.headDone)
		return
	}
	in.doubtSinkLog()
	in.spawn(func() {
		defer close(in.headDone)
		if err := in.runHead(); err != nil && in.ctx.Err() == nil {
			in.node.log.Error("the query cannot start", "query", in.query.Name, "error", err)
			in.headFailure.Store(new(err.Error()))
		}
	})
}

// doubtSinkLog keeps a query that ran here before from taking a log that is lost for one that is new.
func (in *instance) doubtSinkLog() {
	n := in.node
	select {
	case <-n.ready:
		return // the query has come since the node started
	default:
	}
	if log, err := n.tasks.Store.Log(sinkLog(in.query.ID)); err == nil && n.restarted && n.tasks.Store.Doubtful() {
		log.MarkDamaged()
	}
}

// spawn runs work until the instance stops, and reports false if it has.
func (in *instance) spawn(work func()) bool {
	if !in.enter() {
		return false
	}
	go func() {
		defer in.workers.Done()
		work()
	}()
	return true
}

// enter counts the caller among the workers that stop waits for. It must call workers.Done.
func (in *instance) enter() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ctx.Err() != nil {
		return false
	}
	in.workers.Add(1)
	return true
}

func (in *instance) stop() {
	in.mu.Lock()
	in.cancel()
	in.mu.Unlock()
	in.workers.Wait()
}

func (in *instance) runHead() error {
	n := in.node
	if in.previous != nil {
		// A sink has one writer, and the old query's rows come first.
		select {
		case <-in.previous.headDone:
		case <-in.ctx.Done():
			return nil
		}
	}
	shared, err := in.awaitResultLog()
	if err != nil {
		return err
	}
	closed, logName := in.closed || in.local || in.retired, sinkLog(in.query.ID)
	sink, err := sink.Open(n.tasks, in.query, sink.Config{
		LogName: logName, Open: in.openSink, Sign: n.identity.Sign, Observe: in.results.add,
		Impatient: in.impatient(), Closed: closed, Retired: in.retired,
	})
	if err != nil {
		return err
	}
	config := home.Config{
		Node: n.name, Query: in.query, Sink: sink, Overlay: overlayView{n, in.local}, Log: n.log.With("query", in.query.Name),
		Founders: in.founders, Closed: closed,
		StateLimit: int(n.config.StateLimit), LostAfter: n.config.LostAfter,
	}
	if in.adHoc {
		config.AdHoc = new(in.query.Definition())
	}
	head, err := home.New(config)
	if err != nil {
		return err
	}
	in.head.Store(head)
	n.announce()
	head.Run(in.ctx)
	if report, _ := sink.Report(); shared != nil && (report.Finished || report.Failure != "") {
		shared.End(report.Failure)
	}
	return nil
}

// impatient reports whether a sink's error should fail the query, because somebody is waiting and it will not pass.
func (in *instance) impatient() bool {
	if in.sink == nil {
		return !in.isTrunk
	}
	return in.node.config.Throwaway && slices.Contains([]string{"file", "stdout"}, in.sink.Options["connector"])
}

func (in *instance) openSink() (connector.Sink, error) {
	switch {
	case in.sink != nil:
		return connectors.OpenSink(in.node.outside, *in.sink, in.query.Output)
	case in.output != nil:
		return in.output, nil
	default:
		return &RowSink{Take: func(*batch.Batch) error { return nil }}, nil
	}
}

// gathers reports whether the query's results wait for every source: it has state across nodes, or must see them all end.
func (in *instance) gathers() bool {
	finite := !slices.ContainsFunc(in.query.Inputs, func(i plan.Input) bool { return i.Source.Endless })
	return finite || home.HasFreeRoot(in.query.Query)
}
