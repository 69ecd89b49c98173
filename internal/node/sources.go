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
	"github.com/weirstream/weir/internal/engine/operator"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/task/source"
)

// sourceSlot is a source task that may still be opening.
type sourceSlot struct {
	opened chan struct{}
	source *source.Task
	err    error
}

func (in *instance) sourceLog(input int) string {
	return fmt.Sprintf("%s%s/source/%d", logPrefix, in.Record.ID, input)
}

// cursor names the query's place in a source. It goes by name, so that a query's successor takes it over.
func (in *instance) cursor(input int) string { return in.cursorAs(in.Record.Name, input) }

func (in *instance) cursorAs(name string, input int) string {
	return deploy.Key(name) + in.Record.Place + "/" + deploy.Key(in.Plan.Inputs[input].Source.Name)
}

func cursorsOf(instances []*instance) []string {
	var cursors []string
	for _, in := range instances {
		for i := range in.Plan.Inputs {
			cursors = append(cursors, in.cursor(i))
		}
	}
	return cursors
}

func (in *instance) forgetCursors(except []string) {
	for i := range in.Plan.Inputs {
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
	if !exists && in.CopyOf == "" {
		in.doubtLog(in.sourceLog(input))
	}
	if !in.Retired {
		in.borrowFor(input) // now, so that no report says that a change has arrived before its table
	}
	run := func() {
		in.node.tasks.Sources.Update(func(n *int64) { *n++ })
		defer in.node.tasks.Sources.Update(func(n *int64) { *n-- })
		slot.source, slot.err = in.openSource(input, watermark)
		close(slot.opened)
		if slot.err != nil {
			if in.ctx.Err() == nil {
				in.node.log.Error("a source cannot start", "query", in.Record.Name, "error", slot.err)
			}
			return
		}
		ctx := in.ctx
		if in.Retired && in.Record.Lost {
			// Its log is for its consumers' successors to copy, and must have no end.
			var halt context.CancelFunc
			ctx, halt = context.WithCancel(ctx)
			halt()
		} else if in.Retired && !in.ReadsToEnd {
			slot.source.Retire()
		} else if in.node.finishing.Load() && in.Record.Producer == nil {
			slot.source.Finish()
		}
		slot.source.Run(ctx)
	}
	if !exists && !in.spawn(run) {
		slot.err = context.Canceled
		close(slot.opened)
	}
	return slot
}

func (in *instance) openSource(input int, watermark int64) (*source.Task, error) {
	n, declared := in.node, in.Plan.Inputs[input].Source
	if err := in.holdSource(input); err != nil {
		return nil, err
	}
	if err := in.inheritSource(input); err != nil {
		return nil, err
	}
	from, err := in.takeOver(input)
	if err != nil {
		return nil, err
	}
	config := source.Config{
		ID: home.SourceNode{Input: input, Node: n.name}.SourceID(in.Plan), Input: input, LogName: in.sourceLog(input),
		Quota: n.spoolShare, Watermark: watermark, From: from, Initial: in.isInitial(input),
		Edge: in.newEdge(input, n.name), Open: func(start reader.Start) (source.Reader, error) { return in.readWithTables(input, start) },
	}
	if in.Record.Producer != nil {
		return source.Open(n.tasks, in.query, config)
	}
	if !in.Record.Local() && !n.config.Alone {
		config.Neighbours, config.Trusts, config.AskForMove = in.neighbours, in.trusts, in.askForMove
	}
	if declared.Watermark != nil && in.Plan.LateRule(input) != nil {
		config.Finality = func() (source.Finality, bool) { return n.finalityOn(declared.Name) }
	}
	config.Rereadable, config.Ordered = n.readers.Rereads(declared)
	config.Ordered = config.Ordered && in.Plan.KeepsOrder(input) && !in.Record.Local() && !in.Record.AdHoc() && !n.config.Throwaway
	config.Remote = in.Home != n.name
	config.Patient = declared.Endless && !in.Record.AdHoc() && !n.config.Throwaway
	return source.Open(n.tasks, in.query, config)
}

// read opens one of the query's inputs.
func (in *instance) read(input int, start reader.Start) (source.Reader, error) {
	if in.Record.Producer != nil {
		return in.readResult(start)
	}
	opened, err := in.node.readers.Open(in.cursor(input), in.Plan.Inputs[input].Source, start)
	if err != nil {
		return nil, err
	}
	// A producer now lets go of the place that it held under its former name, unless another query reads under that.
	if name := in.Record.Formerly; name != "" {
		if namesake := in.node.definitions().Query(name); namesake == nil || namesake.Producer != nil {
			in.node.readers.Forget(in.cursorAs(name, input))
		}
	}
	return opened, nil
}

func (in *instance) isInitial(input int) bool {
	return slices.Contains(in.Initial, home.SourceNode{Input: input, Node: in.node.name, NodeID: in.node.identity.ID()})
}

// finalityOn says which results have gone out without this node's rows of a source. It reports false if no query that
// reads the source has a max_wait.
func (n *Node) finalityOn(name string) (finality source.Finality, wanted bool) {
	finality.Watermark = batch.MaxTime
	for _, w := range *n.deadlines.Load() {
		if !slices.Contains(w.Record.Uses, deploy.Key(name)) {
			continue
		}
		in, _ := n.instance(w.Record.ID)
		if in != nil && !home.HasFreeRoot(in.Plan) {
			continue
		}
		heard := source.Finality{Watermark: batch.MinTime}
		if reading := in.slotNamed(name).ready(); reading != nil {
			heard = reading.Finality()
		}
		finality, wanted = finality.Join(heard), true
	}
	return finality, wanted
}

// slot returns nil if the input's source has not been started here.
func (in *instance) slot(input int) *sourceSlot {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sources[input]
}

func (in *instance) slotNamed(source string) *sourceSlot {
	if in == nil {
		return nil
	}
	return in.slot(in.inputNamed(source))
}

// inputNamed returns -1 if the query does not read the source.
func (in *instance) inputNamed(source string) int {
	return slices.IndexFunc(in.Plan.Inputs, func(i plan.Input) bool { return deploy.Key(i.Source.Name) == deploy.Key(source) })
}

// newEdge returns an edge for the rows that a node reads.
func (in *instance) newEdge(input int, node string) *operator.Edge {
	// Both sides of a sampled join must hash their keys alike, on every node.
	seed := fnv.New64a()
	seed.Write([]byte(in.Record.ID))
	return in.Plan.NewEdge(input, node, seed.Sum64())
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
