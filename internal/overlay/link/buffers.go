package link

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/weirstream/weir/internal/schedule"
)

const (
	maxMessage = 1 << 30
	minCredit  = 128 << 10
	maxCredit  = 8 << 20
)

// segment is a stretch of a Conn's byte stream, in which each message follows its length.
type segment struct {
	offset  uint64
	data    []byte
	payload int  // the bytes that are not lengths
	settled bool // it has arrived
	waiting bool // to be sent again
}

func (s *segment) end() uint64 { return s.offset + uint64(len(s.data)) }

// outbox cuts messages into segments, and keeps count of how far they have got.
type outbox struct {
	parts []part
	lost  []*segment // by offset

	// Positions in the stream: read <= arrived <= cut <= written, and cut <= limit.
	read, arrived, cut, written, limit uint64
	// What is written beyond urgent is lazy: nothing waits for it to arrive.
	urgent uint64
}

type part struct {
	data      []byte
	isMessage bool
}

func (o *outbox) add(message []byte) {
	length := binary.AppendUvarint(nil, uint64(len(message)))
	o.parts = append(o.parts, part{length, false}, part{message, true})
	o.written += uint64(len(length) + len(message))
}

func (o *outbox) unsent() int { return int(o.written - o.cut) }

// ready reports whether next has a segment to give.
func (o *outbox) ready() bool {
	for len(o.lost) > 0 && (o.lost[0].settled || o.lost[0].end() <= o.arrived) {
		o.lost[0], o.lost = nil, o.lost[1:]
	}
	return len(o.lost) > 0 || o.cut < min(o.written, o.limit)
}

func (o *outbox) next(size int) *segment {
	if len(o.lost) > 0 {
		s := o.lost[0]
		o.lost[0], o.lost, s.waiting = nil, o.lost[1:], false
		return s
	}
	if left := int(min(o.written, o.limit) - o.cut); left < min(size+size/4, maxSegment) {
		size = left // rather than leave a scrap
	}
	s := &segment{offset: o.cut, data: make([]byte, 0, size)}
	for len(s.data) < size {
		head := &o.parts[0]
		n := min(len(head.data), size-len(s.data))
		s.data = append(s.data, head.data[:n]...)
		if head.isMessage {
			s.payload += n
		}
		if head.data = head.data[n:]; len(head.data) == 0 {
			head.data, o.parts = nil, o.parts[1:]
		}
	}
	o.cut = s.end()
	return s
}

func (o *outbox) resend(s *segment) {
	if s.settled || s.waiting || s.end() <= o.arrived {
		return
	}
	at := len(o.lost)
	for at > 0 && o.lost[at-1].offset > s.offset {
		at--
	}
	o.lost, s.waiting = slices.Insert(o.lost, at, s), true
}

var errProtocol = errors.New("the peer broke the link protocol")

// inbox puts segments back in order, within the credit that it gave, and joins them into messages.
type inbox struct {
	early      map[uint64][]byte // by offset
	earlyBytes int

	length  []byte // the start of the next message's length
	partial []byte // the message being joined, or nil
	missing int

	messages [][]byte
	waiting  int // their bytes, counting one more for each

	arrived, limit uint64
	toldAt         time.Time
	toldUnread     bool
	pace           schedule.Meter // of reading
}

func (in *inbox) add(now time.Time, offset uint64, data []byte) error {
	switch {
	case len(data) == 0 || offset < in.arrived || in.early[offset] != nil:
		return nil
	case offset+uint64(len(data)) > in.limit || in.earlyBytes+len(data) > maxCredit:
		return errProtocol
	case offset > in.arrived:
		if in.early == nil {
			in.early = map[uint64][]byte{}
		}
		in.early[offset], in.earlyBytes = data, in.earlyBytes+len(data)
		return nil
	}
	for data != nil {
		if len(in.messages) == 0 && len(in.partial) > minCredit {
			in.pace.Add(now, float64(len(data))) // so that the credit grows during a long message
		}
		in.arrived += uint64(len(data))
		if err := in.join(data); err != nil {
			return err
		}
		data = in.early[in.arrived]
		delete(in.early, in.arrived)
		in.earlyBytes -= len(data)
	}
	return nil
}

func (in *inbox) join(data []byte) error {
	for len(data) > 0 {
		if in.partial == nil {
			in.length, data = append(in.length, data[0]), data[1:]
			size, n := binary.Uvarint(in.length)
			if size > maxMessage || len(in.length) > binary.MaxVarintLen32 {
				return errProtocol
			}
			if n == 0 {
				continue
			}
			in.length, in.missing, in.partial = in.length[:0], int(size), make([]byte, 0, min(size, 2<<20))
		}
		n := min(in.missing, len(data))
		in.partial, data, in.missing = append(in.partial, data[:n]...), data[n:], in.missing-n
		if in.missing == 0 {
			in.put(in.partial)
			in.partial = nil
		}
	}
	return nil
}

func (in *inbox) put(message []byte) {
	in.messages, in.waiting = append(in.messages, message), in.waiting+len(message)+1
}

func (in *inbox) take(now time.Time) []byte {
	message := in.messages[0]
	in.messages[0], in.messages, in.waiting = nil, in.messages[1:], in.waiting-len(message)-1
	in.pace.Add(now, float64(len(message)))
	return message
}

// unread counts the message being joined only while another waits before it, or a long one could never end.
func (in *inbox) unread() uint64 {
	if len(in.messages) == 0 {
		return 0
	}
	return uint64(in.waiting + len(in.partial))
}

// allowed is the limit that could be given now. It covers a long path while the reader keeps up, and lets only about
// half a second's worth wait for one that does not.
func (in *inbox) allowed(now time.Time) uint64 {
	seconds, pace := 3.0, in.pace.Rate(now)
	if float64(in.unread()) > minCredit/2+pace/4 {
		seconds = 0.5
	}
	return max(in.limit, in.arrived-in.unread()+min(minCredit+uint64(seconds*pace), maxCredit))
}

// hasNews reports whether reading has changed enough to tell the sender, who may send nothing more to be answered.
func (in *inbox) hasNews(now time.Time) bool {
	stale := in.toldUnread && (len(in.messages) == 0 || now.Sub(in.toldAt) >= busyTick)
	return stale || in.allowed(now)-in.limit > max(in.limit-in.arrived, minCredit/8)
}
