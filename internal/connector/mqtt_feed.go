package connector

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirstream/weir/internal/spec"
	"github.com/weirstream/weir/internal/wire"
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

func (f *mqttFeed) Run(ctx context.Context, host *Host, inbox Inbox) error {
	box := newMailbox[mqtt.Message]()
	defer box.close()
	s, err := f.connect(ctx, host, inbox.ID(), func(_ mqtt.Client, m mqtt.Message) { box.add(m.Payload(), m, true) })
	if err != nil {
		return err
	}
	defer s.close()
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	state := loadMQTTState(inbox.State())
	opening := Parcel{State: state.save()}
	if inbox.State() != nil && !s.resumed {
		opening.Gap = "the broker " + f.url + " has not kept the subscription, so what was published meanwhile is lost"
	}
	if inbox.State() == nil || !s.resumed {
		if err := inbox.Put(s.ctx, opening); err != nil {
			return err
		}
	}
	// A resumed session's backlog comes ahead of the broker's answer, so it is stored meanwhile.
	subscribed := make(chan struct{})
	go func() {
		defer close(subscribed)
		if err := f.subscribe(s, host.Expand(f.topic)); err != nil {
			s.end(err)
		} else {
			inbox.Up()
		}
	}()
	defer func() { s.end(nil); <-subscribed }()
	takesRetained := !state.live
	return s.secrets.scrub(box.drain(s.ctx, func(p Parcel, messages []mqtt.Message) error {
		state.sift(&p, messages, takesRetained)
		if len(p.Messages) > 0 {
			if err := inbox.Put(s.ctx, p); err != nil {
				return err
			}
		}
		for _, m := range messages {
			m.Ack()
		}
		return nil
	}))
}

func (f *mqttFeed) subscribe(s *mqttSession, topic string) error {
	token := s.Subscribe(topic, f.qos, nil)
	if err := s.await(s.ctx, token); err != nil {
		return fmt.Errorf("subscribe to %s: %w", topic, err)
	}
	for _, granted := range token.(*mqtt.SubscribeToken).Result() {
		if granted > 2 {
			return fmt.Errorf("the broker refuses a subscription to %s", topic)
		}
	}
	return nil
}

// Leave ends the lasting session, so that the broker stops keeping messages for it.
func (f *mqttFeed) Leave(ctx context.Context, host *Host, inboxID string) error {
	s, err := f.connect(ctx, host, inboxID, nil)
	if err == nil {
		s.close()
	}
	return err
}

// mqttState keeps retained messages, which a broker sends at every subscription, from counting twice.
type mqttState struct {
	// live says that a message has come as it was published. It may come again as a retained one, so from the next
	// connection on none is taken. Until then, those taken are known by a hash.
	live     bool
	retained map[uint64]bool
}

// sift removes repeats from a parcel, and sets its state if that has changed.
func (s *mqttState) sift(p *Parcel, messages []mqtt.Message, takesRetained bool) {
	wasLive, known := s.live, len(s.retained)
	p.Messages = p.Messages[:0]
	for _, m := range messages {
		if m.Retained() {
			hash := fnv.New64a()
			fmt.Fprintf(hash, "%s\x00%s", m.Topic(), m.Payload())
			if !takesRetained || s.retained[hash.Sum64()] {
				continue
			}
			s.retained[hash.Sum64()] = true
		} else {
			s.live = true
		}
		p.Messages = append(p.Messages, m.Payload())
	}
	if s.live != wasLive || len(s.retained) != known {
		p.State = s.save()
	}
}

func (s *mqttState) save() []byte {
	var w wire.Writer
	if w.Bool(s.live); !s.live {
		for hash := range s.retained {
			w.Uint(hash)
		}
	}
	return w.Data
}

func loadMQTTState(data []byte) *mqttState {
	r := wire.Reader{Data: data}
	s := &mqttState{live: r.Bool(), retained: map[uint64]bool{}}
	for len(r.Data) > 0 && r.Err() == nil {
		s.retained[r.Uint()] = true
	}
	return s
}
