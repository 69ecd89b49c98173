package home

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
)

// movePatience is how long a move waits for its task to be in place.
const movePatience = 20 * time.Second

// Overlay is the home's view of the other nodes. Whoever provides it calls Refresh when the members change.
type Overlay interface {
	Members() []Member
	// Watch reports how long a node has been silent while that is over two seconds, and 0 when it is heard again.
	Watch(node string, report func(silence time.Duration)) (stop func())
	Placer(ctx context.Context) (place.Placer, error)
	// Load asks a node for its report on a query.
	Load(ctx context.Context, node, query string) (LoadReport, error)
	// Review asks a task's host whether it would do better elsewhere.
	Review(ctx context.Context, node string, request ReviewRequest) (Proposal, error)
}

// Config describes a query to its home.
type Config struct {
	Node    string
	Query   *task.Query
	Sink    *sink.Task
	Overlay Overlay
	Log     *slog.Logger
	// Initial has the sources that feed the query from its start.
	Initial []SourceNode
	// Closed keeps other nodes from joining them.
	Closed bool
	// AdHoc is the definition of a query that is not in the catalog.
	AdHoc *plan.Definition
	// StateLimit is how much state one task may hold.
	StateLimit int
	// LostAfter is how long a host may be silent before its tasks are rebuilt elsewhere.
	LostAfter time.Duration
	Arrival   Arrival
}

// Arrival says how a query came to a home that is not its first.
type Arrival struct {
	Term         protocol.Term
	From, Reason string
}

// Home drives a query's machine. It is safe for concurrent use. It has goroutines only while it stores, measures or calls.
type Home struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	ready  chan struct{} // closed once the machine has had a view
	work   sync.WaitGroup
	// viewing makes views reach the machine in order.
	viewing sync.Mutex

	mu      sync.Mutex
	machine *machine
	timer   *time.Timer
	tickets uint64
	waiting map[uint64]chan answer
	watches map[string]func()
	// stale is set from a call of Refresh until a view is taken, and refreshing while a goroutine is taking views.
	stale, refreshing bool
}

// New recovers what was decided before a restart.
func New(config Config) (*Home, error) {
	q := query{
		Query: config.Query.Query, id: config.Query.ID, home: config.Node,
		initial: config.Initial, closed: config.Closed, adHoc: config.AdHoc, stateLimit: config.StateLimit, lostAfter: config.LostAfter,
		arrival: config.Arrival,
	}
	m, err := newMachine(q, keptBy(config.Sink), time.Now())
	if err != nil {
		return nil, err
	}
	h := &Home{Config: config, machine: m, ready: make(chan struct{}), waiting: map[uint64]chan answer{}, watches: map[string]func(){}}
	h.refreshing = true // Run takes the first view
	h.ctx, h.cancel = context.WithCancel(context.Background())
	config.Sink.OnAlert(h.Refresh)
	return h, nil
}

func keptBy(s *sink.Task) (kept protocol.StoredLayout) {
	kept.Layout, kept.Memo = s.Layout()
	return kept
}

// Run runs the sink and steers the query, until it finishes or fails, or ctx ends.
func (h *Home) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, h.cancel)()
	h.takeView()
	close(h.ready)
	h.takeViews()
	h.Sink.Run(ctx)

	h.mu.Lock()
	h.cancel()
	h.watch(nil)
	h.wakeAt(time.Time{})
	h.mu.Unlock()
	h.work.Wait()
}

// Refresh has the home look again at the members, the sink and the query's options. It never blocks for long.
func (h *Home) Refresh() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stale = true
	if !h.refreshing && h.ctx.Err() == nil {
		h.refreshing = true
		h.work.Go(h.takeViews)
	}
}

func (h *Home) takeViews() {
	for {
		h.mu.Lock()
		stale := h.stale
		h.stale, h.refreshing = false, stale
		h.mu.Unlock()
		if !stale {
			return
		}
		h.takeView()
	}
}

func (h *Home) takeView() {
	h.viewing.Lock()
	defer h.viewing.Unlock()
	h.step(h.view())
}

func (h *Home) view() view {
	q, s := h.Query, h.Sink
	report, _ := s.Report()
	return view{members: h.Overlay.Members(), maxWait: q.Tuning().MaxWait > 0, sink: sinkState{
		version: report.Greeted, pressed: report.Pressed, oversize: report.Oversize, snapshot: !s.CanSplit(freeID(q.Query, 1)),
	}}
}

func (h *Home) step(in message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stepLocked(in)
}

func (h *Home) stepLocked(in message) {
	if h.ctx.Err() != nil {
		return
	}
	for _, a := range h.machine.Step(time.Now(), in) {
		switch a := a.(type) {
		case watch:
			h.watch(a.nodes)
		case answer:
			h.waiting[a.ticket] <- a
			delete(h.waiting, a.ticket)
		default:
			h.work.Go(func() { h.perform(a) })
		}
	}
	h.wakeAt(h.machine.Deadline())
}

func (h *Home) wakeAt(deadline time.Time) {
	if h.timer != nil {
		h.timer.Stop()
	}
	if !deadline.IsZero() {
		h.timer = time.AfterFunc(time.Until(deadline), func() { h.step(tick{}) })
	}
}

func (h *Home) watch(nodes []string) {
	for node, stop := range h.watches {
		if !slices.Contains(nodes, node) {
			stop()
			delete(h.watches, node)
		}
	}
	for _, node := range nodes {
		if h.watches[node] == nil {
			h.watches[node] = h.startWatch(node)
		}
	}
}

// startWatch returns what ends the watch, which must be called with the lock held.
func (h *Home) startWatch(node string) func() {
	stopped := false
	stop := h.Overlay.Watch(node, func(silence time.Duration) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !stopped {
			h.stepLocked(silent{node, silence})
		}
	})
	return func() {
		stopped = true
		stop()
	}
}

// perform does an action that may take a while, and gives the machine its outcome.
func (h *Home) perform(a action) {
	switch a := a.(type) {
	case store:
		h.store(a)
	case fail:
		h.Sink.Fail(h.ctx, a.reason)
	case findHost:
		h.within(a.deadline, func(ctx context.Context) message {
			tree, err := h.findHost(ctx, a)
			return placed{a.id, tree, err}
		})
	case askReview:
		h.within(a.deadline, func(ctx context.Context) message {
			proposal, _ := h.Overlay.Review(ctx, a.node, a.request) // a host that fails proposes nothing
			return reviewed{a.id, proposal}
		})
	case askReport:
		h.within(a.deadline, func(ctx context.Context) message {
			report, err := h.Overlay.Load(ctx, a.node, h.Query.ID)
			if err != nil {
				return tick{}
			}
			report.Paused = nil
			return reported{id: a.id, from: a.node, report: report}
		})
	}
}

// within drops an outcome that is late: a search that was cut short has taken the pairs that it did not measure for unreachable.
func (h *Home) within(deadline time.Time, work func(context.Context) message) {
	ctx, cancel := context.WithDeadline(h.ctx, deadline)
	defer cancel()
	if outcome := work(ctx); ctx.Err() == nil {
		h.step(outcome)
	}
}

func (h *Home) store(a store) {
	err := h.Sink.Arrange(a.layout, a.memo)
	if err != nil && h.ctx.Err() == nil {
		h.Log.Warn("the layout was not changed", "error", err)
	}
	if err == nil {
		for _, move := range a.moves {
			h.Log.Info("moved a task", "task", move.Task, "from", move.From, "to", move.To, "reason", move.Reason)
		}
	}
	h.step(stored{a.id, keptBy(h.Sink), err})
	h.Refresh()
}

func (h *Home) findHost(ctx context.Context, a findHost) (tree place.MergeTree, err error) {
	placer, err := h.Overlay.Placer(ctx)
	switch {
	case err != nil:
	case a.combiners && optimises(placer):
		tree, err = placer.PlaceMergeTree(a.graph, a.task)
	default:
		tree.Placement, err = placer.Place(a.graph)
	}
	if err != nil {
		h.Log.Debug("no placement", "task", a.task, "error", err)
	}
	return tree, err
}

// request gives the machine a message that has a ticket, and waits for the answer.
func (h *Home) request(ctx context.Context, with func(ticket uint64) message) answer {
	reply := make(chan answer, 1)
	for ready := h.ready; ; {
		select {
		case <-ready:
			ready = nil
			h.mu.Lock()
			h.tickets++
			ticket := h.tickets
			h.waiting[ticket] = reply
			h.mu.Unlock()
			h.step(with(ticket))
		case a := <-reply:
			return a
		case <-ctx.Done():
			return answer{err: ctx.Err()}
		case <-h.ctx.Done():
			return answer{err: Refusal{errors.New("the query has ended")}}
		}
	}
}

// TakeReport takes a node's report. If a source has paused, it waits to say whether a task has moved for it.
func (h *Home) TakeReport(ctx context.Context, from string, report LoadReport) (moved bool) {
	if report.Paused != nil {
		return h.request(ctx, func(ticket uint64) message { return reported{ticket: ticket, from: from, report: report} }).moved
	}
	select {
	case <-h.ready:
		h.step(reported{from: from, report: report})
	default: // another will come
	}
	return false
}

// Move puts a task on a node and pins it there, and returns once it runs.
func (h *Home) Move(ctx context.Context, id, node string) error {
	err := h.request(ctx, func(ticket uint64) message {
		h.takeView() // the user may have uncordoned the node a moment ago
		return pin{ticket, id, node}
	}).err
	if err != nil {
		return err
	}
	_, layout := h.stored()
	if err := h.Sink.Await(ctx, layout.Version, movePatience); err != nil {
		return fmt.Errorf("%s has not started on %s; it will be placed again if that node is lost: %w", id, node, err)
	}
	a, _ := h.stored()
	return a.checkOn(id, node)
}

// Unpin lets a task move again of its own accord.
func (h *Home) Unpin(ctx context.Context, id string) error {
	return h.request(ctx, func(ticket uint64) message { return pin{ticket: ticket, task: id} }).err
}

func (h *Home) stored() (assignment, *protocol.Layout) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.machine.current, h.machine.layout
}

// Report is a home's part of the status.
type Report struct {
	Tasks   []protocol.Task   `json:"tasks"`
	Reasons map[string]string `json:"reasons,omitempty"`
	Pinned  []string          `json:"pinned,omitempty"`
	Moves   []status.Move     `json:"moves,omitempty"`
	Within  spec.Selector     `json:"within,omitempty"`
	Sink    sink.Report       `json:"sink"`
}

// Report says where the query's tasks are, and why.
func (h *Home) Report() Report {
	a, layout := h.stored()
	report := Report{Tasks: layout.Tasks, Reasons: map[string]string{}, Moves: a.Moves, Within: h.Query.Options.Within}
	report.Sink, _ = h.Sink.Report()
	for id, t := range a.Free {
		report.Reasons[id] = t.Reason
		if t.Pinned {
			report.Pinned = append(report.Pinned, id)
		}
	}
	return report
}
