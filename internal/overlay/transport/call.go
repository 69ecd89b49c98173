package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

const (
	// How long a call waits for a session, to a member that is alive and to one that is not.
	reachTimeout     = 15 * time.Second
	lostReachTimeout = 2 * time.Second

	maxServing = 1024 // calls at once on one session
)

// Method answers a call. The caller's name is authenticated. The context ends when the caller gives up, the connection
// breaks or the transport closes.
type Method = func(ctx context.Context, from string, request []byte) ([]byte, error)

// Serve answers the calls of a method, each on its own goroutine.
func (t *Transport) Serve(name string, method Method) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.methods[name] = method
}

type reply struct {
	failed  bool
	payload []byte // or the error's text
}

// Call runs a method on a node, at most once, and returns its reply or its error's text.
func (t *Transport) Call(ctx context.Context, to, method string, request []byte) ([]byte, error) {
	if len(request) > maxPayload {
		return nil, tooLarge(method, request)
	}
	if to == t.id.Name() {
		return t.serve(ctx, to, method, request)
	}
	s, err := t.Reach(ctx, to)
	if err != nil {
		return nil, err
	}
	return s.call(ctx, method, request)
}

func tooLarge(method string, payload []byte) error {
	return fmt.Errorf("a message of %s takes %d bytes, and the most is %d", method, len(payload), maxPayload)
}

// Reach waits for a session to another node.
func (t *Transport) Reach(ctx context.Context, name string) (*Session, error) {
	for began := t.Now(); ; {
		d := wake.From(t.Now() - began)
		s, event, err := t.tryReach(name, d)
		if s != nil || err != nil {
			return s, err
		}
		if !wake.Wait(ctx, event, d.Next-d.Now) {
			return nil, fmt.Errorf("node %s was not reached: %w", name, ctx.Err())
		}
	}
}

func (t *Transport) tryReach(name string, waited *wake.Deadlines) (*Session, <-chan struct{}, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.find(name)
	if t.closed {
		return nil, nil, errClosed
	}
	if err := p.Check(); err != nil && len(p.sessions) == 0 {
		return nil, nil, err
	}
	t.want(p)
	switch s := t.best(p); {
	case s != nil:
		return s, nil, nil
	case !waited.Passed(reachTimeout) && (!p.lost || !waited.Passed(lostReachTimeout)):
		return nil, p.changed.Next(), nil
	case p.mismatch != "":
		return nil, nil, errors.New(p.mismatch)
	}
	return nil, nil, fmt.Errorf("node %s is unreachable", name)
}

func (s *Session) call(ctx context.Context, method string, request []byte) ([]byte, error) {
	replied := make(chan reply, 1)
	s.mu.Lock()
	s.lastCall++
	id := s.lastCall
	s.calls[id] = replied
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, id)
	}()
	if !s.send(newFrame(frameRequest, func(w *wire.Writer) {
		w.Uint(id)
		w.Text(method)
		w.Data = append(w.Data, request...)
	})) {
		return nil, fmt.Errorf("too much is waiting to be sent to node %s", s.peer.name)
	}
	var r reply
	select {
	case r = <-replied:
	case <-ctx.Done():
		s.send(newFrame(frameCancel, func(w *wire.Writer) { w.Uint(id) }))
		return nil, fmt.Errorf("node %s did not answer: %w", s.peer.name, ctx.Err())
	case <-s.ctx.Done():
		if len(replied) == 0 {
			return nil, fmt.Errorf("the connection to node %s was lost: %s", s.peer.name, context.Cause(s.ctx).Error())
		}
		r = <-replied
	}
	if r.failed {
		return nil, errors.New(string(r.payload))
	}
	return r.payload, nil
}

func (t *Transport) serve(ctx context.Context, from, method string, request []byte) ([]byte, error) {
	t.mu.Lock()
	handle, ok := t.methods[method]
	t.mu.Unlock()
	if !ok {
		return nil, fmt.Errorf("node %s does not serve %q: it may run an older Weir", t.id.Name(), method)
	}
	payload, err := handle(ctx, from, request)
	if len(payload) > maxPayload {
		return nil, tooLarge(method, payload)
	}
	return payload, err
}

func (s *Session) receiveRequest(r *wire.Reader) {
	id, method := r.Uint(), r.Text()
	if r.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.serving) >= maxServing || s.serving[id] != nil {
		s.reply(id, nil, fmt.Errorf("node %s is serving too many calls", s.t.id.Name()))
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.serving[id] = cancel
	request := r.Data
	s.t.workers.Go(func() {
		defer cancel()
		payload, err := s.t.serve(ctx, s.peer.name, method, request)
		s.reply(id, payload, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.serving, id)
	})
}

func (s *Session) reply(id uint64, payload []byte, err error) {
	if err != nil {
		payload = []byte(err.Error())
	}
	var w wire.Writer
	w.Uint(id)
	w.Bool(err != nil)
	if !s.send(frame{kind: frameReply, body: append(w.Data, payload...), quiet: true}) && !s.out.isFinished() {
		s.close(errors.New("it does not read its replies")) // or it would wait for this one for ever
	}
}

func (s *Session) receiveReply(r *wire.Reader) {
	id, failed := r.Uint(), r.Bool()
	s.mu.Lock()
	defer s.mu.Unlock()
	if replied := s.calls[id]; replied != nil && r.Err() == nil {
		delete(s.calls, id)
		replied <- reply{failed, r.Data}
	}
}

func (s *Session) receiveCancel(r *wire.Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.serving[r.Uint()]; cancel != nil {
		cancel()
	}
}
