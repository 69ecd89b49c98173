package membership

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/transport"
	"github.com/weirstream/weir/internal/overlay/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	methodCatalog = "membership.catalog"
	// New records up to maxPushed go to every peer unasked. Of larger ones peers hear only the digest, and each
	// fetches them once.
	maxPushed = 16 << 10
	maxPulled = 4 << 20
)

func (m *Membership) sendDigest(s *session) {
	var digest catalog.Digest
	digest, s.mark = m.catalog.State()
	s.send(messageCatalog, func(w *wire.Writer) { w.Uint(uint64(digest)) })
}

func (m *Membership) announceCatalog() {
	digest, mark := m.catalog.State()
	messages := map[catalog.Mark][]byte{}
	for _, p := range m.peers {
		for _, s := range p.sessions {
			if s.differs {
				m.behind.Fire() // it may have recovered from a stall
			}
			if s.mark == mark || s != m.best(p) {
				continue
			}
			if messages[s.mark] == nil {
				messages[s.mark] = newMessage(messageCatalog, func(w *wire.Writer) {
					records, digest, _ := m.catalog.Since(s.mark, maxPushed)
					w.Uint(uint64(digest))
					w.Data = append(w.Data, records...)
				})
			}
			if s.digest == digest || s.Send(messages[s.mark], 0) {
				s.mark = mark
			}
		}
	}
}

func (m *Membership) receiveCatalog(from *transport.Session, r *wire.Reader) {
	theirs := catalog.Digest(r.Uint())
	if r.Err() != nil {
		return
	}
	if len(r.Data) > 0 {
		m.merge(from.Peer(), r.Data)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.peers[from.Peer()].find(from); s != nil {
		ours, _ := m.catalog.State()
		s.digest, s.differs = theirs, theirs != ours
		m.behind.Fire()
	}
}

func (m *Membership) merge(from string, records []byte) {
	if err := m.catalog.Merge(records); err != nil {
		m.log.Warn("trouble with catalog records", "from", from, "error", err)
	}
	m.refresh()
}

// pullLoop fetches from one peer at a time, so that a large record crosses the node's link once.
func (m *Membership) pullLoop() {
	for {
		s := m.nextToPull()
		if s == nil {
			if !wake.Wait(m.ctx, m.behind, wake.Never) {
				return
			}
			continue
		}
		if m.pull(m.ctx, s.Session) != nil {
			m.mu.Lock()
			s.differs = true
			m.mu.Unlock()
			if !wake.Wait(m.ctx, nil, time.Second) {
				return
			}
		}
	}
}

func (m *Membership) nextToPull() *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	ours, _ := m.catalog.State()
	for _, p := range m.peers {
		for _, s := range p.sessions {
			if s.differs && s.Usable() {
				s.differs = false
				if s.digest != ours {
					return s
				}
			}
		}
	}
	return nil
}

// Sync fetches the catalog records that a peer has and this node lacks, without waiting for them to spread.
func (m *Membership) Sync(ctx context.Context, peer string) error {
	if peer == m.id.Name() {
		return nil
	}
	s, err := m.transport.Reach(ctx, peer)
	if err != nil {
		return err
	}
	return m.pull(ctx, s)
}

func (m *Membership) pull(ctx context.Context, s *transport.Session) error {
	for {
		_, before := m.catalog.State()
		answer, err := s.Call(ctx, methodCatalog, m.catalog.Index())
		if err != nil {
			return err
		}
		r := wire.Reader{Data: answer}
		complete := r.Bool()
		m.merge(s.Peer(), r.Data)
		if _, after := m.catalog.State(); complete || after == before {
			return r.Err()
		}
	}
}

func (m *Membership) serveCatalog(_ context.Context, _ string, index []byte) ([]byte, error) {
	records, complete, err := m.catalog.Missing(index, maxPulled)
	var w wire.Writer
	w.Bool(complete)
	return append(w.Data, records...), err
}
