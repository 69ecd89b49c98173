package nats

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/spec"
)

// feed subscribes to a subject, or reads a JetStream stream by sequence.
type feed struct {
	server
	queue  string
	latest bool
	// since, unless zero, is where a stream is first read, and finite has it end with the messages that it had then.
	since  time.Time
	finite bool
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless, s.Backlog, s.Seeks = true, true, r.Text("stream", "") != ""
	s.ReadShared(r)
	f := &feed{server: readServer(r), queue: r.Text("queue", "")}
	if f.stream == "" {
		r.Required("subject", "events.>")
	} else if f.queue != "" {
		r.Fail("queue", "queue shares out a subject, and cannot be used with stream")
	}
	if s.Ranged() {
		r.Lookup("when_full") // that is for the inbox, which this query does not use
		s.Open = f.open
		return
	}
	// With a time to start at, each query reads the past for itself.
	f.latest, s.Feed = s.Options["start"] != "earliest", f
}

func (f *feed) Key() string {
	return strings.Join([]string{"nats", f.servers, f.subject, f.stream, f.queue}, " ")
}

func (f *feed) Pausable() bool { return f.stream != "" }

func (f *feed) Run(ctx context.Context, host *connector.Host, inbox connector.Inbox) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	conn, err := f.connect(ctx, host, fail)
	if err != nil {
		return err
	}
	defer conn.Close()
	if f.stream != "" {
		return conn.secrets.Scrub(f.readStream(ctx, conn, host, inbox))
	}
	return conn.secrets.Scrub(f.readSubject(ctx, fail, conn, host, inbox))
}

// arrival is a message's subject, or else the time of a ping that has been answered.
type arrival struct {
	subject  string
	pingedAt time.Time
}

func (f *feed) readSubject(ctx context.Context, fail func(error), conn *connection, host *connector.Host, inbox connector.Inbox) error {
	box, began := connector.NewMailbox[arrival](), time.Now()
	_, err := conn.QueueSubscribe(host.Expand(f.subject), f.queue, func(m *nats.Msg) { box.Add(m.Data, arrival{subject: m.Subject}, false) })
	if err == nil {
		err = conn.flush(ctx)
	}
	if err == nil {
		opening := connector.Envelope{State: []byte{1}}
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
				if at := time.Now(); conn.flush(ctx) == nil {
					_ = conn.Barrier(func() { box.Note(arrival{pingedAt: at}) }) // a closed connection is reported anyway
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return box.Drain(ctx, func(p connector.Envelope, arrived []arrival) error {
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
