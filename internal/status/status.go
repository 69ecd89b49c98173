// Package status is the document that describes an overlay: its nodes, queries and links. The command line, the report
// of a run, the API and the dashboard all show it. Counters are totals since the start.
package status

import (
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
)

// Document is the whole status.
type Document struct {
	Nodes     []Node    `json:"nodes"`
	Queries   []Query   `json:"queries"`
	Links     []Link    `json:"links"`
	Authority Authority `json:"authority"`
	// SeenFrom is the node that put the document together, and AsOf the time by its clock.
	SeenFrom string    `json:"seen_from"`
	AsOf     time.Time `json:"as_of"`
}

// Authority describes the key that admins sign with.
type Authority struct {
	// RecoveryKey is set once one has been made.
	RecoveryKey bool `json:"recovery_key"`
	Replaced    bool `json:"replaced"`
	// NotHeard names the nodes that may still obey a former authority.
	NotHeard []string `json:"not_heard"`
	// LastBackup is when an admin last made a backup of this authority.
	LastBackup time.Time `json:"last_backup,omitzero"`
}

// Clone is a copy of a node's data folder that was started while the node ran.
type Clone struct {
	RefusedAt time.Time `json:"refused_at"`
	// From is the address that it connected from, or "relayed".
	From string `json:"from"`
}

// Node is one member of the overlay.
type Node struct {
	Name   string            `json:"name"`
	State  string            `json:"state"`
	Labels map[string]string `json:"labels"`
	// Trust is admin, host or edge.
	Trust string `json:"trust"`
	// Retirement is set once weir retire has named it.
	Retirement *Retirement `json:"retirement,omitempty"`
	// Version is its release. It is empty until the node has said.
	Version string `json:"version"`
	// Upgrade says which node to upgrade, if this one's release keeps it from another.
	Upgrade string `json:"upgrade,omitempty"`
	// Clone is the latest that was refused, in the last day and since the node started.
	Clone *Clone `json:"clone,omitempty"`
	// ControlBytes is all that it sent besides query data, and DataBytes the rest.
	ControlBytes int64 `json:"control_bytes"`
	DataBytes    int64 `json:"data_bytes"`
	// BacklogBytes is what waits in its spools to be sent.
	BacklogBytes  int64                `json:"backlog_bytes"`
	Admin         bool                 `json:"admin"`
	OutboundOnly  bool                 `json:"outbound_only"`
	Drained       bool                 `json:"drained"`
	Load          float64              `json:"load"`
	LastContact   time.Time            `json:"last_contact,omitzero"`
	ClockOffsetMS float64              `json:"clock_offset_ms"`
	Coordinate    costspace.Coordinate `json:"coordinate"`
}

// Retirement is how far a node has come in leaving.
type Retirement struct {
	// Done is set once it has left with nothing lost. Until then, WaitingFor says what it waits for.
	Done       bool     `json:"done"`
	WaitingFor []string `json:"waiting_for"`
}

// The states of a query.
const (
	Starting = "starting"
	Running  = "running"
	Waiting  = "waiting"
	// Changing means that an earlier version still emits the results.
	Changing = "changing"
	Finished = "finished"
	Failed   = "failed"
)

// The health of a query.
const (
	// OK means that its results are whole and fresh.
	OK      = "ok"
	Warning = "warning"
	// Failing means that no results are being delivered.
	Failing = "failing"
)

// Query is one query, and how whole and fresh its answers are.
type Query struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Reasons say why Health is not ok, the gravest first.
	Health  string   `json:"health"`
	Reasons []string `json:"reasons"`
	// LagMS is how long the oldest rows have been waiting: at a source, for a node that is down, or for the sink.
	LagMS      int64    `json:"lag_ms"`
	WaitingFor []string `json:"waiting_for"`
	Rows       Rows     `json:"rows"`
	Tasks      []Task   `json:"tasks"`
	Moves      []Move   `json:"moves"`

	// Outdated names the nodes that are not known to run its latest change. CutOver is the event time up to which an
	// earlier version emits the results, once that is chosen and until it is reached.
	Outdated []string  `json:"outdated,omitempty"`
	CutOver  time.Time `json:"cut_over,omitzero"`
	// Draining names the nodes that may still have rows of an earlier version.
	Draining []string `json:"draining,omitempty"`

	Home string `json:"home"`
	// Term counts the homes that it has had before.
	Term   int64   `json:"term,omitempty"`
	Weight float64 `json:"weight"`
	// Within selects the nodes that its rows may reach, if that is limited.
	Within string `json:"within,omitempty"`
	// Admitted is the fraction of offered rows that is being taken in, and Bottleneck the resource that limits it.
	Admitted   float64 `json:"admitted"`
	Bottleneck string  `json:"bottleneck,omitempty"`
	// Coverage is the fraction of its sources whose rows are reaching its results.
	Coverage float64 `json:"coverage"`
	// Since is the event time from which it reads, if a source starts at one.
	Since time.Time `json:"since,omitzero"`
	// Watermark is the event time up to which results are complete.
	Watermark time.Time `json:"watermark,omitzero"`
	// NetworkBytes is what crossed the network, and ShippedBytes what would have, had all input been compressed and
	// sent to the sink.
	NetworkBytes int64 `json:"network_bytes"`
	ShippedBytes int64 `json:"shipped_bytes"`
	// Error says why it failed. Problems has faults that it is waiting out, and then the latest bad rows.
	Error    string   `json:"error,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// Rows accounts for every row read.
type Rows struct {
	// Read includes the rejected, late and shed.
	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
	Errors   int64 `json:"errors"`
	Late     int64 `json:"late"`
	Shed     int64 `json:"shed"`
	Queued   int64 `json:"queued"`
	// Lost is nil when rows were lost but their number is unknown. So is Repeated, for rows that may be written twice.
	Lost     *int64 `json:"lost"`
	Repeated *int64 `json:"repeated"`
	// Emitted is what the sink's target has taken.
	Emitted int64 `json:"emitted"`
}

// Task is a chain of operators on one node.
type Task struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Node string `json:"node"`

	Inputs []string `json:"inputs,omitempty"`
	// Steps is what it does, and Reason why it is where it is.
	Steps     []string `json:"steps,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	Pinned    bool     `json:"pinned,omitempty"`
	StandbyOf string   `json:"standby_of,omitempty"`
	// Free is set if it can be moved.
	Free bool `json:"free,omitempty"`
	// Bytes and BytesPerSecond are its output, and RTTMS the round trip to its consumer.
	Bytes          int64   `json:"bytes"`
	BytesPerSecond float64 `json:"bytes_per_s"`
	RTTMS          float64 `json:"rtt_ms"`
	StateBytes     int64   `json:"state_bytes,omitempty"`
	// For a source: the size and rate of its input, and whether it is reading, quiet, throttled, missing,
	// disconnected, unreadable, failing, unreachable, ended or failed.
	RawBytes          int64   `json:"raw_bytes,omitempty"`
	RawBytesPerSecond float64 `json:"raw_bytes_per_s,omitempty"`
	Condition         string  `json:"condition,omitempty"`
	// Rows is a source's or a sink's part of the query's, if its node has been heard. Problems has a source's
	// latest bad rows, or why a sink cannot be written.
	Rows     *Rows    `json:"rows,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// Move is a task's change of node.
type Move struct {
	Task   string    `json:"task"`
	From   string    `json:"from"`
	To     string    `json:"to"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

// Link is the query data that one node has sent to another, after compression.
type Link struct {
	From  string  `json:"from"`
	To    string  `json:"to"`
	Bytes int64   `json:"bytes"`
	RTTMS float64 `json:"rtt_ms"`
	// Queries has the part of Bytes that each of the document's queries sent. Shared work counts for each that shares it.
	Queries map[string]int64 `json:"queries,omitempty"`
}

// Query returns the query with a name.
func (d *Document) Query(name string) (Query, bool) {
	for _, q := range d.Queries {
		if q.Name == name {
			return q, true
		}
	}
	return Query{}, false
}

// ControlBytes is what all nodes have sent besides query data.
func (d *Document) ControlBytes() (total int64) {
	for _, n := range d.Nodes {
		total += n.ControlBytes
	}
	return total
}

// Milliseconds converts a duration for the document, to a tenth.
func Milliseconds(d time.Duration) float64 {
	return float64(d.Round(100*time.Microsecond)) / float64(time.Millisecond)
}
