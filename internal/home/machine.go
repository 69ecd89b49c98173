// Package home steers one query from its sink's node. It lists the query's sources, places its free tasks, replaces
// those that are lost, and carries out moves. It is the only writer of the query's layout during its term. While it is
// down, the sources spool.
//
// The decisions are a state machine's, which does no I/O (machine.go; its messages and actions are in step.go). Home
// is its driver. After each message the machine works out afresh the layout that it wants:
//
//	       a host must be chosen              the layout differs
//	settled ──────────────────► placing ───────────────────────► storing ──► settled
//	   └────────────────────────────────────────────────────────────▲
//
// Nothing takes effect before it is stored, and a restart begins from what is. An answer may be late, repeated or lost,
// so each is checked against what is known when it is used. A settled machine has no deadline and sends nothing.
package home

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/merge"
)

const (
	// probePatience leaves time for several rounds of probes on a slow network.
	probePatience = 30 * time.Second
	// storeRetry is the wait after a layout could not be stored.
	storeRetry = time.Second
)

// query is what never changes about a query.
type query struct {
	*plan.Query
	id, home   string
	initial    []SourceNode
	closed     bool
	adHoc      *plan.Definition
	stateLimit int
	lostAfter  time.Duration
	arrival    Arrival
}

// machine makes a home's decisions.
type machine struct {
	query   query
	beganAt time.Time
	view    view
	lastID  uint64
	actions []action

	// These are as stored.
	current assignment
	layout  *protocol.Layout

	edits    []edit
	placing  *findHost
	placings map[string]placed // the answers for the next layout, by task
	storing  *pendingStore
	retryAt  time.Time
	failed   bool

	watched  []string
	silences map[string]time.Duration

	reports   map[string]merge.Report // by task
	shortages shortages
	reviews   reviews
}

// edit is a change that somebody asked for. It is applied to each attempt at the next layout, until one is stored.
type edit struct {
	apply func(*decision) error
	done  func(now time.Time, err error)
}

type pendingStore struct {
	id      uint64
	hasEdit bool
}

// newMachine recovers what was decided before a restart.
func newMachine(q query, kept protocol.StoredLayout, now time.Time) (*machine, error) {
	m := &machine{query: q, beganAt: now, placings: map[string]placed{}, silences: map[string]time.Duration{}, reports: map[string]merge.Report{}}
	m.lastID = uint64(now.UnixNano()) // so that no answer to an earlier machine is taken for one to this
	m.reviews.nextAt = now.Add(reviewInterval)
	return m, m.adopt(kept)
}

func (m *machine) adopt(kept protocol.StoredLayout) error {
	var a assignment
	if kept.Memo != nil {
		if err := json.Unmarshal(kept.Memo, &a); err != nil {
			return fmt.Errorf("recover the layout of %s: %w", m.query.Name, err)
		}
	}
	m.current, m.layout = a, kept.Layout
	return nil
}

// Step takes one message, and returns what is to be done.
func (m *machine) Step(now time.Time, in message) []action {
	switch in := in.(type) {
	case view:
		m.view = in
	case silent:
		m.takeSilence(in)
	case stored:
		m.takeStored(now, in)
	case placed:
		if m.placing != nil && m.placing.id == in.id {
			m.placings[m.placing.task] = in
			m.placing = nil
		}
	case reviewed:
		m.takeReview(now, in)
	case reported:
		m.takeReport(now, in)
	case pin:
		m.takePin(in)
	}
	m.decide(now)
	m.review(now)
	m.watchHosts()
	actions := m.actions
	m.actions = nil
	return actions
}

// Deadline is when the machine needs a tick, or zero if it needs none.
func (m *machine) Deadline() time.Time {
	deadline := earliest(m.retryAt, m.reviews.deadline())
	if m.placing != nil {
		deadline = earliest(deadline, m.placing.deadline)
	}
	return deadline
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (m *machine) do(a action) { m.actions = append(m.actions, a) }

func (m *machine) newID() uint64 {
	m.lastID++
	return m.lastID
}

// decide works out the next layout, and asks for the first thing that stands in its way.
func (m *machine) decide(now time.Time) {
	if m.storing != nil || now.Before(m.retryAt) {
		return
	}
	m.retryAt = time.Time{}
	d := &decision{machine: m, now: now, next: m.current.clone()}
	hasEdit := len(m.edits) > 0
	if hasEdit {
		if err := m.edits[0].apply(d); err != nil {
			m.finishEdit(now, err)
			m.decide(now)
			return
		}
	}
	d.reconcile()
	if d.missing != nil {
		m.askHost(now, *d.missing)
		return
	}
	m.placing = nil
	clear(m.placings)
	switch {
	case m.layout.Version == 0 || !d.next.equal(m.current):
		m.store(d.next, hasEdit)
	case hasEdit:
		m.finishEdit(now, nil)
		m.decide(now)
	case m.oversize() != "" && !m.failed:
		m.failed = true // the root could not be split
		m.do(fail{m.oversize()})
	}
}

// oversize says why a root of the current layout has stopped, if one has.
func (m *machine) oversize() string {
	if m.view.sink.version != m.layout.Version {
		return ""
	}
	return m.view.sink.oversize
}

func (m *machine) askHost(now time.Time, request findHost) {
	if m.placing != nil && m.placing.task == request.task && now.Before(m.placing.deadline) {
		return
	}
	request.id, request.deadline = m.newID(), now.Add(probePatience)
	m.placing = &request
	m.do(request)
}

func (m *machine) store(next assignment, hasEdit bool) {
	memo, _ := json.Marshal(next) // it holds only text, numbers and times of the clock
	m.storing = &pendingStore{m.newID(), hasEdit}
	m.do(store{
		id: m.storing.id, memo: memo,
		layout: &protocol.Layout{Query: m.query.id, Tasks: next.tasks(m.query.Query, m.query.home), AdHoc: m.query.adHoc},
		moves:  slices.DeleteFunc(next.Moves, func(move status.Move) bool { return slices.Contains(m.current.Moves, move) }),
	})
}

func (m *machine) takeStored(now time.Time, in stored) {
	pending := m.storing
	if pending == nil || pending.id != in.id {
		return
	}
	m.storing = nil
	err := m.adopt(in.StoredLayout)
	if in.err != nil {
		err = in.err
	}
	if err != nil {
		m.retryAt = now.Add(storeRetry)
	}
	clear(m.shortages.bySource) // they were about the old layout
	if pending.hasEdit {
		m.finishEdit(now, err)
	}
}

func (m *machine) takePin(in pin) {
	apply := func(d *decision) error { return d.pin(in.task, in.node) }
	done := func(_ time.Time, err error) {
		if err == nil && in.node != "" {
			err = m.current.checkOn(in.task, in.node) // the rest of the decision may have undone it
		}
		m.do(answer{ticket: in.ticket, err: err})
	}
	m.edits = append(m.edits, edit{apply, done})
}

func (m *machine) finishEdit(now time.Time, err error) {
	done := m.edits[0].done
	m.edits = m.edits[1:]
	done(now, err)
}
