package home

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

// ReportInterval is how often a node that has work looks for reports that are due.
const ReportInterval = time.Second

// LoadReport is what a query's tasks on one node carry, and what they are short of. A node sends it to the query's home
// while a source is held back, when one has paused, when a free task is due for review, and when it is asked.
type LoadReport struct {
	Query      string             `json:"query"`
	Shortfalls []source.Shortfall `json:"shortfalls,omitempty"`
	Free       []merge.Report     `json:"free,omitempty"`
	// Uplink is the node's budget in bytes a second, if it has one.
	Uplink float64 `json:"uplink,omitempty"`
	// Paused is a source that waits for the answer, and will shed unless a task moves.
	Paused *source.Shortfall `json:"paused,omitempty"`
}

// HeldBack reports whether a source is, for want of something that a move might give it.
func (r LoadReport) HeldBack() bool {
	return slices.ContainsFunc(r.Shortfalls, func(s source.Shortfall) bool { return s.Lasting && holds(s) })
}

// Busy reports whether the report may fall due though the tasks do no more work.
func (r LoadReport) Busy() bool {
	return len(r.Shortfalls) > 0 || slices.ContainsFunc(r.Free, func(free merge.Report) bool { return !free.Stopped && traffic(free) >= idleRate })
}

func received(report merge.Report) (rate float64) {
	for _, flow := range report.Received {
		rate += flow.Rate
	}
	return rate
}

func traffic(report merge.Report) float64 { return received(report) + report.Sent.Rate }
