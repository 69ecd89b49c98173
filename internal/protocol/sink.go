package protocol

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

const sinkStateVersion = 1

// The kinds of record in a sink's log, and in the side log of each of its inputs.
const (
	CommitRecord store.Kind = iota + 1
	LayoutRecord
	StagedRecord
	SnapshotRecord
	AttemptsRecord
)

// Cut is how far the sink has committed one of its inputs.
type Cut struct {
	// Seq is the last frame of a source that feeds the sink directly.
	Seq       uint64    `json:"seq,omitempty"`
	Numbering Numbering `json:"numbering,omitzero"`
	// Watermark and Hold are a root's.
	Watermark int64 `json:"watermark"`
	Hold      int64 `json:"hold"`
	// Counters is what the sources had counted, and Own what was counted after them.
	Counters Counters `json:"counters,omitzero"`
	Own      Counters `json:"own,omitzero"`
	Ended    bool     `json:"ended,omitempty"`
	Misses   Misses   `json:"misses,omitempty"`

	// Snapshot is the place in the input's log of a root's state as of the frames in Through. It is needed until Hold
	// reaches Horizon.
	Snapshot uint64            `json:"snapshot,omitempty"`
	Through  map[string]uint64 `json:"through,omitempty"`
	Horizon  int64             `json:"horizon,omitempty"`
}

func (c Cut) Equal(other Cut) bool { return reflect.DeepEqual(c, other) }

// SinkState is a sink's state. Each commit stores it together with the rows that it accounts for.
type SinkState struct {
	Cuts map[string]Cut `json:"cuts"`
	// Emitted includes the pending rows, and Repeated does not.
	Emitted  int64 `json:"emitted"`
	Repeated int64 `json:"repeated,omitempty"`
	// Loss and Repeat are the latest that were found at the sink.
	Loss   Incident `json:"loss,omitzero"`
	Repeat Incident `json:"repeat,omitzero"`
	// Departed and Retired are the Counters and the Own of inputs that are no longer in the layout.
	Departed Counters `json:"departed,omitzero"`
	Retired  Counters `json:"retired,omitzero"`
	// Deliveries numbers the commits that had rows.
	Deliveries uint64 `json:"deliveries"`
	// Mark is where the last of them began in the target, after Marked rows.
	Mark   []byte `json:"mark,omitempty"`
	Marked int64  `json:"marked,omitempty"`
	// Term is the home's, and Commits counts all commits. IsReplica is set on the node that keeps the home's snapshots.
	Term      Term   `json:"term,omitzero"`
	Commits   uint64 `json:"commits,omitempty"`
	IsReplica bool   `json:"is_replica,omitempty"`
	// Promoted is set once the sink is that of a producer, having been that of a query that ran alone.
	Promoted bool `json:"promoted,omitempty"`
	// Earlier is what it has heard from the version of the query that it follows, if there is one.
	Earlier *Handover `json:"earlier,omitempty"`
	// Ends has its cut-overs to a later version, and Remainders what was left after them, by site. Clones share them.
	Ends       map[string]int64     `json:"ends,omitempty"`
	Remainders map[string]Remainder `json:"remainders,omitempty"`
	// Pending is the delivery that may not have been written yet.
	Pending *Delivery `json:"pending,omitempty"`
}

// Delivery is the rows of one commit.
type Delivery struct {
	// ID is set if it was begun under another query's id, by which its target may know it.
	ID   string `json:"id,omitempty"`
	Mark []byte `json:"mark"`
	// Version is that of the query whose target it was begun in.
	Version int `json:"version,omitempty"`
	// At is when it was committed.
	At time.Time `json:"at,omitzero"`
	// Rows is how many of the rows to write, which a LIMIT may make fewer than there are.
	Rows  int64  `json:"rows"`
	Units []Unit `json:"units"`
	// Before has the cuts that its commit changed, as they were.
	Before map[string]Cut `json:"before,omitempty"`
}

// Unit is rows that are committed together or not at all.
type Unit struct {
	Input string `json:"lane"`
	// Those that were too many for memory are in the input's log, from First to Last. The rest follow the state.
	First  uint64   `json:"first,omitempty"`
	Last   uint64   `json:"last,omitempty"`
	Inline int      `json:"inline"`
	Bodies [][]byte `json:"-"`
}

func (l *SinkState) Cut(id string) Cut {
	if c, ok := l.Cuts[id]; ok {
		return c
	}
	return Cut{Watermark: batch.MinTime, Hold: batch.MinTime}
}

func (l *SinkState) Clone() SinkState {
	next := *l
	next.Cuts, next.Pending = map[string]Cut{}, nil
	maps.Copy(next.Cuts, l.Cuts)
	return next
}

// Written returns the state without the pending delivery.
func (l *SinkState) Written() *SinkState {
	written := l.Clone()
	if d := l.Pending; d != nil {
		written.Emitted -= d.Rows
		maps.Copy(written.Cuts, d.Before)
	}
	return &written
}

// HasOtherSnapshots reports whether the state rests on any that another does not.
func (l *SinkState) HasOtherSnapshots(other *SinkState) bool {
	for id, c := range l.Cuts {
		if c.Snapshot > 0 && c.Snapshot != other.Cuts[id].Snapshot {
			return true
		}
	}
	return false
}

// Own returns all that was counted after the sources.
func (l *SinkState) Own() Counters {
	own := l.Retired
	for _, c := range l.Cuts {
		own = own.Plus(c.Own)
	}
	return own
}

// Why a sink may not know the last results that were written.
const (
	HomeLost     = "the query's last home was lost, so the results of its last seconds may be repeated"
	HomeRestored = "the home's folder was restored from a copy, so the results of its last seconds may be repeated"
)

// Doubt records that deliveries may have been made of which the state knows nothing.
func (l *SinkState) Doubt(now time.Time, why string) {
	l.Retired.Rereads++
	l.Repeat = Incident{At: now.UTC(), Text: why}
	l.SkipDeliveries(now)
}

// SkipDeliveries numbers the next deliveries by the clock, or a target could take them for others that it has had.
func (l *SinkState) SkipDeliveries(now time.Time) {
	l.Deliveries = max(l.Deliveries, uint64(now.UnixMicro()))
}

// ShareCut starts the roots that take over a share of the keys where the single root had got to.
func (l *SinkState) ShareCut(old, next *Layout) error {
	first := slices.IndexFunc(next.Tasks, func(t Task) bool { return t.Shares > 1 })
	if first < 0 {
		return nil
	}
	if was, _ := old.Find(next.Tasks[first].ID); was.Shares > 1 {
		return nil
	}
	single := l.Cut(next.Tasks[first].ID)
	if single.Snapshot > 0 {
		return errors.New("the root's state cannot be split while it rests on a snapshot")
	}
	for _, t := range next.Tasks {
		if t.Share > 0 {
			l.Cuts[t.ID] = Cut{Watermark: single.Watermark, Hold: single.Hold}
		}
	}
	return nil
}

// RevokedNote is what RetireInputs says of a node.
func RevokedNote(node string) string {
	return fmt.Sprintf("%s was revoked: any rows that it had not delivered are lost", node)
}

// RetireInputs forgets sources that have left the layout, and returns notes of what was lost with them. Nothing
// was with those of a node that has handed over.
func (l *SinkState) RetireInputs(now time.Time, old, next *Layout, handedOver func(nodeID string) bool) (notes []string) {
	for _, t := range old.Sources() {
		if stays, ok := next.Find(t.ID); ok && stays.NodeID == t.NodeID {
			continue
		}
		if handedOver == nil || !handedOver(t.NodeID) {
			l.Retired.Gaps++
			notes = append(notes, RevokedNote(t.Node))
			l.Loss = Incident{At: now.UTC(), Text: notes[len(notes)-1]}
		}
		for _, input := range old.Tasks {
			if input.ID == t.ID || input.Fixed && input.Node == t.Node {
				c := l.Cut(input.ID)
				l.Departed, l.Retired = l.Departed.Plus(c.Counters), l.Retired.Plus(c.Own)
				delete(l.Cuts, input.ID)
			}
		}
	}
	return notes
}

func (l *SinkState) Encode() ([]byte, error) {
	head, err := json.Marshal(l)
	pieces, size := [][]byte{head}, len(head)
	if l.Pending != nil {
		for _, u := range l.Pending.Units {
			for _, body := range u.Bodies {
				pieces, size = append(pieces, body), size+len(body)
			}
		}
	}
	w := wire.Writer{Data: make([]byte, 0, 1+size+binary.MaxVarintLen32*len(pieces))}
	w.Byte(sinkStateVersion)
	for _, piece := range pieces {
		w.Bytes(piece)
	}
	return w.Data, err
}

func DecodeSinkState(data []byte) (SinkState, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != sinkStateVersion {
		return SinkState{}, fmt.Errorf("state version %d is not known to this release", version)
	}
	var l SinkState
	if err := json.Unmarshal(r.Bytes(), &l); err != nil || l.Pending == nil {
		return l, err
	}
	for i := range l.Pending.Units {
		u := &l.Pending.Units[i]
		for range u.Inline {
			u.Bodies = append(u.Bodies, r.Bytes())
		}
	}
	return l, r.Err()
}

// Attempts is what the tries at a delivery have come to. It is stored only once one has failed, so that a restart
// while the target is down knows that nothing was written meanwhile.
type Attempts struct {
	Delivery uint64   `json:"delivery"`
	Progress Progress `json:"progress"`
	// Trying is set while the outcome of a later try is unknown.
	Trying bool `json:"trying,omitempty"`
}

// Progress counts the rows of one delivery that a target has taken, may have got twice, and has been sent.
type Progress struct {
	Taken    int64 `json:"taken,omitempty"`
	Repeated int64 `json:"repeated,omitempty"`
	Sent     int64 `json:"sent,omitempty"`
}
