package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/plan"
	"github.com/weirstream/weir/internal/engine/spec"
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
	// For a trunk: the ids of its taps, and the one of them that it began as. For a private trunk: what it is a copy of.
	taps           []string
	heir, original *queryRecord
}

// wantedList is what follows from the definitions. A query comes after those that it depends on.
type wantedList []*wanted

func wantedQueries(all definitions) wantedList {
	var list wantedList
	// A query that became a trunk and the tap that came for it are two records, and the tap may be heard of first.
	unpromoted := map[string]bool{}
	for _, name := range all.names("query") {
		for record := all[key(name)].Query; record != nil; record = record.Previous {
			unpromoted[record.ID] = true
		}
	}
	for _, name := range all.names("query") {
		if record := all[key(name)].Query; record.Trunk == nil || !unpromoted[record.Trunk.ID] {
			list.add(record, nil)
		}
	}
	return list
}

func (list wantedList) find(id string) *wanted {
	if i := slices.IndexFunc(list, func(w *wanted) bool { return w.record.ID == id }); i >= 0 {
		return list[i]
	}
	return nil
}

func (list *wantedList) add(record, successor *queryRecord) {
	if record.Previous != nil {
		list.add(record.Previous, record)
	}
	if record.Trunk != nil {
		trunk := list.addTrunk(record.Trunk, record, successor == nil)
		if trunk.taps = append(trunk.taps, record.TapID); record.Promoted {
			trunk.heir = record
		}
		list.addTrunk(record.privateTrunk(), record, successor == nil).original = record.Trunk
	}
	*list = append(*list, &wanted{record: record, options: record.Definition.Options, retired: successor != nil, successor: successor})
}

// addTrunk lists a trunk once, however many taps it has. It is worth what those that are live are together.
func (list *wantedList) addTrunk(record, tap *queryRecord, live bool) *wanted {
	trunk := list.find(record.ID)
	if trunk == nil {
		trunk = &wanted{record: record, options: record.Definition.Options, retired: true}
		*list = append(*list, trunk)
	}
	if live && !tap.Trunk.Lost {
		if trunk.retired {
			trunk.retired, trunk.options.Weight = false, 0
		}
		trunk.options.Weight += tap.Definition.Options.Weight
	}
	return trunk
}

// reconcile starts and stops instances until they match the catalog. It reports false if a full disk, or the like, calls
// for another try.
func (n *Node) reconcile() (settled bool) {
	defer n.announce()
	all := n.definitions()
	queries, faults := wantedQueries(all), map[string]string{}
	n.deadlines.Store(new(slices.DeleteFunc(slices.Clone(queries), func(w *wanted) bool {
		return w.options.MaxWait == 0 || w.retired || w.record.Home == spec.EachNode
	})))
	for name, d := range all {
		if d.unreadable {
			faults[name] = "it is from a newer release: upgrade this node"
		}
	}
	// Only a removal that an admin signed deletes data. What may belong to a definition that cannot be read runs on.
	var kept []*instance
	for _, in := range n.running() {
		if faults[key(in.query.Name)] != "" {
			kept = append(kept, in, in.trunk, in.private)
		}
	}
	for _, in := range n.running() {
		switch w := queries.find(in.query.ID); {
		case in.adHoc, w == nil && slices.Contains(kept, in):
		case w == nil:
			n.discard(in)
			if all[key(in.query.Name)] == nil {
				in.forgetCursors(nil)
			}
		case in.retired != w.retired, in.isTrunk != w.record.Definition.Trunk, (in.query.Options.MaxWait > 0) != (w.options.MaxWait > 0):
			// It starts again from its logs: as a replaced query, as a trunk, or with or without the column _coverage.
			n.remove(in)
		}
	}
	self, _ := n.members.Member(n.name)
	var sources []spec.Source
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if source := all[name].Source; source != nil && source.Nodes.Matches(self.Name, self.Labels) {
			sources = append(sources, *source)
		}
	}
	for name, err := range n.readers.Declare(sources, slices.Collect(maps.Keys(faults))) {
		faults[key(name)] = err.Error()
	}
	settled = true
	for _, w := range queries {
		if err := n.ensure(w); errors.Is(err, errTrunkNotReady) {
			settled = false
		} else if err != nil {
			faults[key(w.record.Name)] = err.Error()
		}
	}
	n.setFaults(faults)
	return settled
}

func (n *Node) setFaults(faults map[string]string) {
	before := n.faults.Swap(&faults)
	for name, fault := range faults {
		if before == nil || (*before)[name] != fault {
			n.log.Error("a definition cannot run here, and its data is kept", "name", name, "error", fault)
		}
	}
}

// understandsAll reports whether every definition runs here. If not, the node cannot tell which data has no owner.
func (n *Node) understandsAll() bool { return len(*n.faults.Load()) == 0 }

func (n *Node) ensure(w *wanted) (err error) {
	in, _ := n.instance(w.record.ID)
	if in == nil {
		if in, err = n.newInstance(w.record); err != nil {
			return err
		}
		if err := in.connect(w); err != nil {
			in.cancel()
			return err
		}
	}
	in.query.Tune(w.options)
	if in.shared != nil {
		in.shared.SetTaps(w.taps)
	}
	_, err = n.add(in)
	return err
}

// connect ties a new instance to those that it depends on.
func (in *instance) connect(w *wanted) error {
	n := in.node
	if w.record.Previous != nil {
		in.previous, _ = n.instance(w.record.Previous.ID)
	}
	if in.retired = w.retired; w.successor != nil {
		in.adoptSink(w.successor)
	}
	switch {
	case w.record.Trunk != nil:
		in.trunk, _ = n.instance(w.record.Trunk.ID)
		if in.private, _ = n.instance(w.record.TapID); in.trunk == nil || in.private == nil {
			return errTrunkNotReady
		}
	case w.original != nil:
		if in.original, _ = n.instance(w.original.ID); in.original == nil {
			return errTrunkNotReady
		}
	case in.isTrunk:
		return in.becomeTrunk(w)
	}
	return nil
}

// forgetRetired lets go of the places that replaced queries hold in sources which their successors do not read.
func (n *Node) forgetRetired(now time.Time) {
	inUse := cursorsOf(slices.DeleteFunc(n.running(), func(in *instance) bool { return in.retired }))
	for _, in := range n.running() {
		if in.retired && n.understandsAll() && !in.wantedAt.IsZero() && now.Sub(in.wantedAt) > handOverGrace {
			in.forgetCursors(inUse)
			in.wantedAt = time.Time{}
		}
	}
}
