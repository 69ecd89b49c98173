// Package reporting puts the status together from what each node reports of itself. It does no I/O.
package reporting

import (
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/merge"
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
	// Changes has, for each query that has been changed, one more than the version that the node runs.
	Changes map[string]int `json:"changes,omitempty"`
	// Draining has, for each replaced query with its home here, the nodes that it has yet to finish with.
	Draining map[string][]string `json:"draining,omitempty"`
	// Authority is the term of the authority that the node obeys, once it has all the records that this signed.
	Authority uint64 `json:"authority,omitempty"`
	// Clone is the latest copy of the node that was refused.
	Clone *status.Clone `json:"clone,omitempty"`
	// Retiring says what the node waits for before it leaves, if it is being retired.
	Retiring []string `json:"retiring,omitempty"`
	// Stale is set on the last report of a node that no longer answers.
	Stale bool `json:"-"`
}

// QueryReport is what runs of one query on one node.
type QueryReport struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Replaced is set on an earlier version, which runs until a cut-over.
	Replaced bool            `json:"replaced,omitempty"`
	Local    bool            `json:"local,omitempty"`
	Sources  []source.Report `json:"sources,omitempty"`
	Merges   []merge.Report  `json:"merges,omitempty"`
	Home     *HomeReport     `json:"home,omitempty"`
	// Stall says why it cannot start: an extension is missing or broken, a lookup table has not come, or the disk is full.
	Stall string `json:"stall,omitempty"`
	// Stale says which lookup table is on its way, while the query runs on with an earlier one.
	Stale string `json:"stale,omitempty"`
}

// AdHoc reports whether the query lasts only as long as the command that asked it.
func (q *QueryReport) AdHoc() bool { return strings.HasPrefix(q.ID, deploy.AdHocPrefix) }

func (q QueryReport) source(id string) (source.Report, bool) {
	i := slices.IndexFunc(q.Sources, func(s source.Report) bool { return s.Task == id })
	if i < 0 {
		return source.Report{}, false
	}
	return q.Sources[i], true
}

// RunningMerges leaves out the merges and joins that have ended or moved away.
func (q *QueryReport) RunningMerges() []merge.Report {
	return slices.DeleteFunc(slices.Clone(q.Merges), func(f merge.Report) bool { return f.Stopped })
}

// HomeReport is what only a query's home knows.
type HomeReport struct {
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

// Hidden stands for text that may quote data or a query.
const Hidden = "ask an admin node for the details"

// Redact hides what only an admin may see.
func (q *QueryReport) Redact() {
	hide := func(text *string) {
		if *text != "" {
			*text = Hidden
		}
	}
	hide(&q.Stall)
	hide(&q.Stale)
	hideNotes := func(notes *[]string) {
		if len(*notes) > 0 {
			*notes = []string{"bad rows and warnings are not shown here: " + Hidden}
		}
	}
	for i := range q.Sources {
		s := &q.Sources[i]
		hideNotes(&s.Notes)
		for _, text := range []*string{&s.Condition.Detail, &s.Warning.Text, &s.Loss.Text, &s.Repeat.Text} {
			hide(text)
		}
	}
	if report := q.Home; report != nil {
		report.EdgeSteps, report.RootSteps = nil, nil
		hideNotes(&report.Sink.Notes)
		hide(&report.Sink.Failure)
		hide(&report.Sink.Trouble)
		hide(&report.Predecessor)
	}
}
