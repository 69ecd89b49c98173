package membership

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/wake"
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

func (m *Membership) tellCatalog(s *session) {
	if s.differs {
		m.behind.Fire() // it may have recovered from a stall
	}
	if _, mark := m.catalog.State(); s.mark == mark {
		return
	}
	records, digest, mark := m.catalog.Since(s.mark, maxPushed)
	if s.digest == digest || s.send(messageCatalog, func(w *wire.Writer) {
		w.Uint(uint64(digest))
		w.Data = append(w.Data, records...)
	}) {
		s.mark = mark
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
	for wake.Wait(m.ctx, m.behind, wake.Never) {
		s := m.nextToPull()
		if s == nil {
			continue
		}
		if m.Sync(m.ctx, s.Peer()) != nil {
			m.mu.Lock()
			s.differs = true
			m.mu.Unlock()
			wake.Wait(m.ctx, nil, time.Second)
		}
		m.behind.Fire()
	}
}

func (m *Membership) nextToPull() *session {
	m.mu.Lock()
	defer m.mu.Unlock()
	ours, _ := m.catalog.State()
	for _, s := range m.sessions {
		if s.differs && s.Usable() {
			s.differs = false
			if s.digest != ours {
				return s
			}
		}
	}
	return nil
}

// Sync fetches the catalog records that a peer has and this node lacks, without waiting for them to spread.
func (m *Membership) Sync(ctx context.Context, peer string) error {
	for peer != m.id.Name() {
		_, before := m.catalog.State()
		answer, err := m.transport.Call(ctx, peer, methodCatalog, m.catalog.Index())
		if err != nil {
			return err
		}
		r := wire.Reader{Data: answer}
		complete := r.Bool()
		m.merge(peer, r.Data)
		if _, after := m.catalog.State(); complete || after == before {
			return r.Err()
		}
	}
	return nil
}

func (m *Membership) serveCatalog(_ context.Context, _ string, index []byte) ([]byte, error) {
	records, complete, err := m.catalog.Missing(index, maxPulled)
	var w wire.Writer
	w.Bool(complete)
	return append(w.Data, records...), err
}
