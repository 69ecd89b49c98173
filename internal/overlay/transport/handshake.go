package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weirstream/weir/internal/overlay/catalog"
	"github.com/weirstream/weir/internal/overlay/identity"
	"github.com/weirstream/weir/internal/wire"
)

const (
	dialTimeout      = 10 * time.Second
	handshakeTimeout = 30 * time.Second
	refusalWait      = 3 * time.Second
)

// tlsConfig trusts one overlay's authority instead of the system's roots and host names.
func tlsConfig(protocols []string, verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             protocols,
		InsecureSkipVerify:     true, // VerifyConnection does it
		VerifyConnection:       verify,
		ClientAuth:             tls.RequestClientCert, // a node that is joining has none
		SessionTicketsDisabled: true,
		// On thin links, the hybrid key exchange would add 2 kB to each handshake, and small records their overhead.
		CurvePreferences:            []tls.CurveID{tls.X25519},
		DynamicRecordSizingDisabled: true,
	}
}

func certified(overlay ed25519.PublicKey, state tls.ConnectionState) (identity.Subject, error) {
	if len(state.PeerCertificates) == 0 {
		return identity.Subject{}, errors.New("it has no certificate")
	}
	return identity.Inspect(overlay, state.PeerCertificates[0])
}

// certificates staples the node's introduction to its certificate, where the issuer's word on one goes. Without it, a peer
// could refuse a new admin by what its catalog says, and so never hear otherwise.
func (t *Transport) certificates() []tls.Certificate {
	own := *t.id.Certificate()
	own.OCSPStaple = t.catalog.Introduction(time.Now())
	return []tls.Certificate{own}
}

// identify knows a listed member by its key, so that its certificate outlasts the authority that signed it.
func (t *Transport) identify(state tls.ConnectionState) (identity.Subject, error) {
	t.catalog.Meet(state.OCSPResponse)
	who, err := certified(t.id.Authority(), state)
	if err != nil && len(state.PeerCertificates) > 0 {
		claimed := identity.Claimed(state.PeerCertificates[0])
		if member, listed := t.catalog.Member(claimed.Name); listed && member.ID == claimed.ID && claimed.Key != nil && claimed.Key.Equal(member.Keys.Signing) {
			return claimed, nil
		}
	}
	return who, err
}

// standing decides whether a certified node may connect. A listed member may, however old its certificate:
// otherwise a long outage, or a clock that was reset, would need a visit to the site.
func (t *Transport) standing(who identity.Subject) error {
	member, listed := t.catalog.Member(who.Name)
	switch {
	case t.catalog.Revocation(who.ID) != nil:
		return catalog.RevokedNode(who.Name)
	case who.Name == t.id.Name(), listed && (member.ID != who.ID || !who.Key.Equal(member.Keys.Signing)):
		return fmt.Errorf("the name %s belongs to another node", who.Name)
	case !listed && time.Now().After(who.Expires):
		return fmt.Errorf("the certificate of %s has expired, and it is not listed as a member", who.Name)
	}
	return nil
}

// Greet opens a session with whichever member listens at an address.
func (t *Transport) Greet(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := t.network.Dial(ctx, address)
	if err != nil {
		return err
	}
	return t.introduce(ctx, "", raw, direct)
}

// introduce shakes hands on a connection that we opened, to the node of a name, or with none to any.
func (t *Transport) introduce(ctx context.Context, name string, raw net.Conn, by route) error {
	var who identity.Subject
	config := tlsConfig(t.versions.protocols(), func(state tls.ConnectionState) (err error) {
		who, err = t.identify(state)
		if err != nil {
			return err
		}
		if name != "" && who.Name != name {
			return fmt.Errorf("node %s answered instead", who.Name)
		}
		return t.standing(who)
	})
	config.Certificates = t.certificates()
	conn := tls.Client(t.meter(raw, by), config)
	if err := handshake(ctx, conn); err != nil {
		return err
	}
	if t.versions.agreed(conn) == 0 {
		t.disagree(conn, who.Name, true)
		return errors.New("no version of the protocol suits both")
	}
	t.open(conn, who, by, true)
	return nil
}

// handshake closes the connection if it fails.
func handshake(ctx context.Context, conn *tls.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if err != nil {
		conn.NetConn().Close()
	}
	return err
}

// accept shakes hands on a connection that another node opened.
func (t *Transport) accept(raw net.Conn, by route) {
	var who identity.Subject
	config := tlsConfig(append(t.versions.protocols(), protocolJoin, protocolFirstJoin), func(state tls.ConnectionState) (err error) {
		switch state.NegotiatedProtocol {
		case protocolJoin, protocolFirstJoin:
		case "":
			err = errors.New("it does not speak Weir's protocol")
		default:
			who, err = t.identify(state)
		}
		return err
	})
	config.Certificates = t.certificates()
	conn := tls.Server(t.meter(raw, by), config)
	if err := handshake(t.ctx, conn); err != nil {
		t.log.Debug("a handshake failed", "from", raw.RemoteAddr(), "error", err)
		return
	}
	if who.Name == "" {
		defer closeWithin(t.ctx, raw, joinTimeout)()
		sendLast(conn, t.observer.ServeJoin(newJoinConn(conn, t.id.Name())))
	} else if t.isSelf(who) {
		t.answerCopy(conn)
	} else if reason := t.standing(who); reason != nil {
		t.refuse(conn, who, reason)
	} else if t.versions.agreed(conn) == 0 {
		t.disagree(conn, who.Name, false)
	} else {
		t.open(conn, who, by, false)
	}
}

// sharedSecret is known to both ends of one connection, and to nobody else.
func sharedSecret(conn *tls.Conn, use string, size int) []byte {
	state := conn.ConnectionState()
	secret, err := state.ExportKeyingMaterial("EXPORTER-weir-"+use, nil, size)
	if err != nil {
		panic(err) // TLS 1.3 always has it
	}
	return secret
}

// closeWithin closes a connection after d, when ctx ends, or when the result is called.
func closeWithin(ctx context.Context, conn net.Conn, d time.Duration) context.CancelFunc {
	ctx, cancel := context.WithTimeout(ctx, d)
	context.AfterFunc(ctx, func() { conn.Close() })
	return cancel
}

// sendLast writes a connection's last message, and waits for the peer to close. Closing first, with bytes unread,
// would reset the connection before the message is read.
func sendLast(conn net.Conn, message []byte) {
	if _, err := conn.Write(message); err == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

func (t *Transport) refuse(conn *tls.Conn, who identity.Subject, reason error) {
	defer closeWithin(t.ctx, conn.NetConn(), refusalWait)()
	t.log.Debug("refused a node", "peer", who.Name, "reason", reason)
	sendLast(conn, newFrame(frameRefuse, func(w *wire.Writer) {
		w.Text(reason.Error())
		w.Bytes(t.catalog.Revocation(who.ID))
	}).appendTo(nil))
}

// receiveRefusal believes a revocation only by its signature. Knowing of it, the node stops dialling.
func (t *Transport) receiveRefusal(s *Session, r *wire.Reader) error {
	reason, revocation := r.Text(), r.Bytes()
	t.mu.Lock()
	if s.peer.direct.tries <= 1 {
		t.log.Warn("a node refuses this one", "peer", s.peer.name, "reason", reason)
	}
	t.mu.Unlock()
	return errors.Join(fmt.Errorf("refused: %q", reason), t.catalog.Merge(revocation))
}
