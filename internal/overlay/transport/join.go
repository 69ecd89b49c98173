package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/overlay/network"
)

const joinTimeout = 2 * time.Minute

// JoinConn is a connection between an admin and a node that has no certificate yet. It closes by itself after two minutes.
type JoinConn struct {
	net.Conn
	Admin     string
	Challenge []byte // known to the two ends alone
	First     bool   // the other end runs the first release
	close     func()
}

func newJoinConn(ctx context.Context, conn *tls.Conn, admin string) *JoinConn {
	return &JoinConn{
		Conn: conn, Admin: admin, Challenge: sharedSecret(conn, "join", 32),
		First: conn.ConnectionState().NegotiatedProtocol == protocolFirstJoin, close: closeWithin(ctx, conn.NetConn(), joinTimeout),
	}
}

// DialAdmin connects to an address, if an admin of that overlay answers there.
func DialAdmin(ctx context.Context, net network.Network, address string, overlay ed25519.PublicKey) (*JoinConn, error) {
	dialling, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := net.Dial(dialling, address)
	if err != nil {
		return nil, err
	}
	var who identity.Subject
	conn := tls.Client(raw, tlsConfig([]string{protocolJoin, protocolFirstJoin}, func(state tls.ConnectionState) (err error) {
		who, err = certified(overlay, state)
		if err == nil && !who.Admin { // any other member could keep the token for itself
			err = fmt.Errorf("node %s is not an admin", who.Name)
		}
		return err
	}))
	if err := handshake(ctx, conn); err != nil {
		return nil, err
	}
	return newJoinConn(ctx, conn, who.Name), nil
}

// SendLast writes the last message, and waits until the other end has read it.
func (c *JoinConn) SendLast(message []byte) { sendLast(c, message) }

// Close does not wait for the other end.
func (c *JoinConn) Close() error {
	c.close()
	return nil
}
