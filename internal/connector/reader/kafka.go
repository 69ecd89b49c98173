package reader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/wire"
)

// partition is a lane with offsets: cut follows the blocks that were cut, and done those handed on.
type partition struct {
	*lane
	cut, done connector.Position
	end       int64
}

// kafkaNews is what the consumer has fetched, or else a fault.
type kafkaNews struct {
	connector.Fetched
	fault error
}

// kafkaInput reads a topic by offset. Each reader has a client of its own, because the broker is the spool.
type kafkaInput struct {
	*shared
	topicName  string
	topicID    [16]byte
	partitions map[int32]*partition
	news       chan kafkaNews
	// held is the news that has been taken and not yet dealt with, if any.
	held *kafkaNews
	// surveyed says that every partition is known.
	surveyed bool
	fault    error
	stop     func()
}

func openKafka(host *connector.Host, s *shared, saved *wire.Reader) *kafkaInput {
	in := &kafkaInput{shared: s, topicName: s.topic.Name(host), partitions: map[int32]*partition{}, news: make(chan kafkaNews, 4)}
	from := &connector.Offsets{Positions: map[int32]connector.Position{}}
	if saved != nil && saved.Text() == in.topicName {
		in.load(saved)
		from.TopicID = in.topicID
		for number, p := range in.partitions {
			from.Positions[number] = p.done
		}
	}
	closed, period := make(chan struct{}), max(s.clock.tick(), 200*time.Millisecond)
	send := func(news kafkaNews) error {
		select {
		case in.news <- news:
			signal(s.wake)
			return nil
		case <-closed:
			return context.Canceled
		}
	}
	stop := persist(func(ctx context.Context) error {
		return s.topic.Consume(ctx, host, from, s.latest, period, func(f connector.Fetched) error { return send(kafkaNews{Fetched: f}) })
	}, func(fault error) {
		if fault != nil {
			_ = send(kafkaNews{fault: fault}) // it fails only once the reader is closed
		}
	})
	in.stop = sync.OnceFunc(func() { close(closed); stop() })
	return in
}

func (in *kafkaInput) read(b *block, most int, _ time.Time) (bool, error) {
	for in.hold() {
		switch news := in.held; {
		case news.fault != nil:
			in.noteFault(news.fault)
		case news.Survey == nil:
			in.cutRecords(b, most)
			return true, nil
		case in.pending():
			// A survey may move the offsets, so the blocks before it go first.
			return false, nil
		default:
			in.noteSurvey(news.Survey)
		}
		in.held = nil
	}
	return false, nil
}

func (in *kafkaInput) hold() bool {
	if in.held == nil && len(in.news) > 0 {
		in.held = new(<-in.news)
	}
	return in.held != nil
}

func (in *kafkaInput) pending() bool {
	for _, p := range in.partitions {
		if p.pending > 0 {
			return true
		}
	}
	return false
}

func (in *kafkaInput) cutRecords(b *block, most int) {
	p, records := in.partitions[in.held.Partition], in.held.Records
	for ; len(records) > 0 && len(b.data) < blockSize && len(b.messages) < most; records = records[1:] {
		if p.cut = records[0].After; len(records[0].Value) > 0 {
			b.addMessage(records[0].Value, records[0].Time)
		}
	}
	if in.held.Records = records; len(records) == 0 {
		in.held = nil
	}
	end := p.cut
	b.lane, b.origin = p.lane, p.name
	b.advance = func(int64) int64 { p.done = end; return 0 }
}

func (in *kafkaInput) noteFault(fault error) {
	if in.fault == nil {
		in.warn("%s: %v; trying again", in.name, fault)
	}
	in.fault = fault
	for _, p := range in.partitions {
		p.disturb()
	}
}

func (in *kafkaInput) noteSurvey(s *connector.Survey) {
	in.fault, in.surveyed, in.topicID = nil, true, s.TopicID
	if s.Lost != 0 {
		in.lose(s.Lost)
		in.warn("%s: Kafka no longer has some records of %s that were not yet read", in.name, in.topicName)
	}
	maps.DeleteFunc(in.partitions, func(number int32, _ *partition) bool { _, exists := s.Ends[number]; return !exists })
	for number, end := range s.Ends {
		p := in.partitions[number]
		if p == nil {
			p = &partition{lane: newLane(fmt.Sprintf("kafka %s/%d", in.topicName, number))}
			in.partitions[number] = p
		}
		p.cut, p.done, p.end = s.Positions[number], s.Positions[number], end
		if p.cut.Next >= end {
			in.clock.quiet(p.lane, s.At)
		} else {
			p.disturb()
		}
	}
}

func (in *kafkaInput) least() (int64, bool) {
	if !in.surveyed {
		return batch.MinTime, true
	}
	least := batch.MaxTime
	for _, p := range in.partitions {
		least = min(least, p.watermark)
	}
	return least, true
}

func (in *kafkaInput) condition() Condition {
	var c Condition
	for _, p := range in.partitions {
		c.BacklogRows += max(0, p.end-p.cut.Next)
	}
	if in.fault != nil {
		c.State, c.Detail = Disconnected, in.fault.Error()
	} else if !in.surveyed {
		c.State, c.Detail = Disconnected, connecting
	}
	return c
}

func (in *kafkaInput) ready() bool                 { return in.hold() && len(in.held.Records) > 0 }
func (in *kafkaInput) due(now time.Time) time.Time { return now.Add(time.Hour) }
func (in *kafkaInput) committed(*wire.Reader)      {}
func (in *kafkaInput) close()                      { in.stop() }

func (in *kafkaInput) save(w *wire.Writer) {
	w.Text(in.topicName)
	w.Bytes(in.topicID[:])
	w.Count(len(in.partitions))
	numbers := slices.Sorted(maps.Keys(in.partitions))
	for _, number := range numbers {
		w.Int(int64(number))
		in.partitions[number].save(w)
		w.Int(in.partitions[number].done.Next)
	}
	for _, number := range numbers {
		w.Int(int64(in.partitions[number].done.Epoch))
	}
}

func (in *kafkaInput) load(r *wire.Reader) {
	copy(in.topicID[:], r.Bytes())
	for range r.Count() {
		number := int32(r.Int())
		in.partitions[number] = &partition{lane: loadLane(r), done: connector.Position{Next: r.Int(), Epoch: connector.NoEpoch}}
	}
	for _, number := range slices.Sorted(maps.Keys(in.partitions)) {
		p := in.partitions[number]
		// Positions from the first release end before the epochs.
		if len(r.Data) > 0 {
			p.done.Epoch = int32(r.Int())
		}
		p.cut = p.done
	}
}
