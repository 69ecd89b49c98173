package node

import (
	"fmt"

	"github.com/weirstream/weir/internal/deploy"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/overlay/membership"
)

// The kinds of record that nodes keep in the catalog, besides definitions.
const (
	drainKind = "drain"
	// retireKind is named by the identity of a node that is being retired.
	retireKind = "retire"
	// countsKind is named by a revoked node's identity, and has what it had counted, by query id.
	countsKind = "counts"
	backupKind = "backup"
)

// decoded is the catalog's definitions, until a channel closes.
type decoded struct {
	deploy.Definitions
	changed <-chan struct{}
}

// definitions returns what has been applied. Callers must not change it.
func (n *Node) definitions() deploy.Definitions {
	last, changed := n.decoded.Load(), n.catalog.Changed()
	if last == nil || last.changed != changed {
		last = &decoded{deploy.Decode(n.catalog.List(deploy.Kind)), changed}
		last.Elect(n.catalog.Claims(), n.catalog.Member)
		n.decoded.Store(last)
	}
	return last.Definitions
}

func (n *Node) appliedQuery(name string) (*deploy.Query, error) {
	all := n.definitions()
	if q := all.Query(name); q != nil {
		return q, nil
	}
	return nil, &InputError{fmt.Errorf("there is no query %s%s", name, spec.Hint(name, all.Names("query")))}
}

func (n *Node) drained(name string) bool {
	_, found := n.catalog.Get(drainKind, name)
	return found || n.retiring(name)
}

func (n *Node) retiring(name string) bool {
	m, _ := n.members.Member(name)
	_, found := n.catalog.Get(retireKind, m.ID)
	return found && m.State != membership.Left
}

// wasRetired reports whether the node with an identity left with nothing lost.
func (n *Node) wasRetired(id string) bool { return n.catalog.Retirement(id) != nil }
