package node

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task"
)

// assembler makes the status document from the nodes' reports.
type assembler struct {
	now     time.Time
	members []membership.Member
	reports map[string]Report
	// revoked is what revoked nodes had counted, by query id and then by node identity.
	revoked map[string]map[string]finalCount
}

func (a assembler) document(applied []*queryRecord) status.Document {
	members, reports := a.members, a.reports
	document := status.Document{Nodes: []status.Node{}, Queries: []status.Query{}, Links: []status.Link{}}
	for _, m := range members {
		document.Nodes = append(document.Nodes, a.node(m))
	}
	for _, record := range applied {
		document.Queries = append(document.Queries, a.standing(record))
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

// standing describes an applied query, with the work that it shares.
func (a assembler) standing(record *queryRecord) status.Query {
	q := a.query(record)
	if record.Trunk != nil {
		trunk := a.trunkOf(record)
		q = withTrunk(q, a.query(trunk), trunk != record.Trunk)
	} else if old := record.Previous; old != nil && old.Trunk != nil && old.Trunk.Lost {
		loss := old.Trunk.Home + " was revoked: what had been read for the shared work there, and had not reached this query, is lost"
		if q.Rows.Lost, q.Problems = nil, append(q.Problems, loss); a.now.Sub(old.Trunk.LostAt) < task.IncidentSpan {
			q.Health, q.Reasons = worse(q.Health, status.Warning), append(q.Reasons, loss)
		}
	}
	if record.orphanedBy(a.member(record.Home)) {
		q.State, q.WaitingFor = status.Failed, []string{}
		q.Error = "its home " + record.Home + " was revoked: apply it again with --replace, with its sink on a node that is there"
		q.Health, q.Reasons = status.Failing, []string{q.Error}
	}
	return q
}

func (a assembler) member(name string) (membership.Member, bool) {
	i, found := slices.BinarySearchFunc(a.members, name, func(m membership.Member, name string) int { return cmp.Compare(m.Name, name) })
	if !found {
		return membership.Member{}, false
	}
	return a.members[i], true
}

// trunkOf returns the trunk that a tap reads now.
func (a assembler) trunkOf(tap *queryRecord) *queryRecord {
	if a.part(tap.Trunk.Home, tap.TapID).Head != nil {
		return tap.privateTrunk()
	}
	return tap.Trunk
}

func (a assembler) node(m membership.Member) status.Node {
	report := a.reports[m.Name]
	node := status.Node{
		Name: m.Name, State: string(m.State), Labels: map[string]string{}, Version: report.Version, Admin: m.Admin, OutboundOnly: m.OutboundOnly,
		Load: report.Load, LastContact: m.LastContact.UTC(), ClockOffsetMS: status.Milliseconds(m.ClockOffset), Coordinate: m.Coordinate,
		Upgrade: m.Mismatch,
	}
	if m.Presumed && !a.reachable(m.Name) {
		node.State = string(membership.Unreachable)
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
	why := []string{node + ": its definition is from a newer release, and its data is kept: upgrade this node"}
	return status.Query{
		Name: name, State: status.Waiting, Health: status.Warning, Reasons: why, Problems: why,
		WaitingFor: []string{node}, Tasks: []status.Task{}, Moves: []status.Move{}, Rows: rowsOf(protocol.Counters{}),
	}
}

// standInHead describes a query whose home has not been heard, from the sources that have.
func (a assembler) standInHead(record *queryRecord, home string) *HeadReport {
	head := new(HeadReport)
	head.Sink.Watermark = batch.MinTime
	for _, node := range slices.Sorted(maps.Keys(a.reports)) {
		for _, source := range a.part(node, record.ID).Sources {
			if record.Home != spec.EachNode {
				head.Tasks = append(head.Tasks, protocol.Task{ID: source.Task, Kind: protocol.KindSource, Node: node})
			}
		}
	}
	head.Tasks = append(head.Tasks, protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink, Node: home})
	return head
}

func (a assembler) task(placed protocol.Task, head *HeadReport) status.Task {
	described := status.Task{
		ID: placed.ID, Kind: placed.Kind, Node: placed.Node, Inputs: placed.Inputs, StandbyOf: placed.StandbyOf, Free: placed.Free(),
		Reason: head.Reasons[placed.ID], Pinned: slices.Contains(head.Pinned, placed.ID), Steps: head.RootSteps,
	}
	var consumer protocol.Task
	if i := slices.IndexFunc(head.Tasks, func(other protocol.Task) bool { return slices.Contains(other.Inputs, placed.ID) }); i >= 0 {
		consumer = head.Tasks[i]
		described.RTTMS = a.rtt(placed.Node, consumer.Node)
	}
	switch {
	case placed.Kind == protocol.KindSource:
		if described.Steps, described.Reason = nil, "the data is here"; placed.Input >= 0 && placed.Input < len(head.EdgeSteps) {
			described.Steps = head.EdgeSteps[placed.Input]
		}
	case placed.Kind == protocol.KindSink:
		described.Steps, described.Reason = []string{head.SinkStep}, "the results are wanted here"
	case placed.Fixed:
		described.Reason = "it needs only this node's rows"
	case consumer.Kind != protocol.KindSink:
		described.Steps = []string{"combine partial aggregates"}
	}
	return described
}
