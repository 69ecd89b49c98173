package mqtt

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/connector"
)

// lull is how long a broker must have sent nothing for its queue to count as empty. A busy one can be slow to begin.
// It must also have answered lullPings meanwhile, or else the lull may be a pause of either machine.
const (
	lull      = 3 * time.Second
	lullPings = 6
)

// subscription is a source's work on one connection.
type subscription struct {
	*connection
	inbox connector.Inbox
	topic string
	qos   byte
	state *session
	// wasLive is the state's live as of connecting.
	wasLive []string
	// asked says that SUBSCRIBE has been sent, and granted that it has been answered.
	asked, granted bool
	// drained is closed once the queue of any former topic has been read.
	drained chan struct{}
	// openedAt is when the connection was made, and storedAt when a message was last stored.
	openedAt, storedAt time.Time
	// quietPongs counts the pings answered since storedAt.
	quietPongs int
}

// open reports what was missed since the last connection, and subscribes.
func (s *subscription) open() error {
	state, resumed := s.state, s.accepted.SessionPresent
	s.wasLive, s.drained, s.openedAt, s.storedAt = state.live, make(chan struct{}), time.Now(), time.Now()
	var gap string
	switch {
	case !state.subscribed:
	case !resumed:
		gap = "the broker " + s.url + " has not kept the subscription, so what was published meanwhile is lost"
	case !state.queued:
		gap = s.unqueued()
	}
	state.version, state.subscribed, state.queued = s.version, state.subscribed && gap == "", true
	if !resumed {
		state.topics = nil
	}
	if slices.Contains(state.live, s.topic) {
		clear(state.retained)
	}
	former := state.except(s.topic)
	if s.version == mqtt5 || len(former) == 0 {
		return s.subscribeAlone(gap)
	}
	// NATS, which speaks only 3.1.1, drops a subscription's queue with it. So the old topic's is read first.
	s.workers.Go(func() {
		for {
			select {
			case <-time.After(lull / lullPings):
				s.ping(false)
			case <-s.drained:
				return
			case <-s.ctx.Done():
				return
			}
		}
	})
	// Meanwhile a second subscription can bring a message twice, so it waits if the first misses nothing.
	if slices.ContainsFunc(former, func(filter string) bool { return covers(filter, s.topic) }) {
		return s.save(gap)
	}
	return s.subscribe(gap)
}

func (s *subscription) unqueued() string {
	return "the broker " + s.url + " keeps no messages of QoS 0, so any that were published while the node was away are lost"
}

// save stores the state and a gap, if there is anything new.
func (s *subscription) save(gap string) error {
	if state := s.state.save(); gap != "" || !bytes.Equal(state, s.inbox.State()) {
		return s.inbox.Put(s.ctx, connector.Envelope{Gap: gap, State: state})
	}
	return nil
}

// subscribe asks for the topic, if it has yet to, and sends more packets with that request.
func (s *subscription) subscribe(gap string, more ...packets.Packet) error {
	if !s.asked {
		s.asked, s.state.topics = true, append(s.state.except(s.topic), s.topic)
		if err := s.save(gap); err != nil {
			return err
		}
		more = slices.Insert(more, 0, packets.Packet(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: s.topic, QoS: s.qos}}}))
	}
	s.send(more...)
	return nil
}

// subscribeAlone ends any former subscription only after making the new one, so that no message falls between the two.
func (s *subscription) subscribeAlone(gap string) error {
	close(s.drained)
	if former := s.state.except(s.topic); len(former) > 0 {
		return s.subscribe(gap, &packets.Unsubscribe{PacketID: 2, Topics: former})
	}
	return s.subscribe(gap)
}

// store puts messages in the inbox and acknowledges them, and then heeds the answers that came with them.
func (s *subscription) store(arrived []packets.Packet) error {
	var envelope connector.Envelope
	var acks, answers []packets.Packet
	var changed bool
	for _, packet := range arrived {
		m, ok := packet.(*packets.Publish)
		if !ok {
			answers = append(answers, packet)
			continue
		}
		isNew, changes := s.state.take(m, s.wasLive)
		if isNew {
			envelope.Messages, envelope.Topics = append(envelope.Messages, m.Payload), append(envelope.Topics, m.Topic)
		}
		if isNew && m.Duplicate {
			envelope.Repeats++
		}
		changed = changed || changes
		switch m.QoS {
		case 1:
			acks = append(acks, &packets.Puback{PacketID: m.PacketID})
		case 2: // queued for another program that had this client id
			acks = append(acks, &packets.Pubrec{PacketID: m.PacketID})
		}
	}
	if changed {
		envelope.State = s.state.save()
	}
	if len(envelope.Messages) > 0 {
		if err := s.inbox.Put(s.ctx, envelope); err != nil {
			return err
		}
		s.storedAt, s.quietPongs = time.Now(), 0
	}
	s.send(acks...)
	for _, answer := range answers {
		if err := s.heed(answer); err != nil {
			return err
		}
	}
	return nil
}

func (s *subscription) heed(answer packets.Packet) error {
	switch answer := answer.(type) {
	case *packets.Suback:
		return s.heedGrant(answer)
	case *packets.Unsuback:
		if i := slices.IndexFunc(answer.Reasons, refuses); i >= 0 {
			return fmt.Errorf("the broker refuses to end the subscription to %s: %s", s.state.except(s.topic), reason(answer.Reasons[i], answer.Properties))
		}
		s.state.topics = []string{s.topic}
		s.caughtUp(s.openedAt)
		return s.save("")
	case *packets.Pubrel:
		s.send(&packets.Pubcomp{PacketID: answer.PacketID})
	case *pong:
		select {
		case <-s.drained:
			s.caughtUp(answer.sentAt)
		default:
			s.quietPongs++
			// A busy topic has no lull.
			if s.quietPongs >= lullPings && answer.sentAt.Sub(s.storedAt) >= lull || time.Since(s.openedAt) > s.dialer.Patience/3 {
				return s.subscribeAlone("")
			}
		}
	}
	return nil
}

func (s *subscription) heedGrant(answer *packets.Suback) error {
	code := byte(packets.SubackUnspecifiederror)
	if len(answer.Reasons) > 0 {
		code = answer.Reasons[0]
	}
	if refuses(code) {
		return fmt.Errorf("the broker refuses a subscription to %s: %s", s.topic, reason(code, answer.Properties))
	}
	var gap string
	if code < s.qos {
		s.inbox.Warn("the broker " + s.url + " grants only QoS 0, so it keeps nothing while the node is away: let it grant 1, or set qos = 0")
		if s.state.subscribed {
			gap = s.unqueued()
		}
	}
	s.granted, s.state.subscribed, s.state.queued = true, true, s.state.queued && code > 0
	if err := s.save(gap); err != nil {
		return err
	}
	s.caughtUp(s.openedAt)
	return nil
}

// caughtUp waits for the session to have the source's topic, and no other.
func (s *subscription) caughtUp(at time.Time) {
	if s.granted && len(s.state.topics) == 1 {
		s.inbox.CaughtUp(at)
	}
}
