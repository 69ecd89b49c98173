package reporting

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
	"github.com/weirstream/weir/internal/task"
)

// Assembler makes the status document from the nodes' reports.
type Assembler struct {
	Now     time.Time
	Members []membership.Member
	Reports map[string]Report
	// Revoked is what revoked nodes had counted, by query id and then by node identity.
	Revoked map[string]map[string]FinalCount
}

// Document describes the members, the applied queries, and any ad-hoc ones that the reports name.
func (a Assembler) Document(applied []*deploy.Query) status.Document {
	members, reports := a.Members, a.Reports
	document := status.Document{Nodes: []status.Node{}, Queries: []status.Query{}, Links: []status.Link{}}
	for _, m := range members {
		document.Nodes = append(document.Nodes, a.node(m))
	}
	for _, record := range applied {
		document.Queries = append(document.Queries, a.Standing(record))
	}
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		for _, q := range reports[name].Queries {
			if q.Home != nil && !reports[name].Stale && q.AdHoc() {
				document.Queries = append(document.Queries, a.query(&deploy.Query{ID: q.ID, Name: q.Name, Home: name}))
			}
		}
	}
	users := map[string][]string{}
	for _, q := range document.Queries {
		users[q.Name] = []string{q.Name}
	}
	for _, record := range applied {
		if record.Producer != nil {
			producer := a.producerOf(record)
			users[producer.Name] = append(users[producer.Name], record.Name)
		}
	}
	for _, m := range members {
		document.Links = append(document.Links, a.links(m.Name, users)...)
	}
	return document
}

// Standing describes an applied query by the version that emits its results.
func (a Assembler) Standing(record *deploy.Query) status.Query {
	emitting := record
	for v := record; v.Overlaps && v.Previous != nil && !a.hasBegun(v); v = v.Previous {
		if a.emits(v.Previous, a.part(v.Home, v.ID).Home) {
			emitting = v.Previous
		}
	}
	q := a.version(emitting)
	q.Name, q.Outdated, q.Draining = record.Name, a.outdated(record, q.Tasks), a.draining(record)
	for _, source := range record.Definition.Sources {
		if !source.Since.IsZero() && (q.Since.IsZero() || source.Since.Before(q.Since)) {
			q.Since = source.Since
		}
	}
	if emitting != record && q.State != status.Failed {
		q.State, q.WaitingFor = status.Changing, slices.Compact(slices.Sorted(slices.Values(append(q.WaitingFor, q.Outdated...))))
	}
	if q.WaitingFor == nil {
		q.WaitingFor = []string{}
	}
	return q
}

// hasBegun reports whether a version is known to have taken over at its one home.
func (a Assembler) hasBegun(record *deploy.Query) bool {
	report := a.part(record.Home, record.ID).Home
	return report != nil && len(report.Tasks) > 0 && !report.Sink.Follows
}

// emits reports whether a version that has been replaced may have yet to finish at some home.
func (a Assembler) emits(record *deploy.Query, next *HomeReport) bool {
	if !record.Local() && a.part(record.Home, record.ID).Home == nil {
		return !a.hasLeft(record.Home)
	}
	for node := range a.Reports {
		report := a.part(node, record.ID).Home
		if report == nil || report.Sink.Finished || a.hasLeft(node) {
			continue
		}
		// Where sites wait for no other, one that is offline does not hold up the change.
		if report.Gathers || next != nil && next.Gathers || !a.reachable(node) || slices.ContainsFunc(a.Reports[node].Draining[record.ID], a.reachable) {
			return true
		}
	}
	return false
}

// draining returns the nodes that a query's earlier versions have yet to finish with.
func (a Assembler) draining(record *deploy.Query) (nodes []string) {
	var following []string
	for _, v := range record.Versions() {
		if _, heard := a.Reports[v.Home]; !heard && !v.Local() && record.Previous != nil {
			nodes = append(nodes, v.Home)
		}
		for node, report := range a.Reports {
			if a.hasLeft(node) {
				continue
			}
			nodes = append(nodes, report.Draining[v.ID]...)
			if home := a.part(node, v.ID).Home; home != nil && home.Sink.Follows {
				following = append(following, node)
			}
		}
	}
	if nodes = slices.DeleteFunc(nodes, a.hasLeft); len(nodes) == 0 {
		nodes = following // which have yet to hear that they have finished
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// outdated returns the nodes of some sources and sinks that may not have a query's latest change.
func (a Assembler) outdated(record *deploy.Query, tasks []status.Task) (nodes []string) {
	for _, t := range tasks {
		if t.Kind != protocol.KindSource && t.Kind != protocol.KindSink || a.hasLeft(t.Node) || record.Previous == nil && record.Version == 0 {
			continue
		}
		if a.Reports[t.Node].Changes[record.ID] != record.Version+1 {
			nodes = append(nodes, t.Node)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// version describes one version of a query, with the work that it shares.
func (a Assembler) version(record *deploy.Query) status.Query {
	q := a.query(record)
	if record.Producer != nil {
		producer := a.producerOf(record)
		q = asOneQuery(q, a.query(producer), producer != record.Producer)
	} else if old := record.Previous; old != nil && old.Producer != nil && old.Producer.Lost {
		loss := old.Producer.Home + " was revoked: any shared results that were still waiting there for this query are lost"
		if q.Rows.Lost, q.Problems = nil, append(q.Problems, loss); a.Now.Sub(old.Producer.LostAt) < task.IncidentSpan {
			q.Health, q.Reasons = worse(q.Health, status.Warning), append(q.Reasons, loss)
		}
	}
	if record.OrphanedBy(a.member(record.Home)) {
		q.State, q.WaitingFor = status.Failed, []string{}
		q.Error = "its home " + record.Home + " was revoked: apply it again with --replace, with its sink on a node that is there"
		if record.FailsOver() {
			q.State, q.Error = status.Waiting, ""
			q.Health, q.Reasons = status.Failing, []string{fmt.Sprintf("%s can no longer be its home, and no host or admin that matches nodes = '%s' has taken it over", record.Home, record.Definition.Sink.Nodes)}
			return q
		}
		q.Health, q.Reasons = status.Failing, []string{q.Error}
	}
	return q
}

func (a Assembler) member(name string) (membership.Member, bool) {
	i, found := slices.BinarySearchFunc(a.Members, name, func(m membership.Member, name string) int { return cmp.Compare(m.Name, name) })
	if !found {
		return membership.Member{}, false
	}
	return a.Members[i], true
}

// producerOf returns the producer that a consumer reads now.
func (a Assembler) producerOf(consumer *deploy.Query) *deploy.Query {
	if a.part(consumer.Producer.Home, consumer.Cursor).Home != nil {
		return consumer.PrivateCopy()
	}
	return consumer.Producer
}

func (a Assembler) node(m membership.Member) status.Node {
	report := a.Reports[m.Name]
	node := status.Node{
		Name: m.Name, State: string(m.State), Labels: map[string]string{}, Version: report.Version, Admin: m.Admin, OutboundOnly: m.OutboundOnly,
		Load: report.Load, LastContact: m.LastContact.UTC(), ClockOffsetMS: status.Milliseconds(m.ClockOffset), Coordinate: m.Coordinate,
		Upgrade: m.Mismatch, Clone: report.Clone, Trust: string(m.Trust()),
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
func (a Assembler) links(from string, users map[string][]string) []status.Link {
	links := map[string]status.Link{}
	for _, traffic := range a.Reports[from].Traffic {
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

func (a Assembler) rtt(from, to string) float64 {
	return status.Milliseconds(cmp.Or(a.Reports[from].RTTs[to], a.Reports[to].RTTs[from]))
}

func (a Assembler) reachable(node string) bool {
	report, heard := a.Reports[node]
	return heard && !report.Stale
}

func (a Assembler) part(node, id string) QueryReport {
	queries := a.Reports[node].Queries
	if i := slices.IndexFunc(queries, func(q QueryReport) bool { return q.ID == id }); i >= 0 {
		return queries[i]
	}
	return QueryReport{}
}

// stall says why a node cannot run its part of a query, if it cannot.
func (a Assembler) stall(node string, record *deploy.Query) string {
	for _, name := range append([]string{deploy.Key(record.Name)}, record.Uses...) {
		if fault := a.Reports[node].Faults[name]; fault != "" {
			return "it cannot use the definition of " + name + ", and keeps its data: " + fault
		}
	}
	return a.part(node, record.ID).Stall
}

// UnreadableQuery stands for a definition of which a node can read only the name.
func UnreadableQuery(name, node string) status.Query {
	why := []string{node + ": its definition is from a newer release, and its data is kept: upgrade this node"}
	return status.Query{
		Name: name, State: status.Waiting, Health: status.Warning, Reasons: why, Problems: why,
		WaitingFor: []string{node}, Tasks: []status.Task{}, Moves: []status.Move{}, Rows: rowsOf(protocol.Counters{}),
	}
}

// standIn describes a query whose home has not been heard, from the sources that have.
func (a Assembler) standIn(record *deploy.Query, home string) *HomeReport {
	report := new(HomeReport)
	report.Sink.Watermark = batch.MinTime
	for _, node := range slices.Sorted(maps.Keys(a.Reports)) {
		for _, source := range a.part(node, record.ID).Sources {
			if !record.Local() {
				report.Tasks = append(report.Tasks, protocol.Task{ID: source.Task, Kind: protocol.KindSource, Node: node})
			}
		}
	}
	report.Tasks = append(report.Tasks, protocol.Task{ID: protocol.SinkID, Kind: protocol.KindSink, Node: home})
	return report
}

func (a Assembler) task(placed protocol.Task, report *HomeReport) status.Task {
	described := status.Task{
		ID: placed.ID, Kind: placed.Kind, Node: placed.Node, Inputs: placed.Inputs, StandbyOf: placed.StandbyOf, Free: placed.Free(),
		Reason: report.Reasons[placed.ID], Pinned: slices.Contains(report.Pinned, placed.ID), Steps: report.RootSteps,
	}
	var consumer protocol.Task
	if i := slices.IndexFunc(report.Tasks, func(other protocol.Task) bool { return slices.Contains(other.Inputs, placed.ID) }); i >= 0 {
		consumer = report.Tasks[i]
		described.RTTMS = a.rtt(placed.Node, consumer.Node)
	}
	switch {
	case placed.Kind == protocol.KindSource:
		if described.Steps, described.Reason = nil, "the data is here"; placed.Input >= 0 && placed.Input < len(report.EdgeSteps) {
			described.Steps = report.EdgeSteps[placed.Input]
		}
	case placed.Kind == protocol.KindSink:
		described.Steps, described.Reason = []string{report.SinkStep}, "the results are wanted here"
	case placed.Fixed:
		described.Reason = "it needs only this node's rows"
	case consumer.Kind != protocol.KindSink:
		described.Steps = []string{"combine partial aggregates"}
	}
	return described
}
