package admit

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/optimise/flow"
	"github.com/weirstream/weir/internal/schedule"
)

// The stages of a stream. Its rate is in rows until it is sent, and in bytes after that.
//
//	read ──────────► send ───────────► take ─► end
//	  └─► help ... ─►┘ └─► relay ... ─►┘
const (
	readStage  = "s"
	helpStage  = "h"
	sendStage  = "o"
	relayStage = "r"
	takeStage  = "t"
	endStage   = "e"
)

// routeKey names a stream by its source's node and its Conn.
type routeKey struct {
	from string
	conn uint32
}

func (k routeKey) stream() string { return fmt.Sprintf("%s/%x", k.from, k.conn) }

// header is what a source tells the nodes on its stream's way.
type header struct {
	routeKey
	consumer string   // its node
	paths    []string // the consumer's node, for the direct one, and relays
	worker   uint32   // the consumer's task
	weight   float64  // as the query gives it
	whole    bool     // nothing of it is refused
	heldBy   string   // the node of its bottleneck, if it has one
	rate     float64  // bytes a second now
	claim    float64  // bytes a second that it is entitled to, or 0 while that is not known
	split    float64  // the part of the claim that is for the path of the node told

	helpers    []helper
	rows       float64 // the claim, in rows a second
	backPerRow steady  // bytes that a helper returns
}

// route is a stream in the optimiser, as one node on its way knows it.
type route struct {
	header
	name           string
	since, heardAt time.Time
	source         *origin // at its source
	cpuPerByte     steady  // at its consumer
	helping        *Worker // at a helper, while it has the work
	helpPerRow     steady  // seconds that it takes there
	dismissed      bool    // the work has ended, which its source will not say
}

// origin is what only a stream's source knows.
type origin struct {
	share                           *share
	utility                         flow.Utility
	offered, bytesPerRow, cpuPerRow steady
	workPerRow, outPerRow           steady  // the seconds that a helper can take over, and the bytes that handing them costs
	fixedCPU                        float64 // cores that it needs however much is shed
	usedCPU                         float64 // cores that it uses beyond those
	splits                          map[string]float64
}

// Worker is a task that takes streams, or a helper's work for one, and what that costs.
type Worker struct {
	share
	cost  ratio // seconds a byte, or at a helper a row
	used  schedule.Meter
	cores float64 // that it uses now
	last  time.Duration
}

// WorkerKey names a task that takes streams.
func WorkerKey(query, task string) uint32 { return crc32.ChecksumIEEE([]byte(query + "/" + task)) }

// Observe takes the CPU time that it has used so far, and the bytes that it has taken, or at a helper the rows.
func (w *Worker) Observe(now time.Time, used time.Duration, received int64) {
	if now.Sub(w.cost.countedAt) < historySpan {
		w.used.Add(now, (used - w.last).Seconds())
	}
	w.cost.observe(now, used.Seconds(), float64(received))
	w.last, w.cores = used, w.used.Rate(now)
}

// stages returns this node's part of the stream's graph.
func (r *route) stages(self string) []flow.Stage {
	var stages []flow.Stage
	start, take := flow.Place{Node: r.from, Stage: sendStage}, flow.Place{Node: r.consumer, Stage: takeStage}
	if s := r.source; s != nil {
		read := flow.Stage{Name: readStage, Source: true, Rate: float64(s.offered), Utility: s.utility}
		read.Edges = []flow.Edge{flow.Hand(start, float64(s.workPerRow), 1)}
		send := flow.Stage{Name: sendStage, Inputs: []flow.Place{{Node: self, Stage: readStage}}}
		for _, h := range r.helpers {
			help := flow.Place{Node: h.node, Stage: helpStage}
			read.Edges, send.Inputs = append(read.Edges, sendRows(help, 0, float64(s.outPerRow))), append(send.Inputs, help)
		}
		for _, next := range r.paths {
			edge := flow.Send(r.placeOn(next), float64(s.cpuPerRow), float64(s.bytesPerRow))
			if next == self {
				edge = flow.Hand(take, float64(s.cpuPerRow), float64(s.bytesPerRow))
			}
			send.Edges = append(send.Edges, edge)
		}
		stages = append(stages, read, send)
	} else if _, helps := r.helperOn(self); helps && !r.dismissed {
		stages = append(stages, flow.Stage{
			Name: helpStage, Inputs: []flow.Place{{Node: r.from, Stage: readStage}},
			Edges: []flow.Edge{sendRows(start, float64(r.helpPerRow), float64(r.backPerRow))},
		})
	}
	if self == r.consumer {
		end := flow.Place{Node: self, Stage: endStage}
		stage := flow.Stage{Name: takeStage, Edges: []flow.Edge{flow.Hand(end, float64(r.cpuPerByte), 1)}}
		for _, next := range r.paths {
			if next == self {
				stage.Inputs = append(stage.Inputs, start)
			} else {
				stage.Inputs = append(stage.Inputs, r.placeOn(next))
			}
		}
		stages = append(stages, stage, flow.Stage{Name: endStage, Inputs: []flow.Place{take}, Sink: true})
	} else if r.source == nil && slices.Contains(r.paths, self) {
		stages = append(stages, flow.Stage{Name: relayStage, Inputs: []flow.Place{start}, Edges: []flow.Edge{flow.Send(take, 0, 1)}})
	}
	return stages
}

// sendRows is an edge to another node, on which the rate stays in rows.
func sendRows(to flow.Place, seconds, bytes float64) flow.Edge {
	edge := flow.Send(to, seconds, bytes)
	edge.Gain = 1
	return edge
}

// leg is one way by which a stream's data leaves a node.
type leg struct {
	FlowID
	part  float64 // of the stream
	claim float64 // bytes a second, if it carried all of it
}

func (r *route) legs(self string) (legs []leg) {
	switch {
	case r.consumer == self:
	case r.source != nil:
		for _, next := range r.paths {
			legs = append(legs, leg{FlowID{From: self, Next: next, Conn: r.conn}, r.source.splits[next], r.claim})
		}
	case slices.Contains(r.paths, self):
		legs = append(legs, leg{FlowID{From: r.from, Next: r.consumer, Conn: r.conn}, r.split, r.claim})
	}
	for _, h := range r.helpers {
		if r.source != nil {
			legs = append(legs, leg{FlowID{From: self, Next: h.node, Conn: h.conn}, h.part, r.rows * float64(r.source.outPerRow)})
		} else if h.node == self && !r.dismissed {
			legs = append(legs, leg{FlowID{From: self, Next: r.from, Conn: h.conn}, h.part, r.rows * float64(r.backPerRow)})
		}
	}
	return legs
}

func (r *route) placeOn(node string) flow.Place {
	if node == r.consumer {
		return flow.Place{Node: node, Stage: takeStage}
	}
	return flow.Place{Node: node, Stage: relayStage}
}
