package task

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/store"
)

// waitingUnits is how many units may wait for the sink before its inputs are held back.
const waitingUnits = 8

// SinkConfig describes a sink task.
type SinkConfig struct {
	// LogName names its durable log, and starts the names of its lanes' logs.
	LogName string
	// Open is tried until it succeeds.
	Open func() (connector.Sink, error)
	// Impatient makes the query fail when its target does, for a query that somebody is waiting on.
	Impatient bool
	// Closed says that no source will be added, so the query is over once it has none.
	Closed bool
	// Retired is set for a replaced query. Its target may be its successor's by now, so it is opened only for rows.
	Retired bool
	// Sign vouches for a layout as the query's home.
	Sign func(layout []byte) []byte
	// Observe, if set, sees the rows once they are written.
	Observe func(*batch.Batch)
}

// Sink is the task that commits a query's results and writes them out. It also keeps the query's layout.
type Sink struct {
	host   *Host
	query  *Query
	config SinkConfig
	log    *slog.Logger
	store  *store.Log

	units chan arrivedUnit
	// arranged wakes the writer after a change of layout, which may have taken away the last input that it waits for.
	arranged chan struct{}
	progress watched[SinkReport]
	trouble  watched[string]
	// attempts is as it was stored when the sink opened.
	attempts attempts

	// mu orders commits and changes of layout. It is not held while rows are written out.
	mu      sync.Mutex
	ledger  ledger
	taken   connector.Progress // of the pending delivery
	stored  storedLayout
	signed  SignedLayout
	lanes   map[string]*lane
	running context.Context // nil unless Run is under way
	workers sync.WaitGroup
}

// storedLayout is a layout, and what its planner wants remembered with it.
type storedLayout struct {
	Layout *Layout         `json:"layout"`
	Memo   json.RawMessage `json:"memo,omitempty"`
}

// SinkReport is a sink task's part of the status.
type SinkReport struct {
	// Counters is what the sources had counted as of the last commit, and Own what was counted after them.
	Counters Counters `json:"counters"`
	Own      Counters `json:"own"`
	// Emitted is the rows that the target has taken. Queued ones are committed, and have waited for it for Lag.
	Emitted  int64         `json:"emitted"`
	Queued   int64         `json:"queued,omitempty"`
	Lag      time.Duration `json:"lag,omitempty"`
	Repeated int64         `json:"repeated,omitempty"`
	// Recent is the latest part of Own, with the results as Read. Loss and Repeat are set while they are recent.
	Recent Counters `json:"recent,omitzero"`
	Loss   Incident `json:"loss,omitzero"`
	Repeat Incident `json:"repeat,omitzero"`
	// Misses has the sources that have missed max_wait, by task id.
	Misses map[string]Miss `json:"misses,omitempty"`
	// Watermark is how far results are complete.
	Watermark int64 `json:"watermark"`
	// Absent lists the inputs that have not answered, and Greeted the layout version that all the others run under.
	Absent  []string `json:"absent,omitempty"`
	Greeted uint64   `json:"greeted"`
	// Pressed is set when a source's spool is filling and only a layout without hubs can help.
	Pressed bool `json:"pressed,omitempty"`
	// Oversize says so if a root has stopped because its state is too large.
	Oversize string   `json:"-"`
	Notes    []string `json:"notes,omitempty"`
	Trouble  string   `json:"trouble,omitempty"`
	Finished bool     `json:"finished,omitempty"`
	Failure  string   `json:"failure,omitempty"`

	committedAt time.Time
	history     history
}

// results is what the history follows.
func (r *SinkReport) results() Counters {
	return Counters{Read: r.Emitted + r.Queued + r.Own.Errors, Errors: r.Own.Errors}
}

// OpenSink recovers a sink task from its log.
func (h *Host) OpenSink(q *Query, config SinkConfig) (*Sink, error) {
	log, err := h.Store.Log(config.LogName)
	if err != nil {
		return nil, err
	}
	s := &Sink{
		host: h, query: q, config: config, log: h.Log.With("query", q.Name, "task", SinkID), store: log,
		units: make(chan arrivedUnit, waitingUnits), lanes: map[string]*lane{}, stored: storedLayout{Layout: new(Layout)},
		arranged: make(chan struct{}, 1),
	}
	entry, found, err := log.Last(commitRecord)
	if found {
		s.ledger, err = decodeLedger(entry.Data)
	}
	if err == nil {
		if entry, found, err = log.Last(layoutRecord); found {
			err = json.Unmarshal(entry.Data, &s.stored)
		}
	}
	if err == nil {
		s.attempts, err = s.storedAttempts()
	}
	if s.ledger.Pending != nil && s.attempts.Delivery == s.ledger.Deliveries {
		s.taken = s.attempts.Progress
	}
	if err == nil {
		err = s.sign()
	}
	if err != nil {
		return nil, fmt.Errorf("recover the sink of %s: %w", q.Name, err)
	}
	if log.Damaged() {
		s.note(h.Node + ": the sink's log was damaged; if that was not a write cut short by a crash, rows may be repeated or missing")
	}
	s.publish()
	s.progress.update(func(r *SinkReport) { r.history = nil }) // what was recovered is not recent
	return s, nil
}

func (s *Sink) sign() error {
	encoded, err := json.Marshal(s.stored.Layout)
	s.signed = SignedLayout{Home: s.host.Node, JSON: encoded, Signature: s.config.Sign(encoded)}
	return err
}

// Run commits and writes results until the query finishes or fails, or ctx ends.
func (s *Sink) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	s.running = ctx
	s.startLanes()
	s.mu.Unlock()

	err := s.write(ctx)
	interrupted := ctx.Err() != nil

	s.mu.Lock()
	s.running = nil
	s.mu.Unlock()
	cancel()
	s.workers.Wait()
	if interrupted {
		return
	}
	if err != nil {
		s.log.Error("the query has failed", "error", err)
	}
	s.progress.update(func(r *SinkReport) {
		if r.Finished = err == nil; err != nil {
			r.Failure = err.Error()
		}
	})
}

// Report says how the sink is doing. The channel closes when that changes.
func (s *Sink) Report() (SinkReport, <-chan struct{}) {
	report, changed := s.progress.watch()
	now := time.Now()
	report.Trouble, report.Recent = s.trouble.get(), report.history.growth(now, report.results())
	report.Loss, report.Repeat = report.Loss.within(now, IncidentSpan), report.Repeat.within(now, IncidentSpan)
	if report.Queued > 0 && !report.committedAt.IsZero() {
		report.Lag = now.Sub(report.committedAt)
	}
	return report, changed
}

// Layout returns the stored layout, which has version 0 before the first, and the memo stored with it.
func (s *Sink) Layout() (*Layout, json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored.Layout, s.stored.Memo
}

// Arrange stores a new layout, which it takes over, and rebuilds the tasks that differ. No commit comes between
// choosing where new sources start and stopping the tasks that do not know them.
func (s *Sink) Arrange(next *Layout, memo json.RawMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.stored.Layout
	if !next.succeed(old, s.joiningWatermark()) {
		next = old
	}
	accounts, stored := s.ledger.clone(), storedLayout{Layout: next, Memo: memo}
	accounts.Pending = s.ledger.Pending
	if err := accounts.shareCut(old, next); err != nil {
		return err
	}
	notes := accounts.retireInputs(time.Now(), old, next)
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	records := []store.Record{{Kind: layoutRecord, Data: data}}
	// Most layouts leave the accounts as they are, and one record needs no atomic batch.
	if accounts.Retired != s.ledger.Retired || !maps.EqualFunc(accounts.Cuts, s.ledger.Cuts, cut.equal) {
		commit, err := accounts.encode()
		if err != nil {
			return err
		}
		records = slices.Insert(records, 0, store.Record{Kind: commitRecord, Data: commit})
	}
	seq, err := s.store.Append(records...)
	if err != nil {
		return err
	}
	s.ledger, s.stored = accounts, stored
	if err := s.sign(); err != nil {
		return err
	}
	s.note(notes...)
	s.startLanes()
	s.publish()
	select {
	case s.arranged <- struct{}{}:
	default:
	}
	return s.store.Trim(layoutRecord, seq)
}

// CanSplit reports whether a root's keys can be shared out now. A snapshot holds them all, so it stands in the way.
func (s *Sink) CanSplit(root string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.cut(root).Snapshot == 0
}

// joiningWatermark is where a new source must start: windows before it have been emitted without its rows.
func (s *Sink) joiningWatermark() *int64 {
	var latest *int64
	for _, t := range s.stored.Layout.Tasks {
		if w := s.ledger.cut(t.ID).Watermark; t.Free() && w != batch.MinTime && (latest == nil || w > *latest) {
			latest = &w
		}
	}
	return latest
}

func (s *Sink) note(notes ...string) {
	if len(notes) > 0 {
		s.progress.update(func(r *SinkReport) { r.Notes = addNotes(r.Notes, notes...) })
	}
}

// inputs returns the tasks that feed the sink. The caller holds mu.
func (s *Sink) inputs() []Task {
	layout := s.stored.Layout
	sink, _ := layout.Find(SinkID)
	return slices.DeleteFunc(slices.Clone(layout.Tasks), func(t Task) bool { return !slices.Contains(sink.Inputs, t.ID) })
}

// publish brings the report up to date. The caller holds mu.
func (s *Sink) publish() {
	var absent []string
	counters, oversize, missed := s.ledger.Departed, "", misses{}
	own, watermark := s.ledger.Retired, batch.MaxTime
	for _, t := range s.inputs() {
		if t.StandbyOf != "" {
			continue
		}
		c := s.ledger.cut(t.ID)
		counters, own, watermark = counters.Plus(c.Counters), own.Plus(c.Own), min(watermark, c.Watermark)
		// Roots that share the keys have the same sources, and each counts its own late rows.
		for id, m := range c.Misses {
			m.Late, m.Spans = m.Late+missed[id].Late, nil
			missed[id] = m
		}
		if l := s.lanes[t.ID]; !c.Ended && (l == nil || !l.greeted) {
			absent = append(absent, t.ID)
		} else if l != nil {
			oversize = cmp.Or(oversize, l.oversize)
		}
	}
	s.progress.update(func(r *SinkReport) {
		now, l := time.Now(), &s.ledger
		r.history, r.Queued = r.history.note(now, r.results()), 0
		if l.Pending != nil {
			r.Queued, r.committedAt = l.Pending.Rows-s.taken.Taken, l.Pending.At
		}
		r.Counters, r.Own, r.Emitted, r.Watermark, r.Misses = counters, own, l.Emitted-r.Queued, watermark, missed
		r.Repeated, r.Loss, r.Repeat = l.Repeated+s.taken.Repeated, l.Loss, l.Repeat
		if s.taken.Repeated > 0 {
			r.Repeat = repeatedNow(now)
		}
		r.Absent, r.Greeted, r.Oversize = absent, s.stored.Layout.Version, oversize
	})
}

// complete reports whether the query has nothing more to emit. The caller holds mu.
func (s *Sink) complete() bool {
	if s.query.Limit >= 0 && s.ledger.Emitted >= s.query.Limit {
		return true
	}
	if layout := s.stored.Layout; len(layout.Sources()) == 0 {
		return s.config.Closed && layout.Version > 0
	}
	return !slices.ContainsFunc(s.inputs(), func(t Task) bool { return t.StandbyOf == "" && !s.ledger.cut(t.ID).Ended })
}

// Await waits until the tasks of a layout version are in place, or ctx ends.
func (s *Sink) Await(ctx context.Context, version uint64, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		report, changed := s.Report()
		if report.Finished || report.Greeted >= version && len(report.Absent) == 0 {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
