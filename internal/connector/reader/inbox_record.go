package reader

import (
	"fmt"
	"time"

	"github.com/weirstream/weir/internal/connector"
	"github.com/weirstream/weir/internal/store"
	"github.com/weirstream/weir/internal/wire"
)

const inboxVersion = 1

// The kinds of record in an inbox's log.
const (
	messagesKind store.Kind = iota + 1
	stateKind               // the feed's
	cursorsKind             // the inbox's id and cursors
)

// mark is a place in an inbox. Messages are numbered, so a jump in the numbers counts those that are lost.
type mark struct {
	// seq is at most that of the record with the next message.
	seq uint64
	// number is the next message's, and bytes the size of all before it.
	number, bytes int64
}

func (m mark) write(w *wire.Writer) {
	w.Uint(m.seq)
	w.Int(m.number)
	w.Int(m.bytes)
}

func readMark(r *wire.Reader) mark { return mark{seq: r.Uint(), number: r.Int(), bytes: r.Int()} }

// record is the messages of one commit. Its mark is its start.
type record struct {
	mark
	arrived time.Time
	// gap says why messages were lost before these, and gapSize how many, or 0 if that is unknown.
	gap      string
	gapSize  int64
	repeats  int64
	messages [][]byte
	// topics has one for each message, or is empty.
	topics []string
	// senders has runs of messages, or is empty. Once it is read back, sentBy has one of them for each message.
	senders []connector.Sender
	sentBy  []*connector.Sender
}

// newRecord joins envelopes, and returns the last state among them.
func newRecord(head mark, dropped int64, group []*put, now time.Time) (r record, state []byte) {
	r = record{mark: mark{number: head.number + dropped, bytes: head.bytes}, arrived: now}
	for _, p := range group {
		r.number, r.messages, r.topics = r.number+p.Dropped, append(r.messages, p.Messages...), append(r.topics, p.Topics...)
		r.repeats, r.senders = r.repeats+p.Repeats, append(r.senders, p.Senders...)
		if r.gap == "" {
			r.gap, r.gapSize = p.Gap, p.GapSize
		} else if p.Gap != "" {
			r.gapSize = 0
		}
		if p.State != nil {
			state = p.State
		}
	}
	return r, state
}

func (r *record) end() mark {
	end := mark{seq: r.seq + 1, number: r.number + int64(len(r.messages)), bytes: r.bytes}
	for _, m := range r.messages {
		end.bytes += int64(len(m))
	}
	return end
}

func (r *record) encode(size int64) []byte {
	w := wire.Writer{Data: make([]byte, 0, size)}
	w.Byte(inboxVersion)
	w.Int(r.number)
	w.Int(r.bytes)
	SaveTime(&w, r.arrived)
	w.Text(r.gap)
	w.Count(len(r.messages))
	for _, m := range r.messages {
		w.Bytes(m)
	}
	w.Int(r.gapSize)
	w.Int(r.repeats)
	w.Count(len(r.topics))
	for _, topic := range r.topics {
		w.Text(topic)
	}
	for _, sender := range r.senders {
		w.Int(int64(sender.Messages))
		w.Text(sender.Peer)
		w.Text(sender.Path)
	}
	return w.Data
}

func decodeRecord(entry store.Entry) (*record, error) {
	in := wire.Reader{Data: entry.Data}
	if in.Byte() != inboxVersion {
		in.Fail()
	}
	r := &record{mark: mark{seq: entry.Seq, number: in.Int(), bytes: in.Int()}, arrived: LoadTime(&in), gap: in.Text()}
	r.messages = make([][]byte, in.Count())
	for i := range r.messages {
		r.messages[i] = in.Bytes()
	}
	// Older records end here.
	if len(in.Data) > 0 {
		r.gapSize, r.repeats, r.topics = in.Int(), in.Int(), make([]string, in.Count())
		for i := range r.topics {
			r.topics[i] = in.Text()
		}
	}
	for len(in.Data) > 0 && in.Err() == nil {
		count, sender := in.Int(), &connector.Sender{Peer: in.Text(), Path: in.Text()}
		for range min(count, int64(len(r.messages)-len(r.sentBy))) {
			r.sentBy = append(r.sentBy, sender)
		}
	}
	if in.Err() != nil {
		return nil, fmt.Errorf("record %d of the inbox: %w", entry.Seq, in.Err())
	}
	return r, nil
}
