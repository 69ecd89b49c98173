package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/source"
	"github.com/weirstream/weir/internal/wake"
)

// siteRequest is what a replaced query's home tells a site. Misses has how far its sources' late rows have been counted.
type siteRequest struct {
	Query   string           `json:"query"`
	CutOver protocol.CutOver `json:"cut_over"`
	Misses  protocol.Misses  `json:"misses,omitempty"`
}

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
	told, err := predecessor.awaitWord(in.ctx)
	switch {
	case err != nil:
	case told.Reached:
		old.Retire()
		fallthrough
	case predecessor.Retired:
		err = awaitDone(in.ctx, old)
	default:
		err = in.holdPlace(input, old)
	}
	position := old.Position()
	if err == nil && told.Reached {
		position, err = old.Beyond(told.At)
	}
	if position.Watermark == batch.MaxTime {
		position.Watermark = batch.MinTime
	}
	return &position, errors.Join(err, in.ctx.Err())
}

// awaitWord returns the cut-over as the home first told it. Under max_wait, that may have been reached without this site,
// and the next version cannot begin here before it knows.
func (in *instance) awaitWord(ctx context.Context) (protocol.CutOver, error) {
	for in.passesOver() && !in.Retired {
		told, changed := in.told.Watch()
		if told != nil {
			return *told, nil
		} else if !wake.Wait(ctx, changed, wake.Never) {
			break
		}
	}
	return protocol.CutOver{}, ctx.Err()
}

func (in *instance) tell(c protocol.CutOver) {
	in.told.Update(func(told **protocol.CutOver) {
		if *told == nil {
			*told = &c
		}
	})
}

func awaitDone(ctx context.Context, s *source.Task) error {
	wake.Wait(ctx, s.Done(), wake.Never)
	return ctx.Err()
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

// replaced returns a query that overlaps with others, if the node that asks is its home, and its sources here by input.
func (n *Node) replaced(ctx context.Context, id, from string) (*instance, map[int]*source.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, cutOverPatience)
	defer cancel()
	in, changed := n.instance(id)
	for ; in == nil || len(in.Successors) == 0; in, changed = n.instance(id) {
		if !wake.Wait(ctx, changed, wake.Never) {
			return nil, nil, errors.New(n.name + " does not have the change")
		}
	}
	if in.Home != from {
		return nil, nil, fmt.Errorf("%s is not the query's home", from)
	}
	sources := map[int]*source.Task{}
	for i := range in.Plan.Inputs {
		if slot := in.slot(i); slot != nil {
			opened, err := slot.await(ctx)
			if err != nil {
				return nil, nil, err
			}
			sources[i] = opened
		}
	}
	return in, sources, nil
}

// beginHere begins a query's successors, and returns the event time up to which they lack this node's rows. It returns
// nil, and leaves the old version to read on alone, if that is beyond the cut-over.
func (n *Node) beginHere(ctx context.Context, from string, request siteRequest) (*int64, error) {
	in, sources, err := n.replaced(ctx, request.Query, from)
	if err != nil {
		return nil, err
	}
	for _, old := range sources {
		if request.CutOver.Chosen && in.passesOver() && in.isBeyond(old.ReadUpTo(), request.CutOver.At) {
			return nil, nil
		}
	}
	in.tell(request.CutOver)
	missed, err := in.beginSuccessors(ctx)
	for input, old := range sources {
		// What only the old version reads here must be in its results too.
		if slices.ContainsFunc(in.Successors, func(next *deploy.Query) bool { return !n.goesOnReading(next, in, input) }) {
			missed = max(missed, old.Position().Latest)
		}
	}
	return &missed, err
}

// isBeyond reports whether results after a cut-over need rows from up to an event time.
func (in *instance) isBeyond(missed, cutOver int64) bool {
	rule, _, err := in.cutOverRule()
	return err != nil || rule.At(missed, cutOver) > rule.At(batch.MinTime, cutOver)
}

func (n *Node) goesOnReading(next *deploy.Query, old *instance, input int) bool {
	successor, _ := n.instance(next.ID)
	return successor.slotNamed(old.Plan.Inputs[input].Source.Name) != nil
}

// beginSuccessors returns the event time up to which they lack this node's rows, once that is stored.
func (in *instance) beginSuccessors(ctx context.Context) (int64, error) {
	missed := batch.MinTime
	for _, record := range in.Successors {
		next, err := in.node.awaitInstance(ctx, record.ID)
		if err != nil {
			return 0, err
		}
		for i, input := range next.Plan.Inputs {
			if next.slot(i) == nil && (in.slotNamed(input.Source.Name) == nil || !deploy.ReadsOn(next.Plan, i, in.node.self())) {
				continue
			}
			begun, err := next.startSource(i, batch.MinTime).await(ctx)
			if err != nil {
				return 0, err
			}
			upTo, err := begun.Missed(ctx)
			if err != nil {
				return 0, err
			}
			missed = max(missed, upTo)
		}
	}
	return missed, nil
}

// stopHere stops the sources of a query that has reached its cut-over, and lets go of their places in inboxes.
func (n *Node) stopHere(ctx context.Context, from string, request siteRequest) (left protocol.Remainder, err error) {
	in, sources, err := n.replaced(ctx, request.Query, from)
	if err != nil {
		return left, err
	}
	at := request.CutOver.At
	in.tell(request.CutOver)
	for input, old := range sources {
		miss := request.Misses[home.SourceNode{Input: input, Node: n.name}.SourceID(in.Plan)]
		if miss.Behind() {
			// Rows from before the cut-over are counted here, since the next version passes over them.
			reached, err := old.AwaitWatermark(ctx, at)
			if err != nil {
				return left, err
			}
			left.Unknown = left.Unknown || !reached
		}
		old.Retire()
		if err := awaitDone(ctx, old); err != nil {
			return left, err
		}
		if left.Late += old.Late(); miss.Behind() {
			late, err := old.Overdue(miss.Seq, miss.Watermark, at)
			if left.Late += late; err != nil {
				return left, err
			}
		}
	}
	missed, err := in.beginSuccessors(ctx)
	if err != nil {
		return left, err
	}
	in.forgetCursors(nil)
	left.Unknown = left.Unknown || in.passesOver() && in.isBeyond(missed, at)
	return left, nil
}
