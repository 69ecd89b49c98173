package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/cutover"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/wake"
)

// This is the old home's part in a change, which package cutover decides. The new home's is in succession.go, and the
// sites' in overlap.go.

const (
	// cutOverPatience is how long one request waits.
	cutOverPatience = 30 * time.Second
	// leastSitePatience keeps a short max_wait from passing over a site that the change is about to reach.
	leastSitePatience = 3 * time.Second
)

// passesOver reports whether the query's results go out without sites that are behind.
func (in *instance) passesOver() bool {
	return in.Options.MaxWait > 0 && home.HasFreeRoot(in.Plan) && !in.Record.Local()
}

// cutOverRule also returns the successors' plans.
func (in *instance) cutOverRule() (rule cutover.Rule, next []*plan.Query, err error) {
	for _, record := range in.Successors {
		q, err := plan.Load(record.Definition)
		if err != nil {
			return rule, nil, err
		}
		next = append(next, q)
	}
	boundaries, err := in.Plan.CutOver(next...)
	rule = cutover.Rule{At: boundaries.At, Apart: !home.HasFreeRoot(in.Plan) && !slices.ContainsFunc(next, home.HasFreeRoot)}
	if !rule.Apart && !in.Record.Local() {
		rule.At = func(missed, watermark int64) int64 { return boundaries.At(max(missed, in.retiredUpTo()), watermark) }
	}
	if in.passesOver() && xslices.All(next, func(q *plan.Query) bool { return q.Options.MaxWait > 0 || !home.HasFreeRoot(q) }) {
		rule.Patience = min(max(in.Options.MaxWait, leastSitePatience), cutOverPatience)
	}
	return rule, next, err
}

// handOver drives the machine that ends the query at its cut-over, until the instance stops.
func (in *instance) handOver(s *sink.Task) {
	rule, next, err := in.cutOverRule()
	if err != nil {
		in.stallOn(fmt.Errorf("it cannot change to its next version: %w", err), time.Time{})
		return
	}
	machine, answers := cutover.New(rule), make(chan cutover.Begun)
	step := func(m cutover.Message) {
		for _, action := range machine.Step(time.Now(), m) {
			in.spawn(func() { in.perform(s, action, answers) })
		}
	}
	for in.ctx.Err() == nil {
		report, progressed := s.Report()
		ready, readied := in.followed.Watch()
		members := in.node.members.Changed()
		if own, _ := in.handover(s); report.Greeted > 0 {
			step(cutover.View{Sites: in.sitesOf(s, next, rule.Apart), Own: own, Earlier: s.Earlier(), Ready: ready, Finished: report.Finished})
		}
		var due <-chan time.Time
		if wait := time.Until(machine.Deadline()); wait > 0 {
			due = time.After(wait)
		}
		select {
		case begun := <-answers:
			step(begun)
		case <-progressed:
		case <-readied:
		case <-members:
		case <-due:
		case <-in.ctx.Done():
		}
	}
}

func (in *instance) handover(s *sink.Task) (h protocol.Handover, draining []string) {
	return s.Handover(in.Retired, in.passesOver() && !in.Retired)
}

// sitesOf returns the nodes that read for the query or its successors. One that has joined for these alone matters only
// if it needs a cut-over of its own.
func (in *instance) sitesOf(s *sink.Task, next []*plan.Query, apart bool) (sites []string) {
	layout, _ := s.Layout()
	for _, t := range layout.Sources() {
		sites = append(sites, t.Node)
	}
	for i := 0; i < len(next) && !in.Record.Local(); i++ {
		for _, site := range in.Successors[i].Initial {
			sites = append(sites, site.Node)
		}
		for _, m := range in.node.members.Members() {
			for input := range next[i].Inputs {
				if apart && m.State == membership.Alive && deploy.ReadsOn(next[i], input, m) {
					sites = append(sites, m.Name)
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(sites)))
}

// perform fails only when the instance stops, and the action is then taken again when it starts.
func (in *instance) perform(s *sink.Task, action cutover.Action, answers chan<- cutover.Begun) {
	switch a := action.(type) {
	case cutover.Ask:
		missed := new(batch.MinTime) // of a site that is revoked
		if insist(in.ctx, in.node, a.Site, beginCall, siteRequest{Query: in.Record.ID, CutOver: a.CutOver}, &missed) == nil && missed != nil {
			select {
			case answers <- cutover.Begun{Site: a.Site, Missed: *missed}:
			case <-in.ctx.Done():
			}
		}
	case cutover.End:
		_ = s.Amend(in.ctx, release.End(a))
	case cutover.Stop:
		report, _ := s.Report()
		request := siteRequest{Query: in.Record.ID, CutOver: protocol.CutOver{At: a.At, Chosen: true, Reached: true}, Misses: protocol.Misses{}}
		for i := range in.Plan.Inputs {
			id := home.SourceNode{Input: i, Node: a.Site}.SourceID(in.Plan)
			request.Misses[id] = report.Misses[id]
		}
		left := protocol.Remainder{Unknown: true} // of a site that is revoked
		if insist(in.ctx, in.node, a.Site, stopCall, request, &left) == nil && in.passesOver() {
			if m, _ := in.node.members.Member(a.Site); in.node.wasRetired(m.ID) {
				left.Unknown = false // the root has had all of its rows
			}
			_ = s.Amend(in.ctx, release.Counted{Site: a.Site, Remainder: left})
		}
	}
}

// insist makes a call until it is answered, the node is revoked, or ctx ends.
func insist[Request, Reply any](ctx context.Context, n *Node, to, method string, request Request, reply *Reply) error {
	for failures := 0; task.Backoff(ctx, failures); failures++ {
		changed := n.members.Changed()
		switch m, _ := n.members.Member(to); m.State {
		case membership.Left:
			return nil
		case membership.Alive:
			asking, cancel := context.WithTimeout(ctx, cutOverPatience)
			answer, err := call[Reply](asking, n, to, method, request)
			if cancel(); err == nil {
				*reply = answer
				return nil
			} else if errors.Is(err, context.DeadlineExceeded) {
				failures = 0
			}
		default:
			wake.Wait(ctx, changed, wake.Never)
			failures = 0
		}
	}
	return ctx.Err()
}
