package connector

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
)

// A group of messages is sent, and then acknowledged, before the next. It ends at whichever limit it reaches first.
const (
	groupMessages = 1000
	groupBytes    = 1 << 20
)

// outgoing is one row as a message.
type outgoing struct {
	body []byte
	// id is the same on every try, so that a receiver can drop a repeat.
	id string
	// key is nil unless the sink has a key column.
	key []byte
	// outcome is for a publisher to set, where it knows more than its error says.
	outcome outcome

	// number counts from 1 in the delivery, and first and last say where it stands in its group.
	number      int64
	first, last bool
	// copies is how many the target may have. A publisher adds those that its client sent again by itself.
	copies int
	// doubtedAt is when the first try began whose outcome is unknown. It is zero if that was before the sink was opened.
	doubtedAt time.Time
	repeated  bool // it has been counted as such
}

// outcome is what became of one try at sending a message.
type outcome int

const (
	// unknown is also that of all messages when publish is called.
	unknown outcome = iota
	// notTaken means that it was never sent, or that the server said no.
	notTaken
	taken
	// deduplicated means that the server had it already, and kept only one.
	deduplicated
)

func (m outgoing) done() bool { return m.outcome >= taken }

func setOutcome(messages []outgoing, o outcome) {
	for i := range messages {
		messages[i].outcome = o
	}
}

// groupID is the same only for the same messages, also once their group has been split.
func groupID(messages []outgoing) string {
	first, last := messages[0], messages[len(messages)-1]
	if first.first && last.last {
		return first.id
	}
	return fmt.Sprintf("%s-%d", first.id, last.number)
}

// errTooMany is a publisher's refusal of several messages that it might take fewer at a time.
var errTooMany = errors.New("the messages are too large to be sent together")

// publisher is a connection to a server.
type publisher interface {
	// publish returns nil once the server has all of the messages.
	publish(ctx context.Context, messages []outgoing) error
	close()
}

// messageSink sends rows as messages, at least once. While it stays open, it does not send again a message that was
// acknowledged. Groups depend only on the rows, not on how they are batched, since receivers know a repeat by its group.
type messageSink struct {
	unmarked
	node      string
	encoder   format.Encoder
	keyColumn int // -1 for none
	most      int // messages in a group
	dial      func(context.Context) (publisher, error)
	publisher publisher // nil until needed, and after a fault
	// deduplicates is set for a target that keeps one message of each id.
	deduplicates bool

	tally   tally
	grouped int64      // the delivery's rows that have been put in groups
	group   []outgoing // the last of those groups, until all of it is taken
}

func newMessageSink(host *Host, e encoding, schema batch.Schema, dial func(context.Context) (publisher, error)) (*messageSink, error) {
	encoder, err := e.encoder(schema)
	if err != nil {
		return nil, err
	}
	return &messageSink{node: host.Node, encoder: encoder, keyColumn: -1, most: groupMessages, dial: dial}, nil
}

// asSink keeps a nil *messageSink from becoming a Sink that is not nil.
func asSink(s *messageSink, err error) (Sink, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *messageSink) Write(ctx context.Context, d Delivery) error {
	if s.tally.begin(d) {
		s.grouped, s.group = 0, nil
	}
	if err := s.send(ctx, d, s.group); err != nil {
		return err
	}
	for group, err := range s.groups(d) {
		if err != nil {
			return err
		}
		group[0].first, group[len(group)-1].last = true, true
		s.group, s.grouped = group, group[len(group)-1].number
		if err := s.send(ctx, d, group); err != nil {
			return err
		}
	}
	s.group = nil
	return nil
}

// groups yields the delivery's rows from the first that is in no group yet.
func (s *messageSink) groups(d Delivery) iter.Seq2[[]outgoing, error] {
	// A query that runs on each node numbers its deliveries alike on all.
	prefix := sha256.Sum256([]byte(s.node + "\x00" + d.ID))
	return func(yield func([]outgoing, error) bool) {
		var group []outgoing
		number, size := int64(0), 0
		for rows, err := range d.Batches {
			if err != nil {
				yield(nil, err)
				return
			}
			for i, body := range s.encodeRows(rows) {
				if number++; number <= s.grouped {
					continue
				}
				m := outgoing{body: body, id: fmt.Sprintf("%x-%d", prefix[:12], number), number: number}
				if s.keyColumn >= 0 && !rows.Columns[s.keyColumn].IsNull(i) {
					m.key = []byte(valueText(&rows.Columns[s.keyColumn], i))
				}
				s.recall(d, &m)
				group, size = append(group, m), size+len(body)
				if len(group) == s.most || size >= groupBytes {
					if !yield(group, nil) {
						return
					}
					group, size = nil, 0
				}
			}
		}
		if len(group) > 0 {
			yield(group, nil)
		}
	}
}

// recall applies what became of a message before the sink was opened.
func (s *messageSink) recall(d Delivery, m *outgoing) {
	switch {
	case m.number > s.tally.earlier:
	case d.Before != nil && d.Before.Taken == d.Before.Sent:
		m.outcome = taken
		s.tally.reach(m.number)
	default:
		m.copies = 1
	}
}

// encodeRows yields each row's text without its newline, in memory that is not used again.
func (s *messageSink) encodeRows(rows *batch.Batch) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		rest := s.encoder.Append(nil, rows)
		oneLineEach := bytes.Count(rest, []byte{'\n'}) == rows.Len
		for i := range rows.Len {
			var line []byte
			if oneLineEach {
				line, rest, _ = bytes.Cut(rest, []byte{'\n'})
			} else {
				line = bytes.TrimSuffix(s.encoder.Append(nil, rows.Slice(i, i+1)), []byte{'\n'})
			}
			if !yield(i, line) {
				return
			}
		}
	}
}

// send has the target take the messages that it lacks. They go in halves if it has some, or if they are too large. So
// the same limit always gives the same parts.
func (s *messageSink) send(ctx context.Context, d Delivery, messages []outgoing) error {
	if !slices.ContainsFunc(messages, func(m outgoing) bool { return !m.done() }) {
		return nil
	}
	if !slices.ContainsFunc(messages, outgoing.done) {
		err := s.publish(ctx, messages)
		s.tally.report(d)
		if !errors.Is(err, errTooMany) || len(messages) == 1 {
			if err != nil {
				s.Close()
			}
			return err
		}
	}
	half := len(messages) / 2
	if err := s.send(ctx, d, messages[:half]); err != nil {
		return err
	}
	return s.send(ctx, d, messages[half:])
}

// publish makes one try, and counts what came of it.
func (s *messageSink) publish(ctx context.Context, messages []outgoing) error {
	if s.publisher == nil {
		p, err := s.dial(ctx)
		if err != nil {
			return err
		}
		s.publisher = p
	}
	setOutcome(messages, unknown)
	began := time.Now()
	err := s.publisher.publish(ctx, messages)
	for i := range messages {
		m := &messages[i]
		if err == nil && !m.done() {
			m.outcome = taken
		}
		if m.done() {
			s.tally.Taken++
		}
		if m.outcome == unknown && m.copies == 0 {
			m.doubtedAt = began
		}
		if m.outcome == unknown || m.outcome == taken {
			m.copies++
		}
		if m.copies > 0 || m.done() {
			s.tally.Sent = max(s.tally.Sent, m.number)
		}
		// Where the target drops repeats, its answer may yet rule them out.
		if m.copies > 1 && !m.repeated && (!s.deduplicates || m.done()) {
			m.repeated = true
			s.tally.Repeated++
		}
	}
	return err
}

func (s *messageSink) Close() error {
	if s.publisher != nil {
		s.publisher.close()
		s.publisher = nil
	}
	return nil
}
