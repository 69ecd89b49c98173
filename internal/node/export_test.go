package node

import "github.com/weirstream/weir/internal/protocol"

// CheckTrust is what this node would say to a consumer of a query's rows.
func (n *Node) CheckTrust(query string, consumer protocol.Task) error {
	in, err := n.awaitInstance(n.ctx, n.definitions().Query(query).ID)
	if err != nil {
		return err
	}
	return in.checkTrust(consumer)
}
