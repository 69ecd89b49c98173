package home

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task/sink"
)

// movePatience is how long a move waits for its task to be in place.
const movePatience = 20 * time.Second

// Refusal is a move that was not begun.
type Refusal struct{ error }

// Move puts a task on a node and pins it there, and returns once it runs.
func (h *Home) Move(ctx context.Context, id, node string) error {
	err := h.decide(func(a *arrangement) error {
		if err := h.checkFree(a, id); err != nil {
			return Refusal{err}
		}
		members := h.Overlay.Members()
		m, known := find(members, node)
		if !known {
			return Refusal{fmt.Errorf("there is no node %s%s", node, spec.Hint(node, h.candidates(members)))}
		}
		if refusal := h.refusal(m); refusal != "" {
			return Refusal{fmt.Errorf("%s cannot move to %s: %s", id, node, refusal)}
		}
		a.move(id, node, "moved by hand", time.Now())
		t := a.Free[id]
		t.Pinned = true
		a.Free[id] = t
		h.addStandby(ctx, a, members)
		return nil
	})
	if err != nil {
		return err
	}
	_, layout := h.arrangement()
	if err := h.Sink.Await(ctx, layout.Version, movePatience); err != nil {
		return fmt.Errorf("%s has not started on %s; it will be placed again if that node is lost: %w", id, node, err)
	}
	if a, _ := h.arrangement(); a.Free[id].Node != node {
		return fmt.Errorf("%s is on %s instead: %s", id, a.Free[id].Node, a.Free[id].Reason)
	}
	return nil
}

// Unpin lets a task move again of its own accord.
func (h *Home) Unpin(id string) error {
	return h.decide(func(a *arrangement) error {
		if err := h.checkFree(a, id); err != nil {
			return Refusal{err}
		}
		t := a.Free[id]
		t.Pinned = false
		a.Free[id] = t
		return nil
	})
}

func (h *Home) checkFree(a *arrangement, id string) error {
	_, layout := h.arrangement()
	if report, _ := h.Sink.Report(); report.Finished || report.Failure != "" {
		return errors.New("the query has ended")
	}
	if _, free := a.Free[id]; free {
		return nil
	}
	if t, ok := layout.Find(id); ok {
		return fmt.Errorf("%s stays on %s: only a merge or join of several nodes' rows can move", id, t.Node)
	}
	return fmt.Errorf("query %s has no task %s%s", h.Query.Name, id, spec.Hint(id, slices.Collect(maps.Keys(a.Free))))
}

// Report is a home's part of the status.
type Report struct {
	Tasks   []protocol.Task   `json:"tasks"`
	Reasons map[string]string `json:"reasons,omitempty"`
	Pinned  []string          `json:"pinned,omitempty"`
	Moves   []status.Move     `json:"moves,omitempty"`
	Sink    sink.Report       `json:"sink"`
}

// Report says where the query's tasks are, and why.
func (h *Home) Report() Report {
	a, layout := h.arrangement()
	report := Report{Tasks: layout.Tasks, Reasons: map[string]string{}, Moves: a.Moves}
	report.Sink, _ = h.Sink.Report()
	for id, t := range a.Free {
		if report.Reasons[id] = t.Reason; t.Pinned {
			report.Pinned = append(report.Pinned, id)
		}
	}
	return report
}
