package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const (
	// How long a call waits for a session, to a member that is alive and to one that is not.
	reachTimeout     = 15 * time.Second
	lostReachTimeout = 2 * time.Second

	maxServing = 1024 // calls at once on one session
)

type reply struct {
	failed  bool
	payload []byte // or the error's text
}

// Call runs a method on a node, at most once, and returns its reply or its error's text.
func (m *Membership) Call(ctx context.Context, to, method string, request []byte) ([]byte, error) {
	if len(request) > maxPayload {
		return nil, tooLarge(method, request)
	}
	if to == m.id.Name() {
		return m.serve(ctx, to, method, request)
	}
	s, err := m.reach(ctx, to)
	if err != nil {
		return nil, err
	}
	return s.call(ctx, method, request)
}

func tooLarge(method string, payload []byte) error {
	return fmt.Errorf("a message of %s takes %d bytes, and the most is %d", method, len(payload), maxPayload)
}

// reach waits for a session to a node.
func (m *Membership) reach(ctx context.Context, name string) (*session, error) {
	began := m.now()
	for {
		s, event, err := m.tryReach(name, m.now()-began)
		if s != nil || err != nil {
			return s, err
		}
		if !await(ctx, event, tick) {
			return nil, fmt.Errorf("node %s was not reached: %w", name, ctx.Err())
		}
	}
}

func (m *Membership) tryReach(name string, waited time.Duration) (*session, <-chan struct{}, error) {
	m.refresh()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[name]
	switch {
	case m.closed:
		return nil, nil, errClosed
	case p == nil || !p.listed() && len(p.sessions) == 0:
		return nil, nil, unknownNode(name)
	case p.member.Revoked:
		return nil, nil, revokedNode(name)
	}
	m.want(p)
	if s := m.best(p); s != nil {
		return s, nil, nil
	}
	if waited >= reachTimeout || p.state != Alive && waited >= lostReachTimeout {
		return nil, nil, fmt.Errorf("node %s is unreachable", name)
	}
	return nil, p.watch(), nil
}

func (s *session) call(ctx context.Context, method string, request []byte) ([]byte, error) {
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

func (m *Membership) serve(ctx context.Context, from, method string, request []byte) ([]byte, error) {
	handle, ok := m.handlers.calls.get(m, method)
	if !ok {
		return nil, fmt.Errorf("node %s does not serve %q: it may run an older Weir", m.id.Name(), method)
	}
	payload, err := handle(ctx, from, request)
	if len(payload) > maxPayload {
		return nil, tooLarge(method, payload)
	}
	return payload, err
}

func (s *session) receiveRequest(r *wire.Reader) {
	id, method := r.Uint(), r.Text()
	if r.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.serving) >= maxServing || s.serving[id] != nil {
		s.reply(id, nil, fmt.Errorf("node %s is serving too many calls", s.m.id.Name()))
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.serving[id] = cancel
	request := r.Data
	s.m.workers.Go(func() {
		defer cancel()
		payload, err := s.m.serve(ctx, s.peer.name, method, request)
		s.reply(id, payload, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.serving, id)
	})
}

func (s *session) reply(id uint64, payload []byte, err error) {
	if err != nil {
		payload = []byte(err.Error())
	}
	if !s.send(newFrame(frameReply, func(w *wire.Writer) {
		w.Uint(id)
		w.Bool(err != nil)
		w.Data = append(w.Data, payload...)
	})) && !s.out.isFinished() {
		s.close(errors.New("it does not read its replies")) // or it would wait for this one for ever
	}
}

func (s *session) receiveReply(r *wire.Reader) {
	id, failed := r.Uint(), r.Bool()
	s.mu.Lock()
	defer s.mu.Unlock()
	if replied := s.calls[id]; replied != nil && r.Err() == nil {
		delete(s.calls, id)
		replied <- reply{failed, r.Data}
	}
}

func (s *session) receiveCancel(r *wire.Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.serving[r.Uint()]; cancel != nil {
		cancel()
	}
}
