package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/spec"
)

const (
	// The times that ask Kafka for the two ends of a partition.
	earliestOffset = -2
	latestOffset   = -1
	// surveyPatience is short, so that an outage soon shows.
	surveyPatience = 10 * time.Second
)

// Topic is a Kafka source. It is read by offset, in no consumer group.
type Topic struct{ kafkaCluster }

// ReadTopic reads the options of a Kafka source. Faults go to r.
func ReadTopic(r *spec.OptionReader) *Topic { return &Topic{readKafkaCluster(r)} }

// Name returns the topic's name on a node.
func (t *Topic) Name(host *Host) string { return host.Expand(t.topic) }

// Offsets is how far a topic has been read.
type Offsets struct {
	// TopicID tells a topic from a deleted one of the same name. It is zero on old brokers.
	TopicID [16]byte
	// Next has the next offset of each partition. It is empty before the first contact.
	Next map[int32]int64
}

// Survey is a topic's extent. It follows every record before the offsets in it.
type Survey struct {
	Offsets
	// Ends has the offset after each partition's last committed record, as of a moment after At.
	Ends map[int32]int64
	At   time.Time
	// Lost counts the records that were deleted unread, or is -1 if their number is unknown.
	Lost int64
}

// Record is a Kafka record. Value is nil for a tombstone or the mark of a transaction.
type Record struct {
	Offset int64
	Value  []byte
	Time   time.Time
}

// Fetched is a survey, or else some records of one partition.
type Fetched struct {
	Survey    *Survey
	Partition int32
	Records   []Record
}

// Consume emits the topic from some offsets on, and a survey at the start and after every period. It keeps the offsets
// up to date, so after a fault it is called again with the same ones. latest says where the first contact starts.
func (t *Topic) Consume(ctx context.Context, host *Host, from *Offsets, latest bool, period time.Duration, emit func(Fetched) error) error {
	client, secrets, err := t.client(host,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(4<<20), kgo.FetchMaxPartitionBytes(256<<10), kgo.RetryTimeout(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	c := consumer{client: client, topic: t.Name(host), Offsets: from, latest: latest, emit: emit, assigned: map[int32]bool{}}
	for err == nil {
		if err = c.survey(ctx); err == nil {
			err = c.poll(ctx, period)
		}
	}
	return secrets.scrub(fmt.Errorf("read %s from %s: %w", c.topic, t.servers, err))
}

type consumer struct {
	*Offsets
	client   *kgo.Client
	topic    string
	latest   bool
	emit     func(Fetched) error
	assigned map[int32]bool
}

// survey finds the topic's extent, and starts on the partitions that are new.
func (c *consumer) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	s := &Survey{At: time.Now()}
	id, partitions, err := c.describe(ctx)
	if err != nil {
		return err
	}
	replaced := id != c.TopicID && c.TopicID != [16]byte{}
	if replaced && len(c.assigned) > 0 {
		return errors.New("the topic has been made anew")
	}
	if s.Ends, err = c.offsets(ctx, partitions, latestOffset); err != nil {
		return err
	}
	if fresh := slices.DeleteFunc(partitions, func(p int32) bool { return c.assigned[p] }); len(fresh) > 0 {
		starts, err := c.offsets(ctx, fresh, earliestOffset)
		if err != nil {
			return err
		}
		c.TopicID, s.Lost = id, c.assign(starts, s.Ends, replaced)
	}
	s.Offsets = Offsets{TopicID: c.TopicID, Next: maps.Clone(c.Next)}
	return c.emit(Fetched{Survey: s})
}

func (c *consumer) assign(starts, ends map[int32]int64, replaced bool) (lost int64) {
	atEnd, unknown := c.latest && len(c.Next) == 0, replaced
	if replaced || c.Next == nil {
		c.Next = map[int32]int64{}
	}
	offsets := map[int32]kgo.Offset{}
	for partition, start := range starts {
		next, known := c.Next[partition]
		switch {
		case atEnd:
			next = ends[partition]
		case !known:
			next = start
		case next < start:
			lost, next = lost+start-next, start
		case next > ends[partition]:
			unknown, next = true, start
		}
		c.Next[partition], c.assigned[partition], offsets[partition] = next, true, kgo.NewOffset().At(next)
	}
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: offsets})
	if unknown {
		return -1
	}
	return lost
}

func (c *consumer) describe(ctx context.Context) (id [16]byte, partitions []int32, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return id, nil, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return id, nil, err
		}
		for _, p := range topic.Partitions {
			id, partitions = topic.TopicID, append(partitions, p.Partition)
		}
	}
	if len(partitions) == 0 {
		return id, nil, kerr.UnknownTopicOrPartition
	}
	return id, partitions, nil
}

func (c *consumer) offsets(ctx context.Context, partitions []int32, at int64) (map[int32]int64, error) {
	topic := kmsg.ListOffsetsRequestTopic{Topic: c.topic}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, at
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = 1, []kmsg.ListOffsetsRequestTopic{topic}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("partition %d: %w", p.Partition, err)
			}
			offsets[p.Partition] = p.Offset
		}
	}
	if len(offsets) != len(partitions) {
		return nil, errors.New("the broker left out some partitions")
	}
	return offsets, nil
}

// poll emits records for a while.
func (c *consumer) poll(ctx context.Context, period time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	var err error
	for err == nil && limited.Err() == nil {
		c.client.PollFetches(limited).EachPartition(func(p kgo.FetchTopicPartition) {
			if err == nil && len(p.Records) > 0 {
				err = c.pass(p)
			}
			if err == nil && p.Err != nil && p.Partition >= 0 {
				err = fmt.Errorf("partition %d: %w", p.Partition, p.Err)
			}
		})
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

func (c *consumer) pass(p kgo.FetchTopicPartition) error {
	records := make([]Record, len(p.Records))
	for i, r := range p.Records {
		if records[i] = (Record{Offset: r.Offset, Time: r.Timestamp}); !r.Attrs.IsControl() {
			records[i].Value = r.Value
		}
	}
	c.Next[p.Partition] = records[len(records)-1].Offset + 1
	return c.emit(Fetched{Partition: p.Partition, Records: records})
}
