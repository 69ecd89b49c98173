// Package nats reads and publishes to NATS subjects and JetStream streams.
package nats

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
)

// server is the options that a NATS source and sink have in common.
type server struct {
	connector.Credentials
	servers, subject, stream string
	credentialsFile          string
}

func readServer(r *spec.OptionReader) server {
	const example = "nats://127.0.0.1:4222"
	n := server{servers: r.Required("servers", example), stream: r.Text("stream", ""), credentialsFile: connector.ReadSecret(r, "credentials")}
	for _, server := range connector.SplitList(n.servers) {
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		connector.CheckURL(r, "servers", server, example, "nats", "tls", "ws", "wss")
	}
	if n.subject = r.Text("subject", ""); strings.ContainsAny(n.subject, " \t\r\n") {
		r.Fail("subject", "a subject may not hold spaces")
	}
	n.ReadLogin(r)
	n.ReadToken(r)
	n.ReadTLS(r)
	return n
}

type connection struct {
	*nats.Conn
	js      jetstream.JetStream
	dialer  *connector.Dialer
	secrets *connector.Secrets
}

// connect makes one connection, and calls lost at its first fault. The client's own reconnection is off: it would
// hide an outage, and buffer messages that then count as sent.
func (n *server) connect(ctx context.Context, host *connector.Host, lost func(error)) (*connection, error) {
	dial := connector.NewDialer(ctx, host)
	defer dial.Release()
	secrets, err := n.Fetch(host)
	if err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("weir " + host.Node), nats.NoReconnect(), nats.Timeout(host.Timeout()),
		// The dialer notices silence. The client's own checks would give up on a long message over a slow link.
		nats.PingInterval(host.Timeout() / 2), nats.MaxPingsOutstanding(math.MaxInt), nats.FlusherTimeout(0),
		nats.UserInfo(n.Username, secrets.Password), nats.Token(secrets.Token), nats.SetCustomDialer(dial),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { lost(err) }),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { lost(fmt.Errorf("the connection to %s was lost", n.servers)) }),
	}
	if secrets.Tls != nil {
		options = append(options, nats.Secure(secrets.Tls))
	}
	if file := secrets.Get(n.credentialsFile); secrets.Err != nil {
		return nil, secrets.Err
	} else if file != "" {
		options = append(options, nats.UserCredentialBytes([]byte(file)))
	}
	conn, err := nats.Connect(host.Expand(n.servers), options...)
	if err != nil {
		return nil, secrets.Scrub(fmt.Errorf("connect to %s: %w", n.servers, err))
	}
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(host.Timeout())) // it fails only for a bad option
	return &connection{conn, js, dial, secrets}, nil
}

// flush waits until the server has seen all that was sent, and returns what it has refused.
func (c *connection) flush(ctx context.Context) error {
	// The client insists on a deadline.
	ctx, cancel := context.WithTimeout(ctx, 24*time.Hour)
	defer cancel()
	if err := c.FlushWithContext(ctx); err != nil {
		return err
	}
	return c.LastError()
}
