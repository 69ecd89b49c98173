package transport

import (
	"context"
	"sync"
	"time"
)

// registrationGrace is how long after Open a message waits for its handler to be registered.
const registrationGrace = 2 * time.Second

type (
	callHandler   = func(ctx context.Context, from string, request []byte) ([]byte, error)
	noticeHandler = func(from string, payload []byte)
)

type handlers struct {
	calls   registry[callHandler]
	notices registry[noticeHandler]
	data    func(neighbour string, packet []byte) // these two are the links'
	connect func(peer string)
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

func (r *registry[H]) get(t *Transport, name string) (H, bool) {
	for {
		r.mu.RLock()
		handle, ok := r.byName[name]
		r.mu.RUnlock()
		if ok || t.Now() > registrationGrace || !t.sleep(5*time.Millisecond) {
			return handle, ok
		}
	}
}

// Serve answers calls of a method, each on its own goroutine. The caller's name is authenticated. The context ends
// when the caller gives up, the connection breaks or the transport closes.
func (t *Transport) Serve(method string, handle func(ctx context.Context, from string, request []byte) ([]byte, error)) {
	t.handlers.calls.set(method, handle)
}

// Handle receives a topic's notices. Those of one sender are handled one at a time.
func (t *Transport) Handle(topic string, handle func(from string, payload []byte)) {
	t.handlers.notices.set(topic, handle)
}
