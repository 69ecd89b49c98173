package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/home"
	"github.com/weirstream/weir/internal/place"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/spec"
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

// share makes a new query a tap if it can use a trunk that runs already, or if others could use its own.
func (a *application) share(record *queryRecord, q *plan.Query) {
	if record.Key = shareKey(q); record.Key == "" {
		return
	}
	var trunks []*queryRecord
	alike := false
	for _, name := range a.applied.names("query") {
		other := a.applied[key(name)].Query
		if other.Key == record.Key && !a.node.orphaned(other) && (startsNow(q) || other.Home == record.Home && slices.Contains(a.created, other.ID)) {
			if alike = true; other.Trunk != nil {
				trunks = append(trunks, other.Trunk)
			}
		}
	}
	trunk := a.cheapestTrunk(record, q, trunks)
	if trunk == nil && (alike && len(trunks) == 0 || a.othersWillShare(record, q)) {
		whole, _, _, _ := q.Share()
		id := newQueryID()
		trunk = &queryRecord{
			ID: id, Name: "shared-" + id[:8], Definition: whole.Definition(), Home: record.Home, HomeID: record.HomeID,
			Founders: record.Founders, Closed: record.Closed,
		}
		a.created = append(a.created, id)
	}
	if trunk != nil {
		a.tap(record, trunk)
		record.Late = !slices.Contains(a.created, trunk.ID)
	}
}

func (a *application) tap(record, trunk *queryRecord) {
	m, _ := a.node.mesh.Member(trunk.Home)
	record.Trunk, record.Closed, record.Founders = trunk, true, []home.Feeder{{Node: m.Name, NodeID: m.ID}}
}

func (a *application) othersWillShare(record *queryRecord, q *plan.Query) bool {
	return slices.ContainsFunc(a.script.Queries, func(other *plan.Query) bool {
		return other != q && a.applied[key(other.Name)] == nil && shareKey(other) == record.Key && (startsNow(q) || a.homeOf(other) == record.Home)
	})
}

// cheapestTrunk returns the trunk to tap, or nil if running alone costs less.
func (a *application) cheapestTrunk(record *queryRecord, q *plan.Query, trunks []*queryRecord) *queryRecord {
	if i := slices.IndexFunc(trunks, func(trunk *queryRecord) bool { return trunk.Home == record.Home }); i >= 0 {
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
	if i := slices.IndexFunc(trunks, func(trunk *queryRecord) bool { return trunk.ID == reuse.Taps[root].ID }); err == nil && i >= 0 {
		return trunks[i]
	}
	return nil
}

// keepSharing lets a query that is replaced stay on its trunk if only its tail has changed. Otherwise it takes over the
// trunk's read positions, which it can do only if the trunk stops.
func (a *application) keepSharing(record, old *queryRecord, q *plan.Query) error {
	if record.Key = shareKey(q); old.Trunk == nil {
		return nil
	}
	orphaned := a.node.orphaned(old.Trunk)
	if record.Key == old.Key && !orphaned {
		a.tap(record, old.Trunk)
		return nil
	}
	staying := slices.DeleteFunc(a.applied.sharers(old.Trunk.ID), func(name string) bool {
		return slices.ContainsFunc(a.script.Queries, func(other *plan.Query) bool {
			return key(other.Name) == key(name) && (orphaned || shareKey(other) != old.Key)
		})
	})
	if len(staying) > 0 {
		return a.refuse(q.Name, fmt.Sprintf("it shares its state with %s: change them together, or remove it and apply it again", strings.Join(staying, ", ")))
	}
	return nil
}

// sharers returns the queries that tap a trunk.
func (all definitions) sharers(trunkID string) []string {
	return slices.DeleteFunc(all.names("query"), func(name string) bool {
		trunk := all[key(name)].Query.Trunk
		return trunk == nil || trunk.ID != trunkID
	})
}

// unshare gives a private copy to each query whose trunk lived on a node that has been revoked.
func (n *Node) unshare(revoked string) error {
	n.applying.Lock()
	defer n.applying.Unlock()
	for _, d := range n.definitions() {
		if d.Query == nil || d.Query.Trunk == nil || d.Query.Trunk.Home != revoked || d.Query.Home == revoked {
			continue
		}
		q := d.Query
		q.ID, q.Founders, q.Closed, q.Midstream, q.Trunk, q.Previous = newQueryID(), q.Trunk.Founders, q.Trunk.Closed, true, nil, nil
		change, err := d.change()
		if err == nil {
			err = n.catalog.Put(change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
