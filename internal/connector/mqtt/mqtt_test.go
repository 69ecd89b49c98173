package mqtt_test

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (b *broker) publish(r *connectortest.Node, values ...string) {
	r.Helper()
	r.Send(connectortest.Options(b.options("topic", "fridge/one")...), "id", values...)
}

// wantRows waits for the rows of each sequence, and checks that they came in its order and that no other came. MQTT has no
// order between topics, and a connection that ends may lose an acknowledgement: a row may come again if that is reported.
func wantRows(s *connectortest.Query, sequences ...string) {
	s.Helper()
	all := strings.Fields(strings.Join(sequences, " "))
	s.Until(fmt.Sprintf("%.100q", sequences), func() bool {
		return !slices.ContainsFunc(all, func(v string) bool { return !slices.Contains(s.Values, v) })
	})
	for _, sequence := range sequences {
		want := strings.Fields(sequence)
		if !slices.IsSortedFunc(want, func(a, b string) int { return slices.Index(s.Values, a) - slices.Index(s.Values, b) }) {
			s.Fatalf("read %q, want the order %q", s.Values, want)
		}
	}
	stray := slices.ContainsFunc(s.Values, func(v string) bool { return !slices.Contains(all, v) })
	if stray || len(s.Values) > len(all)+int(s.Repeated) {
		s.Fatalf("read %q and reported %d repeats, want %q", s.Values, s.Repeated, all)
	}
}

func TestMQTTSubscribesAgain(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		s := r.Open(connectortest.Pushed(b.options()...)).Connected()
		b.publish(r, "1")
		s.Await(1)
		b.stop()
		s.Disconnected()
		b.start()
		s.Connected()
		b.publish(r, "2")
		s.Await(2)
		s.WantValues("1 2")
		s.WantSaid("trying again")
		s.WantSaid("has not kept the subscription")
	})
}

func TestMQTTClientsDoNotEvictEachOther(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		source, other := connectortest.Pushed(b.options()...), connectortest.Pushed(b.options()...)
		other.Name = "other"
		queries := []*connectortest.Query{r.OpenAs("a", source), r.OpenAs("b", source), r.OpenAs("c", other), connectortest.NewNode(r.T).Open(source)}
		for _, s := range queries {
			s.Connected()
		}
		_, shown := connectortest.Numbered(0, 100)
		b.publish(r, strings.Fields(shown)...)
		for _, s := range queries {
			s.Await(100)
			if s.Want(shown); len(s.Said) > 0 {
				r.Errorf("said %q", s.Said)
			}
		}
	})
}

func TestMQTTRetainedMessageCountsOnce(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		retain := func(topic, v string) {
			r.Send(connectortest.Options(b.options("topic", topic, "retain", "true")...), "id", v)
		}
		retain("fridge/one", "before")
		b.awaitRetained("fridge/one")
		s := r.Open(connectortest.Pushed(b.options()...))
		reconnect := func(rows string) {
			wantRows(s, rows)
			for range 3 {
				s.Stop()
				b.awaitNoSubscriber()
				s.Resume()
				s.Connected()
			}
		}
		reconnect("before")
		retain("fridge/two", "live")
		reconnect("before live")
		b.publish(r, "last")
		wantRows(s, "before live last")
		s.WantLosses()
	})
}

func TestMQTTAcknowledgesOnlyWhatIsStored(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		b.stop()
		b.ackWait = time.Second
		b.start()
		s := r.Open(connectortest.Pushed(b.options()...)).Connected()
		checkpoint := s.Checkpoint()
		r.Host.Store.Close() // from here on nothing reaches the disk, as after a crash
		b.publish(r, "1", "2", "3")
		s.Disconnected()
		s.Close()
		r.Readers.Close()
		r.Boot()
		s.Saved = checkpoint
		s.Resume()
		// With so short a wait, the broker may repeat a message on a busy machine.
		s.Until("all three", func() bool {
			s.Values = slices.Compact(slices.Sorted(slices.Values(s.Values)))
			return len(s.Values) == 3
		})
		s.Want("1 2 3")
		// NATS does not mark what it sends again on a new connection.
		if s.Repeated == 0 && !strings.HasSuffix(r.Name(), "/nats") {
			r.Errorf("no message is said to have been sent again: %q", s.Said)
		}
	})
}

func TestMQTTSessionEndsWithItsInbox(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		s := r.Open(connectortest.Pushed(b.options("client_id", "weir-{node}")...)).Connected()
		s.Stop()
		r.Readers.Forget("q")
		r.Readers.Close()
		b.publish(r, "for nobody")
		s = connectortest.NewNode(r.T).Open(s.Source).Connected()
		b.publish(r, "new")
		s.Await(1)
		s.Want("new")
	})
}

// awaitRetained waits until a new subscriber gets a topic's retained message, which can be after it was acknowledged.
func (b *broker) awaitRetained(topic string) {
	b.Helper()
	c, got := b.client(rand.Text(), true), new(atomic.Bool)
	defer c.Disconnect(1000)
	connectortest.Eventually(b.T, "a retained message of "+topic, func() bool {
		c.Subscribe(topic, 0, func(_ mqtt.Client, m mqtt.Message) { got.CompareAndSwap(false, m.Retained()) }).Wait()
		return got.Load()
	})
}

// plantSession leaves a session of MQTT 3.1.1 that is subscribed to a topic.
func (b *broker) plantSession(id, topic string) {
	c := b.client(id, false)
	c.Subscribe(topic, 1, nil).Wait()
	c.Disconnect(1000)
	b.awaitNoSubscriber()
}

// raw publishes as another program would.
func (b *broker) raw(topic string, qos byte, retain bool, messages ...string) {
	b.Helper()
	c := b.client(rand.Text(), true)
	defer c.Disconnect(1000)
	for _, m := range messages {
		if token := c.Publish(topic, qos, retain, m); token.Wait() && token.Error() != nil {
			b.Fatal(token.Error())
		}
	}
	if retain {
		b.awaitRetained(topic)
	}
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
			r := connectortest.NewNode(t)
			if c.acl != "" {
				r.Add("acl", c.acl+"\n")
				c.config = "acl_file " + r.Path("acl")
			}
			b := startMosquitto(r, c.config)
			s := r.Open(connectortest.Pushed(b.options()...)).Connected()
			progress, err := r.Deliver(3, b.options(append(c.sink, "topic", "fridge/one")...), "a", long)
			if err == nil || !strings.Contains(err.Error(), c.reason) {
				t.Fatalf("the sink says %v", err)
			}
			if progress.Taken != int64(len(c.taken)) || progress.Repeated != 0 {
				t.Errorf("the sink reports %+v", progress)
			}
			b.raw("fridge/last", 0, false, connectortest.Row("last"))
			wantRows(s, c.taken, "last")
		})
	}
}

func TestMQTTSinkKeepsToVersion5AfterOneHangUp(t *testing.T) {
	t.Parallel()
	r := connectortest.NewNode(t)
	b := startMosquitto(r, "message_size_limit 5")
	l := connectortest.NewProxy(t, b.address)
	sink := b.options("url", "tcp://"+l.Address, "topic", "t")
	l.Refusals.Store(1)
	if _, err := r.Deliver(1, sink, "refused"); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("the sink says %v", err)
	}
	// A broker that always hangs up on version 5 is still served.
	l.Refusals.Store(2)
	_, err := r.Deliver(1, sink, "unheard")
	r.Must(err)
}

func TestMQTTCarriesManyMessagesInOrder(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		s := r.Open(connectortest.Pushed(b.options()...)).Connected()
		_, shown := connectortest.Numbered(0, 1500)
		b.publish(r, strings.Fields(shown)...)
		s.Await(1500)
		s.Want(shown)
	})
}

func TestMQTTOverTLSAndWebSockets(t *testing.T) {
	t.Parallel()
	r, donor := connectortest.NewNode(t), httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	r.Must(err)
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	r.Add("cert", authority)
	r.Add("key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.Host.Secret = func(string) (string, error) { return authority, nil }
	secure, web := connectortest.FreeAddress(t), connectortest.FreeAddress(t)
	b := startMosquitto(r, fmt.Sprintf("listener %d 127.0.0.1\ncertfile %s\nkeyfile %s", connectortest.PortOf(secure), r.Path("cert"), r.Path("key")))
	connectortest.StartNATS(t, natsWithWebSocket(t, web))
	for _, place := range [][]string{{"url", "mqtts://" + secure, "tls_ca_secret", "CA"}, {"url", "ws://" + web + "/mqtt"}} {
		s := r.OpenAs(place[1], connectortest.Pushed(b.options(place...)...)).Connected()
		long := strings.Repeat("x", 100_000)
		r.Send(connectortest.Options(b.options(append(place, "topic", "fridge/one")...)...), "1", "a", long, "b")
		s.Await(3)
		s.Want("a " + long + " b")
	}
	if _, err := r.Deliver(1, b.options("url", "mqtts://"+secure, "topic", "t"), "a"); err == nil || !strings.Contains(err.Error(), "certificate") {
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
			r := connectortest.NewNode(t)
			b := startMosquitto(r, c.config)
			s := r.Open(connectortest.Pushed(b.options("qos", c.asked)...)).Connected()
			rows := []string{"0", "1", "2"}
			for i, v := range rows {
				if i > 0 {
					s.Restart(func() {})
				}
				b.raw("fridge/one", c.published, false, connectortest.Row(v))
				wantRows(s, strings.Join(rows[:i+1], " "))
			}
			s.WantLosses(c.gaps...)
			if warned := strings.Contains(fmt.Sprint(s.Said), "grants only QoS 0"); warned != (name == "granted") {
				t.Errorf("said %q", s.Said)
			}
		})
	}
}

func TestMQTTWaitsForALongMessageButNotForSilence(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		r.Host.Patience = connectortest.Brief
		in, out := connectortest.NewProxy(r.T, b.address), connectortest.NewProxy(r.T, b.address)
		s := r.Open(connectortest.Pushed(b.options("url", "tcp://"+in.Address)...)).Connected()
		in.Down.Store(connectortest.SlowLink)
		out.Up.Store(connectortest.SlowLink)
		long, dials := strings.Repeat("x", 125_000), in.Dials.Load()
		// One long message goes down while another goes up.
		b.publish(r, long, "next")
		r.Send(connectortest.Options(b.options("url", "tcp://"+out.Address, "topic", "unread")...), "1", long, "next")
		s.Await(2)
		if s.Want(long + " next"); in.Dials.Load() != dials {
			r.Errorf("it has connected again: %q", s.Said)
		}
		in.Hung.Store(true)
		s.Disconnected()
		s.WantSaid("does not answer")
	})
}

func TestMQTTChangeOfTopicKeepsTheSession(t *testing.T) {
	t.Parallel()
	for name, more := range map[string][]string{"random id": nil, "fixed id": {"client_id", "weir-{node}"}} {
		t.Run(name, func(t *testing.T) {
			onEachBroker(t, func(r *connectortest.Node, b *broker) {
				b.raw("t/b", 1, true, connectortest.Row("retained-b"))
				s := r.Open(connectortest.Pushed(b.options(append(more, "topic", "t/a")...)...)).Connected()
				replace := func(topic string, meanwhile func()) {
					s.Restart(func() { b.awaitNoSubscriber(); meanwhile(); s.Source.Options["topic"] = topic })
					r.Readers.Declare([]spec.Source{s.Source}, nil)
				}
				b.raw("t/a", 1, true, connectortest.Row("retained-a"))
				s.Await(1)
				text, queued := connectortest.Numbered(0, 200)
				replace("t/+", func() {
					var rows []string
					for v := range strings.FieldsSeq(text) {
						rows = append(rows, connectortest.Row(v))
					}
					b.raw("t/a", 1, false, rows...)
				})
				wantRows(s, "retained-a "+queued, "retained-b")

				replace("u", func() { b.raw("t/c", 1, false, connectortest.Row("queued")) })
				b.raw("u", 1, false, connectortest.Row("first"))
				b.raw("t/a", 1, false, connectortest.Row("unwanted"))
				b.raw("u", 1, false, connectortest.Row("last"))
				wantRows(s, "retained-a "+queued, "retained-b", "queued", "first last")
				s.WantLosses()
			})
		})
	}
}

// Under 3.1.1 the old subscription stays until its queue is read, which a busy topic never shows.
func TestMQTTHearsANewTopicWhileTheOldIsBusy(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		r.Host.Patience = time.Hour
		source := connectortest.Pushed(b.options("topic", "old")...)
		b.plantSession("weir"+r.PlantInbox("mqtt tcp://"+b.address+" old", []byte{1}), "old")
		s := r.Open(source).Connected()
		sensor := b.client("busy", true)
		defer sensor.Disconnect(1000)
		ctx, cancel := context.WithCancel(r.Context())
		var sending sync.WaitGroup
		defer sending.Wait()
		defer cancel()
		sending.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				for _, topic := range []string{"old", "new"} {
					sensor.Publish(topic, 1, false, connectortest.Row(topic)).Wait()
				}
			}
		})
		s.Stop()
		s.Source.Options["topic"] = "new"
		r.Readers.Declare([]spec.Source{s.Source}, nil)
		s.Resume()
		s.Until("the new topic", func() bool { return slices.Contains(s.Values, "new") })
	})
}

func TestMQTTSinkCountsWhatWentUnanswered(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		l := connectortest.NewProxy(r.T, b.address)
		// A connection's first message goes alone.
		if got := r.SendOverBreaks(l, 1, b.options("url", "tcp://"+l.Address, "topic", "t"), "a", "b"); got.Taken != 2 || got.Repeated != 1 {
			r.Errorf("the sink reports %+v", got)
		}
	})
}

func TestMQTTRenamedSourceKeepsAFixedSession(t *testing.T) {
	t.Parallel()
	r := connectortest.NewNode(t)
	b := startMosquitto(r, "")
	s := r.Open(connectortest.Pushed(b.options("client_id", "fixed", "topic", "old")...)).Connected()
	s.Stop()
	b.raw("old", 1, false, connectortest.Row("queued"))
	renamed := connectortest.Pushed(b.options("client_id", "fixed", "topic", "new")...)
	renamed.Name = "renamed"
	s = r.OpenAs("other", renamed).Connected()
	s.Await(1)
	r.Readers.Forget("q")
	r.Readers.AwaitLeaving()
	b.raw("old", 1, false, connectortest.Row("unwanted"))
	b.raw("new", 1, false, connectortest.Row("wanted"))
	wantRows(s, "queued", "wanted")
	s.WantLosses()
}

// The first release spoke 3.1.1, and its state was one byte once a message had come.
func TestMQTTResumesASessionOfTheFirstRelease(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		source := connectortest.Pushed(b.options()...)
		id := r.PlantInbox("mqtt tcp://"+b.address+" fridge/+", []byte{1})
		b.raw("fridge/one", 1, true, connectortest.Row("read-before"))
		b.plantSession("weir"+id, "fridge/+")
		b.raw("fridge/one", 1, false, connectortest.Row("queued"))
		s := r.Open(source).Connected()
		s.Await(1)
		b.raw("fridge/one", 1, false, connectortest.Row("new"))
		s.Await(2)
		s.Want("queued new")
	})
}

func TestRejectedMessageHasItsTextAndTopic(t *testing.T) {
	onEachBroker(t, func(r *connectortest.Node, b *broker) {
		s := r.Open(connectortest.Events(0, b.options()...)).Connected()
		ahead := strings.TrimSpace(connectortest.Event("ahead", time.Now().Add(time.Hour)))
		b.raw("fridge/one", 1, false, connectortest.Event("a", connectortest.Second(1)))
		b.raw("fridge/two", 1, false, "["+connectortest.Event("b", connectortest.Second(2))+","+ahead+"]")
		b.raw("fridge/three", 1, false, "broken")
		s.Until("the rejects", func() bool { return len(s.Rejects) == 2 })
		var got []string
		for _, reject := range s.Rejects {
			got = append(got, reject.Origin+" "+reject.Text)
		}
		if slices.Sort(got); !slices.Equal(got, []string{"fridge/three broken", "fridge/two " + ahead}) {
			r.Errorf("rejected %q", got)
		}
		wantRows(s, "a", "b")
	})
}

// broker is an MQTT broker that forgets all when it is stopped.
type broker struct {
	*testing.T
	address string
	// ackWait is how long NATS waits before it sends a message again, even to a client that has come back.
	ackWait time.Duration
	start   func()
	stop    func()
	// awaitNoSubscriber returns once what is published is kept for the next connection.
	awaitNoSubscriber func()
}

// onEachBroker runs a test against NATS's MQTT listener, and against mosquitto if it is installed.
func onEachBroker(t *testing.T, test func(*connectortest.Node, *broker)) {
	t.Parallel()
	t.Run("nats", func(t *testing.T) {
		t.Parallel()
		b := &broker{T: t, address: connectortest.FreeAddress(t), ackWait: connectortest.Generous}
		b.start = func() {
			nats := connectortest.StartNATS(t, &server.Options{Port: -1, StoreDir: t.TempDir(), MQTT: server.MQTTOpts{Host: "127.0.0.1", Port: connectortest.PortOf(b.address), AckWait: b.ackWait}})
			b.stop, b.awaitNoSubscriber = nats.Stop, nats.AwaitNoSubscriber
		}
		b.start()
		test(connectortest.NewNode(t), b)
	})
	t.Run("mosquitto", func(t *testing.T) {
		t.Parallel()
		r := connectortest.NewNode(t)
		test(r, startMosquitto(r, ""))
	})
}

// startMosquitto skips the test if mosquitto is not installed.
func startMosquitto(r *connectortest.Node, config string) *broker {
	if _, err := exec.LookPath("mosquitto"); err != nil {
		r.Skip("mosquitto is not on PATH")
	}
	b := &broker{T: r.T, address: connectortest.FreeAddress(r.T), awaitNoSubscriber: func() {}}
	// Started by root, it would change to a user who cannot read the test's files.
	r.Add("mosquitto.conf", fmt.Sprintf("user root\nlistener %d 127.0.0.1\nallow_anonymous true\nmax_queued_messages 10000\n%s\n", connectortest.PortOf(b.address), config))
	b.start = func() {
		connectortest.AwaitFree(r.T, connectortest.PortOf(b.address))
		process := exec.Command("mosquitto", "-c", r.Path("mosquitto.conf"))
		r.Must(process.Start())
		b.stop = func() { _, _ = process.Process.Kill(), process.Wait() }
		r.Cleanup(b.stop)
		b.client(rand.Text(), true).Disconnect(1000)
	}
	b.start()
	return b
}

// natsWithWebSocket speaks MQTT over WebSocket at an address.
func natsWithWebSocket(t *testing.T, address string) *server.Options {
	return &server.Options{
		Port: -1, StoreDir: t.TempDir(), MQTT: server.MQTTOpts{Host: "127.0.0.1", Port: -1},
		Websocket: server.WebsocketOpts{Host: "127.0.0.1", Port: connectortest.PortOf(address), NoTLS: true},
	}
}

func (b *broker) options(more ...string) []string {
	return append([]string{"connector", "mqtt", "url", "tcp://" + b.address, "topic", "fridge/+"}, more...)
}

func (b *broker) client(id string, clean bool) mqtt.Client {
	for deadline := time.Now().Add(connectortest.Generous); ; time.Sleep(10 * time.Millisecond) {
		c := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + b.address).SetClientID(id).SetCleanSession(clean).SetAutoReconnect(false))
		if token := c.Connect(); token.Wait() && token.Error() == nil {
			return c
		} else if time.Now().After(deadline) {
			b.Fatal(token.Error())
		}
	}
}
