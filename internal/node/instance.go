package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

// logPrefix starts the name of every query's logs. The query's id follows.
const logPrefix = "query/"

// instance owns the tasks of one query on this node. What the query is, and what it does here, is in its Work.
type instance struct {
	deploy.Work
	node  *Node
	query *task.Query
	// It takes over from previous, and reads or copies producer. Either may be nil.
	previous, producer *instance
	// With no sink, its rows go to result or output, or nowhere.
	result *share.Log
	output connector.Sink
	recent *feed
	// doubted is set if a log that it lacks may have been lost.
	doubted bool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// serving counts the links to its tasks, and wantedAt is when it began, or was last seen to have one.
	serving  atomic.Int64
	wantedAt time.Time
	home     atomic.Pointer[home.Home]
	// homeDone closes when the sink has stopped, and homeFailure is set if it could not start.
	homeDone    chan struct{}
	homeFailure atomic.Pointer[string]
	// While it has other versions: turns is what they write by, followed is set once the next one is laid out, and told is
	// what its home first said of the cut-over.
	turns    *sink.Turns
	followed task.Watched[bool]
	told     task.Watched[*protocol.CutOver]
	// stall is set while an extension is missing or broken here.
	stall atomic.Pointer[stall]
	// loans has a *loan for each *operator.Table that a task here has asked for.
	loans sync.Map
	// givenUp has the names of the nodes that an ad-hoc query goes on without.
	givenUp sync.Map
	// copying lets one request at a time copy a source or a backup.
	copying sync.Mutex

	mu      sync.Mutex
	sources map[int]*sourceSlot
	merges  map[*merge.Task]*home.Reviewer
	// stopped has what merges had sent when they last stopped, for the status of a query that has ended.
	stopped map[string]merge.Report
}

func (n *Node) newInstance(assigned *deploy.Assignment) (*instance, error) {
	work, err := assigned.On(n.self())
	if err != nil {
		return nil, err
	}
	record := work.Record
	in := &instance{
		Work: work, node: n, query: &task.Query{Query: work.Plan, ID: record.ID, Version: record.Version}, recent: newFeed(), wantedAt: time.Now(), homeDone: make(chan struct{}),
		sources: map[int]*sourceSlot{}, merges: map[*merge.Task]*home.Reviewer{}, stopped: map[string]merge.Report{}, doubted: n.mayHaveLostLogs(),
	}
	if record.Previous != nil {
		in.previous, _ = n.instance(record.Previous.ID)
	}
	in.turns = in.newTurns()
	if id := cmp.Or(work.CopyOf, cmp.Or(record.Producer, &deploy.Query{}).ID); id != "" {
		if in.producer, _ = n.instance(id); in.producer == nil {
			return nil, errNoResult
		}
	}
	if err := in.openResult(); err != nil {
		return nil, err
	}
	if n.config.Print != nil && work.Sink == nil && work.Home == n.name && !record.Discard && !record.Produces() {
		in.output = n.config.Print(record.Name, work.Plan.Output)
	}
	in.ctx, in.cancel = context.WithCancel(n.ctx)
	in.attachExtensions()
	in.query.MayRelay = func(name string) bool {
		m, known := n.members.Member(name)
		return known && work.Plan.Options.Within.Matches(m.Name, m.Labels)
	}
	return in, nil
}

func (in *instance) start() {
	logs := in.node.tasks.Store.Names()
	for i := range in.Plan.Inputs {
		// A private copy's source may have been copied only in part.
		begun := slices.Contains(logs, in.sourceLog(i)) && (in.CopyOf == "" || source.Begun(in.node.tasks, in.sourceLog(i)))
		if !in.Record.AdHoc() && (in.isInitial(i) || begun) {
			in.startSource(i, batch.MinTime)
		}
	}
	if in.Home == in.node.name {
		in.startHome()
	} else {
		close(in.homeDone)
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

// serve does work for another node, unless the instance has stopped.
func (in *instance) serve(work func() error) error {
	if !in.enter() {
		return errors.New("the query has stopped")
	}
	defer in.workers.Done()
	in.serving.Add(1)
	defer in.serving.Add(-1)
	return work()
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
