package emulate

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/weirstream/weir/internal/overlay/network"
	"github.com/weirstream/weir/internal/wake"
)

const (
	sendBuffer     = 64 << 10 // bytes that may wait for a thin or cut link before Write blocks
	receiveBuffer  = 4 << 20  // bytes that may be in flight or unread
	smallestPiece  = 1460
	largestPiece   = 64 << 10
	retransmitWait = 200 * time.Millisecond // what a loss costs a stream, beyond a round trip
)

// piece is some of a stream's bytes. With none, it is the stream's end.
type piece struct {
	data    []byte
	arrives time.Time
}

// pipe is one direction of a connection.
type pipe struct {
	route, back *route
	pieces      []piece // in flight or unread
	held        []piece // waiting for a cut to heal
	size        int     // of both
	heldSize    int
	abandoned   bool      // the reader has gone
	resetAt     time.Time // when the writer learns so
	readable    wake.Event
	writable    wake.Event
	reverse     *pipe
}

func (p *pipe) push(now time.Time, data []byte) {
	switch {
	case !p.route.open():
		p.held = append(p.held, piece{data: data})
		p.size, p.heldSize = p.size+len(data), p.heldSize+len(data)
	case p.abandoned:
		if p.resetAt.IsZero() {
			p.resetAt = p.route.carry(now, len(data)).Add(p.back.RTT / 2)
			p.reverse.readable.Fire()
		}
	default:
		arrives := p.route.carry(now, len(data))
		for tries := 0; tries < 10 && p.route.loses(); tries++ {
			arrives = arrives.Add(p.route.RTT + retransmitWait)
		}
		if len(p.pieces) == 0 {
			p.readable.Fire()
		} else {
			arrives = later(arrives, p.pieces[len(p.pieces)-1].arrives)
		}
		p.pieces = append(p.pieces, piece{data, arrives})
		p.size += len(data)
	}
}

// hold takes back all that has not yet arrived.
func (p *pipe) hold(now time.Time) {
	first := slices.IndexFunc(p.pieces, func(c piece) bool { return c.arrives.After(now) })
	if first < 0 {
		return
	}
	for _, c := range p.pieces[first:] {
		p.heldSize += len(c.data)
	}
	p.pieces, p.held = p.pieces[:first], slices.Concat(p.pieces[first:], p.held)
}

func (p *pipe) dropHeld() []piece {
	held := p.held
	p.size, p.held, p.heldSize = p.size-p.heldSize, nil, 0
	return held
}

func (p *pipe) review(now time.Time) {
	if !p.route.open() {
		p.hold(now)
		return
	}
	for _, c := range p.dropHeld() {
		p.push(now, c.data)
	}
	p.writable.Fire()
	p.reverse.readable.Fire()
}

func (p *pipe) isReset(now time.Time) bool { return passed(p.resetAt, now) && p.back.open() }

// take copies out what has arrived.
func (p *pipe) take(now time.Time, b []byte) (n int) {
	for n < len(b) && len(p.pieces) > 0 && p.pieces[0].data != nil && passed(p.pieces[0].arrives, now) {
		head := &p.pieces[0]
		copied := copy(b[n:], head.data)
		n += copied
		if head.data = head.data[copied:]; len(head.data) == 0 {
			head.data, p.pieces = nil, p.pieces[1:]
		}
	}
	p.size -= n
	return n
}

// conn is one end of an emulated TCP connection.
type conn struct {
	network.NoDeadlines
	host, peer *host
	in, out    *pipe
	closed     bool
}

func connect(a, b *host) (*conn, *conn) {
	there, back := a.net.route(a, b), a.net.route(b, a)
	ab, ba := &pipe{route: there, back: back}, &pipe{route: back, back: there}
	ab.reverse, ba.reverse = ba, ab
	ours, theirs := &conn{host: a, peer: b, in: ba, out: ab}, &conn{host: b, peer: a, in: ab, out: ba}
	a.conns[ours], b.conns[theirs] = struct{}{}, struct{}{}
	return ours, theirs
}

func (c *conn) Read(b []byte) (int, error) {
	n := c.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for !c.closed {
		now := time.Now()
		if read := c.in.take(now, b); read > 0 || len(b) == 0 {
			c.in.writable.Fire()
			return read, nil
		}
		var next time.Time
		switch {
		case len(c.in.pieces) > 0:
			if next = c.in.pieces[0].arrives; passed(next, now) {
				return 0, io.EOF
			}
		case c.out.isReset(now):
			return 0, syscall.ECONNRESET
		case c.out.resetAt.After(now):
			next = c.out.resetAt
		}
		n.wait(context.Background(), &c.in.readable, next)
	}
	return 0, net.ErrClosed
}

func (c *conn) Write(b []byte) (written int, err error) {
	n, out := c.host.net, c.out
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		now, rate := time.Now(), out.route.rate()
		excess := out.route.backlog(now) - timeToSend(sendBuffer, rate)
		switch {
		case c.closed:
			return written, net.ErrClosed
		case out.isReset(now):
			return written, syscall.ECONNRESET
		case written == len(b):
			return written, nil
		case out.size >= receiveBuffer || out.heldSize >= sendBuffer:
			n.wait(context.Background(), &out.writable, time.Time{})
		case excess > 0:
			n.wait(context.Background(), &out.writable, now.Add(excess))
		default:
			// Pieces of about 10 ms, so that a long write arrives bit by bit.
			size := min(len(b)-written, int(min(max(rate/100, smallestPiece), largestPiece)))
			out.push(now, bytes.Clone(b[written:written+size]))
			written += size
		}
	}
}

func (c *conn) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if !c.closed {
		c.out.push(time.Now(), nil)
		c.release()
	}
	return nil
}

// release frees this end. Whatever reaches it from now on is answered with a reset.
func (c *conn) release() {
	now := time.Now()
	c.closed, c.in.abandoned = true, true
	delete(c.host.conns, c)
	c.in.hold(now)
	c.in.pieces, c.in.size = nil, c.in.heldSize
	c.in.review(now)
	c.in.readable.Fire()
	c.out.writable.Fire()
}

func (c *conn) LocalAddr() net.Addr  { return &net.TCPAddr{IP: c.host.ip.AsSlice()} }
func (c *conn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: c.peer.ip.AsSlice()} }
