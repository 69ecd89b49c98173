package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/connector"
)

const (
	// surveyPatience is short, so that an outage soon shows.
	surveyPatience = 10 * time.Second
	// A partition that has stood short of its end for probeAfter is probed, and again after each probeEvery.
	probeAfter = time.Second
	probeEvery = 10 * time.Second
)

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch = -1

// Topic is a Kafka source. It is read by offset, in no consumer group.
type Topic struct{ cluster }

// Name returns the topic's name on a node.
func (t *Topic) Name(host *connector.Host) string { return host.Expand(t.topic) }

// Position is how far a partition has been read.
type Position struct {
	Next int64
	// Epoch is the leader epoch of the record before Next. By it a broker can tell whether it still has that record.
	Epoch int32
}

// Offsets is how far a topic has been read.
type Offsets struct {
	// TopicID tells a topic from a deleted one of the same name. It is zero on old brokers.
	TopicID [16]byte
	// Positions is empty before the first contact.
	Positions map[int32]Position
	// lost is for the next survey to report.
	lost int64
}

// Survey is a topic's extent. It follows every record before the positions in it.
type Survey struct {
	Offsets
	// Ends has the offset after each partition's last record, as of a moment after At. That includes the records of
	// open transactions, which cannot be read yet.
	Ends map[int32]int64
	At   time.Time
	// Lost counts the records that were deleted unread, or is -1 if their number is unknown.
	Lost int64
}

// Record is a Kafka record. Value is nil for a tombstone or the mark of a transaction.
type Record struct {
	// After is the position that follows it.
	After Position
	Value []byte
	Time  time.Time
}

// Fetched is a survey, or else some records of one partition.
type Fetched struct {
	Survey    *Survey
	Partition int32
	Records   []Record
}

// Consume emits the topic from some offsets on, and a survey at the start and after every period. It keeps the offsets
// up to date, so after a fault it is called again with the same ones. latest says where the first contact starts.
func (t *Topic) Consume(ctx context.Context, host *connector.Host, from *Offsets, latest bool, period time.Duration, emit func(Fetched) error) error {
	client, secrets, err := t.client(host,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(4<<20), kgo.FetchMaxPartitionBytes(256<<10), kgo.RetryTimeout(time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	// A client has one connection to each broker for fetching, on which a probe would wait behind the long poll.
	prober, _, err := t.client(host)
	if err != nil {
		return err
	}
	defer prober.Close()
	c := consumer{
		topicLog: topicLog{client, prober, t.Name(host)}, Offsets: from, latest: latest, emit: emit,
		assigned: map[int32]bool{}, stalls: map[int32]*stall{},
	}
	for err == nil {
		if err = c.survey(ctx); err == nil {
			err = c.poll(ctx, period)
		}
	}
	return secrets.Scrub(fmt.Errorf("read %s from %s: %w", c.topic, t.servers, err))
}

type consumer struct {
	topicLog
	*Offsets
	latest   bool
	emit     func(Fetched) error
	assigned map[int32]bool
	// stable has each partition's last stable offset, before which no transaction is open.
	stable map[int32]int64
	stalls map[int32]*stall
	// probeAt spares the link more probes while fetching is merely behind.
	probeAt time.Time
}

// stall is a partition that has had no record since a survey found it short of its last stable offset.
type stall struct {
	probeAt time.Time
	// emptyTo is the offset up to which the last probe found that the broker has nothing.
	emptyTo int64
}

// survey finds the topic's extent, and starts on the partitions that are new.
func (c *consumer) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	s := &Survey{At: time.Now()}
	id, leaders, err := c.describe(ctx)
	if err != nil {
		return err
	}
	replaced := id != c.TopicID && c.TopicID != [16]byte{}
	if replaced && len(c.assigned) > 0 {
		return errors.New("the topic has been made anew")
	}
	partitions := slices.Sorted(maps.Keys(leaders))
	if s.Ends, err = c.offsets(ctx, partitions, latestOffset, readUncommitted); err != nil {
		return err
	}
	if !maps.Equal(s.Ends, c.stable) {
		if c.stable, err = c.offsets(ctx, partitions, latestOffset, readCommitted); err != nil {
			return err
		}
	}
	if fresh := slices.DeleteFunc(partitions, func(p int32) bool { return c.assigned[p] }); len(fresh) > 0 {
		starts, err := c.offsets(ctx, fresh, earliestOffset, readCommitted)
		if err != nil {
			return err
		}
		c.assign(starts, s.Ends, replaced)
		c.TopicID = id
	}
	c.probeStalls(ctx, leaders)
	for partition, stall := range c.stalls {
		if stall.emptyTo >= s.Ends[partition] {
			s.Ends[partition] = c.Positions[partition].Next
		}
	}
	s.Offsets = Offsets{TopicID: c.TopicID, Positions: maps.Clone(c.Positions)}
	s.Lost, c.lost = c.lost, 0
	return c.emit(Fetched{Survey: s})
}

// assign starts on partitions. Given a position's epoch, the client first asks whether the broker still has the record
// before it (KIP-320).
func (c *consumer) assign(starts, ends map[int32]int64, replaced bool) {
	atEnd, unknown := c.latest && len(c.Positions) == 0, replaced || c.lost < 0
	if replaced || c.Positions == nil {
		c.Positions = map[int32]Position{}
	}
	offsets := map[int32]kgo.Offset{}
	for partition, start := range starts {
		p, known := c.Positions[partition]
		switch {
		case atEnd:
			p = Position{c.stable[partition], NoEpoch}
		case !known:
			p = Position{start, NoEpoch}
		case p.Next < start:
			c.lost += start - p.Next
			p = Position{start, NoEpoch}
		case p.Next > ends[partition] && p.Epoch == NoEpoch:
			p, unknown = Position{c.stable[partition], NoEpoch}, true
		}
		c.Positions[partition], c.assigned[partition] = p, true
		offsets[partition] = kgo.NewOffset().At(p.Next).WithEpoch(p.Epoch)
	}
	c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: offsets})
	if unknown {
		c.lost = -1
	}
}

// probeStalls finds the partitions whose last offsets have no records, as after compaction. The client passes over such
// offsets without a word, so no record would ever show that the end has been reached.
func (c *consumer) probeStalls(ctx context.Context, leaders map[int32]int32) {
	for partition, end := range c.stable {
		from, s, now := c.Positions[partition].Next, c.stalls[partition], time.Now()
		switch {
		case from >= end:
			delete(c.stalls, partition)
		case s == nil:
			c.stalls[partition] = &stall{probeAt: now.Add(probeAfter)}
		case now.After(s.probeAt) && now.After(c.probeAt):
			next, more := c.probe(ctx, leaders[partition], c.TopicID, partition, from, end)
			if next > from {
				c.Positions[partition] = Position{next, NoEpoch}
			}
			*s = stall{probeAt: now.Add(probeEvery)}
			if more {
				c.probeAt = time.Now().Add(probeEvery)
			} else {
				s.emptyTo = end
			}
		}
	}
}

// poll emits records for a while.
func (c *consumer) poll(ctx context.Context, period time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	var err error
	for err == nil && limited.Err() == nil {
		fetches := c.client.PollFetches(limited)
		if err := c.rewind(fetches); err != nil {
			return err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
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

// rewind deals with a broker that has lost records which were read. The position goes back to where the logs part. If
// the broker cannot tell where that is, the next connection goes on from its new end.
func (c *consumer) rewind(fetches kgo.Fetches) (err error) {
	fetches.EachError(func(_ string, partition int32, fault error) {
		next := c.Positions[partition].Next
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](fault); ok {
			next, c.lost = min(next, loss.ResetTo), -1
		} else if !errors.Is(fault, kerr.OffsetOutOfRange) {
			return
		}
		c.Positions[partition], err = Position{next, NoEpoch}, fmt.Errorf("partition %d: %w", partition, fault)
	})
	return err
}

func (c *consumer) pass(p kgo.FetchTopicPartition) error {
	records := make([]Record, len(p.Records))
	for i, r := range p.Records {
		if records[i] = (Record{After: Position{r.Offset + 1, r.LeaderEpoch}, Time: r.Timestamp}); !r.Attrs.IsControl() {
			records[i].Value = r.Value
		}
	}
	c.Positions[p.Partition] = records[len(records)-1].After
	delete(c.stalls, p.Partition)
	return c.emit(Fetched{Partition: p.Partition, Records: records})
}
