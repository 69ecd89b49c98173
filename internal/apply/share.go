package apply

import (
	"reflect"
	"slices"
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

// A new query looks for a shared result this far from where its own merge would go, and among this many nodes.
const (
	reuseRadius = 160 * time.Millisecond
	reuseNodes  = 64
)

// shareKey is equal for queries that can share a producer, and empty for one that cannot. Queries that give up exactness
// do so each on their own terms, and one that fails over cannot rest on a single node's result.
func shareKey(q *plan.Query) string {
	if q.Options.MaxWait > 0 || q.Options.Overload == "sample" || q.Sink != nil && (q.Sink.Node == spec.EachNode || q.Sink.Nodes != "") {
		return ""
	}
	_, key := q.Producer()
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

// share makes a new query a consumer if it can use work that runs already, or if others could use its own.
func (a *application) share(record *deploy.Query, q *plan.Query) error {
	if record.Key == "" {
		return nil
	}
	var producers []*deploy.Query
	alike := false
	for _, other := range a.applied.Queries() {
		together := other.Home == record.Home && slices.Contains(a.created, other.ID)
		if other.Key != record.Key || a.orphaned(other.Stateful()) || !startsNow(q) && !together || !a.mayServe(other.Stateful().Home, record.Home) {
			continue
		}
		alike = true
		if producer := a.producerOf(other); producer != nil {
			producers = append(producers, producer)
		}
	}
	producer := a.cheapest(record, q, producers)
	if producer == nil {
		if unjoinable := alike && len(producers) == 0; !unjoinable && !a.othersWillShare(record, q) {
			return nil
		}
		producer = newProducer(newID(), record, q)
		a.created = append(a.created, producer.ID)
	}
	a.consume(record, producer, newID())
	record.Late = !slices.Contains(a.created, producer.ID)
	return a.promote(producer)
}

// mayServe reports whether a node may hold a shared result for a query with the given home. An edge node holds only its own.
func (a *application) mayServe(node, home string) bool {
	m, _ := a.overlay.Member(node)
	return m.Host || node == home
}

func newProducer(id string, record *deploy.Query, q *plan.Query) *deploy.Query {
	producer, _ := q.Producer()
	return &deploy.Query{
		ID: id, Name: "shared-" + id[:8], Definition: producer.Definition(), Home: record.Home, HomeID: record.HomeID,
		Initial: record.Initial, Closed: record.Closed, Place: record.Place,
	}
}

// producerOf returns a query's producer. If it runs alone, that is the one that it could become, which has its id and
// so its logs, or nil.
func (a *application) producerOf(running *deploy.Query) *deploy.Query {
	if running.Producer != nil {
		return running.Producer
	}
	q, err := plan.Load(running.Definition)
	if err != nil || !q.CanBecomeProducer() || a.changes(running.Name, q) {
		return nil
	}
	now := a.statusOf(running.Name)
	// A producer has no predecessor, so the query must have taken over from its own everywhere.
	takingOver := running.Previous != nil && (now.State != status.Running || len(now.Draining) > 0 || slices.ContainsFunc(now.Tasks, func(t status.Task) bool {
		return t.Kind == protocol.KindSource && slices.Contains([]string{"", "unreachable", "failing"}, t.Condition)
	}))
	if takingOver || now.State == status.Failed {
		return nil
	}
	producer := newProducer(running.ID, running, q)
	producer.Formerly = running.Name
	return producer
}

// changes reports whether the script changes a query that runs as q, or has just created it.
func (a *application) changes(name string, q *plan.Query) bool {
	next := a.inScript(name)
	return next != nil && (next.Fingerprint() != q.Fingerprint() || next.Options != q.Options) ||
		slices.ContainsFunc(a.writes, func(c catalog.Change) bool { return c.Name == deploy.Key(name) })
}

// promote makes the query that a producer began as its first consumer, unless that has been done.
func (a *application) promote(producer *deploy.Query) error {
	former := a.applied.Query(producer.Formerly)
	if former == nil || former.ID != producer.ID {
		return nil
	}
	consumer := *former
	consumer.ID, consumer.Promoted, consumer.Previous = newID(), true, nil
	a.consume(&consumer, producer, newID())
	return a.store(&deploy.Definition{Name: consumer.Name, Query: &consumer})
}

func (a *application) consume(record, producer *deploy.Query, cursor string) {
	m, _ := a.overlay.Member(producer.Home)
	record.Producer, record.Cursor = producer, cursor
	record.Initial, record.Closed = []home.SourceNode{{Node: m.Name, NodeID: m.ID}}, true
}

func (a *application) othersWillShare(record *deploy.Query, q *plan.Query) bool {
	return slices.ContainsFunc(a.script.Queries, func(other *plan.Query) bool {
		return other != q && a.applied[deploy.Key(other.Name)] == nil && a.keys[other] == record.Key &&
			(startsNow(q) || a.homeOf(other) == record.Home) && a.mayServe(record.Home, a.homeOf(other))
	})
}

// cheapest returns the producer to read, or nil if running alone costs less.
func (a *application) cheapest(record *deploy.Query, q *plan.Query, producers []*deploy.Query) *deploy.Query {
	if i := slices.IndexFunc(producers, func(p *deploy.Query) bool { return p.Home == record.Home }); i >= 0 {
		return producers[i]
	}
	if len(producers) == 0 {
		return nil
	}
	placer, err := a.overlay.Placer(a.ctx)
	if err != nil {
		return nil
	}
	const root, rate = "root", 1000
	graph := place.Query{
		Operators: []place.Operator{{Name: root, Signature: record.Key}, {Name: "sink", Pin: record.Home}},
		Streams:   []place.Stream{{From: root, To: "sink", Rate: rate}},
	}
	for _, source := range record.Initial {
		graph.Operators = append(graph.Operators, place.Operator{Name: source.SourceID(q), Pin: source.Node})
		graph.Streams = append(graph.Streams, place.Stream{From: source.SourceID(q), To: root, Rate: rate})
	}
	reuse, err := placer.PlaceWithReuse(graph, place.Search{Radius: reuseRadius, MaxNodes: reuseNodes, Ask: func(nodes []string) (running []place.Running) {
		for _, p := range producers {
			if slices.Contains(nodes, p.Home) {
				running = append(running, place.Running{ID: p.ID, Signature: record.Key, Node: p.Home})
			}
		}
		return running
	}})
	if i := slices.IndexFunc(producers, func(p *deploy.Query) bool { return p.ID == reuse.Taps[root].ID }); err == nil && i >= 0 {
		return producers[i]
	}
	return nil
}

// Revoke returns the changes that let queries go on without the state that a revoked node held for them. The status is
// from before, and tells which earlier versions have yet to finish.
func Revoke(applied deploy.Definitions, revoked string, before status.Document, now time.Time) (changes []catalog.Change, err error) {
	for _, q := range applied.Queries() {
		if q.Home == revoked {
			continue // all its versions go on with its next home
		}
		next := q
		if was, _ := before.Query(q.Name); was.State == status.Changing {
			next = q.Relieved(revoked)
		}
		next = next.Abandoned(func(earlier *deploy.Query) bool { return earlier.Stateful().Home == revoked }, "its home "+revoked+" was revoked")
		if q.Producer != nil && q.Producer.Home == revoked {
			next = alone(*next, now)
		}
		if reflect.DeepEqual(next, q) {
			continue
		}
		change, err := (&deploy.Definition{Name: q.Name, Query: next}).Change()
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// alone replaces a consumer whose producer is lost by a query that runs alone, as the producer's next home.
func alone(q deploy.Query, now time.Time) *deploy.Query {
	lost := *q.Producer
	lost.Lost, lost.LostAt = true, now.UTC()
	q.Producer, q.Previous = &lost, nil
	return &deploy.Query{
		ID: newID(), Name: q.Name, Definition: q.Definition, Home: q.Home, HomeID: q.HomeID, Term: 1, Former: lost.Home, Claimed: true,
		Uses: q.Uses, Key: q.Key, Initial: lost.Initial, Closed: lost.Closed, Discard: q.Discard, Previous: &q, Inherits: true,
	}
}
