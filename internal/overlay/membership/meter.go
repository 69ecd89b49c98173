package membership

import (
	"net"
	"sync/atomic"
	"time"
)

type traffic struct{ sent, received atomic.Int64 }

// stopwatch runs from the first start after each stop.
type stopwatch struct{ since atomic.Int64 }

func (s *stopwatch) start(now instant) { s.since.CompareAndSwap(0, int64(now)) }
func (s *stopwatch) stop()             { s.since.Store(0) }

func (s *stopwatch) elapsed(now instant) time.Duration {
	if since := s.since.Load(); since != 0 {
		return now - instant(since)
	}
	return 0
}

// meter watches the bytes under TLS, where a slow link shows progress long before a whole record has arrived.
type meter struct {
	net.Conn
	m          *Membership
	total      *traffic
	moved      atomic.Int64
	lastRead   atomic.Int64
	unanswered stopwatch // since we sent something, with nothing heard
	unfinished stopwatch // since part of a frame arrived
}

// meter counts a socket's bytes as the node's traffic. A relayed connection is counted by the socket that carries it.
func (m *Membership) meter(conn net.Conn, relay string) *meter {
	metered := &meter{Conn: conn, m: m, total: &m.traffic}
	if relay != "" {
		metered.total = new(traffic)
	}
	return metered
}

func (c *meter) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		now := c.m.now()
		c.total.received.Add(int64(n))
		c.moved.Add(int64(n))
		c.lastRead.Store(int64(now))
		c.unanswered.stop()
		c.unfinished.start(now)
	}
	return n, err
}

func (c *meter) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	c.total.sent.Add(int64(n))
	c.moved.Add(int64(n))
	return n, err
}
