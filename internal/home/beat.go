package home

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/task/merge"
)

// suspectAfter is how long a host may be silent before it is given no new task, and a standby takes over from it.
const suspectAfter = 3 * time.Second

// beat asks after the hosts of free tasks. Gossip would take several times as long to find one lost.
func (h *Home) beat(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	tick := time.NewTicker(beatInterval)
	defer tick.Stop()
	for last := time.Now(); ; last = time.Now() {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		a, _ := h.arrangement()
		hosts := map[string]bool{}
		for _, t := range a.Free {
			hosts[t.Node] = true
		}
		h.mu.Lock()
		// If we ourselves were frozen, the others' silence says nothing about them.
		frozen := time.Since(last) > suspectAfter
		maps.DeleteFunc(h.heard, func(node string, _ time.Time) bool { return frozen || !hosts[node] })
		for node := range hosts {
			if _, known := h.heard[node]; !known {
				h.heard[node] = time.Now()
			}
			calls.Go(func() { h.ask(ctx, node) })
		}
		h.mu.Unlock()
	}
}

func (h *Home) ask(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if reports, err := h.Overlay.Beat(ctx, node, h.Query.ID); err == nil {
		h.takeReports(node, reports)
	}
}

func (h *Home) takeReports(node string, reports []merge.Report) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, hosts := h.heard[node]; hosts {
		h.heard[node] = time.Now()
	}
	for _, report := range reports {
		if t, ok := h.layout.Find(report.Task); ok && t.Node == node {
			h.reports[report.Task] = report
		}
	}
}

// silent reports whether a host has not answered for too long.
func (h *Home) silent(node string, limit time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	heard, known := h.heard[node]
	return known && node != h.Node && time.Since(heard) > limit
}

func (h *Home) lastReport(id string) merge.Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reports[id]
}
