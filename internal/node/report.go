package node

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

// Report is one node's part of the status. Nothing is sent until somebody asks, so an idle overlay stays quiet.
type Report struct {
	Version string                   `json:"version,omitempty"`
	Sent    int64                    `json:"sent"`
	Load    float64                  `json:"load"`
	Traffic []link.Traffic           `json:"traffic,omitempty"`
	RTTs    map[string]time.Duration `json:"rtts,omitempty"`
	Queries []QueryReport            `json:"queries,omitempty"`
	// Faults says, by the key of its name, why a definition cannot run on the node.
	Faults map[string]string `json:"faults,omitempty"`
	// Stale is set on the last report of a node that no longer answers.
	Stale bool `json:"-"`
}

// QueryReport is what runs of one query on one node.
type QueryReport struct {
	ID      string          `json:"id"`
	Name    string          `json:"name"`
	Local   bool            `json:"local,omitempty"`
	Sources []source.Report `json:"sources,omitempty"`
	Frees   []merge.Report  `json:"frees,omitempty"`
	Head    *HeadReport     `json:"head,omitempty"`
	// Stall says why it cannot start: an extension is missing or broken, or the disk is full.
	Stall string `json:"stall,omitempty"`
}

// AdHoc reports whether the query lasts only as long as the command that asked it.
func (q *QueryReport) AdHoc() bool { return strings.HasPrefix(q.ID, adHocPrefix) }

func (q QueryReport) source(id string) (source.Report, bool) {
	i := slices.IndexFunc(q.Sources, func(s source.Report) bool { return s.Task == id })
	if i < 0 {
		return source.Report{}, false
	}
	return q.Sources[i], true
}

// RunningFrees leaves out the merges and joins that have ended or moved away.
func (q *QueryReport) RunningFrees() []merge.Report {
	return slices.DeleteFunc(slices.Clone(q.Frees), func(f merge.Report) bool { return f.Stopped })
}

// HeadReport is what only a query's home knows.
type HeadReport struct {
	home.Report
	Weight float64 `json:"weight"`
	// Gathers is set if results wait for every source, and HasDeadline if they do so only for max_wait.
	Gathers     bool       `json:"gathers,omitempty"`
	HasDeadline bool       `json:"has_deadline,omitempty"`
	EdgeSteps   [][]string `json:"edge_steps,omitempty"`
	RootSteps   []string   `json:"root_steps,omitempty"`
	SinkStep    string     `json:"sink_step,omitempty"`
	// Predecessor says why the query that this one replaced has not handed over.
	Predecessor string `json:"predecessor,omitempty"`
}

// Report describes the node. Only a trusted reader is given text that may quote data or a query.
func (n *Node) Report(trusted bool) Report {
	now, running := time.Now(), n.running()
	n.tasks.Links.Retire(func(query string) bool {
		return strings.HasPrefix(query, adHocPrefix) && !slices.ContainsFunc(running, func(in *instance) bool { return in.query.Name == query })
	})
	report := Report{Version: n.config.Version, Load: n.tasks.CPU.Load(), Traffic: n.tasks.Links.Traffic(), RTTs: map[string]time.Duration{}}
	report.Sent, _ = n.transport.Traffic()
	report.Faults = maps.Clone(*n.faults.Load())
	for name := range report.Faults {
		if !trusted {
			report.Faults[name] = hidden
		}
	}
	for _, traffic := range report.Traffic {
		if rtt, ok := n.members.RTT(traffic.To); ok {
			report.RTTs[traffic.To] = rtt
		}
	}
	for _, in := range running {
		q := QueryReport{ID: in.query.ID, Name: in.query.Name, Local: in.local, Frees: in.freeReports(now), Head: in.headReport()}
		for _, source := range in.openSources() {
			reported := source.Report(now)
			reported.Shipped = source.Shipped()
			q.Sources = append(q.Sources, reported)
		}
		if q.Stall = in.stalled(); !trusted {
			q.redact()
		}
		if !in.retired && (len(q.Sources)+len(q.Frees) > 0 || q.Head != nil || q.Stall != "") {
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
	if in.home == in.node.name && !in.dormant() && in.head.Load() == nil {
		return true
	}
	opened := len(in.openSources())
	in.mu.Lock()
	defer in.mu.Unlock()
	return opened < len(in.sources)
}

func (in *instance) headReport() *HeadReport {
	if in.home != in.node.name || in.dormant() {
		return nil
	}
	q := in.query
	report := &HeadReport{Weight: q.Tuning().Weight, Gathers: in.gathers(), HasDeadline: q.Tuning().MaxWait > 0, RootSteps: q.RootSteps(), SinkStep: "print"}
	if head := in.head.Load(); head != nil {
		report.Report = head.Report()
	} else {
		report.Sink.Watermark, report.Predecessor = batch.MinTime, in.previous.holdUp()
	}
	if failure := in.headFailure.Load(); failure != nil {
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
	head := in.head.Load()
	if head == nil {
		return in.previous.holdUp()
	}
	if report, _ := head.Sink.Report(); report.Trouble != "" {
		return "the replaced query cannot write its last rows (weir rm drops them): " + report.Trouble
	}
	return ""
}

const hidden = "ask an admin node for the details"

func (q *QueryReport) redact() {
	hide := func(text *string) {
		if *text != "" {
			*text = hidden
		}
	}
	hide(&q.Stall)
	hideNotes := func(notes *[]string) {
		if len(*notes) > 0 {
			*notes = []string{"bad rows and warnings are not shown here: " + hidden}
		}
	}
	for i := range q.Sources {
		s := &q.Sources[i]
		hideNotes(&s.Notes)
		for _, text := range []*string{&s.Condition.Detail, &s.Warning.Text, &s.Loss.Text, &s.Repeat.Text} {
			hide(text)
		}
	}
	if head := q.Head; head != nil {
		head.EdgeSteps, head.RootSteps = nil, nil
		hideNotes(&head.Sink.Notes)
		hide(&head.Sink.Failure)
		hide(&head.Sink.Trouble)
		hide(&head.Predecessor)
	}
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
		if in.home != n.name || in.adHoc || in.isTrunk {
			continue
		}
		progress := Progress{Query: in.query.Name}
		if head := in.head.Load(); head != nil {
			progress.Report, _ = head.Sink.Report()
		} else if failure := in.headFailure.Load(); failure != nil {
			progress.Failure = *failure
		}
		all = append(all, progress)
	}
	return all
}

// Homes returns the nodes at which the applied queries have their sinks, once for each query.
func (n *Node) Homes() []string {
	var homes []string
	for _, d := range n.definitions() {
		if d.Query != nil {
			homes = append(homes, d.Query.homes()...)
		}
	}
	slices.Sort(homes)
	return homes
}
