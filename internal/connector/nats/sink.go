package nats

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

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

type target struct {
	server
	format.Output
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	t := &target{readServer(r), format.ReadOutput(r, "json")}
	if strings.ContainsAny(r.Required("subject", "alerts"), "*>") {
		r.Fail("subject", "a sink publishes to one subject, so it may not hold * or >")
	}
	return t
}

func (t *target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	s := connector.NewMessageSink(host, t.Encoder(schema), func(ctx context.Context) (_ connector.Publisher, err error) {
		p := &publisher{target: t, host: host, subject: host.Expand(t.subject), stream: host.Expand(t.stream)}
		p.ctx, p.end = context.WithCancelCause(context.WithoutCancel(ctx))
		p.connection, err = t.connect(ctx, host, p.end)
		return p, err
	})
	s.Deduplicates = t.stream != ""
	return s, nil
}

// duplicateWindow returns how long the stream knows a message's id, or 0 if it does not say. It asks over a connection
// of its own, since a user who may only publish gets an error, and that ends a connection.
func (t *target) duplicateWindow(ctx context.Context, host *connector.Host) time.Duration {
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	conn, err := t.connect(ctx, host, refuse)
	if err != nil {
		return 0
	}
	defer conn.Close()
	stream, err := conn.js.Stream(ctx, host.Expand(t.stream))
	if err != nil {
		return 0
	}
	return stream.CachedInfo().Config.Duplicates
}

type publisher struct {
	*connection
	target          *target
	host            *connector.Host
	subject, stream string
	// ctx ends when the connection does.
	ctx context.Context
	end context.CancelCauseFunc
}

func (p *publisher) Publish(ctx context.Context, messages []connector.Message) error {
	size := 0
	for _, m := range messages {
		size += len(p.subject) + len(m.Id) + len(m.Body)
	}
	p.dialer.Allow(size)
	defer p.dialer.Allow(0)
	limited, cancel := context.WithTimeoutCause(ctx, p.dialer.Allowed(), connector.ErrSilent)
	defer cancel()
	stop := context.AfterFunc(limited, p.dialer.HangUp)
	err := p.send(limited, messages)
	if !stop() && err != nil {
		err = context.Cause(limited)
	}
	p.ruleOutCopies(ctx, messages)
	if err != nil {
		return p.secrets.Scrub(fmt.Errorf("publish to %s: %w", p.subject, err))
	}
	return nil
}

// ruleOutCopies notes that unanswered tries have left no second copy, if the stream would still have known the first.
func (p *publisher) ruleOutCopies(ctx context.Context, messages []connector.Message) {
	inDoubt := func(m connector.Message) bool {
		return !m.DoubtedAt.IsZero() && (m.Outcome == connector.Taken || m.Outcome == connector.Deduplicated && m.Copies > 1)
	}
	if p.stream == "" || !slices.ContainsFunc(messages, inDoubt) {
		return
	}
	takenAt, window := time.Now(), p.target.duplicateWindow(ctx, p.host)
	for i, m := range messages {
		if inDoubt(m) && takenAt.Sub(m.DoubtedAt) < window {
			messages[i].Copies = 0
		}
	}
}

func (p *publisher) send(ctx context.Context, messages []connector.Message) error {
	connector.SetOutcome(messages, connector.NotTaken)
	var receipts []jetstream.PubAckFuture
	var refusal error
	for i, m := range messages {
		msg := &nats.Msg{Subject: p.subject, Data: m.Body, Header: nats.Header{jetstream.MsgIDHeader: {m.Id}}}
		if p.stream == "" {
			refusal = p.PublishMsg(msg)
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
		messages[i].Outcome = connector.Unknown
	}
	for i, receipt := range receipts {
		select {
		case ack := <-receipt.Ok():
			messages[i].Outcome = connector.Taken
			if ack.Duplicate {
				messages[i].Outcome = connector.Deduplicated
			}
		case err := <-receipt.Err():
			if errors.Is(err, jetstream.ErrNoStreamResponse) {
				messages[i].Outcome, err = connector.NotTaken, fmt.Errorf("no stream %s takes this subject", p.stream)
			} else if _, refused := errors.AsType[*jetstream.APIError](err); refused {
				messages[i].Outcome = connector.NotTaken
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
	err := p.flush(ctx)
	if err == nil {
		connector.SetOutcome(messages, connector.Taken)
	} else if errors.Is(err, nats.ErrPermissionViolation) {
		connector.SetOutcome(messages, connector.NotTaken)
	}
	return cmp.Or(err, refusal)
}

func (p *publisher) Close() {
	// Closing sends what is left, which a dead link never takes.
	defer time.AfterFunc(time.Second, p.dialer.HangUp).Stop()
	p.Conn.Close()
	p.end(nil)
}
