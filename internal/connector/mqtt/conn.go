package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/connector"
)

// connection is one connection to a broker. It uses Paho's packets but not its two clients: they take an answer that
// waits behind a long message for a dead connection, and cannot say when the broker last answered.
type connection struct {
	url     string
	version version
	// accepted is the broker's answer to CONNECT, with its limits.
	accepted *packets.Connack
	secrets  *connector.Secrets
	dialer   *connector.Dialer
	socket   io.ReadWriteCloser
	in       *bufio.Reader
	writing  sync.Mutex

	// ctx ends when the connection does, and closed is closed when nothing more comes from it.
	ctx     context.Context
	end     context.CancelCauseFunc
	closed  chan struct{}
	workers sync.WaitGroup

	// Pings are answered in order. Of those under way, the one numbered timed was sent at timedAt.
	mu                  sync.Mutex
	pings, pongs, timed int
	timedAt             time.Time
}

// pong is the answer to a ping.
type pong struct {
	packets.Pingresp
	sentAt time.Time
}

// login says which session to connect to.
type login struct {
	clientID string
	// lasting resumes the session. Otherwise it is wiped, and the broker keeps nothing afterwards.
	lasting bool
	// newest is the first version to try.
	newest version
}

// connect logs in with the newest version that the broker speaks. The caller must call start, and at last close.
func (b *broker) connect(ctx context.Context, host *connector.Host, login login) (*connection, error) {
	secrets, err := b.Fetch(host)
	if err != nil {
		return nil, err
	}
	c := &connection{url: b.url, version: login.newest, secrets: secrets, dialer: connector.NewDialer(ctx, host), closed: make(chan struct{})}
	defer c.dialer.Release()
	for hungUp := false; ; {
		if c.socket, err = b.dial(c.dialer, host, secrets.Tls); err != nil {
			break
		}
		c.in = bufio.NewReaderSize(c.socket, 32<<10)
		if c.accepted, err = c.logIn(b.Username, login); err == nil {
			c.ctx, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
			return c, nil
		}
		c.socket.Close()
		// Some brokers hang up on a version that they do not know. Once may be chance, and 3.1.1 hides refusals.
		_, broken := errors.AsType[lostError](err)
		if c.version != mqtt5 || errors.Is(err, connector.ErrSilent) || !broken && !errors.Is(err, errVersion) {
			break
		} else if !broken || hungUp {
			c.version = mqtt311
		}
		hungUp = true
	}
	return nil, secrets.Scrub(fmt.Errorf("connect to %s: %w", b.url, err))
}

// lostError is a failure of the byte stream.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func (c *connection) logIn(username string, login login) (*packets.Connack, error) {
	request := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: byte(c.version), ClientID: login.clientID, CleanStart: !login.lasting,
		KeepAlive: uint16(connector.Patience / time.Second), Properties: &packets.Properties{},
		UsernameFlag: username != "", Username: username, PasswordFlag: c.secrets.Password != "", Password: []byte(c.secrets.Password),
	}
	if login.lasting {
		// The messages under way share one write to disk, and are those that a crash can repeat.
		request.Properties.ReceiveMaximum = new(uint16(1000))
		request.Properties.SessionExpiryInterval = new(uint32(math.MaxUint32)) // never
	}
	err := c.write(request)
	if err == nil {
		_, err = c.in.Peek(1)
	}
	if err != nil {
		return nil, lostError{err}
	}
	return c.version.readConnack(c.in)
}

// start passes what comes to handle, on one goroutine. It pings to keep the connection, and whenever it is asked.
func (c *connection) start(handle func(packets.Packet), asked <-chan struct{}) {
	c.workers.Go(func() {
		defer close(c.closed)
		defer c.socket.Close()
		c.fail(c.receive(handle))
	})
	c.workers.Go(func() {
		every := c.dialer.Patience / 2
		if seconds := c.accepted.Properties.ServerKeepAlive; seconds != nil && *seconds > 0 {
			every = min(every, time.Duration(*seconds)*time.Second/2)
		}
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.ping(true)
			case <-asked:
				c.ping(false)
			case <-c.ctx.Done():
				return
			}
		}
	})
	// The last acknowledgements may still be sent, but a write that is stuck must end.
	c.workers.Go(func() {
		<-c.ctx.Done()
		c.hangUpWithin(2 * time.Second)
	})
}

func (c *connection) receive(handle func(packets.Packet)) error {
	for {
		packet, err := c.version.read(c.in)
		if err != nil {
			return err
		}
		switch p := packet.(type) {
		case *packets.Disconnect:
			return fmt.Errorf("the broker has ended it: %s", reason(p.ReasonCode, p.Properties))
		case *packets.Pingresp:
			c.mu.Lock()
			c.pongs++
			timed, at := c.pongs == c.timed, c.timedAt
			c.mu.Unlock()
			if timed {
				handle(&pong{sentAt: at})
			}
		default:
			handle(packet)
		}
	}
}

func (c *connection) fail(err error) {
	c.end(fmt.Errorf("the connection to %s was lost: %w", c.url, err))
}

// ping brings a pong, unless one is awaited already. It then sends nothing, except to keep the connection alive:
// the broker must hear from a client that is slow to read, too.
func (c *connection) ping(keepAlive bool) {
	c.mu.Lock()
	awaited := c.pongs < c.timed
	if awaited && !keepAlive {
		c.mu.Unlock()
		return
	}
	c.pings++
	if !awaited {
		c.timed, c.timedAt = c.pings, time.Now()
	}
	c.mu.Unlock()
	c.send(&packets.Pingreq{})
}

// send writes packets. A failure ends the connection.
func (c *connection) send(list ...packets.Packet) {
	if err := c.write(list...); err != nil {
		// What the broker said before it hung up tells more.
		c.hangUpWithin(250 * time.Millisecond)
		c.fail(err)
	}
}

func (c *connection) write(list ...packets.Packet) error {
	var data bytes.Buffer
	for _, packet := range list {
		if err := c.version.write(&data, packet); err != nil {
			return err
		}
	}
	if data.Len() == 0 {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.socket.Write(data.Bytes())
	return err
}

func (c *connection) hangUpWithin(grace time.Duration) {
	select {
	case <-c.closed:
	case <-time.After(grace):
		c.socket.Close()
	}
}

// Close lets the broker hang up first. A socket that is closed with data unread is reset, and the last
// acknowledgements can be lost with it.
func (c *connection) Close() {
	c.end(nil)
	c.send(&packets.Disconnect{})
	c.hangUpWithin(250 * time.Millisecond)
	c.workers.Wait()
}
