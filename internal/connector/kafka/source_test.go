package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wake"
	"github.com/weirstream/weir/internal/wire"
)

// cluster is a Kafka cluster with the topic t.
type cluster struct {
	*connectortest.Node
	*kfake.Cluster
	client *kgo.Client
}

func newCluster(t *testing.T, partitions int32, more ...kfake.Opt) *cluster {
	c := &cluster{Node: connectortest.NewNode(t)}
	var err error
	c.Cluster, err = kfake.NewCluster(append(more, kfake.NumBrokers(1), kfake.SeedTopics(partitions, "t"))...)
	c.Must(err)
	t.Cleanup(c.Close)
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.Must(err)
	t.Cleanup(c.client.Close)
	return c
}

func (c *cluster) options(more ...string) []string {
	return append([]string{"connector", "kafka", "bootstrap_servers", c.ListenAddrs()[0], "topic", "t"}, more...)
}

func (c *cluster) produce(partition int32, values ...string) {
	for _, v := range values {
		c.Must(c.client.ProduceSync(c.Context(), &kgo.Record{Topic: "t", Partition: partition, Value: []byte(v)}).FirstErr())
	}
}

func TestKafkaHasAWatermarkForEachPartition(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.produce(0, connectortest.Event("a", connectortest.Second(100)), connectortest.Event("b", connectortest.Second(101)))
	s := c.Open(connectortest.Events(0, c.options("idle_timeout", "1h")...))
	s.Await(2)
	if s.Watermark != batch.MinTime {
		t.Fatal("the empty partition was not waited for")
	}
	c.produce(1, connectortest.Event("c", connectortest.Second(5)), "{broken", "")
	s.Until("the reject", func() bool { return len(s.Rejects) == 1 })
	s.WantWatermark(connectortest.Second(5), connectortest.Second(5))
	s.Stop()
	c.produce(0, connectortest.Event("d", connectortest.Second(50)))
	s.Resume()
	s.Await(4)
	s.WantValues("a b c d")
	s.WantMarks(batch.MinTime, 100e9, batch.MinTime, 101e9)
}

func TestKafkaRowsHaveTheirTopicAndKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.Must(c.client.ProduceSync(c.Context(), &kgo.Record{Topic: "t", Key: []byte("k"), Value: []byte(connectortest.Row("a"))}).FirstErr())
	c.produce(0, connectortest.Row("b"))
	source := connectortest.Pushed(c.options()...)
	source.Derived = []spec.Derived{{Name: "shown", Type: batch.Text, Expression: "concat_ws('/', v, _topic, _key)", Before: "v"}}
	s := c.Open(source.WithHidden(spec.TopicColumn, spec.KeyColumn))
	s.Await(2)
	s.Want("a/t/k b/t")
}

func TestKafkaStartsLatestAndCountsWhatWasDeleted(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, connectortest.Row("old"))
	s := c.Open(connectortest.Pushed(c.options("start", "latest")...)).Connected()
	s.Stop()
	c.produce(0, connectortest.Row("x"), connectortest.Row("y"), connectortest.Row("kept"))
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}}}
	_, err := request.RequestWith(t.Context(), c.client)
	c.Must(err)
	s.Resume()
	s.Await(1)
	if s.WantValues("kept"); !slices.Equal(s.Losses, []int64{2}) {
		t.Errorf("lost %v", s.Losses)
	}
}

func TestAQuietTopicIsSeldomSurveyed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, connectortest.Event("a", connectortest.Second(100)))
	s := c.Open(connectortest.Events(time.Hour, c.options("idle_timeout", "1h")...))
	s.Await(1)
	var surveys atomic.Int64
	c.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		surveys.Add(1)
		return nil, nil, false
	})
	began := time.Now()
	s.For(5 * time.Second)
	// One survey follows the record, and the rest are five seconds apart.
	if n := surveys.Load(); n > 2+int64(time.Since(began)/(5*time.Second)) {
		t.Errorf("%d surveys in %s", n, time.Since(began))
	}
	c.produce(0, connectortest.Event("b", connectortest.Second(101)))
	s.Await(2)
}

func TestKafkaSkipsAbortedTransactions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID("tx"))
	c.Must(err)
	defer producer.Close()
	for _, v := range []string{"aborted", "committed"} {
		c.Must(producer.BeginTransaction())
		c.Must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(connectortest.Event(v, connectortest.Second(1)))}).FirstErr())
		c.Must(producer.EndTransaction(t.Context(), v == "committed"))
	}
	s := c.Open(connectortest.Events(0, c.options("idle_timeout", "10ms")...))
	s.Until("the partition to be quiet", func() bool { return s.Watermark > 1e9 })
	s.Want("committed")
}

func TestKafkaIsNotQuietWhileATransactionIsOpen(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID("tx"))
	c.Must(err)
	defer producer.Close()
	c.produce(0, connectortest.Event("before", connectortest.Second(100)))
	c.Must(producer.BeginTransaction())
	c.Must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(connectortest.Event("held", connectortest.Second(100)))}).FirstErr())
	s := c.Open(connectortest.Events(0, c.options("idle_timeout", "10ms")...))
	s.Await(1)
	s.Until("the held row to show", func() bool { return s.Condition().BacklogRows == 1 })
	s.For(700 * time.Millisecond)
	if got := s.Condition(); s.Watermark != 100e9 || got.BacklogRows != 1 {
		t.Fatalf("the watermark is %d, in %+v", s.Watermark, got)
	}
	c.Must(producer.EndTransaction(t.Context(), kgo.TryCommit))
	s.Await(2)
	s.Want("before held")
	s.Until("the partition to be quiet", func() bool { return s.Watermark > 100e9 })
}

// restartFrom replaces the cluster with one on the same port that has another folder.
func (c *cluster) restartFrom(dir string, port int) {
	c.Close()
	var err error
	c.Cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(port), kfake.DataDir(dir))
	c.Must(err)
	c.Cleanup(c.Close)
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.Must(err)
	c.Cleanup(c.client.Close)
}

// withoutEpochs turns the checkpoint of a topic with one partition into that of the first release.
func withoutEpochs(checkpoint []byte) []byte {
	r := wire.Reader{Data: checkpoint}
	w := wire.Writer{Data: []byte{r.Byte()}}
	w.Text(r.Text())
	position := r.Bytes()
	w.Bytes(position[:len(position)-1])
	return append(w.Data, r.Data...)
}

func TestKafkaBrokerLosesItsTail(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		// since is what the broker takes after the loss, before the reader is back.
		since                    []string
		running, old, cannotTell bool
		want                     string
	}{
		"and has not regrown":      {want: "a b c d z"},
		"and has regrown a little": {since: []string{"w"}, want: "a b c d w z"},
		"and has regrown past it":  {since: []string{"w", "x", "y"}, want: "a b c d w x y z"},
		"under a running reader":   {since: []string{"w", "x", "y"}, running: true, want: "a b c d w x y z"},
		"with no epoch stored":     {old: true, want: "a b c d z"},
		"and knows no epochs":      {cannotTell: true, want: "a b c d z"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, backup, port := t.TempDir(), t.TempDir(), connectortest.PortOf(connectortest.FreeAddress(t))
			c := newCluster(t, 1, kfake.DataDir(dir), kfake.Ports(port))
			c.produce(0, connectortest.Row("a"), connectortest.Row("b"))
			c.Close()
			c.Must(os.CopyFS(backup, os.DirFS(dir)))
			c.restartFrom(dir, port)
			c.produce(0, connectortest.Row("c"), connectortest.Row("d"))
			s := c.Open(connectortest.Pushed(c.options()...))
			s.Await(4)
			if !test.running {
				s.Stop()
			}
			if test.old {
				s.Saved = withoutEpochs(s.Saved)
			}
			// The new leader is made ready out of the reader's sight.
			c.restartFrom(backup, connectortest.PortOf(connectortest.FreeAddress(t)))
			c.ShufflePartitionLeaders()
			for _, v := range test.since {
				c.produce(0, connectortest.Row(v))
			}
			c.restartFrom(backup, port)
			if test.cannotTell {
				c.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
					c.KeepControl()
					response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
					response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
						Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: -1, EndOffset: -1}},
					}}
					return response, nil, true
				})
			}
			if !test.running {
				s.Resume()
			}
			s.Until("the loss", func() bool { return len(s.Losses) > 0 })
			c.produce(0, connectortest.Row("z"))
			s.Until("the last row", func() bool { return slices.Contains(s.Values, "z") })
			if s.WantValues(test.want); !slices.Equal(s.Losses, []int64{-1}) {
				t.Errorf("lost %v", s.Losses)
			}
		})
	}
}

func TestKafkaResumesWithNoLoss(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, connectortest.Row("a"))
	s := c.Open(connectortest.Pushed(c.options()...))
	for i, v := range []string{"b", "c"} {
		s.Await(i + 1)
		s.Stop()
		if v == "c" {
			s.Saved = withoutEpochs(s.Saved)
		}
		c.ShufflePartitionLeaders()
		c.produce(0, connectortest.Row(v))
		s.Resume()
	}
	s.Await(3)
	if s.Want("a b c"); len(s.Said) > 0 {
		t.Errorf("said %q", s.Said)
	}
}

// emptyBatch is what compaction leaves of a producer's last batch.
func emptyBatch(first int64, offsets int32) []byte {
	b := kmsg.RecordBatch{FirstOffset: first, Length: 49, Magic: 2, LastOffsetDelta: offsets - 1}
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func TestKafkaIsCaughtUpWhenCompactionTookTheLastOffsets(t *testing.T) {
	t.Parallel()
	for name, left := range map[string][]byte{"an empty batch is left": emptyBatch(1, 2), "nothing is left": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, connectortest.Event("kept", connectortest.Second(100)))
			source := connectortest.Events(0, c.options("idle_timeout", "1h")...)
			s := c.Open(source)
			s.Await(1)
			s.Stop()
			c.produce(0, "compacted", "compacted")
			c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				c.KeepControl()
				request := r.(*kmsg.FetchRequest)
				if len(request.Topics) == 0 || request.Topics[0].Partitions[0].FetchOffset != 1 {
					return nil, nil, false
				}
				c.SleepControl(func() { time.Sleep(20 * time.Millisecond) })
				p := kmsg.NewFetchResponseTopicPartition()
				p.HighWatermark, p.LastStableOffset, p.RecordBatches = 3, 3, left
				response := request.ResponseKind().(*kmsg.FetchResponse)
				response.Topics = []kmsg.FetchResponseTopic{{Topic: "t", TopicID: request.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
				return response, nil, true
			})
			s.Source.Options["idle_timeout"] = "10ms"
			s.Resume()
			s.Until("the partition to be quiet", func() bool { return s.Watermark > 100e9 })
			if s.Want("kept"); s.Condition().BacklogRows != 0 {
				t.Errorf("%+v", s.Condition())
			}
		})
	}
}

func TestKafkaIsNotQuietWhileFetchingIsSlow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, connectortest.Event("a", connectortest.Second(100)))
	// Only probes, which wait briefly, are answered.
	probed := wake.NewSignal()
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		if r.(*kmsg.FetchRequest).MaxWaitMillis < 1000 {
			probed.Fire()
			return nil, nil, false
		}
		return nil, nil, true
	})
	s := c.Open(connectortest.Events(0, c.options("idle_timeout", "10ms")...))
	s.Until("a probe", func() bool { return len(probed) > 0 })
	if s.For(500 * time.Millisecond); s.Watermark > 0 {
		t.Errorf("the watermark is %d", s.Watermark)
	}
}

func TestKafkaRecordFromTheFutureHasItsText(t *testing.T) {
	t.Parallel()
	c, ahead := newCluster(t, 1), strings.TrimSpace(connectortest.Event("ahead", time.Now().Add(time.Hour)))
	c.produce(0, connectortest.Event("a", connectortest.Second(1)), ahead, connectortest.Event("b", connectortest.Second(2)))
	s := c.Open(connectortest.Events(0, c.options()...))
	s.Await(2)
	if s.WantValues("a b"); len(s.Rejects) != 1 || s.Rejects[0].Text != ahead {
		t.Errorf("rejected %+v", s.Rejects)
	}
}

func TestKafkaIsReadByTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	for i, v := range []string{"{old", "a", "b", "c", "d"} {
		at := connectortest.Second(int64(1000 * (i + 1)))
		if i > 0 {
			v = connectortest.Event(v, at)
		}
		c.Must(c.client.ProduceSync(c.Context(), &kgo.Record{Topic: "t", Partition: int32(min(i, 1)), Timestamp: at, Value: []byte(v)}).FirstErr())
	}
	source := connectortest.Events(0, c.options()...)
	source.Since = connectortest.Second(2001)
	live := c.Open(source)
	live.Await(3)
	source.Until = connectortest.Second(5000)
	past := c.Open(source)
	past.Until("the end", func() bool { return past.Over })
	past.Want("b c")
	live.Restart(func() { c.produce(0, connectortest.Event("e", connectortest.Second(6000))) })
	live.Await(4)
	live.Want("b c d e")
}
