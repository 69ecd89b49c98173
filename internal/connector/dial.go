package connector

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

var ErrSilent = errors.New("the server does not answer")

// Dialer makes connections to a server that is pinged. They fail when no byte has come for a while, so a long message
// on a slow link counts as a sign of life. Until the dialer is released, they are also closed when its context ends.
type Dialer struct {
	Patience time.Duration
	// Release lets the connections outlast the context. HangUp closes them, which also ends a write that is stuck.
	Release func() bool
	HangUp  context.CancelFunc

	ctx context.Context
	// silence is how long that while is, in nanoseconds.
	silence atomic.Int64
}

// NewDialer returns a dialer with the host's patience.
func NewDialer(ctx context.Context, host *Host) *Dialer {
	d := &Dialer{Patience: host.Timeout()}
	d.ctx, d.HangUp = context.WithCancel(context.WithoutCancel(ctx))
	d.Release = context.AfterFunc(ctx, d.HangUp)
	d.Allow(0)
	return d
}

func (d *Dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: d.Patience}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { conn.Close() })
	return watchedConn{conn, d}, nil
}

// Allowed is how long a connection may be silent.
func (d *Dialer) Allowed() time.Duration { return time.Duration(d.silence.Load()) }

// Allow adds the time that an upload may take.
func (d *Dialer) Allow(uploadBytes int) {
	d.silence.Store(int64(d.Patience*3/2 + UploadTime(uploadBytes)))
}

// UploadTime is how long some bytes may take on a slow link. A server has nothing to say until it has all of them, and
// the system's buffers hide how far they have got.
func UploadTime(bytes int) time.Duration {
	const slowestBytesPerSecond = 4 << 10
	return time.Duration(bytes) * time.Second / slowestBytesPerSecond
}

type watchedConn struct {
	net.Conn
	dialer *Dialer
}

func (c watchedConn) Read(data []byte) (int, error) {
	// The silence that is allowed may grow meanwhile. It is counted in steps, so that a pause of this process, in which no
	// ping went out, is not held against the server.
	step := c.dialer.Patience / 2
	for waited := time.Duration(0); waited < c.dialer.Allowed(); waited += step {
		_ = c.SetReadDeadline(time.Now().Add(min(step, c.dialer.Allowed()-waited))) // it fails only where Read does
		if n, err := c.Conn.Read(data); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, ErrSilent
}
