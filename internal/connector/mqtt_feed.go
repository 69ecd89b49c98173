package connector

import (
	"cmp"
	"context"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/engine/spec"
)

// mqttFeed subscribes in a lasting session, and acknowledges each message once it is in the inbox.
type mqttFeed struct{ mqttBroker }

func readMQTTFeed(r *spec.OptionReader) *mqttFeed {
	f := &mqttFeed{readMQTTBroker(r)}
	levels := strings.Split(f.topic, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			r.Fail("topic", "in a topic, + stands alone between slashes, and # alone at the end, as in 'fridge/+/temp' or 'fridge/#'")
		}
	}
	return f
}

func (f *mqttFeed) Key() string    { return "mqtt " + f.url + " " + f.topic }
func (f *mqttFeed) Pausable() bool { return f.qos > 0 }

func (f *mqttFeed) Resumes(state []byte) bool {
	return len(state) > 0 && state[0] == mqttStateVersion && f.loadState(state, "").url == f.url
}

func (f *mqttFeed) Run(ctx context.Context, host *Host, inbox Inbox) error {
	s := &mqttSubscription{inbox: inbox, topic: host.Expand(f.topic), qos: f.qos}
	s.state = f.loadState(inbox.State(), s.topic)
	// An old state must name its topic before that changes, even if the broker is away.
	if inbox.State() != nil && !f.Resumes(inbox.State()) {
		if err := inbox.Put(ctx, Parcel{State: s.state.save()}); err != nil {
			return err
		}
	}
	var err error
	s.mqttConn, err = f.connect(ctx, host, mqttLogin{clientID: f.clientIDFor(host, inbox.ID()), lasting: true, newest: cmp.Or(s.state.version, mqtt5)})
	if err != nil {
		return err
	}
	box := newMailbox[packets.Packet]()
	s.start(func(packet packets.Packet) {
		if m, ok := packet.(*packets.Publish); ok {
			box.add(m.Payload, m, true)
		} else {
			box.note(packet)
		}
	}, inbox.Asked())
	defer s.close()
	defer box.close()
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	if err := s.open(); err != nil {
		return err
	}
	return s.secrets.scrub(box.drain(s.ctx, func(_ Parcel, arrived []packets.Packet) error { return s.store(arrived) }))
}

// Leave ends the session, so that the broker stops keeping messages for it. If another source has the same client id,
// the session is now that one's, and only the subscriptions that it does not share are ended.
func (f *mqttFeed) Leave(ctx context.Context, host *Host, inbox Inbox, others []Feed) error {
	state := f.loadState(inbox.State(), host.Expand(f.topic))
	login := mqttLogin{clientID: f.clientIDFor(host, inbox.ID()), newest: cmp.Or(state.version, mqtt5)}
	var kept []string
	for _, other := range others {
		if heir, ok := other.(*mqttFeed); ok && host.Expand(heir.clientID) == login.clientID {
			login.lasting, kept = true, append(kept, host.Expand(heir.topic))
		}
	}
	unwanted := state.except(kept...)
	if login.lasting && len(unwanted) == 0 {
		return nil
	}
	c, err := f.connect(ctx, host, login)
	if err != nil {
		return err
	}
	c.start(func(packets.Packet) {}, nil)
	defer c.close()
	if login.lasting {
		return c.write(&packets.Unsubscribe{PacketID: 1, Topics: unwanted})
	}
	return nil
}
