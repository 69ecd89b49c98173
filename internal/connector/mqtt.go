package connector

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/spec"
)

// mqttBroker is the options that an MQTT source and sink have in common.
type mqttBroker struct {
	credentials
	url, topic, clientID string
	qos                  byte
}

func readMQTTBroker(r *spec.OptionReader) mqttBroker {
	const example = "tcp://127.0.0.1:1883"
	b := mqttBroker{url: r.Required("url", example), topic: r.Required("topic", "sensors/one"), clientID: r.Text("client_id", "")}
	checkURL(r, "url", b.url, example, "tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss")
	b.qos = r.Choice("qos", "1", "0", "1")[0] - '0'
	b.readLogin(r)
	b.readTLS(r)
	if scheme, _, _ := strings.Cut(b.url, ":"); b.wantsTLS() && (scheme == "tcp" || scheme == "mqtt" || scheme == "ws") {
		r.Fail("url", "the TLS options need a url that starts with mqtts:// or wss://")
	}
	return b
}

// mqttSession is one connection. The client's own reconnection is off: it neither subscribes again, nor tells whether a
// message sent meanwhile has arrived.
type mqttSession struct {
	mqtt.Client
	// ctx ends when the connection does.
	ctx     context.Context
	end     context.CancelCauseFunc
	resumed bool
	secrets *secrets
}

// connect makes a session. Without a handler it is a clean one, of which the broker keeps nothing.
func (b *mqttBroker) connect(ctx context.Context, host *Host, id string, handle mqtt.MessageHandler) (*mqttSession, error) {
	secrets, err := b.fetch(host)
	if err != nil {
		return nil, err
	}
	if id = "weir" + id; b.clientID != "" {
		id = host.Expand(b.clientID)
	}
	s := &mqttSession{secrets: secrets}
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	options := mqtt.NewClientOptions().AddBroker(withMQTTPort(host.Expand(b.url))).SetProtocolVersion(4).
		SetClientID(id).SetUsername(b.username).SetPassword(secrets.password).SetTLSConfig(secrets.tls).
		SetCleanSession(handle == nil).SetDefaultPublishHandler(handle).SetAutoAckDisabled(true).SetAutoReconnect(false).
		SetConnectTimeout(patience).SetWriteTimeout(patience).SetKeepAlive(patience).SetPingTimeout(patience / 2).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { s.end(fmt.Errorf("the connection to %s was lost: %w", b.url, err)) })
	s.Client = mqtt.NewClient(options)
	token := s.Connect()
	if err := s.await(ctx, token); err != nil {
		s.close()
		return nil, secrets.scrub(fmt.Errorf("connect to %s: %w", b.url, err))
	}
	s.resumed = token.(*mqtt.ConnectToken).SessionPresent()
	return s, nil
}

func withMQTTPort(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Port() != "" || strings.HasPrefix(parsed.Scheme, "ws") {
		return text
	}
	port := "8883"
	if parsed.Scheme == "tcp" || parsed.Scheme == "mqtt" {
		port = "1883"
	}
	parsed.Host = net.JoinHostPort(parsed.Hostname(), port)
	return parsed.String()
}

func (s *mqttSession) await(ctx context.Context, token mqtt.Token) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*patience, errors.New("the broker does not answer"))
	defer cancel()
	select {
	case <-token.Done():
		return token.Error()
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *mqttSession) close() {
	const flushMilliseconds = 250
	s.Disconnect(flushMilliseconds)
	s.end(nil)
}

type mqttTarget struct {
	mqttBroker
	encoding
	retain bool
}

func readMQTTTarget(r *spec.OptionReader, sink spec.Sink) *mqttTarget {
	t := &mqttTarget{readMQTTBroker(r), readEncoding(r, sink, "json"), r.Bool("retain", false)}
	if strings.ContainsAny(t.topic, "+#") {
		r.Fail("topic", "a sink publishes to one topic, so it may not hold + or #")
	}
	return t
}

func (t *mqttTarget) open(host *Host, schema batch.Schema) (Sink, error) {
	return asSink(newMessageSink(host, t.encoding, schema, func(ctx context.Context) (publisher, error) {
		s, err := t.connect(ctx, host, rand.Text()[:16], nil)
		return &mqttPublisher{s, t, host.Expand(t.topic)}, err
	}))
}

type mqttPublisher struct {
	*mqttSession
	target *mqttTarget
	topic  string
}

func (p *mqttPublisher) publish(ctx context.Context, messages []outgoing) error {
	tokens := make([]mqtt.Token, len(messages))
	for i, m := range messages {
		if tokens[i] = p.Publish(p.topic, p.target.qos, p.target.retain, m.body); tokens[i].Error() != nil {
			tokens = tokens[:i+1]
			break
		}
	}
	for _, token := range tokens {
		if err := p.await(ctx, token); err != nil {
			return p.secrets.scrub(fmt.Errorf("publish to %s: %w", p.target.url, err))
		}
	}
	return nil
}
