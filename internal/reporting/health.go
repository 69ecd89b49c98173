package reporting

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/task/sink"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	// One bad row in this many is tolerated.
	toleratedRows = 1000
	// Results are no longer fresh after staleAfter, and not being delivered after stuckAfter, which outlasts the default idle_timeout.
	staleAfter = 5 * time.Second
	stuckAfter = 70 * time.Second
	// maxListed bounds a query's reasons and its problems.
	maxListed = 20
)

// finding is one reason why a query is not ok. Its cause stays the same while the figures in its text change.
type finding struct{ cause, text string }

// blind reports whether a source cannot see its input.
func blind(s source.Report) bool {
	return slices.Contains([]string{reader.Missing, reader.Unreadable, reader.Disconnected, "failing", "failed"}, s.Condition.State)
}

// pausing reports whether a source keeps up with its input, and would let time pass before results count as stuck.
func pausing(s source.Report) bool {
	return !blind(s) && max(s.Lag, s.Age) <= staleAfter && s.Condition.IdleTimeout > 0 && s.Condition.IdleTimeout < stuckAfter
}

// useless reports whether none of the recent rows could count.
func useless(recent protocol.Counters) bool {
	return recent.Read > 0 && recent.Rejected+recent.Errors+recent.Late >= recent.Read
}

func sourceFindings(s source.Report) (found []finding) {
	if c := s.Condition; blind(s) || c.State == reader.Throttled && c.Detail != "" {
		found = append(found, finding{c.State, because("its source is "+c.State, c.Detail)})
	}
	found = append(found, rowFindings(s.Recent, "rows")...)
	if s.Warning.Happened() {
		found = append(found, finding{"warning", because("its input needs attention", s.Warning.Text)})
	}
	found = append(found, incidentFindings(s.Loss, s.Repeat)...)
	if lag := max(s.Lag, s.Age); lag > staleAfter {
		found = append(found, finding{"lag", fmt.Sprintf("its rows have been waiting for %s", lag.Round(time.Second))})
	}
	return found
}

// lastingFindings are those that hold whatever has become of a source since its report.
func lastingFindings(s source.Report, now time.Time) []finding {
	return incidentFindings(s.Loss.Within(now, task.IncidentSpan), s.Repeat.Within(now, task.IncidentSpan))
}

func sinkFindings(s sink.Report) []finding {
	found := slices.Concat(rowFindings(s.Recent, "results"), incidentFindings(s.Loss, s.Repeat))
	if s.Lag > staleAfter && s.Trouble == "" {
		found = append(found, finding{"lag", fmt.Sprintf("results have been waiting for the sink for %s", s.Lag.Round(time.Second))})
	}
	return found
}

func rowFindings(recent protocol.Counters, noun string) []finding {
	if recent.Dropped()*toleratedRows <= recent.Read {
		return nil
	}
	var parts []string
	for i, n := range []int64{recent.Rejected, recent.Errors, recent.Late, recent.Shed} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", [...]string{"rejected", "failed in an expression", "late", "shed"}[i]))
		}
	}
	text := fmt.Sprintf("of %d %s in the last 5 minutes, %s", recent.Read, noun, strings.Join(parts, ", "))
	return []finding{{fmt.Sprint("rows", useless(recent)), text}}
}

func incidentFindings(loss, repeat protocol.Incident) (found []finding) {
	for i, incident := range []protocol.Incident{loss, repeat} {
		if what := [...]string{"rows were lost", "rows may have been repeated"}[i]; incident.Happened() {
			found = append(found, finding{what, because(what+" at "+incident.At.Format(time.RFC3339), incident.Text)})
		}
	}
	return found
}

func because(effect, cause string) string {
	if cause == "" {
		return effect
	}
	return effect + ": " + cause
}

// Digest is equal for two reports of a node that give every query the same health.
func (r *Report) Digest(now time.Time) string {
	var text strings.Builder
	fmt.Fprintln(&text, slices.Sorted(maps.Keys(r.Faults)))
	for _, q := range r.Queries {
		if q.AdHoc() {
			continue
		}
		fmt.Fprintln(&text, q.ID, q.Stall != "", q.Stale != "")
		var found []finding
		for _, s := range q.Sources {
			fmt.Fprintln(&text, s.Task, s.Ended, s.Recent.Read > 0)
			found = append(found, sourceFindings(s)...)
		}
		for _, f := range q.RunningMerges() {
			fmt.Fprintln(&text, f.Task, f.WaitingFor, f.Waited > stuckAfter)
		}
		if h := q.Home; h != nil {
			fmt.Fprintln(&text, h.Sink.Greeted, h.Sink.Absent, h.Sink.Finished, h.Sink.Failure != "", h.Sink.Trouble != "", h.Sink.Stuck > stuckAfter, h.Predecessor != "")
			for _, t := range h.Tasks {
				fmt.Fprintln(&text, t.ID, missed(h.Sink.Misses[t.ID], now))
			}
			found = append(found, sinkFindings(h.Sink)...)
		}
		for _, f := range found {
			fmt.Fprintln(&text, f.cause)
		}
	}
	return text.String()
}

// missed reports whether results are going out without a source, or lately have.
func missed(m protocol.Miss, now time.Time) bool {
	return m.Behind() || now.Sub(m.At) < task.RecentSpan
}

func worse(a, b string) string {
	if a == status.Failing || b == status.OK {
		return a
	}
	return b
}

// firstOfEach joins lists, without repeats and up to maxListed.
func firstOfEach(lists ...[]string) []string {
	joined := []string{}
	for _, text := range slices.Concat(lists...) {
		if len(joined) < maxListed && !slices.Contains(joined, text) {
			joined = append(joined, text)
		}
	}
	return joined
}
