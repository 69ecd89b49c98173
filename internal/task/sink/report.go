package sink

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// Report is a sink task's part of the status.
type Report struct {
	// Counters is what the sources had counted as of the last commit, and Own what was counted after them.
	Counters protocol.Counters `json:"counters"`
	Own      protocol.Counters `json:"own"`
	// Emitted is the rows that the target has taken. Queued ones are committed, and have waited for it for Lag.
	Emitted  int64         `json:"emitted"`
	Queued   int64         `json:"queued,omitempty"`
	Lag      time.Duration `json:"lag,omitempty"`
	Repeated int64         `json:"repeated,omitempty"`
	// Spooled is how many of the rows being written are still in their sources' spools, and queued there too.
	Spooled int64 `json:"spooled,omitempty"`
	// Stuck is for how long the target has taken none of the queued rows.
	Stuck time.Duration `json:"stuck,omitempty"`
	// Recent is the latest part of Own, with the results as Read. Loss and Repeat are set while they are recent.
	Recent protocol.Counters `json:"recent,omitzero"`
	Loss   protocol.Incident `json:"loss,omitzero"`
	Repeat protocol.Incident `json:"repeat,omitzero"`
	// Misses has the sources that have missed max_wait, by task id.
	Misses map[string]protocol.Miss `json:"misses,omitempty"`
	// Term is the number of the home's.
	Term int64 `json:"term,omitempty"`
	// Watermark is how far results are complete.
	Watermark int64 `json:"watermark"`
	// Until is the latest cut-over at which the query ends, once there is one.
	Until *int64 `json:"until,omitempty"`
	// Follows is set until it has heard the last from its earlier version.
	Follows bool `json:"follows,omitempty"`
	// Absent lists the inputs that have not answered, and Greeted the layout version that all the others run under.
	Absent  []string `json:"absent,omitempty"`
	Greeted uint64   `json:"greeted"`
	// Pressed is set when a source's spool is filling and only a layout without combiners can help.
	Pressed bool `json:"pressed,omitempty"`
	// Oversize says so if a root has stopped because its state is too large.
	Oversize string   `json:"-"`
	Notes    []string `json:"notes,omitempty"`
	Trouble  string   `json:"trouble,omitempty"`
	Finished bool     `json:"finished,omitempty"`
	Failure  string   `json:"failure,omitempty"`

	committedAt, takenAt time.Time
	history              task.History
}

// results is what the history follows.
func (r *Report) results() protocol.Counters {
	return protocol.Counters{Read: r.Emitted + r.Queued + r.Own.Errors, Errors: r.Own.Errors}
}

// Report says how the sink is doing. The channel closes when that changes.
func (s *Task) Report() (Report, <-chan struct{}) {
	report, changed := s.progress.Watch()
	now := time.Now()
	report.Trouble, report.Recent = s.trouble.Get(), report.history.Growth(now, report.results())
	report.Loss, report.Repeat = report.Loss.Within(now, task.IncidentSpan), report.Repeat.Within(now, task.IncidentSpan)
	if report.Queued > 0 && !report.committedAt.IsZero() {
		report.Lag = now.Sub(report.committedAt)
		report.Stuck = min(report.Lag, now.Sub(report.takenAt))
	}
	return report, changed
}

func (s *Task) note(notes ...string) {
	if len(notes) > 0 {
		s.progress.Update(func(r *Report) { r.Notes = protocol.AddNotes(r.Notes, notes...) })
	}
}

// publish brings the report up to date. The caller holds mu.
func (s *Task) publish() {
	var absent []string
	state := s.machine.State()
	counters, oversize, missed := state.Departed, "", protocol.Misses{}
	own, watermark := state.Retired, batch.MaxTime
	if state.Earlier != nil {
		own.Late += state.Earlier.Late
	}
	for _, t := range s.machine.Producers() {
		if t.StandbyOf != "" {
			continue
		}
		c := state.Cut(t.ID)
		counters, own, watermark = counters.Plus(c.Counters), own.Plus(c.Own), min(watermark, c.Watermark)
		// Roots that share the keys have the same sources, and each counts its own late rows.
		for id, m := range c.Misses {
			m.Late, m.Spans = m.Late+missed[id].Late, nil
			missed[id] = m
		}
		if link, greeted := s.machine.LinkTo(t.ID); !c.Ended && !greeted {
			absent = append(absent, t.ID)
		} else if in := s.inputs[link]; in != nil {
			oversize = cmp.Or(oversize, in.oversize)
		}
	}
	s.progress.Update(func(r *Report) {
		now := time.Now()
		r.history, r.Queued, r.Spooled = r.history.Note(now, r.results()), 0, 0
		if state.Pending != nil {
			r.Queued, r.committedAt = state.Pending.Rows-s.taken.Taken, state.Pending.At
			if s.query.Kind == plan.Stateless {
				r.Spooled = state.Pending.Rows
			}
		}
		if state.Emitted-r.Queued > r.Emitted {
			r.takenAt = now
		}
		r.Counters, r.Own, r.Emitted, r.Watermark, r.Misses = counters, own, state.Emitted-r.Queued, watermark, missed
		r.Repeated, r.Loss, r.Repeat = state.Repeated+s.taken.Repeated, state.Loss, state.Repeat
		if r.Follows = state.Earlier != nil && !state.Earlier.Done; len(state.Ends) > 0 {
			r.Until = new(slices.Max(slices.Collect(maps.Values(state.Ends))))
		}
		r.Term = state.Term.Number
		if s.taken.Repeated > 0 {
			r.Repeat = protocol.SentAgain(now)
		}
		r.Absent, r.Greeted, r.Oversize = absent, s.machine.Layout().Version, oversize
	})
}

// Await waits until the tasks of a layout version are in place, or ctx ends.
func (s *Task) Await(ctx context.Context, version uint64, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.until(ctx, func(r Report) bool { return r.Finished || r.Greeted >= version && len(r.Absent) == 0 })
}

// AwaitLayout waits until there is a layout.
func (s *Task) AwaitLayout(ctx context.Context) error {
	return s.until(ctx, func(r Report) bool { return r.Greeted > 0 })
}

// until looks at each report until something holds, or ctx ends.
func (s *Task) until(ctx context.Context, holds func(Report) bool) error {
	for {
		report, changed := s.Report()
		if holds(report) {
			return nil
		}
		if !wake.Wait(ctx, changed, wake.Never) {
			return ctx.Err()
		}
	}
}
