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

// JoinConn is a connection between an admin and a node that has no certificate yet.
type JoinConn struct {
	net.Conn
	Admin     string
	Challenge []byte // known to the two ends alone
	First     bool   // the other end runs the first release
}

func newJoinConn(conn *tls.Conn, admin string) JoinConn {
	return JoinConn{conn, admin, sharedSecret(conn, "join", 32), conn.ConnectionState().NegotiatedProtocol == protocolFirstJoin}
}

// AskAdmin connects to an address for at most two minutes, if an admin of that overlay answers there.
func AskAdmin(ctx context.Context, net network.Network, address string, overlay ed25519.PublicKey, ask func(JoinConn) error) error {
	dialling, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := net.Dial(dialling, address)
	if err != nil {
		return err
	}
	defer closeWithin(ctx, raw, joinTimeout)()
	var who identity.Subject
	conn := tls.Client(raw, tlsConfig([]string{protocolJoin, protocolFirstJoin}, func(state tls.ConnectionState) (err error) {
		who, err = certified(overlay, state)
		if err == nil && !who.Admin { // any other member could keep the token for itself
			err = fmt.Errorf("node %s is not an admin", who.Name)
		}
		return err
	}))
	if err := handshake(ctx, conn); err != nil {
		return err
	}
	return ask(newJoinConn(conn, who.Name))
}
