package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/optimise/place"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// A new query looks for a trunk to tap this far from where its own merge would go, and among this many nodes.
const (
	reuseRadius = 160 * time.Millisecond
	reuseNodes  = 64
)

// shareKey is equal for queries that can share a trunk, and empty for one that cannot. Queries that give up exactness
// do so each on their own terms.
func shareKey(q *plan.Query) string {
	_, _, key, ok := q.Share()
	if !ok || q.Options.MaxWait > 0 || q.Options.Overload == "sample" || q.Sink != nil && q.Sink.Node == spec.EachNode {
		return ""
	}
	return key
}

// startsNow reports whether a query would see only rows from now on. One that would read earlier rows can share only
// with queries that start together with it.
func startsNow(q *plan.Query) bool {
	return !slices.ContainsFunc(q.Inputs, func(input plan.Input) bool {
		s := input.Source
		return !s.Endless || s.Options["start"] != "latest" && slices.Contains([]string{"file", "kafka", "stdin", "generator"}, s.Options["connector"])
	})
}

// share makes a new query a tap if it can use work that runs already, or if others could use its own.
func (a *application) share(record *deploy.Query, q *plan.Query) error {
	if record.Key = a.keys[q]; record.Key == "" {
		return nil
	}
	var trunks, alone []*deploy.Query
	alike := false
	// The status is gathered from every node, so all candidates share one.
	document := sync.OnceValue(func() status.Document { return a.node.Status(a.ctx) })
	for _, other := range a.applied.Queries() {
		if other.Key == record.Key && !a.node.orphaned(cmp.Or(other.Trunk, other)) && (startsNow(q) || other.Home == record.Home && slices.Contains(a.created, other.ID)) {
			if alike = true; other.Trunk != nil {
				trunks = append(trunks, other.Trunk)
			} else if trunk := a.asTrunk(other, document); trunk != nil {
				trunks, alone = append(trunks, trunk), append(alone, other)
			}
		}
	}
	trunk := a.cheapestTrunk(record, q, trunks)
	if i := slices.IndexFunc(alone, func(other *deploy.Query) bool { return trunk != nil && other.ID == trunk.ID }); i >= 0 {
		if err := a.promote(*alone[i], trunk); err != nil {
			return err
		}
	}
	if trunk == nil && (alike && len(trunks) == 0 || a.othersWillShare(record, q)) {
		trunk = newTrunk(newQueryID(), record, q)
		a.created = append(a.created, trunk.ID)
	}
	if trunk != nil {
		a.tap(record, trunk, newQueryID())
		record.Late = !slices.Contains(a.created, trunk.ID)
	}
	return nil
}

func newTrunk(id string, record *deploy.Query, q *plan.Query) *deploy.Query {
	whole, _, _, _ := q.Share()
	return &deploy.Query{
		ID: id, Name: "shared-" + id[:8], Definition: whole.Definition(), Home: record.Home, HomeID: record.HomeID,
		Founders: record.Founders, Closed: record.Closed,
	}
}

// asTrunk returns the trunk that a query which runs alone could become, or nil. It has the query's id, and so its logs.
func (a *application) asTrunk(running *deploy.Query, document func() status.Document) *deploy.Query {
	q, err := plan.Load(running.Definition)
	if err != nil || !q.CanBecomeTrunk() || slices.ContainsFunc(a.script.Queries, func(next *plan.Query) bool {
		return deploy.Key(next.Name) == deploy.Key(running.Name) && (next.Fingerprint() != q.Fingerprint() || next.Options != q.Options)
	}) || slices.ContainsFunc(a.writes, func(c catalog.Change) bool { return c.Name == deploy.Key(running.Name) }) {
		return nil
	}
	current := document()
	now, _ := current.Query(running.Name)
	// The trunk has no predecessor, so the query must have taken over from its own everywhere.
	takingOver := running.Previous != nil && (now.State != status.Running || slices.ContainsFunc(now.Tasks, func(t status.Task) bool {
		return t.Kind == protocol.KindSource && slices.Contains([]string{"", "unreachable", "failing"}, t.Condition)
	}))
	if takingOver || now.State == status.Failed {
		return nil
	}
	trunk := newTrunk(running.ID, running, q)
	trunk.Formerly = running.Name
	return trunk
}

// promote leaves a query's state to a trunk, and makes the query its first tap.
func (a *application) promote(running deploy.Query, trunk *deploy.Query) error {
	running.ID, running.Promoted, running.Previous = newQueryID(), true, nil
	a.tap(&running, trunk, newQueryID())
	d := &deploy.Definition{Name: running.Name, Query: &running}
	change, err := d.Change()
	a.applied[deploy.Key(d.Name)], a.writes = d, append(a.writes, change)
	return err
}

func (a *application) tap(record, trunk *deploy.Query, id string) {
	m, _ := a.node.members.Member(trunk.Home)
	record.Trunk, record.TapID, record.Closed, record.Founders = trunk, id, true, []home.SourceNode{{Node: m.Name, NodeID: m.ID}}
}

func (a *application) othersWillShare(record *deploy.Query, q *plan.Query) bool {
	return slices.ContainsFunc(a.script.Queries, func(other *plan.Query) bool {
		return other != q && a.applied[deploy.Key(other.Name)] == nil && a.keys[other] == record.Key && (startsNow(q) || a.homeOf(other) == record.Home)
	})
}

// cheapestTrunk returns the trunk to tap, or nil if running alone costs less.
func (a *application) cheapestTrunk(record *deploy.Query, q *plan.Query, trunks []*deploy.Query) *deploy.Query {
	if i := slices.IndexFunc(trunks, func(trunk *deploy.Query) bool { return trunk.Home == record.Home }); i >= 0 {
		return trunks[i]
	}
	if len(trunks) == 0 {
		return nil
	}
	placer, err := overlayView{node: a.node}.Placer(a.ctx)
	if err != nil {
		return nil
	}
	const root, rate = "root", 1000
	graph := place.Query{
		Operators: []place.Operator{{Name: root, Signature: record.Key}, {Name: "sink", Pin: record.Home}},
		Streams:   []place.Stream{{From: root, To: "sink", Rate: rate}},
	}
	for _, founder := range record.Founders {
		graph.Operators = append(graph.Operators, place.Operator{Name: founder.SourceID(q), Pin: founder.Node})
		graph.Streams = append(graph.Streams, place.Stream{From: founder.SourceID(q), To: root, Rate: rate})
	}
	reuse, err := placer.PlaceWithReuse(graph, place.Search{Radius: reuseRadius, MaxNodes: reuseNodes, Ask: func(nodes []string) (running []place.Running) {
		for _, trunk := range trunks {
			if slices.Contains(nodes, trunk.Home) {
				running = append(running, place.Running{ID: trunk.ID, Signature: record.Key, Node: trunk.Home})
			}
		}
		return running
	}})
	if i := slices.IndexFunc(trunks, func(trunk *deploy.Query) bool { return trunk.ID == reuse.Taps[root].ID }); err == nil && i >= 0 {
		return trunks[i]
	}
	return nil
}

// keepSharing lets a query that is replaced stay on its trunk if only its tail has changed. Otherwise it takes over the
// trunk's read positions, which it can do only if the trunk stops.
func (a *application) keepSharing(record, old *deploy.Query, q *plan.Query) error {
	if record.Key = a.keys[q]; old.Trunk == nil {
		return nil
	}
	orphaned := a.node.orphaned(old.Trunk)
	if record.Key == old.Key && !orphaned {
		a.tap(record, old.Trunk, old.TapID)
		return nil
	}
	staying := slices.DeleteFunc(a.applied.Sharers(old.Trunk.ID), func(name string) bool {
		return slices.ContainsFunc(a.script.Queries, func(other *plan.Query) bool {
			return deploy.Key(other.Name) == deploy.Key(name) && (orphaned || a.keys[other] != old.Key)
		})
	})
	if len(staying) > 0 {
		return a.refuse(q.Name, fmt.Sprintf("it shares its state with %s: change them together, or remove it and apply it again", strings.Join(staying, ", ")))
	}
	return nil
}

// unshare stops the trunks of a node that has been revoked. Each tap whose own home is elsewhere is replaced by a query
// that runs alone, and reads on where its trunk stopped.
func (n *Node) unshare(revoked string) error {
	n.applying.Lock()
	defer n.applying.Unlock()
	var changes []catalog.Change
	for _, d := range n.definitions() {
		q := d.Query
		if q == nil || q.Trunk == nil || q.Trunk.Home != revoked {
			continue
		}
		if q.Trunk.Lost, q.Trunk.LostAt = true, time.Now().UTC(); q.Home != revoked {
			q.Previous = nil
			d.Query = &deploy.Query{
				ID: newQueryID(), Name: q.Name, Definition: q.Definition, Home: q.Home, HomeID: q.HomeID, Uses: q.Uses, Key: q.Key,
				Founders: q.Trunk.Founders, Closed: q.Trunk.Closed, Discard: q.Discard, Previous: q,
			}
		}
		change, err := d.Change()
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	return n.catalog.Put(changes...)
}
