package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

type target struct {
	broker
	format.Output
	retain bool
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	t := &target{readBroker(r), format.ReadOutput(r, "json"), r.Bool("retain", false)}
	if strings.ContainsAny(t.topic, "+#") {
		r.Fail("topic", "a sink publishes to one topic, so it may not hold + or #")
	}
	return t
}

func (t *target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	return connector.NewMessageSink(host, t.Encoder(schema), func(ctx context.Context) (connector.Publisher, error) {
		c, err := t.connect(ctx, host, login{clientID: t.clientIDFor(host, rand.Text()[:16]), newest: mqtt5})
		if err != nil {
			return nil, err
		}
		p := &publisher{connection: c, target: t, topic: host.Expand(t.topic), window: 1, answers: make(chan packets.Packet, connector.GroupMessages)}
		c.start(p.handle, nil)
		return p, nil
	}), nil
}

type publisher struct {
	*connection
	target *target
	topic  string
	// window is how many messages may await an answer. The first of a connection goes alone: it may be one that was
	// refused, and more rows would overtake it at each try.
	window int
	// answers are acknowledgements or, at QoS 0, pongs.
	answers chan packets.Packet
}

func (p *publisher) handle(packet packets.Packet) {
	if _, isPong := packet.(*pong); isPong == (p.target.qos == 0) && len(p.answers) < cap(p.answers) {
		p.answers <- packet
	}
}

func (p *publisher) Publish(ctx context.Context, messages []connector.Message) error {
	defer context.AfterFunc(ctx, func() { p.end(context.Cause(ctx)) })()
	defer p.dialer.Allow(0)
	connector.SetOutcome(messages, connector.NotTaken)
	var refusal error
	longest := 0
	for i, m := range messages {
		if refusal = p.check(m); refusal != nil {
			messages = messages[:i]
			break
		}
		longest = max(longest, len(m.Body))
	}
	p.dialer.Allow(longest)
	deliver := p.deliverAcknowledged
	if p.target.qos == 0 {
		deliver = p.deliverUnacknowledged
	}
	if err := cmp.Or(deliver(messages), refusal); err != nil {
		return p.secrets.Scrub(fmt.Errorf("publish to %s at %s: %w", p.topic, p.url, err))
	}
	return nil
}

// check holds a message against the limits that the broker has stated.
func (p *publisher) check(m connector.Message) error {
	limits := p.accepted.Properties
	// The topic with its length, the packet id, and the length of no properties; before them, the fixed header.
	size := 2 + len(p.topic) + 2*int(p.target.qos) + 1 + len(m.Body)
	size += 1 + len(binary.AppendUvarint(nil, uint64(size)))
	switch {
	case limits.MaximumQOS != nil && *limits.MaximumQOS < p.target.qos:
		return errors.New("the broker takes only QoS 0: set qos = 0")
	case limits.RetainAvailable != nil && *limits.RetainAvailable == 0 && p.target.retain:
		return errors.New("the broker keeps no retained messages: set retain = false")
	case limits.MaximumPacketSize != nil && int64(size) > int64(*limits.MaximumPacketSize):
		return fmt.Errorf("a packet of %d bytes is too large: the broker takes up to %d", size, *limits.MaximumPacketSize)
	}
	return nil
}

// sendRange sends some of a group's messages. A packet's id is its place in the group.
func (p *publisher) sendRange(messages []connector.Message, from, to int) {
	if p.ctx.Err() != nil {
		return
	}
	var list []packets.Packet
	for i := from; i < to; i++ {
		list = append(list, &packets.Publish{Topic: p.topic, QoS: p.target.qos, Retain: p.target.retain, PacketID: uint16(i + 1), Payload: messages[i].Body})
	}
	connector.SetOutcome(messages[from:to], connector.Unknown)
	p.send(list...)
}

// deliverAcknowledged sends no more after a refusal, but waits to hear what became of those under way.
func (p *publisher) deliverAcknowledged(messages []connector.Message) (refusal error) {
	for sent, answered := 0, 0; answered < sent || sent < len(messages) && refusal == nil; {
		if upTo := min(answered+p.window, len(messages)); refusal == nil && upTo > sent && len(p.answers) == 0 {
			p.sendRange(messages, sent, upTo)
			sent = upTo
		}
		answer, err := p.await()
		if err != nil {
			return cmp.Or(refusal, err)
		}
		ack, ok := answer.(*packets.Puback)
		if !ok || ack.PacketID == 0 || int(ack.PacketID) > sent || messages[ack.PacketID-1].Outcome != connector.Unknown {
			continue
		}
		m := &messages[ack.PacketID-1]
		answered++
		if refuses(ack.ReasonCode) {
			m.Outcome = connector.NotTaken
			refusal = cmp.Or(refusal, fmt.Errorf("the broker refuses a message of %d bytes: %s", len(m.Body), reason(ack.ReasonCode, ack.Properties)))
			continue
		}
		m.Outcome, p.window = connector.Taken, connector.GroupMessages
		if most := p.accepted.Properties.ReceiveMaximum; most != nil {
			p.window = max(1, int(*most))
		}
	}
	return refusal
}

// deliverUnacknowledged follows the messages with a ping, whose answer shows that the broker has read them.
func (p *publisher) deliverUnacknowledged(messages []connector.Message) error {
	p.sendRange(messages, 0, len(messages))
	for sentAt := time.Now(); ; {
		p.ping(false)
		if answer, err := p.await(); err != nil {
			return err
		} else if !answer.(*pong).sentAt.Before(sentAt) {
			connector.SetOutcome(messages, connector.Taken)
			return nil
		}
	}
}

// await returns the next answer, also one that came just before the connection ended.
func (p *publisher) await() (packets.Packet, error) {
	select {
	case answer := <-p.answers:
		return answer, nil
	case <-time.After(p.dialer.Allowed() + p.dialer.Patience):
		return nil, connector.ErrSilent
	case <-p.ctx.Done():
		if len(p.answers) > 0 {
			return <-p.answers, nil
		}
		return nil, context.Cause(p.ctx)
	}
}
