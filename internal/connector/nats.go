package connector

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weirstream/weir/internal/engine/spec"
)

// natsServer is the options that a NATS source and sink have in common.
type natsServer struct {
	credentials
	servers, subject, stream string
	credentialsFile          string
}

func readNATSServer(r *spec.OptionReader) natsServer {
	const example = "nats://127.0.0.1:4222"
	n := natsServer{servers: r.Required("servers", example), stream: r.Text("stream", ""), credentialsFile: readSecret(r, "credentials")}
	for _, server := range splitList(n.servers) {
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		checkURL(r, "servers", server, example, "nats", "tls", "ws", "wss")
	}
	if n.subject = r.Text("subject", ""); strings.ContainsAny(n.subject, " \t\r\n") {
		r.Fail("subject", "a subject may not hold spaces")
	}
	n.readLogin(r)
	n.readToken(r)
	n.readTLS(r)
	return n
}

// connect makes one connection, and calls lost at its first fault. The client's own reconnection is off: it would
// hide an outage, and buffer messages that then count as sent.
func (n *natsServer) connect(dial *dialer, host *Host, lost func(error)) (*nats.Conn, *secrets, error) {
	defer dial.release()
	secrets, err := n.fetch(host)
	if err != nil {
		return nil, nil, err
	}
	options := []nats.Option{
		nats.Name("weir " + host.Node), nats.NoReconnect(), nats.Timeout(host.patience()),
		// The dialer notices silence. The client's own checks would give up on a long message over a slow link.
		nats.PingInterval(host.patience() / 2), nats.MaxPingsOutstanding(math.MaxInt), nats.FlusherTimeout(0),
		nats.UserInfo(n.username, secrets.password), nats.Token(secrets.token), nats.SetCustomDialer(dial),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { lost(err) }),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { lost(fmt.Errorf("the connection to %s was lost", n.servers)) }),
	}
	if secrets.tls != nil {
		options = append(options, nats.Secure(secrets.tls))
	}
	if file := secrets.get(n.credentialsFile); secrets.err != nil {
		return nil, nil, secrets.err
	} else if file != "" {
		options = append(options, nats.UserCredentialBytes([]byte(file)))
	}
	conn, err := nats.Connect(host.Expand(n.servers), options...)
	if err != nil {
		return nil, nil, secrets.scrub(fmt.Errorf("connect to %s: %w", n.servers, err))
	}
	return conn, secrets, nil
}

// flush waits until the server has seen all that was sent, and returns what it has refused.
func flush(ctx context.Context, conn *nats.Conn) error {
	// The client insists on a deadline.
	ctx, cancel := context.WithTimeout(ctx, 24*time.Hour)
	defer cancel()
	if err := conn.FlushWithContext(ctx); err != nil {
		return err
	}
	return conn.LastError()
}
