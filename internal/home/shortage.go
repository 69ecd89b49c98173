package home

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
	"github.com/weirstream/weir/internal/task/source"
)

const (
	// StrainInterval is how often a source that is held back says so.
	StrainInterval = time.Second
	strainLife     = 5 * StrainInterval / 2
	// strainedBelow is the share admitted under which a source is held back.
	strainedBelow = 0.9
	// leastWait is how long its rows must wait. Without a queue, what it delivers says nothing of what it could.
	leastWait = 400 * time.Millisecond
	// limitLife is how long a thin link is remembered, so that no task returns to it for its shorter round trip.
	limitLife = time.Hour
	// limitMargin is the part of its measured rate with which it is remembered, so that a stream that only just did not
	// fit does not come and go.
	limitMargin = 0.8
)

// Strain is a source's word that less of it gets through than is offered.
type Strain struct {
	Query      string  `json:"query"`
	Task       string  `json:"task"`
	Share      float64 `json:"share"`
	Delivered  float64 `json:"delivered"`         // bytes a second
	Offered    float64 `json:"offered,omitempty"` // likewise, if that is known
	Bottleneck string  `json:"bottleneck"`
	// ThinTo lists the neighbours on its way whose links are too thin for it.
	ThinTo []string `json:"thin_to,omitempty"`
	// Layout is the version under which it was measured, if that is known.
	Layout uint64 `json:"layout,omitempty"`
}

// StrainOf returns a source's strain, if it has one. A cut link delivers nothing, and is not a shortage.
func StrainOf(query string, r source.Report) (Strain, bool) {
	s := Strain{Query: query, Task: r.Task, Share: r.Admitted, Delivered: r.Delivered, Offered: r.Offered, Bottleneck: r.Bottleneck}
	return s, s.holds() && s.Share < strainedBelow && r.Lag >= leastWait
}

// StrainFrom returns the strain of a source that is about to shed, however little.
func StrainFrom(query string, s source.Shortfall) Strain {
	return Strain{Query: query, Task: s.Task, Share: s.Share, Delivered: s.Delivered, Offered: s.Offered, Bottleneck: s.Bottleneck, Layout: s.Layout}
}

// Wanted is the bytes a second that the source would send. The share is a poor guide: it swings with each burst.
func (s Strain) Wanted() float64 {
	if s.Offered > 0 || s.Share == 0 {
		return s.Offered
	}
	return s.Delivered / s.Share
}

func (s Strain) holds() bool {
	return s.Bottleneck != "" && s.Share > 0 && s.Share < 1 && s.Delivered >= idleRate && s.Delivered < s.Wanted()
}

// predates reports whether a free task has been moved or rebuilt since the strain was measured.
func (s Strain) predates(layout *protocol.Layout) bool {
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

// strains is the home's memory of shortages. Its zero value is ready to use.
type strains struct {
	bySource map[string]dated[Strain]
	// limits are those that a task has moved for. One that passed by itself says nothing about its link.
	limits []dated[Limit]
	// budgets has the uplinks that nodes were given, as of the last survey.
	budgets map[string]float64
}

type dated[T Strain | Limit] struct {
	value T
	at    time.Time
}

// Strained takes in a strain from the node of one of the query's sources.
func (h *Home) Strained(from string, s Strain) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if source, ok := h.layout.Find(s.Task); ok && source.Node == from && s.holds() && !s.predates(h.layout) {
		h.strains.add(time.Now(), s)
	}
}

func (h *Home) shortage() Shortage {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.strains.assess(time.Now(), h.layout, h.reports)
}

func (h *Home) relieved(shortage Shortage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.strains.remember(time.Now(), shortage)
}

func (m *strains) add(now time.Time, s Strain) {
	if m.bySource == nil {
		m.bySource = map[string]dated[Strain]{}
	}
	m.bySource[s.Task] = dated[Strain]{s, now}
}

// setBudget also forgets the limits that a smaller budget may have caused.
func (m *strains) setBudget(node string, rate float64) {
	if before, known := m.budgets[node]; known && (rate == 0 || rate > before) {
		m.limits = slices.DeleteFunc(m.limits, func(l dated[Limit]) bool { return l.value.From == node })
	}
	if m.budgets == nil {
		m.budgets = map[string]float64{}
	}
	if m.budgets[node] = rate; rate == 0 {
		delete(m.budgets, node)
	}
}

// remember keeps the limits that a task has just left.
func (m *strains) remember(now time.Time, shortage Shortage) {
	for _, l := range shortage.Limits {
		if l.Binding {
			l.Binding, l.Rate = false, limitMargin*l.Rate
			m.limits = append(slices.DeleteFunc(m.limits, func(old dated[Limit]) bool { return old.value.sameLink(l) }), dated[Limit]{l, now})
		}
	}
}

// assess traces each strain to the resource behind it.
func (m *strains) assess(now time.Time, layout *protocol.Layout, reports map[string]merge.Report) Shortage {
	maps.DeleteFunc(m.bySource, func(_ string, s dated[Strain]) bool { return now.Sub(s.at) > strainLife })
	m.limits = slices.DeleteFunc(m.limits, func(l dated[Limit]) bool { return now.Sub(l.at) > limitLife })
	shortage, counted := Shortage{Wanted: map[string]float64{}}, map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(m.bySource)) {
		if source, ok := layout.Find(id); ok {
			shortage.trace(m.bySource[id].value, source, layout, reports, counted)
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

// trace adds one strain. counted has the tasks whose streams are already in the limits.
func (s *Shortage) trace(strain Strain, source protocol.Task, layout *protocol.Layout, reports map[string]merge.Report, counted map[string]bool) {
	limit := func(sender protocol.Task, to string, rate float64) {
		l := Limit{From: sender.Node, To: to, Rate: rate, Binding: true}
		if i := slices.IndexFunc(s.Limits, l.sameLink); i < 0 {
			s.Limits = append(s.Limits, l)
		} else if !counted[sender.ID] {
			s.Limits[i].Rate += rate // another of the query's streams on the same link
		}
		counted[sender.ID] = true
	}
	s.Wanted[source.ID] = strain.Wanted()
	t, ok := consumerOf(layout, source.ID)
	switch {
	case !ok:
		return
	case t.Node != source.Node && strain.Bottleneck == flow.Uplink+" on "+source.Node:
		limit(source, "", strain.Delivered)
		return
	case t.Node != source.Node && (strings.HasPrefix(strain.Bottleneck, flow.Link("")) || strings.HasPrefix(strain.Bottleneck, flow.Uplink)):
		limit(source, t.Node, strain.Delivered)
		for _, relay := range strain.ThinTo {
			limit(source, relay, strain.Delivered)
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
			growth := strain.Wanted() / max(strain.Delivered, report.Received[source.ID].Rate)
			s.Wanted[t.ID] = max(s.Wanted[t.ID], report.Sent.Rate*max(growth, 1/strainedBelow))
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
