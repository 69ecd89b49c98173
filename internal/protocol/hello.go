package protocol

// Hello is a consumer's first message.
type Hello struct {
	Signed SignedLayout `json:"signed"`
	// Task is the producer that is wanted, and Consumer the task that wants it.
	Task     string `json:"task"`
	Consumer string `json:"consumer"`
	// Help turns the hello round: it comes from the source Task, and asks the node to do some of its work.
	Help bool `json:"help,omitempty"`
	// After is the last frame of a source that the consumer has.
	After uint64 `json:"after,omitempty"`
	// Had is where that frame left the source, and Stored says that a snapshot has its rows, so they cannot be undone.
	Had    Position `json:"had,omitzero"`
	Stored bool     `json:"stored,omitempty"`
	// Version is the consumer's version of the query, and Until the watermark at which that ends, if it does.
	Version int    `json:"version,omitempty"`
	Until   *int64 `json:"until,omitempty"`
	// Columns is how many the sink expects. Setting max_wait adds one, and nodes do not hear of that at the same time.
	Columns int `json:"columns,omitempty"`
	// Producer is set if the sink expects a shared result. Nodes do not hear at the same time that a query has begun to share its work.
	Producer bool `json:"producer,omitempty"`
	// CopyFor makes the hello a request from the home: to copy the source Task for the query with this id.
	CopyFor string `json:"copy_for,omitempty"`
	// Table makes the hello a request for a lookup table. It then has no layout.
	Table *TableRequest `json:"table,omitempty"`
	// Keep and Fetch make it one for the node to store a copy of the query's sink log, or to send the copy that it has.
	Keep  bool `json:"keep,omitempty"`
	Fetch bool `json:"fetch,omitempty"`
	// Snapshot is the state from which a root starts.
	Snapshot []byte  `json:"snapshot,omitempty"`
	Release  Release `json:"release"`

	// Layout is Signed, decoded. Whoever accepts the connection checks the signature.
	Layout *Layout `json:"-"`
}

// TableRequest asks for a query's lookup table, from an offset on.
type TableRequest struct {
	Query  string `json:"query"`
	Hash   string `json:"hash"`
	Offset int64  `json:"offset,omitempty"`
}
