// Package mqtt subscribes and publishes at an MQTT broker.
package mqtt

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/websocket"
	"golang.org/x/net/proxy"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/spec"
)

// broker is the options that an MQTT source and sink have in common.
type broker struct {
	connector.Credentials
	url, topic, clientID string
	qos                  byte
}

func readBroker(r *spec.OptionReader) broker {
	const example = "tcp://127.0.0.1:1883"
	b := broker{url: r.Required("url", example), topic: r.Required("topic", "sensors/one"), clientID: r.Text("client_id", "")}
	connector.CheckURL(r, "url", b.url, example, "tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss")
	b.qos = r.Choice("qos", "1", "0", "1")[0] - '0'
	b.ReadLogin(r)
	b.ReadTLS(r)
	if scheme, _, _ := strings.Cut(b.url, ":"); b.WantsTLS() && (scheme == "tcp" || scheme == "mqtt" || scheme == "ws") {
		r.Fail("url", "the TLS options need a url that starts with mqtts:// or wss://")
	}
	return b
}

// clientIDFor returns the client id that the script gives, or else one made of a random id.
func (b *broker) clientIDFor(host *connector.Host, id string) string {
	return cmp.Or(host.Expand(b.clientID), "weir"+id)
}

// dial opens the byte stream that packets travel on.
func (b *broker) dial(d *connector.Dialer, host *connector.Host, config *tls.Config) (io.ReadWriteCloser, error) {
	place, err := url.Parse(host.Expand(b.url))
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(place.Scheme, "ws") {
		upgrader := websocket.Dialer{NetDial: d.Dial, Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, Subprotocols: []string{"mqtt"}}
		conn, _, err := upgrader.Dial(place.String(), nil) //nolint:bodyclose // the library says that it need not be
		return &webSocketStream{Conn: conn}, err
	}
	secure, port := place.Scheme != "tcp" && place.Scheme != "mqtt", "1883"
	if secure {
		port = "8883"
	}
	conn, err := proxy.FromEnvironmentUsing(d).Dial("tcp", net.JoinHostPort(place.Hostname(), cmp.Or(place.Port(), port)))
	if err != nil || !secure {
		return conn, err
	}
	config = cmp.Or(config.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName = place.Hostname()
	secured := tls.Client(conn, config)
	if err := secured.Handshake(); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// webSocketStream reads a WebSocket's messages end to end, since they need not end where packets do.
type webSocketStream struct {
	*websocket.Conn
	message io.Reader
}

func (s *webSocketStream) Read(data []byte) (n int, err error) {
	for n == 0 && err == nil {
		if s.message == nil {
			_, s.message, err = s.NextReader()
		} else if n, err = s.message.Read(data); errors.Is(err, io.EOF) {
			s.message, err = nil, nil
		}
	}
	return n, err
}

func (s *webSocketStream) Write(data []byte) (int, error) {
	if err := s.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
