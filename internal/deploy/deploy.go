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
	// Retired is set for a query that has been replaced by Successor, and for a producer whose consumers all have been.
	Retired   bool
	Successor *Query
	// ReadsToEnd is set for a retired consumer whose producer is retired too, so that its input has an end.
	ReadsToEnd bool
	// For a producer: the cursors of its consumers, and the id of the one that it began as.
	Cursors []string
	Heir    string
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
		a.ReadsToEnd = a.Record.Producer != nil && d.find(a.Record.Producer.ID).Retired
	}
	return d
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
	if record.Producer != nil {
		producer := d.addProducer(record.Producer, record, successor == nil)
		producer.Cursors = append(producer.Cursors, record.Cursor)
		if record.Promoted {
			producer.Heir = record.ID
		}
		d.addProducer(record.PrivateCopy(), record, successor == nil).CopyOf = record.Producer.ID
	}
	d.Queries = append(d.Queries, &Assignment{Record: record, Options: record.Definition.Options, Retired: successor != nil, Successor: successor})
}

// addProducer lists a producer once, however many consumers it has. It is worth what those that are live are together.
func (d *Deployment) addProducer(record, consumer *Query, live bool) *Assignment {
	producer := d.find(record.ID)
	if producer == nil {
		producer = &Assignment{Record: record, Options: record.Definition.Options, Retired: true}
		d.Queries = append(d.Queries, producer)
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
// it: as a replaced query, as a producer, or with or without the column _coverage.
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
	for _, r := range running {
		switch a := d.find(r.Record.ID); {
		case r.Record.AdHoc(), a == nil && slices.Contains(kept, r.Record.ID):
		case a == nil:
			removed = append(removed, r.Record.ID)
		case r.Retired != a.Retired, r.Record.Produces() != a.Record.Produces(), (r.Options.MaxWait > 0) != (a.Options.MaxWait > 0):
			changed = append(changed, r.Record.ID)
		}
	}
	return removed, changed
}
