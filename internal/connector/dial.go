package connector

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

var errSilent = errors.New("the server does not answer")

// dialer makes connections to a server that is pinged. They fail when no byte has come for a while, so a long message
// on a slow link counts as a sign of life. Until the dialer is released, they are also closed when its context ends.
type dialer struct {
	ctx      context.Context
	conns    []net.Conn
	stops    []func() bool
	patience time.Duration
	// silence is how long that while is, in nanoseconds.
	silence atomic.Int64
}

func newDialer(ctx context.Context, host *Host) *dialer {
	d := &dialer{ctx: ctx, patience: host.patience()}
	d.allow(0)
	return d
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: d.patience}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.conns, d.stops = append(d.conns, conn), append(d.stops, context.AfterFunc(d.ctx, func() { conn.Close() }))
	return watchedConn{conn, d}, nil
}

func (d *dialer) allowed() time.Duration { return time.Duration(d.silence.Load()) }

// allow adds the time that an upload may take.
func (d *dialer) allow(uploadBytes int) {
	d.silence.Store(int64(d.patience*3/2 + uploadTime(uploadBytes)))
}

// uploadTime is how long some bytes may take on a slow link. A server has nothing to say until it has all of them, and
// the system's buffers hide how far they have got.
func uploadTime(bytes int) time.Duration {
	const slowestBytesPerSecond = 4 << 10
	return time.Duration(bytes) * time.Second / slowestBytesPerSecond
}

func (d *dialer) release() {
	for _, stop := range d.stops {
		stop()
	}
}

// hangUp also ends a write that is stuck.
func (d *dialer) hangUp() {
	for _, conn := range d.conns {
		conn.Close()
	}
}

type watchedConn struct {
	net.Conn
	dialer *dialer
}

func (c watchedConn) Read(data []byte) (int, error) {
	// The silence that is allowed may grow meanwhile.
	for began := time.Now(); time.Since(began) < c.dialer.allowed(); {
		_ = c.SetReadDeadline(began.Add(c.dialer.allowed())) // it fails only where Read does
		if n, err := c.Conn.Read(data); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errSilent
}
