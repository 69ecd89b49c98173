package node

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/share"
	"github.com/weirstream/weir/internal/task/source"
)

// sourceSlot is a source task that may still be opening.
type sourceSlot struct {
	opened chan struct{}
	source *source.Task
	err    error
}

func (in *instance) sourceLog(input int) string {
	return fmt.Sprintf("%s%s/source/%d", logPrefix, in.query.ID, input)
}

// cursor names the query's place in a source. It goes by name, so that a query's successor takes it over.
func (in *instance) cursor(input int) string { return in.cursorAs(in.query.Name, input) }

func (in *instance) cursorAs(name string, input int) string {
	return deploy.Key(name) + "/" + deploy.Key(in.query.Inputs[input].Source.Name)
}

func cursorsOf(instances []*instance) []string {
	var cursors []string
	for _, in := range instances {
		for i := range in.query.Inputs {
			cursors = append(cursors, in.cursor(i))
		}
	}
	return cursors
}

func (in *instance) forgetCursors(except []string) {
	for i := range in.query.Inputs {
		if !slices.Contains(except, in.cursor(i)) {
			in.node.readers.Forget(in.cursor(i))
		}
	}
}

// startSource starts a source task unless it runs already. The watermark counts only if the task is new.
func (in *instance) startSource(input int, watermark int64) *sourceSlot {
	in.mu.Lock()
	slot, exists := in.sources[input]
	if !exists {
		slot = &sourceSlot{opened: make(chan struct{})}
		in.sources[input] = slot
	}
	in.mu.Unlock()
	run := func() {
		in.node.sources.Add(1)
		defer in.node.sources.Add(-1)
		slot.source, slot.err = in.openSource(input, watermark)
		close(slot.opened)
		if slot.err != nil {
			if in.ctx.Err() == nil {
				in.node.log.Error("a source cannot start", "query", in.query.Name, "error", slot.err)
			}
			return
		}
		// A tap on a trunk that is itself ending reads to that end.
		if in.retired && (in.trunk == nil || !in.trunk.retired) {
			slot.source.Retire()
		} else if in.node.finishing.Load() && in.tail == nil {
			slot.source.Finish()
		}
		slot.source.Run(in.ctx)
	}
	if !exists && !in.spawn(run) {
		slot.err = context.Canceled
		close(slot.opened)
	}
	return slot
}

func (in *instance) openSource(input int, watermark int64) (*source.Task, error) {
	n, declared := in.node, in.query.Inputs[input].Source
	if err := in.holdSource(input); err != nil {
		return nil, err
	}
	predecessor := in.previous
	if predecessor != nil && predecessor.trunk != nil && in.trunk == nil {
		predecessor = predecessor.trunkInUse()
	}
	heir, err := predecessor.handOver(in.ctx, declared.Name)
	if err != nil {
		return nil, err
	}
	config := source.Config{
		ID: home.SourceNode{Input: input, Node: n.name}.SourceID(in.query.Query), Input: input, LogName: in.sourceLog(input),
		Quota: n.spoolShare, Watermark: watermark, Heir: heir, Founder: in.isFounder(input),
	}
	if in.tail != nil {
		config.Edge, config.Open = &share.Edge{Tail: in.tail}, in.openTap
		return source.Open(n.tasks, in.query, config)
	}
	if config.Edge = in.newEdge(input, n.name); !in.local && !n.config.Alone {
		config.Neighbours, config.AskForMove = in.neighbours, in.askForMove
	}
	if declared.Watermark != nil && in.query.LateRule(input) != nil {
		config.Verdict = func() (source.Verdict, bool) { return n.verdictOn(declared.Name) }
	}
	config.Patient = declared.Endless && !in.adHoc && !n.config.Throwaway
	config.Open = func(start reader.Start) (source.Reader, error) {
		opened, err := n.readers.Open(in.cursor(input), declared, start)
		if err != nil {
			return nil, err
		}
		in.forgetFormerCursor(input)
		return opened, nil
	}
	return source.Open(n.tasks, in.query, config)
}

func (in *instance) isFounder(input int) bool {
	return slices.Contains(in.founders, home.SourceNode{Input: input, Node: in.node.name, NodeID: in.node.identity.ID()})
}

// verdictOn says which results have gone out without this node's rows of a source. It reports false if no query that
// reads the source has a max_wait.
func (n *Node) verdictOn(name string) (verdict source.Verdict, wanted bool) {
	verdict.Watermark = batch.MaxTime
	for _, w := range *n.deadlines.Load() {
		if !slices.Contains(w.Record.Uses, deploy.Key(name)) {
			continue
		}
		in, _ := n.instance(w.Record.ID)
		if in != nil && !home.HasFreeRoot(in.query.Query) {
			continue
		}
		heard := source.Verdict{Watermark: batch.MinTime}
		if reading := in.sourceNamed(name); reading != nil {
			heard = reading.Verdict()
		}
		verdict, wanted = verdict.Join(heard), true
	}
	return verdict, wanted
}

// sourceNamed returns the task that reads a source here, or nil if none has opened.
func (in *instance) sourceNamed(name string) *source.Task {
	if in == nil {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sources[in.inputNamed(name)].ready()
}

func (in *instance) inputNamed(source string) int {
	return slices.IndexFunc(in.query.Inputs, func(i plan.Input) bool { return deploy.Key(i.Source.Name) == deploy.Key(source) })
}

// newEdge returns an edge for the rows that a node reads.
func (in *instance) newEdge(input int, node string) source.Edge {
	// Both sides of a sampled join must hash their keys alike, on every node.
	seed := fnv.New64a()
	seed.Write([]byte(in.query.ID))
	return in.query.NewEdge(input, node, seed.Sum64())
}

// handOver returns where a replaced query stopped reading a source, or nil if it did not read it here.
func (in *instance) handOver(ctx context.Context, source string) (*source.Position, error) {
	if in == nil {
		return nil, nil
	}
	in.mu.Lock()
	slot := in.sources[in.inputNamed(source)]
	in.mu.Unlock()
	if slot == nil {
		return nil, nil
	}
	old, err := slot.await(ctx)
	if err != nil {
		return nil, fmt.Errorf("take over from the replaced query: %w", err)
	}
	select {
	case <-old.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	position := old.Position()
	if position.Watermark == batch.MaxTime {
		position.Watermark = batch.MinTime
	}
	return &position, ctx.Err()
}

func (s *sourceSlot) await(ctx context.Context) (*source.Task, error) {
	select {
	case <-s.opened:
		return s.source, s.err
	case <-ctx.Done():
		return nil, errors.Join(errors.New("the source has not started"), ctx.Err())
	}
}

// ready returns the source, or nil if it has not opened.
func (s *sourceSlot) ready() *source.Task {
	if s == nil {
		return nil
	}
	select {
	case <-s.opened:
		return s.source
	default:
		return nil
	}
}

func (in *instance) openSources() []*source.Task {
	in.mu.Lock()
	defer in.mu.Unlock()
	var sources []*source.Task
	for _, input := range slices.Sorted(maps.Keys(in.sources)) {
		if source := in.sources[input].ready(); source != nil {
			sources = append(sources, source)
		}
	}
	return sources
}
