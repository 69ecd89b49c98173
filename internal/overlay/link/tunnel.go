package link

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"time"
)

// tunnelWeight puts a tunnel, which carries control messages, ahead of any query's data.
const tunnelWeight = 1e4

// DialTunnel returns a byte stream to a peer through any of the given relays, and never directly. It lets the transport
// run a session with a peer that it cannot dial. A tunnel has no deadlines, and its bytes count as no query's.
func (e *Endpoint) DialTunnel(peer string, relays []string) net.Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, c := time.Now(), &e.core
	s := c.add(now, streamKey{peer, rand.Uint64()}, Options{Weight: tunnelWeight})
	s.tunnel, s.relays, s.unconfirmed = true, relays, true
	if e.closed {
		s.end(now, e.stopped())
		return &tunnel{conn: Conn{e, s}}
	}
	c.pathThrough(s, relays[0]).down = len(relays) > 1 // with no choice to make, bytes need not wait for a probe
	c.tend(now, s)
	e.advance(now)
	return &tunnel{conn: Conn{e, s}}
}

type tunnel struct {
	conn   Conn
	unread []byte
}

func (t *tunnel) Read(b []byte) (n int, err error) {
	for len(t.unread) == 0 && err == nil {
		t.unread, err = t.conn.Receive(context.Background())
	}
	n = copy(b, t.unread)
	t.unread = t.unread[n:]
	return n, err
}

func (t *tunnel) Write(b []byte) (int, error) {
	if err := t.conn.Send(context.Background(), bytes.Clone(b)); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (t *tunnel) Close() error {
	t.conn.Close("the tunnel was closed")
	return nil
}

func (t *tunnel) LocalAddr() net.Addr              { return nodeAddr(t.conn.endpoint.core.self) }
func (t *tunnel) RemoteAddr() net.Addr             { return nodeAddr(t.conn.Peer()) }
func (t *tunnel) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (t *tunnel) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (t *tunnel) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

type nodeAddr string

func (a nodeAddr) Network() string { return "tunnel" }
func (a nodeAddr) String() string  { return string(a) }
