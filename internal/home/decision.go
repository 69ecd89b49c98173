package home

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/protocol"
	"github.com/weirstream/weir/internal/status"
)

// maxShares is how many roots may share a query's keys.
const maxShares = 4

// decision is one attempt at the next layout.
type decision struct {
	*machine
	now  time.Time
	next assignment
	// missing is the first host that has yet to be chosen. If there is one, the attempt is dropped.
	missing *findHost
}

// reconcile brings the next layout into line with the view.
func (d *decision) reconcile() {
	a := &d.next
	if came := d.query.arrival; a.Term != came.Term {
		a.Term = came.Term
		a.record(status.Move{Task: protocol.SinkID, From: came.From, To: d.query.home, Reason: came.Reason, At: d.now.UTC()})
	}
	d.updateSources()
	if !HasFreeRoot(d.query.Query) {
		return
	}
	if len(a.Free) == 0 {
		d.placeFirst()
	}
	if d.view.sink.pressed || d.view.maxWait || d.query.hasStandby() {
		clear(a.Combiners) // snapshots, coverage and a standby all need the root to hear from each source itself
	}
	a.dropEmptyCombiners(d.query.Query)
	for _, id := range slices.Sorted(maps.Keys(a.Free)) {
		if t, ok := a.Free[id]; ok && d.mustLeave(t) != "" {
			d.replace(id, d.mustLeave(t))
		}
	}
	d.addStandby()
	d.splitIfLarge()
}

// updateSources adds matching nodes that have joined, and drops those that were revoked. An unreachable one stays, and
// windows wait for it.
func (d *decision) updateSources() {
	a, q := &d.next, d.query
	if d.layout.Version == 0 {
		a.Sources = slices.Clone(q.initial)
	}
	a.Sources = slices.DeleteFunc(a.Sources, func(f SourceNode) bool {
		n, known := d.member(f.Node)
		return known && (n.Left || n.ID != f.NodeID)
	})
	for i, input := range q.Inputs {
		for _, n := range d.view.members {
			joins := !q.closed && input.Source.Endless && n.Alive && input.Source.Nodes.Matches(n.Name, n.Labels) &&
				q.Options.Within.Matches(n.Name, n.Labels)
			if site := (SourceNode{Input: i, Node: n.Name, NodeID: n.ID}); joins && !slices.Contains(a.Sources, site) {
				a.Sources = append(a.Sources, site)
			}
		}
	}
}

// replace finds a task another host. A root's standby takes over if it can; a standby is dropped, to be added again.
func (d *decision) replace(id, reason string) {
	a := &d.next
	t := a.Free[id]
	standby, hasStandby := a.Free[standbyID(id)]
	delete(a.Free, standbyID(id))
	allowed := d.candidates(t.Node)
	switch {
	case t.Role == standbyRole:
		delete(a.Free, id)
	case hasStandby && d.mustLeave(freeTask{Node: standby.Node}) == "":
		a.move(id, standby.Node, reason+", and its standby took over", d.now)
	case len(allowed) > 0:
		a.move(id, d.best(id, allowed), reason, d.now)
	case t.Node != d.query.home:
		a.move(id, d.query.home, reason, d.now)
	}
}

func (d *decision) addStandby() {
	a := &d.next
	if !d.query.hasStandby() {
		maps.DeleteFunc(a.Free, func(_ string, t freeTask) bool { return t.Role == standbyRole }) // an earlier version had one
		return
	}
	for _, root := range a.with(rootRole) {
		id, host := standbyID(root), a.Free[root].Node
		if standby, ok := a.Free[id]; ok && standby.Node != host {
			continue
		}
		delete(a.Free, id)
		if allowed := d.candidates(host); len(allowed) > 0 {
			d.add(id, standbyRole, allowed, "the next best host after "+host)
		}
	}
}

func (d *decision) add(id string, r role, allowed []string, reason string) {
	d.next.Free[id] = freeTask{Role: r} // so that its streams are in the placer's graph
	d.next.Free[id] = freeTask{Role: r, Node: d.best(id, allowed), Reason: reason}
}

// splitIfLarge shares out the keys of a root whose state grows too large for one node.
func (d *decision) splitIfLarge() {
	a, q := &d.next, d.query
	roots := a.with(rootRole)
	if len(roots) != 1 || len(a.with(standbyRole)) > 0 || !q.Splittable || d.view.sink.snapshot {
		return
	}
	if d.oversize() == "" && !isLarge(d.reports[roots[0]].State, q.stateLimit) {
		return
	}
	for taken := []string{a.Free[roots[0]].Node}; len(taken) < maxShares && len(d.candidates(taken...)) > 0; {
		clear(a.Combiners)
		a.dropEmptyCombiners(q.Query)
		id := freeID(q.Query, len(taken)+1)
		d.add(id, rootRole, d.candidates(taken...), "it owns a share of the keys, whose state is too large for one node")
		taken = append(taken, a.Free[id].Node)
	}
}

// isLarge reports whether a root's state is so near its limit that its home must know.
func isLarge(state, limit int) bool { return state > limit/2 }

// Refusal is a move that was not begun.
type Refusal struct{ error }

// pin puts a task on a node and keeps it there, or with no node lets it move again of its own accord.
func (d *decision) pin(id, node string) error {
	a := &d.next
	if err := d.checkPin(id, node); err != nil {
		return Refusal{err}
	}
	if node != "" {
		a.move(id, node, "moved by hand", d.now)
	}
	t := a.Free[id]
	t.Pinned = node != ""
	a.Free[id] = t
	return nil
}

func (d *decision) checkPin(id, node string) error {
	_, free := d.next.Free[id]
	t, exists := d.layout.Find(id)
	n, known := d.member(node)
	switch {
	case exists && t.Kind == protocol.KindSink:
		return fmt.Errorf("%s stays on %s: to move it, give it another node in its script and run weir apply --replace", id, t.Node)
	case !free && exists:
		return fmt.Errorf("%s stays on %s: only a merge or join of several nodes' rows can move", id, t.Node)
	case !free:
		return fmt.Errorf("query %s has no task %s%s", d.query.Name, id, spec.Hint(id, slices.Sorted(maps.Keys(d.next.Free))))
	case node == "":
		return nil
	case !known:
		return fmt.Errorf("there is no node %s%s", node, spec.Hint(node, d.candidates()))
	case d.refusal(n) != "":
		return fmt.Errorf("%s cannot move to %s: %s", id, node, d.refusal(n))
	}
	return nil
}
