package nats

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/connector"
)

const (
	// A pull is small enough for the server's buffer for one client, which it cuts off as slow when that is full.
	pullMessages = 4096
	pullBytes    = 1 << 20
	// pullLife is long, because the stream can drop messages unseen between two pulls.
	pullLife = time.Hour
	// consumerLife is how long a server keeps a consumer that nobody pulls from.
	consumerLife = 5 * time.Minute
	// stalledLooks is how many looks in a row may find messages due that do not come.
	stalledLooks = 5
)

// errConsumerLost means that a new consumer is needed, as after a long wait for room in the inbox.
var errConsumerLost = errors.New("the consumer has stopped delivering")

// streamReader reads a stream through one consumer, which acknowledges nothing. Each message is stored with its
// sequence in one commit, so none is lost or repeated.
type streamReader struct {
	feed    *feed
	inbox   connector.Inbox
	conn    *connection
	subject string
	stream  jetstream.Stream
	// info is the stream's, as last seen.
	info     *jetstream.StreamInfo
	position position

	consumer jetstream.Consumer
	// received counts the consumer's messages, as the server does.
	received uint64
	// backlogEnd is the stream's last sequence from before the consumer.
	backlogEnd uint64
	// fresh says that the source has yet to read for the first time. What the backlog sheds until then is no loss.
	fresh bool
	// waited says that the server has had a pull to answer, and nothing to send, since the position was reached.
	waited bool
	// passed is the stream's last sequence at the last look that found nothing due.
	passed uint64
}

func (f *feed) readStream(ctx context.Context, conn *connection, host *connector.Host, inbox connector.Inbox) error {
	for {
		stream, err := conn.js.Stream(ctx, host.Expand(f.stream))
		if err != nil {
			return fmt.Errorf("open the stream %s: %w", f.stream, cmp.Or(context.Cause(ctx), err))
		}
		r := &streamReader{feed: f, inbox: inbox, conn: conn, subject: host.Expand(f.subject), stream: stream, info: stream.CachedInfo()}
		began := time.Now()
		if err := r.run(ctx); !errors.Is(err, errConsumerLost) || ctx.Err() != nil || time.Since(began) < time.Second {
			return fmt.Errorf("read the stream %s: %w", f.stream, cmp.Or(context.Cause(ctx), err))
		}
	}
}

func (r *streamReader) run(ctx context.Context) error {
	if r.info.Config.Retention == jetstream.WorkQueuePolicy {
		return errors.New("it is a work queue, which is not supported: read a stream whose retention is limits")
	}
	began := time.Now()
	r.backlogEnd, r.fresh = r.info.State.LastSeq, r.inbox.State() == nil
	var opening connector.Envelope
	r.position, opening = resume(r.inbox.State(), r.info, r.subject, r.feed.latest)
	r.position.skip(r.info.State.FirstSeq, r.info, r.subject, false, &opening)
	if err := r.put(ctx, opening); err != nil {
		return err
	}
	if err := r.createConsumer(ctx); err != nil {
		return err
	}
	defer r.leave(ctx)
	// The stream may have been made anew just now.
	if err := r.refresh(ctx); err != nil {
		return err
	}
	r.inbox.CaughtUp(began)
	// A pull that brings nothing may have met a message over its limit.
	for single := false; ; {
		before := r.received
		if err := r.pull(ctx, single); err != nil {
			return err
		}
		single = r.received == before
	}
}

// createConsumer uses the inbox's id as a name, so a consumer left by a broken connection is replaced, not joined.
func (r *streamReader) createConsumer(ctx context.Context) (err error) {
	config := jetstream.ConsumerConfig{
		Name: "weir-" + r.inbox.ID(), FilterSubject: r.subject, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.position.next,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
		InactiveThreshold: min(consumerLife, cmp.Or(r.info.Config.ConsumerLimits.InactiveThreshold, consumerLife)),
	}
	if r.fresh && !r.feed.since.IsZero() {
		config.DeliverPolicy, config.OptStartSeq, config.OptStartTime = jetstream.DeliverByStartTimePolicy, 0, &r.feed.since
	}
	if r.consumer, err = r.stream.CreateConsumer(ctx, config); err == nil {
		if info := r.consumer.CachedInfo(); info.Delivered.Consumer == 0 && info.NumWaiting == 0 {
			return nil
		}
	} else if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
		return err
	}
	// Such a stream drops what no consumer waits for, so another stands in meanwhile.
	if r.info.Config.Retention == jetstream.InterestPolicy {
		standIn := config
		standIn.Name += "-meanwhile"
		_, _ = r.stream.CreateConsumer(ctx, standIn)                      // what is lost without it is reported
		defer func() { _ = r.stream.DeleteConsumer(ctx, standIn.Name) }() // or else it expires
	}
	if gone := r.stream.DeleteConsumer(ctx, config.Name); gone != nil {
		return cmp.Or(err, gone)
	}
	r.consumer, err = r.stream.CreateConsumer(ctx, config)
	return err
}

// stopPatience is how long each of its last requests may hold up a source that stops.
const stopPatience = 3 * time.Second

// leave deletes the consumer, unless the stream keeps messages only while it is there.
func (r *streamReader) leave(ctx context.Context) {
	if r.info.Config.Retention != jetstream.InterestPolicy {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
		defer cancel()
		_ = r.stream.DeleteConsumer(ctx, r.consumer.CachedInfo().Name) // or else the next connection does
	}
}

// pull stores the messages of one request, and looks at the stream while none come.
func (r *streamReader) pull(ctx context.Context, single bool) error {
	size, options := 1, []jetstream.FetchOpt{jetstream.FetchMaxWait(pullLife), jetstream.FetchHeartbeat(pullLife / 2)}
	if !single {
		size = min(pullMessages, cmp.Or(r.consumer.CachedInfo().Config.MaxRequestBatch, pullMessages))
		options = append(options, jetstream.FetchMaxBytes(pullBytes))
	}
	pulled, err := r.consumer.Fetch(size, options...)
	if err != nil {
		return err
	}
	r.waited = false
	// Where other subjects move the stream on, the position must keep up with them.
	every := time.Second
	if takesAll(r.subject, &r.info.Config) {
		every *= 5
	}
	idle := time.NewTimer(every)
	defer idle.Stop()
	for messages, stalled := pulled.Messages(), 0; stalled < stalledLooks; {
		if r.feed.finite && r.position.next > r.backlogEnd {
			return errReadAll
		}
		var caughtUp bool
		select {
		case m, ok := <-messages:
			if !ok {
				return consumerFault(pulled.Error())
			}
			group := []jetstream.Msg{m}
			for len(messages) > 0 {
				group = append(group, <-messages)
			}
			caughtUp, err = true, r.store(ctx, group)
			idle.Reset(every)
		case <-r.inbox.Asked():
			caughtUp, err = r.look(ctx)
		case <-idle.C:
			caughtUp, err = r.look(ctx)
			stalled++
			idle.Reset(every)
		case <-ctx.Done():
			r.lookLast(ctx)
			return ctx.Err()
		}
		if err != nil {
			return err
		} else if caughtUp {
			stalled = 0
		}
	}
	return errConsumerLost
}

func consumerFault(err error) error {
	for _, gone := range []error{jetstream.ErrConsumerNotFound, jetstream.ErrConsumerDeleted, jetstream.ErrConsumerLeadershipChanged, nats.ErrNoResponders} {
		if errors.Is(err, gone) {
			return fmt.Errorf("%w: %w", errConsumerLost, err)
		}
	}
	return err
}

func (r *streamReader) store(ctx context.Context, group []jetstream.Msg) error {
	var envelope connector.Envelope
	refreshed := false
	for _, m := range group {
		meta, err := m.Metadata()
		if err != nil {
			return err
		}
		if r.received++; meta.Sequence.Consumer != r.received {
			return errConsumerLost
		}
		sequence, live := meta.Sequence.Stream, meta.Sequence.Stream > r.backlogEnd
		if r.fresh {
			r.position.next, r.fresh = max(r.position.next, min(sequence, r.backlogEnd+1)), false
		}
		// In a burst the server itself can fall behind. It then has more to send, and goes on with its oldest message.
		hurried := live && meta.NumPending > 0
		if sequence > r.position.next && !refreshed && (!r.waited || hurried || takesAll(r.subject, &r.info.Config)) {
			if err := r.refresh(ctx); err != nil {
				return err
			}
			refreshed = true
		}
		r.position.skip(sequence, r.info, r.subject, r.waited && (!hurried || r.info.State.FirstSeq < sequence), &envelope)
		r.position.next, r.position.lastRead, r.waited = sequence+1, meta.Timestamp.UnixNano(), !hurried
		envelope.Messages, envelope.Topics = append(envelope.Messages, m.Data()), append(envelope.Topics, m.Subject())
	}
	return r.put(ctx, envelope)
}

// look reports whether all that is due has come, and then moves the position up to the stream's end.
func (r *streamReader) look(ctx context.Context) (caughtUp bool, err error) {
	at := time.Now()
	if err := r.refresh(ctx); err != nil {
		return false, err
	}
	consumer, err := askPatiently(ctx, r.conn, func() (*jetstream.ConsumerInfo, error) { return r.consumer.Info(ctx) })
	if err != nil {
		return false, consumerFault(err)
	}
	if consumer.NumPending > 0 || consumer.Delivered.Consumer != r.received || consumer.NumWaiting == 0 {
		return false, nil
	}
	// A consumer hears of a message a moment after the stream has it, so the end is that of the look before.
	if r.fresh {
		r.position.next, r.fresh = max(r.position.next, r.backlogEnd+1), false
	}
	var envelope connector.Envelope
	r.position.skip(max(r.passed+1, r.info.State.FirstSeq), r.info, r.subject, r.waited, &envelope)
	r.passed, r.waited = r.info.State.LastSeq, true
	if err := r.put(ctx, envelope); err != nil {
		return false, err
	}
	r.inbox.CaughtUp(at)
	return true, nil
}

// lookLast passes the latest messages of other subjects, which would count as lost if they expired before the next start.
func (r *streamReader) lookLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	if takesAll(r.subject, &r.info.Config) {
		return
	}
	if caughtUp, _ := r.look(ctx); caughtUp && r.passed >= r.position.next {
		time.Sleep(50 * time.Millisecond)
		_, _ = r.look(ctx) // at worst the position stays
	}
}

func (r *streamReader) refresh(ctx context.Context) error {
	info, err := askPatiently(ctx, r.conn, func() (*jetstream.StreamInfo, error) { return r.stream.Info(ctx) })
	if err != nil {
		return err
	} else if info.Created.UnixNano() != r.position.created {
		return errConsumerLost
	}
	r.info = info
	return nil
}

// put stores an envelope with the position, if there is anything new.
func (r *streamReader) put(ctx context.Context, envelope connector.Envelope) error {
	if envelope.State = r.position.save(); len(envelope.Messages) == 0 && envelope.Gap == "" && bytes.Equal(envelope.State, r.inbox.State()) {
		return nil
	}
	return r.inbox.Put(ctx, envelope)
}

// askPatiently asks once more after a timeout, when all that was ahead of the answer has come. That may be a long message.
func askPatiently[T any](ctx context.Context, conn *connection, ask func() (T, error)) (T, error) {
	answer, err := ask()
	if !errors.Is(err, context.DeadlineExceeded) || conn.flush(ctx) != nil {
		return answer, err
	}
	return ask()
}
