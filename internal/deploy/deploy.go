// Package deploy says what a node should run, given the catalog. It does no I/O, and has no clock.
package deploy

import (
	"maps"
	"slices"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/home"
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

// For returns a node's deployment.
func For(self membership.Member, all Definitions) Deployment {
	d := Deployment{Queries: assign(all)}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch definition := all[name]; {
		case definition.Unreadable:
			d.Unreadable = append(d.Unreadable, name)
		case definition.Source != nil && definition.Source.Nodes.Matches(self.Name, self.Labels):
			d.Sources = append(d.Sources, *definition.Source)
		}
	}
	return d
}

// Running describes a query as it runs now.
type Running struct {
	ID, Name                      string
	Retired, IsTrunk, HasDeadline bool
	// Reads has the ids of the trunks that it depends on.
	Reads []string
}

// Diff returns the ids of the queries that must stop. Removed ones lose their data. Changed ones start again from it: as
// a replaced query, as a trunk, or with or without the column _coverage.
func (d Deployment) Diff(running []Running) (removed, changed []string) {
	// Only a removal that an admin signed deletes data. What may belong to a definition that cannot be read runs on.
	var kept []string
	for _, r := range running {
		if slices.Contains(d.Unreadable, Key(r.Name)) {
			kept = append(append(kept, r.ID), r.Reads...)
		}
	}
	for _, r := range running {
		switch w := assignments(d.Queries).find(r.ID); {
		case w == nil && slices.Contains(kept, r.ID):
		case w == nil:
			removed = append(removed, r.ID)
		case r.Retired != w.Retired, r.IsTrunk != w.Record.Definition.Trunk, r.HasDeadline != (w.Options.MaxWait > 0):
			changed = append(changed, r.ID)
		}
	}
	return removed, changed
}

// LocalInputs returns what a node reads of a query that runs separately on each node. With any, the node is its home.
func (r *Query) LocalInputs(q *plan.Query, self membership.Member) (inputs []home.SourceNode) {
	for i, input := range q.Inputs {
		here := home.SourceNode{Input: i, Node: self.Name, NodeID: self.ID}
		matches := input.Source.Nodes.Matches(self.Name, self.Labels) && q.Options.Within.Matches(self.Name, self.Labels)
		if slices.Contains(r.Founders, here) || matches && input.Source.Endless {
			inputs = append(inputs, here)
		}
	}
	return inputs
}

// Assignment is a query that a node should be running.
type Assignment struct {
	Record  *Query
	Options plan.Options
	// Retired is set for a query that has been replaced by Successor, and for a trunk whose taps all have been.
	Retired   bool
	Successor *Query
	// For a trunk: the ids of its taps, and the one of them that it began as. For a private trunk: what it is a copy of.
	Taps           []string
	Heir, Original *Query
}

// assignments is what follows from the definitions. A query comes after those that it depends on.
type assignments []*Assignment

func assign(all Definitions) assignments {
	var list assignments
	// A query that became a trunk and the tap that came for it are two records, and the tap may be heard of first.
	unpromoted := map[string]bool{}
	queries := all.Queries()
	for _, latest := range queries {
		for record := latest; record != nil; record = record.Previous {
			unpromoted[record.ID] = true
		}
	}
	for _, record := range queries {
		if record.Trunk == nil || !unpromoted[record.Trunk.ID] {
			list.add(record, nil)
		}
	}
	return list
}

func (list assignments) find(id string) *Assignment {
	if i := slices.IndexFunc(list, func(w *Assignment) bool { return w.Record.ID == id }); i >= 0 {
		return list[i]
	}
	return nil
}

func (list *assignments) add(record, successor *Query) {
	if record.Previous != nil {
		list.add(record.Previous, record)
	}
	if record.Trunk != nil {
		trunk := list.addTrunk(record.Trunk, record, successor == nil)
		if trunk.Taps = append(trunk.Taps, record.TapID); record.Promoted {
			trunk.Heir = record
		}
		list.addTrunk(record.PrivateTrunk(), record, successor == nil).Original = record.Trunk
	}
	*list = append(*list, &Assignment{Record: record, Options: record.Definition.Options, Retired: successor != nil, Successor: successor})
}

// addTrunk lists a trunk once, however many taps it has. It is worth what those that are live are together.
func (list *assignments) addTrunk(record, tap *Query, live bool) *Assignment {
	trunk := list.find(record.ID)
	if trunk == nil {
		trunk = &Assignment{Record: record, Options: record.Definition.Options, Retired: true}
		*list = append(*list, trunk)
	}
	if live && !tap.Trunk.Lost {
		if trunk.Retired {
			trunk.Retired, trunk.Options.Weight = false, 0
		}
		trunk.Options.Weight += tap.Definition.Options.Weight
	}
	return trunk
}
