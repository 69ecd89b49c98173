package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
	"github.com/weirstream/weir/internal/engine/spec"
)

const (
	// largestProduce is the largest request that a broker reads by default. Below it the broker is the judge of a
	// record's size, since its limit is on the compressed bytes.
	largestProduce = 100 << 20
	// produceRetries run out before the time limit does, so that the error is the broker's own.
	produceRetries = 4
	// The most that Kafka's format adds to a batch, and to a record with one header.
	batchOverhead  = 61
	recordOverhead = 40
)

type target struct {
	cluster
	format.Output
	keyField string
}

// ReadSink reads a sink's options.
func ReadSink(r *spec.OptionReader, _ spec.Sink) connector.Target {
	return &target{readCluster(r), format.ReadOutput(r, "json"), r.Text("key_field", "")}
}

func (t *target) Open(host *connector.Host, schema batch.Schema) (connector.Sink, error) {
	s := connector.NewMessageSink(host, t.Encoder(schema), func(ctx context.Context) (connector.Publisher, error) { return t.dial(ctx, host) })
	if t.keyField == "" {
		return s, nil
	}
	if s.KeyColumn = schema.Index(t.keyField); s.KeyColumn < 0 {
		return nil, connector.NoColumn("key_field", t.keyField, schema)
	}
	return s, nil
}

type publisher struct {
	*target
	client  *kgo.Client
	secrets *connector.Secrets
	// limit is the most bytes of several records that are worth trying at once. Each refusal lowers it.
	limit int
	// ready has, for each record being produced, what says that it is in its partition's buffer or has failed.
	ready map[*kgo.Record]func()
	// requests counts the produce requests that have been started, and unanswered those whose answers did not come.
	requests, unanswered atomic.Int64
}

func (t *target) dial(ctx context.Context, host *connector.Host) (_ connector.Publisher, err error) {
	p, topic := &publisher{target: t}, host.Expand(t.topic)
	// The producer is idempotent and waits for all replicas by default. It is let give up, so that a fault shows.
	p.client, p.secrets, err = t.client(host, kgo.DefaultProduceTopic(topic), kgo.ManualFlushing(),
		kgo.RecordDeliveryTimeout(connector.Patience), kgo.AllowIdempotentProduceCancellation(), kgo.AllowAutoTopicCreation(),
		kgo.RecordRetries(produceRetries), kgo.ProducerBatchMaxBytes(largestProduce), kgo.WithHooks(p))
	if err != nil {
		return nil, err
	}
	if p.limit, err = p.topicLimit(ctx, topic); err != nil {
		p.Close()
		return nil, p.explain(err)
	}
	return p, nil
}

// topicLimit returns max.message.bytes, or no limit if the topic is yet to be made or the user may not ask.
func (p *publisher) topicLimit(ctx context.Context, topic string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	// This shows an outage at once, where producing would first wait for its time limit.
	if err := p.client.Ping(ctx); err != nil {
		return 0, err
	}
	const name = "max.message.bytes"
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	if response, err := request.RequestWith(ctx, p.client); err == nil && len(response.Resources) == 1 {
		for _, config := range response.Resources[0].Configs {
			if config.Name == name && config.Value != nil {
				limit, _ := strconv.Atoi(*config.Value)
				return cmp.Or(limit, math.MaxInt), nil
			}
		}
	}
	return math.MaxInt, nil
}

func (p *publisher) Publish(ctx context.Context, messages []connector.Message) error {
	size := batchOverhead
	for _, m := range messages {
		size += recordOverhead + len(m.Key) + len(m.Body) + len(m.Id)
	}
	if len(messages) > 1 && size > p.limit {
		connector.SetOutcome(messages, connector.NotTaken)
		return connector.ErrTooMany
	}
	err := p.produce(ctx, messages)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, kerr.MessageTooLarge) && !errors.Is(err, kerr.RecordListTooLarge):
		return p.explain(err)
	case len(messages) == 1:
		return p.explain(fmt.Errorf("the topic does not take a row of %d bytes; raise its max.message.bytes: %w", len(messages[0].Body), err))
	}
	p.limit = size - 1
	return connector.ErrTooMany
}

// produce sets each message's outcome, since one partition can fail while the others take theirs.
func (p *publisher) produce(ctx context.Context, messages []connector.Message) error {
	requests, unanswered := p.requests.Load(), p.unanswered.Load()
	// All are buffered before any is sent. Otherwise the last could be taken after the first had been refused, and overtake them.
	records, faults := make([]*kgo.Record, len(messages)), make([]error, len(messages))
	var unready, pending sync.WaitGroup
	unready.Add(len(messages))
	pending.Add(len(messages))
	p.ready = map[*kgo.Record]func(){}
	for i, m := range messages {
		records[i] = &kgo.Record{Key: m.Key, Value: m.Body, Headers: []kgo.RecordHeader{{Key: "weir-id", Value: []byte(m.Id)}}}
		p.ready[records[i]] = sync.OnceFunc(unready.Done)
	}
	for i, record := range records {
		p.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			faults[i] = err
			p.ready[record]()
			pending.Done()
		})
	}
	unready.Wait()
	_ = p.client.Flush(context.WithoutCancel(ctx)) // each record ends with ctx
	pending.Wait()
	unsent, answered := p.requests.Load() == requests, p.unanswered.Load() == unanswered
	for i, err := range faults {
		switch {
		case err == nil:
			messages[i].Outcome = connector.Taken
		case unsent || answered && refusedByBroker(err):
			messages[i].Outcome = connector.NotTaken
		}
	}
	return cmp.Or(faults...)
}

// refusedByBroker reports whether an error is one that a broker gives before it appends anything.
func refusedByBroker(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	switch code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage,
		kerr.NotEnoughReplicas, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InvalidTopicException,
		kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.PolicyViolation:
		return true
	}
	return false
}

// OnProduceRecordPartitioned is a [kgo.HookProduceRecordPartitioned].
func (p *publisher) OnProduceRecordPartitioned(record *kgo.Record, _ int32) { p.ready[record]() }

// OnBrokerWrite is a [kgo.HookBrokerWrite].
func (p *publisher) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		p.requests.Add(1)
	}
}

// OnBrokerE2E is a [kgo.HookBrokerE2E].
func (p *publisher) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.Produce.Int16() && e2e.Err() != nil {
		p.unanswered.Add(1)
	}
}

func (p *publisher) explain(err error) error {
	return p.secrets.Scrub(fmt.Errorf("produce to %s on %s: %w", p.topic, p.servers, err))
}

func (p *publisher) Close() { p.client.Close() }
