package node

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/reporting"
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
	last   map[string]reporting.Report
	silent silentReports
	// watched has the reports whose nodes have not told of a change since.
	watched map[string]*watch
}

type watch struct {
	since  time.Time
	report *reporting.Report
}

func (c *reportCache) outdate(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watched, node)
}

// watch returns a node's report. It asks only if the node's health may have changed since it last did.
func (c *reportCache) watch(node string, ask func() *reporting.Report) *reporting.Report {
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
func (c *reportCache) complete(fresh map[string]reporting.Report) map[string]reporting.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	reports := map[string]reporting.Report{}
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
func (n *Node) gather(ctx context.Context, request reportRequest) map[string]reporting.Report {
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	members := n.members.Members()
	fresh := make([]*reporting.Report, len(members))
	var asks sync.WaitGroup
	for i, m := range members {
		ask := func() *reporting.Report {
			if report, err := call[reporting.Report](ctx, n, m.Name, reportCall, request); err == nil {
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
	reports := map[string]reporting.Report{}
	for i, m := range members {
		if fresh[i] != nil {
			reports[m.Name] = *fresh[i]
		}
	}
	return reports
}

func (n *Node) assembler(reports map[string]reporting.Report) reporting.Assembler {
	a := reporting.Assembler{Now: time.Now(), Members: n.members.Members(), Reports: reports, Revoked: map[string]map[string]reporting.FinalCount{}}
	for _, record := range n.catalog.List(countsKind) {
		var byQuery map[string]reporting.FinalCount
		_ = json.Unmarshal(record.Value, &byQuery) // then the sink's own counts stand
		for id, counters := range byQuery {
			if a.Revoked[id] == nil {
				a.Revoked[id] = map[string]reporting.FinalCount{}
			}
			a.Revoked[id][record.Name] = counters
		}
	}
	return a
}

// Status asks every reachable node for its report, and puts them together.
func (n *Node) Status(ctx context.Context) status.Document {
	return n.StatusFrom(n.gather(ctx, reportRequest{}))
}

// StatusFrom puts reports together. For a node that has none, its last one stands in.
func (n *Node) StatusFrom(fresh map[string]reporting.Report) status.Document {
	all := n.definitions()
	reports := n.reports.complete(fresh)
	document := n.assembler(reports).Document(all.Queries())
	document.Authority = n.authorityStatus(reports)
	for _, name := range all.Names("") {
		if all[deploy.Key(name)].Unreadable {
			document.Queries = append(document.Queries, reporting.UnreadableQuery(name, n.name))
		}
	}
	document.SeenFrom, document.AsOf = n.name, time.Now().UTC()
	for i := range document.Nodes {
		described := &document.Nodes[i]
		described.Drained, described.Retirement = n.drained(described.Name), n.retirementOf(described.Name, reports)
	}
	return document
}

// Health returns that of each query whose home is this node, by name. Of one that runs on each node, it is this node's
// part. Other nodes are asked only when their health has changed, so calling it often costs no traffic.
func (n *Node) Health(ctx context.Context) map[string]string {
	var records []*deploy.Query
	alone := true
	for _, record := range n.definitions().Queries() {
		if record.Home == n.name {
			records, alone = append(records, record), false
		} else if record.Local() && n.instanceOf(record.ID, n.name) != nil {
			own := *record
			own.Home, records = n.name, append(records, &own)
		}
	}
	reports := map[string]reporting.Report{}
	if alone {
		reports[n.name] = n.Report(true)
	} else {
		reports = n.gather(ctx, reportRequest{Watch: true})
	}
	a, health := n.assembler(reports), map[string]string{}
	for _, record := range records {
		health[record.Name] = a.Standing(record).Health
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
	current := report.Digest(time.Now())
	for node, digest := range w.digests {
		if digest != current {
			n.transport.Notify(node, healthTopic, nil)
			delete(w.digests, node)
		}
	}
}

// finalCounts returns the record of what a node has counted, so that no total falls when it is revoked.
func (n *Node) finalCounts(name string, fresh map[string]reporting.Report) ([]catalog.Change, error) {
	leaving, _ := n.members.Member(name)
	if leaving.State == membership.Left {
		return nil, nil
	}
	a := n.assembler(n.reports.complete(fresh))
	value, err := json.Marshal(a.FinalCounts(name, n.definitions().Queries()))
	return []catalog.Change{{Kind: countsKind, Name: leaving.ID, Value: value}}, err
}
