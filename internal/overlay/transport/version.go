package transport

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/weirstream/weir/internal/wire"
)

// The TLS handshake agrees the protocol (ALPN): "weir/N" for the newest version that both ends speak, or else one of these.
const (
	protocolPrefix = "weir/"
	protocolNone   = "weir/none" // each end says its newest version, in one byte, and hangs up
	protocolFirst  = "weir/1"    // that of the first release, which knows no protocolNone

	protocolJoin      = "weir-join/2" // the request holds the node's Versions
	protocolFirstJoin = "weir-join/1"
)

// Versions is a range of versions of the protocol between nodes.
type Versions struct {
	Oldest int `json:"oldest"`
	Newest int `json:"newest"`
}

// Spoken returns this release's versions. A release that adds one keeps the one before, so that adjacent releases work together.
func Spoken() Versions { return Versions{Oldest: 2, Newest: 2} }

// Overlaps reports whether two nodes have a version in common.
func (v Versions) Overlaps(other Versions) bool {
	return v.Oldest <= other.Newest && other.Oldest <= v.Newest
}

// protocols lists what to offer, best first.
func (v Versions) protocols() (names []string) {
	for version := v.Newest; version >= v.Oldest; version-- {
		names = append(names, protocolPrefix+strconv.Itoa(version))
	}
	return append(names, protocolNone, protocolFirst)
}

// agreed returns the version that a handshake chose, or zero if it found none.
func (v Versions) agreed(conn *tls.Conn) int {
	version, err := strconv.Atoi(strings.TrimPrefix(conn.ConnectionState().NegotiatedProtocol, protocolPrefix))
	if err != nil || version < v.Oldest {
		return 0
	}
	return version
}

// Mismatch says which of two nodes to upgrade, given the newest version of each.
func Mismatch(a string, aVersion int, b string, bVersion int) string {
	if aVersion > bVersion {
		return Mismatch(b, bVersion, a, aVersion)
	}
	return fmt.Sprintf("upgrade node %[1]s: its release of Weir speaks protocol %[2]d, which is too old for node %[3]s (protocol %[4]d)", a, aVersion, b, bVersion)
}

// disagree ends a connection on which no version was agreed, so that both nodes can say why.
func (t *Transport) disagree(conn *tls.Conn, name string, dialled bool) {
	defer closeWithin(t.ctx, conn.NetConn(), refusalWait)()
	first := conn.ConnectionState().NegotiatedProtocol == protocolFirst
	theirs := []byte{1}
	if !first {
		if _, err := conn.Write([]byte{byte(t.versions.Newest)}); err != nil {
			return
		}
		if _, err := io.ReadFull(conn, theirs); err != nil {
			return
		}
	}
	reason := Mismatch(t.id.Name(), t.versions.Newest, name, int(theirs[0]))
	t.mu.Lock()
	p := t.peerNamed(name)
	news := p.mismatch != reason
	p.mismatch = reason
	t.mu.Unlock()
	if news {
		t.log.Warn("cannot work with a node of another release", "peer", name, "reason", reason)
		t.changed.Fire()
	}
	if first {
		sendLast(conn, firstRefusal(conn, reason, dialled, news))
	}
}

// firstRefusal is a refusal as the first release reads it: its frames, inside the text protocol of NATS. That release
// logs a refusal only while its count of failed dials is low, so the first one follows a frame that resets the count.
func firstRefusal(conn *tls.Conn, reason string, dialled, news bool) []byte {
	const refuse, acknowledge, dialMe = 2, 4, 6
	var body, frames wire.Writer
	body.Text(reason)
	body.Bytes(nil)
	if news {
		frames.Data = []byte{dialMe, 0}
	}
	frames.Byte(refuse)
	frames.Bytes(body.Data)
	subject := base64.RawURLEncoding.EncodeToString(sharedSecret(conn, "subjects", 6))
	if dialled {
		return fmt.Appendf(nil, "CONNECT {\"verbose\":false}\r\nPUB u%s %d\r\n%s\r\n", subject, len(frames.Data), frames.Data)
	}
	return fmt.Appendf([]byte{acknowledge, 0}, "MSG d%s 1 %d\r\n%s\r\n", subject, len(frames.Data), frames.Data)
}
