package mqtt

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wake"
)

// feed subscribes in a lasting session, and acknowledges each message once it is in the inbox.
type feed struct{ broker }

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless = true
	s.ReadShared(r)
	f := &feed{readBroker(r)}
	levels := strings.Split(f.topic, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			r.Fail("topic", "in a topic, + stands alone between slashes, and # alone at the end, as in 'fridge/+/temp' or 'fridge/#'")
		}
	}
	s.Feed = f
}

func (f *feed) Key() string    { return "mqtt " + f.url + " " + f.topic }
func (f *feed) Pausable() bool { return f.qos > 0 }

func (f *feed) Resumes(state []byte) bool {
	return len(state) > 0 && state[0] == stateVersion && f.loadState(state, "").url == f.url
}

func (f *feed) Run(ctx context.Context, host *connector.Host, inbox connector.Inbox) error {
	s := &subscription{inbox: inbox, topic: host.Expand(f.topic), qos: f.qos}
	s.state = f.loadState(inbox.State(), s.topic)
	// An old state must name its topic before that changes, even if the broker is away.
	if inbox.State() != nil && !f.Resumes(inbox.State()) {
		if err := inbox.Put(ctx, connector.Envelope{State: s.state.save()}); err != nil {
			return err
		}
	}
	var err error
	s.connection, err = f.connect(ctx, host, login{clientID: f.clientIDFor(host, inbox.ID()), lasting: true, newest: cmp.Or(s.state.version, mqtt5)})
	if err != nil {
		return err
	}
	box := connector.NewMailbox[packets.Packet]()
	s.start(func(packet packets.Packet) {
		if m, ok := packet.(*packets.Publish); ok {
			box.Add(m.Payload, m, true)
		} else {
			box.Note(packet)
		}
	}, inbox.Asked())
	defer s.Close()
	defer box.Close()
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	if err := s.open(); err != nil {
		return err
	}
	return s.secrets.Scrub(box.Drain(s.ctx, func(_ connector.Envelope, arrived []packets.Packet) error { return s.store(arrived) }))
}

// Leave ends the session, so that the broker stops keeping messages for it. If another source has the same client id,
// the session is now that one's, and only the subscriptions that it does not share are ended.
func (f *feed) Leave(ctx context.Context, host *connector.Host, inbox connector.Inbox, others []connector.Feed) error {
	state := f.loadState(inbox.State(), host.Expand(f.topic))
	login := login{clientID: f.clientIDFor(host, inbox.ID()), newest: cmp.Or(state.version, mqtt5)}
	var kept []string
	for _, other := range others {
		if successor, ok := other.(*feed); ok && host.Expand(successor.clientID) == login.clientID {
			login.lasting, kept = true, append(kept, host.Expand(successor.topic))
		}
	}
	unwanted := state.except(kept...)
	if login.lasting && len(unwanted) == 0 {
		return nil
	}
	// The other source may take the connection back before the broker has heard.
	for {
		c, err := f.connect(ctx, host, login)
		if err != nil {
			return err
		}
		answered := wake.NewSignal()
		c.start(func(packet packets.Packet) {
			if _, ok := packet.(*packets.Unsuback); ok {
				answered.Fire()
			}
		}, nil)
		done := !login.lasting
		if !done {
			c.send(&packets.Unsubscribe{PacketID: 1, Topics: unwanted})
			select {
			case <-answered:
				done = true
			case <-c.closed:
			case <-ctx.Done():
			}
		}
		if c.Close(); done || !wake.Wait(ctx, nil, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}
