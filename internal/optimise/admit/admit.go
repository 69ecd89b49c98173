// Package admit decides how much of each source a node admits, and how the node's resources are shared. It does no I/O,
// takes the time as an argument, and is not safe for concurrent use. Package admission runs it.
//
// It has two layers. The local one, a throttle for each sampled source, admits what the source's CPU and link are
// seen to drain, and so keeps it fresh. It needs no messages and no estimate of any capacity. The other runs the
// optimiser of package flow with the nodes on each short stream's way, and turns its plan into the weights of the CPU
// and link schedulers. Those lend out what is unused, so a wrong estimate moves shares but leaves nothing idle.
//
// A stream is one source task's rows, as far as the task that takes them. It joins the optimiser when it falls
// behind, and leaves when nothing on its way has a price. Other nodes learn of it from its messages, and forget it
// when they stop.
package admit

import "time"

const (
	// Tick is the time between the optimiser's steps.
	Tick = 50 * time.Millisecond
	// Interval is the time between measurements of a source that is short of something, or that must shed as soon as it is.
	Interval = 2 * Tick
	// calmInterval is that for other sources.
	calmInterval = 5 * Interval
)

// Progress is what a source task says of itself. Counts are totals since it started.
type Progress struct {
	Weight float64 // its part of its query's
	Linear bool    // the utility; otherwise proportional

	Read, Behind int64         // rows read, and rows that are there to be read
	Admitted     float64       // rows read that were not shed
	Framed       float64       // those of them that are in frames
	Pending      float64       // those that soon will be
	Produced     int64         // bytes of frames
	Waiting      int64         // bytes of frames not yet given to its link
	Decoding     time.Duration // the part of its CPU time that shedding does not save

	Handed    float64       // rows admitted that helpers have worked on
	Borrowed  time.Duration // the CPU time that this took them
	Out, Back int64         // the bytes that it took to each helper, and back

	Consumer string // the id of the task that takes its frames
	Layout   uint64 // the version that names it
}

// Observation is how a source task stands.
type Observation struct {
	Progress
	Used, Waited time.Duration // its CPU time, and its wait for the node's budget
	Link         Link          // to its consumer
	Helpers      []LinkID      // to the nodes that do some of its work now
}

// LinkID names a link from this node. The zero value is no link.
type LinkID struct {
	Peer string
	Conn uint32
}

// Link is how a link stands. The fields are those of link.ConnStats.
type Link struct {
	LinkID
	Sent, Unacked, Unread            int64
	Rate                             float64
	Paths, Relays                    []string
	Stalled, RoundTrip               time.Duration
	Outbid, Seeking, Spare, Spilling bool
}

func (l Link) open() bool   { return l.Peer != "" }
func (l Link) taken() int64 { return l.Sent - l.Unacked - l.Unread }

// FlowID names a link's data on its way out of this node.
type FlowID struct {
	From string // the sender: this node, or one that it relays for
	Next string // the neighbour that it goes to
	Conn uint32
}

// Load is what a node has and uses. A budget of 0 is no limit.
type Load struct {
	Cores, CoresUsed float64
	Uplink, Sending  float64 // bytes a second
	Flows            map[FlowID]float64
	Full             map[string]bool // the neighbours whose links take no more
}

// State says how a source is being admitted.
type State struct {
	// Share is the rate admitted over the rate offered.
	Share      float64
	Bottleneck Bottleneck
	// Lag is how long a row offered now will take to reach the next task.
	Lag time.Duration
}
