package membership

import (
	"context"
	"errors"
	"net"

	"github.com/weirstream/weir/internal/wire"
)

const (
	maxStreams = 1024 // on one session
	// streamBacklog holds a full window of pieces and more. A stream that falls further behind is closed.
	streamBacklog = 2 * maxWindow
)

const (
	streamOpen = iota + 1
	streamBytes
	streamClose
)

// stream is a connection inside a session. With a far end, the session's peer relays it there, and it carries a
// session of its own. Without, it carries one of memberlist's exchanges.
type stream struct {
	far      string
	arriving chan []byte // nil ends it
	close    context.CancelFunc
}

type streamPart struct {
	far  string
	id   uint64
	step byte
	data []byte
}

func (p streamPart) frame(kind frameKind) frame {
	return newFrame(kind, func(w *wire.Writer) {
		w.Text(p.far)
		w.Uint(p.id)
		w.Byte(p.step)
		w.Data = append(w.Data, p.data...)
	})
}

func readStreamPart(r *wire.Reader) streamPart {
	part := streamPart{far: r.Text(), id: r.Uint(), step: r.Byte()}
	part.data = r.Data
	return part
}

func (s *session) sendPart(part streamPart) bool {
	if part.far != "" {
		return s.send(part.frame(frameRelay))
	}
	return s.send(part.frame(frameStream))
}

func (s *session) openStream(far string) (net.Conn, error) {
	id := newUnique()
	conn := s.addStream(far, id)
	if conn == nil {
		return nil, errors.New("the connection takes no more streams")
	}
	s.sendPart(streamPart{far: far, id: id, step: streamOpen})
	return conn, nil
}

// addStream returns the local end of a new stream, or nil if there can be no more.
func (s *session) addStream(far string, id uint64) net.Conn {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.m.closed || len(s.streams) >= maxStreams || s.streams[id] != nil {
		return nil
	}
	local, inner := net.Pipe()
	ctx, cancel := context.WithCancel(s.ctx)
	context.AfterFunc(ctx, func() { inner.Close() })
	st := &stream{far: far, arriving: make(chan []byte, streamBacklog), close: cancel}
	s.streams[id] = st
	s.m.workers.Go(func() { st.feed(ctx, inner) })
	s.m.workers.Go(func() {
		defer cancel()
		buffer := make([]byte, 8<<10)
		for {
			n, err := inner.Read(buffer)
			if err != nil || !s.sendPart(streamPart{far, id, streamBytes, buffer[:n]}) {
				break
			}
		}
		s.sendPart(streamPart{far: far, id: id, step: streamClose})
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.streams, id)
	})
	return local
}

func (st *stream) feed(ctx context.Context, inner net.Conn) {
	defer st.close()
	for {
		select {
		case <-ctx.Done():
			return
		case data := <-st.arriving:
			if data == nil {
				return
			}
			if _, err := inner.Write(data); err != nil {
				return
			}
		}
	}
}

func (s *session) receiveStream(r *wire.Reader) {
	part := readStreamPart(r)
	if r.Err() != nil {
		return
	}
	taken := false
	if part.step == streamOpen {
		taken = s.acceptStream(part)
	} else if st := s.findStream(part); st != nil {
		if part.step == streamClose {
			part.data = nil
		}
		select {
		case st.arriving <- part.data:
			taken = true
		default:
			st.close()
		}
	}
	if !taken && part.step != streamClose {
		s.sendPart(streamPart{far: part.far, id: part.id, step: streamClose})
	}
}

// findStream looks in all the peer's sessions, because a relay answers on whichever it likes best.
func (s *session) findStream(part streamPart) *stream {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	for _, via := range s.peer.sessions {
		via.mu.Lock()
		st := via.streams[part.id]
		via.mu.Unlock()
		if st != nil && st.far == part.far {
			return st
		}
	}
	return nil
}

func (s *session) acceptStream(part streamPart) bool {
	conn := s.addStream(part.far, part.id)
	switch {
	case conn == nil:
		return false
	case part.far == "":
		s.m.gossip.accept(conn)
	default:
		s.m.workers.Go(func() { s.m.accept(conn, s.peer.name) })
	}
	return true
}
