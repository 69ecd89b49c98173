package connector

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/weirstream/weir/internal/batch"
	"github.com/weirstream/weir/internal/format"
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
}

// publisher is a connection to a server.
type publisher interface {
	// publish returns once the server has all of the messages.
	publish(ctx context.Context, messages []outgoing) error
	close()
}

// messageSink sends rows as messages, at least once. While it stays open, it does not send again a group that was
// acknowledged. Groups depend only on the rows, not on how they are batched.
type messageSink struct {
	unmarked
	node      string
	encoder   format.Encoder
	keyColumn int // -1 for none
	most      int // messages in a group
	dial      func(context.Context) (publisher, error)
	publisher publisher // nil until needed, and after a fault

	delivery string
	sent     int // its rows that were acknowledged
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
	if !d.Again || d.ID != s.delivery {
		s.delivery, s.sent = d.ID, 0
	}
	// A query that runs on each node numbers its deliveries alike on all.
	prefix := sha256.Sum256([]byte(s.node + "\x00" + d.ID))
	var group []outgoing
	number, size := 0, 0
	for rows, err := range d.Batches {
		if err != nil {
			return err
		}
		for i, body := range s.encodeRows(rows) {
			if number++; number <= s.sent {
				continue
			}
			m := outgoing{body: body, id: fmt.Sprintf("%x-%d", prefix[:12], number)}
			if s.keyColumn >= 0 && !rows.Columns[s.keyColumn].IsNull(i) {
				m.key = []byte(valueText(&rows.Columns[s.keyColumn], i))
			}
			if group, size = append(group, m), size+len(body); len(group) == s.most || size >= groupBytes {
				if err := s.send(ctx, group); err != nil {
					return err
				}
				group, size = nil, 0
			}
		}
	}
	if len(group) == 0 {
		return nil
	}
	return s.send(ctx, group)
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

func (s *messageSink) send(ctx context.Context, group []outgoing) error {
	if s.publisher == nil {
		p, err := s.dial(ctx)
		if err != nil {
			return err
		}
		s.publisher = p
	}
	if err := s.publisher.publish(ctx, group); err != nil {
		s.Close()
		return err
	}
	s.sent += len(group)
	return nil
}

func (s *messageSink) Close() error {
	if s.publisher != nil {
		s.publisher.close()
		s.publisher = nil
	}
	return nil
}
