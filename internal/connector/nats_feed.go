package connector

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/spec"
	"github.com/weirstream/weir/internal/wire"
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
	conn, secrets, err := f.connect(ctx, host, fail)
	if err != nil {
		return err
	}
	defer conn.Close()
	if f.stream != "" {
		return secrets.scrub(f.readStream(ctx, fail, conn, host, inbox))
	}
	box := newMailbox[struct{}]()
	_, err = conn.QueueSubscribe(host.Expand(f.subject), f.queue, func(m *nats.Msg) { box.add(m.Data, struct{}{}, false) })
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
		return secrets.scrub(fmt.Errorf("subscribe to %s: %w", f.subject, err))
	}
	inbox.Up()
	return secrets.scrub(box.drain(ctx, func(p Parcel, _ []struct{}) error { return inbox.Put(ctx, p) }))
}

// readStream stores each message with its sequence in one commit, so none is lost or repeated.
func (f *natsFeed) readStream(ctx context.Context, fail func(error), conn *nats.Conn, host *Host, inbox Inbox) error {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, host.Expand(f.stream))
	if err != nil {
		return fmt.Errorf("open the stream %s: %w", f.stream, err)
	}
	next, gap := f.resume(inbox.State(), stream.CachedInfo().State)
	if gap != "" || inbox.State() == nil {
		if err := inbox.Put(ctx, Parcel{Gap: gap, State: sequenceState(next)}); err != nil {
			return err
		}
	}
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next}
	if f.subject != "" {
		config.FilterSubjects = []string{host.Expand(f.subject)}
	}
	consumer, err := stream.OrderedConsumer(ctx, config)
	if err != nil {
		return fmt.Errorf("read the stream %s: %w", f.stream, err)
	}
	box := newMailbox[uint64]()
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		if meta, err := m.Metadata(); err == nil {
			box.add(m.Data(), meta.Sequence.Stream, true)
		}
	}, jetstream.PullMaxMessages(256), jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { fail(err) }))
	if err != nil {
		return fmt.Errorf("read the stream %s: %w", f.stream, err)
	}
	defer consuming.Stop()
	inbox.Up()
	return box.drain(ctx, func(p Parcel, sequences []uint64) error {
		p.State = sequenceState(sequences[len(sequences)-1] + 1)
		return inbox.Put(ctx, p)
	})
}

// resume returns the sequence to read from, and why messages before it may be lost.
func (f *natsFeed) resume(state []byte, held jetstream.StreamState) (next uint64, gap string) {
	first := max(held.FirstSeq, 1)
	switch next := (&wire.Reader{Data: state}).Uint(); {
	case state == nil && f.latest:
		return held.LastSeq + 1, ""
	case state == nil:
		return first, ""
	case next < first:
		return first, "the stream " + f.stream + " has dropped messages that were not yet read"
	case next > held.LastSeq+1:
		return first, "the stream " + f.stream + " has been made anew, and is read from its start"
	default:
		return next, ""
	}
}

func sequenceState(next uint64) []byte {
	var w wire.Writer
	w.Uint(next)
	return w.Data
}
