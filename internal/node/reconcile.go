package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/spec"
)

// handOverGrace is how long a replaced query holds its place in a source's inbox, for its successor to take over.
const handOverGrace = 30 * time.Second

// wanted is a query that this node should be running.
type wanted struct {
	record  *queryRecord
	options plan.Options
	// retired is set for a query that has been replaced by successor, and for a trunk whose taps all have been.
	retired   bool
	successor *queryRecord
	// taps names the queries that read a trunk.
	taps []string
}

// wantedQueries lists what follows from the definitions. A query comes after those that it depends on.
func wantedQueries(all definitions) []*wanted {
	var list []*wanted
	var add func(record, successor *queryRecord)
	add = func(record, successor *queryRecord) {
		if record.Previous != nil {
			add(record.Previous, record)
		}
		if record.Trunk != nil {
			i := slices.IndexFunc(list, func(w *wanted) bool { return w.record.ID == record.Trunk.ID })
			if i < 0 {
				i, list = len(list), append(list, &wanted{record: record.Trunk, options: record.Trunk.Definition.Options, retired: true})
			}
			trunk := list[i]
			if trunk.taps = append(trunk.taps, key(record.Name)); successor == nil {
				// A trunk is worth what its taps are together.
				if trunk.retired {
					trunk.retired, trunk.options.Weight = false, 0
				}
				trunk.options.Weight += record.Definition.Options.Weight
			}
		}
		list = append(list, &wanted{record: record, options: record.Definition.Options, retired: successor != nil, successor: successor})
	}
	for _, name := range all.names("query") {
		add(all[key(name)].Query, nil)
	}
	return list
}

// reconcile starts and stops instances until they match the catalog. It reports false if a full disk, or the like, calls
// for another try.
func (n *Node) reconcile() (settled bool) {
	defer n.announce()
	all := n.definitions()
	queries := wantedQueries(all)
	for _, in := range n.running() {
		i := slices.IndexFunc(queries, func(w *wanted) bool { return w.record.ID == in.query.ID })
		switch {
		case in.adHoc:
		case i < 0:
			n.discard(in)
			if all[key(in.query.Name)] == nil {
				in.forgetCursors(nil)
			}
		case in.retired != queries[i].retired, (in.query.Options.MaxWait > 0) != (queries[i].options.MaxWait > 0):
			// It starts again from its logs: as a replaced query, or with or without the column _coverage.
			n.remove(in)
		}
	}
	self, _ := n.mesh.Member(n.name)
	var sources []spec.Source
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if source := all[name].Source; source != nil && source.Nodes.Matches(self.Name, self.Labels) {
			sources = append(sources, *source)
		}
	}
	n.readers.Declare(sources)
	settled = true
	for _, w := range queries {
		if err := n.ensure(w); errors.Is(err, errTrunkNotReady) {
			settled = false
		} else if err != nil {
			n.log.Error("a query cannot run here", "query", w.record.Name, "error", err)
		}
	}
	return settled
}

func (n *Node) ensure(w *wanted) (err error) {
	in, _ := n.instance(w.record.ID)
	if in == nil {
		if in, err = n.newInstance(w.record); err != nil {
			return err
		}
		if w.record.Previous != nil {
			in.previous, _ = n.instance(w.record.Previous.ID)
		}
		if w.record.Trunk != nil {
			if in.trunk, _ = n.instance(w.record.Trunk.ID); in.trunk == nil {
				in.cancel()
				return errTrunkNotReady
			}
		}
		if in.retired = w.retired; w.successor != nil {
			in.adoptSink(w.successor)
		}
	}
	in.query.Tune(w.options)
	if in.shared != nil {
		in.shared.SetTaps(w.taps)
	}
	_, err = n.add(in)
	return err
}

// forgetRetired lets go of the places that replaced queries hold in sources which their successors do not read.
func (n *Node) forgetRetired(now time.Time) {
	inUse := cursorsOf(slices.DeleteFunc(n.running(), func(in *instance) bool { return in.retired }))
	for _, in := range n.running() {
		if in.retired && !in.wantedAt.IsZero() && now.Sub(in.wantedAt) > handOverGrace {
			in.forgetCursors(inUse)
			in.wantedAt = time.Time{}
		}
	}
}
