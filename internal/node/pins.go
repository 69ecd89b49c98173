package node

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/weirstream/weir/internal/overlay/catalog"
)

// pin is an admin's leave for a node to read a task's inputs. It is in the catalog, since a layout that names the node can
// be shown again after the pin has ended.
type pin struct {
	Task   string `json:"task"`
	NodeID string `json:"node_id"`
}

func (n *Node) pins(queryID string) (pins []pin) {
	if record, found := n.catalog.Get(catalog.KindPins, queryID); found {
		_ = json.Unmarshal(record.Value, &pins) // then it allows nothing
	}
	return pins
}

// editPins stores what edit makes of a query's pins, if that is something else.
func (n *Node) editPins(queryID string, edit func([]pin) []pin) (err error) {
	n.applying.Lock()
	defer n.applying.Unlock()
	before := n.pins(queryID)
	after := edit(slices.Clone(before))
	if slices.Equal(before, after) {
		return nil
	}
	change := catalog.Change{Kind: catalog.KindPins, Name: queryID}
	if len(after) > 0 {
		if change.Value, err = json.Marshal(after); err != nil {
			return err
		}
	}
	return n.catalog.Put(change)
}

// whileMoving lets a task be on its old node and its new one during a move, and afterwards only where it is pinned.
func (n *Node) whileMoving(queryID string, request MoveRequest, move func() error) error {
	target, known := n.members.Member(request.Node)
	next := pin{request.Task, target.ID}
	added := known && !slices.Contains(n.pins(queryID), next)
	if added {
		if err := n.editPins(queryID, func(pins []pin) []pin { return append(pins, next) }); err != nil {
			return err
		}
	}
	err := move()
	ended := func(p pin) bool {
		switch {
		case request.Unpin: // even if the home is down
			return p.Task == request.Task
		case err != nil:
			return added && p == next
		}
		return p.Task == request.Task && p != next
	}
	return cmp.Or(err, n.editPins(queryID, func(pins []pin) []pin { return slices.DeleteFunc(pins, ended) }))
}

// pinnedOn reports whether an admin has pinned one of the query's tasks on the node with an id.
func (in *instance) pinnedOn(nodeID string) bool {
	return slices.ContainsFunc(in.node.pins(cmp.Or(in.CopyOf, in.Record.ID)), func(p pin) bool { return p.NodeID == nodeID })
}
