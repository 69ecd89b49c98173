package node

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/mesh"
	"github.com/weirstream/weir/internal/spec"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task"
)

// assembler makes the status document from the nodes' reports.
type assembler struct {
	members []mesh.Member
	reports map[string]Report
}

func assemble(members []mesh.Member, reports map[string]Report, applied []*queryRecord) status.Document {
	a := assembler{members, reports}
	document := status.Document{Nodes: []status.Node{}, Queries: []status.Query{}, Links: []status.Link{}}
	for _, m := range members {
		document.Nodes = append(document.Nodes, a.node(m))
	}
	for _, record := range applied {
		q := a.query(record)
		if record.Trunk != nil {
			trunk := a.trunkOf(record)
			q = withTrunk(q, a.query(trunk), trunk != record.Trunk)
		} else if old := record.Previous; old != nil && old.Trunk != nil && old.Trunk.Lost {
			q.Rows.Lost = nil
			q.Problems = append(q.Problems, old.Trunk.Home+" was revoked: what had been read for the shared work there, and had not reached this query, is lost")
		}
		document.Queries = append(document.Queries, q)
	}
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		for _, q := range reports[name].Queries {
			if q.Head != nil && !reports[name].Stale && q.AdHoc() {
				document.Queries = append(document.Queries, a.query(&queryRecord{ID: q.ID, Name: q.Name, Home: name}))
			}
		}
	}
	users := map[string][]string{}
	for _, q := range document.Queries {
		users[q.Name] = []string{q.Name}
	}
	for _, record := range applied {
		if record.Trunk != nil {
			trunk := a.trunkOf(record)
			users[trunk.Name] = append(users[trunk.Name], record.Name)
		}
	}
	for _, m := range members {
		document.Links = append(document.Links, a.links(m.Name, users)...)
	}
	return document
}

// trunkOf returns the trunk that a tap reads now.
func (a assembler) trunkOf(tap *queryRecord) *queryRecord {
	if a.part(tap.Trunk.Home, tap.TapID).Head != nil {
		return tap.privateTrunk()
	}
	return tap.Trunk
}

func (a assembler) node(m mesh.Member) status.Node {
	report := a.reports[m.Name]
	node := status.Node{
		Name: m.Name, State: string(m.State), Labels: map[string]string{}, Admin: m.Admin, OutboundOnly: m.OutboundOnly,
		Load: report.Load, LastContact: m.LastContact.UTC(), ClockOffsetMS: status.Milliseconds(m.ClockOffset), Coordinate: m.Coordinate,
	}
	maps.Copy(node.Labels, m.Labels)
	for _, traffic := range report.Traffic {
		node.DataBytes += traffic.Bytes
	}
	node.ControlBytes = max(0, report.Sent-node.DataBytes)
	for _, q := range report.Queries {
		for _, source := range q.Sources {
			node.BacklogBytes += source.Backlog
		}
	}
	return node
}

// links describes what a node has sent. Users has the listed queries that each name in its traffic stands for.
func (a assembler) links(from string, users map[string][]string) []status.Link {
	links := map[string]status.Link{}
	for _, traffic := range a.reports[from].Traffic {
		link, known := links[traffic.To]
		if !known {
			link = status.Link{From: from, To: traffic.To, RTTMS: a.rtt(from, traffic.To), Queries: map[string]int64{}}
		}
		for _, query := range users[traffic.Query] {
			link.Queries[query] += traffic.Bytes
		}
		link.Bytes += traffic.Bytes
		links[traffic.To] = link
	}
	return slices.SortedFunc(maps.Values(links), func(a, b status.Link) int { return cmp.Compare(a.To, b.To) })
}

func (a assembler) rtt(from, to string) float64 {
	return status.Milliseconds(cmp.Or(a.reports[from].RTTs[to], a.reports[to].RTTs[from]))
}

func (a assembler) reachable(node string) bool {
	report, heard := a.reports[node]
	return heard && !report.Stale
}

func (a assembler) part(node, id string) QueryReport {
	queries := a.reports[node].Queries
	if i := slices.IndexFunc(queries, func(q QueryReport) bool { return q.ID == id }); i >= 0 {
		return queries[i]
	}
	return QueryReport{}
}

// stall says why a node cannot run its part of a query, if it cannot.
func (a assembler) stall(node string, record *queryRecord) string {
	for _, name := range append([]string{key(record.Name)}, record.Uses...) {
		if fault := a.reports[node].Faults[name]; fault != "" {
			return "it cannot use the definition of " + name + ", and keeps its data: " + fault
		}
	}
	return a.part(node, record.ID).Stall
}

// unreadableQuery stands for a definition of which a node can read only the name.
func unreadableQuery(name, node string) status.Query {
	return status.Query{
		Name: name, State: status.Waiting, WaitingFor: []string{node}, Tasks: []status.Task{}, Moves: []status.Move{}, Rows: status.Rows{Lost: new(int64)},
		Problems: []string{node + ": its definition is from a newer release, and its data is kept: upgrade this node"},
	}
}

// queryTotals is a query's status while it is being added up. One that runs on each node has several homes.
type queryTotals struct {
	status.Query
	counters          task.Counters
	states            []string
	sources, reached  int
	offered, admitted float64
	leastAdmitted     float64 // by the source that names the bottleneck
	watermark         int64
}

func (a assembler) query(record *queryRecord) status.Query {
	t := queryTotals{watermark: batch.MaxTime, Query: status.Query{
		Name: record.Name, Home: record.Home, WaitingFor: []string{}, Tasks: []status.Task{}, Moves: []status.Move{}, Admitted: 1, Coverage: 1,
	}}
	homes := record.homes()
	for _, name := range slices.Sorted(maps.Keys(a.reports)) {
		if record.Home == spec.EachNode && a.part(name, record.ID).Head != nil && !slices.Contains(homes, name) {
			homes = append(homes, name)
		}
		a.addTraffic(&t, name)
	}
	for _, home := range homes {
		t.states = append(t.states, a.addHome(&t, record, home))
	}
	// The first of these that any home is in speaks for them all.
	t.State = status.Starting
	for _, state := range []string{status.Finished, status.Running, status.Starting, status.Waiting, status.Failed} {
		if slices.Contains(t.states, state) {
			t.State = state
		}
	}
	if t.State == status.Finished {
		t.LagMS = 0
	}
	c := t.counters
	t.Rows.Read, t.Rows.Rejected, t.Rows.Errors, t.Rows.Late, t.Rows.Shed = c.Read, c.Rejected, c.Errors, c.Late, c.Shed
	if c.Gaps == 0 {
		t.Rows.Lost = &c.Lost
	}
	if t.offered > 0 {
		t.Admitted = t.admitted / t.offered
	}
	if t.sources > 0 {
		t.Coverage = float64(t.reached) / float64(t.sources)
	}
	if t.watermark != batch.MaxTime && t.watermark != batch.MinTime {
		t.Watermark = time.Unix(0, t.watermark).UTC()
	}
	slices.Sort(t.WaitingFor)
	t.WaitingFor = slices.Compact(t.WaitingFor)
	return t.Query
}

func (a assembler) addTraffic(t *queryTotals, node string) {
	relay := status.Task{ID: "relay-" + node, Kind: "relay", Node: node, Reason: "the direct link is down or too thin"}
	for _, traffic := range a.reports[node].Traffic {
		if traffic.Query != t.Name {
			continue
		}
		if t.NetworkBytes += traffic.Bytes; traffic.Relayed {
			relay.Bytes, relay.RTTMS = relay.Bytes+traffic.Bytes, a.rtt(node, traffic.To)
		}
	}
	if relay.Bytes > 0 {
		t.Tasks = append(t.Tasks, relay)
	}
}

// addHome adds what runs under one home, and returns its state.
func (a assembler) addHome(t *queryTotals, record *queryRecord, home string) string {
	head := a.part(home, record.ID).Head
	if head == nil {
		head = a.standInHead(record, home)
	}
	var waiting []string
	var read task.Counters
	if stall := a.stall(home, record); stall != "" {
		t.addProblems(home + ": " + stall)
	}
	for _, placed := range head.Tasks {
		described := a.task(placed, head)
		part := a.part(placed.Node, record.ID)
		if stall := a.stall(placed.Node, record); stall != "" && placed.Kind != task.KindSink {
			t.addProblems(placed.Node + ": " + stall)
			waiting = append(waiting, placed.Node)
		}
		if i := slices.IndexFunc(part.Sources, func(s task.SourceReport) bool { return s.Task == placed.ID }); i >= 0 {
			read = read.Plus(part.Sources[i].Counters)
			if t.addSource(&described, part.Sources[i], placed.Node != home); described.Condition == "failing" && head.Gathers {
				waiting = append(waiting, placed.Node)
			}
		}
		for _, free := range part.Frees {
			if free.Task == placed.ID {
				described.Bytes, described.BytesPerSecond, described.StateBytes = free.Sent.Bytes, free.Sent.Rate, int64(free.State)
				waiting = append(waiting, free.WaitingFor...)
			}
		}
		if placed.Kind == task.KindSource {
			if t.sources++; a.reachable(placed.Node) || described.Condition == "ended" && head.Sink.Finished {
				t.reached++
			} else if described.Condition = "unreachable"; head.Gathers {
				waiting = append(waiting, placed.Node)
			}
		}
		if record.Home == spec.EachNode && placed.Kind == task.KindSink {
			described.ID += "-" + home
		}
		t.Tasks = append(t.Tasks, described)
	}
	sink := head.Sink
	t.counters = t.counters.Plus(read.Max(sink.Counters)).Plus(sink.Own)
	t.Rows.Emitted += sink.Emitted
	t.Weight, t.Moves, t.watermark = max(t.Weight, head.Weight), append(t.Moves, head.Moves...), min(t.watermark, sink.Watermark)
	if head.Predecessor != "" {
		t.Problems = append(t.Problems, home+": "+head.Predecessor)
	}
	t.addProblems(sink.Notes...)
	switch {
	case sink.Failure != "":
		t.Error = sink.Failure
		return status.Failed
	case sink.Finished:
		return status.Finished
	case !a.reachable(home):
		waiting = append(waiting, home)
	case sink.Trouble != "":
		t.Problems = append(t.Problems, home+": the sink is failing: "+sink.Trouble)
		return status.Waiting
	}
	if t.WaitingFor = append(t.WaitingFor, waiting...); len(waiting) > 0 {
		return status.Waiting
	}
	// A source that is offline does not keep a query from running. A merge that is not yet in place does.
	if sink.Greeted == 0 || slices.ContainsFunc(head.Tasks, func(placed task.Task) bool {
		return slices.Contains(sink.Absent, placed.ID) && (placed.Free() || a.reachable(placed.Node))
	}) {
		return status.Starting
	}
	return status.Running
}

// standInHead describes a query whose home has not been heard, from the sources that have.
func (a assembler) standInHead(record *queryRecord, home string) *HeadReport {
	head := new(HeadReport)
	head.Sink.Watermark = batch.MinTime
	for _, node := range slices.Sorted(maps.Keys(a.reports)) {
		for _, source := range a.part(node, record.ID).Sources {
			if record.Home != spec.EachNode {
				head.Tasks = append(head.Tasks, task.Task{ID: source.Task, Kind: task.KindSource, Node: node})
			}
		}
	}
	head.Tasks = append(head.Tasks, task.Task{ID: task.SinkID, Kind: task.KindSink, Node: home})
	return head
}

func (a assembler) task(placed task.Task, head *HeadReport) status.Task {
	described := status.Task{
		ID: placed.ID, Kind: placed.Kind, Node: placed.Node, Inputs: placed.Inputs, StandbyOf: placed.StandbyOf, Free: placed.Free(),
		Reason: head.Reasons[placed.ID], Pinned: slices.Contains(head.Pinned, placed.ID), Steps: head.RootSteps,
	}
	var consumer task.Task
	if i := slices.IndexFunc(head.Tasks, func(other task.Task) bool { return slices.Contains(other.Inputs, placed.ID) }); i >= 0 {
		consumer = head.Tasks[i]
		described.RTTMS = a.rtt(placed.Node, consumer.Node)
	}
	switch {
	case placed.Kind == task.KindSource:
		if described.Steps, described.Reason = nil, "the data is here"; placed.Input >= 0 && placed.Input < len(head.EdgeSteps) {
			described.Steps = head.EdgeSteps[placed.Input]
		}
	case placed.Kind == task.KindSink:
		described.Steps, described.Reason = []string{head.SinkStep}, "the results are wanted here"
	case placed.Fixed:
		described.Reason = "it needs only this node's rows"
	case consumer.Kind != task.KindSink:
		described.Steps = []string{"combine partial aggregates"}
	}
	return described
}

func (t *queryTotals) addSource(described *status.Task, source task.SourceReport, remote bool) {
	described.Bytes, described.BytesPerSecond = source.Sent.Bytes, source.Sent.Rate
	described.RawBytes, described.RawBytesPerSecond = source.Counters.RawBytes, source.Raw.Rate
	described.Condition = source.Condition.State
	if len(source.Helpers) > 0 {
		described.Reason += "; it is short of CPU, and hands rows to " + strings.Join(source.Helpers, ", ")
	}
	if remote {
		t.ShippedBytes += source.Raw.Bytes
	}
	t.Rows.Queued += source.Queued
	if source.Bottleneck != "" && (t.Bottleneck == "" || source.Admitted < t.leastAdmitted) {
		t.Bottleneck, t.leastAdmitted = source.Bottleneck, source.Admitted
	}
	t.LagMS = max(t.LagMS, source.Lag.Milliseconds())
	t.offered, t.admitted = t.offered+source.Raw.Rate, t.admitted+source.Raw.Rate*source.Admitted
	if t.addProblems(source.Notes...); source.Condition.Detail != "" {
		t.Problems = append(t.Problems, described.Node+": "+source.Condition.State+": "+source.Condition.Detail)
	}
}

// maxProblems is how many bad rows a query's status describes.
const maxProblems = 20

func (t *queryTotals) addProblems(problems ...string) {
	for _, problem := range problems {
		if len(t.Problems) < maxProblems && !slices.Contains(t.Problems, problem) {
			t.Problems = append(t.Problems, problem)
		}
	}
}
