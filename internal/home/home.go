// Package home steers one query from its sink's node. It lists the query's sources, places its free tasks, replaces
// those that are lost, and carries out moves. It is the only writer of the query's layout, so nothing is elected: while
// the home is down, results have nowhere to go, and the sources spool.
package home

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/extension"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/sink"
)

// beatInterval is how often the home looks its query over, and asks after the free tasks.
const beatInterval = time.Second

// callPatience is how long the home waits for a host to answer one call.
const callPatience = 8 * time.Second

// Member is what the home needs to know about a node.
type Member struct {
	Name, ID string
	Labels   map[string]string
	// Alive is false while it is unreachable, and Left is set once it is revoked.
	Alive, Left           bool
	OutboundOnly, Drained bool
	Offers                extension.Offers
}

// Overlay is the home's view of the other nodes.
type Overlay interface {
	Members() []Member
	// Changed closes when the members, or what is drained, next change.
	Changed() <-chan struct{}
	Placer(ctx context.Context) (place.Placer, error)
	// Beat asks a node about the query's free tasks there.
	Beat(ctx context.Context, node, query string) ([]merge.Report, error)
	// Pressure asks a node what the query's tasks there are short of.
	Pressure(ctx context.Context, node, query string) (Pressure, error)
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
	// Founders feed the query from its start.
	Founders []Feeder
	// Closed keeps other nodes from joining them.
	Closed bool
	// AdHoc is the definition of a query that is not in the catalog.
	AdHoc *plan.Definition
	// StateLimit is how much state one task may hold.
	StateLimit int
	// LostAfter is how long a host may be silent before its tasks are rebuilt elsewhere.
	LostAfter time.Duration
}

// Home steers a query.
type Home struct {
	Config

	// deciding is held for the whole of a decision, which may wait for measurements.
	deciding sync.Mutex
	// hearing is held for the whole of an appeal, and guards when one was last refused.
	hearing   chan struct{}
	refusedAt time.Time

	mu      sync.Mutex
	current arrangement
	layout  *protocol.Layout
	// heard is when each host of a free task last answered, and reports what it said, by task.
	heard   map[string]time.Time
	reports map[string]merge.Report
	strains strains
}

// New recovers what was decided before a restart.
func New(config Config) (*Home, error) {
	h := &Home{Config: config, hearing: make(chan struct{}, 1), heard: map[string]time.Time{}, reports: map[string]merge.Report{}}
	var memo json.RawMessage
	if h.layout, memo = config.Sink.Layout(); memo != nil {
		if err := json.Unmarshal(memo, &h.current); err != nil {
			return nil, fmt.Errorf("recover the layout of %s: %w", config.Query.Name, err)
		}
	}
	return h, nil
}

// Run runs the sink and steers the query, until it finishes or fails, or ctx ends.
func (h *Home) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { h.steer(ctx) })
	if HasFreeRoot(h.Query.Query) {
		helpers.Go(func() { h.beat(ctx) })
		helpers.Go(func() { h.review(ctx) })
	}
	h.Sink.Run(ctx)
	cancel()
	helpers.Wait()
}

func (h *Home) steer(ctx context.Context) {
	tick := time.NewTicker(beatInterval / 2)
	defer tick.Stop()
	for {
		changed := h.Overlay.Changed()
		err := h.decide(func(a *arrangement) error {
			members := h.Overlay.Members()
			h.updateFeeders(a, members)
			if HasFreeRoot(h.Query.Query) {
				h.updateFree(ctx, a, members)
			}
			h.watchState(ctx, a, members)
			return ctx.Err()
		})
		if err != nil && ctx.Err() == nil {
			h.Log.Warn("the layout was not changed", "error", err)
		}
		select {
		case <-tick.C:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// decide changes a copy of the arrangement, and puts it into effect if it differs.
func (h *Home) decide(change func(*arrangement) error) error {
	h.deciding.Lock()
	defer h.deciding.Unlock()
	before, layout := h.arrangement()
	next := before.clone()
	if err := change(&next); err != nil || layout.Version > 0 && reflect.DeepEqual(before.clone(), next) {
		return err
	}
	memo, err := json.Marshal(next)
	if err != nil {
		return err
	}
	layout = &protocol.Layout{Query: h.Query.ID, Tasks: next.layout(h.Query.Query, h.Node), AdHoc: h.AdHoc}
	if err := h.Sink.Arrange(layout, memo); err != nil {
		return err
	}
	for _, move := range next.Moves {
		if !slices.Contains(before.Moves, move) {
			h.Log.Info("moved a task", "task", move.Task, "from", move.From, "to", move.To, "reason", move.Reason)
		}
	}
	layout, _ = h.Sink.Layout()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current, h.layout = next, layout
	clear(h.strains.bySource) // they were about the old layout
	return nil
}

func (h *Home) arrangement() (arrangement, *protocol.Layout) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current, h.layout
}

// updateFeeders adds matching nodes that have joined, and drops those that were revoked. An unreachable one stays, and
// windows wait for it.
func (h *Home) updateFeeders(a *arrangement, members []Member) {
	if _, layout := h.arrangement(); layout.Version == 0 {
		a.Feeders = slices.Clone(h.Founders)
	}
	a.Feeders = slices.DeleteFunc(a.Feeders, func(f Feeder) bool {
		m, known := find(members, f.Node)
		return known && (m.Left || m.ID != f.NodeID)
	})
	a.dropEmptyHubs(h.Query.Query)
	for i, input := range h.Query.Inputs {
		for _, m := range members {
			joins := !h.Closed && input.Source.Endless && m.Alive && input.Source.Nodes.Matches(m.Name, m.Labels) &&
				h.Query.Options.Within.Matches(m.Name, m.Labels)
			if feeder := (Feeder{Input: i, Node: m.Name, NodeID: m.ID}); joins && !slices.Contains(a.Feeders, feeder) {
				a.Feeders = append(a.Feeders, feeder)
			}
		}
	}
}

func find(members []Member, name string) (Member, bool) {
	i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name })
	if i < 0 {
		return Member{}, false
	}
	return members[i], true
}
