package link

import (
	"bytes"
	"context"
	"net"

	"github.com/weirstream/weir/internal/overlay/network"
)

// tunnelWeight puts a tunnel, which carries control messages, ahead of any query's data.
const tunnelWeight = 1e4

// DialTunnel returns a byte stream to a peer through a relay, and never directly. It lets the transport run a session
// with a peer that it cannot dial. A tunnel's bytes count as no query's.
func (e *Endpoint) DialTunnel(peer string) net.Conn {
	return &tunnel{conn: e.dial(peer, Options{}, true)}
}

type tunnel struct {
	network.NoDeadlines
	conn   *Conn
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

func (t *tunnel) LocalAddr() net.Addr  { return nodeAddr(t.conn.endpoint.core.self) }
func (t *tunnel) RemoteAddr() net.Addr { return nodeAddr(t.conn.Peer()) }

type nodeAddr string

func (a nodeAddr) Network() string { return "tunnel" }
func (a nodeAddr) String() string  { return string(a) }
