// Package placement repeats the experiments of Pietzuch et al. (ICDE 2006) with the code that running
// nodes use. One seed decides a whole run.
package placement

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/weirstream/weir/internal/optimise/costspace"
	"github.com/weirstream/weir/internal/optimise/latency"
	"github.com/weirstream/weir/internal/optimise/place"
)

const (
	// learningSamples is how many round trips each node tries to measure to learn its coordinate.
	learningSamples = 300
	// sampleInterval is the time between one node's samples.
	sampleInterval = 5 * time.Second
)

// network is a discrete-event simulation of nodes that ping each other and learn their coordinates.
type network struct {
	matrix   *latency.Matrix
	names    []string
	trackers []*costspace.Tracker
	random   *rand.Rand
	now      time.Duration
	// events has each node's next event, and is a heap by time.
	events events
}

// event is a node sending a ping or, if it has a peer, hearing the answer.
type event struct {
	at, sent   time.Duration
	node, peer int
	theirs     *costspace.Coordinate // as it was when the ping left
}

const noPeer = -1

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (events) Push(any)             { panic("every node always has one event") }
func (events) Pop() any             { panic("every node always has one event") }

func newNetwork(matrix *latency.Matrix, seed uint64) *network {
	n := &network{matrix: matrix, names: matrix.Names(), random: rand.New(rand.NewPCG(seed, 1))}
	for node := range n.names {
		n.trackers = append(n.trackers, costspace.NewTracker(n.random.Uint64()))
		start := time.Duration(n.random.Int64N(int64(sampleInterval)))
		n.events = append(n.events, event{at: start, node: node, peer: noPeer, theirs: new(costspace.Coordinate)})
	}
	heap.Init(n.events)
	return n
}

// run gives every node the time to ping this many random peers.
func (n *network) run(samples int) {
	n.now += time.Duration(samples) * sampleInterval
	for e := &n.events[0]; e.at < n.now; heap.Fix(n.events, 0) {
		if e.peer != noPeer {
			n.trackers[e.node].Observe(n.names[e.peer], *e.theirs, e.at-e.sent)
			e.at, e.peer = e.sent+sampleInterval, noPeer
			continue
		}
		peer := (e.node + 1 + n.random.IntN(max(1, len(n.names)-1))) % len(n.names)
		rtt := n.matrix.Millis(e.node, peer) * float64(time.Millisecond)
		if rtt >= float64(sampleInterval) {
			e.at += sampleInterval // the ping times out
			continue
		}
		e.sent, e.at, e.peer, *e.theirs = e.at, e.at+time.Duration(rtt), peer, n.trackers[peer].Coordinate()
	}
}

// nodes is what gossip would now say, in the order of the matrix.
func (n *network) nodes() []place.Node {
	nodes := make([]place.Node, len(n.names))
	for i, name := range n.names {
		nodes[i] = place.Node{Name: name, Coordinate: n.trackers[i].Coordinate()}
	}
	return nodes
}

// probe answers probes from a matrix.
func probe(matrix *latency.Matrix) place.Probe {
	return func(pairs []place.Pair) []time.Duration {
		rtts := make([]time.Duration, len(pairs))
		for i, pair := range pairs {
			var talks bool
			if rtts[i], talks = matrix.RTT(pair.A, pair.B); !talks {
				rtts[i] = place.Unreachable
			}
		}
		return rtts
	}
}
