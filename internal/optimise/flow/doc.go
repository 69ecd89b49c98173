// Package flow decides how much of each stream to admit, how to split it over servers, and how
// to share CPU and bandwidth, so that summed utility is greatest. The problem is that of Xia,
// Towsley and Zhang; docs/flow.md describes the method.
//
// A [Node] is one machine's part of the optimiser. It knows its own resources and its own stages
// of each stream, and learns the rest from messages. It has no clock, does no I/O and is not safe
// for concurrent use.
//
// # Describing a node
//
// [Node.SetCapacity] sizes a resource: [CPU], [Uplink], a [Link], or any other name. A resource
// that is never sized is unlimited. [Node.SetStage] declares one vertex of a stream's DAG, with
// the places that feed it and the edges that leave it. A stream may have many stages on one node.
// Call either again whenever a measurement or the plan changes: prices, splits and admitted rates
// carry over. [Node.RemoveStage] drops a stage.
//
//	n := flow.NewNode("tokyo", flow.Config{Pace: 5, IdlePace: 250, Grace: 10, Epoch: unixMillis}) // a tick is 20 ms
//	n.SetCapacity(flow.CPU, 0.95)
//	n.SetCapacity(flow.Link("hq"), 125e3)
//	n.SetStage(flow.Stage{
//		Stream: "errors@tokyo", Name: "read",
//		Source: true, Rate: rowsPerSecond, Utility: flow.Utility{Kind: flow.Proportional, Weight: 100},
//		Edges: []flow.Edge{flow.Send(flow.Place{Node: "hq", Stage: "merge"}, cpuSecondsPerRow, bytesPerRow)},
//	})
//
// An edge's costs are per unit that enters its stage, and its gain converts to the units of the
// next stage. Measured gains need not agree across paths: a stage takes their flow-weighted mean.
//
// # Driving it
//
// Call [Node.Tick] at a steady rate, and [Node.Receive] for each message. Both return messages to
// send to Message.To.Node. Clocks need not agree, and messages may be lost, repeated or reordered.
//
// Each stream runs its own waves, and no stream waits for another. The source sends planned flows
// down the DAG, and marginal costs come back up. A stage passes a wave on once all its neighbours
// have spoken or its deadline is up; it then reuses their last words, and takes smaller steps.
// Deadlines stretch to fit the delays seen. A neighbour that misses six waves running (more when
// messages are being lost) is routed around until it speaks again; setting its link's capacity to
// zero does that at once.
//
// A stream that has stopped changing is settled, and sends one wave every Config.IdlePace ticks.
// Any node on its way wakes it when a change there matters.
//
// # Reading it
//
// [Node.Admission] gives a source's admitted rate and bottleneck, [Node.Splits] a stage's routing
// fractions and grants, and [Node.Price] a resource's price. Grants always fit the capacities, so a
// node that enforces them turns stale news into shedding, never overload.
//
// # Coupled sources and keyed stages
//
// Both are chains, joined by edges that carry messages but no data: Edge{To: next, Gain: 1}.
//
// To admit several sources at one fraction, start the stream at a source of Rate 1, and lead from
// the end of each segment to the source of the next. A source with Inputs is coupled: it has its
// own Rate, and is granted the fraction that the first source chose.
//
// To spread a stage over instances in fixed shares, let the sender's edge use each instance's
// link in its share, and pass through the instances in turn, each using its share of the cost.
package flow
