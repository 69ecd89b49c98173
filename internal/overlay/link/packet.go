package link

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/weirstream/weir/internal/wire"
)

const version = 1

// What a packet holds after its header.
const (
	holdsNothing = iota
	holdsFrame   // for the neighbour itself
	holdsOnward  // a sealed frame for the neighbour to relay
	holdsUrgent  // the same, to go ahead of the relay's queue
	holdsRelayed // a sealed frame that the neighbour has relayed
)

// packet is what crosses one hop.
type packet struct {
	number uint64 // 0 asks for no acknowledgement
	ack    uint64 // the last number received, or 0
	holds  byte
	node   string // the far end: where a frame is going, or where it came from
	label  label  // with holdsOnward
	body   []byte

	// These are for the transport, and are not sent.
	wait     time.Duration
	answered bool
}

// label is all that a relay learns of a frame.
type label struct {
	flow   uint32
	weight float64
	query  string
	bytes  int // of messages
}

func (p packet) encode() []byte {
	w := wire.Writer{Data: make([]byte, 0, 48+len(p.node)+len(p.label.query)+len(p.body))}
	w.Byte(version<<4 | p.holds)
	w.Uint(p.number)
	w.Uint(p.ack)
	if p.holds > holdsFrame {
		w.Text(p.node)
	}
	if p.holds == holdsOnward {
		w.Data = binary.LittleEndian.AppendUint32(w.Data, p.label.flow)
		w.Data = binary.LittleEndian.AppendUint32(w.Data, math.Float32bits(float32(p.label.weight)))
		w.Text(p.label.query)
		w.Count(p.label.bytes)
	}
	return append(w.Data, p.body...)
}

func decodePacket(data []byte) (packet, error) {
	r := wire.Reader{Data: data}
	first := r.Byte()
	p := packet{holds: first & 0xf, number: r.Uint(), ack: r.Uint()}
	if first>>4 != version || p.holds > holdsRelayed || len(data) > 2*maxSegment {
		r.Fail()
	}
	if p.holds > holdsFrame {
		p.node = r.Text()
	}
	if p.holds == holdsOnward {
		p.label = label{flow: fixed32(&r), weight: float64(math.Float32frombits(fixed32(&r))), query: r.Text(), bytes: r.Count()}
	}
	if !(p.label.weight >= 0) {
		r.Fail()
	}
	p.body = r.Data
	return p, r.Err()
}

// The kinds of frame.
const (
	frameData  = iota // with no bytes, a probe
	frameAck          // for one path
	frameClose        // asks for a frameGone
	frameGone         // the sender has no such Conn
	frameLazy         // data whose acknowledgement is in no hurry

	tunnelFlag = 0x80 // in the kind's byte
)

// frame is what the two ends of a Conn say to each other.
type frame struct {
	kind   byte
	tunnel bool
	conn   uint64 // chosen by the dialer
	boot   uint32 // of the acceptor's endpoint; 0 until the dialer has heard it

	seq    uint64 // data: its number on its path. ack: the highest seen there
	offset uint64 // data: of its first byte. ack: all before this has arrived
	gap    uint64 // ack: the highest number that the path has lost
	unread uint64 // ack: bytes that have arrived, and wait for Receive
	credit uint64 // ack: bytes that may be sent beyond offset
	data   []byte // or the reason for closing

	wait time.Duration // how long it may wait for a write; not sent
}

func (f frame) encode() []byte {
	w := wire.Writer{Data: make([]byte, 0, 48+len(f.data))}
	if f.tunnel {
		w.Byte(f.kind | tunnelFlag)
	} else {
		w.Byte(f.kind)
	}
	w.Data = binary.LittleEndian.AppendUint64(w.Data, f.conn)
	w.Data = binary.LittleEndian.AppendUint32(w.Data, f.boot)
	w.Uint(f.seq)
	w.Uint(f.offset)
	if f.kind == frameAck {
		w.Uint(f.gap)
		w.Uint(f.unread)
		w.Uint(f.credit)
	}
	return append(w.Data, f.data...)
}

func decodeFrame(data []byte) (frame, error) {
	r := wire.Reader{Data: data}
	f := frame{kind: r.Byte(), conn: uint64(fixed32(&r)) | uint64(fixed32(&r))<<32, boot: fixed32(&r), seq: r.Uint(), offset: r.Uint()}
	f.kind, f.tunnel = f.kind&^tunnelFlag, f.kind&tunnelFlag != 0
	if f.kind == frameAck {
		f.gap, f.unread, f.credit = r.Uint(), r.Uint(), r.Uint()
	}
	if f.kind > frameLazy || f.offset > math.MaxInt64 || f.credit > maxCredit {
		r.Fail()
	}
	f.data = r.Data
	return f, r.Err()
}

func fixed32(r *wire.Reader) uint32 {
	if b := r.Raw(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}
