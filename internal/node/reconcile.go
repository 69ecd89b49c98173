package node

import (
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/deploy"
)

// handOverGrace is how long a replaced query holds its place in a source's inbox, for its successor to take over.
const handOverGrace = 30 * time.Second

// reconcile starts and stops instances until they match the catalog. It reports false if a full disk, or the like, calls
// for another try.
func (n *Node) reconcile() (settled bool) {
	defer n.announce()
	if n.retiring(n.name) {
		n.readers.StopFeeds() // before any starts
	}
	all := n.definitions()
	wanted, faults := deploy.For(n.self(), all), map[string]string{}
	n.deadlines.Store(new(slices.DeleteFunc(slices.Clone(wanted.Queries), func(w *deploy.Assignment) bool {
		return w.Options.MaxWait == 0 || w.Retired || w.Record.Local()
	})))
	for _, name := range wanted.Unreadable {
		faults[name] = "it is from a newer release: upgrade this node"
	}
	var running []*deploy.Assignment
	for _, in := range n.running() {
		running = append(running, in.Assignment)
	}
	removed, changed := wanted.Diff(running)
	for _, id := range changed {
		in, _ := n.instance(id)
		n.remove(in)
	}
	for _, id := range removed {
		in, _ := n.instance(id)
		n.discard(in)
		if all[deploy.Key(in.Record.Name)] == nil || len(in.Successors) > 0 {
			in.forgetCursors(nil)
		}
	}
	for name, err := range n.readers.Declare(wanted.Sources, wanted.Unreadable) {
		faults[deploy.Key(name)] = err.Error()
	}
	settled = true
	for _, w := range wanted.Queries {
		if err := n.ensure(w); errors.Is(err, errNoResult) {
			settled = false
		} else if err != nil {
			faults[deploy.Key(w.Record.Name)] = err.Error()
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

func (n *Node) ensure(w *deploy.Assignment) (err error) {
	in, _ := n.instance(w.Record.ID)
	if in == nil {
		if in, err = n.newInstance(w); err != nil {
			return err
		}
	}
	in.query.Tune(w.Options)
	if in.result != nil {
		in.result.SetCursors(w.Cursors, w.Leaving)
	}
	_, err = n.add(in)
	return err
}

// forgetRetired lets go of the places that replaced queries hold in sources which their successors do not read.
func (n *Node) forgetRetired(now time.Time) {
	inUse := cursorsOf(slices.DeleteFunc(n.running(), func(in *instance) bool { return in.Retired }))
	for _, in := range n.running() {
		if in.Retired && n.understandsAll() && !in.wantedAt.IsZero() && now.Sub(in.wantedAt) > handOverGrace {
			in.forgetCursors(inUse)
			in.wantedAt = time.Time{}
		}
	}
}
