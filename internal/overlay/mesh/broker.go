package mesh

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// never turns off NATS's own pings and deadlines. Sessions have heartbeats that suit slow and metered links.
const never = 100 * 365 * 24 * time.Hour

// broker is the NATS server that the peers who dial this node are clients of. It has no port and no storage: the mesh
// ends TLS itself, and hands the connection over in process. It starts with the first such peer.
type broker struct {
	starting chan struct{} // a lock
	server   *server.Server
	own      *nats.Conn // this node's client, which alone may use every subject
	ownToken string

	mu       sync.Mutex
	expected map[uint64]subjects // by the server's id for the connection
}

func newBroker() *broker {
	return &broker{starting: make(chan struct{}, 1), ownToken: rand.Text(), expected: map[uint64]subjects{}}
}

// start returns the server and this node's client of it, which it replaces if the server has dropped it.
func (b *broker) start() (_ *server.Server, _ *nats.Conn, err error) {
	b.starting <- struct{}{}
	defer func() { <-b.starting }()
	if b.server == nil {
		b.server, err = server.NewServer(&server.Options{
			DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true, NoHeaderSupport: true,
			CustomClientAuthentication: b, AuthTimeout: handshakeTimeout.Seconds(),
			MaxPayload: maxPublished, PingInterval: never, DisableShortFirstPing: true, WriteDeadline: never,
		})
		if err != nil {
			return nil, nil, err
		}
		b.server.Start()
	}
	if b.own == nil || b.own.IsClosed() {
		b.own, err = connectClient(b.server, nats.Token(b.ownToken))
	}
	return b.server, b.own, err
}

func (b *broker) stop() {
	b.starting <- struct{}{}
	defer func() { <-b.starting }()
	if b.own != nil {
		b.own.Close()
	}
	if b.server != nil {
		b.server.Shutdown()
		b.server.WaitForShutdown()
	}
}

func connectClient(to nats.InProcessConnProvider, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect("", append(options,
		nats.InProcessServer(to), nats.Timeout(handshakeTimeout), nats.NoReconnect(), nats.PingInterval(never), nats.FlusherTimeout(never),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // a carrier notices its own losses
	)...)
}

// Check authenticates a client. A peer gets its own two subjects, so it can neither hear others nor speak as them.
func (b *broker) Check(client server.ClientAuthentication) bool {
	b.mu.Lock()
	own, isPeer := b.expected[client.GetID()]
	b.mu.Unlock()
	if !isPeer {
		return client.GetOpts().Token == b.ownToken
	}
	client.RegisterUser(&server.User{Permissions: &server.Permissions{
		Publish:   &server.SubjectPermission{Allow: []string{own.up}},
		Subscribe: &server.SubjectPermission{Allow: []string{own.down}},
	}})
	return true
}

// host makes the peer at the other end of a carrier a client of the server. It returns once the peer has spoken,
// and so has subscribed.
func (b *broker) host(c *carrier) error {
	embedded, own, err := b.start()
	if err != nil {
		return fmt.Errorf("start the NATS server: %w", err)
	}
	pipe, err := embedded.InProcessConn()
	if err != nil {
		return err
	}
	context.AfterFunc(c.ctx, func() { pipe.Close() })
	fromServer := bufio.NewReaderSize(pipe, 1024)
	id, err := readClientID(fromServer)
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.expected[id] = c.subjects
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.expected, id)
	}()
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTimeout)
	defer cancel()
	if err := c.subscribe(own, c.subjects.up, c.subjects.down); err != nil {
		return err
	}
	if err := own.FlushWithContext(ctx); err != nil {
		return err
	}
	if _, err := c.Write(frame{kind: frameAck}.appendTo(nil)); err != nil { // the verdict
		return err
	}
	c.workers.Go(func() { c.end(pump(c, fromServer)) })
	c.workers.Go(func() { c.end(pump(pipe, c.conn)) })
	select {
	case c.first = <-c.arrived:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// readClientID takes the server's greeting, which the peer does not wait for.
func readClientID(r *bufio.Reader) (uint64, error) {
	line, err := r.ReadString('\n')
	var info struct {
		ClientID uint64 `json:"client_id"`
	}
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(line, "INFO ")), &info)
	}
	if err == nil && info.ClientID == 0 {
		err = errors.New("the NATS server gave no client id")
	}
	return info.ClientID, err
}

// pump copies until there is an error. Its buffer grows only on a busy connection.
func pump(to io.Writer, from io.Reader) error {
	for buffer := make([]byte, 1024); ; {
		n, err := from.Read(buffer)
		if err == nil {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return err
		}
		if n == len(buffer) && n < 64<<10 {
			buffer = make([]byte, 4*n)
		}
	}
}
