package transport

import (
	"net"
	"sync/atomic"
)

type traffic struct{ sent, received atomic.Int64 }

// meter counts the bytes under TLS.
type meter struct {
	net.Conn
	total    *traffic
	moved    atomic.Int64
	progress func() // after each read; set between the handshake and the session's first
}

// meter counts a socket's bytes as the node's traffic. A tunnel's are counted by the socket that carries them.
func (t *Transport) meter(conn net.Conn, by route) *meter {
	metered := &meter{Conn: conn, total: &t.traffic, progress: func() {}}
	if by == relayed {
		metered.total = new(traffic)
	}
	return metered
}

func (c *meter) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		c.total.received.Add(int64(n))
		c.moved.Add(int64(n))
		c.progress()
	}
	return n, err
}

func (c *meter) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	c.total.sent.Add(int64(n))
	c.moved.Add(int64(n))
	return n, err
}
