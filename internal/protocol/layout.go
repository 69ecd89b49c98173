package protocol

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/weirstream/weir/internal/engine/plan"
)

// CutID names the cut that a task resumes from.
func CutID(t Task) string { return cmp.Or(t.StandbyOf, t.ID) }

// The kinds of task.
const (
	KindSource = "source"
	KindMerge  = "merge"
	KindJoin   = "join"
	KindSink   = "sink"
)

// SinkID is the id of every query's sink task.
const SinkID = "sink"

// Layout is a query's tasks and where they run. Only the query's home writes it.
type Layout struct {
	// Query is the query's id.
	Query string `json:"query"`
	// Version rises with every change.
	Version uint64 `json:"version"`
	// Opened is when the sink that signed it was opened, in nanoseconds.
	Opened int64 `json:"opened,omitempty"`
	// Tasks has producers before their consumers.
	Tasks []Task `json:"tasks"`
	// AdHoc is the definition of a query that is not in the catalog.
	AdHoc *plan.Definition `json:"ad_hoc,omitempty"`
}

// Task is a chain of operators placed as one.
type Task struct {
	ID     string   `json:"id"`
	Kind   string   `json:"kind"`
	Node   string   `json:"node"`
	Inputs []string `json:"inputs,omitempty"`
	// Epoch is the layout version at which the task, or anything upstream of it, last changed.
	Epoch uint64 `json:"epoch"`

	// For a source: which of the query's inputs it reads, its node's identity, and the watermark at which it joined.
	Input  int    `json:"input,omitempty"`
	NodeID string `json:"node_id,omitempty"`
	Start  *int64 `json:"start,omitempty"`

	// Fixed is set for a merge or join that belongs to the node that feeds it.
	Fixed bool `json:"fixed,omitempty"`
	// StandbyOf names the task of which this is a second live copy.
	StandbyOf string `json:"standby_of,omitempty"`
	// A root that owns a share of the keys has those of share number Share, out of Shares.
	Share  int `json:"share,omitempty"`
	Shares int `json:"shares,omitempty"`
}

// Free reports whether the task may be moved.
func (t Task) Free() bool { return t.Kind != KindSource && t.Kind != KindSink && !t.Fixed }

// Replaces reports whether the layout is newer than another. A home that was restored has gone back to a lower version,
// and one whose clock was set back to an earlier time, so either will do.
func (l *Layout) Replaces(old *Layout) bool { return l.Version > old.Version || l.Opened > old.Opened }

// Find returns the task with an id.
func (l *Layout) Find(id string) (Task, bool) {
	for _, t := range l.Tasks {
		if t.ID == id {
			return t, true
		}
	}
	return Task{}, false
}

// Sources returns the source tasks.
func (l *Layout) Sources() []Task {
	return slices.DeleteFunc(slices.Clone(l.Tasks), func(t Task) bool { return t.Kind != KindSource })
}

// Producers returns the tasks that feed one.
func (l *Layout) Producers(id string) []Task {
	consumer, _ := l.Find(id)
	return slices.DeleteFunc(slices.Clone(l.Tasks), func(t Task) bool { return !slices.Contains(consumer.Inputs, t.ID) })
}

// Feeds reports whether a task on the given node consumes the producer.
func (l *Layout) Feeds(producer, node string) bool {
	return slices.ContainsFunc(l.Tasks, func(t Task) bool { return t.Node == node && slices.Contains(t.Inputs, producer) })
}

// IsRoot reports whether the task feeds the sink.
func (l *Layout) IsRoot(id string) bool {
	sink, _ := l.Find(SinkID)
	return slices.Contains(sink.Inputs, id)
}

// Succeed makes l the version after old. Tasks that have not changed keep their epochs, and new sources join at the
// given watermark. It reports whether anything changed.
func (l *Layout) Succeed(old *Layout, watermark *int64) bool {
	l.Version = old.Version + 1
	changed := map[string]bool{}
	for i := range l.Tasks {
		t := &l.Tasks[i]
		was, existed := old.Find(t.ID)
		same := existed && was.Node == t.Node && was.NodeID == t.NodeID && was.Shares == t.Shares &&
			slices.Equal(was.Inputs, t.Inputs) && !slices.ContainsFunc(t.Inputs, func(id string) bool { return changed[id] })
		if same {
			t.Epoch, t.Start = was.Epoch, was.Start
			continue
		}
		t.Epoch, changed[t.ID] = l.Version, true
		if t.Kind == KindSource {
			t.Start = watermark
		}
	}
	return len(changed) > 0
}

// SignedLayout is a layout as JSON, and its home's signature. It is a consumer's warrant to read from a producer.
type SignedLayout struct {
	Home      string          `json:"home"`
	JSON      json.RawMessage `json:"layout"`
	Signature []byte          `json:"signature"`
}

// StoredLayout is a layout, and what its planner wants remembered with it.
type StoredLayout struct {
	Layout *Layout         `json:"layout"`
	Memo   json.RawMessage `json:"memo,omitempty"`
}
