package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/connector/reader"
	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/spec"
	"github.com/weirstream/weir/internal/wire"
)

// partition is a partition with offsets: cut follows the blocks that were cut, and done those handed on.
type partition struct {
	*reader.Partition
	cut, done Position
	end       int64
}

// news is what the consumer has fetched, or else a fault.
type news struct {
	Fetched
	fault error
}

// input reads a topic by offset. Each reader has a client of its own, because the broker is the spool.
type input struct {
	*reader.Base
	topicName  string
	topicID    [16]byte
	partitions map[int32]*partition
	news       chan news
	// held is the news that has been taken and not yet dealt with, if any.
	held *news
	// surveyed says that every partition is known.
	surveyed bool
	fault    error
	stop     func()
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless, s.Backlog = true, true
	s.ReadShared(r)
	s.Open = (&Topic{readCluster(r)}).open
}

func (t *Topic) open(host *connector.Host, s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	in := &input{Base: s, topicName: t.Name(host), partitions: map[int32]*partition{}, news: make(chan news, 4)}
	from := &Offsets{Positions: map[int32]Position{}}
	if saved != nil && saved.Text() == in.topicName {
		in.load(saved)
		from.TopicID = in.topicID
		for number, p := range in.partitions {
			from.Positions[number] = p.done
		}
	}
	closed, period := make(chan struct{}), max(s.Clock.Tick(), 200*time.Millisecond)
	send := func(news news) error {
		select {
		case in.news <- news:
			reader.Signal(s.Wake)
			return nil
		case <-closed:
			return context.Canceled
		}
	}
	stop := reader.Persist(func(ctx context.Context) error {
		return t.Consume(ctx, host, from, s.Latest, period, func(f Fetched) error { return send(news{Fetched: f}) })
	}, func(fault error) {
		if fault != nil {
			_ = send(news{fault: fault}) // it fails only once the reader is closed
		}
	})
	in.stop = sync.OnceFunc(func() { close(closed); stop() })
	return in, nil
}

func (in *input) Read(b *reader.Block, most int, _ time.Time) (bool, error) {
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

func (in *input) hold() bool {
	if in.held == nil && len(in.news) > 0 {
		in.held = new(<-in.news)
	}
	return in.held != nil
}

func (in *input) pending() bool {
	for _, p := range in.partitions {
		if p.Pending > 0 {
			return true
		}
	}
	return false
}

func (in *input) cutRecords(b *reader.Block, most int) {
	p, records := in.partitions[in.held.Partition], in.held.Records
	for ; len(records) > 0 && len(b.Data) < reader.BlockSize && len(b.Messages) < most; records = records[1:] {
		if p.cut = records[0].After; len(records[0].Value) > 0 {
			b.AddMessage(records[0].Value, records[0].Time)
		}
	}
	if in.held.Records = records; len(records) == 0 {
		in.held = nil
	}
	end := p.cut
	b.Partition, b.Origin = p.Partition, p.Name
	b.Advance = func(int64) int64 { p.done = end; return 0 }
}

func (in *input) noteFault(fault error) {
	if in.fault == nil {
		in.Warn("%s: %v; trying again", in.Name, fault)
	}
	in.fault = fault
	for _, p := range in.partitions {
		p.Disturb()
	}
}

func (in *input) noteSurvey(s *Survey) {
	in.fault, in.surveyed, in.topicID = nil, true, s.TopicID
	if s.Lost != 0 {
		in.Lose(s.Lost)
		in.Warn("%s: Kafka no longer has some records of %s that were not yet read", in.Name, in.topicName)
	}
	maps.DeleteFunc(in.partitions, func(number int32, _ *partition) bool { _, exists := s.Ends[number]; return !exists })
	for number, end := range s.Ends {
		p := in.partitions[number]
		if p == nil {
			p = &partition{Partition: reader.NewPartition(fmt.Sprintf("kafka %s/%d", in.topicName, number))}
			in.partitions[number] = p
		}
		p.cut, p.done, p.end = s.Positions[number], s.Positions[number], end
		if p.cut.Next >= end {
			in.Clock.Quiet(p.Partition, s.At)
		} else {
			p.Disturb()
		}
	}
}

func (in *input) Least() (int64, bool) {
	if !in.surveyed {
		return batch.MinTime, true
	}
	least := batch.MaxTime
	for _, p := range in.partitions {
		least = min(least, p.Watermark)
	}
	return least, true
}

func (in *input) Condition() reader.Condition {
	var c reader.Condition
	for _, p := range in.partitions {
		c.BacklogRows += max(0, p.end-p.cut.Next)
	}
	if in.fault != nil {
		c.State, c.Detail = reader.Disconnected, in.fault.Error()
	} else if !in.surveyed {
		c.State, c.Detail = reader.Disconnected, reader.Connecting
	}
	return c
}

func (in *input) Ready() bool                 { return in.hold() && len(in.held.Records) > 0 }
func (in *input) Due(now time.Time) time.Time { return now.Add(time.Hour) }
func (in *input) Committed(*wire.Reader)      {}
func (in *input) Close()                      { in.stop() }

func (in *input) Save(w *wire.Writer) {
	w.Text(in.topicName)
	w.Bytes(in.topicID[:])
	w.Count(len(in.partitions))
	numbers := slices.Sorted(maps.Keys(in.partitions))
	for _, number := range numbers {
		w.Int(int64(number))
		in.partitions[number].Save(w)
		w.Int(in.partitions[number].done.Next)
	}
	for _, number := range numbers {
		w.Int(int64(in.partitions[number].done.Epoch))
	}
}

func (in *input) load(r *wire.Reader) {
	copy(in.topicID[:], r.Bytes())
	for range r.Count() {
		number := int32(r.Int())
		in.partitions[number] = &partition{Partition: reader.LoadPartition(r), done: Position{Next: r.Int(), Epoch: NoEpoch}}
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
