package membership

import "github.com/weirstream/weir/internal/overlay/catalog"

// maxStrangers bounds the nodes remembered before the catalog lists them.
const maxStrangers = 1024

// peer is guarded by Membership.mu.
type peer struct {
	catalog.Member
	name   string // never changes, so it needs no lock
	labels map[string]string
	report report
	kept   bool // the transport was told to stay connected
	probes int  // still to send, in a small overlay

	state      State
	aliveUntil instant
	evidence   evidence // at the last judgement
	vouchedFor bool     // by hearsay, at any time
	watch      *watch

	gossiping bool             // memberlist counts it as alive
	joinAt    instant          // when memberlist may next be introduced to it
	vouches   map[string]vouch // by sponsor
	vouchedAt instant
	view      view   // an outbound-only node has it from its sponsor
	revision  uint64 // of the view
}

func (p *peer) listening() bool { return p.Current() && !p.Outbound() }

func (m *Membership) peerNamed(name string) *peer {
	if m.peers[name] == nil {
		m.peers[name] = &peer{Member: catalog.Member{Name: name}, name: name, vouches: map[string]vouch{}}
	}
	return m.peers[name]
}

// rumoured is peerNamed for a name that only hearsay supports. It returns nil once there are too many.
func (m *Membership) rumoured(name string) *peer {
	if m.peers[name] == nil && len(m.peers) >= len(m.members)+maxStrangers {
		return nil
	}
	return m.peerNamed(name)
}

// other returns a current member that is not this node, or nil.
func (m *Membership) other(name string) *peer {
	if p := m.peers[name]; p != nil && p != m.self && p.Current() {
		return p
	}
	return nil
}

// listeners returns the other members that accept connections, by name, starting after this node.
func (m *Membership) listeners() []*peer { return m.listenersAfter(m.self) }

func (m *Membership) listenersAfter(first *peer) []*peer {
	var before, after []*peer
	for _, p := range m.members {
		switch {
		case p == first || !p.listening():
		case p.name < first.name:
			before = append(before, p)
		default:
			after = append(after, p)
		}
	}
	return append(after, before...)
}
