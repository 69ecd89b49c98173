package transport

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
	expires Instant
}

type noticeQueues struct {
	unsent, received []notice
	receivedBytes    int
	delivering       bool
}

// Notify sends a one-way message, also to this node. It never blocks, and the message may be lost.
func (t *Transport) Notify(to, topic string, payload []byte) {
	n := notice{topic, bytes.Clone(payload), t.Now() + noticeLife}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch p := t.peers[to]; {
	case p == nil || p.member.Revoked || len(payload) > maxPayload:
	case p == t.self:
		t.deliver(p, n)
	default:
		p.notices.unsent = append(p.notices.unsent[max(0, len(p.notices.unsent)+1-maxUnsent):], n)
		t.want(p)
		t.sendUnsent(p)
	}
}

func (t *Transport) sendUnsent(p *peer) {
	if len(p.notices.unsent) == 0 {
		return
	}
	s := t.best(p)
	if s == nil {
		return
	}
	for _, n := range p.notices.unsent {
		if t.Now() < n.expires {
			s.send(newFrame(frameNotice, func(w *wire.Writer) {
				w.Text(n.topic)
				w.Data = append(w.Data, n.payload...)
			}))
		}
	}
	p.notices.unsent = nil
}

func (t *Transport) receiveNotice(from *peer, r *wire.Reader) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if topic := r.Text(); r.Err() == nil {
		t.deliver(from, notice{topic: topic, payload: r.Data})
	}
}

// deliver hands a notice to the sender's goroutine, which lives while there are any.
func (t *Transport) deliver(from *peer, n notice) {
	q := &from.notices
	if t.closed || len(q.received) >= maxReceived || q.receivedBytes+len(n.payload) > maxReceivedBytes {
		return
	}
	q.received, q.receivedBytes = append(q.received, n), q.receivedBytes+len(n.payload)
	if q.delivering {
		return
	}
	q.delivering = true
	t.workers.Go(func() {
		for {
			t.mu.Lock()
			notices := q.received
			q.received, q.receivedBytes, q.delivering = nil, 0, len(notices) > 0
			t.mu.Unlock()
			if len(notices) == 0 {
				return
			}
			for _, n := range notices {
				if handle, ok := t.handlers.notices.get(t, n.topic); ok {
					handle(from.name, n.payload)
				}
			}
		}
	})
}
