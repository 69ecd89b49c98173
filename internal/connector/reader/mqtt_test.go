package reader

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

// raw publishes as another program would.
func (b *broker) raw(topic string, qos byte, retain bool, messages ...string) {
	b.Helper()
	c := b.client("sensor", true)
	defer c.Disconnect(1000)
	for _, m := range messages {
		if token := c.Publish(topic, qos, retain, m); token.Wait() && token.Error() != nil {
			b.Fatal(token.Error())
		}
	}
}

// restart stops the node, does something while it is away, and starts it again.
func (t *tap) restart(meanwhile func()) {
	t.Helper()
	t.stop()
	t.halt()
	meanwhile()
	t.boot()
	t.start()
	t.connected()
}

func (t *tap) wantLosses(losses ...int64) {
	t.Helper()
	if !slices.Equal(t.losses, losses) {
		t.Fatalf("lost %v, want %v; said %q", t.losses, losses, t.said)
	}
}

// tries writes one delivery several times over, and returns the last error and report.
func (r *rig) tries(n int, sink []string, values ...string) (last connector.Progress, err error) {
	rows := textRows(values)
	out, err := connector.OpenSink(r.host, spec.Sink{Name: "out", Options: options(sink...)}, batch.Schema{{Name: "v", Type: batch.Text}})
	r.must(err)
	defer out.Close()
	for i := range n {
		err = out.Write(r.Context(), connector.Delivery{
			ID: "1", Again: i > 0, Report: func(p connector.Progress) { last = p },
			Batches: func(yield func(*batch.Batch, error) bool) { yield(rows, nil) },
		})
	}
	return last, err
}

func TestMQTTSinkFailsOnWhatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 2000)
	for name, c := range map[string]struct {
		config, acl, reason string
		sink                []string
		taken               string
	}{
		"ACL":                  {acl: "topic read fridge/#\ntopic write fridge/last", reason: "not authorized"},
		"payload size":         {config: "message_size_limit 1000", reason: "too large", taken: "a"},
		"packet size":          {config: "max_packet_size 1000", reason: "too large", taken: "a"},
		"packet size at QoS 0": {config: "max_packet_size 1000", sink: []string{"qos", "0"}, reason: "too large", taken: "a"},
		"QoS":                  {config: "max_qos 0", reason: "set qos = 0"},
		"retained":             {config: "retain_available false", sink: []string{"retain", "true"}, reason: "set retain = false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newNode(t)
			if c.acl != "" {
				r.add("acl", c.acl+"\n")
				c.config = "acl_file " + r.path("acl")
			}
			b := startMosquitto(r, c.config)
			s := r.open(pushed(b.options()...)).connected()
			progress, err := r.tries(3, b.options(append(c.sink, "topic", "fridge/one")...), "a", long)
			if err == nil || !strings.Contains(err.Error(), c.reason) {
				t.Fatalf("the sink says %v", err)
			}
			if progress.Taken != int64(len(c.taken)) || progress.Repeated != 0 {
				t.Errorf("the sink reports %+v", progress)
			}
			b.raw("fridge/last", 0, false, row("last"))
			s.await(len(c.taken) + 1)
			s.wantValues(strings.TrimSpace(c.taken + " last"))
		})
	}
}

func TestMQTTSinkKeepsToVersion5AfterOneHangUp(t *testing.T) {
	t.Parallel()
	r := newNode(t)
	b := startMosquitto(r, "message_size_limit 5")
	l := newLink(t, b.address)
	sink := b.options("url", "tcp://"+l.address, "topic", "t")
	l.refusals.Store(1)
	if _, err := r.tries(1, sink, "refused"); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("the sink says %v", err)
	}
	// A broker that always hangs up on version 5 is still served.
	l.refusals.Store(2)
	_, err := r.tries(1, sink, "unheard")
	r.must(err)
}

func TestMQTTCarriesManyMessagesInOrder(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		s := r.open(pushed(b.options()...)).connected()
		_, shown := numbered(0, 1500)
		b.publish(r, strings.Fields(shown)...)
		s.await(1500)
		s.want(shown)
	})
}

func TestMQTTOverTLSAndWebSockets(t *testing.T) {
	t.Parallel()
	r, donor := newNode(t), httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	r.must(err)
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	r.add("cert", authority)
	r.add("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.host.Secret = func(string) (string, error) { return authority, nil }
	secure, web := freeAddress(t), freeAddress(t)
	b := startMosquitto(r, fmt.Sprintf("listener %d 127.0.0.1\ncertfile %s\nkeyfile %s", portOf(secure), r.path("cert"), r.path("key")))
	startNATS(t, natsWithWebSocket(t, web))
	for _, place := range [][]string{{"url", "mqtts://" + secure, "tls_ca_secret", "CA"}, {"url", "ws://" + web + "/mqtt"}} {
		s := r.openAs(place[1], pushed(b.options(place...)...)).connected()
		long := strings.Repeat("x", 100_000)
		r.send(options(b.options(append(place, "topic", "fridge/one")...)...), "1", "a", long, "b")
		s.await(3)
		s.want("a " + long + " b")
	}
	if _, err := r.tries(1, b.options("url", "mqtts://"+secure, "topic", "t"), "a"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown authority the sink says %v", err)
	}
}

func TestMQTTReportsGapsAtQoS0(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, asked string
		published     byte
		gaps          []int64
	}{
		"granted":   {config: "max_qos 0", asked: "1", gaps: []int64{-1, -1}},
		"asked":     {asked: "0", published: 1, gaps: []int64{-1, -1}},
		"published": {asked: "1", gaps: []int64{-1, -1}},
		"none":      {asked: "1", published: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newNode(t)
			b := startMosquitto(r, c.config)
			s := r.open(pushed(b.options("qos", c.asked)...)).connected()
			for i := range 3 {
				if i > 0 {
					s.restart(func() {})
				}
				b.raw("fridge/one", c.published, false, row(fmt.Sprint(i)))
				s.await(i + 1)
			}
			s.wantValues("0 1 2")
			s.wantLosses(c.gaps...)
			if warned := strings.Contains(fmt.Sprint(s.said), "grants only QoS 0"); warned != (name == "granted") {
				t.Errorf("said %q", s.said)
			}
		})
	}
}

func TestMQTTIsQuietOnlyWhileTheBrokerAnswers(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		l := newLink(r.T, b.address)
		wantQuietOnlyWhileAnswered(r, l, b.options("url", "tcp://"+l.address), func(m string) { b.raw("fridge/one", 1, false, m) })
	})
}

func TestMQTTWaitsForALongMessageButNotForSilence(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		r.host.Patience = time.Second
		in, out := newLink(r.T, b.address), newLink(r.T, b.address)
		s := r.open(pushed(b.options("url", "tcp://"+in.address)...)).connected()
		in.down.Store(50_000)
		out.up.Store(50_000)
		long, dials := strings.Repeat("x", 125_000), in.dials.Load()
		r.send(options(b.options("url", "tcp://"+out.address, "topic", "fridge/one")...), "1", long, "next")
		s.await(2)
		if s.want(long + " next"); in.dials.Load() != dials {
			r.Errorf("it has connected again: %q", s.said)
		}
		in.hung.Store(true)
		s.disconnected()
		s.wantSaid("does not answer")
	})
}

func TestMQTTChangeOfTopicKeepsTheSession(t *testing.T) {
	for name, more := range map[string][]string{"random id": nil, "fixed id": {"client_id", "weir-{node}"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachBroker(t, func(r *rig, b *broker) {
				b.raw("t/b", 1, true, row("retained-b"))
				s := r.open(pushed(b.options(append(more, "topic", "t/a")...)...)).connected()
				replace := func(topic string, meanwhile func()) {
					s.restart(func() { meanwhile(); s.source.Options["topic"] = topic })
					r.hub.Declare([]spec.Source{s.source}, nil)
				}
				b.raw("t/a", 1, true, row("retained-a"))
				s.await(1)
				text, queued := numbered(0, 200)
				replace("t/+", func() {
					var rows []string
					for v := range strings.FieldsSeq(text) {
						rows = append(rows, row(v))
					}
					b.raw("t/a", 1, false, rows...)
				})
				s.await(202)
				s.want("retained-a " + queued + " retained-b")

				s.values = nil
				replace("u", func() { b.raw("t/c", 1, false, row("queued")) })
				b.raw("u", 1, false, row("first"))
				s.await(2)
				b.raw("t/a", 1, false, row("unwanted"))
				b.raw("u", 1, false, row("last"))
				s.await(3)
				s.want("queued first last")
			})
		})
	}
}

// Under 3.1.1 the old subscription stays until its queue is read, which a busy topic never shows.
func TestMQTTHearsANewTopicWhileTheOldIsBusy(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		r.host.Patience = time.Hour
		source := pushed(b.options("topic", "old")...)
		old := b.client("weir"+r.plantInbox(source, []byte{1}), false)
		old.Subscribe("old", 1, nil).Wait()
		old.Disconnect(1000)
		s := r.open(source).connected()
		sensor := b.client("busy", true)
		defer sensor.Disconnect(1000)
		ctx, cancel := context.WithCancel(r.Context())
		var sending sync.WaitGroup
		defer sending.Wait()
		defer cancel()
		sending.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				for _, topic := range []string{"old", "new"} {
					sensor.Publish(topic, 1, false, row(topic)).Wait()
				}
			}
		})
		s.stop()
		s.source.Options["topic"] = "new"
		r.hub.Declare([]spec.Source{s.source}, nil)
		s.start()
		s.until("the new topic", func() bool { return slices.Contains(s.values, "new") })
	})
}

func TestMQTTSinkCountsWhatWentUnanswered(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		l := newLink(r.T, b.address)
		// A connection's first message goes alone.
		if got := r.sendOverBreaks(l, 1, b.options("url", "tcp://"+l.address, "topic", "t"), "a", "b"); got.Taken != 2 || got.Repeated != 1 {
			r.Errorf("the sink reports %+v", got)
		}
	})
}

func TestMQTTRenamedSourceKeepsAFixedSession(t *testing.T) {
	t.Parallel()
	r := newNode(t)
	b := startMosquitto(r, "")
	s := r.open(pushed(b.options("client_id", "fixed", "topic", "old")...)).connected()
	s.stop()
	b.raw("old", 1, false, row("queued"))
	renamed := pushed(b.options("client_id", "fixed", "topic", "new")...)
	renamed.Name = "renamed"
	s = r.openAs("other", renamed).connected()
	s.await(1)
	r.hub.Forget("q")
	r.hub.inboxes.leaving.Wait()
	b.raw("old", 1, false, row("unwanted"))
	b.raw("new", 1, false, row("wanted"))
	s.await(2)
	s.want("queued wanted")
}

// The first release spoke 3.1.1, and its state was one byte once a message had come.
func TestMQTTResumesASessionOfTheFirstRelease(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		source := pushed(b.options()...)
		id := r.plantInbox(source, []byte{1})
		b.raw("fridge/one", 1, true, row("read-before"))
		old := b.client("weir"+id, false)
		old.Subscribe("fridge/+", 1, nil).Wait()
		old.Disconnect(1000)
		b.raw("fridge/one", 1, false, row("queued"))
		s := r.open(source).connected()
		s.await(1)
		b.raw("fridge/one", 1, false, row("new"))
		s.await(2)
		s.want("queued new")
	})
}

// plantInbox makes a source's inbox with a state, and returns its id.
func (r *rig) plantInbox(source spec.Source, state []byte) string {
	s, err := readSettings(source, Defaults{})
	r.must(err)
	st, err := r.hub.inboxes.station(inboxName(s))
	r.must(err)
	r.must(st.Put(r.Context(), connector.Parcel{State: state}))
	return st.id
}

func TestRejectedMessageHasItsTextAndTopic(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		s := r.open(events(0, b.options()...)).connected()
		ahead := strings.TrimSpace(event("ahead", time.Now().Add(time.Hour)))
		b.raw("fridge/one", 1, false, event("a", second(1)))
		b.raw("fridge/two", 1, false, "["+event("b", second(2))+","+ahead+"]")
		b.raw("fridge/three", 1, false, "broken")
		s.until("the rejects", func() bool { return len(s.rejects) == 2 })
		var got []string
		for _, reject := range s.rejects {
			got = append(got, reject.Origin+" "+reject.Text)
		}
		if slices.Sort(got); !slices.Equal(got, []string{"fridge/three broken", "fridge/two " + ahead}) {
			r.Errorf("rejected %q", got)
		}
		s.wantValues("a b")
	})
}
