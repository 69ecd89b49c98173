package membership

import (
	"context"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/wire"
)

const (
	methodCatalog = "mesh.catalog"
	// New records up to maxPushed go to every peer unasked. Of larger ones peers hear only the digest, and each
	// fetches them once.
	maxPushed = 16 << 10
	maxPulled = 4 << 20
)

func (m *Membership) announceCatalog() {
	digest, mark := m.catalog.State()
	frames := map[catalog.Mark]frame{}
	for _, p := range m.peers {
		for _, s := range p.sessions {
			if s.mark == mark || s != m.best(p) {
				continue
			}
			if _, ok := frames[s.mark]; !ok {
				frames[s.mark] = newFrame(frameCatalog, func(w *wire.Writer) {
					records, digest, _ := m.catalog.Since(s.mark, maxPushed)
					w.Uint(uint64(digest))
					w.Bytes(records)
				})
			}
			if s.digest == digest || s.send(frames[s.mark]) {
				s.mark = mark
			}
		}
	}
}

func (m *Membership) receiveCatalog(s *session, r *wire.Reader) {
	digest, records := catalog.Digest(r.Uint()), r.Bytes()
	if r.Err() != nil {
		return
	}
	m.merge(s.peer.name, records)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.compareCatalog(s, digest)
}

func (m *Membership) merge(from string, records []byte) {
	if err := m.catalog.Merge(records); err != nil {
		m.log.Warn("trouble with catalog records", "from", from, "error", err)
	}
	m.refresh()
}

func (m *Membership) compareCatalog(s *session, theirs catalog.Digest) {
	ours, _ := m.catalog.State()
	if s.digest, s.differs = theirs, theirs != ours; s.differs {
		m.behind.fire()
	}
}

// pullLoop fetches from one peer at a time, so that a large record crosses the node's link once.
func (m *Membership) pullLoop() {
	for {
		s := m.nextToPull()
		if s == nil {
			if !await(m.ctx, m.behind, ackDelay) {
				return
			}
			continue
		}
		if m.pull(m.ctx, s) != nil {
			m.mu.Lock()
			s.differs = true
			m.mu.Unlock()
			if !m.sleep(time.Second) {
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
			if s.differs && s.usable() {
				if s.differs = false; s.digest != ours {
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
	s, err := m.reach(ctx, peer)
	if err != nil {
		return err
	}
	return m.pull(ctx, s)
}

func (m *Membership) pull(ctx context.Context, s *session) error {
	for {
		_, before := m.catalog.State()
		answer, err := s.call(ctx, methodCatalog, m.catalog.Index())
		if err != nil {
			return err
		}
		r := wire.Reader{Data: answer}
		complete := r.Bool()
		m.merge(s.peer.name, r.Data)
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
