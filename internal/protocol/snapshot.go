package protocol

// Position is how far a merge has read one input. Snapshots store it.
type Position struct {
	Seq       uint64   `json:"seq"`
	Watermark int64    `json:"watermark"`
	Missed    int64    `json:"missed"`
	Counters  Counters `json:"counters"`
	Ended     bool     `json:"ended"`
}

// SnapshotHead goes before the operators' state in a snapshot.
type SnapshotHead struct {
	Watermark int64 `json:"watermark"`
	Horizon   int64 `json:"horizon"`
	// Inputs is keyed by task id and node identity.
	Inputs map[string]Position `json:"inputs"`
}
