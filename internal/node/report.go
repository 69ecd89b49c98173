package node

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/sink"
)

// cloneShownFor is how long the status tells of a clone that was refused.
const cloneShownFor = 24 * time.Hour

// Report describes the node. Only a trusted reader is given text that may quote data or a query.
func (n *Node) Report(trusted bool) reporting.Report {
	now, running := time.Now(), n.running()
	n.tasks.Links.Retire(func(query string) bool {
		return strings.HasPrefix(query, deploy.AdHocPrefix) && !slices.ContainsFunc(running, func(in *instance) bool { return in.Record.Name == query })
	})
	report := reporting.Report{Version: n.config.Version, Load: n.tasks.CPU.Load(), Traffic: n.tasks.Links.Traffic(), RTTs: map[string]time.Duration{}, Changes: map[string]int{}, Draining: map[string][]string{}}
	report.Sent, _ = n.transport.Traffic()
	if clone := n.transport.LastClone(); now.Sub(clone.At) < cloneShownFor {
		report.Clone = &status.Clone{RefusedAt: clone.At, From: clone.From}
	}
	if authority := n.catalog.Authority(); authority.Whole {
		report.Authority = authority.Term
	}
	if waits := n.retirement.waits.Load(); waits != nil {
		report.Retiring = *waits
	}
	report.Faults = maps.Clone(*n.faults.Load())
	for name := range report.Faults {
		if !trusted {
			report.Faults[name] = reporting.Hidden
		}
	}
	for _, traffic := range report.Traffic {
		if rtt, ok := n.members.RTT(traffic.To); ok {
			report.RTTs[traffic.To] = rtt
		}
	}
	storeTrouble := n.tasks.Store.Trouble()
	for _, in := range running {
		if r := in.Record; (r.Version > 0 || r.Previous != nil) && len(in.pendingLoans()) == 0 {
			report.Changes[r.ID] = r.Version + 1
		}
		if sites := in.draining(); len(sites) > 0 {
			report.Draining[in.Record.ID] = sites
		}
		q := reporting.QueryReport{ID: in.Record.ID, Name: in.Record.Name, Replaced: in.Successor != nil, Local: in.Record.Local(), Merges: in.mergeReports(now), Home: in.homeReport()}
		for _, source := range in.openSources() {
			reported := source.Report(now)
			reported.Shipped = source.Shipped()
			q.Sources = append(q.Sources, reported)
		}
		q.Stall, q.Stale = in.tableNotes(now)
		if q.Stall = cmp.Or(in.stalled(), storeTrouble, q.Stall); !trusted {
			q.Redact()
		}
		if !in.Retired && (len(q.Sources)+len(q.Merges) > 0 || q.Home != nil || q.Stall != "") {
			report.Queries = append(report.Queries, q)
		}
	}
	return report
}

// awaitRecovery holds reports back until the tasks have opened their logs, since totals would seem to fall without them.
// It waits only so long, because the status must explain a task that cannot open.
func (n *Node) awaitRecovery() {
	defer close(n.recovered)
	deadline := time.Now().Add(reportPatience / 2)
	for slices.ContainsFunc(n.running(), (*instance).opening) && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}

func (in *instance) opening() bool {
	if in.Home == in.node.name && !in.dormant() && in.home.Load() == nil {
		return true
	}
	opened := len(in.openSources())
	in.mu.Lock()
	defer in.mu.Unlock()
	return opened < len(in.sources)
}

func (in *instance) homeReport() *reporting.HomeReport {
	if in.Home != in.node.name || in.dormant() {
		return nil
	}
	q := in.query
	report := &reporting.HomeReport{Weight: q.Tuning().Weight, Gathers: in.gathers(), HasDeadline: q.Tuning().MaxWait > 0, RootSteps: q.RootSteps(), SinkStep: "print"}
	if h := in.home.Load(); h != nil {
		report.Report = h.Report()
	} else {
		report.Sink.Watermark = batch.MinTime
	}
	if report.Sink.Follows {
		report.Predecessor = in.previous.holdUp()
	}
	if failure := in.homeFailure.Load(); failure != nil {
		report.Sink.Failure = *failure
	}
	for i := range q.Inputs {
		report.EdgeSteps = append(report.EdgeSteps, q.EdgeSteps(i))
	}
	if q.Sink != nil {
		report.SinkStep = "write to " + q.Sink.Name
	}
	return report
}

// holdUp says why a replaced query cannot deliver its last rows, if it cannot.
func (in *instance) holdUp() string {
	if in == nil {
		return ""
	}
	if h := in.home.Load(); h != nil {
		if report, _ := h.Sink.Report(); report.Trouble != "" {
			return "the replaced query cannot write its last rows (weir rm drops them): " + report.Trouble
		}
	}
	return in.previous.holdUp()
}

// Progress is how far a query has come, as its home sees it.
type Progress struct {
	Query string
	sink.Report
}

// Progress returns that of each query whose home is this node. It is cheap, and asks no other node.
func (n *Node) Progress() []Progress {
	var all []Progress
	for _, in := range n.running() {
		if in.Home != n.name || in.Record.AdHoc() || in.Record.Produces() {
			continue
		}
		progress := Progress{Query: in.Record.Name}
		if h := in.home.Load(); h != nil {
			progress.Report, _ = h.Sink.Report()
		} else if failure := in.homeFailure.Load(); failure != nil {
			progress.Failure = *failure
		}
		all = append(all, progress)
	}
	return all
}

// Homes returns the nodes at which the applied queries have their sinks, once for each query.
func (n *Node) Homes() []string {
	var homes []string
	for _, record := range n.definitions().Queries() {
		homes = append(homes, record.Homes()...)
	}
	slices.Sort(homes)
	return homes
}
