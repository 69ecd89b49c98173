package node

import (
	"fmt"
	"sync"

	"github.com/weirstream/weir/internal/apply"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/link"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/protocol"
)

// SetTrust makes a node a host or an edge node.
func (n *Node) SetTrust(name string, trust identity.Trust) error {
	if err := n.checkMember(name); err != nil {
		return err
	}
	switch m, _ := n.members.Member(name); {
	case trust != identity.Host && trust != identity.Edge:
		return &InputError{fmt.Errorf("a node's trust can be set to host or edge, not %q", trust)}
	case m.State == membership.Left:
		return &InputError{fmt.Errorf("%s was revoked", name)}
	case m.Admin && trust == identity.Edge:
		return &InputError{fmt.Errorf("%s is an admin node, and so a host: weir drain keeps tasks off it", name)}
	}
	if err := n.fixTerms(name); err != nil {
		return err
	}
	if err := n.members.SetTrust(name, trust); err != nil || trust == identity.Host {
		return err
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	changes, err := apply.Unshare(n.definitions(), name, n.members.Members())
	if err != nil {
		return fmt.Errorf("%s is an edge node, but keeps the work that queries share: %w", name, err)
	}
	return n.catalog.Put(changes...)
}

// isHome is false of a node that has only taken the name of a revoked home, and of one that asked an ad-hoc query and is no longer an admin.
func (in *instance) isHome(name string) bool {
	if in.Record.AdHoc() && !in.node.isAdmin(name) {
		return false
	}
	return name == in.Home && (in.Record.Local() || !in.Record.OrphanedBy(in.node.members.Member(name)))
}

// trusts reports whether a node may be sent the query's rows without a pin. An admin named the home, as the sink's node.
func (in *instance) trusts(name string) bool {
	m, _ := in.node.members.Member(name)
	return m.Host || in.isHome(name)
}

func (in *instance) checkTrust(consumer protocol.Task) error {
	if m, _ := in.node.members.Member(consumer.Node); consumer.Node == in.node.name || in.trusts(consumer.Node) || in.pinnedOn(m.ID) {
		return nil
	}
	return fmt.Errorf("%s is an edge node", consumer.Node)
}

// consumers has the links on which rows leave, so that a node which loses trust is cut off even while the query's home is down.
// Its zero value is ready to use.
type consumers struct{ checks sync.Map }

// add makes a link's check now, and at each recheck until it is removed.
func (c *consumers) add(conn *link.Conn, check func() error) error {
	c.checks.Store(conn, check)
	return check()
}

func (c *consumers) remove(conn *link.Conn) { c.checks.Delete(conn) }

func (c *consumers) recheck() {
	for conn, check := range c.checks.Range {
		if err := check.(func() error)(); err != nil {
			conn.(*link.Conn).Close(err.Error())
		}
	}
}
