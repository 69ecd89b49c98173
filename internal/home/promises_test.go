package home

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/weirstream/weir/internal/protocol"
)

// The promises that the simulation holds a home to. They rest on the disk and on what the home was told, not on its own state.

func freeTasks(layout *protocol.Layout) []protocol.Task {
	return slices.DeleteFunc(slices.Clone(layout.Tasks), func(t protocol.Task) bool { return !t.Free() })
}

func named(members []Member, name string) Member {
	return members[slices.IndexFunc(members, func(m Member) bool { return m.Name == name })]
}

func (w *world) decode(memo []byte) (a assignment) {
	if err := json.Unmarshal(memo, &a); err != nil && memo != nil {
		w.broke("%v", err)
	}
	return a
}

func (w *world) within(n Member) bool {
	return w.query.Options.Within == "" || n.Labels["zone"] == "eu"
}

// mayStay and mayCome say whether, as far as the home has been told, a node may keep a task, and be given one.
func (w *world) mayStay(node string) bool {
	n, limit := named(w.told.members, node), lostAfter
	if w.query.Options.Recovery == "standby" {
		limit = suspectAfter
	}
	return !n.Left && !n.Drained && w.within(n) && w.silences[node] <= limit
}

func (w *world) mayCome(node string) bool {
	n := named(w.told.members, node)
	return w.mayStay(node) && n.Alive && !n.OutboundOnly && w.silences[node] <= suspectAfter
}

// mayBeChosen is mayCome for a task that no admin has pinned.
func (w *world) mayBeChosen(node string) bool { return w.mayCome(node) && !w.distrusted(node) }

func (w *world) distrusted(node string) bool { return node != "hq" && named(w.told.members, node).Edge }

func (w *world) checkStore(a store) {
	if w.storing {
		w.broke("two layouts are being stored at once")
	}
	pinned := func(id string) bool {
		var next assignment
		return json.Unmarshal(a.memo, &next) == nil && next.Free[id].Pinned
	}
	w.checkShape(a.layout)
	w.checkSources(w.disk.Layout, a.layout)
	for _, t := range freeTasks(a.layout) {
		was, existed := w.disk.Layout.Find(t.ID)
		standby, _ := w.disk.Layout.Find(standbyID(t.ID))
		switch {
		case t.Shares < was.Shares:
			w.broke("the keys of %s are shared out anew", t.ID)
		case t.Node == "hq": // the last resort
		case w.distrusted(t.Node) && !pinned(t.ID):
			w.broke("%s is on the edge node %s, and not pinned", t.ID, t.Node)
		case !w.mayStay(t.Node):
			w.broke("%s is on %s, which may not host it", t.ID, t.Node)
		case t.Node != was.Node && t.Node != standby.Node && !w.mayCome(t.Node):
			w.broke("%s is given to %s, which may not take it", t.ID, t.Node)
		}
		if existed && t.Node != was.Node && t.StandbyOf == "" && t.Shares == was.Shares {
			w.checkMove(was, a)
		}
		if t.Share == 1 && was.Shares == 0 {
			w.seen["a split"]++
		}
		if !existed && !a.layout.IsRoot(t.ID) {
			w.seen["a combiner"]++
		}
	}
}

func (w *world) checkShape(layout *protocol.Layout) {
	consumers := map[string]int{}
	for _, t := range layout.Tasks {
		for _, input := range t.Inputs {
			if _, earlier := consumers[input]; !earlier {
				w.broke("%s reads %s, which does not come before it", t.ID, input)
			}
			if t.StandbyOf == "" && t.Share == 0 {
				consumers[input]++
			}
		}
		if _, twice := consumers[t.ID]; twice || t.Node == "" {
			w.broke("%s is listed twice, or is nowhere", t.ID)
		}
		if root, ok := layout.Find(t.StandbyOf); ok && root.Node == t.Node {
			w.broke("%s is on the node of its root", t.ID)
		}
		consumers[t.ID] = 0
	}
	for _, t := range layout.Tasks {
		if t.ID != protocol.SinkID && consumers[t.ID] != 1 {
			w.broke("the rows of %s are counted %d times", t.ID, consumers[t.ID])
		}
	}
}

func (w *world) checkSources(old, next *protocol.Layout) {
	revoked := func(t protocol.Task) bool {
		n := named(w.told.members, t.Node)
		return n.Left || n.ID != t.NodeID
	}
	for _, t := range old.Sources() {
		if kept, _ := next.Find(t.ID); kept.NodeID != t.NodeID && !revoked(t) {
			w.broke("%s is dropped, though its node is still a member", t.ID)
		} else if revoked(t) {
			w.seen["a source that was revoked"]++
		}
	}
	for _, t := range next.Sources() {
		was, _ := old.Find(t.ID)
		joins := old.Version > 0 && was.NodeID != t.NodeID
		if revoked(t) || joins && w.query.closed {
			w.broke("%s may not feed the query", t.ID)
		} else if joins {
			w.seen["a source that joined"]++
		}
	}
}

// checkMove holds each move to its reason.
func (w *world) checkMove(was protocol.Task, a store) {
	reason := ""
	for _, move := range a.moves {
		if move.Task == was.ID {
			reason = move.Reason
		}
	}
	asked, reviewed := w.proposals[reason]
	switch now, _ := w.disk.Layout.Find(asked.ID); {
	case reason == "":
		w.broke("the move of %s is not recorded", was.ID)
	case reason == "moved by hand":
		w.seen["a move by hand"]++
	case reviewed && now.Epoch != asked.Epoch:
		w.broke("%s moves on a review of %s at epoch %d, which is now at %d", was.ID, asked.ID, asked.Epoch, now.Epoch)
	case reviewed && w.decode(w.disk.Memo).Free[was.ID].Pinned:
		w.broke("%s moves on a review, though it is pinned", was.ID)
	case reviewed:
		w.seen["a move after a review"]++
	case w.distrusted(was.Node) && strings.Contains(reason, "edge node"):
		w.seen["a move off an edge node"]++
	case w.mayStay(was.Node):
		w.broke("%s leaves %s for no cause: %s", was.ID, was.Node, reason)
	case strings.HasSuffix(reason, "took over"):
		w.seen["a takeover"]++
	case strings.HasSuffix(reason, "lost"):
		w.seen["a lost host"]++
	}
}

func (w *world) checkAnswer(a answer) {
	switch in := w.waiting[a.ticket].(type) {
	case nil:
		w.broke("ticket %d is answered twice", a.ticket)
	case pin:
		if errors.As(a.err, new(Refusal)) {
			w.seen["a refused pin"]++
		}
		t := w.decode(w.disk.Memo).Free[in.task]
		if done := t.Pinned == (in.node != "") && (in.node == "" || t.Node == in.node); a.err == nil && !done {
			w.broke("%+v is confirmed, but the disk has %+v", in, t)
		}
	case reported:
		since := func(t protocol.Task) bool { return t.Epoch > in.report.Paused.Layout }
		if a.moved && !slices.ContainsFunc(w.disk.Layout.Tasks, since) {
			w.broke("a paused source is told of a move that is not stored")
		} else if a.moved {
			w.seen["a move for a paused source"]++
		}
	}
	delete(w.waiting, a.ticket)
}

func (w *world) checkFailure() {
	w.seen["a failure"]++
	if w.sink.oversize == "" {
		w.broke("the query fails, though no root of its layout is too large")
	}
}

// checkSettled runs once nothing more is to happen, and the home has no deadline.
func (w *world) checkSettled() {
	layout, hosts := w.disk.Layout, []string{}
	if len(w.waiting) > 0 || layout.Version == 0 {
		w.broke("it sleeps with %d requests unanswered, at version %d", len(w.waiting), layout.Version)
	}
	free := freeTasks(layout)
	for _, t := range free {
		if t.Node != "hq" && (!w.downSince[t.Node].IsZero() || !w.mayStay(t.Node) || !slices.Contains(w.watched, t.Node)) {
			w.broke("%s is left on %s", t.ID, t.Node)
		}
		hosts = append(hosts, t.Node)
	}
	for _, n := range w.members {
		feeds := slices.ContainsFunc(layout.Sources(), func(t protocol.Task) bool { return t.Node == n.Name && t.NodeID == n.ID })
		if n.Left && feeds || !feeds && !w.query.closed && n.Alive && n.Labels["role"] == "pop" && w.within(n) {
			w.broke("that %s feeds the query is %v", n.Name, feeds)
		}
		if slices.Contains(w.watched, n.Name) && !slices.Contains(hosts, n.Name) {
			w.broke("%s is watched for nothing", n.Name)
		}
		if spare := w.mayBeChosen(n.Name) && !slices.Contains(hosts, n.Name); spare && w.query.Options.Recovery == "standby" && len(free) < 2 {
			w.broke("there is no standby, though %s could be one", n.Name)
		}
		if w.mayBeChosen(n.Name) && slices.Contains(hosts, "hq") && !w.mayStay("hq") {
			w.broke("a task is left on the drained home, though %s could take it", n.Name)
		}
	}
	if actions := w.machine.Step(w.now, w.told); len(actions) > 0 {
		w.broke("it acts on a view that has not changed: %+v", actions)
	}
}
