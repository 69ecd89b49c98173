package membership

import (
	"bytes"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	// A notice waits this long for a session. Of too many that wait, the oldest is dropped.
	noticeLife = 10 * time.Second
	maxUnsent  = 64
	// Beyond these, notices that wait for their handler are dropped.
	maxReceived      = 4096
	maxReceivedBytes = 2 * maxMessage
)

type notice struct {
	topic   string
	payload []byte
	expires instant
}

// Notify sends a one-way message, also to this node. It never blocks, and the message may be lost.
func (m *Membership) Notify(to, topic string, payload []byte) {
	n := notice{topic, bytes.Clone(payload), m.now() + noticeLife}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch p := m.peers[to]; {
	case p == nil || p.member.Revoked || len(payload) > maxPayload:
	case p == m.self:
		m.deliver(p, n)
	default:
		p.unsent = append(p.unsent[max(0, len(p.unsent)+1-maxUnsent):], n)
		m.want(p)
		m.sendUnsent(p)
	}
}

func (m *Membership) sendUnsent(p *peer) {
	if len(p.unsent) == 0 {
		return
	}
	s := m.best(p)
	if s == nil {
		return
	}
	for _, n := range p.unsent {
		if m.now() < n.expires {
			s.send(newFrame(frameNotice, func(w *wire.Writer) {
				w.Text(n.topic)
				w.Data = append(w.Data, n.payload...)
			}))
		}
	}
	p.unsent = nil
}

// deliver hands a notice to the sender's goroutine, which lives while there are any.
func (m *Membership) deliver(from *peer, n notice) {
	if m.closed || len(from.received) >= maxReceived || from.receivedBytes+len(n.payload) > maxReceivedBytes {
		return
	}
	from.received, from.receivedBytes = append(from.received, n), from.receivedBytes+len(n.payload)
	if from.delivering {
		return
	}
	from.delivering = true
	m.workers.Go(func() {
		for {
			m.mu.Lock()
			notices := from.received
			from.received, from.receivedBytes, from.delivering = nil, 0, len(notices) > 0
			m.mu.Unlock()
			if len(notices) == 0 {
				return
			}
			for _, n := range notices {
				if handle, ok := m.handlers.notices.get(m, n.topic); ok {
					handle(from.name, n.payload)
				}
			}
		}
	})
}
