package flow

import "github.com/weirstream/weir/internal/wire"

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
	flow    float64 // planned on this edge
	value   float64 // the stream's price scale, against which differences in cost are judged
	scale   float64 // the receiver's units for each unit of the source
	offered float64
	length  float64 // of the stream's longest path, in edges
	resting bool    // the next wave may be an idle pace away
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

// fields lists what a message of m's kind carries.
func (m *Message) fields() (flag *bool, numbers []*float64, names []*string) {
	names = []*string{&m.Stream, &m.From.Node, &m.From.Stage, &m.To.Node, &m.To.Stage}
	switch d, o := &m.demand, &m.offer; m.kind {
	case down:
		return &d.resting, []*float64{&d.flow, &d.value, &d.scale, &d.offered, &d.length}, names
	case up:
		return &o.calm, []*float64{&o.cost, &o.room, &o.width, &o.length, &o.blame}, append(names, &o.bottleneck.Node, &o.bottleneck.Name)
	}
	return new(bool), nil, names
}

// Encode appends the message, in about 50 bytes and its names.
func (m Message) Encode(w *wire.Writer) {
	flag, numbers, names := m.fields()
	w.Byte(byte(m.kind))
	w.Uint(m.wave)
	w.Uint(uint64(m.age))
	w.Uint(uint64(m.due))
	w.Bool(*flag)
	for _, x := range numbers {
		w.Float(*x)
	}
	for _, name := range names {
		w.Text(*name)
	}
}

// Decode reads a message, and fails r on numbers that no node would send.
func Decode(r *wire.Reader) Message {
	m := Message{kind: messageKind(r.Byte()), wave: r.Uint(), age: uint16(r.Uint()), due: uint16(r.Uint())}
	if m.kind < down || m.kind > wake {
		r.Fail()
	}
	flag, numbers, names := m.fields()
	*flag = r.Bool()
	for _, x := range numbers {
		if *x = r.Float(); !isAmount(*x) {
			r.Fail()
		}
	}
	for _, name := range names {
		*name = r.Text()
	}
	return m
}
