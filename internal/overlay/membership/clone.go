package membership

import (
	"context"
	"slices"
)

// maxWitnesses is how many members are asked whether they are still connected to a node's former boot.
const maxWitnesses = 3

// Enter follows Start, for a node that has run before. It waits briefly to hear whether the node is a clone, and fails with
// transport.ErrClone if so. Only then does it record this start's address and labels.
func (m *Membership) Enter(ctx context.Context) error {
	m.maintain() // so that the first dials have begun
	if err := m.transport.Enter(ctx); err != nil {
		return err
	}
	defer m.refresh()
	return m.listSelf()
}

func (m observer) Witnesses(name string, boot uint64) (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	of := m.other(name)
	if of == nil || of.state != Alive || of.report.boot == 0 || of.report.boot == boot {
		return nil
	}
	if sponsor := m.other(of.view.sponsor); sponsor != nil && sponsor.state == Alive {
		names = append(names, sponsor.name)
	}
	listeners := m.listenersAfter(of)
	for _, p := range listeners {
		s := m.directTo(p)
		lists := s != nil && slices.Contains(s.neighbours, name)
		anchor := !m.small() && !of.Outbound() && p == listeners[0] && p.state == Alive
		if (lists || anchor) && p != m.self && len(names) < maxWitnesses && !slices.Contains(names, p.name) {
			names = append(names, p.name)
		}
	}
	return names
}
