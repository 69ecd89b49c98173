package membership

import (
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// A message is its kind and a body. A node skips kinds that it does not know.
const (
	messageCatalog    = iota + 1 // digest, new records
	messageReport                // the sender's
	messageNeighbours            // names of the sender's direct peers
	messageSponsor               // whether the receiver is the sender's sponsor
	messageVouch                 // vouches
	messageView                  // a sponsor's view of some members
)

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
	peer   *peer
	opened instant

	// What the peer has said.
	digest     catalog.Digest
	differs    bool     // its catalog may have records that ours lacks
	neighbours []string // nil until it says
	sponsored  bool     // we are its sponsor

	// What it has been told.
	mark      catalog.Mark
	told      report
	toldAt    instant
	listed    []string
	revision  uint64
	refreshAt instant // when it gets every view again, if it is sponsored
	interval  time.Duration
}

// send reports whether there was room.
func (s *session) send(kind byte, write func(w *wire.Writer)) bool {
	return s.sendWithin(0, kind, write)
}

// sendWithin sends nothing if nothing is written.
func (s *session) sendWithin(wait time.Duration, kind byte, write func(w *wire.Writer)) bool {
	w := wire.Writer{Data: []byte{kind}}
	write(&w)
	return len(w.Data) == 1 || s.Send(w.Data, wait)
}

// best returns the session to send on, or nil.
func (m *Membership) best(p *peer) *session { return m.sessions[m.transport.Peer(p.name).Session] }

// directTo returns the best session if it is direct, and the peer has accepted this node on it.
func (m *Membership) directTo(p *peer) *session {
	if s := m.best(p); s != nil && s.Direct() && s.Confirmed() {
		return s
	}
	return nil
}

// tell sends a peer what has changed since it was last told on this session.
func (m *Membership) tell(s *session, d *wake.Deadlines) {
	m.tellCatalog(s)
	m.tellReport(s, d)
	m.tellNeighbours(s)
	switch {
	case s.sponsored:
		m.tellViews(s, d)
	case !m.site.OutboundOnly && !s.peer.Outbound():
		m.tellVouches(s)
	}
}

// observer is the membership as the transport sees it. transport.Observer describes the methods.
type observer struct{ *Membership }

func (m observer) Opened(opened *transport.Session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &session{Session: opened, peer: m.peerNamed(opened.Peer()), opened: m.transport.Now()}
	m.sessions[opened] = s
	m.sendReport(s, 0)
	m.sendDigest(s)
}

func (m observer) Received(from *transport.Session, message []byte) error {
	r := &wire.Reader{Data: message}
	kind := r.Byte()
	var digest catalog.Digest
	if kind == messageCatalog { // before the lock, since it writes to the disk
		digest = catalog.Digest(r.Uint())
		m.merge(from.Peer(), r.Data)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[from]
	if s == nil {
		return nil // it has closed
	}
	switch kind {
	case messageCatalog:
		ours, _ := m.catalog.State()
		s.digest, s.differs = digest, digest != ours
		m.behind.Fire()
	case messageReport:
		m.learn(s.peer, readReport(r))
	case messageNeighbours:
		s.neighbours = readNames(r)
	case messageSponsor:
		s.sponsored, s.refreshAt, s.interval = r.Bool() && !m.site.OutboundOnly, 0, 0
		s.Pin(s.sponsored)
	case messageVouch:
		m.receiveVouches(r)
	case messageView:
		m.receiveViews(s, r)
	}
	m.nudge.Fire()
	return r.Err()
}
