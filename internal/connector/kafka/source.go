package kafka

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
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
	cut, done position
	end       int64
	// last is the end as it was first seen, at which a range stops.
	last int64
}

func (p *partition) unfinished() bool { return !p.Passed && p.cut.next < min(p.last, p.end) }

func (p *partition) pending() bool { return p.Pending > 0 }

// input reads a topic by offset. Each reader has a client of its own, because the broker is the spool.
type input struct {
	*reader.Base
	topicName  string
	topicID    [16]byte
	partitions map[int32]*partition
	news       chan news
	// held is the news that has been taken and not yet dealt with, if any.
	held *news
	// surveyed is when every partition was last known, and due has the consumer take the next survey.
	surveyed time.Time
	due      *time.Timer
	fault    error
	stop     func()
}

// ReadSource reads a source's options.
func ReadSource(r *spec.OptionReader, s *reader.Settings) {
	s.Endless, s.Backlog, s.Seeks = true, true, true
	s.ReadShared(r)
	s.Open = readCluster(r).open
}

func (k cluster) open(host *connector.Host, s *reader.Base, saved *wire.Reader) (reader.Input, error) {
	in := &input{Base: s, topicName: host.Expand(k.topic), partitions: map[int32]*partition{}, news: make(chan news, 4), due: time.NewTimer(0)}
	if saved != nil && saved.Text() == in.topicName {
		in.load(saved)
	}
	c := &consumer{topic: in.topicName, latest: s.Latest, emit: in.send, due: in.due.C}
	if !s.Since.IsZero() {
		c.since = s.SeekTime().Add(-reader.StampSlack)
	}
	c.topicID, c.positions = in.topicID, map[int32]position{}
	for number, p := range in.partitions {
		c.positions[number] = p.done
	}
	period := max(s.Clock.Tick(), 200*time.Millisecond)
	in.stop = reader.Persist(func(ctx context.Context) error {
		return in.send(ctx, news{fault: c.run(ctx, k, host, period)})
	}, func(error) {})
	return in, nil
}

func (in *input) send(ctx context.Context, n news) error {
	select {
	case in.news <- n:
		in.Wake.Fire()
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (in *input) Read(b *reader.Block, most int, _ time.Time) (bool, error) {
	for in.hold() {
		switch news := in.held; {
		case in.finished():
			return false, io.EOF
		case news.fault != nil && !in.Endless:
			return false, news.fault
		case news.fault != nil:
			in.noteFault(news.fault)
		case news.survey == nil:
			in.cutRecords(b, most)
			return true, nil
		case slices.ContainsFunc(slices.Collect(maps.Values(in.partitions)), (*partition).pending):
			// A survey may move the offsets, so the blocks before it go first.
			return false, nil
		default:
			in.noteSurvey(news.survey)
		}
		in.held = nil
	}
	return false, nil
}

// finished reports whether all of a range has been cut. The next survey wakes the reader to ask.
func (in *input) finished() bool {
	return !in.Endless && !in.surveyed.IsZero() && !slices.ContainsFunc(slices.Collect(maps.Values(in.partitions)), (*partition).unfinished)
}

func (in *input) hold() bool {
	if in.held == nil && len(in.news) > 0 {
		in.held = new(<-in.news)
	}
	return in.held != nil
}

func (in *input) cutRecords(b *reader.Block, most int) {
	records := in.held.records
	p := in.partitions[records[0].Partition]
	for ; len(records) > 0 && len(b.Data) < reader.BlockSize && len(b.Messages) < most; records = records[1:] {
		p.cut = after(records[0])
		// A tombstone, or the mark of a transaction, is no row.
		if r := records[0]; len(r.Value) > 0 && !r.Attrs.IsControl() {
			b.AddMessage(r.Value, r.Timestamp).Key = r.Key
		}
	}
	if in.held.records = records; len(records) == 0 {
		in.held = nil
	}
	end := p.cut
	b.Partition, b.Origin, b.Topic = p.Partition, p.Name, in.topicName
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

func (in *input) noteSurvey(s *survey) {
	in.fault, in.surveyed, in.topicID = nil, s.at, s.topicID
	if s.lost != 0 {
		in.Lose(s.lost)
		in.Warn("%s: Kafka no longer has some records of %s that were not yet read", in.Name, in.topicName)
	}
	maps.DeleteFunc(in.partitions, func(number int32, _ *partition) bool { _, exists := s.ends[number]; return !exists })
	for number, end := range s.ends {
		p := in.partitions[number]
		if p == nil {
			p = &partition{Partition: reader.NewPartition(fmt.Sprintf("kafka %s/%d", in.topicName, number)), last: end}
			in.partitions[number] = p
		}
		p.cut, p.done, p.end = s.positions[number], s.positions[number], end
		if p.cut.next >= end {
			in.Clock.Quiet(p.Partition, s.at)
		} else {
			p.Disturb()
		}
	}
}

func (in *input) Least() (int64, bool) {
	if in.surveyed.IsZero() {
		return batch.MinTime, true
	}
	least := batch.MaxTime
	for _, p := range in.partitions {
		if in.Endless || p.unfinished() || p.pending() {
			least = min(least, p.Watermark)
		}
	}
	return least, least != batch.MaxTime
}

func (in *input) Condition() reader.Condition {
	var c reader.Condition
	for _, p := range in.partitions {
		c.BacklogRows += max(0, p.end-p.cut.next)
	}
	if in.fault != nil {
		c.State, c.Detail = reader.Disconnected, in.fault.Error()
	} else if in.surveyed.IsZero() {
		c.State, c.Detail = reader.Disconnected, reader.Connecting
	}
	return c
}

func (in *input) Ready() bool            { return in.hold() && len(in.held.records) > 0 }
func (in *input) Committed(*wire.Reader) {}
func (in *input) Close()                 { in.stop() }

// Due sets the time of the next survey, whose news wakes the reader.
func (in *input) Due(now time.Time) time.Time {
	wait := time.Hour
	for _, p := range in.partitions {
		wait = min(wait, in.Clock.Due(p.Partition, time.Time{}, in.surveyed).Sub(now))
	}
	in.due.Reset(wait)
	return now.Add(time.Hour)
}

func (in *input) Save(w *wire.Writer) {
	w.Text(in.topicName)
	w.Bytes(in.topicID[:])
	w.Count(len(in.partitions))
	numbers := slices.Sorted(maps.Keys(in.partitions))
	for _, number := range numbers {
		w.Int(int64(number))
		in.partitions[number].Save(w)
		w.Int(in.partitions[number].done.next)
	}
	for _, number := range numbers {
		w.Int(int64(in.partitions[number].done.epoch))
	}
}

func (in *input) load(r *wire.Reader) {
	copy(in.topicID[:], r.Bytes())
	for range r.Count() {
		number := int32(r.Int())
		in.partitions[number] = &partition{Partition: reader.LoadPartition(r), done: position{r.Int(), noEpoch}}
	}
	for _, number := range slices.Sorted(maps.Keys(in.partitions)) {
		p := in.partitions[number]
		// Positions from the first release end before the epochs.
		if len(r.Data) > 0 {
			p.done.epoch = int32(r.Int())
		}
		p.cut = p.done
	}
}
