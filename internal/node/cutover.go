package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

// Two versions of a query that cannot share their state overlap until a cut-over:
//
//  1. At each site, the new version begins where the old one stands, and both read on.
//  2. The old version's home asks every site where that was, and stores a cut-over beyond all of them.
//  3. The old version emits its results up to the cut-over, and its home stops its sources.
//  4. The new version's home asks for the cut-over, stores it, and emits the results after it.
//
// Each step is stored before the next can see it, and is safe to do again.

// cutOverPatience is how long one request of these steps waits.
const cutOverPatience = 30 * time.Second

// takeOver returns where a new source goes on from its predecessor's, or nil if that did not read it here.
func (in *instance) takeOver(input int) (*source.Position, error) {
	predecessor := in.previous
	if in.Record.Producer == nil {
		predecessor = predecessor.stateful()
	}
	slot := predecessor.slotNamed(in.Plan.Inputs[input].Source.Name)
	// At a site that has joined since the change, the cut-over may be chosen already, so both versions read everything.
	if slot == nil || !predecessor.Retired && (!in.isInitial(input) || source.Begun(in.node.tasks, in.sourceLog(input))) {
		return nil, nil
	}
	old, err := slot.await(in.ctx)
	if err != nil {
		return nil, fmt.Errorf("take over from the replaced query: %w", err)
	}
	if !predecessor.Retired {
		err = in.holdPlace(input, old)
	} else {
		select {
		case <-old.Done():
		case <-in.ctx.Done():
		}
	}
	position := old.Position()
	if position.Watermark == batch.MaxTime {
		position.Watermark = batch.MinTime
	}
	return &position, errors.Join(err, in.ctx.Err())
}

// overlap does what a source that has just opened owes to the query's other versions.
func (in *instance) overlap(input int, opened *source.Task, watermark int64) {
	for _, next := range in.Successors {
		in.spawn(func() {
			successor, err := in.node.awaitInstance(in.ctx, next.ID)
			if err != nil {
				return // it cannot run here, and says so
			}
			if i := successor.inputNamed(in.Plan.Inputs[input].Source.Name); i >= 0 && successor.readsOn(i, in.node.self()) {
				successor.startSource(i, watermark)
			}
		})
	}
	if in.Record.Overlaps && in.Plan.Kind != plan.Stateless {
		in.spawn(func() { in.makeRoom(opened) })
	}
}

// makeRoom keeps a new version's source reading. Nothing takes from its spool before the cut-over, and a source that stops
// can stop its sender, without whose rows the old version never gets there.
func (in *instance) makeRoom(reading *source.Task) {
	if !reading.AwaitFull(in.ctx) {
		return
	}
	var earlier []*deploy.Query
	for v := in.Record; v.Overlaps && v.Previous != nil; v = v.Previous {
		earlier = append(earlier, v.Previous)
	}
	for _, v := range slices.Backward(earlier) {
		cutOver := batch.MinTime
		err := insist(in.ctx, in.node, in.node.homeOf(v), cutOverCall, v.ID, &cutOver)
		if err == nil && cutOver != batch.MinTime {
			err = reading.Forgo(cutOver)
		}
		if err != nil && in.ctx.Err() == nil {
			in.node.log.Warn("frames from before the cut-over were not dropped", "query", in.Record.Name, "error", err)
		}
	}
}

// homeOf returns the node that keeps a query's state, for this node's rows.
func (n *Node) homeOf(record *deploy.Query) string {
	if record.Local() {
		return n.name
	}
	return record.Stateful().Home
}

// readsOn reports whether one of the query's inputs is for a node.
func (in *instance) readsOn(input int, m membership.Member) bool {
	return in.Plan.Inputs[input].Source.Nodes.Matches(m.Name, m.Labels) && in.Plan.Options.Within.Matches(m.Name, m.Labels)
}

// firstSources returns the sites of the query's first layout. After a cut-over or a change of home, those that joined
// meanwhile are among them, even if they are out of reach just then.
func (in *instance) firstSources() []home.SourceNode {
	sites := slices.Clone(in.Initial)
	if r := in.Record; !r.Overlaps && r.Term == 0 || r.Closed || r.Local() {
		return sites
	}
	for _, m := range in.node.members.Members() {
		for i, input := range in.Plan.Inputs {
			if site := (home.SourceNode{Input: i, Node: m.Name, NodeID: m.ID}); input.Source.Endless && in.readsOn(i, m) && !slices.Contains(sites, site) {
				sites = append(sites, site)
			}
		}
	}
	return sites
}

// holdPlace has an inbox keep what an input will need that begins where another stands, which reads on meanwhile.
func (in *instance) holdPlace(input int, other *source.Task) error {
	at := other.Position()
	if at.Reader == nil {
		return nil
	}
	held, err := in.read(input, reader.Start{Checkpoint: at.Reader, Watermark: at.Watermark})
	if err != nil {
		return err
	}
	return held.Close()
}

// missedHere returns the event time up to which a new version lacks this node's rows, once that is stored.
func (n *Node) missedHere(ctx context.Context, from, id string) (missed int64, err error) {
	in, err := n.awaitInstance(ctx, id)
	if err != nil {
		return 0, err
	}
	old, self := in.previous.stateful(), n.self()
	if old == nil || old.Home != from {
		return 0, fmt.Errorf("%s is not the home of its earlier version", from)
	}
	missed = batch.MinTime
	// What only the old version reads here must be in its results too.
	for i, input := range old.Plan.Inputs {
		if next, slot := in.inputNamed(input.Source.Name), old.slot(i); slot != nil && (next < 0 || !in.readsOn(next, self)) {
			reading, err := slot.await(ctx)
			if err != nil {
				return 0, err
			}
			missed = max(missed, reading.Position().Latest)
		}
	}
	for i, input := range in.Plan.Inputs {
		if in.slot(i) == nil && (old.slotNamed(input.Source.Name) == nil || !in.readsOn(i, self)) {
			continue
		}
		begun, err := in.startSource(i, batch.MinTime).await(ctx)
		if err != nil {
			return 0, err
		}
		upTo, err := begun.Missed(ctx)
		if err != nil {
			return 0, err
		}
		missed = max(missed, upTo)
	}
	return missed, nil
}

// chooseCutOver ends the query at a cut-over, once every site has begun its successors.
func (in *instance) chooseCutOver(ctx context.Context, s *sink.Task) error {
	if report, _ := s.Report(); report.Until != nil {
		return nil
	}
	if err := s.AwaitLayout(ctx); err != nil {
		return err
	}
	var plans []*plan.Query
	for _, next := range in.Successors {
		q, err := plan.Load(next.Definition)
		if err != nil {
			return err
		}
		plans = append(plans, q)
	}
	cutOver, err := in.Plan.CutOver(plans...)
	if err != nil {
		return err
	}
	missed, err := in.askMissed(ctx, sourceNodes(s))
	if err != nil {
		return err
	}
	apart := func(q *plan.Query) bool { return q.PerNode && q.Kind == in.Plan.Kind }
	if cutOver.Anywhere && !in.Record.Local() && xslices.All(append(plans, in.Plan), apart) {
		// Sites that wait for no other must not stop at a cut-over for the slowest. They go on until it has passed its own.
		return s.EndOncePast(ctx, func(root protocol.Task) int64 { return cutOver.At(missed(root.Node), batch.MinTime) })
	}
	return s.End(ctx, func(watermark int64) int64 { return cutOver.At(missed(""), watermark) })
}

// askMissed returns, for a node or with no name for all, the event time up to which the query's successors lack rows.
func (in *instance) askMissed(ctx context.Context, reading []string) (func(node string) int64, error) {
	type answer struct {
		node   string
		missed int64
	}
	var answers []*answer
	var asks errgroup.Group
	for _, next := range in.Successors {
		nodes := slices.Clone(reading)
		for _, site := range next.Initial {
			if !next.Local() && !slices.Contains(nodes, site.Node) {
				nodes = append(nodes, site.Node)
			}
		}
		for _, node := range nodes {
			a := &answer{node, batch.MinTime}
			answers = append(answers, a)
			asks.Go(func() error { return insist(ctx, in.node, node, missedCall, next.ID, &a.missed) })
		}
	}
	return func(node string) int64 {
		missed := batch.MinTime
		if node == "" && !in.Record.Local() {
			missed = in.retiredUpTo()
		}
		for _, a := range answers {
			if node == "" || node == a.node {
				missed = max(missed, a.missed)
			}
		}
		return missed
	}, asks.Wait()
}

func sourceNodes(s *sink.Task) (nodes []string) {
	layout, _ := s.Layout()
	for _, t := range layout.Sources() {
		nodes = append(nodes, t.Node)
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// stopSources tells each site that the query has ended.
func (in *instance) stopSources(s *sink.Task) {
	var calls errgroup.Group
	for _, node := range sourceNodes(s) {
		calls.Go(func() error { return insist(in.ctx, in.node, node, stopCall, in.Record.ID, new(struct{})) })
	}
	_ = calls.Wait() // they fail only when the instance stops, and are made again when it starts
}

// stopHere stops the sources of a query that has reached its cut-over, and lets go of their places in inboxes.
func (n *Node) stopHere(ctx context.Context, from, id string) (struct{}, error) {
	in := n.instanceOf(id, from)
	if in == nil || len(in.Successors) == 0 {
		return struct{}{}, nil
	}
	for i := range in.Plan.Inputs {
		if slot := in.slot(i); slot != nil {
			reading, err := slot.await(ctx)
			if err != nil {
				return struct{}{}, err
			}
			reading.Retire()
			select {
			case <-reading.Done():
			case <-ctx.Done():
				return struct{}{}, ctx.Err()
			}
		}
	}
	in.forgetCursors(nil)
	return struct{}{}, nil
}

// cutOverHere waits until a query has a cut-over, and returns it. If its sites each have one, that is the earliest.
func (n *Node) cutOverHere(ctx context.Context, _, id string) (int64, error) {
	for failures := 0; task.Backoff(ctx, failures); failures++ {
		in, err := n.awaitInstance(ctx, id)
		if err != nil {
			return 0, err
		}
		if in = in.stateful(); in.Home != n.name {
			return batch.MinTime, nil
		} else if running := in.home.Load(); running != nil {
			if cutOver, chosen := running.Sink.CutOver(); chosen {
				return cutOver, nil
			}
		}
	}
	return 0, ctx.Err()
}

// reachedHere waits until a query has ended, and returns the state from which its successor starts. That is nil if it
// ended without a cut-over.
func (n *Node) reachedHere(ctx context.Context, _, id string) (*protocol.SinkState, error) {
	in, err := n.awaitInstance(ctx, id)
	if err != nil {
		return nil, err
	}
	private, _ := n.instance(in.Record.Cursor) // which may come into use meanwhile
	select {
	case <-cmp.Or(private, in).homeDone:
	case <-in.stateful().homeDone:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if in.stateful().Home != n.name {
		return nil, nil // it runs on each node, and had nothing to read on this one
	}
	if running := in.stateful().home.Load(); running != nil {
		if report, _ := running.Sink.Report(); report.Finished {
			return running.Sink.Successor(), nil
		}
	}
	return nil, errors.New("its earlier version has not finished")
}

// firstState returns what the sink of a query that follows another starts from.
func (in *instance) firstState() (state protocol.SinkState, err error) {
	record := in.Record
	if record.Loss != "" {
		state.Retired.Gaps++
		state.Loss = protocol.Incident{At: time.Now().UTC(), Text: "the query's state was dropped, as " + record.Loss}
	}
	if !record.Overlaps || record.Previous == nil {
		return state, nil
	}
	var reached *protocol.SinkState
	if err = insist(in.ctx, in.node, in.node.homeOf(record.Previous), reachedCall, record.Previous.ID, &reached); reached != nil {
		state = *reached
	}
	return state, err
}

// insist makes a call until it is answered, the node is revoked, or ctx ends.
func insist[Reply any](ctx context.Context, n *Node, to, method, id string, reply *Reply) error {
	for failures := 0; task.Backoff(ctx, failures); failures++ {
		changed := n.members.Changed()
		switch m, _ := n.members.Member(to); m.State {
		case membership.Left:
			return nil
		case membership.Alive:
			asking, cancel := context.WithTimeout(ctx, cutOverPatience)
			answer, err := call[Reply](asking, n, to, method, id)
			if cancel(); err == nil {
				*reply = answer
				return nil
			} else if errors.Is(err, context.DeadlineExceeded) {
				failures = 0
			}
		default:
			select {
			case <-changed:
			case <-ctx.Done():
			}
			failures = 0
		}
	}
	return ctx.Err()
}
