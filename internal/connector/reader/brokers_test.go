package reader

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
)

func (b *broker) publish(r *rig, values ...string) {
	r.Helper()
	r.send(options(b.options("topic", "fridge/one")...), "id", values...)
}

func TestMQTTSubscribesAgain(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		s := r.open(pushed(b.options()...)).connected()
		b.publish(r, "1")
		s.await(1)
		b.stop()
		s.disconnected()
		b.start()
		s.connected()
		b.publish(r, "2")
		s.await(2)
		s.wantValues("1 2")
		s.wantSaid("trying again")
		s.wantSaid("has not kept the subscription")
	})
}

func TestMQTTClientsDoNotEvictEachOther(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		source, other := pushed(b.options()...), pushed(b.options()...)
		other.Name = "other"
		taps := []*tap{r.openAs("a", source), r.openAs("b", source), r.openAs("c", other), newNode(r.T).open(source)}
		for _, s := range taps {
			s.connected()
		}
		_, shown := numbered(0, 100)
		b.publish(r, strings.Fields(shown)...)
		for _, s := range taps {
			s.await(100)
			if s.want(shown); len(s.said) > 0 {
				r.Errorf("said %q", s.said)
			}
		}
	})
}

func TestMQTTRetainedMessageCountsOnce(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		retain := func(topic, v string) { r.send(options(b.options("topic", topic, "retain", "true")...), "id", v) }
		retain("fridge/one", "before")
		s := r.open(pushed(b.options()...))
		reconnect := func(rows int) {
			s.await(rows)
			for range 3 {
				s.stop()
				s.start()
				s.connected()
			}
		}
		reconnect(1)
		retain("fridge/two", "live")
		reconnect(2)
		b.publish(r, "last")
		s.await(3)
		s.want("before live last")
	})
}

func TestMQTTAcknowledgesOnlyWhatIsStored(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		b.stop()
		b.ackWait = time.Second
		b.start()
		s := r.open(pushed(b.options()...)).connected()
		checkpoint := s.Checkpoint()
		r.host.Store.Close() // from here on nothing reaches the disk, as after a crash
		b.publish(r, "1", "2", "3")
		s.disconnected()
		s.Close()
		r.hub.Close()
		r.boot()
		s.saved = checkpoint
		s.start()
		// With so short a wait, the broker may repeat a message on a busy machine.
		s.until("all three", func() bool {
			s.values = slices.Compact(slices.Sorted(slices.Values(s.values)))
			return len(s.values) == 3
		})
		s.want("1 2 3")
		// NATS does not mark what it sends again on a new connection.
		if s.repeated == 0 && !strings.HasSuffix(r.Name(), "/nats") {
			r.Errorf("no message is said to have been sent again: %q", s.said)
		}
	})
}

func TestMQTTSessionEndsWithItsInbox(t *testing.T) {
	onEachBroker(t, func(r *rig, b *broker) {
		s := r.open(pushed(b.options("client_id", "weir-{node}")...)).connected()
		s.stop()
		r.hub.Forget("q")
		r.hub.Close()
		b.publish(r, "for nobody")
		s = newNode(r.T).open(s.source).connected()
		b.publish(r, "new")
		s.await(1)
		s.want("new")
	})
}

func TestNATSSubject(t *testing.T) {
	t.Parallel()
	r, address := newNode(t), freeAddress(t)
	start := func() func() {
		return startNATS(t, &server.Options{Port: portOf(address), StoreDir: t.TempDir(), Username: "me", Password: password})
	}
	stop := start()
	login := []string{"connector", "nats", "servers", address, "username", "me", "password_secret", "PASSWORD"}
	s := r.open(pushed(append(login, "subject", "events.>")...)).connected()
	r.send(options(append(login, "subject", "events.{node}")...), "1", "a", "b")
	s.await(2)
	s.want("a b")
	stop()
	s.disconnected()
	start()
	s.connected()
	r.send(options(append(login, "subject", "events.x")...), "2", "c")
	s.await(3)
	if s.wantValues("a b c"); !slices.Equal(s.losses, []int64{-1}) {
		t.Errorf("the outage was reported as %v", s.losses)
	}

	wrong := r.openAs("wrong", pushed(append(login, "subject", "other", "username", "you")...))
	if wrong.disconnected(); strings.Contains(fmt.Sprint(wrong.Condition(), wrong.said), password) {
		t.Errorf("the secret shows in %+v", wrong.Condition())
	}
}

func TestNATSStreamIsExactlyOnce(t *testing.T) {
	t.Parallel()
	r, address, dir := newNode(t), freeAddress(t), t.TempDir()
	stop := startNATS(t, &server.Options{Port: portOf(address), StoreDir: dir})
	conn, err := nats.Connect(address, nats.NoReconnect())
	r.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(generous))
	r.must(err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Subjects: []string{"events"}})
	r.must(err)
	place := []string{"connector", "nats", "servers", address, "stream", "EVENTS", "subject", "events"}
	r.send(options(place...), "1", "a", "b")
	r.send(options(place...), "1", "a", "b") // as after a crash
	s := r.open(pushed(place...))
	s.await(2)
	s.stop()
	r.halt()
	r.send(options(place...), "2", "c")
	r.boot()
	s.start()
	s.await(3)
	s.want("a b c")

	s.stop()
	r.send(options(place...), "3", "dropped")
	r.must(stream.Purge(t.Context()))
	stop()
	s.start()
	s.disconnected()
	startNATS(t, &server.Options{Port: portOf(address), StoreDir: dir})
	r.send(options(place...), "4", "d")
	s.await(4)
	s.wantValues("a b c d")
	s.wantSaid("has dropped messages")
}

// cluster is a Kafka cluster with the topic t.
type cluster struct {
	*rig
	*kfake.Cluster
	client *kgo.Client
}

func newCluster(t *testing.T, partitions int32, more ...kfake.Opt) *cluster {
	c := &cluster{rig: newNode(t)}
	var err error
	c.Cluster, err = kfake.NewCluster(append(more, kfake.NumBrokers(1), kfake.SeedTopics(partitions, "t"))...)
	c.must(err)
	t.Cleanup(c.Close)
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.must(err)
	t.Cleanup(c.client.Close)
	return c
}

func (c *cluster) options(more ...string) []string {
	return append([]string{"connector", "kafka", "bootstrap_servers", c.ListenAddrs()[0], "topic", "t"}, more...)
}

func (c *cluster) produce(partition int32, values ...string) {
	for _, v := range values {
		c.must(c.client.ProduceSync(c.Context(), &kgo.Record{Topic: "t", Partition: partition, Value: []byte(v)}).FirstErr())
	}
}

func TestKafkaHasAWatermarkForEachPartition(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, event("a", second(100)), event("b", second(101)))
	s := c.open(events(0, c.options("idle_timeout", "1h")...))
	s.await(2)
	if s.watermark != batch.MinTime {
		t.Fatal("the empty partition was not waited for")
	}
	c.produce(1, event("c", second(5)), "{broken", "")
	s.until("the reject", func() bool { return len(s.rejects) == 1 })
	s.wantWatermark(second(5), second(5))
	s.stop()
	c.produce(0, event("d", second(50)))
	s.start()
	s.await(4)
	s.wantValues("a b c d")
	s.wantMarks(batch.MinTime, 100e9, batch.MinTime, 101e9)
}

func TestKafkaIsQuietOnlyWhileConnected(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	s := c.open(events(0, c.options("idle_timeout", "10ms")...))
	s.until("the watermark", func() bool { return s.watermark > batch.MinTime })
	c.Close()
	s.disconnected()
	if before := s.watermark; s.run(500*time.Millisecond).watermark != before {
		t.Error("the watermark moved during the outage")
	}
}

func TestKafkaStartsLatestAndCountsWhatWasDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, row("old"))
	s := c.open(pushed(c.options("start", "latest")...)).connected()
	s.stop()
	c.produce(0, row("x"), row("y"), row("kept"))
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}}}
	_, err := request.RequestWith(t.Context(), c.client)
	c.must(err)
	s.start()
	s.await(1)
	if s.wantValues("kept"); !slices.Equal(s.losses, []int64{2}) {
		t.Errorf("lost %v", s.losses)
	}
}

func TestKafkaSkipsAbortedTransactions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID("tx"))
	c.must(err)
	defer producer.Close()
	for _, v := range []string{"aborted", "committed"} {
		c.must(producer.BeginTransaction())
		c.must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(event(v, second(1)))}).FirstErr())
		c.must(producer.EndTransaction(t.Context(), v == "committed"))
	}
	s := c.open(events(0, c.options("idle_timeout", "10ms")...))
	s.until("the partition to be quiet", func() bool { return s.watermark > 1e9 })
	s.want("committed")
}

func TestKafkaSinkWithLoginAndKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "me", password))
	login := c.options("username", "me", "password_secret", "PASSWORD", "sasl_mechanism", "SCRAM-SHA-512")
	var values []string
	for i := range 2500 {
		values = append(values, fmt.Sprint("key", i%20))
	}
	c.send(options(append(login, "key_field", "v")...), "1", values...)
	s := c.open(pushed(login...))
	s.await(len(values))
	homes := map[string]string{}
	for i, v := range s.values {
		if home, seen := homes[v]; seen && home != s.origins[i] {
			t.Fatalf("%s is in %s and %s", v, home, s.origins[i])
		}
		homes[v] = s.origins[i]
	}
	slices.Sort(s.values)
	s.want(strings.Join(slices.Sorted(slices.Values(values)), " "))

	missing := c.openAs("missing", spec.Source{Columns: s.source.Columns, Options: options(append(login, "topic", "absent")...)})
	missing.disconnected()
	missing.wantSaid("absent")
}
