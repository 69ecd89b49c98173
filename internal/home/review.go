package home

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/place"
	"github.com/weirstream/weir/internal/task"
)

const (
	// reviewInterval is how often each host reconsiders where its tasks run.
	reviewInterval = 2 * time.Second
	// idleRate is the bytes a second under which a task is not worth the probes.
	idleRate = 10
)

// ReviewRequest asks a host to reconsider one of its tasks.
type ReviewRequest struct {
	Query   string   `json:"query"`
	Task    string   `json:"task"`
	Allowed []string `json:"allowed"`
}

// Proposal is a host's answer. To is empty if the task should stay.
type Proposal struct {
	Epoch  uint64 `json:"epoch"`
	To     string `json:"to,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// review takes the hosts' proposals one at a time, so that neighbours do not chase each other.
func (h *Home) review(ctx context.Context) {
	tick := time.NewTicker(reviewInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		a, _ := h.arrangement()
		for _, id := range slices.Sorted(maps.Keys(a.Free)) {
			if !a.Free[id].Pinned && h.reviewTask(ctx, &a, id) {
				break
			}
		}
	}
}

func (h *Home) reviewTask(ctx context.Context, a *arrangement, id string) (moved bool) {
	// Copies and shares of a root are there to use other nodes.
	var apart []string
	for other, t := range a.Free {
		if other != id && t.Role != hubRole && a.Free[id].Role != hubRole {
			apart = append(apart, t.Node)
		}
	}
	allowed := h.candidates(h.Overlay.Members(), apart...)
	if len(allowed) < 2 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	proposal, err := h.Overlay.Review(ctx, a.Free[id].Node, ReviewRequest{Query: h.Query.ID, Task: id, Allowed: allowed})
	if err != nil || !slices.Contains(allowed, proposal.To) {
		return false
	}
	err = h.decide(func(a *arrangement) error {
		_, layout := h.arrangement()
		if t, ok := layout.Find(id); ok && t.Epoch == proposal.Epoch && !a.Free[id].Pinned {
			a.move(id, proposal.To, proposal.Reason, time.Now())
		}
		return nil
	})
	return err == nil
}

// Propose is a host's side of a review. It places one task afresh from the rates that it has measured, with its
// neighbours where they are, and returns the watch to pass in next time.
func Propose(placer place.Placer, layout *task.Layout, report task.FreeReport, allowed []string, now time.Time, watch place.Watch) (Proposal, place.Watch) {
	t, _ := layout.Find(report.Task)
	q := place.Query{Operators: []place.Operator{{Name: t.ID, Current: t.Node, Allowed: allowed}}}
	total := 0.0
	for _, other := range layout.Tasks {
		stream := place.Stream{From: other.ID, To: t.ID, Rate: report.Received[other.ID].Rate}
		if slices.Contains(other.Inputs, t.ID) {
			stream = place.Stream{From: t.ID, To: other.ID, Rate: report.Sent.Rate}
		} else if !slices.Contains(t.Inputs, other.ID) {
			continue
		}
		total += stream.Rate
		q.Operators, q.Streams = append(q.Operators, place.Operator{Name: other.ID, Pin: other.Node}), append(q.Streams, stream)
	}
	stay := Proposal{Epoch: t.Epoch}
	if !optimises(placer) || total < idleRate {
		return stay, place.Watch{}
	}
	verdict, watch, err := placer.Review(q, map[string]int64{t.ID: int64(report.State)}, place.DefaultPolicy(), now, watch)
	if err != nil || !verdict.Move {
		return stay, watch
	}
	return Proposal{Epoch: t.Epoch, To: verdict.Hosts[t.ID], Reason: verdict.Reason}, watch
}
