package connector

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weirstream/weir/internal/engine/spec"
)

// natsFeed subscribes to a subject, or reads a JetStream stream by sequence.
type natsFeed struct {
	natsServer
	queue  string
	latest bool
}

func readNATSFeed(r *spec.OptionReader, input FeedInput) *natsFeed {
	f := &natsFeed{natsServer: readNATSServer(r), queue: r.Text("queue", ""), latest: input.Latest}
	if f.stream == "" {
		r.Required("subject", "events.>")
	} else if f.queue != "" {
		r.Fail("queue", "queue shares out a subject, and cannot be used with stream")
	}
	return f
}

func (f *natsFeed) Key() string {
	return strings.Join([]string{"nats", f.servers, f.subject, f.stream, f.queue}, " ")
}

func (f *natsFeed) Pausable() bool { return f.stream != "" }

func (f *natsFeed) Run(ctx context.Context, host *Host, inbox Inbox) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	conn, secrets, err := f.connect(newDialer(ctx, host), host, fail)
	if err != nil {
		return err
	}
	defer conn.Close()
	if f.stream != "" {
		return secrets.scrub(f.readStream(ctx, conn, host, inbox))
	}
	return secrets.scrub(f.readSubject(ctx, fail, conn, host, inbox))
}

// natsArrival is a message's subject, or else the time of a ping that has been answered.
type natsArrival struct {
	subject  string
	pingedAt time.Time
}

func (f *natsFeed) readSubject(ctx context.Context, fail func(error), conn *nats.Conn, host *Host, inbox Inbox) error {
	box, began := newMailbox[natsArrival](), time.Now()
	_, err := conn.QueueSubscribe(host.Expand(f.subject), f.queue, func(m *nats.Msg) { box.add(m.Data, natsArrival{subject: m.Subject}, false) })
	if err == nil {
		err = flush(ctx, conn)
	}
	if err == nil {
		opening := Parcel{State: []byte{1}}
		if inbox.State() != nil {
			opening.Gap = "NATS keeps nothing for a subscriber that is away, so what was published meanwhile is lost: use stream"
		}
		err = inbox.Put(ctx, opening)
	}
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", f.subject, err)
	}
	inbox.CaughtUp(began)
	var pinger sync.WaitGroup
	defer pinger.Wait()
	defer fail(nil)
	pinger.Go(func() {
		for {
			select {
			case <-inbox.Asked():
				if at := time.Now(); flush(ctx, conn) == nil {
					_ = conn.Barrier(func() { box.note(natsArrival{pingedAt: at}) }) // a closed connection is reported anyway
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return box.drain(ctx, func(p Parcel, arrived []natsArrival) error {
		var answered time.Time
		for _, a := range arrived {
			if a.subject != "" {
				p.Topics = append(p.Topics, a.subject)
			} else {
				answered = a.pingedAt
			}
		}
		if len(p.Messages) > 0 || p.Dropped > 0 {
			if err := inbox.Put(ctx, p); err != nil {
				return err
			}
		}
		if !answered.IsZero() {
			inbox.CaughtUp(answered)
		}
		return nil
	})
}
