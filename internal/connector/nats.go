package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/spec"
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
func (n *natsServer) connect(ctx context.Context, host *Host, lost func(error)) (*nats.Conn, *secrets, error) {
	secrets, err := n.fetch(host)
	if err != nil {
		return nil, nil, err
	}
	dial := newDialer(ctx, host)
	defer dial.release()
	options := []nats.Option{
		nats.Name("weir " + host.Node), nats.NoReconnect(), nats.Timeout(host.patience()),
		// The dialer notices silence. The client's own check would give up on an answer that waits behind a long message.
		nats.PingInterval(host.patience() / 2), nats.MaxPingsOutstanding(math.MaxInt),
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
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := conn.FlushWithContext(ctx); err != nil {
		return err
	}
	return conn.LastError()
}

type natsTarget struct {
	natsServer
	encoding
}

func readNATSTarget(r *spec.OptionReader, sink spec.Sink) *natsTarget {
	t := &natsTarget{readNATSServer(r), readEncoding(r, sink, "json")}
	if strings.ContainsAny(r.Required("subject", "alerts"), "*>") {
		r.Fail("subject", "a sink publishes to one subject, so it may not hold * or >")
	}
	return t
}

func (t *natsTarget) open(host *Host, schema batch.Schema) (Sink, error) {
	return asSink(newMessageSink(host, t.encoding, schema, func(ctx context.Context) (_ publisher, err error) {
		p := &natsPublisher{subject: host.Expand(t.subject), stream: host.Expand(t.stream)}
		p.ctx, p.end = context.WithCancelCause(context.WithoutCancel(ctx))
		if p.conn, p.secrets, err = t.connect(ctx, host, p.end); err != nil {
			return nil, err
		}
		if p.js, err = jetstream.New(p.conn, jetstream.WithPublishAsyncTimeout(patience)); err != nil {
			p.close()
		}
		return p, err
	}))
}

type natsPublisher struct {
	subject, stream string
	conn            *nats.Conn
	js              jetstream.JetStream
	secrets         *secrets
	// ctx ends when the connection does.
	ctx context.Context
	end context.CancelCauseFunc
}

func (p *natsPublisher) publish(ctx context.Context, messages []outgoing) error {
	if err := p.send(ctx, messages); err != nil {
		return p.secrets.scrub(fmt.Errorf("publish to %s: %w", p.subject, err))
	}
	return nil
}

func (p *natsPublisher) send(ctx context.Context, messages []outgoing) error {
	setOutcome(messages, notTaken)
	var receipts []jetstream.PubAckFuture
	var refusal error
	for i, m := range messages {
		msg := &nats.Msg{Subject: p.subject, Data: m.body, Header: nats.Header{jetstream.MsgIDHeader: {m.id}}}
		if p.stream == "" {
			refusal = p.conn.PublishMsg(msg)
		} else {
			// The client's own retries would put rows out of order.
			var receipt jetstream.PubAckFuture
			if receipt, refusal = p.js.PublishMsgAsync(msg, jetstream.WithExpectStream(p.stream), jetstream.WithRetryAttempts(0)); refusal == nil {
				receipts = append(receipts, receipt)
			}
		}
		if refusal != nil {
			messages = messages[:i]
			break
		}
		messages[i].outcome = unknown
	}
	for i, receipt := range receipts {
		select {
		case ack := <-receipt.Ok():
			messages[i].outcome = taken
			if ack.Duplicate {
				messages[i].outcome = deduplicated
			}
		case err := <-receipt.Err():
			if errors.Is(err, jetstream.ErrNoStreamResponse) {
				messages[i].outcome, err = notTaken, fmt.Errorf("no stream %s takes this subject", p.stream)
			} else if _, refused := errors.AsType[*jetstream.APIError](err); refused {
				messages[i].outcome = notTaken
			}
			refusal = cmp.Or(refusal, err)
		case <-p.ctx.Done():
			return cmp.Or(refusal, context.Cause(p.ctx))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p.stream != "" {
		return refusal
	}
	err := flush(ctx, p.conn)
	if err == nil {
		setOutcome(messages, taken)
	} else if errors.Is(err, nats.ErrPermissionViolation) {
		setOutcome(messages, notTaken)
	}
	return cmp.Or(err, refusal)
}

func (p *natsPublisher) close() {
	p.conn.Close()
	p.end(nil)
}
