package task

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

const ledgerVersion = 1

// The kinds of record in a sink's log, and in the side log of each of its lanes.
const (
	commitRecord store.Kind = iota + 1
	layoutRecord
	stagedRecord
	snapshotRecord
	attemptsRecord
)

// cut is how far the sink has committed one of its inputs.
type cut struct {
	// Seq is the last frame of a source that feeds the sink directly.
	Seq uint64 `json:"seq,omitempty"`
	// Watermark and Hold are a root's.
	Watermark int64 `json:"watermark"`
	Hold      int64 `json:"hold"`
	// Counters is what the sources had counted, and Own what was counted after them.
	Counters Counters `json:"counters,omitzero"`
	Own      Counters `json:"own,omitzero"`
	Ended    bool     `json:"ended,omitempty"`
	Misses   misses   `json:"misses,omitempty"`

	// Snapshot is the place in the lane's log of a root's state as of the frames in Through. It is needed until Hold
	// reaches Horizon.
	Snapshot uint64            `json:"snapshot,omitempty"`
	Through  map[string]uint64 `json:"through,omitempty"`
	Horizon  int64             `json:"horizon,omitempty"`
}

func (c cut) equal(other cut) bool { return reflect.DeepEqual(c, other) }

// ledger is a sink's state. Each commit stores it together with the rows that it accounts for.
type ledger struct {
	Cuts map[string]cut `json:"cuts"`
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
	// Promoted is set once the sink is that of a trunk, having been that of a query.
	Promoted bool `json:"promoted,omitempty"`
	// Pending is the delivery that may not have been written yet.
	Pending *delivery `json:"pending,omitempty"`
}

// delivery is the rows of one commit.
type delivery struct {
	// ID is set if it was begun under another query's id, by which its target may know it.
	ID   string `json:"id,omitempty"`
	Mark []byte `json:"mark"`
	// At is when it was committed.
	At time.Time `json:"at,omitzero"`
	// Rows is how many of the rows to write, which a LIMIT may make fewer than there are.
	Rows  int64  `json:"rows"`
	Units []unit `json:"units"`
}

// unit is rows that are committed together or not at all.
type unit struct {
	Lane string `json:"lane"`
	// Those that were too many for memory are in the lane's log, from First to Last. The rest follow the ledger.
	First  uint64 `json:"first,omitempty"`
	Last   uint64 `json:"last,omitempty"`
	Inline int    `json:"inline"`
	bodies [][]byte
}

func (l *ledger) cut(lane string) cut {
	if c, ok := l.Cuts[lane]; ok {
		return c
	}
	return cut{Watermark: batch.MinTime, Hold: batch.MinTime}
}

func (l *ledger) clone() ledger {
	next := *l
	next.Cuts, next.Pending = map[string]cut{}, nil
	maps.Copy(next.Cuts, l.Cuts)
	return next
}

// shareCut starts the roots that take over a share of the keys where the single root had got to.
func (l *ledger) shareCut(old, next *Layout) error {
	first := slices.IndexFunc(next.Tasks, func(t Task) bool { return t.Shares > 1 })
	if first < 0 {
		return nil
	}
	if was, _ := old.Find(next.Tasks[first].ID); was.Shares > 1 {
		return nil
	}
	single := l.cut(next.Tasks[first].ID)
	if single.Snapshot > 0 {
		return errors.New("the root's state cannot be split while it rests on a snapshot")
	}
	for _, t := range next.Tasks {
		if t.Share > 0 {
			l.Cuts[t.ID] = cut{Watermark: single.Watermark, Hold: single.Hold}
		}
	}
	return nil
}

// retireInputs forgets sources that have left the layout, and returns notes of what was lost with them.
func (l *ledger) retireInputs(now time.Time, old, next *Layout) (notes []string) {
	for _, t := range old.Sources() {
		if stays, ok := next.Find(t.ID); ok && stays.NodeID == t.NodeID {
			continue
		}
		l.Retired.Gaps++
		notes = append(notes, fmt.Sprintf("%s was revoked: any rows that it had not delivered are lost", t.Node))
		l.Loss = Incident{now.UTC(), notes[len(notes)-1]}
		for _, lane := range old.Tasks {
			if lane.ID == t.ID || lane.Fixed && lane.Node == t.Node {
				c := l.cut(lane.ID)
				l.Departed, l.Retired = l.Departed.Plus(c.Counters), l.Retired.Plus(c.Own)
				delete(l.Cuts, lane.ID)
			}
		}
	}
	return notes
}

func (l *ledger) encode() ([]byte, error) {
	head, err := json.Marshal(l)
	pieces, size := [][]byte{head}, len(head)
	if l.Pending != nil {
		for _, u := range l.Pending.Units {
			for _, body := range u.bodies {
				pieces, size = append(pieces, body), size+len(body)
			}
		}
	}
	w := wire.Writer{Data: make([]byte, 0, 1+size+binary.MaxVarintLen32*len(pieces))}
	w.Byte(ledgerVersion)
	for _, piece := range pieces {
		w.Bytes(piece)
	}
	return w.Data, err
}

func decodeLedger(data []byte) (ledger, error) {
	r := wire.Reader{Data: data}
	if version := r.Byte(); version != ledgerVersion {
		return ledger{}, fmt.Errorf("ledger version %d is not known to this release", version)
	}
	var l ledger
	if err := json.Unmarshal(r.Bytes(), &l); err != nil || l.Pending == nil {
		return l, err
	}
	for i := range l.Pending.Units {
		u := &l.Pending.Units[i]
		for range u.Inline {
			u.bodies = append(u.bodies, r.Bytes())
		}
	}
	return l, r.Err()
}
