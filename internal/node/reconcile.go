package node

import (
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/spec"
)

// handOverGrace is how long a replaced query holds its place in a source's inbox, for its successor to take over.
const handOverGrace = 30 * time.Second

// reconcile starts and stops instances until they match the catalog. It reports false if a full disk, or the like, calls
// for another try.
func (n *Node) reconcile() (settled bool) {
	defer n.announce()
	self, _ := n.members.Member(n.name)
	all := n.definitions()
	wanted, faults := deploy.For(self, all), map[string]string{}
	n.deadlines.Store(new(slices.DeleteFunc(slices.Clone(wanted.Queries), func(w *deploy.Assignment) bool {
		return w.Options.MaxWait == 0 || w.Retired || w.Record.Home == spec.EachNode
	})))
	for _, name := range wanted.Unreadable {
		faults[name] = "it is from a newer release: upgrade this node"
	}
	removed, changed := wanted.Diff(n.deployed())
	for _, in := range n.running() {
		switch {
		case slices.Contains(changed, in.query.ID):
			n.remove(in)
		case slices.Contains(removed, in.query.ID):
			n.discard(in)
			if all[deploy.Key(in.query.Name)] == nil {
				in.forgetCursors(nil)
			}
		}
	}
	for name, err := range n.readers.Declare(wanted.Sources, wanted.Unreadable) {
		faults[deploy.Key(name)] = err.Error()
	}
	settled = true
	for _, w := range wanted.Queries {
		if err := n.ensure(w); errors.Is(err, errTrunkNotReady) {
			settled = false
		} else if err != nil {
			faults[deploy.Key(w.Record.Name)] = err.Error()
		}
	}
	n.setFaults(faults)
	return settled
}

// deployed describes the running queries that came from the catalog.
func (n *Node) deployed() (running []deploy.Running) {
	for _, in := range n.running() {
		r := deploy.Running{ID: in.query.ID, Name: in.query.Name, Retired: in.retired, IsTrunk: in.isTrunk, HasDeadline: in.query.Options.MaxWait > 0}
		if in.trunk != nil {
			r.Reads = []string{in.trunk.query.ID, in.private.query.ID}
		}
		if !in.adHoc {
			running = append(running, r)
		}
	}
	return running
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

func (n *Node) ensure(w *deploy.Assignment) (err error) {
	in, _ := n.instance(w.Record.ID)
	if in == nil {
		if in, err = n.newInstance(w.Record); err != nil {
			return err
		}
		if err := in.connect(w); err != nil {
			in.cancel()
			return err
		}
	}
	in.query.Tune(w.Options)
	if in.shared != nil {
		in.shared.SetTaps(w.Taps)
	}
	_, err = n.add(in)
	return err
}

// connect ties a new instance to those that it depends on.
func (in *instance) connect(w *deploy.Assignment) error {
	n := in.node
	if w.Record.Previous != nil {
		in.previous, _ = n.instance(w.Record.Previous.ID)
	}
	if in.retired = w.Retired; w.Successor != nil {
		in.adoptSink(w.Successor)
	}
	switch {
	case w.Record.Trunk != nil:
		in.trunk, _ = n.instance(w.Record.Trunk.ID)
		if in.private, _ = n.instance(w.Record.TapID); in.trunk == nil || in.private == nil {
			return errTrunkNotReady
		}
	case w.Original != nil:
		if in.original, _ = n.instance(w.Original.ID); in.original == nil {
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
