package reader

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// streamRig is a node, and a NATS server with the stream S on the subjects a and b. The node reaches it over a link.
type streamRig struct {
	*rig
	link   *link
	conn   *nats.Conn
	js     jetstream.JetStream
	config jetstream.StreamConfig
	stream jetstream.Stream
}

func newStreamRig(t *testing.T, o *server.Options, config jetstream.StreamConfig) *streamRig {
	address := freeAddress(t)
	o.Port, o.StoreDir = portOf(address), t.TempDir()
	startNATS(t, o)
	r := &streamRig{link: newLink(t, address), rig: newNode(t), config: config}
	var err error
	r.conn, err = nats.Connect(address, nats.NoReconnect())
	r.must(err)
	t.Cleanup(r.conn.Close)
	r.js, err = jetstream.New(r.conn, jetstream.WithDefaultTimeout(generous))
	r.must(err)
	r.config.Name, r.config.Subjects = "S", []string{"ev.a", "ev.b"}
	r.create()
	return r
}

func (r *streamRig) create() {
	var err error
	r.stream, err = r.js.CreateStream(r.Context(), r.config)
	r.must(err)
}

func (r *streamRig) place(more ...string) []string {
	return append([]string{"connector", "nats", "servers", r.link.address, "stream", "S"}, more...)
}

// publish sends rows in one burst, and waits until the stream has them.
func (r *streamRig) publish(subject, values string) {
	var receipts []jetstream.PubAckFuture
	for v := range strings.FieldsSeq(values) {
		receipt, err := r.js.PublishAsync(subject, []byte(row(v)))
		r.must(err)
		receipts = append(receipts, receipt)
	}
	for _, receipt := range receipts {
		select {
		case <-receipt.Ok():
		case err := <-receipt.Err():
			r.Fatal(err)
		}
	}
}

func (r *streamRig) consumers() int {
	info, err := r.stream.Info(r.Context())
	r.must(err)
	return info.State.Consumers
}

func (t *tap) awaitValue(v string) {
	t.Helper()
	t.until(v, func() bool { return len(t.values) > 0 && t.values[len(t.values)-1] == v })
}

func TestNATSStreamMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	remake := func(values string) {
		r.must(r.js.DeleteStream(t.Context(), "S"))
		r.create()
		r.publish("ev.a", values)
	}
	r.publish("ev.a", "a b")
	s := r.open(pushed(r.place()...))
	s.await(2)
	s.restart(func() { remake("c d e") })
	s.awaitValue("e")
	remake("f g h i")
	s.awaitValue("i")
	s.wantValues("a b c d e f g h i")
	s.wantLosses(-1, -1)
	s.wantSaid("made anew")
}

func TestNATSStreamCountsWhatLimitsDrop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config  jetstream.StreamConfig
		subject string
	}{
		"no filter":          {config: jetstream.StreamConfig{MaxMsgs: 10}},
		"a filter of all":    {jetstream.StreamConfig{MaxMsgs: 10}, "ev.*"},
		"a limit by subject": {config: jetstream.StreamConfig{MaxMsgsPerSubject: 10}},
		"a filter of a part": {jetstream.StreamConfig{MaxMsgs: 10}, "ev.a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newStreamRig(t, &server.Options{JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 100}}, c.config)
			r.publish("ev.b", "other")
			s := r.open(pushed(r.place("subject", c.subject, "start", "latest")...)).connected()
			r.link.hung.Store(true)
			_, shown := numbered(0, 999)
			r.publish("ev.a", shown+" last")
			r.link.hung.Store(false)
			s.awaitValue("last")
			var lost int64
			for _, n := range s.losses {
				lost += n
			}
			if len(s.values) == 1000 || c.subject == "ev.a" && lost >= 0 || c.subject != "ev.a" && int(lost)+len(s.values) != 1000 {
				t.Errorf("of 1000 it read %d and lost %v", len(s.values), s.losses)
			}
		})
	}
}

func TestNATSStreamReportsNoLossThatDidNotHappen(t *testing.T) {
	t.Parallel()
	_, others := numbered(0, 100)
	t.Run("other subjects expire", func(t *testing.T) {
		t.Parallel()
		r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgs: 10})
		s := r.open(pushed(r.place("subject", "ev.a")...)).connected()
		r.publish("ev.a", "a")
		s.await(1)
		r.publish("ev.b", others)
		r.publish("ev.a", "b")
		s.await(2)

		r.publish("ev.b", others)
		s.until("the position to pass them", func() bool {
			next, _ := binary.Uvarint(s.input.(*inboxInput).inbox.State())
			return next == 203
		})
		r.link.cut()
		r.must(r.stream.Purge(t.Context()))
		r.publish("ev.a", "c")
		s.await(3)

		r.publish("ev.b", others)
		s.restart(func() { r.must(r.stream.Purge(t.Context())) })
		r.publish("ev.a", "d")
		s.await(4)
		s.want("a b c d")
	})
	t.Run("messages went before the first read", func(t *testing.T) {
		t.Parallel()
		r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgsPerSubject: 1})
		r.publish("ev.b", "gone a")
		r.publish("ev.a", others+" b")
		s := r.open(pushed(r.place()...))
		s.await(2)
		s.want("a b")
	})
}

func TestNATSStreamHoldsOneConsumer(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxConsumers: 1, ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: time.Minute}})
	s := r.open(pushed(r.place()...))
	for i := range 4 {
		r.publish("ev.a", fmt.Sprint(i))
		s.await(i + 1)
		r.link.cut()
	}
	r.publish("ev.a", "4")
	s.await(5)
	for name := range r.stream.ConsumerNames(t.Context()).Name() {
		r.must(r.stream.DeleteConsumer(t.Context(), name))
	}
	r.publish("ev.a", "5")
	s.await(6)
	s.want("0 1 2 3 4 5")
	if s.stop(); r.consumers() != 0 {
		t.Error("a consumer is left")
	}
}

func TestNATSInterestStreamKeepsMessagesOverARestart(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	s := r.open(pushed(r.place()...)).connected()
	r.publish("ev.a", "a")
	s.await(1)
	s.restart(func() {
		// Until the server has seen the node go, it sends to the last pull.
		for consumer := range r.stream.ListConsumers(t.Context()).Info() {
			for consumer.NumWaiting > 0 {
				consumer = <-r.stream.ListConsumers(t.Context()).Info()
			}
		}
		r.publish("ev.a", "b")
	})
	s.await(2)
	s.want("a b")
}

func TestNATSStreamPullsWithinTheServersLimits(t *testing.T) {
	t.Parallel()
	limits := &server.Options{MaxPayload: 2 << 20, MaxPending: 4 << 20, JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 100}}
	r := newStreamRig(t, limits, jetstream.StreamConfig{})
	_, shown := numbered(0, 250)
	r.publish("ev.a", shown)
	for _, size := range append(make([]int, 12), 600_000) {
		_, err := r.js.Publish(t.Context(), "ev.a", fmt.Appendf(nil, `{"v":"big","pad":"%s"}`, strings.Repeat("x", 900_000+size)))
		r.must(err)
	}
	s := r.open(pushed(r.place()...))
	s.await(263)
	if s.want(shown + strings.Repeat(" big", 13)); len(s.said) > 0 {
		t.Errorf("said %q", s.said)
	}
}

func TestNATSWorkQueueIsRefusedPlainly(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	s := r.open(pushed(r.place()...))
	s.disconnected()
	s.wantSaid("it is a work queue, which is not supported")
}

// The first release stored only the next sequence.
func TestNATSResumesAPositionOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	r.publish("ev.a", "a b c d")
	source := pushed(r.place()...)
	r.plantInbox(source, []byte{3})
	s := r.open(source)
	s.awaitValue("d")
	s.want("c d")
}

func TestNATSIsQuietOnlyWhileTheServerAnswers(t *testing.T) {
	t.Parallel()
	for name, more := range map[string][]string{"stream": nil, "subject": {"stream", "", "subject", "ev.a"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
			wantQuietOnlyWhileAnswered(r.rig, r.link, r.place(more...), func(m string) { r.must(r.conn.Publish("ev.a", []byte(m))) })
		})
	}
}

func TestNATSWaitsForALongMessage(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	r.host.Patience = time.Second
	s := r.open(pushed(r.place("subject", "ev.a")...)).connected()
	r.link.down.Store(50_000)
	long := strings.Repeat("x", 150_000)
	r.publish("ev.a", long+" next")
	s.await(2)
	if s.want(long + " next"); len(s.said) > 0 {
		t.Errorf("said %q", s.said)
	}
}

func TestNATSSinkCountsOnlyWhatTheStreamTakes(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgSize: 500})
	progress, err := r.tries(3, r.place("subject", "ev.a"), "a", strings.Repeat("x", 1000))
	if err == nil || progress.Taken != 1 || progress.Repeated != 0 {
		t.Errorf("the sink says %v, and reports %+v", err, progress)
	}
}

func TestNATSSinkCountsRepeatsOnlyWhereTheStreamAllowsThem(t *testing.T) {
	t.Parallel()
	publisher := []*server.User{{Username: "all"}, {Username: "weir", Password: password, Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: []string{"ev.>"}},
	}}}
	for name, c := range map[string]struct {
		arrives  bool
		breaks   int
		window   time.Duration
		more     []string
		repeated int64
	}{
		"the answer is lost":       {arrives: true, breaks: 3},
		"the message is lost":      {breaks: 3},
		"past the window":          {breaks: 1, window: 100 * time.Millisecond, repeated: 1},
		"a user who may not ask":   {breaks: 1, more: []string{"username", "weir", "password_secret", "PASSWORD"}, repeated: 1},
		"the sink names no stream": {breaks: 1, more: []string{"stream", ""}, repeated: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newStreamRig(t, &server.Options{Users: publisher, NoAuthUser: "all"}, jetstream.StreamConfig{Duplicates: c.window})
			r.link.arrives.Store(c.arrives)
			if c.window > 0 {
				r.link.down.Store(2000) // so that connecting again takes longer than that
			}
			got := r.sendOverBreaks(r.link, c.breaks, r.place(append(c.more, "subject", "ev.a")...), "a")
			if got.Taken != 1 || got.Repeated != c.repeated {
				t.Errorf("the sink reports %+v", got)
			}
		})
	}
}

func TestNATSSinkWaitsForASlowLinkButNotForSilence(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"S", ""} {
		t.Run("stream="+stream, func(t *testing.T) {
			t.Parallel()
			r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
			r.host.Patience = time.Second
			r.link.up.Store(50_000)
			sink := r.place("stream", stream, "subject", "ev.a")
			r.send(options(sink...), "1", strings.Repeat("x", 125_000))
			r.link.up.Store(0)
			r.link.swallows.Store(true)
			if _, err := r.tries(1, sink, "a"); err == nil {
				t.Error("a row counts as written with no answer")
			}
		})
	}
}
