package home

import (
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/admit"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	shortfallLife = 5 * ReportInterval / 2
	// leastGrowth is how many times as much a blocked task is taken to want.
	leastGrowth = 1.1
	// limitLife is how long a thin link is remembered, so that no task returns to it for its shorter round trip.
	limitLife = time.Hour
	// limitMargin is the part of its measured rate with which it is remembered, so that a stream that only just did not
	// fit does not come and go.
	limitMargin = 0.8
)

// holds reports whether a shortfall is a shortage. A cut link delivers nothing, and a source that catches up more than it is offered.
func holds(s source.Shortfall) bool {
	return s.Bottleneck.Resource != 0 && s.Share > 0 && s.Share < 1 && s.Delivered >= idleRate && s.Delivered < s.Wanted()
}

// predates reports whether a free task has been moved or rebuilt since a shortfall was measured.
func predates(s source.Shortfall, layout *protocol.Layout) bool {
	return s.Layout > 0 && slices.ContainsFunc(layout.Tasks, func(t protocol.Task) bool { return t.Free() && t.StandbyOf == "" && t.Epoch > s.Layout })
}

// Shortage is what a review must know of the resources that a query is, or has been, short of.
type Shortage struct {
	// Wanted has the bytes a second that tasks which are held back would send otherwise.
	Wanted map[string]float64 `json:"wanted,omitempty"`
	Limits []Limit            `json:"limits,omitempty"`
	// Starved lists the free tasks that hold sources back for want of CPU.
	Starved []string `json:"starved,omitempty"`
}

func (s Shortage) binds() bool {
	return len(s.Starved) > 0 || slices.ContainsFunc(s.Limits, func(l Limit) bool { return l.Binding })
}

// Limit is all that the query could get from one node to another, or to any if To is empty.
type Limit struct {
	From string  `json:"from"`
	To   string  `json:"to,omitempty"`
	Rate float64 `json:"rate"`
	// Binding says that it holds the query back now.
	Binding bool `json:"binding,omitempty"`
}

func (l Limit) sameLink(other Limit) bool { return l.From == other.From && l.To == other.To }

// shortages is the home's memory of shortages. Its zero value is ready to use.
type shortages struct {
	bySource map[string]dated[source.Shortfall]
	// limits are those that a task has moved for. One that passed by itself says nothing about its link.
	limits []dated[Limit]
	// budgets has the uplinks that nodes were given, as of their last reports.
	budgets map[string]float64
}

type dated[T source.Shortfall | Limit] struct {
	value T
	at    time.Time
}

func (m *shortages) add(now time.Time, s source.Shortfall) {
	if m.bySource == nil {
		m.bySource = map[string]dated[source.Shortfall]{}
	}
	m.bySource[s.Task] = dated[source.Shortfall]{s, now}
}

// setBudget also forgets the limits that a smaller budget may have caused.
func (m *shortages) setBudget(node string, rate float64) {
	if before, known := m.budgets[node]; known && (rate == 0 || rate > before) {
		m.limits = slices.DeleteFunc(m.limits, func(l dated[Limit]) bool { return l.value.From == node })
	}
	if m.budgets == nil {
		m.budgets = map[string]float64{}
	}
	m.budgets[node] = rate
	if rate == 0 {
		delete(m.budgets, node)
	}
}

// remember keeps the limits that a task has just left.
func (m *shortages) remember(now time.Time, shortage Shortage) {
	for _, l := range shortage.Limits {
		if l.Binding {
			l.Binding, l.Rate = false, limitMargin*l.Rate
			m.limits = append(slices.DeleteFunc(m.limits, func(old dated[Limit]) bool { return old.value.sameLink(l) }), dated[Limit]{l, now})
		}
	}
}

// expire forgets old shortfalls, and reports whether any are left.
func (m *shortages) expire(now time.Time) bool {
	maps.DeleteFunc(m.bySource, func(_ string, s dated[source.Shortfall]) bool { return now.Sub(s.at) > shortfallLife })
	return len(m.bySource) > 0
}

// assess traces each shortfall to the resource behind it.
func (m *shortages) assess(now time.Time, layout *protocol.Layout, reports map[string]merge.Report) Shortage {
	m.expire(now)
	m.limits = slices.DeleteFunc(m.limits, func(l dated[Limit]) bool { return now.Sub(l.at) > limitLife })
	shortage, counted := Shortage{Wanted: map[string]float64{}}, map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(m.bySource)) {
		if sender, ok := layout.Find(id); ok {
			shortage.trace(m.bySource[id].value, sender, layout, reports, counted)
		}
	}
	for _, l := range m.limits {
		shortage.addUnlessKnown(l.value)
	}
	for _, node := range slices.Sorted(maps.Keys(m.budgets)) {
		if len(shortage.Limits) > 0 || shortage.binds() { // only a shortage has them surveyed, so they may be stale
			shortage.addUnlessKnown(Limit{From: node, Rate: m.budgets[node]})
		}
	}
	return shortage
}

func (s *Shortage) addUnlessKnown(l Limit) {
	if _, known := s.find(l.From, l.To); !known {
		s.Limits = append(s.Limits, l)
	}
}

// trace adds one shortfall. counted has the tasks whose streams are already in the limits.
func (s *Shortage) trace(shortfall source.Shortfall, sender protocol.Task, layout *protocol.Layout, reports map[string]merge.Report, counted map[string]bool) {
	limit := func(from protocol.Task, to string, rate float64) {
		l := Limit{From: from.Node, To: to, Rate: rate, Binding: true}
		if i := slices.IndexFunc(s.Limits, l.sameLink); i < 0 {
			s.Limits = append(s.Limits, l)
		} else if !counted[from.ID] {
			s.Limits[i].Rate += rate // another of the query's streams on the same link
		}
		counted[from.ID] = true
	}
	s.Wanted[sender.ID] = shortfall.Wanted()
	t, ok := consumerOf(layout, sender.ID)
	switch short := shortfall.Bottleneck.Resource; {
	case !ok:
		return
	case t.Node != sender.Node && short == admit.Uplink && shortfall.Bottleneck.Node == sender.Node:
		limit(sender, "", shortfall.Delivered)
		return
	case t.Node != sender.Node && (short == admit.OneLink || short == admit.Uplink):
		limit(sender, t.Node, shortfall.Delivered)
		for _, relay := range shortfall.ThinTo {
			limit(sender, relay, shortfall.Delivered)
		}
		return
	}
	for next, ok := consumerOf(layout, t.ID); ok; next, ok = consumerOf(layout, t.ID) {
		switch report := reports[t.ID]; {
		case report.Epoch != t.Epoch:
			return
		case report.Starved:
			s.Starved = append(s.Starved, t.ID)
			return
		case report.Blocked && next.Node != t.Node:
			limit(t, next.Node, report.Sent.Rate)
			growth := shortfall.Wanted() / max(shortfall.Delivered, report.Received[sender.ID].Rate)
			s.Wanted[t.ID] = max(s.Wanted[t.ID], report.Sent.Rate*max(growth, leastGrowth))
			return
		}
		t = next
	}
}

func consumerOf(layout *protocol.Layout, id string) (protocol.Task, bool) {
	i := slices.IndexFunc(layout.Tasks, func(t protocol.Task) bool { return t.StandbyOf == "" && slices.Contains(t.Inputs, id) })
	if i < 0 {
		return protocol.Task{}, false
	}
	return layout.Tasks[i], true
}
