package home

import (
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	// reviewInterval is the least time between two routine rounds.
	reviewInterval = 2 * time.Second
	// settleFor is how long a first placement is on trial.
	settleFor = 45 * time.Second
	// surveyPatience is how long a node that does not report may hold up a round.
	surveyPatience = time.Second
	// refusalLife is for how long a refusal also answers the query's other sources.
	refusalLife = reviewInterval
)

// reviews is the home's side of looking for better hosts. A node's report sets off a round, so a quiet query has none.
type reviews struct {
	round     *round
	wanted    bool      // a report has come since the last round began
	nextAt    time.Time // the earliest time for a routine round
	paused    []pausedSource
	refusedAt time.Time
}

// pausedSource waits to hear whether it must shed.
type pausedSource struct {
	ticket    uint64
	shortfall source.Shortfall
	until     time.Time
	heard     bool // the round under way knows of it
}

// round asks the hosts for proposals one at a time, and takes only the first, so that neighbours do not chase each other.
// Under a shortage it first surveys the query's nodes: a move made for one source alone could fail the others.
type round struct {
	phase    phase
	urgent   bool
	id       uint64    // of what it waits for
	deadline time.Time // likewise
	awaited  []string  // the nodes that have yet to report
	shortage Shortage
	requests []ReviewRequest // the first is under way
	asked    protocol.Task   // its task, as it was then
}

type phase int

const (
	surveying phase = iota
	asking
	moving
)

func (r *reviews) deadline() (deadline time.Time) {
	if r.round != nil {
		deadline = r.round.deadline
	} else if r.wanted {
		deadline = r.nextAt
	}
	for _, p := range r.paused {
		deadline = earliest(deadline, p.until)
	}
	return deadline
}

func (m *machine) takeReport(now time.Time, in reported) {
	for _, report := range in.report.Free {
		if t, ok := m.layout.Find(report.Task); ok && t.Node == in.from {
			m.reports[report.Task] = report
		}
	}
	for _, s := range in.report.Shortfalls {
		m.noteShortfall(now, in.from, s)
	}
	m.shortages.setBudget(in.from, in.report.Uplink)
	switch r := &m.reviews; {
	case in.report.Paused != nil:
		if t, _ := m.layout.Find(in.report.Paused.Task); t.Node != in.from {
			m.do(answer{ticket: in.ticket})
			return
		}
		r.paused = append(r.paused, pausedSource{ticket: in.ticket, shortfall: *in.report.Paused, until: now.Add(admit.LongestPause)})
	case in.id == 0:
		r.wanted = true
	case r.round != nil && r.round.id == in.id:
		r.round.awaited = slices.DeleteFunc(r.round.awaited, func(node string) bool { return node == in.from })
	}
}

func (m *machine) noteShortfall(now time.Time, from string, s source.Shortfall) {
	if t, ok := m.layout.Find(s.Task); ok && t.Node == from && holds(s) && !predates(s, m.layout) {
		m.shortages.add(now, s)
	}
}

// review answers the paused sources that it can, and moves the rounds on.
func (m *machine) review(now time.Time) {
	r := &m.reviews
	if r.round != nil && r.round.phase == asking && !now.Before(r.round.deadline) {
		m.askNext(now, r.round.requests[1:])
	}
	m.answerPaused(func(p pausedSource) bool {
		return predates(p.shortfall, m.layout) || !now.Before(p.until) || now.Sub(r.refusedAt) < refusalLife
	})
	urgent := len(r.paused) > 0
	if r.round != nil && r.round.phase != moving && r.round.urgent != urgent {
		r.round = nil // a paused source cannot wait for a routine round, and an urgent one is for nobody else
	}
	if r.round == nil && (urgent || r.wanted && !now.Before(r.nextAt)) {
		m.beginRound(now, urgent)
	}
	if r.round != nil && r.round.phase == surveying && (len(r.round.awaited) == 0 || !now.Before(r.round.deadline)) {
		m.endSurvey(now)
		m.review(now)
	}
}

func (m *machine) answerPaused(due func(pausedSource) bool) {
	m.reviews.paused = slices.DeleteFunc(m.reviews.paused, func(p pausedSource) bool {
		if due(p) {
			m.do(answer{ticket: p.ticket, moved: predates(p.shortfall, m.layout)})
		}
		return due(p)
	})
}

func (m *machine) beginRound(now time.Time, urgent bool) {
	r := &round{urgent: urgent, id: m.newID(), deadline: now.Add(surveyPatience)}
	m.reviews.round, m.reviews.wanted, m.reviews.nextAt = r, false, now.Add(reviewInterval)
	if len(m.requests(Shortage{})) == 0 || !urgent && !m.shortages.expire(now) {
		return
	}
	for _, n := range m.view.members {
		// Sources that are held back report of their own accord. Those that are about to be do not.
		wanted := func(t protocol.Task) bool { return t.Node == n.Name && (urgent || t.Free()) }
		if n.Alive && slices.ContainsFunc(m.layout.Tasks, wanted) {
			r.awaited = append(r.awaited, n.Name)
			m.do(askReport{id: r.id, node: n.Name, deadline: r.deadline})
		}
	}
}

func (m *machine) endSurvey(now time.Time) {
	r := m.reviews.round
	for i, p := range m.reviews.paused {
		t, _ := m.layout.Find(p.shortfall.Task)
		m.noteShortfall(now, t.Node, p.shortfall)
		m.reviews.paused[i].heard = true
	}
	r.shortage = m.shortages.assess(now, m.layout, m.reports)
	var requests []ReviewRequest
	if !r.urgent || r.shortage.binds() {
		requests = m.requests(r.shortage)
	}
	m.askNext(now, requests)
}

func (m *machine) askNext(now time.Time, requests []ReviewRequest) {
	r := m.reviews.round
	if len(requests) == 0 {
		m.endRound(now)
		return
	}
	request := requests[0]
	request.Urgent = r.urgent
	request.Settling = !r.urgent && len(m.current.Moves) == 0 && now.Sub(m.beganAt) < settleFor
	r.phase, r.requests, r.id, r.deadline = asking, requests, m.newID(), now.Add(probePatience)
	if r.urgent {
		r.deadline = now.Add(admit.LongestPause) // so that the host stops measuring once the answer is of no use
	}
	r.asked, _ = m.layout.Find(request.Task)
	if r.asked.Node == "" { // it has gone since the round began
		m.askNext(now, requests[1:])
		return
	}
	m.do(askReview{id: r.id, node: r.asked.Node, request: request, deadline: r.deadline})
}

func (m *machine) takeReview(now time.Time, in reviewed) {
	r := m.reviews.round
	if r == nil || r.phase != asking || r.id != in.id {
		return
	}
	if len(in.proposal.Hosts) == 0 {
		m.askNext(now, r.requests[1:])
		return
	}
	r.phase, r.deadline = moving, time.Time{}
	moved := false
	m.edits = append(m.edits, edit{
		apply: func(d *decision) error {
			moved = d.accept(r.asked, r.requests[0], in.proposal)
			return nil
		},
		done: func(now time.Time, err error) {
			if moved && err == nil && in.proposal.Relief {
				m.shortages.remember(now, r.shortage)
			}
			m.endRound(now)
		},
	})
}

// endRound answers the sources that the round was for. If nothing has moved for them, the others need not ask.
func (m *machine) endRound(now time.Time) {
	r := &m.reviews
	refused := slices.ContainsFunc(r.paused, func(p pausedSource) bool { return p.heard && !predates(p.shortfall, m.layout) })
	if refused && r.round.shortage.binds() {
		r.refusedAt = now
	}
	m.answerPaused(func(p pausedSource) bool { return p.heard })
	r.round = nil
}

// accept makes the moves of a proposal. The review took a while: since then the task may have been rebuilt or pinned, and
// a node drained, lost or given a copy of it.
func (d *decision) accept(asked protocol.Task, request ReviewRequest, proposal Proposal) (moved bool) {
	if t, _ := d.layout.Find(asked.ID); t.Epoch != asked.Epoch {
		return false
	}
	for _, id := range append([]string{request.Task}, request.Combiners...) {
		t, exists := d.next.Free[id]
		to := proposal.Hosts[id]
		if exists && !t.Pinned && to != t.Node && slices.Contains(request.Allowed, to) && slices.Contains(d.allowedFor(id), to) {
			d.next.move(id, to, proposal.Reason, d.now)
			moved = true
		}
	}
	return moved
}

// allowedFor returns the nodes to which a review may move a task. Copies and shares of a root are there to use other nodes.
func (m *machine) allowedFor(id string) []string {
	var apart []string
	for other, t := range m.current.Free {
		if other != id && t.Role != combinerRole && m.current.Free[id].Role != combinerRole {
			apart = append(apart, t.Node)
		}
	}
	return m.candidates(apart...)
}

// requests lists what is to be asked of the hosts.
func (m *machine) requests(shortage Shortage) (requests []ReviewRequest) {
	a := &m.current
	add := func(id string, combiners []string) {
		r := ReviewRequest{Query: m.query.id, Task: id, Combiners: combiners, Allowed: m.allowedFor(id), Shortage: shortage, Cores: map[string]float64{}}
		for _, id := range append([]string{id}, combiners...) {
			r.Cores[id] = m.reports[id].Cores
		}
		if len(r.Allowed) > 1 {
			requests = append(requests, r)
		}
	}
	pinned := func(id string) bool { return a.Free[id].Pinned }
	combiners := slices.DeleteFunc(a.with(combinerRole), pinned)
	for _, id := range slices.DeleteFunc(slices.Concat(a.with(rootRole), a.with(standbyRole)), pinned) {
		add(id, combiners)
		combiners = nil
	}
	for _, id := range combiners {
		add(id, nil)
	}
	return requests
}
