package home

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/task/merge"
)

const (
	// surveyPatience is how long a node that does not answer may hold up an appeal.
	surveyPatience = time.Second
	// refusalLife is for how long a refusal also answers the query's other sources.
	refusalLife = reviewInterval
)

// Pressure is what a query's tasks on one node are short of at this moment.
type Pressure struct {
	Strains []Strain       `json:"strains,omitempty"`
	Free    []merge.Report `json:"free,omitempty"`
	// Uplink is the node's budget in bytes a second, if it has one.
	Uplink float64 `json:"uplink,omitempty"`
}

// Appeal hears a source that is about to shed, and reports whether a task has moved for it. Appeals are heard one at a
// time, so one decision serves all the sources that a shortage has reached.
func (h *Home) Appeal(ctx context.Context, from string, s Strain) (moved bool) {
	select {
	case h.hearing <- struct{}{}:
		defer func() { <-h.hearing }()
	case <-ctx.Done():
		return false
	}
	a, layout := h.arrangement()
	if s.predates(layout) {
		return true
	}
	if len(h.reviews(&a, Shortage{})) == 0 || time.Since(h.refusedAt) < refusalLife {
		return false
	}
	h.survey(ctx, layout)
	h.Strained(from, s)
	shortage := h.shortage()
	for _, request := range h.reviews(&a, shortage) {
		if request.Urgent = true; !shortage.binds() || h.reviewTask(ctx, a.Free[request.Task].Node, request) {
			break
		}
	}
	if _, layout = h.arrangement(); !s.predates(layout) && shortage.binds() && ctx.Err() == nil {
		h.refusedAt = time.Now()
	}
	return s.predates(layout)
}

// survey asks all of the query's nodes what they are short of. A move made for one source alone could fail the others.
func (h *Home) survey(ctx context.Context, layout *protocol.Layout) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, m := range h.Overlay.Members() {
		if !m.Alive || !slices.ContainsFunc(layout.Tasks, func(t protocol.Task) bool { return t.Node == m.Name }) {
			continue
		}
		calls.Go(func() {
			pressure, err := h.Overlay.Pressure(ctx, m.Name, h.Query.ID)
			if err != nil {
				return
			}
			h.takeReports(m.Name, pressure.Free)
			for _, s := range pressure.Strains {
				h.Strained(m.Name, s)
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			h.strains.setBudget(m.Name, pressure.Uplink)
		})
	}
}
