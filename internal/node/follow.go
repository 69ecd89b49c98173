package node

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/membership"
)

const (
	// houseKeeping is how often the node looks for what has been abandoned, and tells others its load.
	houseKeeping = 2 * time.Second
	// abandonedAfter is how long an ad-hoc query, or the logs of an unknown one, are kept for a home that may return.
	abandonedAfter = time.Minute
	// definitionPatience is how long a definition may lag behind a request that names it.
	definitionPatience = 10 * time.Second
)

// follow keeps the node's instances in step with the catalog.
func (n *Node) follow() {
	tick, sweep := time.NewTicker(houseKeeping), time.NewTimer(abandonedAfter)
	defer tick.Stop()
	defer sweep.Stop()
	applied, members := n.catalog.Changed(), n.members.Changed()
	settled := n.reconcile()
	close(n.ready)
	for {
		select {
		case <-applied:
			applied = n.catalog.Changed()
			n.consumers.recheck()
			settled = n.reconcile()
		case <-members:
			members = n.members.Changed()
			n.consumers.recheck()
			n.announce()
		case now := <-tick.C:
			n.members.SetLoad(n.tasks.CPU.Load(), n.tasks.CPU.Capacity())
			n.reapAdHoc(now)
			n.tellWatchers()
			if n.forgetRetired(now); !settled {
				settled = n.reconcile()
			} else {
				n.sweepTables(now)
			}
		case <-sweep.C:
			if !settled || !n.understandsAll() {
				sweep.Reset(abandonedAfter)
				continue
			}
			n.sweep()
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

// add starts an instance, unless there is one of that id already, and returns the one that runs.
func (n *Node) add(in *instance) (*instance, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if running := n.instances[in.Record.ID]; running != nil {
		if running != in {
			in.cancel()
		}
		return running, nil
	}
	if n.ctx.Err() != nil {
		return nil, errors.New("the node is stopping")
	}
	n.instances[in.Record.ID] = in
	in.start()
	return in, nil
}

// remove stops an instance and keeps its logs.
func (n *Node) remove(in *instance) {
	in.stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.instances[in.Record.ID] == in {
		delete(n.instances, in.Record.ID)
	}
}

// discard stops an instance for good.
func (n *Node) discard(in *instance) {
	in.stop()
	n.removeLogs(func(id string) bool { return id == in.Record.ID })
	if in.Record.AdHoc() {
		in.forgetCursors(nil)
	}
	n.remove(in)
}

func (n *Node) removeLogs(doomed func(queryID string) bool) {
	var err error
	for _, name := range n.tasks.Store.Names() {
		rest, isQuery := strings.CutPrefix(name, logPrefix)
		if id, _, _ := strings.Cut(rest, "/"); isQuery && doomed(id) {
			err = errors.Join(err, n.tasks.Store.Remove(name))
		}
	}
	if err != nil && n.ctx.Err() == nil {
		n.log.Warn("logs were not removed", "error", err)
	}
}

// sweep removes what is left of queries that ended while the node was down.
func (n *Node) sweep() {
	records := n.catalog.List(deploy.Kind)
	n.removeLogs(func(id string) bool {
		in, _ := n.instance(id)
		return in == nil && !slices.ContainsFunc(records, func(r catalog.Record) bool { return bytes.Contains(r.Value, []byte(id)) })
	})
	n.readers.Keep(func(cursor string) bool { return slices.Contains(cursorsOf(n.running()), cursor) })
}

func (n *Node) reapAdHoc(now time.Time) {
	for _, in := range n.running() {
		if !in.Record.AdHoc() || in.Home == n.name {
			continue
		}
		if m, _ := n.members.Member(in.Home); m.State == membership.Alive && in.serving.Load() > 0 {
			in.wantedAt = now
		} else if now.Sub(in.wantedAt) > abandonedAfter {
			n.discard(in)
		}
	}
}

func (n *Node) running() []*instance {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.SortedFunc(maps.Values(n.instances), func(a, b *instance) int { return strings.Compare(a.query.Name, b.query.Name) })
}

// instance returns the instance with an id, or nil, and a channel that closes when that may have changed.
func (n *Node) instance(id string) (*instance, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.instances[id], n.changed
}

func (n *Node) awaitInstance(ctx context.Context, id string) (*instance, error) {
	ctx, cancel := context.WithTimeout(ctx, definitionPatience)
	defer cancel()
	for {
		in, changed := n.instance(id)
		if in != nil {
			return in, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, errors.New(n.name + " does not have the query's definition")
		}
	}
}
