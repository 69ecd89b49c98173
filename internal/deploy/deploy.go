// Package deploy says what a node should run, given the catalog. It does no I/O, and has no clock.
package deploy

import (
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// Deployment is what one node should run.
type Deployment struct {
	// Queries come after those that they depend on.
	Queries []*Assignment
	// Sources are those whose selector matches the node.
	Sources []spec.Source
	// Unreadable has the keys of the definitions that this release cannot decode.
	Unreadable []string
}

// Assignment is a query that a node should be running.
type Assignment struct {
	Record  *Query
	Options plan.Options
	// Successor has replaced it. Retired is set if it reads no more, as for a producer whose consumers all are retired.
	Successor *Query
	Retired   bool
	// Successors are the queries that overlap with its state, and for which it chooses a cut-over.
	Successors []*Query
	// ReadsToEnd is set for a consumer whose producer is retired, so that its input has an end.
	ReadsToEnd bool
	// For a producer: the cursors of its consumers, those of them that must reach a cut-over on a private copy, and the
	// id of the one that it began as.
	Cursors, Leaving []string
	FirstConsumer    string
	// CopyOf is, for a private copy, the id of the producer.
	CopyOf string
}

// For returns a node's deployment.
func For(self membership.Member, all Definitions) Deployment {
	var d Deployment
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch definition := all[name]; {
		case definition.Unreadable:
			d.Unreadable = append(d.Unreadable, name)
		case definition.Source != nil && definition.Source.Nodes.Matches(self.Name, self.Labels):
			d.Sources = append(d.Sources, *definition.Source)
		}
	}
	// A query that became a producer and the consumer that came for it are two records, and the latter may be heard of first.
	alone := map[string]bool{}
	queries := all.Queries()
	for _, latest := range queries {
		for record := latest; record != nil; record = record.Previous {
			alone[record.ID] = true
		}
	}
	for _, record := range queries {
		if record.Producer == nil || !alone[record.Producer.ID] {
			d.add(record, nil)
		}
	}
	for _, a := range d.Queries {
		if a.Record.Producer != nil {
			d.detach(a, d.find(a.Record.Producer.ID))
		}
	}
	return d
}

// detach lets a consumer that has been replaced end. Its producer ends with it, unless others stay.
func (d *Deployment) detach(consumer, producer *Assignment) {
	consumer.ReadsToEnd = producer.Retired
	cursor := consumer.Record.Cursor
	if consumer.Successor == nil || consumer.Successor.Cursor == cursor || !slices.ContainsFunc(d.Queries, func(other *Assignment) bool {
		return other.Successor == nil && other.Record.Producer != nil && other.Record.Producer.ID == producer.Record.ID
	}) {
		return
	}
	producer.Successors = nil
	if consumer.Retired {
		producer.Cursors = slices.DeleteFunc(producer.Cursors, func(other string) bool { return other == cursor })
	} else {
		producer.Leaving = append(producer.Leaving, cursor)
	}
}

func (d *Deployment) find(id string) *Assignment {
	if i := slices.IndexFunc(d.Queries, func(a *Assignment) bool { return a.Record.ID == id }); i >= 0 {
		return d.Queries[i]
	}
	return nil
}

func (d *Deployment) add(record, successor *Query) {
	if record.Previous != nil {
		d.add(record.Previous, record)
	}
	a := &Assignment{Record: record, Options: record.Definition.Options, Successor: successor, Retired: successor != nil && !successor.Overlaps}
	stateful := []*Assignment{a}
	if record.Producer != nil {
		producer, private := d.addProducer(record.Producer, record, !a.Retired), d.addProducer(record.PrivateCopy(), record, !a.Retired)
		producer.Cursors, private.CopyOf = append(producer.Cursors, record.Cursor), record.Producer.ID
		if record.Promoted {
			producer.FirstConsumer = record.ID
		}
		stateful = []*Assignment{producer, private}
	}
	for _, s := range stateful {
		if successor != nil && successor.Overlaps {
			s.Successors = append(s.Successors, successor)
		}
	}
	d.Queries = append(d.Queries, a)
}

// addProducer lists a producer once, however many consumers it has. It is worth what those that are live are together.
func (d *Deployment) addProducer(record, consumer *Query, live bool) *Assignment {
	producer := d.find(record.ID)
	if producer == nil {
		producer = &Assignment{Record: record, Options: record.Definition.Options, Retired: true}
		d.Queries = append(d.Queries, producer)
	} else if record.Version > producer.Record.Version {
		producer.Record = record // its consumers' records are not all heard of at once
	}
	if live && !consumer.Producer.Lost {
		if producer.Retired {
			producer.Retired, producer.Options.Weight = false, 0
		}
		producer.Options.Weight += consumer.Definition.Options.Weight
	}
	return producer
}

// Diff returns the ids of the running queries that must stop. Removed ones lose their data. Changed ones start again from
// it, and come before those that they depend on.
func (d *Deployment) Diff(running []*Assignment) (removed, changed []string) {
	// Only a removal that an admin signed deletes data. What may belong to a definition that cannot be read runs on.
	var kept []string
	for _, r := range running {
		if !slices.Contains(d.Unreadable, Key(r.Record.Name)) {
			continue
		}
		kept = append(kept, r.Record.ID)
		if r.Record.Producer != nil {
			kept = append(kept, r.Record.Producer.ID, r.Record.Cursor)
		}
	}
	runs := map[string]*Assignment{}
	for _, r := range running {
		runs[r.Record.ID] = r
		if d.find(r.Record.ID) == nil && !r.Record.AdHoc() && !slices.Contains(kept, r.Record.ID) {
			removed = append(removed, r.Record.ID)
		}
	}
	restarts := func(q *Query) bool { return q != nil && slices.Contains(changed, q.ID) }
	for _, a := range d.Queries {
		r := runs[a.Record.ID]
		if r != nil && (!r.runsAs(a) || restarts(a.Record.Previous) || restarts(a.Record.Producer) || slices.Contains(changed, a.CopyOf)) {
			changed = append(changed, a.Record.ID)
		}
	}
	slices.Reverse(changed)
	return removed, changed
}

// runsAs reports whether a running query can become another by tuning alone.
func (a *Assignment) runsAs(b *Assignment) bool {
	x, y := a.Record, b.Record
	return x.Version == y.Version && x.Overlaps == y.Overlaps && x.Produces() == y.Produces() &&
		x.HomeTerm() == y.HomeTerm() && x.Vacant == y.Vacant &&
		a.Retired == b.Retired && (a.Successor == nil) == (b.Successor == nil) &&
		slices.EqualFunc(a.Successors, b.Successors, func(p, q *Query) bool { return p.ID == q.ID && waitAlike(p.Definition.Options, q.Definition.Options) }) &&
		waitAlike(a.Options, b.Options)
}

// waitAlike reports whether both have a max_wait or neither. It adds the column _coverage, and lets a change pass over a site.
func waitAlike(a, b plan.Options) bool { return (a.MaxWait > 0) == (b.MaxWait > 0) }
