// Package sink is the task that commits a query's results, writes them to their target, and releases the frames that
// they rest on.
package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/xslices"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/protocol/release"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/task"
	"github.com/weirstream/weir/internal/wake"
)

// waitingUnits is how many units may wait for the sink before its inputs are held back.
const waitingUnits = 8

// Config describes a sink task.
type Config struct {
	// LogName names its durable log, and starts the names of its inputs' logs.
	LogName string
	// Target returns where the rows of a version of the query go. If they have been begun there, it must be that version's own.
	Target func(version int, begun bool) Target
	// Impatient makes the query fail when its target does, for a query that somebody is waiting on.
	Impatient bool
	// Closed says that no source will be added, so the query is over once it has none.
	Closed bool
	// Retired is set for a replaced query. Its target may be its successor's by now, so it is opened only for rows.
	Retired bool
	// HandedOver, if set, reports whether a node was retired.
	HandedOver func(nodeID string) bool
	// Term is the home's. If Keeps is set, a snapshot releases no frames until Kept is called.
	Term  protocol.Term
	Keeps bool
	// Turns is set if the query has other versions.
	Turns *Turns
	// Contested is set if a version on another node may want the same file, and cannot ask for a turn.
	Contested bool
	// Sign vouches for a layout as the query's home.
	Sign func(layout []byte) []byte
	// Observe, if set, sees the rows once they are written.
	Observe func(*batch.Batch)
}

// Target is where rows with some columns go.
type Target struct {
	// Version is the last version of the query that has it.
	Version int
	Columns batch.Schema
	// Open is tried until it succeeds.
	Open func() (connector.Sink, error)
}

// Task is the task that commits a query's results and writes them out. It also keeps the query's layout.
type Task struct {
	host   *task.Host
	query  *task.Query
	config Config
	log    *slog.Logger
	store  *store.Log

	arrivals chan arrival
	// arranged wakes the loop after a change of layout or a cut-over, which may have taken away the last input that it waits for.
	arranged wake.Signal
	// unkept is signalled while there is a snapshot to copy.
	unkept   wake.Signal
	openedAt time.Time
	progress task.Watched[Report]
	trouble  task.Watched[string]
	// attempts is as it was stored when the sink opened.
	attempts protocol.Attempts
	alert    func()

	// mu orders commits and changes of layout. It is not held while rows are written out.
	mu      sync.Mutex
	machine *release.Sink
	taken   connector.Progress // of the pending delivery
	memo    json.RawMessage
	signed  protocol.SignedLayout
	inputs  map[release.Link]*input
	// staging has a lock for each input's log, which a link shares with the one that it replaces.
	staging map[string]*sync.Mutex
	running context.Context // nil unless Run is under way
	pulls   sync.WaitGroup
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
		arrivals: make(chan arrival, waitingUnits), arranged: wake.NewSignal(), unkept: wake.NewSignal(), openedAt: time.Now(), alert: func() {},
		inputs: map[release.Link]*input{}, staging: map[string]*sync.Mutex{},
	}
	if err := s.recover(); err != nil {
		return nil, fmt.Errorf("recover the sink of %s: %w", q.Name, err)
	}
	s.publish()
	s.progress.Update(func(r *Report) { r.history = nil }) // what was recovered is not recent
	return s, nil
}

func (s *Task) recover() error {
	state, err := lastState(s.store)
	if err != nil {
		return err
	}
	stored := protocol.StoredLayout{Layout: new(protocol.Layout)}
	if err := errors.Join(lastJSON(s.store, protocol.LayoutRecord, &stored), lastJSON(s.store, protocol.AttemptsRecord, &s.attempts)); err != nil {
		return err
	}
	if s.store.Damaged() {
		// Neither is of use without the other. The sources' receipts then say where to go on.
		if state.Cuts == nil || stored.Layout.Version == 0 {
			state, stored = protocol.SinkState{Term: s.config.Term}, protocol.StoredLayout{Layout: new(protocol.Layout)}
		}
		state.Retired.Gaps++
		state.Loss = protocol.Incident{At: time.Now().UTC(), Text: "the store was damaged, so rows may be missing or repeated"}
		state.Retired.Rereads++
		s.note(s.host.Node + ": " + state.Loss.Text)
	}
	if state.Pending != nil && s.attempts.Delivery == state.Deliveries {
		s.taken = connector.Progress(s.attempts.Progress)
	}
	s.machine, s.memo = release.NewSink(state, stored.Layout, s.query.Limit), stored.Memo
	if s.config.Keeps {
		s.machine.KeepSnapshots()
	}
	s.signed, err = s.sign(stored.Layout)
	return err
}

func lastState(log *store.Log) (protocol.SinkState, error) {
	entry, found, err := log.Last(protocol.CommitRecord)
	if err != nil || !found {
		return protocol.SinkState{}, err
	}
	return protocol.DecodeSinkState(entry.Data)
}

func lastJSON(log *store.Log, kind store.Kind, into any) error {
	entry, found, err := log.Last(kind)
	if err != nil || !found {
		return err
	}
	return json.Unmarshal(entry.Data, into)
}

func (s *Task) sign(layout *protocol.Layout) (protocol.SignedLayout, error) {
	dated := *layout
	dated.Opened = s.openedAt.UnixNano()
	encoded, err := json.Marshal(dated)
	return protocol.SignedLayout{Home: s.host.Node, JSON: encoded, Signature: s.config.Sign(encoded)}, err
}

// Run commits and writes results until the query finishes or fails, or ctx ends.
func (s *Task) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	s.mu.Lock()
	s.running = ctx
	s.step(release.Start{})
	s.mu.Unlock()

	err := s.write(ctx)
	interrupted := ctx.Err() != nil

	s.mu.Lock()
	s.running = nil
	s.mu.Unlock()
	cancel()
	s.pulls.Wait()
	if interrupted {
		return
	}
	if err != nil {
		s.log.Error("the query has failed", "error", err)
	}
	s.progress.Update(func(r *Report) {
		r.Finished = err == nil
		if err != nil {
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
	return s.machine.Layout(), s.memo
}

// Arrange stores a new layout, which it takes over, and rebuilds the tasks that differ.
func (s *Task) Arrange(next *protocol.Layout, memo json.RawMessage) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	change, err := s.propose(release.Arrange{Layout: next, HandedOver: s.config.HandedOver})
	if err != nil {
		return err
	}
	signed, err := s.sign(change.Layout)
	if err != nil {
		return err
	}
	records, err := recordsOf(change.State, &protocol.StoredLayout{Layout: change.Layout, Memo: memo})
	if err != nil {
		return err
	}
	seq, err := s.store.Append(records...)
	if err != nil {
		return err
	}
	s.signed, s.memo = signed, memo
	s.note(change.Notes...)
	s.step(release.Stored{})
	s.arranged.Fire()
	return s.store.Trim(protocol.LayoutRecord, seq)
}

// recordsOf encodes whichever of the two is not nil.
func recordsOf(state *protocol.SinkState, layout *protocol.StoredLayout) (records []store.Record, err error) {
	if state != nil {
		data, err := state.Encode()
		if err != nil {
			return nil, err
		}
		records = append(records, store.Record{Kind: protocol.CommitRecord, Data: data})
	}
	if layout != nil {
		data, err := json.Marshal(layout)
		if err != nil {
			return nil, err
		}
		records = append(records, store.Record{Kind: protocol.LayoutRecord, Data: data})
	}
	return records, nil
}

// propose asks the machine what to store for units or a layout. The caller holds mu until it has said that it did.
func (s *Task) propose(m release.Message) (release.Store, error) {
	answer := s.machine.Step(time.Now(), m)[0]
	if refused, ok := answer.(release.Refuse); ok {
		return release.Store{}, refused.Err
	}
	return answer.(release.Store), nil
}

// step tells the machine what has happened, and does what it says. The caller holds mu.
func (s *Task) step(m release.Message) {
	for _, action := range s.machine.Step(time.Now(), m) {
		switch a := action.(type) {
		case release.Dial:
			s.dial(a)
		case release.HangUp:
			s.inputs[a.Link].cancel()
			delete(s.inputs, a.Link)
		case release.Pass:
			s.inputs[a.Link].Release(a.Release, a.Within)
		case release.Keep:
			s.unkept.Fire()
		case release.DropSnapshots:
			s.trimInput(a.Input, protocol.SnapshotRecord, a.Before)
		}
	}
	s.publish()
}

// CanSplit reports whether a root's keys can be shared out now. A snapshot holds them all, so it stands in the way.
func (s *Task) CanSplit(root string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.State().Cut(root).Snapshot == 0
}

// Settled reports whether the target is known to have all that has been committed.
func (s *Task) Settled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.State().Pending == nil
}

// HasEnded reports whether a node has a root of its own, which has ended.
func (s *Task) HasEnded(node string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(s.machine.Producers()), func(t protocol.Task) bool { return t.Node != node || t.Free() })
	return len(own) > 0 && xslices.All(own, func(t protocol.Task) bool { return s.machine.State().Cut(t.ID).Ended })
}

// Fail ends the query.
func (s *Task) Fail(ctx context.Context, reason string) {
	_ = s.hand(ctx, arrival{failure: errors.New(reason)})
}
