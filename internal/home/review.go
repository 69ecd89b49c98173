package home

import (
	"context"
	"slices"
	"time"
)

const (
	// reviewInterval is how often each host reconsiders where its tasks run.
	reviewInterval = 2 * time.Second
	// reviewPatience leaves time for several rounds of probes on a slow network.
	reviewPatience = 30 * time.Second
	// settleFor is how long a first placement is on trial.
	settleFor = 45 * time.Second
)

// ReviewRequest asks a host to reconsider one of its tasks.
type ReviewRequest struct {
	Query string `json:"query"`
	Task  string `json:"task"`
	// Hubs are its inputs that may move with it. Moved one at a time, a hub and its root would hold each other in place.
	Hubs    []string `json:"hubs,omitempty"`
	Allowed []string `json:"allowed"`
	// Settling says that the tasks are where guessed rates and first measurements put them, a short while ago.
	Settling bool `json:"settling,omitempty"`
	// Urgent says that a source is waiting for the answer, and will shed unless something moves.
	Urgent bool `json:"urgent,omitempty"`
	// Cores is what the task and its hubs use.
	Cores    map[string]float64 `json:"cores,omitempty"`
	Shortage Shortage           `json:"shortage"`
}

// Proposal is a host's answer. Hosts is empty if the tasks should stay.
type Proposal struct {
	Hosts  map[string]string `json:"hosts,omitempty"`
	Reason string            `json:"reason,omitempty"`
	// Relief says that the move is away from a shortage.
	Relief bool `json:"relief,omitempty"`
}

// review takes the hosts' proposals one at a time, so that neighbours do not chase each other.
func (h *Home) review(ctx context.Context) {
	tick := time.NewTicker(reviewInterval)
	defer tick.Stop()
	for began := time.Now(); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		a, _ := h.arrangement()
		for _, request := range h.reviews(&a, h.shortage()) {
			request.Settling = len(a.Moves) == 0 && time.Since(began) < settleFor
			if h.reviewTask(ctx, a.Free[request.Task].Node, request) {
				break
			}
		}
	}
}

// reviews lists what is to be asked of the hosts.
func (h *Home) reviews(a *arrangement, shortage Shortage) []ReviewRequest {
	pinned := func(id string) bool { return a.Free[id].Pinned }
	hubs, members := slices.DeleteFunc(a.with(hubRole), pinned), h.Overlay.Members()
	var requests []ReviewRequest
	roots := slices.Concat(a.with(rootRole), a.with(standbyRole))
	for _, id := range roots {
		// Copies and shares of a root are there to use other nodes.
		var apart []string
		for _, other := range roots {
			if other != id {
				apart = append(apart, a.Free[other].Node)
			}
		}
		if !pinned(id) {
			requests, hubs = append(requests, ReviewRequest{Query: h.Query.ID, Task: id, Hubs: hubs, Allowed: h.candidates(members, apart...)}), nil
		}
	}
	for _, id := range hubs {
		requests = append(requests, ReviewRequest{Query: h.Query.ID, Task: id, Allowed: h.candidates(members)})
	}
	for i := range requests {
		r := &requests[i]
		r.Shortage, r.Cores = shortage, map[string]float64{}
		for _, id := range append([]string{r.Task}, r.Hubs...) {
			r.Cores[id] = h.lastReport(id).Cores
		}
	}
	return slices.DeleteFunc(requests, func(r ReviewRequest) bool { return len(r.Allowed) < 2 })
}

func (h *Home) reviewTask(ctx context.Context, host string, request ReviewRequest) (moved bool) {
	ctx, cancel := context.WithTimeout(ctx, reviewPatience)
	defer cancel()
	_, before := h.arrangement()
	asked, _ := before.Find(request.Task)
	proposal, err := h.Overlay.Review(ctx, host, request)
	// A search that was cut short has taken the pairs that it did not measure for unreachable.
	if err != nil || ctx.Err() != nil || len(proposal.Hosts) == 0 {
		return false
	}
	err = h.decide(func(a *arrangement) error {
		_, layout := h.arrangement()
		if t, ok := layout.Find(request.Task); !ok || t.Node != host || t.Epoch != asked.Epoch {
			return nil
		}
		// The review took a while, and a node may have been drained or lost since.
		allowed := h.candidates(h.Overlay.Members())
		for _, id := range append([]string{request.Task}, request.Hubs...) {
			t, exists := a.Free[id]
			if to := proposal.Hosts[id]; exists && !t.Pinned && to != t.Node && slices.Contains(request.Allowed, to) && slices.Contains(allowed, to) {
				a.move(id, to, proposal.Reason, time.Now())
				if proposal.Relief {
					h.relieved(request.Shortage)
				}
			}
		}
		return nil
	})
	return err == nil
}
