package protocol

import (
	"encoding/json"

	"github.com/weirstream/weir/internal/wire"
)

// Position is how far a merge has read one input. Snapshots store it.
type Position struct {
	Seq       uint64 `json:"seq"`
	Watermark int64  `json:"watermark"`
	// Horizon is the latest of its frames'.
	Horizon   int64    `json:"horizon,omitempty"`
	Missed    int64    `json:"missed"`
	Uncovered int64    `json:"uncovered"`
	Counters  Counters `json:"counters"`
	Ended     bool     `json:"ended"`
	Left      bool     `json:"left,omitempty"`
}

// SnapshotHead goes before the operators' state in a snapshot.
type SnapshotHead struct {
	Watermark int64 `json:"watermark"`
	Horizon   int64 `json:"horizon"`
	// Lost is the event time up to which the state lacks rows, if it does.
	Lost *int64 `json:"lost,omitempty"`
	// Inputs is keyed by task id and node identity.
	Inputs map[string]Position `json:"inputs"`
}

// EncodeSnapshot joins a head and the operators' state, which begins with its version.
func EncodeSnapshot(head *SnapshotHead, state []byte) ([]byte, error) {
	encoded, err := json.Marshal(head)
	var w wire.Writer
	w.Bytes(encoded)
	w.Bytes(state)
	return w.Data, err
}

// DecodeSnapshot undoes EncodeSnapshot.
func DecodeSnapshot(data []byte) (head *SnapshotHead, state []byte, err error) {
	r := wire.Reader{Data: data}
	head = new(SnapshotHead)
	err = json.Unmarshal(r.Bytes(), head)
	return head, r.Bytes(), err
}
