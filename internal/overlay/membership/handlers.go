package membership

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// registrationGrace is how long after Start a message waits for its handler to be registered.
const registrationGrace = 2 * time.Second

type (
	callHandler   = func(ctx context.Context, from string, request []byte) ([]byte, error)
	noticeHandler = func(from string, payload []byte)
)

type handlers struct {
	calls   registry[callHandler]
	notices registry[noticeHandler]
	data    atomic.Pointer[func(neighbour string, packet []byte)]
	connect atomic.Pointer[func(peer string)]
}

type registry[H callHandler | noticeHandler] struct {
	mu     sync.RWMutex
	byName map[string]H
}

func (r *registry[H]) set(name string, handle H) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName == nil {
		r.byName = map[string]H{}
	}
	r.byName[name] = handle
}

func (r *registry[H]) get(m *Membership, name string) (H, bool) {
	for {
		r.mu.RLock()
		handle, ok := r.byName[name]
		r.mu.RUnlock()
		if ok || m.now() > registrationGrace || !m.sleep(5*time.Millisecond) {
			return handle, ok
		}
	}
}

// Serve answers calls of a method, each on its own goroutine. The caller's name is authenticated. The context ends
// when the caller gives up, the connection breaks or the mesh closes.
func (m *Membership) Serve(method string, handle func(ctx context.Context, from string, request []byte) ([]byte, error)) {
	m.handlers.calls.set(method, handle)
}

// Handle receives a topic's notices. Those of one sender are handled one at a time.
func (m *Membership) Handle(topic string, handle func(from string, payload []byte)) {
	m.handlers.notices.set(topic, handle)
}

// HandleData receives the packets of SendData. The handler owns the packet, and must not block.
func (m *Membership) HandleData(handle func(neighbour string, packet []byte)) {
	m.handlers.data.Store(&handle)
}

// HandleConnect is told of each new connection, direct or relayed. The handler must not block.
func (m *Membership) HandleConnect(handle func(peer string)) { m.handlers.connect.Store(&handle) }
