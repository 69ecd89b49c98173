package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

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
	s, err := newMessageSink(host, t.encoding, schema, func(ctx context.Context) (_ publisher, err error) {
		p := &natsPublisher{target: t, host: host, dialer: newDialer(ctx, host), subject: host.Expand(t.subject), stream: host.Expand(t.stream)}
		p.ctx, p.end = context.WithCancelCause(context.WithoutCancel(ctx))
		if p.conn, p.secrets, err = t.connect(p.dialer, host, p.end); err != nil {
			return nil, err
		}
		if p.js, err = jetstream.New(p.conn); err != nil {
			p.close()
		}
		return p, err
	})
	if err != nil {
		return nil, err
	}
	s.deduplicates = t.stream != ""
	return s, nil
}

// duplicateWindow returns how long the stream knows a message's id, or 0 if it does not say. It asks over a connection
// of its own, since a user who may only publish gets an error, and that ends a connection.
func (t *natsTarget) duplicateWindow(ctx context.Context, host *Host) time.Duration {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	conn, _, err := t.connect(newDialer(ctx, host), host, refuse)
	if err != nil {
		return 0
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0
	}
	stream, err := js.Stream(ctx, host.Expand(t.stream))
	if err != nil {
		return 0
	}
	return stream.CachedInfo().Config.Duplicates
}

type natsPublisher struct {
	target          *natsTarget
	host            *Host
	subject, stream string
	dialer          *dialer
	conn            *nats.Conn
	js              jetstream.JetStream
	secrets         *secrets
	// ctx ends when the connection does.
	ctx context.Context
	end context.CancelCauseFunc
}

func (p *natsPublisher) publish(ctx context.Context, messages []outgoing) error {
	size := 0
	for _, m := range messages {
		size += len(p.subject) + len(m.id) + len(m.body)
	}
	p.dialer.allow(size)
	defer p.dialer.allow(0)
	limited, cancel := context.WithTimeoutCause(ctx, p.dialer.allowed(), errSilent)
	defer cancel()
	stop := context.AfterFunc(limited, p.dialer.hangUp)
	err := p.send(limited, messages)
	if !stop() && err != nil {
		err = context.Cause(limited)
	}
	p.ruleOutCopies(ctx, messages)
	if err != nil {
		return p.secrets.scrub(fmt.Errorf("publish to %s: %w", p.subject, err))
	}
	return nil
}

// ruleOutCopies notes that unanswered tries have left no second copy, if the stream would still have known the first.
func (p *natsPublisher) ruleOutCopies(ctx context.Context, messages []outgoing) {
	inDoubt := func(m outgoing) bool {
		return !m.doubtedAt.IsZero() && (m.outcome == taken || m.outcome == deduplicated && m.copies > 1)
	}
	if p.stream == "" || !slices.ContainsFunc(messages, inDoubt) {
		return
	}
	takenAt, window := time.Now(), p.target.duplicateWindow(ctx, p.host)
	for i, m := range messages {
		if inDoubt(m) && takenAt.Sub(m.doubtedAt) < window {
			messages[i].copies = 0
		}
	}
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
	// Closing sends what is left, which a dead link never takes.
	defer time.AfterFunc(time.Second, p.dialer.hangUp).Stop()
	p.conn.Close()
	p.end(nil)
}
