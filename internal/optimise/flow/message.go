package flow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Message is what one stage tells a neighbour. A driver needs only To.Node, and the binary form.
type Message struct {
	Stream   string
	From, To Place

	kind messageKind
	wave uint64
	// Both count ticks from the wave's start: age is how long it has been held up so far, and due
	// is the latest that the sender would have passed it on. The receiver's deadline follows due.
	age, due uint16
	demand   demand
	offer    offer
}

type messageKind uint8

const (
	down messageKind = iota + 1 // carries a demand
	up                          // carries an offer
	wake                        // asks a settled source for a wave
)

// demand travels downstream. Its rates are in the units of the stream's first source.
type demand struct {
	flow     float64 // planned on this edge
	value    float64 // the stream's price scale, against which differences in cost are judged
	scale    float64 // the receiver's units for each unit of the source
	offered  float64
	length   float64 // of the stream's longest path, in edges
	fraction float64 // of the offered rate that is admitted
	resting  bool    // the next wave may be an idle pace away
}

// offer travels upstream, and sums up everything between its sender and the sink.
type offer struct {
	cost       float64 // of one more unit
	room       float64 // the multiple of the planned flow that fits
	width      float64 // the most that could pass, were there no other traffic
	length     float64 // of the longest path, in edges
	blame      float64 // how much the bottleneck holds the stream back
	bottleneck Resource
	calm       bool
}

// The binary form is: version, kind, flag (one byte each); wave (8), age and due (2 each); the
// kind's numbers as float64; then its names, each after a uvarint length. All is little-endian.
const (
	wireVersion = 1
	headerBytes = 15
)

// fields lists what a message of m's kind carries.
func (m *Message) fields() (flag *bool, numbers []*float64, names []*string) {
	names = []*string{&m.Stream, &m.From.Node, &m.From.Stage, &m.To.Node, &m.To.Stage}
	switch d, o := &m.demand, &m.offer; m.kind {
	case down:
		return &d.resting, []*float64{&d.flow, &d.value, &d.scale, &d.offered, &d.length, &d.fraction}, names
	case up:
		return &o.calm, []*float64{&o.cost, &o.room, &o.width, &o.length, &o.blame}, append(names, &o.bottleneck.Node, &o.bottleneck.Name)
	}
	return new(bool), nil, names
}

// AppendBinary appends the message's binary form, about 60 bytes and its names.
func (m Message) AppendBinary(b []byte) ([]byte, error) {
	flag, numbers, names := m.fields()
	b = append(b, wireVersion, byte(m.kind), 0)
	if *flag {
		b[len(b)-1] = 1
	}
	b = binary.LittleEndian.AppendUint64(b, m.wave)
	b = binary.LittleEndian.AppendUint16(b, m.age)
	b = binary.LittleEndian.AppendUint16(b, m.due)
	for _, x := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(*x))
	}
	for _, name := range names {
		b = append(binary.AppendUvarint(b, uint64(len(*name))), *name...)
	}
	return b, nil
}

// MarshalBinary returns the message's binary form.
func (m Message) MarshalBinary() ([]byte, error) { return m.AppendBinary(nil) }

var errMalformed = errors.New("malformed flow message")

// UnmarshalBinary reads one whole message, and refuses numbers that no node would send.
func (m *Message) UnmarshalBinary(b []byte) error {
	if len(b) > 0 && b[0] != wireVersion {
		return fmt.Errorf("flow message has version %d; this node reads version %d", b[0], wireVersion)
	}
	if len(b) < headerBytes || b[1] < byte(down) || b[1] > byte(wake) {
		return errMalformed
	}
	read := Message{
		kind: messageKind(b[1]),
		wave: binary.LittleEndian.Uint64(b[3:]),
		age:  binary.LittleEndian.Uint16(b[11:]),
		due:  binary.LittleEndian.Uint16(b[13:]),
	}
	flag, numbers, names := read.fields()
	*flag, b = b[2] != 0, b[headerBytes:]
	for _, x := range numbers {
		if len(b) < 8 {
			return errMalformed
		}
		if *x, b = math.Float64frombits(binary.LittleEndian.Uint64(b)), b[8:]; !isAmount(*x) {
			return errMalformed
		}
	}
	for _, name := range names {
		length, n := binary.Uvarint(b)
		if n <= 0 || length > uint64(len(b)-n) {
			return errMalformed
		}
		*name, b = string(b[n:n+int(length)]), b[n+int(length):]
	}
	if len(b) > 0 {
		return errMalformed
	}
	*m = read
	return nil
}
