package transport

import (
	"time"

	"github.com/weirstream/weir/internal/wire"
)

// A notice waits this long for a session. Of too many that wait, the oldest is dropped.
const (
	noticeLife = 10 * time.Second
	maxUnsent  = 64
)

type notice struct {
	frame
	expires Instant
}

// Handle receives a topic's notices. The handler holds up its sender's session, so it must not block.
func (t *Transport) Handle(topic string, handle func(from string, payload []byte)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.topics[topic] = handle
}

// Notify sends a one-way message, also to this node. It never blocks, and the message may be lost.
func (t *Transport) Notify(to, topic string, payload []byte) {
	f := newFrame(frameNotice, func(w *wire.Writer) {
		w.Text(topic)
		w.Data = append(w.Data, payload...)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	switch p := t.peers[to]; {
	case p == nil || p.Revoked || t.closed || len(payload) > maxPayload:
	case p == t.self: // the caller may hold a lock that the handler needs
		t.workers.Go(func() { t.receiveNotice(to, &wire.Reader{Data: f.body}) })
	default:
		p.unsent = append(p.unsent[max(0, len(p.unsent)+1-maxUnsent):], notice{f, t.Now() + noticeLife})
		t.want(p)
		t.sendUnsent(p)
	}
}

func (t *Transport) sendUnsent(p *peer) {
	s := t.best(p)
	if s == nil {
		return
	}
	for _, n := range p.unsent {
		if t.Now() < n.expires {
			s.send(n.frame)
		}
	}
	p.unsent = nil
}

func (t *Transport) receiveNotice(from string, r *wire.Reader) {
	t.mu.Lock()
	handle := t.topics[r.Text()]
	t.mu.Unlock()
	if handle != nil {
		handle(from, r.Data)
	}
}
