package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/internal/connector"
)

const (
	// surveyPatience is short, so that an outage soon shows.
	surveyPatience = 10 * time.Second
	// longestSleep bounds how long an outage or a new partition goes unseen while a topic is quiet.
	longestSleep = 5 * time.Second
	// A partition that has stood short of its end for probeAfter is probed, and again after each probeEvery.
	probeAfter = time.Second
	probeEvery = 10 * time.Second
)

// noEpoch stands for a leader epoch that is not known.
const noEpoch = -1

// position is how far a partition has been read.
type position struct {
	next int64
	// epoch is the leader epoch of the record before next. By it a broker can tell whether it still has that record.
	epoch int32
}

func after(r *kgo.Record) position { return position{r.Offset + 1, r.LeaderEpoch} }

// progress is how far a topic has been read.
type progress struct {
	// topicID tells a topic from a deleted one of the same name. It is zero on old brokers.
	topicID [16]byte
	// positions is empty before the first contact.
	positions map[int32]position
	// lost counts the records that were deleted unread since the last survey, or is -1 if their number is unknown.
	lost int64
}

// survey is a topic's extent. It follows every record before the positions in it.
type survey struct {
	progress
	// ends has the offset after each partition's last record, as of a moment after at. That includes the records of
	// open transactions, which cannot be read yet.
	ends map[int32]int64
	at   time.Time
}

// news is some records of one partition, a survey, or a fault.
type news struct {
	records []*kgo.Record
	survey  *survey
	fault   error
}

// consumer reads a topic by offset, in no consumer group. Its progress outlasts a fault.
type consumer struct {
	progress
	topic string
	// latest and since say where the first contact starts.
	latest bool
	since  time.Time
	emit   func(context.Context, news) error
	// due fires when the reader needs a survey to move its watermark.
	due <-chan time.Time

	// A client has one connection to each broker for fetching, on which a probe would wait behind the long poll.
	client, prober *kgo.Client
	assigned       map[int32]bool
	// stable has each partition's last stable offset, before which no transaction is open.
	stable map[int32]int64
	stalls map[int32]*stall
	// probeAt spares the link more probes while fetching is merely behind.
	probeAt time.Time
}

// run emits records, and a survey at the start and after each poll, until there is a fault.
func (c *consumer) run(ctx context.Context, k cluster, host *connector.Host, period time.Duration) (err error) {
	var secrets *connector.Secrets
	c.client, secrets, err = k.client(host,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(4<<20), kgo.FetchMaxPartitionBytes(256<<10), kgo.RetryTimeout(time.Second))
	if err != nil {
		return err
	}
	defer c.client.Close()
	if c.prober, _, err = k.client(host); err != nil {
		return err
	}
	defer c.prober.Close()
	c.assigned, c.stable, c.stalls = map[int32]bool{}, nil, map[int32]*stall{}
	for err == nil {
		if err = c.survey(ctx); err == nil {
			err = c.poll(ctx, period)
		}
	}
	return secrets.Scrub(fmt.Errorf("read %s from %s: %w", c.topic, k.servers, err))
}

// stall is a partition that has had no record since a survey found it short of its last stable offset.
type stall struct {
	probeAt time.Time
	// emptyTo is the offset up to which the last probe found that the broker has nothing.
	emptyTo int64
}

// survey finds the topic's extent, and starts on the partitions that are new.
func (c *consumer) survey(unlimited context.Context) error {
	ctx, cancel := context.WithTimeout(unlimited, surveyPatience)
	defer cancel()
	s := &survey{at: time.Now()}
	id, leaders, err := c.describe(ctx)
	if err != nil {
		return err
	}
	replaced := id != c.topicID && c.topicID != [16]byte{}
	if replaced && len(c.assigned) > 0 {
		return errors.New("the topic has been made anew")
	}
	partitions := slices.Sorted(maps.Keys(leaders))
	if s.ends, err = c.offsets(ctx, partitions, latestOffset, readUncommitted); err != nil {
		return err
	}
	if !maps.Equal(s.ends, c.stable) {
		if c.stable, err = c.offsets(ctx, partitions, latestOffset, readCommitted); err != nil {
			return err
		}
	}
	if fresh := slices.DeleteFunc(partitions, func(p int32) bool { return c.assigned[p] }); len(fresh) > 0 {
		starts, err := c.starts(ctx, fresh)
		if err != nil {
			return err
		}
		c.assign(starts, s.ends, replaced)
		c.topicID = id
	}
	c.probeStalls(ctx, leaders)
	for partition, stall := range c.stalls {
		if stall.emptyTo >= s.ends[partition] {
			s.ends[partition] = c.positions[partition].next
		}
	}
	s.progress = progress{c.topicID, maps.Clone(c.positions), c.lost}
	c.lost = 0
	return c.emit(unlimited, news{survey: s})
}

// starts returns the offsets before which there is nothing to read.
func (c *consumer) starts(ctx context.Context, partitions []int32) (map[int32]int64, error) {
	if len(c.positions) > 0 || c.since.UnixMilli() <= 0 {
		return c.offsets(ctx, partitions, earliestOffset, readCommitted)
	}
	starts, err := c.offsets(ctx, partitions, c.since.UnixMilli(), readCommitted)
	for partition, start := range starts {
		if start < 0 { // it has no record that late
			starts[partition] = c.stable[partition]
		}
	}
	return starts, err
}

// assign starts on partitions. Given a position's epoch, the client first asks whether the broker still has the record
// before it (KIP-320).
func (c *consumer) assign(starts, ends map[int32]int64, replaced bool) {
	atEnd, unknown := c.latest && len(c.positions) == 0, replaced || c.lost < 0
	if replaced {
		clear(c.positions)
	}
	offsets := map[int32]kgo.Offset{}
	for partition, start := range starts {
		p, known := c.positions[partition]
		switch {
		case atEnd:
			p = position{c.stable[partition], noEpoch}
		case !known:
			p = position{start, noEpoch}
		case p.next < start:
			c.lost += start - p.next
			p = position{start, noEpoch}
		case p.next > ends[partition] && p.epoch == noEpoch:
			p, unknown = position{c.stable[partition], noEpoch}, true
		}
		c.positions[partition], c.assigned[partition] = p, true
		offsets[partition] = kgo.NewOffset().At(p.next).WithEpoch(p.epoch)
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
		from, s, now := c.positions[partition].next, c.stalls[partition], time.Now()
		switch {
		case from >= end:
			delete(c.stalls, partition)
		case s == nil:
			c.stalls[partition] = &stall{probeAt: now.Add(probeAfter)}
		case now.After(s.probeAt) && now.After(c.probeAt):
			next, more := c.probe(ctx, leaders[partition], partition, from, end)
			if next > from {
				c.positions[partition] = position{next, noEpoch}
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

// poll emits records for a period. If there are none, it then sleeps in its fetch until some come or a survey is due.
func (c *consumer) poll(ctx context.Context, period time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	busy := len(c.stalls) > 0
	for limited.Err() == nil {
		fetches := c.client.PollFetches(limited)
		busy = busy || fetches.NumRecords() > 0
		if err := c.pass(ctx, fetches); err != nil {
			return err
		}
	}
	if busy {
		return ctx.Err()
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	asleep, wake := context.WithTimeout(ctx, longestSleep)
	defer wake()
	waiting.Go(func() {
		select {
		case <-c.due:
			wake()
		case <-asleep.Done():
		}
	})
	return cmp.Or(c.pass(ctx, c.client.PollFetches(asleep)), ctx.Err())
}

func (c *consumer) pass(ctx context.Context, fetches kgo.Fetches) error {
	err := c.rewind(fetches)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if err == nil && len(p.Records) > 0 {
			c.positions[p.Partition] = after(p.Records[len(p.Records)-1])
			delete(c.stalls, p.Partition)
			err = c.emit(ctx, news{records: p.Records})
		}
		if err == nil && p.Err != nil && p.Partition >= 0 {
			err = fmt.Errorf("partition %d: %w", p.Partition, p.Err)
		}
	})
	return err
}

// rewind deals with a broker that has lost records which were read. The position goes back to where the logs part. If
// the broker cannot tell where that is, the next connection goes on from its new end.
func (c *consumer) rewind(fetches kgo.Fetches) (err error) {
	fetches.EachError(func(_ string, partition int32, fault error) {
		next := c.positions[partition].next
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](fault); ok {
			next, c.lost = min(next, loss.ResetTo), -1
		} else if !errors.Is(fault, kerr.OffsetOutOfRange) {
			return
		}
		c.positions[partition], err = position{next, noEpoch}, fmt.Errorf("partition %d: %w", partition, fault)
	})
	return err
}
