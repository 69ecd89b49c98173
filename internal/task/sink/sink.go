// Package sink is the task that commits a query's results, writes them to their target, and releases the frames that
// they rest on.
package sink

import (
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
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
)

// waitingUnits is how many units may wait for the sink before its inputs are held back.
const waitingUnits = 8

// Config describes a sink task.
type Config struct {
	// LogName names its durable log, and starts the names of its inputs' logs.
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

// Task is the task that commits a query's results and writes them out. It also keeps the query's layout.
type Task struct {
	host   *task.Host
	query  *task.Query
	config Config
	log    *slog.Logger
	store  *store.Log

	units chan arrivedUnit
	// arranged wakes the writer after a change of layout, which may have taken away the last input that it waits for.
	arranged chan struct{}
	progress task.Watched[Report]
	trouble  task.Watched[string]
	// attempts is as it was stored when the sink opened.
	attempts protocol.Attempts
	alert    func()

	// mu orders commits and changes of layout. It is not held while rows are written out.
	mu      sync.Mutex
	state   protocol.SinkState
	taken   connector.Progress // of the pending delivery
	stored  protocol.StoredLayout
	signed  protocol.SignedLayout
	inputs  map[string]*input
	running context.Context // nil unless Run is under way
	workers sync.WaitGroup
}

// Open recovers a sink task from its log.
func Open(h *task.Host, q *task.Query, config Config) (*Task, error) {
	log, err := h.Store.Log(config.LogName)
	if err != nil {
		return nil, err
	}
	log.UseReserve() // its commits release the spools
	s := &Task{
		host: h, query: q, config: config, log: h.Log.With("query", q.Name, "task", protocol.SinkID), store: log,
		units: make(chan arrivedUnit, waitingUnits), inputs: map[string]*input{}, stored: protocol.StoredLayout{Layout: new(protocol.Layout)},
		arranged: make(chan struct{}, 1), alert: func() {},
	}
	entry, found, err := log.Last(protocol.CommitRecord)
	if found {
		s.state, err = protocol.DecodeSinkState(entry.Data)
	}
	if err == nil {
		if entry, found, err = log.Last(protocol.LayoutRecord); found {
			err = json.Unmarshal(entry.Data, &s.stored)
		}
	}
	if err == nil {
		s.attempts, err = s.storedAttempts()
	}
	if s.state.Pending != nil && s.attempts.Delivery == s.state.Deliveries {
		s.taken = connector.Progress(s.attempts.Progress)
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
	s.progress.Update(func(r *Report) { r.history = nil }) // what was recovered is not recent
	return s, nil
}

func (s *Task) sign() error {
	encoded, err := json.Marshal(s.stored.Layout)
	s.signed = protocol.SignedLayout{Home: s.host.Node, JSON: encoded, Signature: s.config.Sign(encoded)}
	return err
}

// Run commits and writes results until the query finishes or fails, or ctx ends.
func (s *Task) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	s.running = ctx
	s.startInputs()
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
	s.progress.Update(func(r *Report) {
		if r.Finished = err == nil; err != nil {
			r.Failure = err.Error()
		}
	})
}

// OnAlert sets, before Run, what is called when the report becomes Pressed or Oversize.
func (s *Task) OnAlert(alert func()) { s.alert = alert }

// Layout returns the stored layout, which has version 0 before the first, and the memo stored with it.
func (s *Task) Layout() (*protocol.Layout, json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored.Layout, s.stored.Memo
}

// Arrange stores a new layout, which it takes over, and rebuilds the tasks that differ. No commit comes between
// choosing where new sources start and stopping the tasks that do not know them.
func (s *Task) Arrange(next *protocol.Layout, memo json.RawMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.stored.Layout
	if !next.Succeed(old, s.joiningWatermark()) {
		next = old
	}
	accounts, stored := s.state.Clone(), protocol.StoredLayout{Layout: next, Memo: memo}
	accounts.Pending = s.state.Pending
	if err := accounts.ShareCut(old, next); err != nil {
		return err
	}
	notes := accounts.RetireInputs(time.Now(), old, next)
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	records := []store.Record{{Kind: protocol.LayoutRecord, Data: data}}
	// Most layouts leave the accounts as they are, and one record needs no atomic batch.
	if accounts.Retired != s.state.Retired || !maps.EqualFunc(accounts.Cuts, s.state.Cuts, protocol.Cut.Equal) {
		commit, err := accounts.Encode()
		if err != nil {
			return err
		}
		records = slices.Insert(records, 0, store.Record{Kind: protocol.CommitRecord, Data: commit})
	}
	seq, err := s.store.Append(records...)
	if err != nil {
		return err
	}
	s.state, s.stored = accounts, stored
	if err := s.sign(); err != nil {
		return err
	}
	s.note(notes...)
	s.startInputs()
	s.publish()
	select {
	case s.arranged <- struct{}{}:
	default:
	}
	return s.store.Trim(protocol.LayoutRecord, seq)
}

// CanSplit reports whether a root's keys can be shared out now. A snapshot holds them all, so it stands in the way.
func (s *Task) CanSplit(root string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Cut(root).Snapshot == 0
}

// joiningWatermark is where a new source must start: windows before it have been emitted without its rows.
func (s *Task) joiningWatermark() *int64 {
	var latest *int64
	for _, t := range s.stored.Layout.Tasks {
		if w := s.state.Cut(t.ID).Watermark; t.Free() && w != batch.MinTime && (latest == nil || w > *latest) {
			latest = &w
		}
	}
	return latest
}

// producers returns the tasks that feed the sink. The caller holds mu.
func (s *Task) producers() []protocol.Task {
	layout := s.stored.Layout
	sink, _ := layout.Find(protocol.SinkID)
	return slices.DeleteFunc(slices.Clone(layout.Tasks), func(t protocol.Task) bool { return !slices.Contains(sink.Inputs, t.ID) })
}

// complete reports whether the query has nothing more to emit. The caller holds mu.
func (s *Task) complete() bool {
	if s.query.Limit >= 0 && s.state.Emitted >= s.query.Limit {
		return true
	}
	if layout := s.stored.Layout; len(layout.Sources()) == 0 {
		return s.config.Closed && layout.Version > 0
	}
	return !slices.ContainsFunc(s.producers(), func(t protocol.Task) bool { return t.StandbyOf == "" && !s.state.Cut(t.ID).Ended })
}
