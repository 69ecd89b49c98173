package nats_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/spec"
)

func TestNATSSubject(t *testing.T) {
	t.Parallel()
	r, address := connectortest.NewNode(t), connectortest.FreeAddress(t)
	start := func() func() {
		return connectortest.StartNATS(t, &server.Options{Port: connectortest.PortOf(address), StoreDir: t.TempDir(), Username: "me", Password: connectortest.Password}).Stop
	}
	stop := start()
	login := []string{"connector", "nats", "servers", address, "username", "me", "password_secret", "PASSWORD"}
	s := r.Open(connectortest.Pushed(append(login, "subject", "events.>")...)).Connected()
	r.Send(connectortest.Options(append(login, "subject", "events.{node}")...), "1", "a", "b")
	s.Await(2)
	s.Want("a b")
	stop()
	s.Disconnected()
	start()
	s.Connected()
	r.Send(connectortest.Options(append(login, "subject", "events.x")...), "2", "c")
	s.Await(3)
	if s.WantValues("a b c"); !slices.Equal(s.Losses, []int64{-1}) {
		t.Errorf("the outage was reported as %v", s.Losses)
	}

	wrong := r.OpenAs("wrong", connectortest.Pushed(append(login, "subject", "other", "username", "you")...))
	if wrong.Disconnected(); strings.Contains(fmt.Sprint(wrong.Condition(), wrong.Said), connectortest.Password) {
		t.Errorf("the secret shows in %+v", wrong.Condition())
	}
}

func TestNATSStreamIsExactlyOnce(t *testing.T) {
	t.Parallel()
	r, address, dir := connectortest.NewNode(t), connectortest.FreeAddress(t), t.TempDir()
	stop := connectortest.StartNATS(t, &server.Options{Port: connectortest.PortOf(address), StoreDir: dir}).Stop
	conn, err := nats.Connect(address, nats.NoReconnect(), nats.Timeout(connectortest.Generous))
	r.Must(err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(connectortest.Generous))
	r.Must(err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events"}})
	r.Must(err)
	place := []string{"connector", "nats", "servers", address, "stream", "EVENTS", "subject", "events"}
	r.Send(connectortest.Options(place...), "1", "a", "b")
	r.Send(connectortest.Options(place...), "1", "a", "b") // as after a crash
	s := r.Open(connectortest.Pushed(place...))
	s.Await(2)
	s.Stop()
	r.Halt()
	r.Send(connectortest.Options(place...), "2", "c")
	r.Boot()
	s.Resume()
	s.Await(3)
	s.Want("a b c")

	s.Stop()
	r.Send(connectortest.Options(place...), "3", "dropped")
	r.Must(stream.Purge(t.Context()))
	stop()
	s.Resume()
	s.Disconnected()
	connectortest.StartNATS(t, &server.Options{Port: connectortest.PortOf(address), StoreDir: dir})
	r.Send(connectortest.Options(place...), "4", "d")
	s.Await(4)
	s.WantValues("a b c d")
	s.WantSaid("has dropped messages")
}

// streamRig is a node, and a NATS server with the stream S on the subjects a and b. The node reaches it over a link.
type streamRig struct {
	*connectortest.Node
	link   *connectortest.Proxy
	conn   *nats.Conn
	js     jetstream.JetStream
	config jetstream.StreamConfig
	stream jetstream.Stream
}

func newStreamRig(t *testing.T, o *server.Options, config jetstream.StreamConfig) *streamRig {
	address := connectortest.FreeAddress(t)
	o.Port, o.StoreDir = connectortest.PortOf(address), t.TempDir()
	connectortest.StartNATS(t, o)
	r := &streamRig{link: connectortest.NewProxy(t, address), Node: connectortest.NewNode(t), config: config}
	var err error
	r.conn, err = nats.Connect(address, nats.NoReconnect(), nats.Timeout(connectortest.Generous))
	r.Must(err)
	t.Cleanup(r.conn.Close)
	r.js, err = jetstream.New(r.conn, jetstream.WithDefaultTimeout(connectortest.Generous))
	r.Must(err)
	r.config.Name, r.config.Subjects = "S", []string{"ev.a", "ev.b"}
	r.create()
	return r
}

func (r *streamRig) create() {
	var err error
	r.stream, err = r.js.CreateStream(r.Context(), r.config)
	r.Must(err)
}

func (r *streamRig) place(more ...string) []string {
	return append([]string{"connector", "nats", "servers", r.link.Address, "stream", "S"}, more...)
}

// publish sends rows in one burst, and waits until the stream has them.
func (r *streamRig) publish(subject, values string) {
	var receipts []jetstream.PubAckFuture
	for v := range strings.FieldsSeq(values) {
		receipt, err := r.js.PublishAsync(subject, []byte(connectortest.Row(v)))
		r.Must(err)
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
	r.Must(err)
	return info.State.Consumers
}

func TestNATSStreamMadeAnewIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	remake := func(values string) {
		r.Must(r.js.DeleteStream(t.Context(), "S"))
		r.create()
		r.publish("ev.a", values)
	}
	r.publish("ev.a", "a b")
	s := r.Open(connectortest.Pushed(r.place()...))
	s.Await(2)
	s.Restart(func() { remake("c d e") })
	s.AwaitValue("e")
	remake("f g h i")
	s.AwaitValue("i")
	s.WantValues("a b c d e f g h i")
	s.WantLosses(-1, -1)
	s.WantSaid("made anew")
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
			s := r.Open(connectortest.Pushed(r.place("subject", c.subject, "start", "latest")...)).Connected()
			r.link.Hung.Store(true)
			_, shown := connectortest.Numbered(0, 999)
			r.publish("ev.a", shown+" last")
			r.link.Hung.Store(false)
			s.AwaitValue("last")
			var lost int64
			for _, n := range s.Losses {
				lost += n
			}
			if len(s.Values) == 1000 || c.subject == "ev.a" && lost >= 0 || c.subject != "ev.a" && int(lost)+len(s.Values) != 1000 {
				t.Errorf("of 1000 it read %d and lost %v", len(s.Values), s.Losses)
			}
		})
	}
}

func TestNATSStreamReportsNoLossThatDidNotHappen(t *testing.T) {
	t.Parallel()
	_, others := connectortest.Numbered(0, 100)
	t.Run("other subjects expire", func(t *testing.T) {
		t.Parallel()
		r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgs: 10})
		s := r.Open(connectortest.Pushed(r.place("subject", "ev.a")...)).Connected()
		r.publish("ev.a", "a")
		s.Await(1)
		r.publish("ev.b", others)
		r.publish("ev.a", "b")
		s.Await(2)

		r.publish("ev.b", others)
		s.Until("the position to pass them", func() bool {
			state, _, err := r.InboxLog().Last(connectortest.InboxState)
			r.Must(err)
			next, _ := binary.Uvarint(state.Data)
			return next == 203
		})
		r.link.Cut()
		r.Must(r.stream.Purge(t.Context()))
		r.publish("ev.a", "c")
		s.Await(3)

		r.publish("ev.b", others)
		s.Restart(func() { r.Must(r.stream.Purge(t.Context())) })
		r.publish("ev.a", "d")
		s.Await(4)
		s.Want("a b c d")
	})
	t.Run("messages went before the first read", func(t *testing.T) {
		t.Parallel()
		r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgsPerSubject: 1})
		r.publish("ev.b", "gone a")
		r.publish("ev.a", others+" b")
		s := r.Open(connectortest.Pushed(r.place()...))
		s.Await(2)
		s.Want("a b")
	})
}

func TestNATSStreamHoldsOneConsumer(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxConsumers: 1, ConsumerLimits: jetstream.StreamConsumerLimits{InactiveThreshold: time.Minute}})
	s := r.Open(connectortest.Pushed(r.place()...))
	for i := range 4 {
		r.publish("ev.a", fmt.Sprint(i))
		s.Await(i + 1)
		r.link.Cut()
	}
	r.publish("ev.a", "4")
	s.Await(5)
	for name := range r.stream.ConsumerNames(t.Context()).Name() {
		r.Must(r.stream.DeleteConsumer(t.Context(), name))
	}
	r.publish("ev.a", "5")
	s.Await(6)
	s.Want("0 1 2 3 4 5")
	if s.Stop(); r.consumers() != 0 {
		t.Error("a consumer is left")
	}
}

func TestNATSInterestStreamKeepsMessagesOverARestart(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	s := r.Open(connectortest.Pushed(r.place()...)).Connected()
	r.publish("ev.a", "a")
	s.Await(1)
	s.Restart(func() {
		// Until the server has seen the node go, it sends to the last pull.
		for consumer := range r.stream.ListConsumers(t.Context()).Info() {
			for consumer.NumWaiting > 0 {
				consumer = <-r.stream.ListConsumers(t.Context()).Info()
			}
		}
		r.publish("ev.a", "b")
	})
	s.Await(2)
	s.Want("a b")
}

func TestNATSStreamPullsWithinTheServersLimits(t *testing.T) {
	t.Parallel()
	limits := &server.Options{MaxPayload: 2 << 20, MaxPending: 4 << 20, JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 100}}
	r := newStreamRig(t, limits, jetstream.StreamConfig{})
	_, shown := connectortest.Numbered(0, 250)
	r.publish("ev.a", shown)
	for _, size := range append(make([]int, 12), 600_000) {
		_, err := r.js.Publish(t.Context(), "ev.a", fmt.Appendf(nil, `{"v":"big","pad":"%s"}`, strings.Repeat("x", 900_000+size)))
		r.Must(err)
	}
	s := r.Open(connectortest.Pushed(r.place()...))
	s.Await(263)
	if s.Want(shown + strings.Repeat(" big", 13)); len(s.Said) > 0 {
		t.Errorf("said %q", s.Said)
	}
}

func TestNATSWorkQueueIsRefusedPlainly(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	s := r.Open(connectortest.Pushed(r.place()...))
	s.Disconnected()
	s.WantSaid("it is a work queue, which is not supported")
}

// The first release stored only the next sequence.
func TestNATSResumesAPositionOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	r.publish("ev.a", "a b c d")
	source := connectortest.Pushed(r.place()...)
	r.PlantInbox("nats "+r.link.Address+"  S ", []byte{3})
	s := r.Open(source)
	s.AwaitValue("d")
	s.Want("c d")
}

func TestNATSWaitsForALongMessage(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	r.Host.Patience = connectortest.Brief
	s := r.Open(connectortest.Pushed(r.place("subject", "ev.a")...)).Connected()
	r.link.Down.Store(connectortest.SlowLink)
	long := strings.Repeat("x", 150_000)
	r.publish("ev.a", long+" next")
	s.Await(2)
	if s.Want(long + " next"); len(s.Said) > 0 {
		t.Errorf("said %q", s.Said)
	}
}

func TestNATSSinkCountsOnlyWhatTheStreamTakes(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{MaxMsgSize: 500})
	progress, err := r.Deliver(3, r.place("subject", "ev.a"), "a", strings.Repeat("x", 1000))
	if err == nil || progress.Taken != 1 || progress.Repeated != 0 {
		t.Errorf("the sink says %v, and reports %+v", err, progress)
	}
}

func TestNATSSinkCountsRepeatsOnlyWhereTheStreamAllowsThem(t *testing.T) {
	t.Parallel()
	publisher := []*server.User{{Username: "all"}, {Username: "weir", Password: connectortest.Password, Permissions: &server.Permissions{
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
			r.link.Arrives.Store(c.arrives)
			if c.window > 0 {
				r.link.Down.Store(2000) // so that connecting again takes longer than that
			}
			got := r.SendOverBreaks(r.link, c.breaks, r.place(append(c.more, "subject", "ev.a")...), "a")
			if got.Taken != 1 || got.Repeated != c.repeated {
				t.Errorf("the sink reports %+v", got)
			}
		})
	}
}

func TestNATSSinkWaitsForASlowLinkButNotForSilence(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"S", ""} {
		start := func(t *testing.T) (r *streamRig, sink []string) {
			t.Parallel()
			r = newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
			r.Host.Patience = connectortest.Brief
			return r, r.place("stream", stream, "subject", "ev.a")
		}
		t.Run("slow/stream="+stream, func(t *testing.T) {
			r, sink := start(t)
			r.link.Up.Store(connectortest.SlowLink)
			r.Send(connectortest.Options(sink...), "1", strings.Repeat("x", 125_000))
		})
		t.Run("silent/stream="+stream, func(t *testing.T) {
			r, sink := start(t)
			r.link.Swallows.Store(true)
			if _, err := r.Deliver(1, sink, "a"); err == nil {
				t.Error("a row counts as written with no answer")
			}
		})
	}
}

func TestASourceThatStartsAtATimeHasNoInbox(t *testing.T) {
	t.Parallel()
	r := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{})
	for _, c := range []struct {
		start string
		inbox bool
	}{{"2h", false}, {"earliest", true}} {
		source := connectortest.Events(0, "connector", "nats", "servers", r.conn.ConnectedAddr(), "stream", "S", "start", c.start)
		faults := r.Readers.Declare([]spec.Source{source}, nil)
		if logs := r.Host.Store.Names(); len(faults) > 0 || len(logs) > 0 != c.inbox {
			t.Errorf("from %s, it has %q and %v", c.start, logs, faults)
		}
	}
}

func TestAStreamIsReadByTime(t *testing.T) {
	t.Parallel()
	r, now := newStreamRig(t, &server.Options{}, jetstream.StreamConfig{}), time.Now()
	publish := func(subject, v string, ago time.Duration) {
		_, err := r.js.Publish(t.Context(), subject, []byte(connectortest.Event(v, now.Add(-ago))))
		r.Must(err)
	}
	source := connectortest.Events(0, "connector", "nats", "servers", r.conn.ConnectedAddr(), "stream", "S", "subject", "ev.a")
	ended := func(since, until time.Duration) *connectortest.Query {
		source := source
		source.Since, source.Until = now.Add(-since), now.Add(-until)
		q := r.Open(source)
		q.Until("the end", func() bool { return q.Over })
		return q
	}
	ended(time.Hour, 0).Want("")
	publish("ev.a", "a", 3*time.Hour)
	publish("ev.a", "b", 2*time.Hour)
	publish("ev.a", "c", time.Hour)
	publish("ev.b", "other", time.Hour)
	ended(2*time.Hour, time.Hour).Want("b")
	// Messages that were stored long before the range are not even fetched.
	_, err := r.js.Publish(t.Context(), "ev.a", []byte("{bad"))
	r.Must(err)
	ended(-time.Hour, -2*time.Hour).Want("")

	source.Since = now.Add(-2 * time.Hour)
	live := r.Open(source)
	live.Until("the bad row", func() bool { return len(live.Rejects) == 1 })
	live.Restart(func() { publish("ev.a", "d", 0) })
	live.Await(3)
	if live.WantValues("b c d"); len(live.Losses) > 0 || len(live.Rejects) != 1 {
		t.Errorf("lost %v, and rejected %v", live.Losses, live.Rejects)
	}
}
