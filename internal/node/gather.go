package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

const (
	// reportPatience is how long the status waits for a node before it uses that node's last report.
	reportPatience = 2 * time.Second
	// healthTopic tells a node that the sender's health is no longer as in its last report.
	healthTopic = "node.health"
	// watchLife is how long such a report is trusted, since the notice may be lost.
	watchLife = 10 * time.Minute
)

type reportRequest struct {
	// Watch asks for one notice, when the node's health next changes.
	Watch bool `json:"watch,omitempty"`
}

// reportCache keeps each node's last report. Its zero value is ready to use.
type reportCache struct {
	mu     sync.Mutex
	last   map[string]Report
	silent silentReports
	// watched has the reports whose nodes have not told of a change since.
	watched map[string]*watch
}

type watch struct {
	since  time.Time
	report *Report
}

func (c *reportCache) outdate(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watched, node)
}

// watch returns a node's report. It asks only if the node's health may have changed since it last did.
func (c *reportCache) watch(node string, ask func() *Report) *Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watched[node]; w != nil && w.report != nil && time.Since(w.since) < watchLife {
		return w.report
	}
	if c.watched == nil {
		c.watched = map[string]*watch{}
	}
	w := &watch{since: time.Now()}
	c.watched[node] = w // first, since a notice may overtake the answer
	c.mu.Unlock()
	report := ask()
	c.mu.Lock()
	w.report = report
	return report
}

// complete stores fresh reports, and returns them with the last one of every other node.
func (c *reportCache) complete(fresh map[string]Report) map[string]Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	reports := map[string]Report{}
	for name, report := range c.last {
		report.Stale = true
		reports[name] = report
	}
	maps.Copy(reports, fresh)
	c.last = reports
	c.silent.keep(reports)
	return reports
}

// gather returns the reports of this node and of those that answer in time.
func (n *Node) gather(ctx context.Context, request reportRequest) map[string]Report {
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	members := n.members.Members()
	fresh := make([]*Report, len(members))
	var asks sync.WaitGroup
	for i, m := range members {
		ask := func() *Report {
			if report, err := call[Report](ctx, n, m.Name, reportCall, request); err == nil {
				return &report
			}
			return nil
		}
		switch {
		case m.Name == n.name:
			fresh[i] = new(n.Report(true))
		case m.State != membership.Alive:
			n.reports.outdate(m.Name)
		case request.Watch:
			asks.Go(func() { fresh[i] = n.reports.watch(m.Name, ask) })
		default:
			asks.Go(func() { fresh[i] = ask() })
		}
	}
	asks.Wait()
	reports := map[string]Report{}
	for i, m := range members {
		if fresh[i] != nil {
			reports[m.Name] = *fresh[i]
		}
	}
	return reports
}

func (n *Node) assembler(reports map[string]Report) assembler {
	a := assembler{now: time.Now(), members: n.members.Members(), reports: reports, revoked: map[string]map[string]finalCount{}}
	for _, record := range n.catalog.List(countsKind) {
		var byQuery map[string]finalCount
		_ = json.Unmarshal(record.Value, &byQuery) // then the sink's own counts stand
		for id, counters := range byQuery {
			if a.revoked[id] == nil {
				a.revoked[id] = map[string]finalCount{}
			}
			a.revoked[id][record.Name] = counters
		}
	}
	return a
}

// Status asks every reachable node for its report, and puts them together.
func (n *Node) Status(ctx context.Context) status.Document {
	return n.StatusFrom(n.gather(ctx, reportRequest{}))
}

// StatusFrom puts reports together. For a node that has none, its last one stands in.
func (n *Node) StatusFrom(fresh map[string]Report) status.Document {
	all := n.definitions()
	document := n.assembler(n.reports.complete(fresh)).document(all.queries())
	for _, name := range all.names("") {
		if all[key(name)].unreadable {
			document.Queries = append(document.Queries, unreadableQuery(name, n.name))
		}
	}
	document.SeenFrom, document.AsOf = n.name, time.Now().UTC()
	for i := range document.Nodes {
		document.Nodes[i].Drained = n.drained(document.Nodes[i].Name)
	}
	return document
}

// Health returns that of each query whose home is this node, by name. Of one that runs on each node, it is this node's
// part. Other nodes are asked only when their health has changed, so calling it often costs no traffic.
func (n *Node) Health(ctx context.Context) map[string]string {
	var records []*queryRecord
	alone := true
	for _, record := range n.definitions().queries() {
		if record.Home == n.name {
			records, alone = append(records, record), false
		} else if record.Home == spec.EachNode && n.instanceOf(record.ID, n.name) != nil {
			record.Home, records = n.name, append(records, record)
		}
	}
	reports := map[string]Report{}
	if alone {
		reports[n.name] = n.Report(true)
	} else {
		reports = n.gather(ctx, reportRequest{Watch: true})
	}
	a, health := n.assembler(reports), map[string]string{}
	for _, record := range records {
		health[record.Name] = a.standing(record).Health
	}
	return health
}

// watchers has, for each node that awaits a notice, the digest of the report that it has. Its zero value is ready to use.
type watchers struct {
	mu      sync.Mutex
	digests map[string]string
}

func (w *watchers) add(node, digest string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.digests == nil {
		w.digests = map[string]string{}
	}
	w.digests[node] = digest
}

func (n *Node) tellWatchers() {
	w := &n.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.digests) == 0 {
		return
	}
	report := n.Report(false)
	current := report.digest()
	for node, digest := range w.digests {
		if digest != current {
			n.transport.Notify(node, healthTopic, nil)
			delete(w.digests, node)
		}
	}
}

// finalCount is a revoked node's part of a query's rows. It has emitted some only if the query runs on each node.
type finalCount struct {
	protocol.Counters
	Emitted int64 `json:"emitted,omitempty"`
}

// finalCounts returns the record of what a node has counted, so that no total falls when it is revoked.
func (n *Node) finalCounts(ctx context.Context, name string) ([]catalog.Change, error) {
	leaving, _ := n.members.Member(name)
	if leaving.State == membership.Left {
		return nil, nil
	}
	a, counts := n.assembler(n.reports.complete(n.gather(ctx, reportRequest{}))), map[string]finalCount{}
	for _, record := range n.definitions().queries() {
		if record.Trunk != nil {
			record = a.trunkOf(record)
		}
		final := finalCount{Counters: a.countedBy(name, record)}
		if head := a.part(name, record.ID).Head; head != nil && record.Home == spec.EachNode {
			sink := head.Sink
			final = finalCount{final.Plus(sink.Own).Plus(protocol.Counters{Repeated: sink.Repeated}), sink.Emitted}
		}
		if final != (finalCount{}) {
			counts[record.ID] = final
		}
	}
	value, err := json.Marshal(counts)
	return []catalog.Change{{Kind: countsKind, Name: leaving.ID, Value: value}}, err
}

// countedBy returns a node's part of a query's counters. If the node is gone, that is what the others leave over.
func (a assembler) countedBy(node string, record *queryRecord) (own protocol.Counters) {
	for _, source := range a.part(node, record.ID).Sources {
		own = own.Plus(source.Counters)
	}
	head := a.part(record.Home, record.ID).Head
	if head == nil || !slices.ContainsFunc(head.Tasks, func(t protocol.Task) bool { return t.Kind == protocol.KindSource && t.Node == node }) {
		return own
	}
	rest := head.Sink.Counters.Minus(a.revokedTotal(record))
	for _, t := range head.Tasks {
		if t.Kind != protocol.KindSource || t.Node == node {
			continue
		}
		source, heard := a.part(t.Node, record.ID).source(t.ID)
		if !heard {
			return own
		}
		rest = rest.Minus(source.Counters)
	}
	return own.Max(rest)
}

func (a assembler) revokedTotal(record *queryRecord) (total protocol.Counters) {
	for _, final := range a.revoked[record.ID] {
		total = total.Plus(final.Counters)
	}
	return total
}
