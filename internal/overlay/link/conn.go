package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/wake"
)

// ErrClosed is wrapped, with the reason, in the error of a Conn that has ended.
var ErrClosed = errors.New("link closed")

// Options say how one end of a Conn sends.
type Options struct {
	Query    string                 // names its bytes in Traffic
	Weight   float64                // its claim on a full link; 1 if zero
	MayRelay func(node string) bool // nil allows any relay. It runs often, under the endpoint's lock
}

// Conn is a reliable, ordered channel of messages in both directions. It outlives broken connections and partitions,
// and ends only by Close, or when the peer has restarted. It is safe for concurrent use.
type Conn struct {
	endpoint *Endpoint
	stream   *stream
}

// ConnStats describes one end of a Conn.
type ConnStats struct {
	Sent, Received int64         // bytes of the messages given to Send, and returned by Receive
	Unacked        int64         // bytes sent that have not reached the peer's node
	Unread         int64         // bytes that have, but that Receive had not returned there when it last said
	Rate           float64       // bytes a second reaching the peer
	Relays         []string      // those that carry its data now
	Stalled        time.Duration // for how long nothing has got through, though data or the dial is waiting
	Outbid         bool          // all that it waits for is its turn on a working link
	Seeking        bool          // a relay that was just tried may yet answer
	Spilling       bool          // a path is being passed over as too thin, which is tested afresh now and then
	Spare          bool          // a relay that has answered has room for more
	RoundTrip      time.Duration // of its longest path in use, on this machine as busy as it is, without queues
	Paths          []string      // the neighbours that it can send through now: the peer itself, or relays
}

// Peer is the node at the other end.
func (c *Conn) Peer() string { return c.stream.peer }

// ID tells Conns apart, and is the same at both ends.
func (c *Conn) ID() uint32 { return uint32(c.stream.id) }

// Configure replaces the options. An accepted Conn starts with none.
func (c *Conn) Configure(o Options) { c.endpoint.step(func(time.Time) { c.stream.options = o }) }

// Send queues a message, which the caller must not touch again. It blocks while the Conn's small buffer is full.
func (c *Conn) Send(ctx context.Context, message []byte) error { return c.SendWithin(ctx, message, 0) }

// SendWithin is Send for a small message that is in no hurry, such as a release. It leaves with the next write to the
// peer, of any Conn, or after wait, and its acknowledgement costs no packet either. Order is kept.
// Through a relay it leaves at once.
func (c *Conn) SendWithin(ctx context.Context, message []byte, wait time.Duration) error {
	if len(message) > maxMessage {
		return fmt.Errorf("a message of %d bytes is over a link's limit of %d", len(message), maxMessage)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s := c.stream
	return c.await(ctx, s.writable, func(now time.Time) bool {
		if s.err != nil || !s.hasRoom(now) {
			return false
		}
		c.endpoint.core.write(now, s, message, wait)
		return true
	})
}

// Receive returns the next message. Not calling it pushes back on the sender.
// When the peer closes the Conn, it first returns the messages that had arrived.
func (c *Conn) Receive(ctx context.Context) (message []byte, err error) {
	s := c.stream
	err = c.await(ctx, s.readable, func(now time.Time) bool {
		if len(s.in.messages) == 0 {
			return false
		}
		message = c.endpoint.core.read(now, s)
		return true
	})
	return message, err
}

// await tries something under the lock until it succeeds, the Conn ends or ctx does.
func (c *Conn) await(ctx context.Context, changed wake.Signal, try func(now time.Time) bool) error {
	e, s := c.endpoint, c.stream
	for woken := false; ; woken = true {
		e.mu.Lock()
		now := time.Now()
		done, err := try(now), s.err
		if done && s.twin == nil && !e.closed {
			e.advance(now)
		}
		e.mu.Unlock()
		if done {
			if woken {
				changed.Fire() // another goroutine may be waiting too
			}
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-s.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close ends the Conn, and drops what has not been sent. Send and Receive then fail with the reason, at both ends.
func (c *Conn) Close(reason string) {
	e, s := c.endpoint, c.stream
	e.step(func(now time.Time) {
		e.core.close(now, s, reason)
		s.in = inbox{}
		delete(e.local, s)
		delete(e.local, s.twin)
	})
}

// Stats describes the Conn now.
func (c *Conn) Stats() ConnStats {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	now, s := time.Now(), c.stream
	stats := ConnStats{
		Sent: s.sent, Received: s.received, Rate: s.delivered.Rate(now), Seeking: s.seeking(now),
		Unacked: int64(s.out.written - s.out.arrived), Unread: int64(s.out.arrived - s.out.read),
	}
	if s.twin != nil {
		stats.Unread = int64(s.twin.in.waiting)
	}
	if s.waiting() {
		stats.Stalled = now.Sub(s.movedAt)
	}
	for _, p := range s.paths {
		if !p.live() || !s.mayUse(p) {
			continue
		}
		stats.Spilling = stats.Spilling || now.Before(p.spillUntil)
		stats.Spare = stats.Spare || p.relayed && s.clear(now, p) && p.roomy(now)
		stats.Outbid = stats.Outbid || s.active && p.window.inFlight == 0 && !p.hop.window.silent(now, p.hop.window.patience())
		// An idle relay is not timed again, and its last round trip may have spanned an outage.
		if len(stats.Paths) == 0 || p.pace.Rate(now) >= 1 {
			stats.RoundTrip = max(stats.RoundTrip, max(p.window.base, p.hop.window.base)+p.hop.window.noise)
		}
		stats.Paths = append(stats.Paths, p.hop.name)
		if p.relayed && (p.pace.Rate(now) >= 1 || !s.paths[0].live() && len(stats.Relays) == 0) {
			stats.Relays = append(stats.Relays, p.hop.name)
		}
	}
	return stats
}
