package node

import (
	"errors"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/membership"
	"github.com/weirstream/weir/internal/reporting"
	"github.com/weirstream/weir/internal/status"
)

// Founded reports whether the node founded its overlay at this start.
func (n *Node) Founded() bool { return !n.restarted && n.config.Join == "" && n.config.Restore == "" }

// NewRecoveryKey makes the overlay's one recovery key, which no node keeps.
func (n *Node) NewRecoveryKey() (string, error) {
	if err := n.requireAdmin(); err != nil {
		return "", err
	}
	key, err := n.catalog.NewRecoveryKey()
	if err != nil {
		return "", asInputError(err)
	}
	return key.RecoveryText(), nil
}

// ReplaceAuthority makes this node the only admin, and every other an edge node. Any member may, given the recovery key.
// It undoes its own revocation, and that of the named nodes.
func (n *Node) ReplaceAuthority(recoveryKey string, readmit ...string) error {
	key, err := identity.ParseRecoveryKey(recoveryKey)
	if err != nil {
		return &InputError{err}
	}
	n.applying.Lock()
	defer n.applying.Unlock()
	edits, err := n.claimedTerms(func(string) bool { return true }) // there will be no hosts, so no claim will count
	if err != nil {
		return err
	}
	edits = append(edits, catalog.Change{Kind: countsKind, Name: n.identity.ID()})
	for _, name := range readmit {
		m, _ := n.catalog.Member(name)
		if !m.Listed() {
			return &InputError{m.Check()}
		}
		edits = append(edits, catalog.Readmission(m.ID), catalog.Change{Kind: countsKind, Name: m.ID}) // it counts for itself again
	}
	return asInputError(n.members.ReplaceAuthority(key, edits...))
}

func asInputError(err error) error {
	for _, refusal := range []error{catalog.ErrHasRecoveryKey, catalog.ErrNoRecoveryKey, catalog.ErrWrongKey} {
		if errors.Is(err, refusal) {
			return &InputError{err}
		}
	}
	return err
}

func (n *Node) authorityStatus(reports map[string]reporting.Report) status.Authority {
	known := n.catalog.Authority()
	described := status.Authority{RecoveryKey: known.Recoverable, Replaced: known.Term > 0, NotHeard: []string{}, LastBackup: n.lastBackup()}
	for _, m := range n.members.Members() {
		if m.State != membership.Left && reports[m.Name].Authority < known.Term {
			described.NotHeard = append(described.NotHeard, m.Name)
		}
	}
	return described
}
