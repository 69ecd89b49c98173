package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task/sink"
)

// handoverRequest asks a replaced query's home for a handover other than the one that is known.
type handoverRequest struct {
	Query string            `json:"query"`
	Known protocol.Handover `json:"known"`
	// Stored is what the next version has gone by, which an earlier home of the query may have told it.
	Stored protocol.Handover `json:"stored"`
}

// over is the handover of a version that has nothing more to emit.
func over() protocol.Handover { return protocol.Handover{Closed: true, Done: true} }

// succeed makes a sink that has not run yet wait for the query's earlier version, and has it told how that goes.
func (in *instance) succeed(s *sink.Task) error {
	record, known := in.Record, s.Earlier()
	if layout, _ := s.Layout(); known == nil && (record.Previous == nil || layout.Version > 0) || known != nil && known.Done {
		return nil
	}
	first := release.Follow{HomeLost: record.Relieves}
	switch old := in.previous; {
	case record.Overlaps && record.Previous != nil:
		first.News.Closed = in.Plan.Kind == plan.Stateless // its rows are in none of the old results
	case old == nil:
		first.News = over()
	case old.Home != in.node.name:
		first.News.Closed = true
	default: // the rows of a site that is offline hold up no results that rest on others
		first.News.Closed = old.Plan.Kind == plan.Stateless && old.Record.Producer == nil && home.HasFreeRoot(in.Plan)
	}
	if record.Loss != "" {
		first.News.Loss, first.Repeats = "the query's state was dropped, as "+record.Loss, record.Interrupted() && record.HasMoved()
	}
	if err := s.Amend(in.ctx, first); err != nil {
		return err
	}
	in.spawn(func() { _ = in.follow(s) }) // it fails only when the instance stops
	return nil
}

// follow stores each handover of the earlier version, to the last.
func (in *instance) follow(s *sink.Task) error {
	if err := s.AwaitLayout(in.ctx); err != nil {
		return err
	}
	for known := (protocol.Handover{}); !s.Earlier().Done; {
		old := in.Record.Previous
		at := old.Home
		if old.Local() {
			at = in.node.name
		} else if in.Record.Overlaps {
			at = old.Stateful().Home
		}
		var answer *protocol.Handover
		// If that home was revoked during an overlap, the catalog says what becomes of both versions.
		if err := insist(in.ctx, in.node, at, handoverCall, handoverRequest{old.ID, known, *s.Earlier()}, &answer); err != nil || answer == nil && in.Record.Overlaps {
			return err
		}
		news := *cmp.Or(answer, new(over()))
		// A shared result has yet to go through the old version's own sink.
		if known = news; news.Of(protocol.AllSites).Reached && in.previous != nil && old.Producer != nil {
			select {
			case <-in.previous.homeDone:
			case <-in.ctx.Done():
				return in.ctx.Err()
			}
		}
		if !in.Record.Overlaps && !in.Record.Interrupted() {
			news = withoutTimes(news)
		}
		if err := s.Amend(in.ctx, release.Follow{News: news}); err != nil {
			return err
		}
	}
	return nil
}

// withoutTimes is for a version that has read none of the earlier one's rows, and so can repeat none of its results.
func withoutTimes(h protocol.Handover) protocol.Handover {
	sites := map[string]protocol.CutOver{}
	for site, c := range h.Sites {
		c.At = batch.MinTime
		sites[site] = c
	}
	h.Sites = sites
	return h
}

// handoverHere waits for news of a replaced query. Being asked tells its home that the next version is laid out.
func (n *Node) handoverHere(ctx context.Context, from string, request handoverRequest) (protocol.Handover, error) {
	replaced, err := n.awaitInstance(ctx, request.Query)
	if err != nil {
		return protocol.Handover{}, err
	}
	for {
		_, announced := n.instance(request.Query)
		in := replaced
		if !in.Retired {
			in = in.stateful() // which may become a private copy
		}
		if in.Home != n.name && !in.Record.Local() && !in.Retired {
			return protocol.Handover{}, errors.New(n.name + " is not the query's home")
		} else if in.Home != n.name || in.Retired && in.hasFailed() {
			return in.lastHandover(), nil
		}
		var progressed <-chan struct{}
		if running := in.home.Load(); running != nil {
			if err := in.keepCutOvers(ctx, running.Sink, from, request.Stored); err != nil {
				return protocol.Handover{}, err
			}
			in.followed.Set(true)
			_, progressed = running.Sink.Report()
			if h, _ := in.handover(running.Sink); !h.Equal(request.Known) {
				return h, nil
			}
		}
		select {
		case <-progressed:
		case <-announced:
		case <-replaced.ctx.Done():
			return protocol.Handover{}, errors.New("the query has stopped")
		case <-ctx.Done():
			return protocol.Handover{}, ctx.Err()
		}
	}
}

// keepCutOvers has a new home end the query no sooner than its successor begins, or neither would emit the results between.
func (in *instance) keepCutOvers(ctx context.Context, s *sink.Task, from string, stored protocol.Handover) error {
	if in.Record.Term == 0 || !slices.ContainsFunc(in.Successors, func(next *deploy.Query) bool { return next.Home == from }) {
		return nil
	}
	own, _ := in.handover(s)
	// A site's own cut-over goes first, since that of all sites stands for those that have none.
	for _, site := range slices.Backward(slices.Sorted(maps.Keys(stored.Sites))) {
		c := stored.Sites[site]
		if c.Chosen && c.At != batch.MinTime && !own.Of(site).Chosen && (site == protocol.AllSites || c != stored.Of(protocol.AllSites)) {
			if err := s.Amend(ctx, release.End{Site: site, At: func(watermark int64) int64 { return max(watermark, c.At) }}); err != nil {
				return err
			}
		}
	}
	return nil
}

// lastHandover is that of a version that has failed, or has no home here.
func (in *instance) lastHandover() protocol.Handover {
	if running := in.home.Load(); running != nil {
		h, _ := in.handover(running.Sink)
		return h.With(over())
	}
	return over()
}

// hasStopped reports whether the sink has finished or failed.
func (in *instance) hasStopped() bool {
	select {
	case <-in.homeDone:
		return in.ctx.Err() == nil
	default:
		return false
	}
}

func (in *instance) hasFailed() bool {
	running := in.home.Load()
	if running == nil {
		return in.hasStopped()
	}
	report, _ := running.Sink.Report()
	return report.Failure != ""
}

// draining returns the nodes that a replaced query with its home here has yet to finish with.
func (in *instance) draining() []string {
	if in.Successor == nil || in.Home != in.node.name || in.Retired && in.hasStopped() {
		return nil
	}
	var sites []string
	if running := in.home.Load(); running != nil {
		_, sites = in.handover(running.Sink)
	}
	if len(sites) == 0 && !in.hasStopped() || in.Record.Producer != nil && !in.hasStopped() {
		return []string{in.Home}
	} else if in.Record.Producer != nil {
		return nil
	}
	return sites
}

// newTurns returns what the query's versions here write by, or nil if it has only one.
func (in *instance) newTurns() *sink.Turns {
	switch {
	case in.previous != nil && in.previous.turns != nil:
		return in.previous.turns
	case in.Successor == nil:
		return nil
	}
	return sink.NewTurns(func() (logs []string) {
		latest := cmp.Or(in.node.definitions().Query(in.Record.Name), in.Record)
		for _, v := range slices.DeleteFunc(latest.Versions(), cannotRun) {
			logs = append(logs, sinkLog(v.ID))
		}
		return logs
	})
}

// contested reports whether the query writes to a file, and has a version on another node, which may share the disk.
func (in *instance) contested() bool {
	elsewhere := func(v *deploy.Query) bool { return v != nil && v.Home != in.Record.Home }
	return in.Sink != nil && in.Sink.Options["connector"] == "file" && (elsewhere(in.Successor) || slices.ContainsFunc(in.Record.Versions(), elsewhere))
}

func cannotRun(v *deploy.Query) bool {
	_, err := plan.Load(v.Definition)
	return err != nil
}
