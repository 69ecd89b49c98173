package mesh

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxPublished = 2 * maxFrame
	// Publishing waits while this much has not reached the socket, so that the queue stays in the outbox, in order
	// of priority, and not in NATS.
	maxUnwritten = 32 << 10
	maxUnhandled = 32 << 20
	// linger lets messages that came just before a connection's end pass through NATS.
	linger = 30 * time.Millisecond
)

// subjects are a connection's own: up from the node that dialled, and down to it.
type subjects struct{ up, down string }

// carrier moves a session's messages through NATS. The node that dialled is a client of the other's server, over TLS.
type carrier struct {
	conn     *tls.Conn
	subjects subjects
	ctx      context.Context
	close    context.CancelCauseFunc
	workers  *sync.WaitGroup

	client  *nats.Conn
	sendsOn string
	arrived chan []byte
	first   []byte // taken from arrived already

	mu        sync.Mutex
	outgoing  []byte // what NATS has written for the peer
	unwritten int    // published bytes that have not reached the socket
	filled    signal
	drained   signal
}

// carry starts NATS on a connection whose TLS handshake is done, and closes it on failure.
func (m *Mesh) carry(conn *tls.Conn, dialled bool) (*carrier, error) {
	c := &carrier{conn: conn, subjects: subjectsOf(conn), workers: &m.workers, arrived: make(chan []byte), filled: newSignal(), drained: newSignal()}
	c.ctx, c.close = context.WithCancelCause(m.ctx)
	m.workers.Go(func() { c.end(c.writeOut()) })
	m.workers.Go(func() {
		<-c.ctx.Done()
		conn.NetConn().Close() // unlike the TLS layer's, this never waits for a dead peer
	})
	connect := m.broker.host
	if dialled {
		connect = (*carrier).dial
	}
	if err := connect(c); err != nil {
		c.close(err)
		return nil, err
	}
	return c, nil
}

// subjectsOf gives both ends the same short names, with nothing sent.
func subjectsOf(conn *tls.Conn) subjects {
	name := base64.RawURLEncoding.EncodeToString(sharedSecret(conn, "subjects", 6))
	return subjects{"u" + name, "d" + name}
}

func (c *carrier) dial() error {
	client, err := connectClient(&clientEnd{Conn: c.conn, carrier: c})
	if err != nil {
		return err
	}
	context.AfterFunc(c.ctx, client.Close)
	return c.subscribe(client, c.subjects.down, c.subjects.up)
}

func (c *carrier) subscribe(client *nats.Conn, hearsOn, sendsOn string) error {
	c.client, c.sendsOn = client, sendsOn
	subscription, err := client.Subscribe(hearsOn, func(message *nats.Msg) {
		if dropped, _ := message.Sub.Dropped(); dropped > 0 {
			c.close(errors.New("messages came faster than they were handled"))
			return
		}
		c.hand(message.Data)
	})
	if err != nil {
		return err
	}
	context.AfterFunc(c.ctx, func() { _ = subscription.Unsubscribe() }) // it fails only if the client is closed
	return subscription.SetPendingLimits(maxUnhandled/frameCost, maxUnhandled)
}

func (c *carrier) hand(message []byte) {
	select {
	case c.arrived <- message:
	case <-c.ctx.Done():
	}
}

func (c *carrier) receive() ([]byte, error) {
	if first := c.first; first != nil {
		c.first = nil
		return first, nil
	}
	select {
	case message := <-c.arrived:
		return message, nil
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	}
}

// publish returns once there is room for another message.
func (c *carrier) publish(message []byte) error {
	c.mu.Lock()
	c.unwritten += len(message)
	c.mu.Unlock()
	if err := c.client.Publish(c.sendsOn, message); err != nil {
		return err
	}
	return c.drain(maxUnwritten)
}

func (c *carrier) drain(level int) error {
	for {
		c.mu.Lock()
		unwritten := c.unwritten
		c.mu.Unlock()
		if unwritten <= level {
			return nil
		}
		select {
		case <-c.drained:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

// Write takes NATS's bytes for the peer. It never blocks, so a slow peer holds none of NATS's locks.
func (c *carrier) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.outgoing) > 2*maxPublished {
		return 0, errors.New("the peer does not read")
	}
	c.outgoing = append(c.outgoing, b...)
	c.filled.fire()
	return len(b), nil
}

func (c *carrier) writeOut() error {
	for writing := []byte(nil); ; {
		select {
		case <-c.filled:
		case <-c.ctx.Done():
			return nil
		}
		c.mu.Lock()
		writing, c.outgoing = c.outgoing, writing[:0]
		c.mu.Unlock()
		if _, err := c.conn.Write(writing); err != nil {
			return err
		}
		c.mu.Lock()
		c.unwritten = max(0, c.unwritten-len(writing)) // NATS's headers were never counted in
		c.mu.Unlock()
		c.drained.fire()
	}
}

func (c *carrier) end(cause error) {
	await(c.ctx, nil, linger)
	c.close(cause)
}

// clientEnd is the connection as the NATS client sees it. The client would spend one round trip waiting for the
// server's greeting and another for its first PONG. TLS has settled all that they would say, so both are given here,
// and the client's CONNECT, SUB and first messages travel right behind the handshake.
type clientEnd struct {
	net.Conn
	carrier *carrier
	reads   int
	wrote   bool
	server  *bufio.Reader
}

func (e *clientEnd) InProcessConn() (net.Conn, error) { return e, nil }

func (e *clientEnd) Read(b []byte) (n int, err error) {
	switch e.reads++; e.reads {
	case 1:
		return copy(b, fmt.Sprintf("INFO {\"max_payload\":%d}\r\n", maxPublished)), nil
	case 2:
		return copy(b, "PONG\r\n"), nil
	case 3: // one frame comes before NATS: an acknowledgement, or the reason for a refusal
		var verdict frame
		e.server = bufio.NewReaderSize(e.Conn, 16)
		if verdict, err = readFrame(e.server); err == nil {
			e.carrier.hand(verdict.appendTo(nil))
		}
	}
	if err == nil {
		n, err = e.server.Read(b)
	}
	if err != nil {
		e.carrier.end(err)
	}
	return n, err
}

func (e *clientEnd) Write(b []byte) (int, error) {
	sent := b
	if !e.wrote {
		sent, e.wrote = bytes.TrimSuffix(b, []byte("PING\r\n")), true
	}
	_, err := e.carrier.Write(sent)
	return len(b), err
}

func (e *clientEnd) Close() error {
	e.carrier.close(errors.New("the NATS client closed"))
	return nil
}

func (e *clientEnd) SetDeadline(time.Time) error      { return nil }
func (e *clientEnd) SetReadDeadline(time.Time) error  { return nil }
func (e *clientEnd) SetWriteDeadline(time.Time) error { return nil }
