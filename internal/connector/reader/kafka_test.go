package reader

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/wire"
)

func TestKafkaIsNotQuietWhileATransactionIsOpen(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID("tx"))
	c.must(err)
	defer producer.Close()
	c.produce(0, event("before", second(100)))
	c.must(producer.BeginTransaction())
	c.must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(event("held", second(100)))}).FirstErr())
	s := c.open(events(0, c.options("idle_timeout", "10ms")...))
	s.await(1)
	s.run(700 * time.Millisecond)
	if got := s.Condition(); s.watermark != 100e9 || got.BacklogRows != 1 {
		t.Fatalf("the watermark is %d, in %+v", s.watermark, got)
	}
	c.must(producer.EndTransaction(t.Context(), kgo.TryCommit))
	s.await(2)
	s.want("before held")
	s.until("the partition to be quiet", func() bool { return s.watermark > 100e9 })
}

// restartFrom replaces the cluster with one on the same port that has another folder.
func (c *cluster) restartFrom(dir string, port int) {
	c.Close()
	var err error
	c.Cluster, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(port), kfake.DataDir(dir))
	c.must(err)
	c.Cleanup(c.Close)
	c.client, err = kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	c.must(err)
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
			dir, backup, port := t.TempDir(), t.TempDir(), portOf(freeAddress(t))
			c := newCluster(t, 1, kfake.DataDir(dir), kfake.Ports(port))
			c.produce(0, row("a"), row("b"))
			c.Close()
			c.must(os.CopyFS(backup, os.DirFS(dir)))
			c.restartFrom(dir, port)
			c.produce(0, row("c"), row("d"))
			s := c.open(pushed(c.options()...))
			s.await(4)
			if !test.running {
				s.stop()
			}
			if test.old {
				s.saved = withoutEpochs(s.saved)
			}
			// The new leader is made ready out of the reader's sight.
			c.restartFrom(backup, portOf(freeAddress(t)))
			c.ShufflePartitionLeaders()
			for _, v := range test.since {
				c.produce(0, row(v))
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
				s.start()
			}
			s.until("the loss", func() bool { return len(s.losses) > 0 })
			c.produce(0, row("z"))
			s.until("the last row", func() bool { return slices.Contains(s.values, "z") })
			if s.wantValues(test.want); !slices.Equal(s.losses, []int64{-1}) {
				t.Errorf("lost %v", s.losses)
			}
		})
	}
}

func TestKafkaResumesWithNoLoss(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, row("a"))
	s := c.open(pushed(c.options()...))
	for i, v := range []string{"b", "c"} {
		s.await(i + 1)
		s.stop()
		if v == "c" {
			s.saved = withoutEpochs(s.saved)
		}
		c.ShufflePartitionLeaders()
		c.produce(0, row(v))
		s.start()
	}
	s.await(3)
	if s.want("a b c"); len(s.said) > 0 {
		t.Errorf("said %q", s.said)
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
			c.produce(0, event("kept", second(100)))
			source := events(0, c.options("idle_timeout", "1h")...)
			s := c.open(source)
			s.await(1)
			s.stop()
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
			s.source.Options["idle_timeout"] = "10ms"
			s.start()
			s.until("the partition to be quiet", func() bool { return s.watermark > 100e9 })
			if s.want("kept"); s.Condition().BacklogRows != 0 {
				t.Errorf("%+v", s.Condition())
			}
		})
	}
}

func TestKafkaIsNotQuietWhileFetchingIsSlow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, event("a", second(100)))
	// Only probes, which wait briefly, are answered.
	probed := make(chan struct{}, 1)
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		if r.(*kmsg.FetchRequest).MaxWaitMillis < 1000 {
			signal(probed)
			return nil, nil, false
		}
		return nil, nil, true
	})
	s := c.open(events(0, c.options("idle_timeout", "10ms")...))
	s.until("a probe", func() bool { return len(probed) > 0 })
	if s.run(500 * time.Millisecond); s.watermark > 0 {
		t.Errorf("the watermark is %d", s.watermark)
	}
}

func TestKafkaRecordFromTheFutureHasItsText(t *testing.T) {
	t.Parallel()
	c, ahead := newCluster(t, 1), strings.TrimSpace(event("ahead", time.Now().Add(time.Hour)))
	c.produce(0, event("a", second(1)), ahead, event("b", second(2)))
	s := c.open(events(0, c.options()...))
	s.await(2)
	if s.wantValues("a b"); len(s.rejects) != 1 || s.rejects[0].Text != ahead {
		t.Errorf("rejected %+v", s.rejects)
	}
}
