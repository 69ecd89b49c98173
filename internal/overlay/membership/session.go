package membership

import (
	"slices"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wire"
)

// A message is its kind and a body. A node skips kinds that it does not know.
const (
	messageGossip     = iota + 1 // a memberlist packet
	messageCatalog               // digest, new records
	messageReport                // the sender's
	messageNeighbours            // names of the sender's direct peers
	messageSponsor               // whether the receiver is the sender's sponsor
	messageVouch                 // vouches
	messageView                  // a sponsor's view of some members
)

func newMessage(kind byte, write func(w *wire.Writer)) []byte {
	w := wire.Writer{Data: []byte{kind}}
	write(&w)
	return w.Data
}

func writeNames(w *wire.Writer, names []string) {
	for _, name := range names {
		w.Text(name)
	}
}

func readNames(r *wire.Reader) (names []string) {
	for len(r.Data) > 0 {
		names = append(names, r.Text())
	}
	return names
}

// session is what the two ends of one of the transport's sessions have told each other. It is guarded by Membership.mu.
type session struct {
	*transport.Session
	peer       *peer
	opened     instant
	digest     catalog.Digest // the peer's
	differs    bool           // its catalog may have records that ours lacks
	mark       catalog.Mark   // how far it has been told of ours
	told       report         // ours, as it was told it
	toldAt     instant
	neighbours []string   // the peer's, sorted; nil until it says
	listed     []string   // ours, as it was told them
	sponsored  *sponsored // set while we are its sponsor
}

func (s *session) send(kind byte, write func(w *wire.Writer)) bool {
	return s.Send(newMessage(kind, write), 0)
}

func (p *peer) find(s *transport.Session) *session {
	for _, known := range p.sessions {
		if known.Session == s {
			return known
		}
	}
	return nil
}

// best returns the session to send on, or nil.
func (m *Membership) best(p *peer) *session {
	if len(p.sessions) == 0 {
		return nil
	}
	return p.find(m.transport.Peer(p.name).Session)
}

// directTo returns the best session if it is direct, and the peer has accepted this node on it.
func (m *Membership) directTo(p *peer) *session {
	if s := m.best(p); s != nil && s.Direct() && s.Confirmed() {
		return s
	}
	return nil
}

func (m *Membership) dropClosedSessions() {
	for _, p := range m.peers {
		p.sessions = slices.DeleteFunc(p.sessions, (*session).Closed)
	}
}

// observer is the membership as the transport sees it. transport.Observer describes the methods.
type observer struct{ *Membership }

func (m observer) Opened(opened *transport.Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peerNamed(opened.Peer())
	s := &session{Session: opened, peer: p, opened: m.transport.Now()}
	p.sessions = append(p.sessions, s)
	m.sendReport(s, 0)
	m.sendDigest(s)
	m.sendVouches(s)
}

func (m observer) Received(from *transport.Session, message []byte) error {
	r := &wire.Reader{Data: message}
	kind := r.Byte()
	switch {
	case kind == messageGossip:
		m.gossip.receive(r.Data, from == nil, m.transport.Now())
		return nil
	case from == nil:
		return nil
	case kind == messageCatalog:
		m.receiveCatalog(from, r)
		return r.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.peers[from.Peer()].find(from)
	if s == nil {
		return nil // it has closed
	}
	switch kind {
	case messageReport:
		m.learn(s.peer, readReport(r))
	case messageNeighbours:
		s.neighbours = append([]string{}, readNames(r)...)
		slices.Sort(s.neighbours)
	case messageSponsor:
		s.sponsored = nil
		if r.Bool() && !m.site.OutboundOnly {
			s.sponsored = &sponsored{}
		}
		s.Pin(s.sponsored != nil)
	case messageVouch:
		m.receiveVouches(r)
	case messageView:
		m.receiveView(s, r)
	}
	m.nudge.Fire()
	return r.Err()
}
