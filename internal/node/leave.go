package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/wake"
)

// leavePatience is how long a node that is leaving waits for one answer.
const leavePatience = 10 * time.Second

// ErrRetired is returned for the data folder of a node that has been retired.
var ErrRetired = errors.New("this node was retired: to come back, join again with an empty data folder")

// retirement is this node's own.
type retirement struct {
	waits atomic.Pointer[[]string]
	done  chan struct{}
}

// Retired closes once the node has been retired. It must then be closed.
func (n *Node) Retired() <-chan struct{} { return n.retirement.done }

// followRetirement has the node leave if it is asked to. That may have to wait for days, so it looks ever less often.
func (n *Node) followRetirement() {
	pause := 20 * time.Millisecond
	for {
		changed, next := n.catalog.Changed(), wake.Never
		if n.wasRetired(n.identity.ID()) {
			n.log.Info("this node is retired")
			close(n.retirement.done)
			return
		}
		if n.retiring(n.name) {
			n.tryToLeave()
			pause = min(pause*11/10, houseKeeping)
			next = pause
		}
		if !wake.Wait(n.ctx, changed, next) {
			return
		}
	}
}

func (n *Node) tryToLeave() {
	n.readers.StopFeeds()
	request := leaveRequest{Definitions: n.digestDefinitions(), Latest: map[string]int64{}}
	running := n.running()
	endSources(running)
	waits := n.deploymentWaits(running)
	for _, in := range running {
		if what := in.handOverWait(); what != "" && !slices.Contains(waits, what) {
			waits = append(waits, what)
		}
		in.noteLatest(request.Latest)
	}
	if len(waits) > 0 {
		n.retirement.waits.Store(&waits)
		return
	}
	n.retirement.waits.Store(&[]string{"an admin node to let it go"})
	request.Report = n.Report(true)
	for _, m := range n.members.Members() {
		if m.Admin && m.Name != n.name && m.State == membership.Alive {
			// Its revocation usually ends the connection before the answer comes.
			if _, err := ask[struct{}](n, m.Name, leaveCall, request); err != nil {
				n.log.Debug("cannot leave yet", "admin", m.Name, "error", err)
			}
		}
	}
}

func ask[Reply, Request any](n *Node, to, method string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(n.ctx, leavePatience)
	defer cancel()
	return call[Reply](ctx, n, to, method, request)
}

// endSources has the sources leave. A query of late rows goes on until no others' rows can miss max_wait any more.
func endSources(running []*instance) {
	mayMiss := slices.ContainsFunc(running, func(in *instance) bool { return in.Options.MaxWait > 0 && !in.readsLate() && in.sourcesWait() != "" })
	for _, in := range running {
		if in.Record.Producer != nil || mayMiss && in.readsLate() {
			continue // a consumer ends when its producer does
		}
		for _, source := range in.openSources() {
			source.Leave()
		}
	}
}

func (in *instance) readsLate() bool {
	for i := range in.Plan.Inputs {
		if in.Plan.LateRule(i) != nil {
			return true
		}
	}
	return false
}

// deploymentWaits says why the instances may not be all that hold something here.
func (n *Node) deploymentWaits(running []*instance) []string {
	var assigned []*deploy.Assignment
	for _, in := range running {
		assigned = append(assigned, in.Assignment)
	}
	wanted := deploy.For(n.self(), n.definitions())
	_, changed := wanted.Diff(assigned)
	missing := slices.ContainsFunc(wanted.Queries, func(w *deploy.Assignment) bool {
		return !slices.ContainsFunc(assigned, func(a *deploy.Assignment) bool { return a.Record.ID == w.Record.ID })
	})
	if missing || len(changed) > 0 || !n.understandsAll() {
		return []string{"every query to run on it"}
	}
	return nil
}

// title names the query to a user, who has not named a producer.
func (in *instance) title() string {
	if in.Record.Produces() {
		return "the shared work"
	}
	return in.Record.Name
}

// handOverWait says what a query has yet to do before it can do without this node, if anything.
func (in *instance) handOverWait() string {
	n, name := in.node, in.title()
	orphaned := !in.Record.Local() && in.Record.OrphanedBy(n.members.Member(in.Record.Home))
	if in.dormant() || in.Retired && orphaned {
		return ""
	}
	if what := in.sourcesWait(); what != "" {
		return what
	}
	if in.Home == n.name {
		return in.homeWait()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.merges) > 0 && home.HasFreeRoot(in.Plan) {
		return "the tasks of " + name + " to move"
	}
	return ""
}

func (in *instance) sourcesWait() string {
	n, name := in.node, in.title()
	handedOver, reading, rows := true, false, int64(0)
	for i, input := range in.Plan.Inputs {
		slot := in.slot(i)
		if source := slot.ready(); source != nil {
			report := source.Report(time.Now())
			handedOver, reading, rows = handedOver && source.HandedOver(), reading || !report.Ended, rows+report.Counters.Read
		} else if joins := input.Source.Endless && !in.Record.Closed && !in.Retired && deploy.ReadsOn(in.Plan, i, n.self()); slot != nil || joins {
			handedOver, reading = false, true
		}
	}
	if handedOver || !reading && rows == 0 {
		return ""
	}
	switch need, err := ask[homeNeed](n, in.Home, needCall, in.Record.ID); {
	case err != nil:
		return fmt.Sprintf("%s, the home of %s, to answer", in.Record.Home, name)
	case need == needsNothing:
		return ""
	case need == needsRepair:
		return name + ", which has failed, to be replaced or removed"
	case need == needsCutOver:
		return name + " to reach its cut-over"
	case reading:
		return name + " to read the last of its input"
	}
	return "the last rows of " + name + " to be delivered"
}

// homeWait is handOverWait for a query whose sink is here.
func (in *instance) homeWait() string {
	name, running := in.title(), in.home.Load()
	if in.Record.Local() || in.Record.AdHoc() {
		if running != nil && !running.Sink.Settled() {
			return "the last results of " + name + " to be written"
		}
		return ""
	}
	if need := in.need(in.node.name); need != needsNothing && len(in.Successors) > 0 {
		return name + " to reach its cut-over"
	} else if need != needsNothing {
		return name + " to leave it, as its home"
	}
	// The next version asks this one where to begin.
	for _, next := range in.Successors {
		if need, err := ask[homeNeed](in.node, next.Stateful().Home, needCall, next.Stateful().ID); err != nil || need == needsCutOver {
			return "the next version of " + name + " to begin"
		}
	}
	return ""
}

// homeNeed is what a query's home says to a node that is leaving.
type homeNeed string

const (
	needsNothing homeNeed = "nothing"
	needsRows    homeNeed = "rows"
	needsCutOver homeNeed = "cut-over"
	needsRepair  homeNeed = "repair"
)

func (n *Node) needHere(_ context.Context, from, id string) (homeNeed, error) {
	in := n.instanceOf(id, n.name)
	if in == nil && strings.HasPrefix(id, deploy.AdHocPrefix) {
		return needsNothing, nil
	} else if in == nil {
		return "", errors.New("it is not the query's home")
	}
	return in.need(from), nil
}

func (in *instance) need(node string) homeNeed {
	running := in.home.Load()
	switch {
	case in.homeFailure.Load() != nil:
		return needsRepair
	case running == nil && in.Record.Overlaps:
		return needsCutOver
	case running == nil:
		return needsRows
	}
	switch report, _ := running.Sink.Report(); {
	case report.Finished, report.Failure != "" && in.Retired, node != in.Home && running.Sink.HasEnded(node):
		return needsNothing
	case report.Failure != "":
		return needsRepair
	case report.Follows && in.Record.Overlaps:
		return needsCutOver
	}
	return needsRows
}

// noteLatest raises the greatest event time that has been read of each source.
func (in *instance) noteLatest(bySource map[string]int64) {
	for i, input := range in.Plan.Inputs {
		source, key := in.slot(i).ready(), deploy.Key(input.Source.Name)
		if source == nil || source.Position().Latest == batch.MinTime {
			continue
		}
		if before, known := bySource[key]; !known || source.Position().Latest > before {
			bySource[key] = source.Position().Latest
		}
	}
}
