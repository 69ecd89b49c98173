package connector

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// noise returns different words that hardly compress.
func noise(count, size int) []string {
	random, words := rand.New(rand.NewPCG(1, uint64(size))), make([]string, count)
	for i := range words {
		word := make([]byte, size)
		for k := range word {
			word[k] = 'a' + byte(random.IntN(26))
		}
		words[i] = string(word)
	}
	return words
}

type kafkaTopic struct {
	*testing.T
	*kfake.Cluster
}

func newKafkaTopic(t *testing.T, partitions int32, limit string) kafkaTopic {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	must(t, cluster.CreateTopic("t", partitions, map[string]string{"max.message.bytes": limit}))
	return kafkaTopic{t, cluster}
}

func (k kafkaTopic) sink(more ...string) Sink {
	return openSink(k.T, &Host{}, append(more, "connector", "kafka", "bootstrap_servers", k.ListenAddrs()[0], "topic", "t")...)
}

// values returns all that the topic holds.
func (k kafkaTopic) values() (values []string) {
	total := 0
	for _, p := range k.PartitionInfos("t") {
		total += int(p.HighWatermark)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.ConsumeTopics("t"))
	must(k.T, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.Context(), time.Minute)
	defer cancel()
	for len(values) < total {
		fetches := client.PollFetches(ctx)
		must(k.T, fetches.Err())
		for _, record := range fetches.Records() {
			var row struct{ V string }
			must(k.T, json.Unmarshal(record.Value, &row))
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
		"a low limit":                      {limit: "4000", words: noise(1200, 100)},
		"a low limit that it may not read": {limit: "4000", words: noise(1200, 100), hidden: true},
		"a high limit":                     {limit: "3000000", words: slices.Concat(noise(2, 10), noise(1, 2e6), noise(2, 11))},
		"a row that fits only when packed": {limit: "4000", words: []string{"a", strings.Repeat("b", 20_000), "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKafkaTopic(t, 1, c.limit)
			if c.hidden {
				k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			_ = triesAt(t, deliveryOf("1", strings.Join(c.words, " "))).try(k.sink(), true, int64(len(c.words)), 0)
			if got := k.values(); !slices.Equal(got, c.words) {
				t.Errorf("the topic has %d rows, or another order; want %d", len(got), len(c.words))
			}
		})
	}
}

func TestKafkaSinkWaitsAtARowThatIsTooLarge(t *testing.T) {
	k := newKafkaTopic(t, 1, "4000")
	s, tr := k.sink(), triesAt(t, deliveryOf("1", "a b c", noise(1, 9000)[0], "d"))
	for range 2 {
		if err := tr.try(s, false, 3, 0); !strings.Contains(err.Error(), "a row of 9008 bytes; raise its max.message.bytes") {
			t.Error(err)
		}
	}
	if got := k.values(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the topic has %.20q", got)
	}
}

func TestKafkaSinkRepeatsNothingWhenOnePartitionRefuses(t *testing.T) {
	k, words := newKafkaTopic(t, 2, "100000"), noise(40, 8)
	fault := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.InvalidRecord, Count: -1})
	s, tr := k.sink("key_field", "v"), triesAt(t, deliveryOf("1", strings.Join(words, " ")))
	err := s.Write(t.Context(), tr.Delivery)
	have := int64(len(k.values()))
	if err == nil || have == 0 || tr.last.Taken != have {
		t.Fatalf("the topic has %d rows after %+v: %v", have, tr.last, err)
	}
	tr.Again = true
	_ = tr.try(s, false, have, 0)
	fault.Remove()
	_ = tr.try(s, true, 40, 0)
	if got := k.values(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(words))) {
		t.Errorf("the topic has %q", got)
	}
}

func TestKafkaSinkCountsRepeatsOnlyWhenInDoubt(t *testing.T) {
	t.Run("no broker", func(t *testing.T) {
		s, tr := openSink(t, &Host{}, "connector", "kafka", "bootstrap_servers", freeAddress(t), "topic", "t"), triesAt(t, deliveryOf("1", "a b"))
		_ = tr.try(s, false, 0, 0)
		_ = tr.try(s, false, 0, 0)
	})
	for code, repeated := range map[*kerr.Error]int64{kerr.TopicAuthorizationFailed: 0, kerr.UnknownServerError: 2} {
		t.Run(code.Message, func(t *testing.T) {
			k := newKafkaTopic(t, 1, "100000")
			fault := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: code, Count: -1})
			s, tr := k.sink(), triesAt(t, deliveryOf("1", "a b"))
			if err := tr.try(s, false, 0, 0); !strings.Contains(err.Error(), code.Message) {
				t.Error(err)
			}
			fault.Remove()
			_ = tr.try(s, true, 2, repeated)
		})
	}
}
