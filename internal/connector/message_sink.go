package connector

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/engine/batch"
	"github.com/weirstream/weir/internal/engine/format"
)

// A group of messages is sent, and then acknowledged, before the next. It ends at whichever limit it reaches first.
const (
	GroupMessages = 1000
	groupBytes    = 1 << 20
)

// Message is one row as a message.
type Message struct {
	Body []byte
	// Id is the same on every try, so that a receiver can drop a repeat.
	Id string
	// Key is nil unless the sink has a key column.
	Key []byte
	// Outcome is for a publisher to set, where it knows more than its error says.
	Outcome Outcome

	// number counts from 1 in the delivery, and first and last say where it stands in its group.
	number      int64
	first, last bool
	// Copies is how many the target may have. A publisher adds those that its client sent again by itself.
	Copies int
	// DoubtedAt is when the first try began whose outcome is unknown. It is zero if that was before the sink was opened.
	DoubtedAt time.Time
	repeated  bool // it has been counted as such
}

// Outcome is what became of one try at sending a message.
type Outcome int

const (
	// Unknown is also that of all messages when publish is called.
	Unknown Outcome = iota
	// NotTaken means that it was never sent, or that the server said no.
	NotTaken
	Taken
	// Deduplicated means that the server had it already, and kept only one.
	Deduplicated
)

func (m Message) done() bool { return m.Outcome >= Taken }

// SetOutcome gives some messages the same outcome.
func SetOutcome(messages []Message, o Outcome) {
	for i := range messages {
		messages[i].Outcome = o
	}
}

// GroupID is the same only for the same messages, also once their group has been split.
func GroupID(messages []Message) string {
	first, last := messages[0], messages[len(messages)-1]
	if first.first && last.last {
		return first.Id
	}
	return fmt.Sprintf("%s-%d", first.Id, last.number)
}

// ErrTooMany is a publisher's refusal of several messages that it might take fewer at a time.
var ErrTooMany = errors.New("the messages are too large to be sent together")

// Publisher is a connection to a server.
type Publisher interface {
	// Publish returns nil once the server has all of the messages.
	Publish(ctx context.Context, messages []Message) error
	Close()
}

// MessageSink sends rows as messages, at least once. While it stays open, it does not send again a message that was
// acknowledged. Groups depend only on the rows, not on how they are batched, since receivers know a repeat by its group.
type MessageSink struct {
	Unmarked
	node      string
	encoder   format.Encoder
	KeyColumn int // -1 for none
	Most      int // messages in a group
	dial      func(context.Context) (Publisher, error)
	publisher Publisher // nil until needed, and after a fault
	// Deduplicates is set for a target that keeps one message of each id.
	Deduplicates bool

	tally   Tally
	grouped int64     // the delivery's rows that have been put in groups
	group   []Message // the last of those groups, until all of it is taken
}

// NewMessageSink returns a sink that dials when it first has rows, and again after a fault.
func NewMessageSink(host *Host, encoder format.Encoder, dial func(context.Context) (Publisher, error)) *MessageSink {
	return &MessageSink{node: host.Node, encoder: encoder, KeyColumn: -1, Most: GroupMessages, dial: dial}
}

func (s *MessageSink) Write(ctx context.Context, d Delivery) error {
	if s.tally.Begin(d) {
		s.grouped, s.group = 0, nil
	}
	if err := s.send(ctx, d, s.group); err != nil {
		return err
	}
	// A query that runs on each node numbers its deliveries alike on all.
	prefix := sha256.Sum256([]byte(s.node + "\x00" + d.ID))
	var group []Message
	number, size := int64(0), 0
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		for i, body := range s.encodeRows(rows) {
			if number++; number <= s.grouped {
				continue
			}
			m := Message{Body: body, Id: fmt.Sprintf("%x-%d", prefix[:12], number), number: number}
			if s.KeyColumn >= 0 && !rows.Columns[s.KeyColumn].IsNull(i) {
				m.Key = []byte(ValueText(&rows.Columns[s.KeyColumn], i))
			}
			s.recall(d, &m)
			group, size = append(group, m), size+len(body)
			if len(group) == s.Most || size >= groupBytes {
				if err := s.sendGroup(ctx, d, group); err != nil {
					return err
				}
				group, size = nil, 0
			}
		}
	}
	return s.sendGroup(ctx, d, group)
}

// sendGroup sends the next group, or else keeps it for another try.
func (s *MessageSink) sendGroup(ctx context.Context, d Delivery, group []Message) error {
	if len(group) > 0 {
		group[0].first, group[len(group)-1].last = true, true
	}
	s.group, s.grouped = nil, s.grouped+int64(len(group))
	err := s.send(ctx, d, group)
	if err != nil {
		s.group = group
	}
	return err
}

// recall applies what became of a message before the sink was opened.
func (s *MessageSink) recall(d Delivery, m *Message) {
	switch {
	case m.number > s.tally.Earlier:
	case d.Before != nil && d.Before.Taken == d.Before.Sent:
		m.Outcome = Taken
		s.tally.Reach(m.number)
	default:
		m.Copies = 1
	}
}

// encodeRows returns each row's text without its newline, in memory that is not used again.
func (s *MessageSink) encodeRows(rows *batch.Batch) [][]byte {
	lines := bytes.Split(s.encoder.Append(nil, rows), []byte{'\n'})
	if len(lines) > rows.Len+1 { // a value has a newline of its own
		for i := range rows.Len {
			lines[i] = bytes.TrimSuffix(s.encoder.Append(nil, rows.Slice(i, i+1)), []byte{'\n'})
		}
	}
	return lines[:rows.Len]
}

// send has the target take the messages that it lacks. They go in halves if it has some, or if they are too large. So
// the same limit always gives the same parts.
func (s *MessageSink) send(ctx context.Context, d Delivery, messages []Message) error {
	if !slices.ContainsFunc(messages, func(m Message) bool { return !m.done() }) {
		return nil
	}
	if !slices.ContainsFunc(messages, Message.done) {
		err := s.publish(ctx, messages)
		s.tally.Report(d)
		if !errors.Is(err, ErrTooMany) || len(messages) == 1 {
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
func (s *MessageSink) publish(ctx context.Context, messages []Message) error {
	if s.publisher == nil {
		p, err := s.dial(ctx)
		if err != nil {
			return err
		}
		s.publisher = p
	}
	SetOutcome(messages, Unknown)
	began := time.Now()
	err := s.publisher.Publish(ctx, messages)
	for i := range messages {
		m := &messages[i]
		if err == nil && !m.done() {
			m.Outcome = Taken
		}
		if m.done() {
			s.tally.Taken++
		}
		if m.Outcome == Unknown && m.Copies == 0 {
			m.DoubtedAt = began
		}
		if m.Outcome == Unknown || m.Outcome == Taken {
			m.Copies++
		}
		if m.Copies > 0 || m.done() {
			s.tally.Sent = max(s.tally.Sent, m.number)
		}
		// Where the target drops repeats, its answer may yet rule them out.
		if m.Copies > 1 && !m.repeated && (!s.Deduplicates || m.done()) {
			m.repeated = true
			s.tally.Repeated++
		}
	}
	return err
}

func (s *MessageSink) Close() error {
	if s.publisher != nil {
		s.publisher.Close()
		s.publisher = nil
	}
	return nil
}
