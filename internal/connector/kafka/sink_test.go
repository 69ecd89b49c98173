package kafka_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/connectortest"
	"github.com/weirstream/weir/internal/engine/spec"
)

type kafkaTopic struct {
	*testing.T
	*kfake.Cluster
}

func newKafkaTopic(t *testing.T, partitions int32, limit string) kafkaTopic {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	connectortest.Must(t, err)
	t.Cleanup(cluster.Close)
	connectortest.Must(t, cluster.CreateTopic("t", partitions, map[string]string{"max.message.bytes": limit}))
	return kafkaTopic{t, cluster}
}

func (k kafkaTopic) sink(more ...string) connector.Sink {
	return connectortest.OpenSink(k.T, &connector.Host{}, append(more, "connector", "kafka", "bootstrap_servers", k.ListenAddrs()[0], "topic", "t")...)
}

// values returns all that the topic holds.
func (k kafkaTopic) values() (values []string) {
	total := 0
	for _, p := range k.PartitionInfos("t") {
		total += int(p.HighWatermark)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.ConsumeTopics("t"))
	connectortest.Must(k.T, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.Context(), time.Minute)
	defer cancel()
	for len(values) < total {
		fetches := client.PollFetches(ctx)
		connectortest.Must(k.T, fetches.Err())
		for _, record := range fetches.Records() {
			var row struct{ V string }
			connectortest.Must(k.T, json.Unmarshal(record.Value, &row))
			values = append(values, row.V)
		}
	}
	return values
}

func TestKafkaSinkKeepsToTheTopicsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		limit  string
		words  []string
		hidden bool
	}{
		"a low limit":                      {limit: "4000", words: connectortest.Noise(1200, 100)},
		"a low limit that it may not read": {limit: "4000", words: connectortest.Noise(1200, 100), hidden: true},
		"a high limit":                     {limit: "3000000", words: slices.Concat(connectortest.Noise(2, 10), connectortest.Noise(1, 2e6), connectortest.Noise(2, 11))},
		"a row that fits only when packed": {limit: "4000", words: []string{"a", strings.Repeat("b", 20_000), "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKafkaTopic(t, 1, c.limit)
			if c.hidden {
				k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			_ = connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", strings.Join(c.words, " "))).Try(k.sink(), true, int64(len(c.words)), 0)
			if got := k.values(); !slices.Equal(got, c.words) {
				t.Errorf("the topic has %d rows, or another order; want %d", len(got), len(c.words))
			}
		})
	}
}

func TestKafkaSinkWaitsAtARowThatIsTooLarge(t *testing.T) {
	k := newKafkaTopic(t, 1, "4000")
	s, tr := k.sink(), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", "a b c", connectortest.Noise(1, 9000)[0], "d"))
	for range 2 {
		if err := tr.Try(s, false, 3, 0); !strings.Contains(err.Error(), "a row of 9008 bytes; raise its max.message.bytes") {
			t.Error(err)
		}
	}
	if got := k.values(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the topic has %.20q", got)
	}
}

func TestKafkaSinkRepeatsNothingWhenOnePartitionRefuses(t *testing.T) {
	k, words := newKafkaTopic(t, 2, "100000"), connectortest.Noise(40, 8)
	fault := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.InvalidRecord, Count: -1})
	s, tr := k.sink("key_field", "v"), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", strings.Join(words, " ")))
	err := s.Write(t.Context(), tr.Delivery)
	have := int64(len(k.values()))
	if err == nil || have == 0 || tr.Last.Taken != have {
		t.Fatalf("the topic has %d rows after %+v: %v", have, tr.Last, err)
	}
	tr.Again = true
	_ = tr.Try(s, false, have, 0)
	fault.Remove()
	_ = tr.Try(s, true, 40, 0)
	if got := k.values(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(words))) {
		t.Errorf("the topic has %q", got)
	}
}

func TestKafkaSinkCountsRepeatsOnlyWhenInDoubt(t *testing.T) {
	t.Run("no broker", func(t *testing.T) {
		s, tr := connectortest.OpenSink(t, &connector.Host{}, "connector", "kafka", "bootstrap_servers", connectortest.FreeAddress(t), "topic", "t"), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", "a b"))
		_ = tr.Try(s, false, 0, 0)
		_ = tr.Try(s, false, 0, 0)
	})
	for code, repeated := range map[*kerr.Error]int64{kerr.TopicAuthorizationFailed: 0, kerr.UnknownServerError: 2} {
		t.Run(code.Message, func(t *testing.T) {
			k := newKafkaTopic(t, 1, "100000")
			fault := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: code, Count: -1})
			s, tr := k.sink(), connectortest.AttemptsAt(t, connectortest.DeliveryOf("1", "a b"))
			if err := tr.Try(s, false, 0, 0); !strings.Contains(err.Error(), code.Message) {
				t.Error(err)
			}
			fault.Remove()
			_ = tr.Try(s, true, 2, repeated)
		})
	}
}

func TestKafkaSinkWithLoginAndKeys(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 4, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "me", connectortest.Password))
	login := c.options("username", "me", "password_secret", "PASSWORD", "sasl_mechanism", "SCRAM-SHA-512")
	var values []string
	for i := range 2500 {
		values = append(values, fmt.Sprint("key", i%20))
	}
	c.Send(connectortest.Options(append(login, "key_field", "v")...), "1", values...)
	s := c.Open(connectortest.Pushed(login...))
	s.Await(len(values))
	homes := map[string]string{}
	for i, v := range s.Values {
		if home, seen := homes[v]; seen && home != s.Origins[i] {
			t.Fatalf("%s is in %s and %s", v, home, s.Origins[i])
		}
		homes[v] = s.Origins[i]
	}
	slices.Sort(s.Values)
	s.Want(strings.Join(slices.Sorted(slices.Values(values)), " "))

	missing := c.OpenAs("missing", spec.Source{Columns: s.Source.Columns, Options: connectortest.Options(append(login, "topic", "absent")...)})
	missing.Disconnected()
	missing.WantSaid("absent")
}
