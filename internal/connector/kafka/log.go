package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that ask Kafka for the two ends of a partition, and its levels of isolation.
const (
	earliestOffset = -2
	latestOffset   = -1

	readUncommitted = 0
	readCommitted   = 1
)

// describe returns the topic's id, and the leader of each partition.
func (c *consumer) describe(ctx context.Context) (id [16]byte, leaders map[int32]int32, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return id, nil, err
	}
	leaders = map[int32]int32{}
	for _, topic := range response.Topics {
		err = kerr.ErrorForCode(topic.ErrorCode)
		for _, p := range topic.Partitions {
			id, leaders[p.Partition] = topic.TopicID, p.Leader
		}
	}
	if err == nil && len(leaders) == 0 {
		err = kerr.UnknownTopicOrPartition
	}
	return id, leaders, err
}

func (c *consumer) offsets(ctx context.Context, partitions []int32, at int64, isolation int8) (map[int32]int64, error) {
	topic := kmsg.ListOffsetsRequestTopic{Topic: c.topic}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, at
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = isolation, []kmsg.ListOffsetsRequestTopic{topic}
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

// probe passes over the offsets that have no record, from one towards end. It returns the offset that it got to, and
// whether there may be records between that and end.
func (c *consumer) probe(ctx context.Context, leader int32, partition int32, from, end int64) (next int64, more bool) {
	for next = from; next < end; {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, next, 16<<10
		request := kmsg.NewPtrFetchRequest()
		request.MaxWaitMillis, request.IsolationLevel = 500, readCommitted
		request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, TopicID: c.topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		response, err := request.RequestWith(ctx, c.prober.Broker(int(leader)))
		if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return next, true
		}
		answer := &response.Topics[0].Partitions[0]
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: next, IsolationLevel: kgo.ReadCommitted()}
		fetched, reached := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || len(fetched.Records) > 0 {
			return next, true
		}
		if reached == next {
			return next, len(answer.RecordBatches) > 0 || answer.LastStableOffset < end
		}
		next = reached
	}
	return next, false
}
